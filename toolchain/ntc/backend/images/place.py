"""What all images have in common: their map, the maps that they read, and their part of the scratch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ntc.backend.images.maps import Map
from ntc.backend.layout import UINT32, Layout
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.image import Image, Shape
from ntc.ir.program import Program


@dataclass(frozen=True, eq=False)
class Place:
    program: Program
    name: str
    taken_words: int  # at the start of the scratch, by the layers that wait for this one's rows

    @property
    def image(self) -> Image:
        return self.program.images[self.name]

    @property
    def shape(self) -> Shape:
        return self.image.shape

    @cached_property
    def output(self) -> Map:
        return Map.of(self.program, self.name)

    @property
    def tags(self) -> list[str]:
        """They tell apart the names of the sets of synapses that enter the layer."""
        count = len(self.image.readings)
        return [f"_{index}" * (count > 1) for index in range(count)]

    @cached_property
    def sources(self) -> tuple[Map | None, ...]:
        readings = zip(self.image.readings, self.tags, strict=True)
        return tuple(Map.read_by(self.program, self.name, r, tag) if r.shape else None for r, tag in readings)

    @property
    def copies(self) -> list[tuple[str, Map]]:
        """The sources that are copied into the scratch, and their copies."""
        pairs = zip(self.image.readings, self.sources, strict=True)
        return [(reading.source, copy) for reading, copy in pairs if copy and copy.suffix]

    @property
    def unread_sources(self) -> list[Map]:
        """Passing layers whose last row no window reads."""
        pairs = zip(self.image.readings, self.sources, strict=True)
        return [source for reading, source in pairs if source and source.passing and not reading.takes_last_row]

    def in_c(self, own: CLayer, has_map: bool = True) -> CLayer:
        """With the maps and the words that every image has."""
        return replace(own, scratch=self._scratch(own.scratch), kept=self._kept(own.kept) if has_map else own.kept)

    def layout(
        self,
        variables: Mapping[str, Buffer],
        kept: Mapping[str, Buffer],
        constants: Mapping[str, Constant],
        scratch: Mapping[str, Buffer],
    ) -> Layout:
        listed, buffers = self.image.listed, {**variables, **self._kept(kept)}
        layer = self.program[self.name]
        return Layout.of(layer, buffers, constants, self._scratch(scratch), lists_events=listed, steps=listed)

    def _kept(self, own: Mapping[str, Buffer]) -> dict[str, Buffer]:
        done = {"done": Buffer(UINT32, 1, "the rows that have been computed")} if self.image.passing else {}
        return {**done, **own, **({} if self.output.in_scratch else self.output.buffers())}

    def _scratch(self, own: Mapping[str, Buffer]) -> dict[str, Buffer]:
        taken = Buffer(UINT32, self.taken_words, "by the layers that wait for this one's rows")
        maps = [copy for _, copy in self.copies] + [self.output] * self.output.in_scratch
        arrays = {name: buffer for each in maps for name, buffer in each.buffers().items()}
        return {**({"taken": taken} if self.taken_words else {}), **own, **arrays}

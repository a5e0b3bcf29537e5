"""Builds the operators that net.yaml lists under `encoder:`. They stand between the raw input and the network."""

import math
from dataclasses import replace
from fractions import Fraction

from ntc import limits
from ntc.errors import suggest
from ntc.frontend.identity import Part
from ntc.frontend.layer_list import ListBuilder
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.formats import PCM_FULL_SCALE
from ntc.ir.graph import Layer
from ntc.ir.names import unused_name
from ntc.ir.sampling import Sampling
from ntc.ops.cutoff import EncoderCutoffSpec
from ntc.ops.encoders.bands import BandsSpec
from ntc.ops.encoders.base import EncoderSpec, Stream
from ntc.ops.encoders.decimate import DecimateSpec
from ntc.ops.encoders.delta import DeltaSpec
from ntc.ops.encoders.filterbank import FilterbankSpec
from ntc.ops.encoders.normalise import NormaliseSpec
from ntc.ops.encoders.rate import RateSpec
from ntc.ops.encoders.spectrum import SpectrumSpec

SPECS: dict[str, type[EncoderSpec]] = {
    spec.kind: spec
    for spec in (NormaliseSpec, DeltaSpec, RateSpec, SpectrumSpec, FilterbankSpec, DecimateSpec, EncoderCutoffSpec)
}


class Encoders:
    def __init__(self, source: YamlSource, spec: NetSpec) -> None:
        self._source, self._input = source, spec.input
        self._builder = ListBuilder(source, spec.precision.weights, section="encoder")
        self._specs: list[EncoderSpec] = []
        self._outputs_per_input = Fraction(1)
        for index, entry in enumerate(spec.encoder):
            kind = str(entry.get("type", "")).lower().replace("normalize", "normalise")
            if kind not in SPECS:
                raise source.error(f"unknown encoder type {kind!r}; {suggest(kind, SPECS)}", "encoder", index, "type")
            each, self._builder.index = source.validate(SPECS[kind], entry, "encoder", index), index
            for earlier in self._specs:
                if each.block and not isinstance(earlier, NormaliseSpec | DecimateSpec | EncoderCutoffSpec):
                    raise self._builder.error(f"a {kind} takes samples, so it cannot follow a {earlier.kind}", "type")
            self._specs.append(each)
            self._outputs_per_input *= each.outputs_per_input(self._builder)
        self._block = math.prod(each.block or 1 for each in self._specs)
        self._channels = spec.input.channels or (1 if any(isinstance(s, BandsSpec) for s in self._specs) else None)
        if self._block * (self._channels or 1) > limits.LAYER_SIZE:
            raise source.error(f"a step would take more than {limits.LAYER_SIZE:,} values", "encoder")
        self.takes_blocks = bool(self._specs and self._specs[0].block)
        self.keeps_layout = self._outputs_per_input == self._block == 1

    @property
    def encoded_size(self) -> int | None:
        """What the network takes, if `input` tells."""
        stated = self._channels and self._channels * self._block
        if stated and self._input.size not in (None, stated):
            message = f"a step takes {self._block} samples of {self._channels} `channels`, so the size is {stated}"
            raise self._source.error(message, "input", "size")
        raw = stated or self._input.size
        return math.ceil(raw * self._outputs_per_input) if raw else None

    def raw_size(self, encoded: int) -> int:
        per_channel = int(self._outputs_per_input * self._block)
        if self._channels and encoded != self.encoded_size:
            made = f"{per_channel} values for each of {self._channels} `channels`"
            raise self._source.error(f"the model takes {encoded} values, and is given {made}", "encoder")
        if encoded % per_channel:
            message = f"it makes {per_channel} values of each, and the model takes {encoded}; change `emit`"
            raise self._source.error(message, "encoder")
        return encoded // per_channel * self._block

    def sampling(self, size: int) -> Sampling | None:
        rate = self._input.sample_rate
        return Sampling(rate, size // self._block, self._block) if rate else None

    def build(self, input_name: str, size: int, taken: set[str]) -> tuple[str, list[Layer], list[Part]]:
        """The raw input's name, the layers, and their parts of the identity. The last layer is the network's input."""
        names: list[str] = []
        for wish in ["raw", *(each.kind for each in self._specs)][:-1]:
            names.append(unused_name(wish, {input_name, *taken, *names}))
        names.append(input_name)
        full_scale = PCM_FULL_SCALE if self.takes_blocks and self._input.may_be_pcm else None
        stream = Stream(names[0], size, size // self._block, self._input.sample_rate, full_scale)
        layers: list[Layer] = []
        parts: list[Part] = []
        for index, each in enumerate(self._specs):
            self._builder.index, self._builder.arrays = index, {}
            self._builder.followed = any(later.block for later in self._specs[index + 1 :])
            layers.append(each.build(self._builder, names[index + 1], stream))
            # A default counts as absent, so a later release may add keys. Another seed gives the same statistics.
            stated = each.model_dump(exclude_defaults=True, exclude={"type", "seed"})
            stated |= {"sample_rate": stream.rate} if isinstance(each, BandsSpec) else {}
            arrays = {str(at[0]): values for at, values in self._builder.arrays.items() if at[0] in stated}
            rules = [f"{key}={value}" for key, value in sorted(stated.items()) if key not in arrays]
            parts.append((" ".join(["encoder", each.kind, *rules]), arrays))
            stream = replace(each.passed_on(stream), name=layers[-1].name, size=layers[-1].size)
        return names[0], layers, parts

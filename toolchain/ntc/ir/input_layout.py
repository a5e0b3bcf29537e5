"""How the values of one step's input are arranged. The header says it; no result depends on it."""

from dataclasses import dataclass

from ntc.ir.sampling import Sampling

AXIS_NAMES = {2: ("channels", "width"), 3: ("channels", "height", "width")}


@dataclass(frozen=True)
class InputLayout:
    axes: tuple[int, ...] = ()  # as a convolution or a pooling reads them; the last varies fastest
    parts: tuple[tuple[str, int], ...] = ()  # the name and size of each Input node or column, in order
    sampling: Sampling | None = None

    @property
    def named_axes(self) -> dict[str, int]:
        return dict(zip(AXIS_NAMES.get(len(self.axes), ()), self.axes, strict=False))

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Each part's name, and its first and last index."""
        spans, first = [], 0
        for name, size in self.parts:
            spans.append((name, first, first + size - 1))
            first += size
        return spans

"""The ways in which a sample can hold its samples and steps."""

from dataclasses import dataclass

import numpy as np

from ntc.errors import NtcError, suggest
from ntc.ir.arrays import Array


@dataclass(frozen=True)
class Layout:
    name: str
    batch: int | None  # the axis; None for a single sample
    steps: int | None  # None for an input that is the same at every step

    def fits(self, shape: tuple[int, ...]) -> bool:
        named = (self.batch is not None) + (self.steps is not None)
        return len(shape) >= (3 if self.steps == -1 else max(named, 1))

    def arrange(self, sample: Array) -> Array:
        """As [steps, samples, ...], with a single step if the layout has none."""
        axes = {0: self.steps, 1: self.batch}
        present = [axis for axis in axes.values() if axis is not None]
        moved = np.moveaxis(sample, present, range(len(present)))
        return np.expand_dims(moved, [position for position, axis in axes.items() if axis is None])


USUAL_LAYOUTS = (Layout("steps,batch", 1, 0), Layout("batch,steps", 0, 1), Layout("batch", 0, None))
LAYOUTS = (*USUAL_LAYOUTS, Layout("batch,...,steps", 0, -1), Layout("steps", None, 0), Layout("none", None, None))


def layout_named(axes: str) -> Layout:
    names = {layout.name: layout for layout in LAYOUTS}
    name = "".join(str(axes).lower().split()).strip("[]").replace("samples", "batch").removesuffix(",...")
    if name not in names:
        raise NtcError(f"unknown axes {axes!r}; {suggest(name, map(repr, names))}")
    return names[name]

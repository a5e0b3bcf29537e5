"""Tells which axes of a tensor hold its samples and steps, where each step is a value of its own."""

from collections.abc import Sequence

import numpy as np

from ntc.frontend.capture.marks import PLACE, Marked, Marks
from ntc.frontend.capture.operations import outer_axes
from ntc.ir.arrays import Array

FAR = 2**62


def _varies(values: Array, traced: Array, axis: int) -> bool:
    """Constants, such as padding, do not count."""
    return bool((np.where(traced, values, FAR).min(axis) < np.where(traced, values, -FAR).max(axis)).any())


def sample_and_step_axes(marks: Marks, operands: Sequence[Marked]) -> list[int]:
    """Along them, each operand repeats the same positions of its signals, at other places."""
    known, traced = outer_axes(operands), [x.marks for x in operands if (x.marks > 0).any()]

    def repeats(axis: int) -> bool:
        moves = any(_varies(own & PLACE, own > 0, axis) for own in traced)
        return moves and not any(_varies(marks.position(own), own > 0, axis) for own in traced)

    return [axis for axis in range(operands[0].marks.ndim) if axis in known or repeats(axis)]


def time_axis(marks: Marks, x: Marked, among: Sequence[int]) -> int | None:
    traced = x.marks > 0

    def is_time(axis: int) -> bool:
        others = (marks.position(x.marks), marks.sample(x.marks))
        return _varies(marks.step(x.marks), traced, axis) and not any(_varies(part, traced, axis) for part in others)

    return next((axis for axis in among if is_time(axis)), None)


def unflattened(marks: Marks, operands: Sequence[Marked]) -> tuple[int, ...]:
    """Their shape, with an axis split in two where it runs over both the samples and their features."""
    shape: list[int] = []
    for axis, length in enumerate(operands[0].marks.shape):
        mixed = length > marks.samples > 1 and length % marks.samples == 0
        mixed = mixed and any(
            _varies(marks.sample(own), own > 0, axis) and _varies(marks.position(own), own > 0, axis)
            for _, own in operands
        )
        shape += [marks.samples, length // marks.samples] if mixed else [length]
    return tuple(shape)

"""Tells which axes of a tensor hold its samples and steps, where each step is a value of its own."""

from collections.abc import Sequence

import numpy as np

from ntc.frontend.capture.marks import PLACE, PLACE_BITS, Marked, Marks
from ntc.ir.arrays import Array

FAR = 2**62


def _varies(values: Array, traced: Array, axis: int) -> bool:
    """Constants, such as padding, do not count."""
    return bool((np.where(traced, values, FAR).min(axis) < np.where(traced, values, -FAR).max(axis)).any())


def _is_uniform(values: Array, axis: int) -> bool:
    return bool((values == values.take([0], axis)).all())


def _repeating_axes(operands: Sequence[Marked]) -> list[int]:
    """Those along which an operand repeats the same values of a signal."""
    numbers = [x.marks >> PLACE_BITS for x in operands]
    constants = [np.where(x.marks == 0, x.values, 0) for x in operands if not x.marks.all()]

    def is_outer(axis: int) -> bool:
        if not all(_is_uniform(part, axis) for part in numbers):
            return False
        # One value that is broadcast against several constants becomes several values.
        return all(_is_uniform(part, axis) for part in constants) or not all(
            _is_uniform(x.marks, axis) for x in operands
        )

    return list(filter(is_outer, range(numbers[0].ndim)))


def sample_and_step_axes(marks: Marks, operands: Sequence[Marked]) -> list[int]:
    """Along them, each operand repeats the same positions of its signals, at other places."""
    known, traced = _repeating_axes(operands), [x.marks for x in operands if (x.marks > 0).any()]

    def repeats(axis: int) -> bool:
        moves = any(_varies(own & PLACE, own > 0, axis) for own in traced)
        return moves and not any(_varies(marks.position(own), own > 0, axis) for own in traced)

    return [axis for axis in range(operands[0].marks.ndim) if axis in known or repeats(axis)]


def time_axis(marks: Marks, x: Marked, among: Sequence[int]) -> int | None:
    traced, steps = x.marks > 0, marks.step(x.marks)

    def is_time(axis: int) -> bool:
        others = (part(x.marks) for part in (marks.position, marks.sample))
        return _varies(steps, traced, axis) and not any(_varies(part, traced, axis) for part in others)

    if not traced.any() or not np.ptp(steps[traced]):
        return None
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


def rows_of_a_step(x: Marked) -> int:
    """Of a matrix: how many in a row hold different values of one sample and step, as from [batch, channels, n]."""
    traced = x.marks[(x.marks > 0).any(axis=1)]
    places = (traced & PLACE).max(axis=1)
    rows = int(np.gcd.reduce([len(x.marks), *np.flatnonzero(np.diff(places)) + 1]))
    return rows if rows > 1 and len(np.unique(traced[:rows], axis=0)) == rows else 1

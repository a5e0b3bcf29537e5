"""One step of a cell on intervals. It follows both outcomes of each comparison apart, and joins them at the end.

Each comparison that may go either way puts one more axis, of two, in front of the values that depend on it. A
position along those axes is a path: one outcome of each comparison so far.
"""

from abc import ABC, abstractmethod

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.step import Compare, Extreme, Operation, Select, Step
from ntc.ops.interval import Interval

SPLITS_MAX = 5  # past them, a comparison gives an unknown bit, and both sides of a choice are joined
BEYOND = 2**62  # more than any end of an interval of codes

Values = dict[str, Interval]


def either(bit: Interval, chosen: Interval, otherwise: Interval) -> Interval:
    """What a choice may give."""
    low = np.where(bit.low > 0, chosen.low, otherwise.low)
    high = np.where(bit.low > 0, chosen.high, otherwise.high)
    if (unknown := bit.low < bit.high).any():
        low = np.where(unknown, np.minimum(low, chosen.low), low)
        high = np.where(unknown, np.maximum(high, chosen.high), high)
    return Interval(low, high)


class IntervalStep(ABC):
    """Subclasses supply the arithmetic. A variable has `axes` axes."""

    def __init__(self, step: Step, axes: int) -> None:
        self.code, self._axes = step, axes
        self.values: Values = {}
        self.taken: Array = np.ones((1,) * axes, bool)  # the paths that each neuron may take

    def run(self, variables: Values) -> None:
        self.values, self.taken = dict(variables), np.ones((1,) * self._axes, bool)
        for operation in self.code.operations:
            self.apply(operation)

    def on_some_path(self, holds: Array) -> Array:
        return np.asarray((self.taken & holds).any(axis=tuple(range(self.taken.ndim - self._axes))))

    def joined(self, name: str) -> Interval:
        """Over all paths."""
        low, high = self.values[name].ends
        if max(low.ndim, high.ndim) <= self._axes:
            return self.values[name]
        paths, beyond = tuple(range(self.taken.ndim - self._axes)), np.inf if low.dtype.kind == "f" else BEYOND
        return Interval(np.where(self.taken, low, beyond).min(paths), np.where(self.taken, high, -beyond).max(paths))

    def apply(self, operation: Operation) -> None:
        if isinstance(operation, Compare):
            self._split(operation)
        else:
            self.values[operation.name] = self.value(operation)

    def value(self, operation: Operation) -> Interval:
        operands = [self.values[name] for name in operation.operands]
        if isinstance(operation, Select):
            return either(*operands)
        assert isinstance(operation, Extreme)
        extreme, (left, right) = np.maximum if operation.function == "max" else np.minimum, operands
        bound = Interval(extreme(left.low, right.low), extreme(left.high, right.high))
        return bound.clipped(0, np.abs(bound.high)) if operation.name in self.code.magnitudes else bound

    @abstractmethod
    def boundary(self, compare: Compare) -> tuple[Array, Array]:
        """A value above the first cannot fail the comparison, and one below the second cannot pass it."""

    def outcome(self, compare: Compare) -> tuple[Array, Array]:
        """Where the comparison may fail, and where it may pass."""
        (failing, passing), operand = self.boundary(compare), self.values[compare.operand]
        return operand.low <= failing, operand.high >= passing

    def _split(self, compare: Compare) -> None:
        """On a path that a neuron cannot take, it keeps some value from before the split."""
        (fails, passes), (low, high) = self.outcome(compare), self.values[compare.operand].ends
        failing, passing = (np.minimum(np.maximum(end, low), high) for end in self.boundary(compare))
        if self.taken.ndim - self._axes == SPLITS_MAX or not (self.taken & fails & passes).any():
            high = np.where(passes, high, failing)
            self.values[compare.operand] = Interval(np.minimum(np.where(fails, low, passing), high), high)
            self.values[compare.name] = Interval(1 * (passes & ~fails), 1 * passes)
            self.taken = self.taken & (fails | passes)
            return
        bit = np.arange(2).reshape(2, *(1,) * self.taken.ndim)
        self.values[compare.operand] = Interval(np.where(bit, passing, low), np.where(bit, high, failing))
        self.values[compare.name] = Interval.point(bit)
        self.taken = self.taken & np.where(bit, passes, fails)

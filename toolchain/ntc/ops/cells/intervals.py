"""One step of a cell on intervals. It follows both outcomes of each comparison apart, and joins them at the end."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.step import Compare, Extreme, Operation, Select, Step
from ntc.ops.fixed import Interval

PATHS_MAX = 16  # past it, a comparison gives an unknown bit, and both sides of a choice are joined

Values = dict[str, Interval]


class Path(NamedTuple):
    """One outcome of each comparison so far."""

    taken: Array  # the neurons that may have it; the others hold some value of the step before it split
    values: Values


def hull(cases: Iterable[tuple[Array, Interval]]) -> Interval:
    """Every neuron may take at least one of the cases."""
    (known, joined), *others = cases
    for taken, bound in others:
        low = np.where(taken & ~(known & (joined.low <= bound.low)), bound.low, joined.low)
        high = np.where(taken & ~(known & (joined.high >= bound.high)), bound.high, joined.high)
        known, joined = known | taken, Interval(low, high)
    return joined


class IntervalStep(ABC):
    """Subclasses supply the arithmetic."""

    def __init__(self, step: Step) -> None:
        self.code = step
        self.paths: list[Path] = []

    def run(self, variables: Values) -> None:
        self.paths = [Path(np.ones((), bool), dict(variables))]
        for operation in self.code.operations:
            self.apply(operation)

    def joined(self, name: str) -> Interval:
        return hull((path.taken, path.values[name]) for path in self.paths)

    def apply(self, operation: Operation) -> None:
        if isinstance(operation, Compare):
            self._split(operation)
        else:
            for path in self.paths:
                path.values[operation.name] = self.value(operation, path.values)

    def value(self, operation: Operation, values: Values) -> Interval:
        if isinstance(operation, Select):
            bit, chosen, otherwise = (values[name] for name in operation.operands)
            if bit.low.all() or not bit.high.any():
                return chosen if bit.low.all() else otherwise
            return hull([(bit.high > 0, chosen), (bit.low == 0, otherwise)])
        assert isinstance(operation, Extreme)
        left, right = values[operation.left], values[operation.right]
        extreme = np.maximum if operation.function == "max" else np.minimum
        return Interval(extreme(left.low, right.low), extreme(left.high, right.high))

    @abstractmethod
    def boundary(self, compare: Compare, values: Values) -> tuple[Array, Array]:
        """A value below the second cannot pass the comparison, and one above the first cannot fail it."""

    def outcome(self, compare: Compare, values: Values) -> tuple[Array, Array]:
        """Where the comparison may fail, and where it may pass."""
        (failing, passing), operand = self.boundary(compare, values), values[compare.operand]
        return operand.low <= failing, operand.high >= passing

    def allowed(self, compare: Compare) -> tuple[Array, Array]:
        """The outcomes that are to be followed, whatever the path."""
        return np.ones((), bool), np.ones((), bool)

    def _split(self, compare: Compare) -> None:
        allowed, paths = self.allowed(compare), []
        for taken, values in self.paths:
            operand = values[compare.operand]
            fails, passes = (a & b for a, b in zip(self.outcome(compare, values), allowed, strict=True))
            failing, passing = (np.clip(end, operand.low, operand.high) for end in self.boundary(compare, values))
            if 2 * len(self.paths) > PATHS_MAX or not (taken & fails & passes).any():
                narrowed = Interval(np.where(fails, operand.low, passing), np.where(passes, operand.high, failing))
                narrowed = Interval(np.minimum(narrowed.low, narrowed.high), narrowed.high)
                cases = [(fails | passes, narrowed, Interval(1 * (passes & ~fails), 1 * passes))]
            else:
                zero = np.zeros(passes.shape, np.int64)
                cases = [
                    (fails, Interval(operand.low, failing), Interval.point(zero)),
                    (passes, Interval(passing, operand.high), Interval.point(zero + 1)),
                ]
            paths += [
                Path(taken & may, {**values, compare.operand: part, compare.name: bit}) for may, part, bit in cases
            ]
        self.paths = paths

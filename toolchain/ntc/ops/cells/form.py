"""A cell's step over the reals, as the simplifier leaves it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ntc.ir.arrays import Floats
from ntc.ir.equation import Position
from ntc.ir.step import Product, Quotient, Step, Table
from ntc.ops.cells.linear import Linear
from ntc.ops.synapses.model import Synapses


@dataclass(frozen=True, eq=False)
class Form:
    step: Step
    synapses: tuple[Synapses, ...]  # each times the gain with which it enters its `Sum`
    gains: tuple[Floats, ...]
    roundings: Mapping[str, Linear]  # what the reference rounds in each operation, if anything
    positions: Mapping[str, Position]  # of each operation in the text, for messages
    exact: frozenset[str]  # the equation's names that only ever hold whole numbers
    tie: Position | None  # of a decision on constants alone that the reference's rounding may turn

    @property
    def nonlinear(self) -> Product | Quotient | Table | None:
        """The first operation that keeps the step from being affine between its decisions."""
        return next((op for op in self.step.operations if isinstance(op, Product | Quotient | Table)), None)

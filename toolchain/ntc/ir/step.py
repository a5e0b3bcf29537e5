"""A cell's step as a straight list of scalar operations, each of which defines one named value.

The same list describes the step over the reals and over the integers; only the constants differ. Each constant is an
array with a value for each neuron. The docstrings give both meanings where they differ.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ntc.ir.arrays import Array, Ints

ValueKind = Literal["bit", "whole", "real"]
"""A bit is 0 or 1. Bits and whole numbers are their own codes; a real's code counts steps of a power of two."""

FACTOR_BITS = 31


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    kind: ValueKind

    @property
    def operands(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Unary(Operation):
    operand: str

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Binary(Operation):
    left: str
    right: str

    @property
    def operands(self) -> tuple[str, ...]:
        return self.left, self.right


@dataclass(frozen=True, eq=False)
class Fixed(Operation):
    """A constant that a `Select`, `Extreme` or `Product` reads, or that a variable is set to."""

    values: Array
    label: str = field(default="", compare=False)  # the parameter that it is, if any


@dataclass(frozen=True, eq=False)
class Term:
    """operand * factor. In integers the factor has `FACTOR_BITS` fraction bits, and the product is rounded, ties up.

    So any split of the factor into a whole part and a fraction gives the same bits. A bit or a whole number has a
    whole factor, and an operand whose factor has a fraction lies within `STATE_MAX`.
    """

    operand: str
    factor: Array
    label: str = field(default="", compare=False)  # the parameter that the factor is, but for its sign


@dataclass(frozen=True, eq=False)
class Sum(Operation):
    """constant + the terms + the currents of some of the cell's synapses. No partial sum leaves 32 bits."""

    constant: Array
    terms: tuple[Term, ...]
    synapses: tuple[int, ...]  # by their positions; each set of synapses enters one sum
    label: str = field(default="", compare=False)  # of the constant

    @property
    def operands(self) -> tuple[str, ...]:
        return tuple(term.operand for term in self.terms)


@dataclass(frozen=True, eq=False)
class Compare(Unary):
    """The bit operand > threshold, or operand >= threshold. In integers it is never strict."""

    threshold: Array
    strict: bool
    label: str = field(default="", compare=False)


@dataclass(frozen=True, eq=False)
class Select(Operation):
    """`chosen` if the bit `condition` is set, else `otherwise`."""

    condition: str
    chosen: str
    otherwise: str

    @property
    def operands(self) -> tuple[str, ...]:
        return self.condition, self.chosen, self.otherwise


@dataclass(frozen=True, eq=False)
class Extreme(Binary):
    function: Literal["min", "max"]


@dataclass(frozen=True, eq=False)
class Count(Unary):
    """floor(operand / unit) if the bit `condition` is set, else 0. The condition holds only where operand >= 0.

    In integers a count above `limit` saturates, and sets `Flag.SPIKE_LIMIT`.
    """

    condition: str
    unit: Array
    limit: int = 0

    @property
    def operands(self) -> tuple[str, ...]:
        return self.condition, self.operand


@dataclass(frozen=True, eq=False)
class Round(Unary):
    """The whole number at or below the operand, or the nearest, ties to even. In integers, of operand / 2^bits."""

    nearest: bool
    bits: int = 0


@dataclass(frozen=True, eq=False)
class Product(Binary):
    """left * right. In integers, the exact product times 2^exponent, rounded with ties up."""

    exponent: int = 0


@dataclass(frozen=True, eq=False)
class Quotient(Binary):
    """left / right. In integers, left * 2^exponent is rounded with ties up and then divided, toward zero."""

    exponent: int = 0
    toward_zero: bool = True  # it tells the hash of a quotient from that of a product


TableFunction = Literal["sigmoid", "tanh", "exp"]


@dataclass(frozen=True, eq=False)
class Table(Unary):
    """A rising function. In integers, entry k is its value at the code first + k * 2^bits.

    With the operand clamped to first..last, and k, rest = divmod(operand - first, 2^bits), the value is
    entries[k] + round((entries[k + 1] - entries[k]) * rest / 2^bits), ties up.
    """

    function: TableFunction
    first: int = 0
    bits: int = 0
    entries: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def last(self) -> int:
        return self.first + ((len(self.entries) - 1) << self.bits) - 1


@dataclass(frozen=True, eq=False)
class Limit(Unary):
    """The operand. In integers it saturates at +-span, and sets `Flag.STATE_RANGE`."""

    variable: str  # whose span it is
    span: int = 0


@dataclass(frozen=True, eq=False)
class Variable:
    """What a cell carries to the next step. The value `name` is what the value `next` was in the step before."""

    name: str
    kind: ValueKind
    start: Array
    next: str


@dataclass(frozen=True, eq=False)
class Step:
    variables: tuple[Variable, ...]
    operations: tuple[Operation, ...]  # each comes after its operands, and a comparison as early as it can
    output: str

    @cached_property
    def defined(self) -> dict[str, Operation]:
        return {operation.name: operation for operation in self.operations}

    @cached_property
    def kinds(self) -> dict[str, ValueKind]:
        values: Iterable[Variable | Operation] = (*self.variables, *self.operations)
        return {value.name: value.kind for value in values}

    @cached_property
    def limits(self) -> tuple[Limit, ...]:
        return tuple(operation for operation in self.operations if isinstance(operation, Limit))

    @cached_property
    def stored_limits(self) -> tuple[Limit, ...]:
        """Those whose value a variable keeps. Any other variable is a bit."""
        stored = {variable.next for variable in self.variables}
        return tuple(limit for limit in self.limits if limit.name in stored)

    @cached_property
    def magnitudes(self) -> frozenset[str]:
        """The values that are max(x, -x), and so never negative."""

        def negates(total: Operation | None, name: str) -> bool:
            if not isinstance(total, Sum) or total.operands != (name,) or total.synapses or total.constant.any():
                return False
            return bool((total.terms[0].factor < 0).all())

        maxima = (op for op in self.operations if isinstance(op, Extreme) and op.function == "max")
        return frozenset(op.name for op in maxima if negates(self.defined.get(op.right), op.left))

    def remainder(self, total: Sum, one: float) -> Count | None:
        """The count whose units `total` takes from that count's own operand. `one` is the factor that stands for 1."""
        factors = {term.operand: term.factor for term in total.terms}
        for count in (self.defined.get(name) for name in factors):
            if not isinstance(count, Count) or count.operand not in factors:
                continue
            if (factors[count.operand] == one).all() and (factors[count.name] == -count.unit * one).all():
                return count
        return None

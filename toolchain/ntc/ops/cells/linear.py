"""Linear combinations of a step's values, with a running bound on what the reference rounds in making them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ntc.ir.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Coefficient:
    """One number, or one for each neuron."""

    value: Floats
    size: Floats  # its magnitude, had nothing cancelled
    error: Floats  # how far the reference's product with an operand of 1 may be off, in unit roundoffs
    whole: bool  # made of whole numbers alone, so that no arithmetic rounds it
    label: str = ""  # the parameter that it is, but for its sign

    @staticmethod
    def exact(value: Array | float) -> "Coefficient":
        values = np.asarray(value, np.float64)
        return Coefficient(values, abs(values), np.zeros(()), bool((values == np.rint(values)).all()))

    @staticmethod
    def stored(value: Array | float, label: str = "", error: Floats | None = None) -> "Coefficient":
        """A number that the reference holds as a float32, or that it derives with this error."""
        exact = Coefficient.exact(value)
        rounding = exact.size * (exact.value.astype(np.float32) != exact.value)
        return replace(exact, error=rounding if error is None else np.maximum(error, rounding), label=label)

    def equals(self, number: float) -> bool:
        return bool((self.value == number).all())

    @property
    def absent(self) -> bool:
        """Whether it is 0 for the reference too."""
        return not (self.size.any() or self.error.any())

    def __add__(self, other: "Coefficient") -> "Coefficient":
        """`Linear` counts the rounding of the addition."""
        label = other.label if self.absent else self.label if other.absent else ""
        value, size, error = self.value + other.value, self.size + other.size, self.error + other.error
        return Coefficient(value, size, error, self.whole and other.whole, label)

    def replaced(self, where: Array, other: "Coefficient") -> "Coefficient":
        pairs = (other.value, self.value), (other.size, self.size), (other.error, self.error)
        value, size, error = (np.where(where, *pair) for pair in pairs)
        return Coefficient(value, size, error, self.whole and other.whole)

    def __neg__(self) -> "Coefficient":
        return replace(self, value=-self.value)

    def __mul__(self, other: "Coefficient") -> "Coefficient":
        value, size = self.value * other.value, self.size * abs(other.value)
        error = self.error * abs(other.value) + abs(self.value) * other.error + abs(value) * (abs(other.value) != 1)
        label = other.label if (abs(self.value) == 1).all() else self.label if (abs(other.value) == 1).all() else ""
        return Coefficient(value, size, error, (self.whole and other.whole) or not (size.any() or error.any()), label)


ZERO, ONE = Coefficient.exact(0), Coefficient.exact(1)

Operand = str | int
"""A value of the step by its name, or a set of synapses by its position."""


@dataclass(frozen=True, eq=False)
class Linear:
    """constant + the sum of coefficient * operand. A term whose coefficient has cancelled stays, for its error."""

    terms: Mapping[Operand, Coefficient] = field(default_factory=dict)
    constant: Coefficient = ZERO
    additions: int = 0  # in whatever order they are made, each rounds by a unit of all the terms' sizes at most

    @staticmethod
    def of(operand: Operand) -> "Linear":
        return Linear({operand: ONE})

    @property
    def operands(self) -> list[Operand]:
        """Those that count. Synapses always do, whatever their weights."""
        return [key for key, factor in self.terms.items() if isinstance(key, int) or factor.value.any()]

    @property
    def single(self) -> str | None:
        """Its operand, if it has just one and that is a value."""
        operands = self.operands
        return operands[0] if len(operands) == 1 and isinstance(operands[0], str) else None

    def trimmed(self) -> "Linear":
        """Without the values that were multiplied by 0."""
        return replace(self, terms={key: c for key, c in self.terms.items() if isinstance(key, int) or not c.absent})

    def as_factor(self) -> Coefficient:
        """Its constant, with the roundings of the additions that made it."""
        constant = self.constant
        rounding = (abs(constant.value) if self.additions == 1 else constant.size) * self.additions
        return replace(constant, error=constant.error + rounding)

    def __add__(self, other: "Linear") -> "Linear":
        terms = {key: self.terms.get(key, ZERO) + other.terms.get(key, ZERO) for key in {**self.terms, **other.terms}}
        rounds = all(side.terms or not side.constant.absent for side in (self, other))
        return Linear(terms, self.constant + other.constant, self.additions + other.additions + rounds)

    def __neg__(self) -> "Linear":
        return Linear({key: -factor for key, factor in self.terms.items()}, -self.constant, self.additions)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + -other

    def times(self, factor: Coefficient) -> "Linear":
        return Linear({key: own * factor for key, own in self.terms.items()}, self.constant * factor, self.additions)

    def substituted(self, operand: Operand, value: "Linear") -> "Linear":
        if operand not in self.terms:
            return self
        others = replace(self, terms={key: factor for key, factor in self.terms.items() if key != operand})
        return replace(others + value.times(self.terms[operand]), additions=self.additions + value.additions)

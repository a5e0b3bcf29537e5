"""Numbers of any size in integers: a mantissa of 30 bits and an exponent. The C twin is `estimators/real.c.j2`.

They suit a few dozen statistics whose sizes no range foretells. They have Python's operators, so one function can be
the float model when it is given floats, and the integer model when it is given these.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ntc.ir.arrays import Floats, State
from ntc.ir.c_layer import Buffer, Kernel
from ntc.ir.learned import Learned
from ntc.ops.estimators.solver import BIT_LENGTH, reciprocal
from ntc.ops.fixed import round_int

BITS = 30
MANTISSA_MAX = 2**BITS - 1
EXPONENT_MAX = 900  # a smaller number is 0, and a larger one stops here. A float64 holds them all.

Number = Any
"""A float or a `Real`. A constant beside a `Real` becomes one."""


class Real:
    """mantissa * 2^exponent. The mantissa has just BITS bits, or both are 0."""

    __slots__ = ("exponent", "mantissa")

    def __init__(self, code: int, exponent: int) -> None:
        """Needs a code below 2^31 in size."""
        excess = code.bit_length() - BITS
        if code == 0 or exponent + excess < -EXPONENT_MAX:
            self.mantissa = self.exponent = 0
        else:
            self.mantissa = code << -excess if excess <= 0 else (code + (code < 0)) >> 1
            self.exponent = min(exponent + excess, EXPONENT_MAX)

    @staticmethod
    def of(value: Number) -> "Real":
        if isinstance(value, Real):
            return value
        fraction, exponent = math.frexp(value)
        return Real(round(math.ldexp(fraction, BITS)), exponent - BITS)

    def code(self, unit: int, limit: int) -> int:
        """In steps of 2^unit, rounded to nearest and held within +-limit."""
        bits = self.exponent - unit
        return max(min(self.mantissa << bits if bits >= 0 else round_int(self.mantissa, -bits), limit), -limit)

    def __add__(self, other: Number) -> "Real":
        other = Real.of(other)
        if not (self.mantissa and other.mantissa):
            return self if self.mantissa else other
        large, small = (self, other) if self.exponent >= other.exponent else (other, self)
        return Real(large.mantissa + round_int(small.mantissa, large.exponent - small.exponent), large.exponent)

    def __mul__(self, other: Number) -> "Real":
        other = Real.of(other)
        return Real(round_int(self.mantissa * other.mantissa, BITS - 1), self.exponent + other.exponent + BITS - 1)

    def __neg__(self) -> "Real":
        return Real(-self.mantissa, self.exponent)

    def __abs__(self) -> "Real":
        return Real(abs(self.mantissa), self.exponent)

    def __sub__(self, other: Number) -> "Real":
        return self + -Real.of(other)

    def __rsub__(self, other: Number) -> "Real":
        return Real.of(other) - self

    def __lt__(self, other: Number) -> bool:
        return (self - Real.of(other)).mantissa < 0

    def __gt__(self, other: Number) -> bool:
        return Real.of(other) < self

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self) -> str:
        """As C initialises one."""
        return f"{{{self.mantissa}, {self.exponent}}}"


ZERO = Real(0, 0)


def inverse(number: Number) -> Number:
    """1 / number, and 0 for 0."""
    if not isinstance(number, Real):
        return 1 / number if number else 0.0
    if not number.mantissa:
        return number
    fine = reciprocal(abs(number.mantissa) << 2)
    return Real(fine if number.mantissa > 0 else -fine, -2 * BITS - number.exponent)


def like(model: Number, value: float) -> Number:
    """A constant, as the same kind of number as `model`."""
    return Real.of(value) if isinstance(model, Real) else float(value)


def toward(average: Number, sample: Number, share: Number) -> Number:
    return average + (sample - average) * share


@dataclass(frozen=True)
class Operations(Kernel):
    struct_max: int = 48  # numbers in a `RealStruct` that C unpacks


REALS = (BIT_LENGTH, Operations("real", "estimators/real.c.j2"))


@dataclass(frozen=True)
class Member:
    meaning: str
    length: int | None = None  # of an array


@dataclass(frozen=True, eq=False)
class RealStruct:
    """Named numbers that a layer's state holds as two variables, their mantissas and their exponents, from 0."""

    name: str
    members: Mapping[str, Member]
    added: bool = False  # as in `Learned`

    @property
    def count(self) -> int:
        return sum(member.length or 1 for member in self.members.values())

    @property
    def starts(self) -> dict[str, int]:
        lengths = (member.length or 1 for member in self.members.values())
        return dict(zip(self.members, itertools.accumulate(lengths, initial=0), strict=False))

    @property
    def variables(self) -> dict[str, int]:
        return dict.fromkeys((f"{self.name}_mantissas", f"{self.name}_exponents"), self.count)

    @property
    def learned(self) -> dict[str, Learned]:
        mantissas, exponents = self.variables
        return {
            mantissas: Learned(-MANTISSA_MAX, MANTISSA_MAX, mantissa=True, added=self.added),
            exponents: Learned(-EXPONENT_MAX, EXPONENT_MAX, added=self.added),
        }

    @property
    def buffers(self) -> dict[str, Buffer]:
        mantissas, exponents = self.variables
        return {
            mantissas: Buffer.of(self.count, "each stands for mantissa * 2^exponent"),
            exponents: Buffer(np.dtype(np.int16), self.count, "of those"),
        }

    def read(self, state: State) -> list[SimpleNamespace]:
        """For each instance: `Real` numbers from an integer state, and floats from a float one."""
        mantissas, exponents = (state[name] for name in self.variables)
        number = Real if mantissas.dtype.kind == "i" else math.ldexp
        rows = zip(mantissas.tolist(), exponents.astype(np.int64).tolist(), strict=True)
        return [self.named(list(map(number, *row))) for row in rows]

    def written(self, instances: Sequence[SimpleNamespace]) -> State:
        rows = [[number for name in self.members for number in _listed(getattr(each, name))] for each in instances]
        if isinstance(rows[0][0], Real):
            parts = np.array([[(number.mantissa, number.exponent) for number in row] for row in rows], np.int64)
            return dict(zip(self.variables, (parts[..., 0], parts[..., 1]), strict=True))
        return self.of_floats(np.array(rows))

    def floats(self, state: State) -> Floats:
        """[instances, count]"""
        mantissas, exponents = (state[name] for name in self.variables)
        return np.asarray(mantissas * 2.0**exponents)

    def of_floats(self, values: Floats) -> State:
        fractions, exponents = np.frexp(values)
        return dict(zip(self.variables, (fractions * 2**BITS, exponents - float(BITS)), strict=True))

    def named(self, numbers: list[Number]) -> SimpleNamespace:
        named, at = {}, 0
        for name, member in self.members.items():
            named[name] = numbers[at : at + member.length] if member.length else numbers[at]
            at += member.length or 1
        return SimpleNamespace(**named)


@dataclass(frozen=True, eq=False)
class RealKernel(Kernel):
    """A kernel that computes with `Real` numbers: its types, and its constants."""

    structs: tuple[RealStruct, ...]
    values: SimpleNamespace

    @property
    def constants(self) -> dict[str, Real]:
        return {name: Real.of(value) for name, value in vars(self.values).items()}


def _listed(member: Number) -> list[Number]:
    return member if isinstance(member, list) else [member]

"""The softmax of one step's outputs, in float and in integers. `library/tally.j2` is the same in C."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ntc.ir.arrays import Array, Floats, Ints

BITS = 30  # of the fraction, in a power of two and in a share
TERMS = tuple(round(2**BITS * math.log(2) ** k / math.factorial(k)) for k in range(9, -1, -1))
"""The sizes of the Taylor terms of 2^-x, the highest power first. They alternate in sign."""
ERROR = 2.0**-25
"""Bounds a power's error. The series' rest is below 2^-27, and its 21 roundings and the exponent's are 2^-30 each."""
GRID = 2.0**-40  # float shares lie on it, so that their sum is exact in any order, and a tie stays a tie


def softmax(outputs: Array) -> Floats:
    powers = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    return np.asarray(np.rint(powers / powers.sum(axis=1, keepdims=True) / GRID) * GRID)


@dataclass(frozen=True)
class IntSoftmax:
    """A code that is `gap` below the highest weighs 2^-x, where x is `(gap * factor) >> shift` in Q30."""

    factor: int
    shift: int
    far: int  # from this gap on, the weight is below 2^-30, and counts as 0

    @staticmethod
    def of(step: Fraction) -> "IntSoftmax":
        """For codes of this step. The factor has 31 bits where it can, and its product with a gap fits 63."""
        halvings = min(float(step) / math.log(2), BITS + 1)  # for each code of the gap
        shift = min(max(1 - math.frexp(halvings)[1], 0), 62)
        far = min(math.ceil((BITS + 1) / halvings), 2**32)
        return IntSoftmax(round(math.ldexp(halvings, BITS + shift)), shift, far)

    @property
    def cuts_off(self) -> bool:
        """Whether two words can be `far` apart."""
        return self.far < 2**32

    def __call__(self, codes: Ints) -> Ints:
        """In Q30."""
        gaps = codes.max(axis=1, keepdims=True) - codes
        near = gaps < self.far
        x = gaps * near * self.factor >> self.shift
        series = np.zeros_like(x)
        for term in TERMS:
            series = term - (series * (x % 2**BITS) >> BITS)
        powers = (series >> (x >> BITS)) * near
        return np.asarray(powers * (2**62 // powers.sum(axis=1, keepdims=True)) >> 32)

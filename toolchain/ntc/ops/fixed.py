"""Fixed-point rules that operators share. Each rounding is defined once here, and once in the C templates."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from ntc.ir.arrays import Array, Ints

INT32_MAX = 2**31 - 1
STATE_MAX = 2**30 - 1  # `decay` doubles its operand in 32 bits
SHORT_MAX = 2**15 - 2  # of 16-bit state. With a code to spare, a membrane that is emitted makes 16-bit events


def power_of_two_above(value: float) -> float:
    return 2.0 ** math.ceil(math.log2(value))


def round_shift(values: Ints, bits: Ints | int) -> Ints:
    """values / 2^bits, rounded to nearest with ties upward."""
    return (values + (1 << bits >> 1)) >> bits


round_int = cast(Callable[[int, int], int], round_shift)  # the same for one of Python's integers, of any size


def rescale(values: Ints, exponent: int) -> Ints:
    """values * 2^exponent, rounded to nearest."""
    return values << exponent if exponent >= 0 else round_shift(values, -exponent)


def divide(values: Ints, divisors: Ints) -> Ints:
    """Toward zero, as in C. The divisors are positive."""
    return np.asarray(np.sign(values) * (abs(values) // divisors))


def held(values: Ints, low: int, high: int) -> tuple[Ints, Ints]:
    """The values within low..high, and how many along the last axis were not."""
    inside = np.minimum(np.maximum(values, low), high)
    return inside, (inside != values).sum(axis=-1)


def count_up(counter: Ints, more: Ints | int) -> Ints:
    """It stays at the highest int32."""
    return np.asarray(np.minimum(counter + more, INT32_MAX))


@dataclass(frozen=True)
class Factor:
    """mantissa / 2^shift, to 15 bits. One below 2^14 scales values up to 2^47 within 64 bits."""

    mantissa: int
    shift: int

    @staticmethod
    def near(value: float) -> "Factor":
        """Needs 0 <= value < 2^30."""
        shift = min(max(15 - math.frexp(value)[1], 1), 62)
        return Factor(round(math.ldexp(value, shift)), shift)

    def __call__(self, values: Ints) -> Ints:
        return round_shift(values * self.mantissa, self.shift)


def loss_of(decay: Array) -> Ints:
    """decay - 1 in Q31. Unlike the decay itself, it fits 32 bits at both 0 and 1."""
    return np.asarray(np.rint((decay - 1) * 2.0**31), np.int64)


def decay(values: Ints, loss: Ints) -> Ints:
    """values times the decay, rounded to nearest. It never decreases as `values` grows."""
    return values + round_shift(values * loss, 31)

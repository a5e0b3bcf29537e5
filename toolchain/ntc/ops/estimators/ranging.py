"""Lets moments follow the size of their signals, as a meter changes range. The C twin is `estimators/ranging.c.j2`.

A group of channels has an exponent e. Its values are held as fractions of 2^e in Q30, and the moment of two channels
as a fraction of the product of their ranges. So small signals keep as many bits as large ones, in any units.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.ir.arrays import Array, Ints
from ntc.ir.c_layer import Kernel
from ntc.ops.estimators.averages import MOMENT_BITS
from ntc.ops.estimators.solver import ENTRY_MAX, bit_length
from ntc.ops.estimators.triangles import diagonal_of, pairs
from ntc.ops.fixed import round_shift

EXPONENT_MAX = 120
LOW = 2**24  # a mean square below this is an RMS below an eighth of the range
FADED = 2**11  # and one below this is mostly rounding
MEMORY_MAX = 2**16  # steps: one sample that fills half the range then adds twice FADED
ALL_BITS = 32


@dataclass(frozen=True)
class Ranging(Kernel):
    low: int = LOW
    faded: int = FADED


RANGING = Ranging("ranging", "estimators/ranging.c.j2")


def shifted(values: Ints, bits: Ints, limit: int) -> Ints:
    """values * 2^bits, rounded to nearest and held within +-limit. Needs values within +-2^30."""
    down = np.minimum(np.maximum(-bits, 0), ALL_BITS)
    up = np.minimum(np.maximum(bits, 0), ALL_BITS - 1)
    return np.minimum(np.maximum(round_shift(values << up, down), -limit), limit)


@dataclass(frozen=True)
class Groups:
    """Which channels share an exponent. The target comes after the regressors, and has its own."""

    regressors: int
    shared: bool  # by all regressors; if not, each has one

    @cached_property
    def starts(self) -> Ints:
        return np.array([0, self.regressors]) if self.shared else np.arange(self.regressors + 1)

    @cached_property
    def of_channel(self) -> Ints:
        return np.searchsorted(self.starts, np.arange(self.regressors + 1), "right") - 1

    def largest(self, values: Array) -> Array:
        """From [batch, channels] to [batch, groups]."""
        return np.maximum.reduceat(values, self.starts, axis=1)

    def follow(self, moments: Ints, exponents: Ints, values: Ints, units: Ints) -> tuple[Ints, Ints, Ints, Array]:
        """Gives each group a range that holds its new values, which come in steps of 2^units.

        A range grows at once, and shrinks by a bit a step while the mean square is LOW. Silence leaves it as it is.
        Returns the moments, the exponents, the values in Q30, and which groups are idle: silent, and LOW.
        """
        peaks, levels = self.largest(abs(values)), self.largest(moments[:, diagonal_of(self.regressors + 1)])
        needed, afresh = bit_length(peaks) + units, (peaks > 0) & (levels < FADED)
        kept = np.where(peaks > 0, np.maximum(needed, exponents - (levels < LOW)), exponents)
        after, moves = np.where(afresh, needed, kept), np.where(afresh, -ALL_BITS, exponents - kept)
        if moves.any():
            # Groups take their turns in order, so an entry's column moves before its row, unless both move at once.
            rows, columns = (self.of_channel[channels] for channels in pairs(self.regressors + 1))
            moments = shifted(moments, moves[:, columns] * (1 + (rows == columns)), ENTRY_MAX)
            moments = shifted(moments, moves[:, rows] * (rows != columns), ENTRY_MAX)
        in_range = shifted(values, (units + MOMENT_BITS - after)[:, self.of_channel], ENTRY_MAX)
        return moments, after, in_range, (peaks == 0) & (levels < LOW)

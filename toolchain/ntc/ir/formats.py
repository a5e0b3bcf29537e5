"""How a signal between layers is held in integers."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from ntc.ir.arrays import Array, Floats, Ints

Kind = Literal["binary", "signed", "count", "integer", "analog", "pcm"]
PCM_FULL_SCALE = 2**15  # `pcm` is all of int16. Only an encoder that takes blocks of samples reads it.


@dataclass(frozen=True)
class Format:
    """Integer codes in [low, high], a range that holds 0. A code stands for `code * step` in model units."""

    kind: Kind
    low: int
    high: int
    step: Fraction = Fraction(1)
    each: tuple["Format", ...] = ()
    """Of an input whose values have their own ranges, which need not hold 0, and steps. Then `low` and `high` hold
    them all, `step` means nothing, and only an encoder or a layer that `reads_own_steps` is given the signal."""

    def of(self, index: int) -> "Format":
        """The format of one value."""
        return self.each[index] if self.each else self

    @cached_property
    def ends(self) -> Ints:
        """The lowest codes and the highest, in two rows that broadcast over the values."""
        return np.array([(value.low, value.high) for value in self.each or (self,)], np.int64).T

    @property
    def peak(self) -> int:
        """The largest magnitude of a code."""
        return max(self.high, -self.low)

    @property
    def holds_zero(self) -> bool:
        return bool((self.ends[0] <= 0).all() and (self.ends[1] >= 0).all())

    @property
    def shared_step(self) -> Fraction | None:
        """The step of every value, if they have the same."""
        step, *others = {value.step for value in self.each or (self,)}
        return None if others else step

    @cached_property
    def dtype(self) -> np.dtype[np.integer]:
        """The narrowest storage with a code to spare on each open side, so that an excess stays visible."""
        if self.kind in ("binary", "count") and self.high < 255:
            return np.dtype(np.uint8)
        if self.kind == "pcm":
            return np.dtype(np.int16)
        return next(np.dtype(t) for t in (np.int8, np.int16, np.int32) if self.peak < np.iinfo(t).max)

    @property
    def value_bits(self) -> int:
        """The width of the value in an event of this signal. A binary spike has none."""
        return 0 if self.kind == "binary" else max(16, 8 * self.dtype.itemsize)

    def covers(self, other: "Format") -> bool:
        same_codes = (self.kind, self.step, self.dtype) == (other.kind, other.step, other.dtype)
        return same_codes and self.low <= other.low and other.high <= self.high

    def with_room(self, assumed: "Format") -> "Format":
        """In these codes, the range that was assumed if it was enough, or else twice this one."""
        if self.kind != "analog":
            return self
        ratio = assumed.step / self.step if assumed.kind == "analog" else 0
        low, high = math.floor(assumed.low * ratio), math.ceil(assumed.high * ratio)
        limit = np.iinfo(self.dtype).max - 1
        low, high = low if low <= self.low else 2 * self.low, high if high >= self.high else 2 * self.high
        return Format(self.kind, max(low, -limit), min(high, limit), self.step)

    def encode(self, values: Array) -> Ints:
        """Round to the nearest code, ties to even, and saturate at the limits of the storage."""
        storage = np.iinfo(self.dtype)
        highest = 1 if self.kind == "binary" else storage.max  # packed, a bit each
        return np.clip(self._nearest(values), storage.min, highest).astype(np.int64)

    def excludes(self, values: Array) -> Array:
        codes = self._nearest(values)
        return np.asarray((codes < self.ends[0]) | (codes > self.ends[1]))

    def _nearest(self, values: Array) -> Floats:
        return np.rint(np.asarray(values, np.float64) * self._codes_per_unit)

    @cached_property
    def _codes_per_unit(self) -> Floats:
        return np.array([float(1 / value.step) for value in self.each] or float(1 / self.step))

    @cached_property
    def steps(self) -> Floats:
        """The step of each value, or one for all."""
        return np.array([float(value.step) for value in self.each] or float(self.step))

    @property
    def exponent(self) -> int:
        """Of a step that is a power of two."""
        return round(math.log2(self.step))

    @property
    def factors(self) -> tuple[float, int]:
        """The codes in one unit, as a power of two times an odd number."""
        odd = self.step.denominator // (self.step.denominator & -self.step.denominator)
        return float(1 / self.step / odd), odd

    def decode(self, codes: Array) -> Floats:
        return np.asarray(codes * self.steps, np.float64)

    def __str__(self) -> str:
        if self.kind == "binary":
            return "binary"
        if self.each:
            runs = [(value, len(list(same))) for value, same in itertools.groupby(self.each)]
            if len(runs) > 3:
                return f"{self.kind} in {len(runs)} ranges"
            return ", ".join(f"{count} x {value}" if count > 1 else str(value) for value, count in runs)
        unit = f" in steps of {describe_step(self.step)}" if self.kind == "analog" else ""
        return f"{self.kind} {self.low}..{self.high}{unit}"


BINARY = Format("binary", 0, 1)


def describe_step(step: Fraction) -> str:
    exponent = round(math.log2(step))
    return f"2^{exponent}" if exponent and step == Fraction(2) ** exponent else str(step)

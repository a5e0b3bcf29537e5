"""The range of a value, from which overflow is ruled out."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array


@dataclass(frozen=True, eq=False)
class Interval:
    """A range for each neuron. Only the methods that say so need integers."""

    low: Array
    high: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.low, self.high

    @staticmethod
    def point(values: Array) -> "Interval":
        return Interval(values, values)

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def clipped(self, low: Array | float, high: Array | float) -> "Interval":
        return Interval(*(np.minimum(np.maximum(end, low), high) for end in self.ends))

    def contains(self, other: "Interval") -> bool:
        return bool((self.low <= other.low).all() and (other.high <= self.high).all())

    def joined(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def widened_to(self, other: "Interval") -> "Interval":
        """Integers that hold both. An end that has to move overshoots by an eighth, so that iterating ends soon."""
        return Interval(
            np.where(other.low < self.low, other.low - np.abs(other.low) // 8, self.low),
            np.where(other.high > self.high, other.high + np.abs(other.high) // 8, self.high),
        )

    def __str__(self) -> str:
        return f"{self.low.min()}..{self.high.max()}"

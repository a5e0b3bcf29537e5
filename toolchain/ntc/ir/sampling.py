"""How the input of a step relates to time."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Sampling:
    """A step's input is `block` samples, the oldest first. Each sample has a value for every channel in turn."""

    rate: float  # samples a second
    channels: int
    block: int

    @property
    def period(self) -> Fraction:
        """Of a step, in seconds."""
        return self.block / Fraction(str(self.rate))

    @property
    def period_us(self) -> int | float:
        """An integer if it is whole."""
        period = self.period * 10**6
        return period.numerator if period.denominator == 1 else float(period)

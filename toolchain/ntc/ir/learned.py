"""How a variable that outlasts a sample is held in integers. A checkpoint records this beside its codes."""

import math
from dataclasses import dataclass, field

from ntc.errors import NtcError

NO_LABEL = -1  # time passes, and nothing is taught
CLIPPED = "clipped"  # the variable in which a layer counts the stores that it clipped
MANTISSA_BITS = 16


@dataclass(frozen=True)
class Step:
    """What one code stands for: mantissa * 2^exponent, with the mantissa's top bit set."""

    mantissa: int
    exponent: int

    @staticmethod
    def near(value: float) -> "Step":
        fraction, exponent = math.frexp(value)
        mantissa, exponent = round(fraction * 2**MANTISSA_BITS), exponent - MANTISSA_BITS
        if mantissa == 2**MANTISSA_BITS:
            mantissa, exponent = mantissa // 2, exponent + 1
        if value <= 0 or not -128 <= exponent <= 127:
            raise NtcError(f"a learned variable would have steps of {value:g}; scale the model's values nearer to 1")
        return Step(mantissa, exponent)

    def __float__(self) -> float:
        return math.ldexp(self.mantissa, self.exponent)


WHOLE = Step.near(1)


@dataclass(frozen=True)
class Learned:
    """Codes in [low, high]. Loading a checkpoint holds them to that range, so a bound may rest on it."""

    low: int
    high: int
    step: Step = WHOLE
    mantissa: bool = field(default=False, compare=False)  # it means nothing without the exponents in another variable
    added: bool = field(default=False, compare=False)  # since release 0.1, from whose checkpoints it is loaded as 0

    @staticmethod
    def symmetric(bits: int, step: Step) -> "Learned":
        return Learned(1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1, step)

    @property
    def bits(self) -> int:
        """In two's complement."""
        return max(self.high, -self.low - 1).bit_length() + 1


COUNTER = Learned(0, 2**31 - 1)

"""Exponentially weighted averages in integers. Arrays may have any leading axes.

The C twins are in `templates/estimators`. A layer lists those that it calls in `CLayer.kernels`.
"""

from dataclasses import dataclass

from ntc.ir.arrays import Ints
from ntc.ir.c_layer import Kernel
from ntc.ops.estimators.triangles import pairs

SMOOTH = Kernel("smooth", "estimators/smooth.c.j2")
SMOOTH_BITS = 31  # of the rate of `smooth`, and of its carry

MOMENT_BITS = 30  # values and their moments are in Q30, within +-1
MOMENT_RATE_BITS = 32
NEAREST = 2**31  # as the `rounding` of moments
GOLDEN = 0x9E3779B9  # 2^32 over the golden ratio, so that its multiples spread evenly over 32 bits
SCRAMBLE = 40_503  # makes a second rounding word from that one; being odd, it keeps NEAREST


@dataclass(frozen=True)
class Moments(Kernel):
    scramble: int = SCRAMBLE


MOMENTS = Moments("moments", "estimators/moments.c.j2")


def smooth(average: Ints, carry: Ints, sample: Ints, rate: Ints | int) -> tuple[Ints, Ints]:
    """average + rate * (sample - average), and the next carry. Needs both below 2^30 in size, and 0 < rate < 1.

    What rounding drops is carried to the next step, so the average reaches a constant sample exactly, however low the
    rate. It never passes the sample.
    """
    move = (sample - average) * rate + carry
    return average + (move >> SMOOTH_BITS), move & (2**SMOOTH_BITS - 1)


def rounding_at(clock: Ints) -> Ints:
    """A `rounding` of moments that spreads evenly from step to step."""
    return clock * GOLDEN % 2**32


def average_moments(moments: Ints, values: Ints, rate: int, rounding: Ints | int = NEAREST) -> Ints:
    """moments + rate * (v v^T - moments), for 0 < rate < 1/2. Values within +-1 keep the moments so.

    With v = (z, y), the first `triangle(len(z))` entries are C = mean z z^T, and the next `len(z)` are r = mean z y.

    `rounding`, in 0..2^32 - 1, is added below the last bit. With NEAREST, a moment stops short of a constant product
    by up to 1 / (2 rate) codes. With words that spread evenly from step to step, it gets there.
    """
    rows, columns = pairs(values.shape[-1])
    weighted = (values * rate + (rounding * SCRAMBLE % 2**32 >> 2)) >> MOMENT_BITS
    moves = weighted[..., rows] * values[..., columns] - rate * moments
    return moments + ((moves + rounding) >> MOMENT_RATE_BITS)

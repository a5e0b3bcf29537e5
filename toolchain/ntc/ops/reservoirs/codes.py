"""The number format of a reservoir. Activations, thresholds and weights all have one step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Array, Ints
from ntc.ops.reservoirs.model import Reservoir

# A node's sum holds its activation, its sensors and NARROW_DEGREE weights: under 2^29 + 2^29 + 2^30.
SPAN_BITS, LEVEL_BITS, WEIGHT_BITS = 29, 28, 25
ACTIVATION_MAX, LEVEL_MAX, WEIGHT_MAX = (2**bits - 1 for bits in (SPAN_BITS, LEVEL_BITS, WEIGHT_BITS))
NARROW_DEGREE = 32  # a node with more edges needs 64 bits

RATE_BITS = 29  # a rate is at most 2
CODES_MIN = 8  # in the smallest step of a rule, which keeps it within 1/16 of what was asked
CODES_WANTED = 64
MARGIN = 1.001  # for the rounding of each term


@dataclass(frozen=True)
class Needs:
    """The largest magnitudes to hold."""

    level: float  # of a threshold, or of all of a node's input from sensors or from fixed weights
    weight: float

    @property
    def bits(self) -> int:
        """The most fractional bits that leave room."""
        return -math.frexp(MARGIN * max(self.level / 2**LEVEL_BITS, self.weight / 2**WEIGHT_BITS))[1]


@dataclass(frozen=True)
class Codes:
    bits: int  # after the point

    def of(self, values: Array | float) -> Ints:
        return np.asarray(np.rint(np.ldexp(values, self.bits)), np.int64)

    @property
    def span(self) -> float:
        return math.ldexp(1, SPAN_BITS - self.bits)


def choose_codes(layer: Reservoir, certain: Needs, likely: Needs, steps: Mapping[str, float], usual: int) -> Codes:
    """The `usual` bits, or more if the `steps` of the rules need them, as far as `likely` values still fit."""
    key, smallest = min(((key, step) for key, step in steps.items() if step), key=lambda item: item[1], default=("", 1))
    wanted = max(usual, math.frexp(CODES_WANTED / smallest)[1])
    codes = Codes(min(wanted, likely.bits) if layer.span is None else SPAN_BITS - math.ceil(math.log2(layer.span)))
    if codes.bits > certain.bits:
        raise NtcError(
            f"layer {layer.name!r}: a `span` of {layer.span:g} does not hold its weights and inputs; "
            f"give at least {Codes(certain.bits).span:g}, or leave it out"
        )
    if math.ldexp(smallest, codes.bits) < CODES_MIN:
        raise NtcError(
            f"layer {layer.name!r}: with this `{key}` a step of {smallest:.3g} rounds to zero or nearly so, beside "
            f"values of up to {codes.span:g}; raise it, or narrow the `span`, the `scale` or the input's `range`"
        )
    return codes


def rate_code(layer: str, key: str, rate: float) -> int:
    code = round(math.ldexp(rate, RATE_BITS))
    if rate and code < CODES_MIN:
        raise NtcError(f"layer {layer!r}: its `{key}` rounds to zero or nearly so; raise it, or make it 0")
    return code

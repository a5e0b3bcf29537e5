"""From each band's strength x to log(max(x + offset, floor)), and then perhaps to cosine coefficients."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints
from ntc.ir.c_layer import Buffer, Constant
from ntc.ir.formats import Format
from ntc.ops.fixed import round_shift

LOG_BITS = 10  # the fraction bits of a logarithm to base 2
MANTISSA_BITS = 15
BOW = (13_856, 5_217)  # log2(1 + f) is within 0.001 of f + f (1 - f) (a - b f), with these a and b in Q15
GAIN_BITS = 20
CODES_PER_OCTAVE = 64  # or up to twice as many. So few leave a `normalise` behind it room to stay in 16 bits.
STRENGTH_MAX = 2**61  # and so is the offset
POWERS = 1 << np.arange(63)


@cache
def _fractions() -> Ints:
    """log2(1 + f), for each mantissa."""
    f = np.arange(1 << MANTISSA_BITS)
    arch = f * ((1 << MANTISSA_BITS) - f) >> MANTISSA_BITS
    bow = arch * (BOW[0] - (BOW[1] * f >> MANTISSA_BITS)) >> MANTISSA_BITS
    return round_shift(f + bow, MANTISSA_BITS - LOG_BITS)


def log2(values: Ints) -> Ints:
    """With `LOG_BITS` fraction bits. It means nothing for 0."""
    whole = POWERS.searchsorted(values, "right") - 1
    mantissa = (values << (62 - whole) >> (62 - MANTISSA_BITS)) & ((1 << MANTISSA_BITS) - 1)
    return np.asarray((whole << LOG_BITS) + _fractions()[mantissa])


@dataclass(frozen=True, eq=False)
class Levels:
    bands: int
    per_neper: float  # the output's units in one of the natural logarithm
    floor: float
    offset: float
    coefficients: int | None

    @property
    def size(self) -> int:
        return self.coefficients or self.bands

    @cached_property
    def cosines(self) -> Floats | None:
        """[coefficients, bands]: the orthonormal DCT-II."""
        if self.coefficients is None:
            return None
        order = np.arange(self.coefficients)[:, None]
        waves = np.cos(np.pi * order * (np.arange(self.bands) + 0.5) / self.bands)
        return np.asarray(waves * np.sqrt(np.where(order, 2, 1) / self.bands))

    def __call__(self, strengths: Floats) -> Floats:
        levels = self.per_neper * np.log(np.maximum(strengths + self.offset, self.floor))
        return np.asarray(levels if self.cosines is None else levels @ self.cosines.T)

    def lower(self, name: str, units: Floats, most: int, boosts: range = range(1)) -> tuple["IntLevels", Format]:
        """For strengths from 0 to `most`, which are 2^boost times each band's count of its own `units`.

        An offset may allow only the first few of the `boosts`. It then dwarfs what the others would resolve.
        """
        assert most <= STRENGTH_MAX
        allowed = [boost for boost in boosts if self.offset * 2.0**boost <= units.min() * STRENGTH_MAX]
        if not allowed:
            raise NtcError(
                f"encoder {name!r}: its offset would drown the loudest input; lower `offset` or `full_scale`"
            )
        per_octave = self.per_neper * math.log(2)
        step = Fraction(2) ** math.floor(math.log2(per_octave / CODES_PER_OCTAVE) + 1e-9)
        # An offset that is rounded down never passes the floor, which then gives silence its exact level.
        offsets = (self.offset * 2.0 ** allowed[-1] / units).astype(np.int64)
        floor = round(math.log2(max(self.floor, self.offset)) * 2**LOG_BITS)
        biases = np.rint(np.log2(units) * 2**LOG_BITS).astype(np.int64)
        gain = round(per_octave / step * 2 ** (GAIN_BITS - LOG_BITS))
        logs = [log2(most + (offsets >> allowed[-1] - boost)) + biases - (boost << LOG_BITS) for boost in allowed]
        loudest = max(int(np.max(logs)), floor)
        low, high = round_shift(np.array([floor, loudest]) * gain, GAIN_BITS).tolist()
        cosines, shift = None, 0
        if self.cosines is not None:
            shift = min(15, math.floor(math.log2(2**30 / max(high, -low, 1) / abs(self.cosines).sum(axis=1).max())))
            cosines = np.minimum(np.rint(self.cosines * 2**shift), 2**15 - 1).astype(np.int64)
            ends = round_shift(np.sort([cosines * low, cosines * high], axis=0).sum(axis=2), shift)
            low, high = int(ends.min()), int(ends.max())
        output = Format("analog", min(low, 0), max(high, 1), step)
        return IntLevels(offsets, allowed[-1], biases, floor, gain, cosines, shift), output


@dataclass(frozen=True, eq=False)
class IntLevels:
    offsets: Ints  # at the largest boost
    boost_max: int
    biases: Ints
    floor: int
    gain: int
    cosines: Ints | None
    cosine_shift: int

    def __call__(self, strengths: Ints, boost: Ints | int = 0) -> Ints:
        total = strengths + (self.offsets >> self.boost_max - boost)
        logs = np.where(total, np.maximum(log2(total) + self.biases - (boost << LOG_BITS), self.floor), self.floor)
        levels = round_shift(logs * self.gain, GAIN_BITS)
        return levels if self.cosines is None else round_shift(levels @ self.cosines.T, self.cosine_shift)

    @property
    def bands(self) -> int:
        return len(self.biases)

    @property
    def size(self) -> int:
        return self.bands if self.cosines is None else len(self.cosines)

    @property
    def gain_bits(self) -> int:
        return GAIN_BITS

    @property
    def octave(self) -> int:
        return 1 << LOG_BITS

    @property
    def constants(self) -> dict[str, Constant]:
        constants = {
            "bias": Constant(self.biases.astype(np.int32), f"log2 of each band's unit, in Q{LOG_BITS}"),
            "floor": Constant.of(self.floor, f"log2 of the floor, in Q{LOG_BITS}"),
            "gain": Constant.of(self.gain, f"from log2 to the output's codes, in Q{GAIN_BITS}"),
        }
        if self.offsets.any():
            # As words, so that the struct needs no wider alignment.
            words = self.offsets.astype("<i8").view("<u4").astype(np.uint32)
            constants["offset"] = Constant(
                words, f"in each band's unit / 2^{self.boost_max}: the low word, then the high"
            )
        if self.cosines is not None:
            meaning = f"a row for each coefficient, in Q{self.cosine_shift}"
            constants["cosine"] = Constant(self.cosines.ravel().astype(np.int16), meaning)
        return constants

    @property
    def scratch(self) -> dict[str, Buffer]:
        return {} if self.cosines is None else {"level": Buffer.of(self.bands, "of each band")}

"""Where frequency bands lie, and the keys of the encoders that give each band's level."""

import math
from abc import ABC
from fractions import Fraction
from typing import Annotated, ClassVar, Literal

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ops.encoders.base import EncoderSpec, Stream
from ntc.ops.encoders.blocks import Samples
from ntc.ops.encoders.levels import Levels
from ntc.ops.spec import ANY_CASE, Builder, NotNegative, Positive

Scale = Literal["mel", "htk", "linear"]

# Slaney's mel scale is linear up to the knee, and logarithmic above it.
KNEE_HZ, KNEE_MEL, MELS_PER_NEPER = 1000, 15, 27 / math.log(6.4)
HTK_CORNER_HZ = 700
DECIBELS_PER_NEPER = 10 / math.log(10)  # of a power
PER_NEPER = {"ln": 1.0, "log2": 1 / math.log(2), "log10": 1 / math.log(10)}
FLOOR_DB = -100


def edges(scale: Scale, low: float, high: float, bands: int) -> Floats:
    """In Hz, evenly spaced on the scale. Band k rises from edge k to edge k + 1, and falls to edge k + 2."""
    if scale == "linear":
        return np.linspace(low, high, bands + 2)
    if scale == "htk":
        return np.geomspace(low + HTK_CORNER_HZ, high + HTK_CORNER_HZ, bands + 2) - HTK_CORNER_HZ
    first, last = (
        hz * KNEE_MEL / KNEE_HZ if hz < KNEE_HZ else KNEE_MEL + MELS_PER_NEPER * math.log(hz / KNEE_HZ)
        for hz in (low, high)
    )
    mels = np.linspace(first, last, bands + 2)
    return KNEE_HZ * np.where(mels < KNEE_MEL, mels / KNEE_MEL, np.exp((mels - KNEE_MEL) / MELS_PER_NEPER))


def triangles(scale: Scale, corners: Floats, frequencies: Floats) -> Floats:
    """[bands, frequencies]. Those of `mel` have an area of 1, as librosa's do, and the others a height of 1."""
    weights = np.array([np.interp(frequencies, corners[k : k + 3], [0, 1, 0]) for k in range(len(corners) - 2)])
    return weights * (2 / (corners[2:] - corners[:-2]))[:, None] if scale == "mel" else weights


class BandsSpec(EncoderSpec, ABC):
    measures_power: ClassVar[bool]  # or else amplitude

    hop: Samples
    bands: Samples | None = None
    scale: Annotated[Scale, ANY_CASE] = "mel"
    low: NotNegative = 0.0
    high: Positive | None = None
    full_scale: Positive | None = None
    log: Annotated[Literal["db", "ln", "log2", "log10"], ANY_CASE] = "db"
    floor: NotNegative | None = None
    offset: NotNegative = 0.0
    coefficients: Samples | None = None

    @property
    def block(self) -> int:
        return self.hop

    def outputs_per_input(self, builder: Builder) -> Fraction:
        return Fraction(self.coefficients or self.band_count(builder), self.hop)

    def band_count(self, builder: Builder) -> int:
        if self.bands is None:
            raise builder.error("say how many `bands` it has")
        return self.bands

    def corners(self, builder: Builder, source: Stream) -> Floats:
        if source.rate is None:
            raise builder.error("its bands need the rate of the samples, as in `input: {sample_rate: 16000}`")
        high = self.high or source.rate / 2
        if high > source.rate / 2:
            raise builder.error(f"high must be at most {source.rate / 2:g} Hz, half the rate of its samples", "high")
        if self.low >= high:
            raise builder.error(f"low must be below high, {high:g} Hz", "low")
        return edges(self.scale, self.low, high, self.band_count(builder))

    def given(self, builder: Builder, key: str, columns: int, meaning: str, replaces: tuple[str, ...] = ()) -> Floats:
        """The rows under `key`, one for each band, which take the place of a design."""
        for other in sorted(self.model_fields_set & {"scale", "low", "high", *replaces}):
            raise builder.error(f"{other} has no effect beside `{key}`; remove one of them", other)
        rows = np.atleast_2d(builder.array(getattr(self, key), key))
        if rows.shape != (self.bands or len(rows), columns):
            wanted = f"[{self.bands or 'bands'}, {columns}]"
            raise builder.error(f"{key} has the shape {list(rows.shape)}; it must be {wanted}: {meaning}", key)
        return rows

    def unit(self, builder: Builder, source: Stream) -> float:
        """The value of a sample that counts as 1."""
        if unit := self.full_scale or source.full_scale:
            return unit
        raise builder.error("its source is not 16-bit sound, so state `full_scale`: the value that counts as 1")

    def levels(self, builder: Builder) -> Levels:
        if self.floor == 0 == self.offset:
            raise builder.error("the logarithm of silence needs a `floor` or an `offset` above 0", "floor")
        bands = self.band_count(builder)
        if (self.coefficients or 0) > bands:
            raise builder.error(f"{bands} bands have at most {bands} coefficients", "coefficients")
        decibels = DECIBELS_PER_NEPER * (1 if self.measures_power else 2)
        floor = self.floor or self.offset or 10.0 ** (FLOOR_DB / (10 if self.measures_power else 20))
        return Levels(bands, PER_NEPER.get(self.log, decibels), floor, self.offset, self.coefficients)

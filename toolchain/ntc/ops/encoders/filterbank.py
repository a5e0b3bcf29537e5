"""A biquad for each band. The band's level is the logarithm of its mean magnitude over the step's samples."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Floats, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.formats import Format
from ntc.ops.encoders.bands import BandsSpec
from ntc.ops.encoders.base import Stream
from ntc.ops.encoders.blocks import SAMPLES, BlockEncoder, History, IntBlockEncoder, sample_bits
from ntc.ops.encoders.levels import IntLevels, Levels
from ntc.ops.spec import Builder, Numbers

FILTERED = "filtered"
ORDER = 2
COEFFICIENT_BITS = 30
VALUE_BITS = 29  # of a sample, and of a filter's output before rounding. Five products then fit 63 bits.
HEADROOM = 0.99  # keeps a numerator below 2
ROUNDING_MAX = 2**VALUE_BITS / 10**4  # the most that a filter may gather: 80 dB below its range
RADIUS_MAX = 1 - 2.0**-14  # of a pole
TIME_CONSTANTS = 40  # after which the rest of a response is below 1e-12 of its sum, even with a double pole


def filtered(section: Floats, samples: Array, memory: Floats) -> tuple[Floats, Floats]:
    """Along the last axis. `section` is b0, b1, b2, 1, a1, a2."""
    from scipy.signal import lfilter  # it takes a second to import

    outputs, memory = lfilter(section[:3], section[3:], samples, zi=memory)
    return outputs, memory


def _radius(section: Floats) -> float:
    return float(abs(np.roots(section[3:])).max())


def impulse_response(section: Floats) -> Floats:
    length = ORDER + math.ceil(TIME_CONSTANTS / (1 - _radius(section)))
    return filtered(section, np.eye(1, length)[0], np.zeros(ORDER))[0]


def _largest_gain(section: Floats) -> float:
    return float(abs(impulse_response(section)).sum())


@dataclass(frozen=True, eq=False)
class Filterbank(BlockEncoder):
    sections: Floats  # [bands, 6], with the numerators over `full_scale`
    band_levels: Levels

    def initial(self, batch: int) -> State:
        memory = np.zeros((batch, self.history.channels * len(self.sections) * ORDER))
        return {**super().initial(batch), "memory": memory}

    def step(self, state: State, signals: Signals) -> State:
        samples = self.recent(state, signals)
        memory = state["memory"].reshape(*samples.shape[:2], -1, ORDER).copy()
        means = np.empty(memory.shape[:3])
        for band, section in enumerate(self.sections):
            outputs, memory[:, :, band] = filtered(section, samples[..., ORDER:], memory[:, :, band])
            means[..., band] = abs(outputs).mean(axis=2)
        parts = {OUT: self.band_levels(means), SAMPLES: samples, "memory": memory}
        return {name: values.reshape(len(samples), -1) for name, values in parts.items()}

    def lower(self, formats: Mapping[str, Format]) -> "IntFilterbank":
        source = formats[self.source]
        shift = VALUE_BITS - (source.peak - 1).bit_length()
        gains = HEADROOM / np.array([_largest_gain(section) for section in self.sections])
        scaled = np.hstack([self.sections[:, :3] * gains[:, None], self.sections[:, 3:]])
        codes = np.rint(scaled * 2**COEFFICIENT_BITS).astype(np.int64)
        for band, section in enumerate(codes / 2**COEFFICIENT_BITS):
            poles_alone = np.array([1, 0, 0, *section[3:]])
            # Within these limits an output is below 2^VALUE_BITS + ROUNDING_MAX, whatever the input.
            if (
                _radius(section) > RADIUS_MAX
                or _largest_gain(poles_alone) / 2 > ROUNDING_MAX
                or _largest_gain(section) > 1
            ):
                raise NtcError(
                    f"encoder {self.name!r}: band {band} is too low and narrow for 32 bits at this rate; "
                    "widen it, or put a `decimate` in front"
                )
        hop = self.history.block
        units = float(source.step) / 2.0**shift / gains / hop
        levels, output = self.band_levels.lower(self.name, units, hop * int(2**VALUE_BITS + ROUNDING_MAX + 1))
        common = self.name, self.size, output, self.source, self.history, sample_bits(source)
        return IntFilterbank(*common, shift, np.hstack([codes[:, :3], -codes[:, 4:]]), levels)

    def __str__(self) -> str:
        return f"{self.name}: {len(self.sections)} filters on {self.source}"


@dataclass(frozen=True, eq=False)
class IntFilterbank(IntBlockEncoder):
    shift: int  # of the samples, to the left. It is negative for the widest sources.
    coefficients: Ints  # [bands, 5]: b0, b1, b2, -a1, -a2
    levels: IntLevels

    @property
    def variables(self) -> dict[str, int]:
        return {**super().variables, FILTERED: self.history.channels * self.levels.bands * ORDER}

    def step(self, state: State, signals: Signals) -> State:
        samples = self.recent(state, signals)
        x = (samples << self.shift if self.shift >= 0 else samples >> -self.shift).transpose(2, 0, 1)[..., None]
        b0, b1, b2, a1, a2 = self.coefficients.T
        outputs = b0 * x[2:] + b1 * x[1:-1] + b2 * x[:-2] + (1 << COEFFICIENT_BITS - 1)
        last, before = np.moveaxis(state[FILTERED].reshape(*outputs.shape[1:], ORDER), -1, 0)
        for y in outputs:
            y += a1 * last + a2 * before
            y >>= COEFFICIENT_BITS
            last, before = y, last
        parts = {OUT: self.levels(abs(outputs).sum(axis=0)), SAMPLES: samples, FILTERED: np.stack([last, before], -1)}
        return state | {name: values.reshape(len(samples), -1) for name, values in parts.items()}

    @property
    def resonators(self) -> bool:
        b0, b1, b2 = self.coefficients.T[:3]
        return not (b1.any() or (b0 + b2).any())

    @property
    def scaling(self) -> str:
        return f"* {1 << self.shift}" if self.shift >= 0 else f">> {-self.shift}"

    @property
    def coefficient_bits(self) -> int:
        return COEFFICIENT_BITS

    def in_c(self) -> CLayer:
        meaning = f"b0, b1, b2, -a1 and -a2 of each band, in Q{COEFFICIENT_BITS}"
        constants = {"biquad": Constant(self.coefficients.ravel().astype(np.int32), meaning), **self.levels.constants}
        outputs = Buffer.of(self.variables[FILTERED], "each filter's last output, and the one before")
        return self.c_layer("ops/filterbank.c.j2", constants, {FILTERED: outputs}, self.levels.scratch)

    def __str__(self) -> str:
        return f"{self.name}: {self.levels.bands} filters on {self.source}; emits {self.format}"


class FilterbankSpec(BandsSpec):
    kind: ClassVar[str] = "filterbank"
    measures_power: ClassVar[bool] = False

    q: Numbers = None
    biquads: Numbers = None

    def band_count(self, builder: Builder) -> int:
        return super().band_count(builder) if self.biquads is None else len(self._given(builder))

    def build(self, builder: Builder, name: str, source: Stream) -> Filterbank:
        key = "bands" if self.biquads is None else "biquads"
        sections = self._designed(builder, source) if self.biquads is None else self._given(builder)
        for band, section in enumerate(sections):
            if not (section[3] and section[:3].any() and _radius(section) <= RADIUS_MAX):
                raise builder.error(f"the filter of band {band} is unstable, too narrow, or passes nothing", key)
        sections = sections / sections[:, 3:4]
        sections[:, :3] /= self.unit(builder, source)
        levels, history = self.levels(builder), History(source.channels, self.hop, self.hop + ORDER)
        return Filterbank(name, source.channels * levels.size, source.name, history, sections, levels)

    def _given(self, builder: Builder) -> Floats:
        return self.given(builder, "biquads", 6, "b0, b1, b2, a0, a1, a2 in each row", replaces=("q",))

    def _designed(self, builder: Builder, source: Stream) -> Floats:
        """Resonators with a gain of 1 at their centres. Without `q`, neighbours cross near -3 dB."""
        corners = self.corners(builder, source)
        assert source.rate is not None
        centres = corners[1:-1]
        widths = (corners[2:] - corners[:-2]) / 2 if self.q is None else centres / self.each(builder, "q", len(centres))
        if widths.max() >= source.rate / 2:
            raise builder.error("q makes a band wider than half the rate of its samples; raise it", "q")
        gain = 1 / (1 + np.tan(np.pi * widths / source.rate))
        zero, a1 = np.zeros(len(centres)), -2 * gain * np.cos(2 * np.pi * centres / source.rate)
        return np.column_stack([1 - gain, zero, gain - 1, zero + 1, a1, 2 * gain - 1])

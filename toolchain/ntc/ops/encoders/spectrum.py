"""The level of each band in the latest frame: log(weights @ |FFT(window * frame)|^2)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from ntc.ir.arrays import OUT, Array, Floats, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant, Kernel
from ntc.ir.formats import Format
from ntc.ops.encoders.bands import BandsSpec, triangles
from ntc.ops.encoders.base import Stream
from ntc.ops.encoders.blocks import (
    SAMPLES,
    SAMPLES_MAX,
    BlockEncoder,
    History,
    IntBlockEncoder,
    Samples,
    sample_bits,
)
from ntc.ops.encoders.fft import HALF, PRODUCT_SHIFT, SIZE_MIN, VALUE_MAX, Fft
from ntc.ops.encoders.levels import POWERS, IntLevels, Levels
from ntc.ops.spec import AS_NUMBER, Builder, Numbers

WINDOWS = {"hann": 0.5, "hamming": 0.54, "rectangular": 1.0}  # a, in the periodic a - (1 - a) cos
ENERGY_MAX = VALUE_MAX**2 // 2  # twice Parseval's bound on the sum of the halved bins' squares, which covers rounding


def named_window(name: str, length: int) -> Floats:
    return WINDOWS[name] - (1 - WINDOWS[name]) * np.cos(2 * np.pi * np.arange(length) / length)


def _in_pairs(halves: Ints) -> Array:
    return halves.astype("<i2").view("<i4").astype(np.int32)


@dataclass(frozen=True, eq=False)
class Spectrum(BlockEncoder):
    window: Floats  # over `full_scale`, and with zeros in front up to the transform's size
    lag: int  # the newest samples, which the frame leaves out
    weights: Floats  # [bands, bins]
    band_levels: Levels

    @property
    def start(self) -> int:
        return self.history.length - self.lag - len(self.window)

    def step(self, state: State, signals: Signals) -> State:
        samples = self.recent(state, signals)
        bins = np.fft.rfft(samples[..., self.start : self.start + len(self.window)] * self.window)
        levels = self.band_levels((bins.real**2 + bins.imag**2) @ self.weights.T)
        return {OUT: levels.reshape(len(samples), -1), SAMPLES: samples.reshape(len(samples), -1)}

    def lower(self, formats: Mapping[str, Format]) -> "IntSpectrum":
        source, fft = formats[self.source], Fft(len(self.window))
        bits = sample_bits(source)
        scale = 2 * fft.sample_max / abs(self.window).max()
        # A bin is weighted before it is squared. So a small weight keeps its digits, and 64 bits hold the sum.
        heights = np.where(self.weights.any(axis=1), self.weights.max(axis=1), self.weights.max())
        roots = np.rint(np.sqrt(self.weights / heights[:, None]) * (HALF - 1)).astype(np.int64)
        codes_per_unit = scale / float(source.step) / 2**bits * fft.gain * (HALF - 1) / 2**PRODUCT_SHIFT
        boosts = range(2 * (bits - 1 - max(source.high, ~source.low, 1).bit_length()), 2 * (bits - 1), 2)
        levels, output = self.band_levels.lower(self.name, heights / codes_per_unit**2, ENERGY_MAX, boosts)
        window = np.rint(self.window * scale).astype(np.int64)
        common = self.name, self.size, output, self.source, self.history, bits
        return IntSpectrum(*common, self.start, window, fft, Taps.of(roots), levels)

    def __str__(self) -> str:
        return f"{self.name}: {len(self.weights)} bands in the spectrum of {self.source}"


@dataclass(frozen=True, eq=False)
class Taps:
    """For each band, a run of bins and the square roots of their weights.

    A run has whole pairs, so it may end on a spare bin past the last, with the weight 0.
    """

    first: Ints
    count: Ints
    roots: Ints

    @staticmethod
    def of(roots: Ints) -> "Taps":
        used = [np.flatnonzero(row) if row.any() else np.zeros(1, np.int64) for row in roots]
        first, end = np.array([(bins[0], bins[-1] + 1) for bins in used]).T
        end += (end - first) % 2
        runs = zip(np.pad(roots, ((0, 0), (0, 1))), first, end, strict=True)
        return Taps(first, end - first, np.concatenate([row[a:b] for row, a, b in runs]))

    @cached_property
    def _by_part(self) -> tuple[Ints, Ints, Ints]:
        parts = [np.arange(2 * first, 2 * (first + count)) for first, count in zip(self.first, self.count, strict=True)]
        return np.concatenate(parts), np.repeat(self.roots, 2), 2 * (np.cumsum(self.count) - self.count)

    def energies(self, bins: Ints) -> Ints:
        parts, roots, starts = self._by_part
        weighted = bins.take(parts, axis=1, mode="clip") * roots >> PRODUCT_SHIFT
        return np.add.reduceat(weighted * weighted, starts, axis=1)


@dataclass(frozen=True)
class WindowPass(Kernel):
    helpers = ("half_product",)

    fft: Fft
    sample_bits: int
    shift_max: int
    aligned: bool  # each frame starts on a word

    @property
    def least(self) -> int:
        """The magnitude that is shifted the most."""
        return 1 << self.sample_bits - 2 - self.shift_max


@dataclass(frozen=True)
class FftPasses(Kernel):
    helpers = ("half_product",)

    fft: Fft


@dataclass(frozen=True)
class BandEnergies(Kernel):
    helpers = ("half_product", "square")

    bands: int
    longest: int  # pairs of bins, in a band
    total: int  # and in all bands
    total_in_a_step: int


@dataclass(frozen=True, eq=False)
class IntSpectrum(IntBlockEncoder):
    start: int  # of the frame, in the history
    window: Ints
    fft: Fft
    taps: Taps
    levels: IntLevels

    def step(self, state: State, signals: Signals) -> State:
        samples, size = self.recent(state, signals), self.fft.size
        frames = samples[..., self.start : self.start + size].reshape(-1, size)
        # Each frame is shifted until it fills its type, so that quiet ones are transformed as finely as loud ones.
        largest = (frames ^ frames >> 63).max(axis=1, keepdims=True, initial=self.window_pass.least)
        shift = self.sample_bits - 1 - POWERS.searchsorted(largest, "right")
        bins = self.fft((frames << shift) * self.window >> self.sample_bits)
        levels = self.levels(self.taps.energies(bins), 2 * shift)
        return {**state, OUT: levels.reshape(len(samples), -1), SAMPLES: samples.reshape(len(samples), -1)}

    @cached_property
    def window_pass(self) -> WindowPass:
        aligned = not any((self.start + channel * self.history.length) % 2 for channel in range(self.history.channels))
        shape = self.fft, self.sample_bits, self.levels.boost_max // 2, aligned
        return WindowPass(f"fft{self.fft.size}_window", "kernels/fft_window.c.j2", *shape)

    @property
    def passes(self) -> FftPasses:
        return FftPasses(f"fft{self.fft.size}_passes", "kernels/fft_passes.c.j2", self.fft)

    @property
    def energies(self) -> BandEnergies:
        longest, total = int(self.taps.count.max()) // 2, len(self.taps.roots) // 2
        sizes = self.levels.bands, longest, total, total * self.history.channels
        return BandEnergies("band_energies", "kernels/band_energies.c.j2", *sizes)

    def in_c(self) -> CLayer:
        fft, taps = self.fft, self.taps
        twiddles = np.concatenate([each.ravel() for each in (*fft.pass_twiddles, fft.last_twiddles)])
        runs = np.column_stack([taps.first, taps.count // 2])
        constants = {
            "window": Constant(self.window.astype(np.int32), "scaled so that the transform fills 31 bits"),
            "place": Constant((2 * fft.places).astype(np.uint16), "where each butterfly of the first pass writes"),
            "twiddle": Constant(_in_pairs(twiddles), "sine << 16 | cosine, in Q15"),
            "run": Constant(runs.ravel().astype(np.uint16), "each band's first bin, and its pairs of bins"),
            "root": Constant(_in_pairs(taps.roots), "of each weight over the band's largest, in Q15; two to a word"),
            **self.levels.constants,
        }
        scratch = {
            "bins": Buffer.of(fft.size + 4, "real and imaginary parts, and a spare bin"),
            "energy": Buffer(np.dtype(np.uint32), 2 * self.levels.bands, "of each band, in two words"),
            **self.levels.scratch,
        }
        kernels = self.window_pass, self.passes, self.energies
        return self.c_layer("ops/spectrum.c.j2", constants, scratch=scratch, kernels=kernels)

    def __str__(self) -> str:
        what = f"{self.levels.bands} bands in the {self.fft.size}-point spectrum of {self.source}"
        return f"{self.name}: {what}; emits {self.format}"


class SpectrumSpec(BandsSpec):
    kind: ClassVar[str] = "spectrum"
    measures_power: ClassVar[bool] = True

    frame: Annotated[Samples, Field(ge=2)]
    fft: Samples | None = None
    window: Numbers = "hann"
    lag: Annotated[int, Field(ge=0, le=SAMPLES_MAX, strict=True), AS_NUMBER] = 0
    weights: Numbers = None

    def band_count(self, builder: Builder) -> int:
        return (self.bands or self._size(builder) // 2 + 1) if self.weights is None else len(self._given(builder))

    def build(self, builder: Builder, name: str, source: Stream) -> Spectrum:
        size, levels = self._size(builder), self.levels(builder)
        window = np.pad(self._window(builder), (size - self.frame, 0)) / self.unit(builder, source)
        history = History(source.channels, self.hop, max(size + self.lag, self.hop))
        weights = self._weights(builder, source)
        return Spectrum(name, source.channels * levels.size, source.name, history, window, self.lag, weights, levels)

    def _size(self, builder: Builder) -> int:
        least = max(SIZE_MIN, 1 << (self.frame - 1).bit_length())
        if self.fft and (self.fft < least or self.fft.bit_count() > 1):
            raise builder.error(f"fft must be a power of two, and at least {least} for this frame", "fft")
        return self.fft or least

    def _window(self, builder: Builder) -> Floats:
        if (name := str(self.window).lower()) in WINDOWS:
            return named_window(name, self.frame)
        if name.isalpha():
            raise builder.error(f"window must be an array, or one of {', '.join(WINDOWS)}", "window")
        window = builder.array(self.window, "window")
        if window.shape != (self.frame,) or not window.any():
            raise builder.error(f"window must have {self.frame} values, as the frame has, and not all 0", "window")
        return window

    def _given(self, builder: Builder) -> Floats:
        weights = self.given(builder, "weights", self._size(builder) // 2 + 1, "a column for each bin")
        if weights.min() < 0 or not weights.any():
            raise builder.error("weights of powers must not be negative, nor all 0", "weights")
        return weights

    def _weights(self, builder: Builder, source: Stream) -> Floats:
        if self.weights is not None:
            return self._given(builder)
        size = self._size(builder)
        if self.bands is None:
            for key in sorted(self.model_fields_set & {"scale", "low", "high"}):
                raise builder.error(f"{key} needs a number of `bands`; without one, each bin is a band", key)
            return np.eye(size // 2 + 1)
        corners = self.corners(builder, source)
        assert source.rate is not None
        weights = triangles(self.scale, corners, np.linspace(0, source.rate / 2, size // 2 + 1))
        if empty := np.flatnonzero(~weights.any(axis=1)).tolist():
            where = f"band {empty[0]}, at {corners[empty[0] + 1]:.4g} Hz, falls between two bins"
            raise builder.error(f"{where}; take fewer `bands`, or a larger `fft`", "bands")
        return weights

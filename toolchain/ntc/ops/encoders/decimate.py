"""A low-pass filter, of whose outputs one in `factor` is kept: y[n] = sum of taps[k] x[factor n - k]."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from ntc.ir.arrays import OUT, Array, Floats, Ints, Signals, State
from ntc.ir.c_layer import CLayer, Constant
from ntc.ir.formats import Format
from ntc.ops.encoders.base import EncoderSpec, Stream
from ntc.ops.encoders.blocks import SAMPLES, SAMPLES_MAX, BlockEncoder, History, IntBlockEncoder, sample_bits
from ntc.ops.fixed import round_shift
from ntc.ops.spec import AS_NUMBER, Builder, Numbers, unquoted

TAPS_PER_FACTOR = 20  # as in scipy.signal.decimate
TAP_BITS = 30  # of the sum of their magnitudes
NARROW_MAX, WIDE_MAX = 2**15 - 4, 2**29  # of the output's codes


def _convolved(samples: Array, taps: Array, factor: int) -> Array:
    """[batch, outputs], with the channels interleaved. `taps` start with that of the oldest sample."""
    outputs = sliding_window_view(samples, len(taps), axis=2)[:, :, ::factor] @ taps
    return np.asarray(outputs.transpose(0, 2, 1).reshape(len(samples), -1))


@dataclass(frozen=True, eq=False)
class Decimate(BlockEncoder):
    factor: int
    taps: Floats  # that of the oldest sample first
    fine: bool  # another filter reads it, so quiet sound needs digits below the source's last

    def step(self, state: State, signals: Signals) -> State:
        samples = self.recent(state, signals)
        return {OUT: _convolved(samples, self.taps, self.factor), SAMPLES: samples.reshape(len(samples), -1)}

    def lower(self, formats: Mapping[str, Format]) -> "IntDecimate":
        source, gain = formats[self.source], float(abs(self.taps).sum())
        narrow, wide = (math.ceil(math.log2(source.peak * gain / most)) for most in (NARROW_MAX, WIDE_MAX))
        # Otherwise it takes 16 bits, unless they are coarser than the source.
        exponent = wide if self.fine else max(wide, min(narrow, round(math.log2(gain)) - (gain > 2**0.5)))
        bits = TAP_BITS - math.ceil(math.log2(gain))
        taps, shift = np.rint(np.ldexp(self.taps, bits)).astype(np.int64), bits + exponent
        low, high = round_shift(np.sort([taps * source.low, taps * source.high], axis=0).sum(axis=1), shift).tolist()
        output = Format("analog", low, max(high, 1), source.step * Fraction(2) ** exponent)
        common = self.name, self.size, output, self.source, self.history, sample_bits(source)
        return IntDecimate(*common, self.factor, taps, shift)

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, decimated by {self.factor}"


@dataclass(frozen=True, eq=False)
class IntDecimate(IntBlockEncoder):
    factor: int
    taps: Ints
    shift: int

    def step(self, state: State, signals: Signals) -> State:
        samples = self.recent(state, signals)
        outputs = round_shift(_convolved(samples, self.taps, self.factor), self.shift)
        return {**state, OUT: outputs, SAMPLES: samples.reshape(len(samples), -1)}

    @property
    def outputs(self) -> int:
        """Of each channel, in a step."""
        return self.history.block // self.factor

    def in_c(self) -> CLayer:
        taps = Constant(self.taps.astype(np.int32), f"that of the oldest sample first, with {self.shift} more bits")
        return self.c_layer("ops/decimate.c.j2", {"tap": taps})

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, decimated by {self.factor}; emits {self.format}"


class DecimateSpec(EncoderSpec):
    kind: ClassVar[str] = "decimate"

    factor: Annotated[int, Field(ge=1, le=SAMPLES_MAX // TAPS_PER_FACTOR, strict=True), AS_NUMBER]
    taps: Numbers = None

    @property
    def block(self) -> int:
        return self.factor

    def outputs_per_input(self, builder: Builder) -> Fraction:
        return Fraction(1, self.factor)

    def build(self, builder: Builder, name: str, source: Stream) -> Decimate:
        taps, block = self._taps(builder), source.size // source.channels
        history = History(source.channels, block, block + len(taps) - 1)
        return Decimate(
            name, source.size // self.factor, source.name, history, self.factor, taps[::-1], builder.followed
        )

    def passed_on(self, source: Stream) -> Stream:
        return replace(source, rate=source.rate and source.rate / self.factor)

    def _taps(self, builder: Builder) -> Floats:
        count = TAPS_PER_FACTOR * self.factor + 1 if self.taps is None else unquoted(self.taps)
        if type(count) is int and 1 <= count <= SAMPLES_MAX:
            taps = np.sinc((np.arange(count) - (count - 1) / 2) / self.factor) * np.hamming(count)
            return np.asarray(taps / taps.sum())
        taps = builder.array(self.taps, "taps")
        if taps.ndim != 1 or len(taps) > SAMPLES_MAX or not taps.any():
            raise builder.error(
                f"taps must be their number, or a list that is not all 0; at most {SAMPLES_MAX:,}", "taps"
            )
        return taps

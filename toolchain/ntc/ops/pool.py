"""Pooling: the sum or the maximum of each window, channel by channel. An average is a sum, scaled by what reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.formats import Format, Kind
from ntc.ir.graph import OneSource
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.fixed import STATE_MAX, round_int, round_shift
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.spec import Builder, OneSourceSpec
from ntc.ops.window import Window
from ntc.ops.window_spec import Wholes, WindowSpec

Reduction = Literal["sum", "max"]
SUMMED: dict[Kind, Kind] = {"binary": "count", "signed": "integer"}


def _pool(window: Window, reduction: Reduction, values: Array) -> Array:
    """Padding adds nothing to a sum, and never wins a maximum."""
    if reduction == "sum":
        parts = [patch.sum(axis=3) for patch in window.patches(values)]
    else:
        parts = [patch.max(axis=3) for patch in window.patches(values, values.min())]
    return np.concatenate(parts).swapaxes(2, 3).reshape(len(values), -1)


@dataclass(frozen=True, eq=False)
class Pool(OneSource):
    window: Window
    reduction: Reduction

    @staticmethod
    def of(name: str, source: str, window: Window, reduction: Reduction) -> "Pool":
        if (size := window.channels * window.positions) > limits.LAYER_SIZE:
            raise NtcError(f"it makes {size:,} values; the limit is {limits.LAYER_SIZE:,}")
        if reduction == "max" and not (window.rows.always_reads and window.columns.always_reads):
            raise NtcError("some of its windows hold only padding, which has no maximum; pad it less")
        return Pool(name, size, source, window, reduction)

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size))}

    def step(self, state: State, signals: Signals) -> State:
        return {OUT: _pool(self.window, self.reduction, signals[self.source])}

    @property
    def _terms(self) -> int:
        return self.window.taps if self.reduction == "sum" else 1

    def lower(self, formats: Mapping[str, Format]) -> "IntPool":
        source, shift = formats[self.source], 0
        while self._terms * round_int(source.peak, shift) > STATE_MAX + 1:
            shift += 1
        low, high = (self._terms * round_int(end, shift) for end in (source.low, source.high))
        kind = "analog" if shift else source.kind if self._terms == 1 else SUMMED.get(source.kind, source.kind)
        output = Format(kind, low, high, source.step * 2**shift)
        return IntPool(self.name, self.size, output, self.source, self.window, self.reduction, shift)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        assert isinstance(lowered, IntPool)
        whole = lowered.format.kind != "analog" and lowered.format.peak * roundoff < 1
        adds = self.reduction == "sum" and self.window.taps > 1 and not whole
        rounding = self._terms * float(lowered.format.step) / 2 if lowered.shift else 0
        return MonotoneProver(self, rounding, 2 * (self._terms + 1) * roundoff if adds else 0)

    def __str__(self) -> str:
        return f"{self.name}: the {self.reduction} over {self.window} from {self.source}"


@dataclass(frozen=True, eq=False)
class IntPool(IntLayer):
    """Each value first loses `shift` bits, where their sum would not fit."""

    source: str
    window: Window
    reduction: Reduction
    shift: int

    def step(self, state: State, signals: Signals) -> State:
        return {**state, OUT: _pool(self.window, self.reduction, round_shift(signals[self.source], self.shift))}

    @property
    def start(self) -> int:
        """What each window holds before its first value."""
        return self.format.low if self.reduction == "max" else 0

    def __str__(self) -> str:
        return f"{self.name}: the {self.reduction} over {self.window} from {self.source}; emits {self.format}"


class PoolSpec(OneSourceSpec, WindowSpec):
    types: ClassVar[tuple[str, ...]] = ("sumpool", "maxpool")

    kernel: Wholes

    def build(self, builder: Builder) -> Pool:
        source = self.source_name(builder)
        try:
            window = Window.of(self.shape, self.kernel, self.stride or self.kernel, self.padding, self.dilation)
            pool = Pool.of(self.name, source, window, "sum" if self.type == "sumpool" else "max")
        except NtcError as error:
            raise builder.error(str(error)) from None
        builder.expect_axes(source, self.shape, "shape", remedy="correct `shape`")
        return pool

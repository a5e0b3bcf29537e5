"""Readouts for streams that never end: each value summed over a sliding window, or with a leak."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Signals, State, zero_state
from ntc.ir.c_layer import Buffer, CLayer
from ntc.ir.formats import Format, Kind
from ntc.ir.graph import Layer, OneSource
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.fixed import STATE_MAX, round_shift
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.neurons.spec import NeuronsSpec
from ntc.ops.spec import Builder, OneSourceSpec, Positive, Size


def _variables(size: int, window: int) -> dict[str, int]:
    """A ring of the latest inputs, the row of it that is written next, and its sums."""
    return {"row": 1, "totals": size, "ring": window * size}


def _shift(source: Format, window: int) -> int:
    """The low bits that each value loses, so that the sums fit."""
    peak = source.peak
    return 0 if window * peak <= STATE_MAX else (window * peak).bit_length() - STATE_MAX.bit_length() + 1


def _step(state: State, values: Array) -> State:
    ring = state["ring"].reshape(len(values), -1, values.shape[1]).copy()
    at = np.arange(len(values)), state["row"][:, 0].astype(np.int64)
    totals = state["totals"] - ring[at] + values
    ring[at] = values
    after = {"row": (state["row"] + 1) % ring.shape[1], "totals": totals, "ring": ring.reshape(len(values), -1)}
    return {**state, **after, OUT: totals}


@dataclass(frozen=True, eq=False)
class SlidingCount(OneSource):
    window: int

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, **_variables(self.size, self.window)}
        return zero_state(batch, sizes)

    def step(self, state: State, signals: Signals) -> State:
        return _step(state, signals[self.source])

    def lower(self, formats: Mapping[str, Format]) -> "IntSlidingCount":
        source = formats[self.source]
        shift = _shift(source, self.window)
        if shift and source.kind != "analog":
            raise NtcError(f"layer {self.name!r}: its sums of {source} could overflow; sum over fewer steps")
        low, high = (self.window * round_shift(source.ends, shift)).ravel().tolist()
        kind: Kind = "analog" if source.kind == "analog" else "count" if low == 0 else "integer"
        output = Format(kind, low, high, source.step * 2**shift)
        return IntSlidingCount(self.name, self.size, output, self.source, source, self.window)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover | None:
        exact = lowered.format.kind != "analog" and lowered.format.peak * roundoff < 1
        return MonotoneProver(self) if exact else None

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, counted over {self.window} steps"


@dataclass(frozen=True, eq=False)
class IntSlidingCount(IntLayer):
    source: str
    source_format: Format
    window: int

    @property
    def variables(self) -> dict[str, int]:
        return _variables(self.size, self.window)

    @property
    def shift(self) -> int:
        return _shift(self.source_format, self.window)

    def step(self, state: State, signals: Signals) -> State:
        return _step(state, round_shift(signals[self.source], self.shift))

    def in_c(self) -> CLayer:
        variables = {
            "row": Buffer.of(1, "of the ring, to be written next"),
            "totals": Buffer.of(self.size, "of the ring's rows"),
            "ring": Buffer(self.source_format.dtype, self.variables["ring"], "the latest inputs, a row for each step"),
        }
        return CLayer("ops/count.c.j2", self, variables=variables)

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, counted over {self.window} steps; emits {self.format}"


class CountSpec(OneSourceSpec):
    types: ClassVar[tuple[str, ...]] = ("count",)

    window: Size | None = None
    decay: Annotated[Positive, Field(lt=1)] | None = None

    def build(self, builder: Builder) -> Layer:
        source = self.source_name(builder)
        size = builder.size_of(source, "from")
        if (self.window is None) == (self.decay is None):
            raise builder.error("a count needs either a `window` in steps, or a `decay` such as 0.99")
        if self.window is None:
            keys = {"name": self.name, "type": "li", "from": source, "weights": [1.0] * size, "decay": self.decay}
            return NeuronsSpec.model_validate(keys).build(builder)
        if self.window * size > limits.DELAY_VALUES:
            raise builder.error(f"it would hold more than {limits.DELAY_VALUES:,} values; use `decay`", "window")
        builder.expect_source(source, size, "from")
        return SlidingCount(self.name, size, source, self.window)

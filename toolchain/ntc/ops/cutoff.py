"""Passes a layer on until some steps after the sample's end, and then gives 0, as a module that pads it with zeros."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from ntc import limits
from ntc.ir.arrays import ENDED, OUT, Signals, State, zero_state
from ntc.ir.c_layer import Buffer, CLayer
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ir.program import IntLayer
from ntc.ops.encoders.base import EncoderSpec, Stream
from ntc.ops.spec import AS_NUMBER, Builder, OneSourceSpec

PASSED = "passed"  # the steps since the end in which it has passed its source on


def _step(state: State, signals: Signals, source: str, after: int) -> State:
    ended = state[ENDED] != 0
    passes = ~ended | (state[PASSED] < after)
    return {**state, OUT: np.where(passes, signals[source], 0), PASSED: state[PASSED] + (ended & passes)}


@dataclass(frozen=True, eq=False)
class Cutoff(OneSource):
    after: int

    def initial(self, batch: int) -> State:
        return zero_state(batch, {OUT: self.size, ENDED: 1, PASSED: 1})

    def step(self, state: State, signals: Signals) -> State:
        return _step(state, signals, self.source, self.after)

    def lower(self, formats: Mapping[str, Format]) -> "IntCutoff":
        return IntCutoff(self.name, self.size, formats[self.source], self.source, self.after)

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, until {self.after} steps after the sample's end"


@dataclass(frozen=True, eq=False)
class IntCutoff(IntLayer):
    source: str
    after: int

    @property
    def variables(self) -> dict[str, int]:
        return {PASSED: 1}

    @property
    def controls(self) -> tuple[str, ...]:
        return (ENDED,)

    def step(self, state: State, signals: Signals) -> State:
        return _step(state, signals, self.source, self.after)

    def in_c(self) -> CLayer:
        return CLayer("ops/cutoff.c.j2", self, {}, {PASSED: Buffer.of(1, "steps since the sample's end")})

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, until {self.after} steps after the sample's end; emits {self.format}"


class CutoffSpec(OneSourceSpec):
    types: ClassVar[tuple[str, ...]] = ("cutoff",)

    after: Annotated[int, Field(ge=0, le=limits.LATENCY, strict=True), AS_NUMBER] = 0

    def build(self, builder: Builder) -> Cutoff:
        source = self.other_source(builder)
        return Cutoff(self.name, builder.size_of(source, "from"), source, self.after)


class EncoderCutoffSpec(EncoderSpec):
    """Behind a filter, which would ring on after the samples' end."""

    kind: ClassVar[str] = "cutoff"

    def build(self, builder: Builder, name: str, source: Stream) -> Cutoff:
        return Cutoff(name, source.size, source.name, 0)

    def passed_on(self, source: Stream) -> Stream:
        return source

"""Delta modulation: a spike for a rise of `threshold` or more above a level, and another for such a fall."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, ClassVar, Literal

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats, Ints, Signals, State, zero_state
from ntc.ir.c_layer import Buffer, CLayer, per_neuron
from ntc.ir.formats import BINARY, Format
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.encoders.base import Encoder, EncoderSpec, Stream
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.spec import ANY_CASE, Builder, Numbers


@dataclass(frozen=True)
class Rule:
    against: str  # previous: the level is the last value. tracking: each spike moves it by a threshold
    emit: str  # signed: +1 and -1. rises_falls: all rises, then all falls. rises: those alone
    start: str  # the first level: zero, or the first value

    def step(self, state: State, x: Array, threshold: Array) -> State:
        level = np.where(state["started"], state["level"], x) if self.start == "first" else state["level"]
        rises, falls = x - level >= threshold, level - x >= threshold
        change = rises.astype(x.dtype) - falls
        spikes = {"signed": change, "rises": rises, "rises_falls": np.hstack([rises, falls])}[self.emit]
        level = x if self.against == "previous" else level + change * threshold
        return {**state, OUT: spikes.astype(x.dtype), "level": level, "started": np.ones_like(state["started"])}


@dataclass(frozen=True, eq=False)
class Delta(Encoder):
    threshold: Floats
    rule: Rule

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, "started": 1, "level": len(self.threshold)}
        return zero_state(batch, sizes)

    def step(self, state: State, signals: Signals) -> State:
        return self.rule.step(state, signals[self.source], self.threshold)

    def lower(self, formats: Mapping[str, Format]) -> "IntDelta":
        output = Format("signed", -1, 1) if self.rule.emit == "signed" else BINARY
        levels = self.levels(self.threshold, formats[self.source], "threshold")
        return IntDelta(self.name, self.size, output, self.source, self.rule, *levels)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover | None:
        return MonotoneProver(self) if isinstance(lowered, IntDelta) and lowered.grid_steps * roundoff < 1 else None

    def __str__(self) -> str:
        return f"{self.name}: delta modulation of {self.source}"


@dataclass(frozen=True, eq=False)
class IntDelta(IntLayer):
    source: str
    rule: Rule
    shift: int
    threshold: Ints
    grid_steps: float = field(compare=False)

    @property
    def variables(self) -> dict[str, int]:
        return {"started": 1, "level": len(self.threshold)}

    def step(self, state: State, signals: Signals) -> State:
        return self.rule.step(state, signals[self.source] << self.shift, self.threshold)

    @property
    def gain(self) -> int:
        return 1 << self.shift

    def in_c(self) -> CLayer:
        meanings = {"started": "1 after the first step", "level": f"in source codes / 2^{self.shift}"}
        variables = {name: Buffer.of(size, meanings[name]) for name, size in self.variables.items()}
        scratch = {"change": Buffer(np.dtype(np.int8), len(self.threshold), "1 for a rise, -1 for a fall")}
        constants = {"threshold": per_neuron(self.threshold, "in the units of the level")}
        # An input cannot both rise and fall, so a list of both is never full.
        return CLayer("ops/delta.c.j2", self, constants, variables, scratch)

    def __str__(self) -> str:
        return f"{self.name}: delta modulation of {self.source}; emits {self.format}"


class DeltaSpec(EncoderSpec):
    kind: ClassVar[str] = "delta"

    threshold: Numbers
    against: Annotated[Literal["previous", "tracking"], ANY_CASE]
    emit: Annotated[Literal["signed", "rises", "rises_falls"], ANY_CASE] = "signed"
    start: Annotated[Literal["zero", "first"], ANY_CASE] = "zero"

    def outputs_per_input(self, builder: Builder) -> Fraction:
        return Fraction(2 if self.emit == "rises_falls" else 1)

    def build(self, builder: Builder, name: str, source: Stream) -> Delta:
        rule, size = Rule(self.against, self.emit, self.start), int(source.size * self.outputs_per_input(builder))
        return Delta(name, size, source.name, self.each(builder, "threshold", source.size), rule)

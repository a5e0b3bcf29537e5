"""Rate coding: a spike with probability x / full. Every engine draws the same numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ntc.ir.arrays import OUT, Floats, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant, per_neuron
from ntc.ir.formats import BINARY, Format
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.encoders.base import Encoder, EncoderSpec, Stream
from ntc.ops.generator import CLOCK, draws, ticked
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.spec import Builder, Numbers, Seed

DRAW_BITS = 16


def _uniform(seed: int, clock: Ints, size: int) -> Ints:
    return draws(seed, clock, size) >> (32 - DRAW_BITS)


@dataclass(frozen=True, eq=False)
class Rate(Encoder):
    full: Floats
    seed: int

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size)), CLOCK: np.zeros((batch, 1), np.int64)}

    def step(self, state: State, signals: Signals) -> State:
        levels = _uniform(self.seed, state[CLOCK], self.size) * self.full / 2**DRAW_BITS
        return {OUT: 1.0 * (signals[self.source] > levels), CLOCK: ticked(state[CLOCK])}

    def lower(self, formats: Mapping[str, Format]) -> "IntRate":
        levels = self.levels(self.full, formats[self.source], "`full`")
        return IntRate(self.name, self.size, BINARY, self.source, self.seed, *levels)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover | None:
        assert isinstance(lowered, IntRate)
        # The level is `full` times a draw, so it needs those bits too.
        bits = int(lowered.full.max() // (lowered.full & -lowered.full).min()) * 2**DRAW_BITS
        return MonotoneProver(self) if max(lowered.grid_steps, bits) * roundoff < 1 else None

    def __str__(self) -> str:
        return f"{self.name}: rate coding of {self.source}"


@dataclass(frozen=True, eq=False)
class IntRate(IntLayer):
    source: str
    seed: int
    shift: int
    full: Ints
    grid_steps: float = field(compare=False)

    @property
    def variables(self) -> dict[str, int]:
        return {CLOCK: 1}

    def step(self, state: State, signals: Signals) -> State:
        levels = _uniform(self.seed, state[CLOCK], self.size) * self.full >> DRAW_BITS
        spikes = (signals[self.source] << self.shift > levels).astype(np.int64)
        return {**state, OUT: spikes, CLOCK: ticked(state[CLOCK])}

    @property
    def gain(self) -> int:
        return 1 << self.shift

    def in_c(self) -> CLayer:
        constants = {
            "full": per_neuron(self.full, f"the value that always spikes, in source codes / 2^{self.shift}"),
            "seed": Constant(np.array(self.seed, np.uint32), "of the random numbers"),
        }
        variables = {CLOCK: Buffer.of(1, "steps so far")}
        return CLayer("ops/rate.c.j2", self, constants, variables)

    def __str__(self) -> str:
        return f"{self.name}: rate coding of {self.source}; emits {self.format}"


class RateSpec(EncoderSpec):
    kind: ClassVar[str] = "rate"

    full: Numbers
    seed: Seed = 0

    def build(self, builder: Builder, name: str, source: Stream) -> Rate:
        return Rate(name, source.size, source.name, self.each(builder, "full", source.size), self.seed)

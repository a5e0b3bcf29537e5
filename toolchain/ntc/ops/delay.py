"""A delay line: y[k][t] = x[picks[k]][t - steps[k]], and 0 before the first step.

A `delay` layer has one output for each value. For synapses with delays, it has one for each delay that a value needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Floats, Ints, Signals, State, zero_state
from ntc.ir.c_layer import WORD_BITS, Buffer, CLayer, Constant, per_neuron
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ir.readable import describe
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.spec import Builder, Numbers, OneSourceSpec

STEP_TOLERANCE = 1e-5  # relative: a delay in seconds is stored in float32
BIT_ROWS_MAX = 256  # up to this length spikes are kept as bits, which all move at each step


@dataclass(frozen=True, eq=False)
class Taps:
    """What each output reads, ordered by value and then by delay."""

    width: int  # of the source
    picks: Ints
    steps: Ints

    @property
    def rows(self) -> int:
        return int(self.steps.max()) + 1

    @property
    def one_each(self) -> bool:
        return np.array_equal(self.picks, np.arange(self.width))

    @property
    def variables(self) -> dict[str, int]:
        """A ring of the latest inputs, and the row of it that is written next."""
        return {"row": 1, "ring": self.rows * self.width}

    def step(self, state: State, values: Array) -> State:
        ring = state["ring"].reshape(len(values), self.rows, self.width).copy()
        row, instances = state["row"].astype(np.int64), np.arange(len(values))[:, None]
        ring[instances, row] = values[:, None]
        delayed = ring[instances, (row - self.steps) % self.rows, self.picks]
        return {**state, OUT: delayed, "ring": ring.reshape(len(values), -1), "row": (state["row"] + 1) % self.rows}


def _whole_steps(steps: Array, width: int) -> Ints:
    whole = np.rint(steps)
    if not ((steps >= 0) & (abs(steps - whole) <= STEP_TOLERANCE * whole)).all():
        raise NtcError(f"it delays by {describe(steps)} steps; each must be a whole number from 0 up")
    if (whole.max() + 1) * width > limits.DELAY_VALUES:
        raise NtcError(f"it would hold more than {limits.DELAY_VALUES:,} values; shorten it")
    return np.asarray(whole, np.int64)


@dataclass(frozen=True, eq=False)
class Delay(OneSource):
    taps: Taps

    @staticmethod
    def of(name: str, source: str, steps: Array) -> "Delay":
        size = len(steps)
        return Delay(name, size, source, Taps(size, np.arange(size), _whole_steps(steps, size)))

    @staticmethod
    def for_synapses(name: str, source: str, weights: Floats, steps: Array) -> tuple["Delay", Floats]:
        """From a weight and a delay for each synapse, [targets, sources], to a layer and the weights that read it.

        Those are mostly zeros, which the C does not store.
        """
        width, used = weights.shape[1], weights != 0
        used[0, 0] |= not used.any()  # a layer needs an output
        targets, picks = np.nonzero(used)
        late = _whole_steps(steps, width)[used]
        rows = int(late.max()) + 1
        taps, columns = np.unique(picks * rows + late, return_inverse=True)
        if len(taps) > limits.LAYER_SIZE or len(taps) * len(weights) > limits.WEIGHTS:
            raise NtcError(
                f"{len(weights):,} neurons read {len(taps):,} different pairs of a source and a delay; the limits are "
                f"{limits.LAYER_SIZE:,} pairs, and {limits.WEIGHTS:,} for the product. Round the delays to fewer values"
            )
        spread = np.zeros((len(weights), len(taps)))
        spread[targets, columns] = weights[used]
        return Delay(name, len(taps), source, Taps(width, *np.divmod(taps, rows))), spread

    def initial(self, batch: int) -> State:
        return zero_state(batch, {OUT: self.size, **self.taps.variables})

    def step(self, state: State, signals: Signals) -> State:
        return self.taps.step(state, signals[self.source])

    def lower(self, formats: Mapping[str, Format]) -> "IntDelay":
        return IntDelay(self.name, self.size, formats[self.source], self.source, self.taps)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        return MonotoneProver(self)

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, {describe(self.taps.steps)} steps late"


@dataclass(frozen=True, eq=False)
class IntDelay(IntLayer):
    source: str
    taps: Taps

    @property
    def variables(self) -> dict[str, int]:
        return self.taps.variables

    def step(self, state: State, signals: Signals) -> State:
        return self.taps.step(state, signals[self.source])

    @property
    def words(self) -> int:
        """That hold one value's spikes, where those are kept as bits."""
        return -(-self.taps.rows // WORD_BITS)

    @property
    def word_spikes(self) -> int:
        """The most in one of those words."""
        return min(self.taps.rows, WORD_BITS)

    def in_c(self) -> CLayer:
        taps = self.taps
        row = {"row": Buffer.of(1, "of the ring, to be written next")}
        constants = {"steps": per_neuron(taps.steps, "of delay")}
        if self.format.kind != "binary" or taps.rows > BIT_ROWS_MAX:
            ring = Buffer(self.format.dtype, self.variables["ring"], "the latest inputs, a row for each step")
            constants |= {} if taps.one_each else {"picks": per_neuron(taps.picks, "the value that each output delays")}
            return CLayer("ops/delay.c.j2", self, constants, row | {"ring": ring})

        bits = next((bits for bits in (8, 16) if taps.rows <= bits), WORD_BITS)
        words = self.words
        ring = Buffer(np.dtype(f"uint{bits}"), taps.width * words, "each value's spikes, the latest in the lowest bit")
        if not taps.one_each:
            read = np.zeros(ring.length, np.uint32)
            np.bitwise_or.at(read, at := taps.picks * words + taps.steps // bits, (1 << taps.steps % bits).astype("u4"))
            firsts = np.searchsorted(at, np.arange(ring.length)).astype(np.uint32)
            constants = {
                "read": Constant(read, "the bits of each word that are outputs"),
                "firsts": Constant(firsts, "the output of the lowest of those bits"),
            }
        return CLayer("ops/delay_bits.c.j2", self, constants, row | {"ring": ring})

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, {describe(self.taps.steps)} steps late; emits {self.format}"


class DelaySpec(OneSourceSpec):
    types: ClassVar[tuple[str, ...]] = ("delay",)

    steps: Numbers

    def build(self, builder: Builder) -> Delay:
        source, steps = self.source_name(builder), builder.array(self.steps, "steps").ravel()
        size = builder.size_of(source, "from") if len(steps) == 1 else len(steps)
        builder.expect_source(source, size, "steps", remedy="give one number of steps, or one for each value")
        try:
            return Delay.of(self.name, source, np.broadcast_to(steps, size))
        except NtcError as error:
            raise builder.error(str(error), "steps") from None

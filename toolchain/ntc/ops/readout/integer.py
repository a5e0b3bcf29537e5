"""The readout in integers: the specification that `ops/readout.c.j2` must match bit for bit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.connection import Connection
from ntc.ir.learned import NO_LABEL, Learned
from ntc.ir.program import Flag, IntLayer
from ntc.ops.consolidation.integer import WIDE_BITS, PlasticSynapses
from ntc.ops.fixed import Factor, divide, rescale, round_shift
from ntc.ops.readout.parameters import SCORE_MAX, WINDOW_MAX

ONE = 2**16  # a score of 1
GAIN_SHIFT = 18  # an error is at most 2 * ONE, so error * gain / 2^GAIN_SHIFT is at most 2^30


@dataclass(frozen=True, eq=False)
class IntReadout(IntLayer):
    """The equations of `Readout`, with scores in Q16 and features of 15 bits and a sign."""

    source: str
    exponent: int  # a feature is the source's code * 2^exponent
    feature: Learned  # its format, which is also the centre's
    saturates: bool  # whether the source can pass that range
    centre: Ints
    synapses: PlasticSynapses  # [classes, features]
    trained: Ints | None
    bias: Ints
    prior: str | None
    factors: dict[str, Factor]  # take the plastic sum, the trained sum and the prior's code to a score
    prediction: tuple[int, int]  # the range to which a mean score is clipped
    lift: int  # a synapse's drive is ((mean feature - centre) * 2^lift) * (error * gain / 2^GAIN_SHIFT)
    gain: int
    report: Mapping[str, object] = field(compare=False)
    norm: float = field(compare=False)

    @property
    def features(self) -> int:
        return len(self.centre)

    @property
    def dropped_bits(self) -> int:
        """The scores use the top 16 bits of a wider weight."""
        return max(self.synapses.variables[0].format.bits - WIDE_BITS, 0)

    @property
    def variables(self) -> dict[str, int]:
        window = {"totals": self.features, "scores": self.size, "steps": 1}
        return window | {"centre": self.features} | self.synapses.lengths

    @property
    def learned(self) -> dict[str, Learned]:
        """The centre never moves, but the weights mean nothing without it, and another build may measure another."""
        return {"centre": self.feature} | self.synapses.learned

    @property
    def pin(self) -> str:
        """Other data would give another norm, and so another range of the weights."""
        return f"norm: {np.format_float_positional(self.norm, trim='-')}"

    @property
    def classes(self) -> int:
        return self.size

    @property
    def facts(self) -> Mapping[str, object]:
        return self.report

    def initial(self, batch: int) -> State:
        return super().initial(batch) | {"centre": np.tile(self.centre, (batch, 1))}

    def _weights(self, state: State) -> Ints:
        return (state["u1"] >> self.dropped_bits).reshape(-1, self.size, self.features)

    def connections(self, state: State) -> tuple[Connection, ...]:
        matrices = (self._weights(state), self.trained)
        return tuple(Connection.of(self.source, matrix) for matrix in matrices if matrix is not None)

    def step(self, state: State, signals: Signals) -> State:
        raw = rescale(signals[self.source], self.exponent)
        x = np.clip(raw, self.feature.low, self.feature.high)
        weights = self._weights(state)
        free = self.factors["plastic"]((weights * (x - state["centre"])[:, None]).sum(axis=2)) + self.bias
        if self.trained is not None:
            free = free + self.factors["trained"](x @ self.trained.T)
        if self.prior:
            free = free + self.factors["prior"](signals[self.prior])
        y = np.clip(free, self.format.low, self.format.high)
        saturated = np.hstack([x != raw, y != free]).any(axis=1, keepdims=True)

        totals, scores, steps = state["totals"] + x, state["scores"] + y, state["steps"] + 1
        full = (steps >= WINDOW_MAX) | (abs(scores) >= SCORE_MAX * ONE).any(axis=1, keepdims=True)
        halves = 1 + full
        return state | {
            FLAGS: state[FLAGS] | saturated * Flag.STATE_RANGE.value,
            OUT: y,
            "totals": divide(totals, halves),
            "scores": divide(scores, halves),
            "steps": (steps + full) // halves,
        }

    def learn(self, state: State, labels: Ints) -> State:
        steps = np.maximum(state["steps"], 1)
        errors = ONE * (labels == np.arange(self.size)) - np.clip(divide(state["scores"], steps), *self.prediction)
        pulls = round_shift(errors * self.gain, GAIN_SHIFT) * ((labels != NO_LABEL) & (state["steps"] > 0))
        centred = (divide(state["totals"], steps) - state["centre"]) << self.lift
        drives = (pulls[:, :, None] * centred[:, None]).reshape(len(labels), -1)
        after = self.synapses.advance(state, {"u1": drives})
        return after | {name: np.zeros_like(state[name]) for name in ("totals", "scores", "steps")}

    def in_c(self) -> CLayer:
        constants = self.synapses.constants | {
            "gain": Constant.of(self.gain, "the learning rate"),
            "centre": Constant(self.centre.astype(np.int16), "each feature's mean, until a checkpoint brings its own"),
        }
        for name, factor in self.factors.items():
            constants[f"{name}_scale"] = Constant.of(factor.mantissa, f"of the {name} part of a score")
        if self.bias.any():
            constants["bias"] = Constant(self.bias.astype(np.int32), "added to each score, in Q16")
        if self.trained is not None:
            constants["trained"] = Constant(self.trained.astype(np.int16).ravel(), "[classes][features]; never change")
        return CLayer(
            "ops/readout.c.j2",
            ReadoutInC(self),
            constants,
            variables={
                "totals": Buffer.of(self.features, "of each feature over the window"),
                "scores": Buffer.of(self.size, "summed over the window, in Q16"),
                "steps": Buffer.of(1, "in the window"),
                "centre": Buffer.of(self.features, "subtracted from each feature", np.int16),
                **self.synapses.buffers,
            },
            scratch={"features": Buffer.of(self.features, "the value of each event", np.int16)},
            records=self.synapses.records,
            caches={"offsets": Buffer.of(self.size, "each class's weights times the centre", np.int64)},
        )

    def __str__(self) -> str:
        return (
            f"{self.name}: readout of {self.size} classes from {self.source}, each synapse {self.synapses}; "
            f"emits {self.format}"
        )


@dataclass(frozen=True)
class ReadoutInC:
    readout: IntReadout
    one: int = ONE
    gain_shift: int = GAIN_SHIFT
    window_max: int = WINDOW_MAX
    score_max: int = SCORE_MAX * ONE

    @property
    def spike_feature(self) -> int:
        """The code of a binary spike."""
        return 1 << self.readout.exponent

    @property
    def row_units(self) -> int:
        """The elements that one class's synapses take."""
        return self.readout.features * self.readout.synapses.records.units

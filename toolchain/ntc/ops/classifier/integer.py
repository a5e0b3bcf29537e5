"""The classifier in integers: the specification that `ops/classifier.c.j2` must match bit for bit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant, per_neuron
from ntc.ir.connection import Connection
from ntc.ir.learned import CLIPPED, NO_LABEL, Learned
from ntc.ir.program import Flag, IntLayer
from ntc.ops.classifier.arithmetic import (
    COARSE_SHIFT,
    CODE_MAX,
    DIAGONAL_MIN,
    FEATURE_BITS,
    FEATURE_MAX,
    MEAN_BITS,
    ROOT_BITS,
    ROOT_MAX,
    SCORE_BITS,
    SOLVE_BITS,
    UNIT,
    UNIT_BITS,
    WEIGHT_MAX,
    absorb,
    nearest_quotient,
    solve,
    square_root,
)
from ntc.ops.classifier.settings import AXIS_BITS, TOTAL_MAX, WINDOW_MAX, WINDOW_TEST
from ntc.ops.classifier.triangle import packed, unpacked
from ntc.ops.fixed import count_up, divide, held, round_shift

MEAN_LIFT = MEAN_BITS - FEATURE_BITS
DEVIATION_SHIFT = MEAN_BITS + UNIT_BITS - ROOT_BITS
TARGET_SHIFT = MEAN_BITS - SOLVE_BITS
SCORE_SHIFT = SOLVE_BITS + FEATURE_BITS - SCORE_BITS  # for weights that gave up no bits
MEANINGS = {
    "totals": "of each feature over the window, in Q12",
    "steps": "in the window",
    "centre": "subtracted from each source",
    "gain": "then takes it to spreads, in Q12",
    "counts": "the labels that each class's mean stands for",
    "means": "[classes][features], in Q22",
    "diagonal": "of R, in Q26; R'R is the covariance within classes",
    "upper": "the rest of R, row by row",
    "labels": "that the covariance stands for",
    "turn": "the feature whose ridge is renewed next",
    CLIPPED: "stores that were held at the end of their range",
}


@dataclass(frozen=True, eq=False)
class Scaling:
    """value = (code * 2^lift - centre) * gain / 2^shift. A binary spike has no centre, and is worth its gain."""

    centre: Ints | None
    gain: Ints
    lift: int = 0
    shift: int = 0


@dataclass(frozen=True, eq=False)
class IntClassifier(IntLayer):
    """The equations of `Classifier`. Its weights follow from what it learned, so they are no part of its variables."""

    source: str
    scaling: Scaling  # with axes for good, or else until a checkpoint brings its own
    axes: Ints | None
    start: dict[str, Ints]  # of each learned variable
    formats: dict[str, Learned]
    memory: int
    pool: int
    renewals: int
    renewal: int  # in Q26
    origin: str = field(compare=False)  # identifies the axes

    @property
    def features(self) -> int:
        return len(self.start["diagonal"])

    @property
    def variables(self) -> dict[str, int]:
        return {"totals": self.features, "steps": 1} | {name: len(self.start[name]) for name in self.formats}

    @property
    def learned(self) -> dict[str, Learned]:
        return self.formats

    @property
    def classes(self) -> int:
        return self.size

    @property
    def basis(self) -> str:
        return self.origin

    @property
    def facts(self) -> Mapping[str, object]:
        return {"features": self.features, "known_classes": int(np.count_nonzero(self.start["counts"]))}

    def explain(self, flag: Flag) -> str:
        return (
            "a value lay thousands of spreads from those that it was measured on, and saturated; "
            "add such samples to `known` or `data`, or state a larger `spread`"
        )

    def initial(self, batch: int) -> State:
        return super().initial(batch) | {name: np.tile(codes, (batch, 1)) for name, codes in self.start.items()}

    def connections(self, state: State) -> tuple[Connection, ...]:
        return (Connection.of(self.source, self._solved(state)["weights"] if self.axes is None else self.axes),)

    def step(self, state: State, signals: Signals) -> State:
        state = self._solved(state)
        stages = [self._scaled(state, signals[self.source])]
        features = np.clip(stages[0], -FEATURE_MAX, FEATURE_MAX)
        if self.axes is not None:
            stages.append(round_shift(features @ self.axes.T, AXIS_BITS))
            features = np.clip(stages[1], -FEATURE_MAX, FEATURE_MAX)
        scores = round_shift((state["weights"] @ features[..., None])[..., 0], state["shifts"]) + state["bias"]
        y = np.clip(scores, -CODE_MAX, CODE_MAX)
        saturated = np.hstack([y != scores, abs(np.hstack(stages)) > FEATURE_MAX]).any(axis=1, keepdims=True)

        totals, steps = state["totals"] + features, state["steps"] + 1
        full = (steps >= WINDOW_MAX) | (abs(totals) >= TOTAL_MAX << FEATURE_BITS).any(axis=1, keepdims=True)
        halves = 1 + (full & (steps % WINDOW_TEST == 0))
        flags = state[FLAGS] | saturated * Flag.STATE_RANGE.value
        return state | {FLAGS: flags, OUT: y, "totals": divide(totals, halves), "steps": steps // halves}

    def _scaled(self, state: State, codes: Ints) -> Ints:
        gain = state.get("gain", self.scaling.gain)
        if self.scaling.centre is None:
            return np.asarray(codes * gain)
        centred = (codes << self.scaling.lift) - state.get("centre", self.scaling.centre)
        return round_shift(centred * gain, self.scaling.shift)

    def _solved(self, state: State) -> State:
        """With the weights, their shifts and the bias, which `learn` and `initial` leave out."""
        if "weights" in state:
            return state
        taught = state["counts"][..., None] > 0
        means = state["means"].reshape(len(taught), self.size, -1)
        middle = divide((means * taught).sum(axis=1, keepdims=True), np.maximum(taught.sum(axis=1, keepdims=True), 1))
        exact = solve(unpacked(state), ((means - middle) >> TARGET_SHIFT) * taught)
        dropped = np.frexp(abs(exact).max(axis=2) // WEIGHT_MAX)[1].astype(np.int64)
        weights, shifts = round_shift(exact, dropped[..., None]), SCORE_SHIFT - dropped
        distances = round_shift((weights * (means - middle)).sum(axis=2), shifts + MEAN_LIFT)
        spare = -(2**SCORE_BITS) - np.maximum(distances.max(axis=1, keepdims=True), 0)
        bias = np.where(
            taught[..., 0], -round_shift((weights * (means + middle)).sum(axis=2), shifts + MEAN_LIFT + 1), spare
        )
        return state | {"weights": weights, "shifts": shifts, "bias": np.clip(bias, -CODE_MAX, CODE_MAX)}

    def learn(self, state: State, labels: Ints) -> State:
        after = {name: state[name].copy() for name in ("counts", "means", "labels", "turn", CLIPPED)}
        roots = unpacked(state)
        for k in np.flatnonzero((labels != NO_LABEL) & (state["steps"] > 0)):
            window = divide(state["totals"][k] << MEAN_LIFT, state["steps"][k])
            self._teach({name: codes[k] for name, codes in after.items()}, roots[k], window, int(labels[k, 0]))
        closed = {name: np.zeros_like(state[name]) for name in ("totals", "steps")}
        return {name: codes for name, codes in state.items() if name != "weights"} | after | packed(roots) | closed

    def _teach(self, own: State, root: Ints, window: Ints, label: int) -> None:
        """Changes one instance's variables in place."""
        count = own["counts"][label] = min(int(own["counts"][label]) + 1, self.memory)
        pooled = own["labels"][0] = min(int(own["labels"][0]) + 1, self.pool)
        share, mean = UNIT**2 // pooled, own["means"].reshape(self.size, -1)[label]
        window, far = held(window, -CODE_MAX, CODE_MAX)
        deviation = window - mean
        mean += nearest_quotient(deviation, count)
        weighed = round_shift(deviation * square_root(share - share // count), DEVIATION_SHIFT)
        sample, large = held(weighed, -ROOT_MAX, ROOT_MAX)
        clipped = int(far + large) + absorb(root, sample, square_root(UNIT**2 - share), 0)
        for _ in range(self.renewals):
            turn = int(own["turn"][0])
            sample = round_shift((np.arange(self.features) == turn) * self.renewal * square_root(share), UNIT_BITS)
            clipped += absorb(root, sample, UNIT, turn)
            own["turn"][0] = (turn + 1) % self.features
        own[CLIPPED][:] = count_up(own[CLIPPED], clipped)

    def in_c(self) -> CLayer:
        tables = self.start | {"centre": self.scaling.centre, "gain": self.scaling.gain}
        constants = {
            "memory": Constant.of(self.memory, "the most labels that a mean stands for"),
            "pool": Constant.of(self.pool, "the same for the covariance"),
            "renewal": Constant.of(self.renewal, "the deviation that renews a feature's ridge, in Q26"),
            **{name: per_neuron(codes, MEANINGS[name]) for name, codes in tables.items() if codes is not None},
        }
        scratch = {"features": Buffer.of(self.features, "of this step; or the middle of the classes")}
        if self.axes is not None:
            constants["axes"] = Constant(self.axes.astype(np.int16).ravel(), "[features][sources], in Q12")
        if self.axes is not None and self.scaling.centre is not None:
            scratch["values"] = Buffer.of(len(self.scaling.gain), "the sources, in spreads")
        context = ClassifierInC(
            self.source,
            self.features,
            self.renewals,
            on_axes=self.axes is not None,
            sparse=self.scaling.centre is None,
            source_lift=2**self.scaling.lift,
            gain_shift=self.scaling.shift,
        )
        return CLayer(
            "ops/classifier.c.j2",
            context,
            constants,
            variables={name: Buffer.of(length, MEANINGS[name]) for name, length in self.variables.items()},
            scratch=scratch,
            caches={
                "bias": Buffer.of(self.size, "added to each score"),
                "weights": Buffer(np.dtype(np.int16), self.size * self.features, "[classes][features]"),
                "shifts": Buffer(np.dtype(np.uint8), self.size, "take each class's weighted sum to a score"),
            },
        )

    def __str__(self) -> str:
        axes = "" if self.axes is None else f" on {self.features} axes"
        return f"{self.name}: classifier of {self.size} classes from {self.source}{axes}; emits {self.format}"


@dataclass(frozen=True)
class ClassifierInC:
    source: str
    features: int
    renewals: int
    on_axes: bool
    sparse: bool  # whether the source is binary spikes
    source_lift: int  # a factor
    gain_shift: int
    axis_shift: int = AXIS_BITS
    feature_max: int = FEATURE_MAX
    total_max: int = TOTAL_MAX << FEATURE_BITS
    window_max: int = WINDOW_MAX
    window_test: int = WINDOW_TEST
    code_max: int = CODE_MAX
    root_max: int = ROOT_MAX
    diagonal_min: int = DIAGONAL_MIN
    weight_max: int = WEIGHT_MAX
    unit: int = UNIT
    unit_shift: int = UNIT_BITS
    unit_squared: int = UNIT**2
    mean_lift: int = 2**MEAN_LIFT  # a factor
    mean_shift: int = MEAN_LIFT
    deviation_shift: int = DEVIATION_SHIFT
    target_shift: int = TARGET_SHIFT
    coarse_shift: int = COARSE_SHIFT
    solve_one: int = 2**SOLVE_BITS
    score_shift: int = SCORE_SHIFT
    score_one: int = 2**SCORE_BITS

"""Turns the scores of an endless stream into single detections: one spike, of its class, for each event."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ntc import limits
from ntc.errors import NtcError, suggest
from ntc.ir.arrays import OUT, Array, Signals, State, zero_state
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.class_rule import class_index
from ntc.ir.formats import BINARY, Format
from ntc.ir.graph import Layer, OneSource
from ntc.ir.learned import NO_LABEL
from ntc.ir.program import IntLayer
from ntc.ops.count import SlidingCount
from ntc.ops.fixed import INT32_MAX
from ntc.ops.spec import AS_NUMBER, Name, Number, Positive, Size, Spec

VARIABLES = {"wait": 1, "reported": 1}
LEVEL_DIGITS = 9  # so that 3 spikes in 10 steps reach a threshold of 0.3


def standing(scores: Array) -> tuple[Array, Array, Array]:
    """From [batch, classes]: the best class, its score, and its lead over the next best. A lone class always leads."""
    ranked = np.sort(scores, axis=1)
    lead = ranked[:, -1:] - ranked[:, -2:-1] if scores.shape[1] > 1 else np.ones_like(scores)
    return scores.argmax(axis=1, keepdims=True), ranked[:, -1:], lead


@dataclass(frozen=True)
class Decision:
    background: int  # NO_LABEL for none
    hold_off: int

    def step(self, state: State, best: Array, convinces: Array) -> tuple[State, Array]:
        """The variables one step on, and whether `best` is reported. `reported` holds a class plus 1, or 0."""
        candidate = np.where(convinces & (best != self.background), best + 1, 0)
        free = state["wait"] == 0
        fires = free & (candidate != 0) & (candidate != state["reported"])
        wait = np.where(free, fires * self.hold_off, state["wait"] - 1)
        return {"wait": wait, "reported": np.where(free, candidate, state["reported"])}, fires

    def on_scores(self, state: State, scores: Array, threshold: float, margin: float) -> State:
        best, top, lead = standing(scores)
        after, fires = self.step(state, best, (top >= threshold) & (lead >= margin) & (lead > 0))
        return {**state, **after, OUT: (fires & (np.arange(scores.shape[1]) == best)).astype(state[OUT].dtype)}


@dataclass(frozen=True, eq=False)
class Detector(OneSource):
    """Its source holds each score's sum over `smooth` steps."""

    decision: Decision
    smooth: int
    threshold: float | None  # for a mean, as is the margin
    margin: float | None

    @property
    def spiking(self) -> bool:
        return True

    @property
    def levels(self) -> tuple[float, float]:
        """The threshold and the margin, for a sum."""
        threshold = -math.inf if self.threshold is None else self.threshold
        return round(threshold * self.smooth, LEVEL_DIGITS), round((self.margin or 0) * self.smooth, LEVEL_DIGITS)

    def initial(self, batch: int) -> State:
        return zero_state(batch, {OUT: self.size, **VARIABLES})

    def step(self, state: State, signals: Signals) -> State:
        return self.decision.on_scores(state, signals[self.source], *self.levels)

    def lower(self, formats: Mapping[str, Format]) -> "IntDetector":
        source = formats[self.source]
        threshold, margin = np.ceil(np.array(self.levels) / float(source.step))
        for key, level, most in (("threshold", threshold, source.high), ("margin", margin, source.high - source.low)):
            if level > most:
                reach = float(most * source.step / self.smooth)
                raise NtcError(f"the detector's {key} can never be reached; give one of at most {reach:.6g}")
        threshold, margin = max(threshold, source.low), max(margin, 1)
        return IntDetector(self.name, self.size, BINARY, self.source, self.decision, int(threshold), int(margin))

    @property
    def why_unproved(self) -> str:
        return "a detection has no certificate; remove `detector` to certify the network in front of it"

    def __str__(self) -> str:
        return f"{self.name}: detections of {self.size} classes in {self.source}"


@dataclass(frozen=True, eq=False)
class IntDetector(IntLayer):
    source: str
    decision: Decision
    threshold: int
    margin: int

    @property
    def variables(self) -> dict[str, int]:
        return VARIABLES

    def step(self, state: State, signals: Signals) -> State:
        return self.decision.on_scores(state, signals[self.source], self.threshold, self.margin)

    def in_c(self) -> CLayer:
        constants = {
            "threshold": Constant.of(self.threshold, "that the best score must reach"),
            "margin": Constant(np.asarray(self.margin, np.uint32), "by which it must lead the next best"),
            "hold_off": Constant.of(self.decision.hold_off, "steps of silence after a detection"),
        }
        variables = {
            "wait": Buffer.of(1, "steps until the hold-off ends"),
            "reported": Buffer.of(1, "the class that was reported and still holds, plus 1; or 0"),
        }
        return CLayer("ops/detector.c.j2", self, constants, variables)

    def __str__(self) -> str:
        return f"{self.name}: detections of {self.size} classes in {self.source}; emits {self.format}"


Index = Annotated[int, Field(ge=0, le=INT32_MAX, strict=True), AS_NUMBER]


class DetectorSpec(Spec):
    """`detector` in net.yaml."""

    smooth: Size = 1
    threshold: Number | None = None
    margin: Positive | None = None
    background: Name | None = None
    hold_off: Index = 0

    def build(
        self, name: str, scores: Layer, class_names: tuple[str, ...], error: Callable[[str, str], NtcError]
    ) -> list[Layer]:
        """`error` takes a message and the key that it concerns."""
        if self.threshold is None and self.margin is None:
            raise error("a detector needs a `threshold`, a `margin` or both", "threshold")
        if scores.size == 1 and (self.margin or self.background):
            key = "margin" if self.margin else "background"
            raise error(f"a single output has no other class, so no {key}; give only a `threshold`", key)
        if self.smooth * scores.size > limits.DELAY_VALUES:
            raise error(f"it would hold more than {limits.DELAY_VALUES:,} values; smooth less", "smooth")
        background = NO_LABEL if self.background is None else class_index(self.background, class_names, scores.size)
        if background is None:
            hint = suggest(self.background, class_names) if class_names else f"give a number, 0..{scores.size - 1}"
            raise error(f"there is no class {self.background!r}; {hint}", "background")
        sums = [SlidingCount(f"{name}.sums", scores.size, scores.name, self.smooth)] * (self.smooth > 1)
        decision, source = Decision(background, self.hold_off), sums[0].name if sums else scores.name
        return [*sums, Detector(name, scores.size, source, decision, self.smooth, self.threshold, self.margin)]

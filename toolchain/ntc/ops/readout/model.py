"""The readout in float."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ntc.ir.arrays import OUT, Array, Ints, Signals, State, zero_state
from ntc.ir.formats import Format
from ntc.ir.learned import NO_LABEL
from ntc.ir.learner import Activity, Learner
from ntc.ir.program import IntLayer
from ntc.ops.readout.parameters import PREDICTION_RANGES, SCORE_MAX, WINDOW_MAX, ReadoutSettings
from ntc.ops.readout.quantise import quantise

SPAN_HEADROOM = 4
WINDOW = ("totals", "scores", "steps")


@dataclass(frozen=True, eq=False)
class Readout(Learner, ReadoutSettings):
    """Each step, with the source's output x:

    y = u1 @ (x - centre) + trained @ x + bias + prior

    A label closes the window of steps since the last one, and teaches with the means over it:

    error = one_hot(label) - clip(mean y)
    u1 += rate / norm^2 * outer(error, mean x - centre), along with one step of the chains

    A window that grows too long is halved, which keeps its means and lets recent steps count for more.
    """

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, self.prior) if self.prior else (self.source,)

    @property
    def learned(self) -> tuple[str, ...]:
        return ("centre", *self.exact_dynamics.names)

    @property
    def classes(self) -> int:
        return self.size

    @property
    def identity(self) -> Mapping[str, Array]:
        stated = {"trained": self.trained, "bias": self.bias if self.bias.any() else None}
        if self.plan:
            stated |= {"capacitances": self.plan.chain.capacitances, "conductances": self.plan.chain.conductances}
        return {name: values for name, values in stated.items() if values is not None}

    @property
    def measures(self) -> tuple[str, ...]:
        return (self.source,)

    def calibrated(self, activity: Mapping[str, Activity]) -> Self:
        seen = activity[self.source]
        if not seen.peak:
            return self
        # Samples that do not differ, as when there is only one, would be centred to nothing.
        varied = seen.means.std(axis=0).max() > 1e-6 * seen.peak
        centre = seen.means.mean(axis=0) * varied if self.centre is None else self.centre
        norm = math.sqrt(np.mean(np.sum((seen.means - centre) ** 2, axis=1)))
        return replace(self, centre=centre, norm=self.norm or norm or None, span=self.span or SPAN_HEADROOM * seen.peak)

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, "totals": self.features, "scores": self.size, "steps": 1}
        state = zero_state(batch, sizes)
        state["centre"] = state["totals"] + (0 if self.centre is None else self.centre)
        return state | dict.fromkeys(self.exact_dynamics.names, np.zeros((batch, self.size * self.features)))

    def step(self, state: State, signals: Signals) -> State:
        x = signals[self.source]
        y = (state["u1"].reshape(-1, self.size, self.features) @ (x - state["centre"])[..., None])[..., 0] + self.bias
        if self.trained is not None:
            y = y + x @ self.trained.T
        if self.prior:
            y = y + signals[self.prior]
        window = {"totals": state["totals"] + x, "scores": state["scores"] + y, "steps": state["steps"] + 1}
        full = (window["steps"] >= WINDOW_MAX) | (abs(window["scores"]) >= SCORE_MAX).any(axis=1, keepdims=True)
        return state | {name: values / (1 + full) for name, values in window.items()} | {OUT: y}

    def learn(self, state: State, labels: Ints) -> State:
        steps = np.where(state["steps"] > 0, state["steps"], 1)
        predicted = np.clip(state["scores"] / steps, *PREDICTION_RANGES[self.rule])
        errors = ((labels == np.arange(self.size)) - predicted) * ((labels != NO_LABEL) & (state["steps"] > 0))
        updates = self.rate / self.length**2 * errors[:, :, None] * (state["totals"] / steps - state["centre"])[:, None]
        after = self.exact_dynamics.advance(state, updates.reshape(len(labels), -1), self.bound / self.length)
        return state | after | {name: np.zeros_like(state[name]) for name in WINDOW}

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise(self.name, self.size, self, formats)

    def __str__(self) -> str:
        kind = "plain" if self.plan is None else "consolidated"
        return f"{self.name}: {self.size} classes from {self.source}; {kind} synapses, rate {self.rate:g}"

"""The classifier in float."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy.linalg import cho_solve

from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Floats, Ints, Signals, State, zero_state
from ntc.ir.formats import Format
from ntc.ir.learned import NO_LABEL
from ntc.ir.learner import Activity, Learner
from ntc.ir.program import IntLayer
from ntc.ops.classifier import start
from ntc.ops.classifier.quantise import quantise
from ntc.ops.classifier.settings import MEAN_MAX, TOTAL_MAX, WINDOW_MAX, WINDOW_TEST, ClassifierSettings, Projection
from ntc.ops.classifier.triangle import packed, unpacked


@dataclass(frozen=True, eq=False)
class Classifier(Learner, ClassifierSettings):
    """Recursive least squares fits the features to one-hot labels, which gives each class's mean m and the
    covariance S of what is left. A label teaches with the mean f of the features since the last one:

    d = f - m;  m += d / n                               n counts the labels of that class
    S += ((1 - 1/n) d d' + ridge I - S) / N              N counts all labels

    Each step scores the features by the linear discriminant, with `middle` the mean of the taught classes' m:

    y = (m - middle)' S^-1 (features - (m + middle) / 2)

    So a class counts the same however few its labels are. One without any scores below the best of the others.
    A window that grows too long is halved, which keeps its means and lets recent steps count for more.
    """

    known_file: Path | None

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def learned(self) -> tuple[str, ...]:
        return tuple(self._at_start)

    @property
    def classes(self) -> int:
        return self.size

    @property
    def identity(self) -> Mapping[str, Array]:
        return {}

    @property
    def measures(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def known(self) -> Path | None:
        return self.known_file

    def calibrated(self, activity: Mapping[str, Activity]) -> Self:
        seen = activity[self.source]
        if self.known and (seen.labels is None or (seen.labels == NO_LABEL).all()):
            raise NtcError(f"{self.known}: `known` data needs `labels`, a class for each sample; add them")
        if self.known and not seen.peak:
            raise NtcError(f"{self.known}: {self.source!r} is silent on this data, so {self.name!r} can learn nothing")
        if not seen.peak:
            return self
        projection = start.measured_projection(self.name, self, seen)
        if self.known is None or seen.labels is None:
            return replace(self, projection=projection)
        statistics = start.known_statistics(self, self.size, projection(seen.means), seen.labels)
        return replace(self, projection=projection, start=statistics)

    @cached_property
    def _projection(self) -> Projection:
        return self.projection or start.assumed_projection(self)

    @cached_property
    def _at_start(self) -> State:
        """Without axes the scale travels in checkpoints, as another build may measure another."""
        scale = {"centre": self._projection.centre[None], "gain": 1 / self._projection.spread[None]}
        return ({} if self.axes else scale) | start.as_variables(self.start or start.blank_statistics(self, self.size))

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, "totals": self.features, "steps": 1, "solved": 1}
        sizes |= {"weights": self.size * self.features, "bias": self.size}
        state = zero_state(batch, sizes)
        return state | {name: np.tile(values, (batch, 1)) for name, values in self._at_start.items()}

    def step(self, state: State, signals: Signals) -> State:
        if not state["solved"].all():
            state = state | self._solved(state)
        x = signals[self.source]
        features = self._projection(x) if self.axes else (x - state["centre"]) * state["gain"]
        y = (state["weights"].reshape(len(x), self.size, -1) @ features[..., None])[..., 0] + state["bias"]
        totals, steps = state["totals"] + features, state["steps"] + 1
        full = (steps >= WINDOW_MAX) | (abs(totals) >= TOTAL_MAX).any(axis=1, keepdims=True)
        halves = 1 + (full & (steps % WINDOW_TEST == 0))
        return state | {OUT: y, "totals": totals / halves, "steps": steps / halves}

    def _solved(self, state: State) -> State:
        taught = state["counts"][..., None] > 0
        means = state["means"].reshape(len(taught), self.size, -1)
        middle = (means * taught).sum(axis=1, keepdims=True) / np.maximum(taught.sum(axis=1, keepdims=True), 1)
        pairs = zip(unpacked(state), (means - middle) * taught, strict=True)
        weights = np.array([cho_solve((root, False), offsets.T, check_finite=False).T for root, offsets in pairs])
        spare = -1 - (weights * (means - middle)).sum(axis=2).max(axis=1, keepdims=True)
        bias = np.where(taught[..., 0], -(weights * (means + middle)).sum(axis=2) / 2, spare)
        return {"weights": weights.reshape(len(bias), -1), "bias": bias, "solved": np.ones((len(bias), 1))}

    def learn(self, state: State, labels: Ints) -> State:
        after = {name: state[name].copy() for name in ("counts", "means", "labels", "turn")}
        roots = unpacked(state)
        for k in np.flatnonzero((labels != NO_LABEL) & (state["steps"] > 0)):
            label, mean = labels[k, 0], after["means"][k].reshape(self.size, -1)[labels[k, 0]]
            n = after["counts"][k, label] = min(state["counts"][k, label] + 1, self.memory)
            pooled = after["labels"][k, 0] = min(state["labels"][k, 0] + 1, self.pool(self.size))
            deviation = np.clip(state["totals"][k] / state["steps"][k], -MEAN_MAX, MEAN_MAX) - mean
            mean += deviation / n
            turns = (int(state["turn"][k, 0]) + np.arange(self.renewals + 1)) % self.features
            after["turn"][k] = turns[-1]
            samples = np.vstack([deviation * np.sqrt(1 - 1 / n), self.renewal * np.eye(self.features)[turns[:-1]]])
            roots[k] = _factor(np.vstack([roots[k] * np.sqrt(pooled - 1), samples]) / np.sqrt(pooled))
        closed = {name: np.zeros_like(state[name]) for name in ("totals", "steps", "solved")}
        return state | after | packed(roots) | closed

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise(self.name, self.size, self, self._projection, self._at_start, formats[self.source])

    def __str__(self) -> str:
        axes = f" on {self.axes} axes" if self.axes else ""
        known = 0 if self.start is None else np.count_nonzero(self.start.counts)
        return f"{self.name}: classifier of {self.size} classes from {self.source}{axes}; {known} are known"


def _factor(rows: Floats) -> Floats:
    """The upper triangular R with R'R = rows' rows, and a positive diagonal."""
    root = np.asarray(np.linalg.qr(rows, mode="r"))
    return np.asarray(root * np.where(root.diagonal() < 0, -1, 1)[:, None])

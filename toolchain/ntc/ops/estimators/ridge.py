"""Exponentially weighted ridge regression in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats, Signals, State, zero_state
from ntc.ir.formats import Format
from ntc.ir.learner import FREEZE, Learner
from ntc.ir.program import IntLayer
from ntc.ops.estimators.averages import MOMENT_BITS
from ntc.ops.estimators.centring import NEAR_MEAN_BITS, about_means, intercept_entries
from ntc.ops.estimators.holding import DETERMINED, rounding_noise
from ntc.ops.estimators.judging import Case, judged_in_turn
from ntc.ops.estimators.ranging import EXPONENT_MAX
from ntc.ops.estimators.regression import SEEN_MAX, Regression, judged_channels, settling_samples
from ntc.ops.estimators.ridge_quantise import quantise
from ntc.ops.estimators.terms import Selection
from ntc.ops.estimators.triangles import at, diagonal_of, pairs, triangle

HEADROOM_BITS = 2  # from an RMS to its range
VANISHED = 1e-30  # a mean square, as a fraction of the least range, that says nothing of its coefficient


@dataclass(frozen=True, eq=False)
class Ridge(Learner, Regression):
    """Each step, with regressors z and target y:

    C += rate (z z^T - C)
    r += rate (z y - r)
    (C + ridge diag(C)) a = r, or with the mean of the diagonal in place of each entry

    With an intercept, z and y are deviations from their running means, and the intercept follows from those means.
    A coefficient that the recent data cannot teach is held.

    The solve is exact, and begins once there are more samples than unknowns. The moments are stored as fractions of
    powers of two. That changes no value, and lets checkpoints pass between this model and the integer one.
    """

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.source for term in (*self.regressors, self.target, *self.query)))

    @property
    def reads_own_steps(self) -> bool:
        return True

    @property
    def learned(self) -> tuple[str, ...]:
        reals = (name for struct in self.structs for name in struct.variables)
        return ("coefficients", "moments", "exponents", "seen", *reals, *self.verdicts)

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def identity(self) -> Mapping[str, Array]:
        terms = [(self.sources.index(t.source), t.first, t.count, t.scale) for t in (*self.regressors, self.target)]
        return {"terms": np.array(terms), "form": np.array([self.intercept, self.by_trace])}

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, FREEZE: 1, "coefficients": self.unknowns, "moments": triangle(self.unknowns + 1)}
        sizes |= {"exponents": len(self.groups.starts), "seen": 1, "age": 1, **self.verdicts}
        sizes |= {name: size for struct in self.structs for name, size in struct.variables.items()}
        return zero_state(batch, sizes)

    def step(self, state: State, signals: Signals) -> State:
        z, y = self._values(self.regressors, signals), self.target(signals)
        ready, after = state["age"] >= self.skip, state | {"age": np.minimum(state["age"] + 1, self.skip)}
        learns = ready & (state[FREEZE] == 0)
        taught = self._taught(state, np.hstack([z, y]))
        after |= {name: np.where(learns, taught[name], state[name]) for name in taught}
        warm = ready & (state["seen"] >= self.warmup)
        if self.emit == "coefficients":
            output = after["coefficients"]
        else:
            law, asked = (after, self._values(self.query, signals)) if self.query else (state, z)
            prediction = (law["coefficients"] * asked).sum(axis=1, keepdims=True)
            output = y - prediction if self.emit == "residual" else prediction
        return after | {OUT: (np.hstack([output, after[DETERMINED]]) if self.emits_determined else output) * warm}

    def _values(self, terms: tuple[Selection, ...], signals: Signals) -> Floats:
        parts = [term(signals) for term in terms]
        return np.hstack([*parts, np.ones((len(parts[0]), int(self.intercept)))])

    def _taught(self, state: State, values: Floats) -> State:
        rows, columns = pairs(self.unknowns + 1)
        ranges = 2.0 ** state["exponents"][:, self.groups.of_channel]
        moments, taught = state["moments"] * ranges[:, rows] * ranges[:, columns], {}
        if self.intercept:
            moments, means = self._about_means(state, moments)
            values[:, -2] = 0
            means += (values - means) * np.maximum(self.rate, 1 / (state["seen"] + 1))
            values, taught = values - means, self.structs[0].of_floats(means)
        moments += self.rate * (values[:, rows] * values[:, columns] - moments)
        diagonal = moments[:, diagonal_of(self.unknowns + 1)]
        held = np.repeat(state["seen"] < self.unknowns, self.unknowns, axis=1)
        if self.intercept:
            held |= not self.by_trace and (values**2 * 2**NEAR_MEAN_BITS <= diagonal)[:, :-1]
            held[:, -1] = True

        levels = self.groups.largest(diagonal)
        exponents = np.clip(np.frexp(np.sqrt(abs(levels)))[1] + HEADROOM_BITS, -EXPONENT_MAX, EXPONENT_MAX)
        ranges = 2.0 ** exponents[:, self.groups.of_channel]
        if self.holds:
            taught |= self._judged(state, moments, values, ranges)
            state, held = state | taught, held | (taught["held"] > 0)
        moments /= ranges[:, rows] * ranges[:, columns]
        scales = ranges[:, :-1] / ranges[:, -1:]
        coefficients = self._solved(moments, state["coefficients"] * scales, held) / scales
        if self.intercept:
            coefficients[:, -1] = means[:, -1] - np.vecdot(coefficients, means[:, :-1])
        return taught | {
            "coefficients": coefficients,
            "moments": moments,
            "exponents": exponents.astype(np.float64),
            "seen": np.minimum(state["seen"] + 1, SEEN_MAX),
        }

    def _judged(self, state: State, moments: Floats, values: Floats, ranges: Floats) -> State:
        channels, diagonal = judged_channels(self.unknowns, self.intercept), diagonal_of(self.unknowns + 1)
        moments = moments.copy()
        moments[:, diagonal[:-1]] += self._ridges(moments)
        moments[:, diagonal] += rounding_noise(self.rate) * ranges**2 / 2**MOMENT_BITS
        entries = [at(row, column) for row in channels for column in channels if column <= row]

        def case(row: int) -> Case:
            law, share = state["coefficients"][row, channels[:-1]], max(self.rate, 1 / (state["seen"].item(row) + 1))
            return Case(moments[row, entries].tolist(), values[row, channels].tolist(), law.tolist(), share)

        settled = state["seen"] >= settling_samples(self.unknowns)
        return judged_in_turn(state, self.structs[-1], settled, self.judging_period, case)

    def _ridges(self, moments: Floats) -> Floats:
        diagonal = moments[:, diagonal_of(self.unknowns)]
        mean = diagonal.sum(axis=1, keepdims=True) / (self.unknowns - self.intercept)
        return np.asarray(self.ridge * (mean if self.by_trace else diagonal))

    def _about_means(self, state: State, moments: Floats) -> tuple[Floats, Floats]:
        """The moments and the means, also where they come from a checkpoint of release 0.1."""
        means, intercept = self.structs[0].floats(state), self.unknowns - 1
        for row in np.flatnonzero(moments[:, triangle(self.unknowns) - 1] > 0):
            means[row], moments[row] = about_means(moments[row].tolist(), intercept)
            means[row, intercept] = moments[row, intercept_entries(intercept)] = 0
        return moments, means

    def _solved(self, moments: Floats, last: Floats, held: Array) -> Floats:
        """The coefficients in the moments' scale. Those that are held, or that the moments say nothing of, stay."""
        size, (rows, columns) = self.unknowns, pairs(self.unknowns)
        matrix = np.empty((len(moments), size, size))
        matrix[:, rows, columns] = matrix[:, columns, rows] = moments[:, : triangle(size)]
        ridges = self._ridges(moments)
        matrix[:, np.arange(size), np.arange(size)] += ridges
        held = held | (ridges <= self.ridge * VANISHED)
        matrix, right = (
            np.where(held[..., None], np.eye(size), matrix),
            np.where(held, last, moments[:, -1 - size : -1]),
        )
        return np.where(held, last, np.linalg.solve(matrix, right[..., None])[..., 0])

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise(self.name, self.size, self, formats)

    def __str__(self) -> str:
        regressors = ", ".join([*map(str, self.regressors), *["1"] * self.intercept])
        return f"{self.name}: {self.emit} of {self.target} regressed on {regressors}; memory of {self.memory:g} steps"

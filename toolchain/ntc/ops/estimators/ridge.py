"""Exponentially weighted ridge regression in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats, Signals, State
from ntc.ir.formats import Format
from ntc.ir.learner import Learner
from ntc.ir.program import IntLayer
from ntc.ops.estimators.averages import pairs, triangle
from ntc.ops.estimators.ranging import EXPONENT_MAX
from ntc.ops.estimators.ridge_parameters import SEEN_MAX, Parameters
from ntc.ops.estimators.ridge_quantise import quantise
from ntc.ops.estimators.solver import diagonal_of
from ntc.ops.estimators.terms import Term

HEADROOM_BITS = 2  # from an RMS to its range
VANISHED = 1e-30  # a mean square, as a fraction of the least range, that says nothing of its coefficient


@dataclass(frozen=True, eq=False)
class Ridge(Learner, Parameters):
    """Each step, with regressors z and target y:

    C += rate (z z^T - C)
    r += rate (z y - r)
    (C + ridge diag(C)) a = r, or with the mean of the diagonal in place of each entry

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
        return ("coefficients", "moments", "exponents", "seen")

    @property
    def controls(self) -> tuple[str, ...]:
        return ("freeze",)

    @property
    def identity(self) -> Mapping[str, Array]:
        terms = [(self.sources.index(t.source), t.first, t.count, t.scale) for t in (*self.regressors, self.target)]
        return {"terms": np.array(terms), "form": np.array([self.intercept, self.by_trace])}

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, "freeze": 1, "coefficients": self.unknowns, "moments": triangle(self.unknowns + 1)}
        sizes |= {"exponents": len(self.groups.starts), "seen": 1}
        return {name: np.zeros((batch, size)) for name, size in sizes.items()}

    def step(self, state: State, signals: Signals) -> State:
        z, y = self._values(self.regressors, signals), self.target(signals)
        taught = self._taught(state, np.hstack([z, y]))
        after = state | {name: np.where(state["freeze"] != 0, state[name], taught[name]) for name in taught}
        warm = state["seen"] >= self.warmup
        if self.emit == "coefficients":
            return after | {OUT: after["coefficients"] * warm}
        law, at = (after, self._values(self.query, signals)) if self.query else (state, z)
        prediction = (law["coefficients"] * at).sum(axis=1, keepdims=True)
        return after | {OUT: (y - prediction if self.emit == "residual" else prediction) * warm}

    def _values(self, terms: tuple[Term, ...], signals: Signals) -> Floats:
        parts = [term(signals) for term in terms]
        return np.hstack([*parts, np.ones((len(parts[0]), int(self.intercept)))])

    def _taught(self, state: State, values: Floats) -> State:
        rows, columns = pairs(self.unknowns + 1)
        ranges = 2.0 ** state["exponents"][:, self.groups.of_channel]
        moments = state["moments"] * ranges[:, rows] * ranges[:, columns]
        moments += self.rate * (values[:, rows] * values[:, columns] - moments)

        levels = self.groups.largest(moments[:, diagonal_of(self.unknowns + 1)])
        exponents = np.clip(np.frexp(np.sqrt(abs(levels)))[1] + HEADROOM_BITS, -EXPONENT_MAX, EXPONENT_MAX)
        ranges = 2.0 ** exponents[:, self.groups.of_channel]
        moments /= ranges[:, rows] * ranges[:, columns]

        solution, known = self._solved(moments)
        solving = known & (state["seen"] >= self.unknowns)
        return {
            "coefficients": np.where(solving, solution * ranges[:, -1:] / ranges[:, :-1], state["coefficients"]),
            "moments": moments,
            "exponents": exponents.astype(np.float64),
            "seen": np.minimum(state["seen"] + 1, SEEN_MAX),
        }

    def _solved(self, moments: Floats) -> tuple[Floats, Array]:
        """The coefficients in the moments' scale, and which of them the moments say anything of."""
        size, (rows, columns) = self.unknowns, pairs(self.unknowns)
        matrix = np.empty((len(moments), size, size))
        matrix[:, rows, columns] = matrix[:, columns, rows] = moments[:, : triangle(size)]
        diagonal = moments[:, diagonal_of(size)]
        levels = diagonal.mean(axis=1, keepdims=True) if self.by_trace else diagonal
        known = levels > VANISHED
        matrix[:, np.arange(size), np.arange(size)] += np.where(known, self.ridge * levels, 1)
        return np.asarray(np.linalg.solve(matrix, moments[:, triangle(size) : -1, None])[..., 0], np.float64), known

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise(self.name, self.size, self, formats)

    def __str__(self) -> str:
        regressors = ", ".join([*map(str, self.regressors), *["1"] * self.intercept])
        return f"{self.name}: {self.emit} of {self.target} regressed on {regressors}; memory of {self.memory:g} steps"

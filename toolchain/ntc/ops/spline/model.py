"""The spline in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats, Signals, State, zero_state
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ir.learner import FREEZE, Learner
from ntc.ir.program import IntLayer
from ntc.ops.spline.basis import (
    BEND,
    DENOMINATOR,
    LIVE,
    POLYNOMIALS,
    POWERS,
    PRODUCTS,
    SLOPE,
    SUMS,
    TAUGHT_POWERS,
    coefficient_count,
)
from ntc.ops.spline.quantise import quantise_pairs, quantise_trace
from ntc.ops.spline.settings import SplineSettings

NODES, WEIGHTS = np.polynomial.legendre.leggauss(14)  # enough for float64 in cell 1, which is nearest the pole of 1/x


@dataclass(frozen=True, eq=False)
class Spline(SplineSettings, OneSource, Learner):
    """A fit of coefficients . phi(x), where phi is the cubic B-splines on the cells of the span.

    Its normal equations G and b are kept as each cell's sums. After 1, 2, 4, ... samples, and then every `solve_every`,
    a cell that holds more than `memory` is scaled down to that, and (G + penalty) coefficients = b is solved.
    """

    @property
    def reads_own_steps(self) -> bool:
        return True

    @property
    def learned(self) -> tuple[str, ...]:
        return ("sums", "coefficients", "intervals")

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, "sums": self.cells * SUMS, "coefficients": coefficient_count(self.cells)}
        return zero_state(batch, sizes | {FREEZE: 1, "intervals": 1})

    def fitted(self, state: State, moments: Floats, teacher: Floats, learning: Array) -> State:
        """After a sample with these moments, [batch, cells, POWERS]. They are 0 where it is not learning."""
        added = np.concatenate([moments, teacher[..., None] * moments[..., :TAUGHT_POWERS]], axis=2)
        sums = state["sums"].reshape(added.shape) + added

        intervals = state["intervals"] + learning
        intervals[intervals >= 2 * self.solve_every] = self.solve_every
        early = (intervals < self.solve_every) & (np.frexp(intervals)[0] == 0.5)
        due = (learning & (early | (intervals == self.solve_every)))[:, 0] & sums[..., 0].any(axis=1)
        coefficients = state["coefficients"].copy()
        if due.any():
            sums[due] *= self.memory / np.maximum(sums[due][..., :1], self.memory)
            coefficients[due] = self.solved(sums[due])
        return state | {"sums": sums.reshape(len(sums), -1), "coefficients": coefficients, "intervals": intervals}

    def solved(self, sums: Floats) -> Floats:
        gram, right = self.equations(sums)
        for weight, stencil in ((self.slope, SLOPE), (self.bend, BEND)):
            differences = np.diff(np.eye(right.shape[1]), len(stencil) - 1, axis=0)
            gram += weight * differences.T @ differences
        return np.asarray(np.linalg.solve(gram, right[..., None])[..., 0], np.float64)

    def equations(self, sums: Floats) -> tuple[Floats, Floats]:
        """G and b of each instance."""
        sums, count = sums.reshape(len(sums), self.cells, SUMS), coefficient_count(self.cells)
        blocks = np.einsum("ijk,abk->ijab", sums[..., :POWERS], PRODUCTS) / DENOMINATOR**2
        parts = sums[..., POWERS:] @ POLYNOMIALS.T / DENOMINATOR
        gram, right = np.zeros((len(sums), count, count)), np.zeros((len(sums), count))
        for cell in range(self.cells):
            live = slice(cell, cell + LIVE)
            gram[:, live, live] += blocks[:, cell]
            right[:, live] += parts[:, cell]
        return gram, right

    def values(self, coefficients: Floats, traces: Floats) -> Floats:
        """The spline of each instance at its traces, [batch, n], which count from `low`."""
        cell = np.minimum(traces / self.spacing, self.cells - 1).astype(np.int64)
        splines = (traces / self.spacing - cell)[..., None] ** np.arange(LIVE) @ POLYNOMIALS.T / DENOMINATOR
        live = np.take_along_axis(coefficients[:, None], cell[..., None] + np.arange(LIVE), axis=2)
        return np.asarray((splines * live).sum(axis=2))


@dataclass(frozen=True, eq=False)
class PairSpline(Spline):
    """A step is a pair (x, y). It emits coefficients . phi(x), and then G += phi(x) phi(x)^T and b += phi(x) y."""

    @property
    def identity(self) -> Mapping[str, Array]:
        return {"low": np.array(self.low), "span": np.array(self.span), "cells": np.array(self.cells)}

    def step(self, state: State, signals: Signals) -> State:
        x, y = np.hsplit(signals[self.source], 2)
        x, learning = np.clip(x - self.low, 0, self.span), state[FREEZE] == 0
        cell = np.minimum(x // self.spacing, self.cells - 1)
        inside = learning & (np.arange(self.cells) == cell)
        after = self.fitted(
            state, inside[..., None] * (x / self.spacing - cell)[..., None] ** np.arange(POWERS), y, learning
        )
        return after | {
            OUT: after["coefficients"] if self.emits_coefficients else self.values(state["coefficients"], x)
        }

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise_pairs(self.name, self.size, self, formats[self.source])

    def __str__(self) -> str:
        return (
            f"{self.name}: spline of pairs from {self.source}; {self.cells} cells over {self.span:g} from {self.low:g}"
        )


@dataclass(frozen=True, eq=False)
class TraceSpline(Spline):
    """A step is an event (gap, jump, teacher). Over the gap before it the trace decays, and the last teacher y holds:

    x(s) = x exp(-s / tau);  G += integral of phi(x) phi(x)^T ds;  b += integral of phi(x) y ds

    Then x += jump, and the output is coefficients . phi(x).
    """

    @property
    def identity(self) -> Mapping[str, Array]:
        return {"tau": np.array(self.tau), "span": np.array(self.span), "cells": np.array(self.cells)}

    def initial(self, batch: int) -> State:
        return super().initial(batch) | {name: np.zeros((batch, 1)) for name in ("trace", "teacher", "held")}

    def step(self, state: State, signals: Signals) -> State:
        gap, jump, teacher = np.hsplit(signals[self.source], 3)
        gap, jump = np.maximum(gap, 0), np.maximum(jump, 0)
        learning = (state["held"] != 0) & (state[FREEZE] == 0)
        times = self.tau * _moments(state["trace"] / self.spacing, learning * gap / self.tau, self.cells)
        after = self.fitted(state, times, state["teacher"], learning)
        trace = np.minimum(state["trace"] * np.exp(-gap / self.tau) + jump, self.span)
        return after | {
            OUT: after["coefficients"] if self.emits_coefficients else self.values(after["coefficients"], trace),
            "trace": trace,
            "teacher": teacher,
            "held": np.ones_like(trace),
        }

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise_trace(self.name, self.size, self, formats[self.source])

    def __str__(self) -> str:
        return (
            f"{self.name}: spline of a trace from {self.source}; tau {self.tau:g}, {self.cells} cells to {self.span:g}"
        )


def _moments(start: Floats, gap: Floats, cells: int) -> Floats:
    """The integrals of u^k dt, [batch, cells, POWERS], with the trace in cells and time in units of tau."""
    knots, powers = np.arange(cells), np.arange(POWERS)
    top, bottom = np.clip(start - knots, 0, 1), np.clip(start * np.exp(-gap) - knots, 0, 1)
    moments = np.empty((len(start), cells, POWERS))

    # dt = -du / (u + knot), which in cell 0 cancels against a power of u.
    moments[:, 0, :1] = np.maximum(gap - np.log(np.maximum(start, 1)), 0)
    moments[:, 0, 1:] = (top[:, :1] ** powers[1:] - bottom[:, :1] ** powers[1:]) / powers[1:]

    half = (top - bottom)[:, 1:, None] / 2
    u = bottom[:, 1:, None] + half * (NODES + 1)
    terms = half * WEIGHTS / (u + knots[1:, None])
    for power in powers:
        moments[:, 1:, power] = terms.sum(axis=2)
        terms = terms * u
    return moments

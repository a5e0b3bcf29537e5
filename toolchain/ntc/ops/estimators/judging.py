"""Applies `holding` to each instance of a ridge regression, in float or in integers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Array, State
from ntc.ops.estimators.holding import DETERMINED, judged
from ntc.ops.estimators.real import Number, RealStruct


class Case(NamedTuple):
    """As `judged` takes them."""

    moments: list[Number]
    sample: list[Number]
    law: list[Number]
    share: Number


def judged_in_turn(
    state: State,
    records: RealStruct,
    settled: Array,
    period: int,
    case: Callable[[int], Case],
    stored: Callable[[Number], float] = float,
) -> State:
    """The records and the verdicts after a step. An instance that has settled, [batch, 1], is judged once a period.

    Its coefficients are among them, since one that is held may go back to an earlier value. `stored` makes that a code.
    """
    due = settled & (state["wait"] == 0)
    new = {name: state[name].copy() for name in (*records.variables, "coefficients", "held", DETERMINED)}
    if due.any():
        instances = records.read(state)
        for row in np.flatnonzero(due).tolist():
            verdict = judged(instances[row].each, *case(row), steps=period)
            instances[row].each = verdict.records
            new["held"][row, : len(verdict.held)], new[DETERMINED][row] = verdict.held, verdict.determined
            for j in np.flatnonzero(verdict.held):
                new["coefficients"][row, j] = stored(verdict.law[j])
        new |= {name: np.where(due, values, state[name]) for name, values in records.written(instances).items()}
    return new | {"wait": np.where(due, period - 1, np.maximum(state["wait"] - 1, 0))}

"""Predicts, without running it, how far a plan will stray from the chain that the user asked for."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ntc.ir.arrays import Floats, Ints
from ntc.ops.consolidation.chain import Chain
from ntc.ops.consolidation.plan import EXACT, Plan, is_due

HORIZON = 1792  # steps from rest: the middle of the last 512 of 2048, over which distortion is measured
CYCLE = 2048  # ticks; every period divides it
PHASES = 8  # of the schedule, from which the response is followed
OLD_AGES = 60
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 128) for k in range(128)])


@dataclass(frozen=True)
class Prediction:
    """Distortion is the RMS error of the weight under updates of random sign, as a share of the weight's RMS."""

    distortion: float  # at HORIZON
    lasting_distortion: float  # once the slowest variable has settled
    impulse_error: float  # the worst relative error of the mean response, up to the slowest time constant


def predict(plan: Plan, wanted: Chain) -> Prediction:
    cycles = np.unique(np.geomspace(1, max(wanted.lifetime / CYCLE, 1), OLD_AGES).astype(np.int64))
    ages = np.concatenate([np.arange(CYCLE), CYCLE * cycles])
    ideal = wanted.response(ages)
    with np.errstate(all="ignore"):  # a schedule may be unstable, and is then as bad as can be
        actual = plan.chain.response(ages)[None] if plan.fast == EXACT else _scheduled_response(plan, cycles)
    errors = actual - ideal
    if not (abs(errors) < 1).all():
        return Prediction(math.inf, math.inf, math.inf)

    def distortion(horizon: float) -> float:
        spans = np.diff(ages, prepend=-1) * (ages < horizon)
        mismatch = math.sqrt(np.mean(errors**2 @ spans) / (ideal**2 @ spans))
        return math.hypot(mismatch, rounding_error(plan, horizon))

    alive = ages <= max(wanted.lifetime, 1)
    return Prediction(distortion(HORIZON), distortion(math.inf), float(abs(errors[:, alive] / ideal[alive]).max()))


def rounding_error(plan: Plan, horizon: float = math.inf) -> float:
    """Rounding adds white noise to each variable. That noise enlarges the changes to be rounded, so iterate."""
    chain, dynamics, steps, periods = plan.chain, plan.dynamics, plan.steps, plan.periods
    signal = chain.covariance(plan.modal, np.outer(dynamics.feed, dynamics.feed), horizon)
    noise = np.zeros_like(signal)
    for _ in range(6):
        spreads = np.sqrt(abs(dynamics.change @ (signal + noise) @ dynamics.change.T).diagonal())
        kicks = _rounding_variance(dynamics.feed / steps, spreads / steps) * steps**2 / periods
        noise = chain.covariance(plan.modal, np.diag(kicks), horizon)
    return math.sqrt((dynamics.view @ noise @ dynamics.view) / (dynamics.view @ signal @ dynamics.view))


def _rounding_variance(means: Floats, spreads: Floats) -> Floats:
    """The mean of f (1 - f), where f is the fraction of a normal change, in codes. A wide one has any fraction."""
    fractions = (means[:, None] + spreads[:, None] * NORMAL_QUANTILES) % 1
    return np.where(spreads < 0.5, np.mean(fractions * (1 - fractions), axis=1), 1 / 6)


def _scheduled_response(plan: Plan, cycles: Ints) -> Floats:
    """[phases, ages], for the ages below CYCLE and then for these multiples of it."""
    identity, change, periods = np.eye(len(plan.chain)), plan.dynamics.change, plan.periods
    due = is_due(periods, np.arange(CYCLE)[:, None]) & (periods > 1)
    ticks = (identity + change * (periods == 1)[:, None]) @ (identity + change * due[:, :, None])
    phases = np.arange(PHASES) * (CYCLE // PHASES + 37)  # they differ in the clock's low bits, and in its high ones
    young, passage = np.empty((PHASES, CYCLE)), np.tile(identity, (PHASES, 1, 1))
    for age in range(CYCLE):
        young[:, age] = passage[:, 0, 0]
        passage = ticks[(phases + age) % CYCLE] @ passage
    return np.column_stack([young, *(np.linalg.matrix_power(passage, int(n))[:, 0, 0] for n in cycles)])

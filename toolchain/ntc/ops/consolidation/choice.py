"""Chooses what net.yaml leaves to the compiler: the schedule and, for `realization: auto`, the chain and its bits."""

import itertools
import math
from dataclasses import replace

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ops.consolidation.chain import Chain
from ntc.ops.consolidation.plan import Plan
from ntc.ops.consolidation.prediction import predict, rounding_error

STATES_MIN, STATES_MAX = 2, 12
BITS_MIN, BITS_MAX = 4, 16
DISTORTION_ALLOWANCE = 1.02  # a faster schedule may multiply the distortion by this,
IMPULSE_ALLOWANCE = 0.03  # and add this to the error of the impulse response
FITTED_AGES = 80
FITTED_DIGITS = 3  # few enough to pin in one line, and to hide how one machine's arithmetic differs from another's


def scheduled(exact: Plan, wanted: Chain, *, whatever_the_distortion: bool = False) -> Plan:
    """The plan on the fastest schedule that costs next to nothing, or else as it is."""
    best = predict(exact, wanted)
    for fast in range(1, len(exact.chain) + 1):
        plan = replace(exact, fast=fast)
        predicted = predict(plan, wanted)
        quiet = whatever_the_distortion or predicted.distortion <= DISTORTION_ALLOWANCE * best.distortion
        if quiet and predicted.impulse_error <= best.impulse_error + IMPULSE_ALLOWANCE:
            return plan
    return exact


def within_budget(wanted: Chain, budget: int, deviations: float) -> Plan:
    """A shorter chain has more bits for each variable, and follows the power law less closely. Both errors count."""
    best, least = None, math.inf
    for states in range(STATES_MIN, min(len(wanted), budget // BITS_MIN) + 1):
        plan = _allocated(wanted if states == len(wanted) else refitted(wanted, states), budget, deviations)
        predicted = predict(plan, wanted)
        error = math.hypot(predicted.lasting_distortion, predicted.impulse_error)
        if best is None or error < least:
            best, least = plan, error
        if rounding_error(plan) > least:
            break  # a longer chain rounds more still
    assert best is not None
    return best


def refitted(wanted: Chain, states: int) -> Chain:
    """Least squares on the logarithm of the impulse response, at ages spread evenly in their logarithm."""
    from scipy.optimize import least_squares

    ages = np.geomspace(1, max(wanted.lifetime, 2), FITTED_AGES)
    target = np.log(wanted.response(ages))

    def chain(logarithms: Floats) -> Chain:
        values = np.exp(np.append(0, logarithms))
        return Chain(values[:states], values[states:])

    def misfit(logarithms: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(np.clip(np.log(chain(logarithms).response(ages)) - target, -100, 100))

    # Start from the long chain cut into equal runs, each merged into one variable.
    def merged(values: Floats) -> Floats:
        ends = np.interp(np.linspace(0, len(wanted) - 1, states), np.arange(len(wanted)), np.log(np.cumsum(values)))
        return np.asarray(np.diff(np.exp(ends), prepend=0) + 1e-9 * values[0])

    unit = wanted.capacitances[0]
    start = np.log(np.append(merged(wanted.capacitances / unit)[1:], 1 / merged(unit / wanted.conductances)))
    fitted = chain(least_squares(misfit, start, bounds=(start - 5, start + 5), max_nfev=100).x)
    return Chain(_shortened(fitted.capacitances), _shortened(fitted.conductances))


def _shortened(values: Floats) -> Floats:
    return np.array([float(f"{value:.{FITTED_DIGITS}g}") for value in values])


def _allocated(chain: Chain, budget: int, deviations: float) -> Plan:
    """From an even split, moves one bit at a time for as long as that helps."""
    states = len(chain)
    share, spare = divmod(min(budget, BITS_MAX * states), states)
    plan = Plan(chain, tuple(share + (k < spare) for k in range(states)), deviations)
    while True:
        moves = [
            replace(plan, bits=tuple(bits - (k == giver) + (k == taker) for k, bits in enumerate(plan.bits)))
            for giver, taker in itertools.permutations(range(states), 2)
            if plan.bits[giver] > BITS_MIN and plan.bits[taker] < BITS_MAX
        ]
        best = min([plan, *moves], key=rounding_error)
        if rounding_error(best) > 0.999 * rounding_error(plan):
            return plan
        plan = best

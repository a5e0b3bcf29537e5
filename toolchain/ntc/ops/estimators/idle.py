"""Tells when a regression's samples have nothing to teach. The C twin is `estimators/idle.c.j2`.

Constant inputs and noise would replace a law within a few memories. Stillness alone is no safe test, since a spike or a
start-up transient makes all later samples look still. So a sample is idle only if the law was good, still fits, and
what movement is left of its prediction has nothing to do with the target's.
"""

from types import SimpleNamespace

import numpy as np

from ntc.ir.arrays import Array, State
from ntc.ops.estimators.real import Member, Number, RealKernel, RealStruct, inverse, like, toward

C = SimpleNamespace(
    one=1,
    quicker=16,  # times, that recent averages forget than the moments
    slower=1 / 16,  # and the usual ones than they; also the most that recent ones forget in a step
    quiet=1 / 16,  # of the usual movement. This and the rest compare squares.
    margin=4,  # of the usual movement over the usual error, and of that over a recent error
    fading=1 / 64,  # of the recent movement: a deviation below it is the tail of an old move
    rounding=2**-32,  # of a prediction
    agreed=1 / 4,
    creep=1 / 4,  # of the usual error in a memory, while errors beyond it are learned from
)
WATCH = RealStruct(
    "watch",
    {
        "prediction": Member("its recent mean"),
        "target": Member("likewise"),
        "movement": Member("the prediction's recent variance"),
        "error": Member("the recent mean square"),
        "agreement": Member("while quiet: the mean sign of the product of the two deviations"),
        "weight": Member("of the samples in the next two, which rises to 1"),
        "usual_movement": Member("over the samples that were learned from"),
        "usual_error": Member("likewise"),
    },
    added=True,
)
IDLE = RealKernel("idle", "estimators/idle.c.j2", (WATCH,), C)


def watched(
    state: State, predictions: list[Number], targets: list[Number], rate: Number, chosen: Array
) -> tuple[State, Array]:
    """The state after the chosen instances have seen a sample, and which found it idle. Both are [batch, 1].

    The numbers are floats, or all `Real`. `rate` is the newest sample's share of the moments.
    """
    watches, idle = WATCH.read(state), np.zeros_like(chosen)
    for row in np.flatnonzero(chosen):
        idle[row] = _is_idle(watches[row], predictions[row], targets[row], rate)
    return state | {name: np.where(chosen, new, state[name]) for name, new in WATCH.written(watches).items()}, idle


def _is_idle(watch: SimpleNamespace, prediction: Number, target: Number, rate: Number) -> bool:
    if not watch.weight > 0:
        watch.prediction, watch.target = prediction, target
    quick = min(rate * C.quicker, like(rate, C.slower))
    slow = quick * C.slower
    predicted, seen, miss = prediction - watch.prediction, target - watch.target, target - prediction
    movement, error, rounding = predicted * predicted, miss * miss, prediction * prediction * C.rounding
    watch.prediction += predicted * quick
    watch.target += seen * quick
    watch.movement = toward(watch.movement, movement, quick)
    watch.error = toward(watch.error, error, quick)

    bearable = watch.usual_error * C.margin
    if watch.movement < watch.usual_movement * C.quiet and bearable < watch.usual_movement:
        product = predicted * seen
        sign = (product > 0) - (product < 0) if watch.movement * C.fading + rounding < movement else 0
        watch.agreement = toward(watch.agreement, like(rate, sign), slow)
        if watch.agreement * watch.agreement < C.agreed:
            if bearable + rounding < watch.error:
                # If these errors counted in full they would soon be usual, and the law would stop half way.
                watch.usual_error += watch.usual_error * slow * C.creep
                return False
            # Exact silence harms no law. It fades the moments, so that a signal of any size can then teach.
            return bool(prediction * prediction + target * target > 0)
    else:
        watch.agreement = like(rate, 0)

    watch.weight = toward(watch.weight, C.one, slow)
    share = slow * inverse(watch.weight)
    watch.usual_movement = toward(watch.usual_movement, movement, share)
    watch.usual_error = toward(watch.usual_error, error, share)
    return False

"""Keeps the coefficient of a regressor that rests while others move. The C twin is `estimators/resting.c.j2`.

What is left of such a regressor is noise, which would pull its coefficient to 0. So the coefficient is held. That is
not enough: the moments would fill with the noise, and the first solve after the rest would lose it. So they get a
stand-in, a square wave about the regressor's mean, and the target moves with it as the held coefficient says.
"""

from types import SimpleNamespace

import numpy as np

from ntc.ir.arrays import Array, State
from ntc.ops.estimators.real import Member, Number, RealKernel, RealStruct, inverse, like, toward

C = SimpleNamespace(
    one=1,
    quicker=16,  # times, that recent averages forget than the moments
    slower=1 / 16,  # and the usual ones than they; also the most that recent ones forget in a step
    known=1 / 8,  # the weight from which the recent and the usual movement can be compared
    quiet=1 / 3,  # of the usual movement
    spike=8,  # times the usual movement: no deviation counts for more, or all after a spike would look quiet
    fading=1 / 8,  # of the recent movement: a deviation below it is the tail of an old move
    rounding=2**-20,  # of a value
    agreed=1 / 8,  # squared
    wave=1 / 2,  # of the usual movement
)
REST = RealStruct(
    "rest",
    {
        "mean": Member("the regressor's recent one"),
        "movement": Member("the recent mean size of its deviation from that"),
        "weight": Member("of the samples in the next, which rises to 1"),
        "usual": Member("its movement while it did not rest"),
        "agreement": Member("while quiet: the mean sign of its deviation times what the others leave of the target"),
        "offset": Member("likewise of its value, where no intercept takes up a lasting error"),
        "phase": Member("of its stand-in, in steps"),
    },
)
RESTING = RealKernel("resting", "estimators/resting.c.j2", (REST,), C)


def rests_of(regressors: int) -> RealStruct:
    return RealStruct("rests", {"each": Member("a `REST` for each regressor", regressors * REST.count)}, added=True)


def rested(
    state: State,
    laws: list[list[Number]],
    values: list[list[Number]],
    misses: list[Number],
    rate: Number,
    chosen: Array,
) -> tuple[State, Array, list[list[Number]]]:
    """The state after the chosen instances have seen a sample, which regressors rest, and what to add to each.

    `values` are the regressors'. A law has a coefficient more if it has an intercept. A miss is the target less the
    prediction. The numbers are floats, or all `Real`.
    """
    count = len(values[0])
    struct, intercept = rests_of(count), len(laws[0]) > count
    instances, resting = struct.read(state), np.zeros((len(values), len(laws[0])), bool)
    shifts = [[like(rate, 0)] * count for _ in values]
    for row in np.flatnonzero(chosen):
        for j, value in enumerate(values[row]):
            own = slice(j * REST.count, (j + 1) * REST.count)
            rest = SimpleNamespace(**dict(zip(REST.members, instances[row].each[own], strict=True)))
            resting[row, j], shifts[row][j] = _rests(rest, j, value, laws[row][j], misses[row], rate, intercept)
            instances[row].each[own] = vars(rest).values()
    after = {name: np.where(chosen, new, state[name]) for name, new in struct.written(instances).items()}
    return state | after, resting, shifts


def _rests(
    rest: SimpleNamespace, place: int, value: Number, coefficient: Number, miss: Number, rate: Number, intercept: bool
) -> tuple[bool, Number]:
    zero, quick = like(rate, 0), min(rate * C.quicker, like(rate, C.slower))
    slow = quick * C.slower
    if not abs(value) + abs(miss) > 0:  # exact silence fades the moments, and so what was usual
        rest.weight = toward(rest.weight, zero, rate)
        return False, zero
    if not rest.weight > 0:
        rest.mean = value
    deviation = value - rest.mean
    size = abs(deviation)
    rest.mean += deviation * quick
    rest.movement = toward(rest.movement, size, quick)

    if rest.weight > C.known and rest.movement < rest.usual * C.quiet:
        moves, left = rest.movement * C.fading + abs(value) * C.rounding < size, miss + coefficient * deviation
        rest.agreement = toward(rest.agreement, _sign(deviation * left) if moves else zero, slow)
        rest.offset = toward(rest.offset, zero if intercept else _sign(value * left), slow)
        if rest.agreement * rest.agreement < C.agreed:
            resting = size < rest.usual and rest.offset * rest.offset < C.agreed
            if not (resting and moves):  # an exact constant harms no moments; they fade, and any signal can then teach
                return resting, zero
            # Each place has its own period, so that the stand-ins of two regressors can be told apart.
            rest.phase = like(quick, -place) if rest.phase > place else rest.phase + C.one
            wave = rest.usual * C.wave
            return True, (wave if rest.phase > 0 else -wave) - deviation
    else:
        rest.agreement = rest.offset = zero

    rest.weight = toward(rest.weight, C.one, slow)
    counted = min(size, rest.usual * C.spike) if rest.usual > 0 else size
    rest.usual = toward(rest.usual, counted, slow * inverse(rest.weight))
    return False, zero


def _sign(number: Number) -> Number:
    return like(number, (number > 0) - (number < 0))

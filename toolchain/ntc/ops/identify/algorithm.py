"""A step of identification, in floats or in `Real` numbers. The C twin is `identify/algorithm.c.j2`.

With the drive I held from one sample to the next, du/dt = -a (u - offset) + b I is exactly

    u[t] - u[t-1] = -decay u[t-1] + gain I + constant,    decay = 1 - exp(-a dt)

where I is the drive of step t or of step t - 1. Every term passes through one exponential window, which keeps the
equation true. The window's rate follows `decay`, and then the equation's error is the sensor's own noise: this is the
refined instrumental-variable method, which comes close to a fit of the simulated response. The instrument is the drive
through that window twice. It has the shape of the windowed value, and none of its noise.
"""

import math
from types import SimpleNamespace

import numpy as np

from ntc.ir.arrays import State
from ntc.ir.learner import FREEZE
from ntc.ops.estimators.real import Member, Number, RealStruct, inverse, like, toward
from ntc.ops.estimators.triangles import at, triangle

LAST_DRIVE, DRIVE, INSTRUMENT, VALUE, CHANGE = CHANNELS = range(5)  # the value is that of step t - 1
HALVINGS_MAX = 10  # of the plant's state in one step; a faster plant reads as that fast
SERIES = tuple(1 / ((2 * k + 1) * 4**k) for k in reversed(range(7)))  # of 2 atanh(y / 2) / y, in y^2

C = SimpleNamespace(
    one=1,
    half=0.5,
    log_of_two=math.log(2),
    first_window=1024,  # steps; the window is no longer than this and the samples learned from
    window_rate_max=0.6,
    window_follows=1 / 16,  # the share of its way to `decay` that its rate goes in a step
    window_grows=1 / 8,  # steps in a step, while `decay` is unknown
    movement_rate_max=1 / 32,
    still=1 / 256,  # of the drive's usual movement, in squares
    window_memory=1 / 16,  # the memory is at least so many windows, inverted
    patient=1 / 8,  # on the rate of forgetting, while noise leaves `decay` imprecise
    spare_samples=8,
    rounding=2**-24,  # of a moment: less than this is not told from 0
    few_windows=8,
    little_noise=8,
    persistent_max=16,  # what errors that persist from step to step may multiply a variance by
    significant=3**2,  # an estimate over its standard error, squared, as are the next two
    determined=8**2,
    precise=32**2,
    surprise=4**2,  # an error over the usual one, squared
    surprises_max=16,
    steady=32,  # samples
    lasting_growth=-32,  # time constants of an unstable plant
    decay_min=-0.5,
    decay_max=1 - 2**-HALVINGS_MAX,
)

LAW = RealStruct(
    "law",
    {
        "a": Member("per step"),
        "b": Member("per step"),
        "offset": Member("where the value rests with no drive"),
        "steady": Member("samples on end for which the estimate was narrow, up to what counts as determined"),
        "decay": Member("the share of its way to rest that the plant goes in a step"),
        "gain": Member("what a unit of drive adds in a step"),
        "at_once": Member("1 if a drive acts on the value of its own step, and 0 if on the next"),
        "noisy": Member("1 if errors are noise, and leave decay less sure than 3%"),
        "value_origin": Member("the first sample, from which all others are measured"),
        "drive_origin": Member("likewise"),
        "window_rate": Member("per step"),
        "determined_rate": Member("of the window, when the law was last determined"),
        "longest_window": Member("in steps"),
        "count": Member("of the samples that the moments remember"),
        "weight": Member("their total weight"),
        "usual_movement": Member("of the drive, squared"),
        "misfit": Member("the variance of the equation's error"),
        "noise": Member("the part of it that is new in each step"),
        "means": Member("of the windows", len(CHANNELS)),
        "moments": Member("their covariances: a lower triangle, by rows", triangle(len(CHANNELS))),
    },
)
RECENT = RealStruct(
    "recent",
    {
        "value": Member("of the last step"),
        "drive": Member("likewise"),
        "error": Member("likewise"),
        "length": Member("of the window, in steps; it grows from 0"),
        "movement": Member("of the drive, squared"),
        "surprises": Member("steps on end with an error far above the usual"),
        "windows": Member("the last drive, this one, the instrument, the last value, its change", len(CHANNELS)),
    },
)


def is_determined(law: SimpleNamespace) -> bool:
    return not law.steady < C.steady


def advance(state: State, samples: list[list[Number]], forgetting: Number) -> tuple[State, list[SimpleNamespace]]:
    """The state after a value and a drive for each instance, and each one's law."""
    laws, recents = LAW.read(state), RECENT.read(state)
    for law, recent, (value, drive), started, frozen in zip(
        laws, recents, samples, state["started"].ravel(), state[FREEZE].ravel(), strict=True
    ):
        if started:
            _step(law, recent, value, drive, forgetting, frozen)
        else:
            _start(law, recent, value, drive, frozen)
    learned = {name: np.where(state[FREEZE], state[name], new) for name, new in LAW.written(laws).items()}
    return state | learned | RECENT.written(recents) | {"started": np.ones_like(state["started"])}, laws


def _start(law: SimpleNamespace, recent: SimpleNamespace, value: Number, drive: Number, frozen: bool) -> None:
    """The first step after init or clear."""
    if not (frozen or law.count > 0):
        law.value_origin, law.drive_origin = value, drive
    recent.value, recent.drive = value - law.value_origin, drive - law.drive_origin


def _step(
    law: SimpleNamespace, recent: SimpleNamespace, value: Number, drive: Number, forgetting: Number, frozen: bool
) -> None:
    value, drive = value - law.value_origin, drive - law.drive_origin
    rate = max(law.window_rate, inverse(law.count + C.first_window))
    recent.length = (C.one - rate) * recent.length + C.one
    share, windows = inverse(recent.length), recent.windows
    windows[LAST_DRIVE] = toward(windows[LAST_DRIVE], recent.drive, share)
    windows[DRIVE] = toward(windows[DRIVE], drive, share)
    windows[INSTRUMENT] = toward(windows[INSTRUMENT], windows[LAST_DRIVE], share)
    windows[VALUE] = toward(windows[VALUE], recent.value, share)
    windows[CHANGE] = toward(windows[CHANGE], value - recent.value, share)
    recent.value, recent.drive = value, drive

    lead = windows[DRIVE] - windows[INSTRUMENT]
    movement = lead * lead
    recent.movement = toward(recent.movement, movement, min(share, C.movement_rate_max))
    deviations = [window - mean for window, mean in zip(windows, law.means, strict=True)]
    acting = deviations[DRIVE if law.at_once > 0 else LAST_DRIVE]
    error = deviations[CHANGE] + law.decay * deviations[VALUE] - law.gain * acting
    jump, recent.error = error - recent.error, error

    # A drive that moves far less than it did still teaches, if its effect stands out from the equation's error.
    moving = (
        law.usual_movement * C.still < recent.movement or law.misfit < law.gain * law.gain * recent.movement * C.half
    )
    if frozen or not moving:
        return
    surprised = law.count * rate > C.few_windows and law.misfit * C.surprise < error * error
    recent.surprises = recent.surprises + C.one if surprised else like(rate, 0)
    if is_determined(law):
        law.determined_rate = rate
    # Either shows that the plant has changed. A mixture of two looks like a slow one, whose long memory would keep it.
    if recent.surprises > C.surprises_max or rate < law.determined_rate * C.half:
        law.weight = law.count = law.determined_rate = like(rate, 0)
    share = _add_sample(law, deviations, recent.length, rate, forgetting)
    law.noise = toward(law.noise, jump * jump * C.half, share)
    law.usual_movement = toward(law.usual_movement, movement, inverse(law.count))
    if _fit(law, recent.length, rate):
        law.window_rate = toward(rate, min(max(law.decay, -law.decay), C.window_rate_max), C.window_follows)
    else:
        law.window_rate = rate - rate * rate * C.window_grows


def _add_sample(
    law: SimpleNamespace, deviations: list[Number], length: Number, rate: Number, forgetting: Number
) -> Number:
    """Returns the sample's share of the moments.

    A window's noise falls with its length, so a sample weighs the square of that. Weights do not fall when the window
    shortens: what was gathered with a window that was too long would outweigh the rest.
    """
    kept = C.one - min(forgetting * C.patient if law.noisy > 0 else forgetting, rate * C.window_memory)
    law.longest_window = max(law.longest_window, length)
    root = min(length * max(law.longest_window * rate, C.one), law.longest_window)
    law.weight = law.weight * kept + root * root
    law.count = law.count * kept + C.one
    share = root * root * inverse(law.weight)
    rest = C.one - share
    for row in CHANNELS:
        move = deviations[row] * share
        law.means[row] += move
        for column in range(row + 1):
            law.moments[at(row, column)] = (law.moments[at(row, column)] + move * deviations[column]) * rest
    return share


def _variance_beside(moments: list[Number], channel: int, drive: int) -> Number:
    """What the drive does not explain of a channel."""
    shared = moments[at(channel, drive)]
    return moments[at(channel, channel)] - shared * shared * inverse(moments[at(drive, drive)])


def _explained_with(moments: list[Number], drive: int, instrument: int, rate: Number) -> Number:
    """How much of the value a plant near the window's rate explains, if this channel drives it."""
    by_drive, by_instrument = (moments[at(CHANGE, j)] + rate * moments[at(VALUE, j)] for j in (drive, instrument))
    factor = by_drive * inverse(moments[at(drive, drive)])
    rest = by_instrument - factor * moments[at(instrument, drive)]
    return factor * by_drive + rest * rest * inverse(_variance_beside(moments, instrument, drive))


def _fit(law: SimpleNamespace, length: Number, rate: Number) -> bool:
    """Takes the estimate if the drive's effect is significant. Returns whether `decay` is significant too."""
    m = list(law.moments)
    # Over a few time constants the instrument is weak. If noise is slight, the value itself then serves better.
    early = law.count * rate < C.few_windows
    slight_noise = early and law.noise * length * C.little_noise < _variance_beside(m, VALUE, LAST_DRIVE)
    instrument = VALUE if slight_noise else INSTRUMENT
    at_once = _explained_with(m, LAST_DRIVE, instrument, rate) < _explained_with(m, DRIVE, instrument, rate)
    drive = DRIVE if at_once else LAST_DRIVE
    over_drive = inverse(m[at(drive, drive)])
    for row in CHANNELS[INSTRUMENT:]:  # leaves what the drive does not explain
        factor = m[at(row, drive)] * over_drive
        for column in range(INSTRUMENT, row + 1):
            m[at(row, column)] -= factor * m[at(column, drive)]
    steady = law.steady
    law.steady = like(rate, 0)
    told_apart = m[at(INSTRUMENT, INSTRUMENT)] > law.moments[at(INSTRUMENT, INSTRUMENT)] * C.rounding
    if not (law.count > C.spare_samples and over_drive > 0 and told_apart):
        return False

    slope = m[at(VALUE, instrument)] * inverse(m[at(instrument, instrument)])
    explained, covariance = slope * m[at(VALUE, instrument)], slope * m[at(CHANGE, instrument)]
    over_explained = inverse(explained)
    decay = -(covariance * over_explained)
    gain = (m[at(CHANGE, drive)] + decay * m[at(VALUE, drive)]) * over_drive
    misfit = m[at(CHANGE, CHANGE)] + decay * (m[at(CHANGE, VALUE)] + m[at(CHANGE, VALUE)] + decay * m[at(VALUE, VALUE)])
    law.misfit = max(misfit, law.moments[at(CHANGE, CHANGE)] * C.rounding)

    over_count, coupling = inverse(law.count - C.spare_samples), m[at(VALUE, drive)] * over_drive
    square = decay * decay
    imprecise = square * explained < law.noise * over_count * C.precise
    law.noisy = like(rate, imprecise and law.misfit * C.half < law.noise)
    decay_variance = law.misfit * over_count * over_explained
    gain_variance = law.misfit * over_count * over_drive + decay_variance * coupling * coupling
    if not (explained > 0 and gain_variance * C.significant < gain * gain):
        return False
    _take(law, min(max(decay, like(rate, C.decay_min)), like(rate, C.decay_max)), gain, drive)

    # Errors that persist count as fewer. So does the first sample's noise, which stays for a window's length.
    persistent = min(max(law.misfit * inverse(law.noise * C.half) - C.one, C.one), C.persistent_max)
    margin = (law.noise * inverse(law.misfit) * length * length * over_count + persistent) * C.determined
    settling = law.a * (C.one - law.decay)  # the relative error of a is the error of decay over this
    narrow = decay_variance * margin < settling * settling and gain_variance * margin < gain * gain
    settled = law.count * decay > C.one and rate * C.half < decay and min(decay, C.window_rate_max) * C.half < rate
    if narrow and settled and decay < C.decay_max:
        law.steady = min(steady + C.one, like(rate, C.steady))
    # Through a window that is far too long, the instrument gives the size of a fast plant's decay, but not its sign.
    # A second lag also makes the first samples of a response look unstable, but not for long.
    return bool((decay > 0 or law.count * decay < C.lasting_growth) and decay_variance * C.significant < square)


def _take(law: SimpleNamespace, decay: Number, gain: Number, drive: int) -> None:
    law.at_once = like(decay, drive == DRIVE)
    law.decay, law.gain, over = decay, gain, inverse(decay)
    law.a = _minus_log_of_one_less(decay)
    law.b = gain * law.a * over
    undriven = law.means[CHANGE] - gain * (law.drive_origin + law.means[drive])
    law.offset = law.value_origin + law.means[VALUE] + undriven * over


def _minus_log_of_one_less(x: Number) -> Number:
    """-ln(1 - x) = 2 atanh(x / (2 - x)), to a part in 10^7."""
    total = like(x, 0)
    for _ in range(HALVINGS_MAX):
        if x > C.half:
            x, total = x + x - C.one, total + C.log_of_two
    y = x * inverse(C.one - x * C.half)  # twice the argument of atanh
    square, series = y * y, like(x, 0)
    for coefficient in SERIES:
        series = series * square + coefficient
    return total + y * series

"""Decides which coefficients of a regression the recent data can still teach. The C twin is `estimators/holding.c.j2`.

Moments forget. When a regressor rests, or moves only together with others, what is left of its own movement is noise,
and noise in a regressor pulls its coefficient to 0. So a coefficient is held while its regressor's own movement is well
below what it was learned from, unless the data shows what noise cannot cause:

- Noise does not go with the target. A movement that does is a signal, however small.
- Noise adds no more to the law's error at rest than it did in motion.

To the moments, a level that a regressor rests at is movement too, and its noise would keep the coefficient wandering.
So a coefficient is also held while its regressor's swing, about its recent level, has faded and the law still fits.

While no law fits as well as the last one did, the moments mix two laws, or hold a fault such as a stuck sensor. The
coefficients follow them, but one that is then held goes back to its value before.

Nothing is compared with a fixed level of noise, so a regressor that was always faint is learned like any other.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace

from ntc.ops.estimators.factors import factor, solved
from ntc.ops.estimators.real import Member, Number, RealKernel, RealStruct, like, toward
from ntc.ops.estimators.triangles import at

DETERMINED = "determined"
C = SimpleNamespace(
    quicker=4,  # times, that the recent movement forgets than the moments
    quick_max=1 / 16,
    rises=1 / 2,  # likewise, the usual movement
    falls=1 / 16,
    kept_pace=2,  # and the kept coefficient
    half=1 / 2,
    leeway=2,  # of the recent movement, which scatters more than the moments. This and the rest compare mean squares.
    fallen=1 / 3,  # of the usual movement
    faded=1 / 16,  # likewise
    usual_min=1 / 4,  # of the present movement
    outlier=16,  # times the law's error
    unfollowed=1 / 4,  # of a glitch's error, that is left without its regressor
    stands_out=2,  # times the least error that any law has
    plain=8,  # likewise
    margin=4,  # over that
    misfit=4,  # times the usual error
    patience=2,  # memories
    tangled=16,  # a regressor's whole movement over its own
    precise=8**2,  # the target over the standard error of a regressor's part in it, squared
)
RECORD = RealStruct(
    "record",
    {
        "recent": Member("the regressor's own movement in the last quarter of a memory"),
        "usual": Member("its own movement while the coefficient was learned"),
        "noise": Member("the law's error then"),
        "kept": Member("the coefficient's mean over the last half of a memory in which the law fitted"),
        "waited": Member("memories for which the movement has lasted since then"),
        "level": Member("the regressor's mean in the last quarter of a memory"),
        "swing": Member("its variance in that time"),
        "usual_swing": Member("the same while the coefficient was learned"),
    },
)


@dataclass(frozen=True)
class Verdict:
    records: list[Number]
    held: list[bool]
    law: list[Number]  # the best with those held
    determined: bool  # whether the moments alone settle every coefficient


@dataclass(frozen=True, eq=False)
class Judge(RealKernel):
    @property
    def channels(self) -> int:
        return self.loop_max + 1


JUDGE = Judge("judge", "estimators/holding.c.j2", (RECORD,), C)


def records_of(coefficients: int) -> RealStruct:
    return RealStruct("records", {"each": Member("a `RECORD` each", coefficients * RECORD.count)}, added=True)


def rounding_noise(rate: float) -> int:
    """In codes: well above what rounding leaves in moments of this rate. It is added to their diagonal."""
    return math.ceil(4 / math.sqrt(rate))


@dataclass
class _Fit:
    """What the moments say of the whole law. Errors and movements are mean squares."""

    least: Number  # the error of the best law
    error: Number  # of the present one
    bar: Number  # what a regressor must explain to stand out from that and from chance
    share: Number  # of the memory, since the last judgement
    guarded: bool  # whether the kept law explained anything
    tangled: bool = False  # whether a later coefficient is held because its regressor moves with others


def judged(
    stored: list[Number], moments: list[Number], sample: list[Number], law: list[Number], share: Number, steps: int = 1
) -> Verdict:
    """Moves each coefficient's `RECORD` on by so many steps. The numbers are floats, or all `Real`.

    `moments` is the lower triangle of the regressors and the target, with the ridge, and is overwritten. `sample` is
    their newest values, which have this `share` in it.
    """
    size, wholes, own_sample = len(law), [moments[at(j, j)] for j in range(len(sample))], list(sample)
    records = [RECORD.named(stored[k : k + RECORD.count]) for k in range(0, len(stored), RECORD.count)]
    factor(moments, own_sample)
    least = max(moments[at(size, size)], like(share, 0))
    guarded = any(record.noise * C.stands_out < record.kept * record.kept * record.usual for record in records)
    fit = _Fit(least, least, least * max(share * C.precise, like(share, C.stands_out)), share * steps, guarded)
    best, changes, miss = list(law), list(law), sample[size]
    for j in reversed(range(size)):
        best[j], changes[j] = solved(moments, best, j), solved(moments, law, j) - law[j]
        fit.error += changes[j] * changes[j] * moments[at(j, j)]
        miss -= law[j] * sample[j]

    # One wild sample must not make all later ones look still. If the target ignored it, it is no movement at all.
    square = miss * miss
    outlier = (fit.error - square * share) * C.outlier < square
    lefts = (miss + law[j] * own_sample[j] for j in range(size))
    glitch = outlier and any(left * left < square * C.unfollowed for left in lefts)
    quick = max(min(share * C.quicker, like(share, C.quick_max)), share) * steps

    held, determined = [False] * size, True
    for j in reversed(range(size)):
        record, own = records[j], moments[at(j, j)]
        if not record.usual > 0:
            record.recent, record.level = own, sample[j]
        elif not glitch:
            moved = toward(record.recent, min(own_sample[j] * own_sample[j], sample[j] * sample[j]), quick)
            record.recent = min(moved, max(record.recent, record.usual * C.half)) if outlier else moved
            deviation = sample[j] - record.level
            record.level += deviation * quick
            record.swing = toward(record.swing, deviation * deviation, quick)
        held[j], trusted = _holds(record, fit, own, law[j], best[j], changes[j])
        faded = record.usual * C.faded
        best[j] = (record.kept if record.recent < faded else law[j]) if held[j] else solved(moments, best, j)

        # Even if all the error is noise in this regressor, or chance, it must move the coefficient little.
        known = least * wholes[j] * max(share * C.precise, like(share, C.plain)) < wholes[size] * own
        unconfirmed = held[j] and (own < faded or least < changes[j] * changes[j] * own * C.plain)
        determined = determined and known and trusted and not unconfirmed
        fit.tangled = fit.tangled or (held[j] and own * C.tangled < wholes[j])
    return Verdict([number for record in records for number in vars(record).values()], held, best, determined)


def _rests(record: SimpleNamespace, fit: _Fit, best: Number) -> bool:
    """Whether the regressor's swing has faded, by more than the law's error has, to what could be noise."""
    return bool(
        record.swing < record.usual_swing * C.faded
        and record.swing * record.noise < record.usual_swing * fit.error
        and best * best * record.swing < fit.least * C.plain
    )


def _holds(
    record: SimpleNamespace, fit: _Fit, own: Number, present: Number, best: Number, change: Number
) -> tuple[bool, bool]:
    """Whether a coefficient is held, and whether the moments are trusted with its record."""
    zero, lasting = like(own, 0), own < record.recent * C.leeway
    movement = own if lasting else record.recent * C.leeway
    still, fits = movement < record.usual * C.fallen, fit.error < record.noise * C.misfit
    if fit.guarded and fits and _rests(record, fit, best):
        record.waited = zero
        return True, not fit.tangled
    explained, gained = best * best * movement, change * change * movement
    if fit.guarded and (fit.tangled or not (fits or record.waited > C.patience)):
        if not fit.tangled:
            record.waited = record.waited + fit.share if lasting else max(record.waited - fit.share, zero)
        return still and (record.recent < record.usual * C.faded or explained * C.plain < fit.bar), False

    waited, afresh = record.waited > 0, not fits
    if fits:
        record.waited = zero
    if still:
        if change * present > 0:  # noise makes no coefficient larger
            gained *= C.plain
        refuted = fit.bar < gained and (fit.bar < explained or not fits)
        if refuted or record.usual * fit.error < movement * record.noise:  # or the error fell more than the movement
            afresh = True
        elif not fit.least * C.plain < explained:
            return True, True
    if afresh:
        record.usual, record.usual_swing, record.noise, record.waited = movement, record.swing, fit.error, zero
    # However slowly a signal fades, the usual movement does not follow it down into the noise.
    signal, plain = record.kept * record.kept * record.usual, record.noise * C.plain
    if record.usual < movement:
        record.usual = max(toward(record.usual, movement, fit.share * C.rises), movement * C.usual_min)
    elif not plain < signal < plain * C.margin:
        record.usual = toward(record.usual, movement, fit.share * C.falls)
    record.noise = toward(record.noise, fit.error, fit.share)
    pace = C.rises if record.usual_swing < record.swing else C.falls
    record.usual_swing = toward(record.usual_swing, record.swing, fit.share * pace)
    record.kept = present if afresh or waited else toward(record.kept, present, fit.share * C.kept_pace)
    return False, True

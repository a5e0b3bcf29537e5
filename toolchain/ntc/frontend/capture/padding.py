"""Zeros after the end of a signal. A model runs on for its latency, so the signal must be made to stop in time."""

from collections.abc import Iterable

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.marks import Marks
from ntc.frontend.capture.signals import FLOAT32_NOISE, Signal, Source, Tap
from ntc.frontend.capture.values import CUTOFF, NOTHING, Site, Trace, Value
from ntc.ir.arrays import Array

Slice = tuple[Signal, Array]
"""One step of a tensor, and its place in each sample; 0 for a constant."""


def with_zeros(slices: list[Slice], zeros: int, steps: int, site: Site, marks: Marks, trace: Trace) -> list[Slice]:
    """The zeros belong to the input's last step, as does all that a module computes after it."""
    last, places = slices[-1]
    if not last.terms:
        return slices + [(Signal.constant(0, last.size), places)] * zeros

    def at(step: int, places: Array) -> Array:
        return np.take(marks.places([step]), marks.sample(places))

    def cut_off(signal: Signal, places: Array) -> Slice:
        step = int(marks.step(places[0])) + late
        cut = trace.value(site, False, CUTOFF, signal.earlier(late), detail=after)
        assert isinstance(cut.source, Value)
        trace.runs[site].append((step, cut.source))
        return cut, at(step, places)

    # A signal that was shifted, and so lacks the input's last steps, is read as late as it stands.
    late = steps - 1 - int(marks.step(places[0]))
    after = sum(1 for signal, own in slices if signal.terms and own[0] == places[0]) - 1
    if late or not _stops(last, trace):
        slices = [cut_off(signal, own) if signal.terms else (signal, own) for signal, own in slices]
    nothing = (trace.value(site, False, NOTHING, last, detail=index) for index in range(zeros))
    return slices + [(signal, at(steps - 1, places)) for signal in nothing]


def _stops(signal: Signal, trace: Trace) -> bool:
    """Whether it is 0 from here on, once the input is."""
    if _is_nothing(signal.source):
        return True
    follows_input = not any(term.delay or isinstance(term.source, Value) for term in signal.terms)
    return follows_input and not signal.offset.any() and trace.padding != "all"


def require_followed_end(where: str, usual: Signal, endings: Iterable[tuple[int, Signal]], trace: Trace) -> None:
    """Refuses zeros that `with_zeros` did not place. A run's numbers show them only if its last steps are lively.

    `usual` is a signal at the input's last step, and `endings` has the same signal so many steps later.
    """
    pending = [(where, usual, later, late, 0) for late, later in endings if trace.padding != "ignored"]
    done: set[tuple[Source, int]] = set()
    while pending:
        where, usual, later, late, back = pending.pop()
        remaining, pairs, lacks = list(later.terms), [], False
        for term in usual.terms:
            found = next((own for own in remaining if own.maps == term.maps), None)
            if not _has_stopped(term, late, trace):
                lacks |= found is None
                pairs += [(term, found)] if found else []
            if found and ((term, found) in pairs[-1:] or _is_nothing(found.source)):
                remaining.remove(found)
        if not all(_is_nothing(term.source) for term in remaining):
            if back:  # `usual` is so many steps before the last, and may be one of the first, which lack terms
                continue
            raise NtcError(f"{where} reads more steps after the sample's end than before; sum over time before padding")
        if lacks or (abs(later.offset - usual.offset) > FLOAT32_NOISE * abs(usual.offset).max()).any():
            raise NtcError(
                f"{where} reads constants past the sample's end, where ntc's model would run on; put zeros there "
                "with `F.pad`, `torch.cat` or a convolution's `padding`, and not by an index or an `if`"
            )
        for (one, delay, _), (other, _, _) in pairs:
            if isinstance(one, Value) and isinstance(other, Value) and (other, late - delay) not in done:
                done.add((other, late - delay))
                if late > delay and (one.site, one.operator) == (other.site, other.operator):
                    operands = zip(one.operands, other.operands, strict=False)
                    pending += [(str(one.site), *own, late - delay, back + delay) for own in operands]


def _has_stopped(term: Tap, late: int, trace: Trace) -> bool:
    """Whether the model has 0 for it, so many steps after the input's end."""
    if not isinstance(source := term.source, Value):
        return late > term.delay and trace.padding != "all"
    return source.operator == CUTOFF and isinstance(source.detail, int) and late > term.delay + source.detail


def _is_nothing(source: Source | None) -> bool:
    return isinstance(source, Value) and source.operator == NOTHING

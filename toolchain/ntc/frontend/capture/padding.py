"""Zeros after the end of a signal. A model runs on for its latency, so the signal must be made to stop in time."""

import numpy as np

from ntc.frontend.capture.marks import Marks
from ntc.frontend.capture.signals import Signal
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
    if isinstance(signal.source, Value) and signal.source.operator == NOTHING:
        return True
    follows_input = not any(term.delay or isinstance(term.source, Value) for term in signal.terms)
    return follows_input and not signal.offset.any() and trace.padding != "all"

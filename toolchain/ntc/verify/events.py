"""Scores a detector against the events that really happened."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import OUT, Floats, Ints
from ntc.ir.program import Program
from ntc.ir.readable import round_gap
from ntc.ops.detector import VARIABLES, Detector, IntDetector, standing
from ntc.verify.detections import Detection

LEVELS = 20  # about so many are tried
HOUR = 3600


@dataclass(frozen=True, eq=False)
class Events:
    """One value for each, by sample and then by start. Times are seconds from the start of the sample."""

    samples: Ints
    starts: Floats
    ends: Floats
    labels: Ints
    answer_within: float  # seconds after its end


@dataclass(frozen=True)
class EventScore:
    events: int
    found: int
    misses: int
    false_alarms: int
    false_alarms_per_hour: float
    median_latency_s: float | None  # from an event's end to its detection
    max_latency_s: float | None

    def lines(self) -> list[tuple[str, str]]:
        lines = [
            ("events", f"{self.found:,} of {self.events:,} found, {self.misses:,} missed"),
            ("false alarms", f"{self.false_alarms:,}, which is {self.false_alarms_per_hour:,.1f} an hour"),
        ]
        if self.median_latency_s is not None:
            times = f"{self.median_latency_s:+.2f} s in the median, {self.max_latency_s:+.2f} s at most"
            lines.append(("latency", f"{times}, from an event's end"))
        return lines


def score_events(detections: Sequence[Detection], events: Events, data: Data, period: float) -> EventScore:
    """A detection finds the earliest open event of its class, from its start until `answer_within` after its end.

    Any other is a false alarm: one of the wrong class too, and a second one for the same event.
    """
    open_events, latencies = np.ones(len(events.labels), bool), []
    deadlines = events.ends + events.answer_within + period * 2**-20
    for sample, step, label in sorted(detections):
        now = (step + 1) * period
        fits = (events.samples == sample) & (events.labels == label) & (events.starts <= now) & (now <= deadlines)
        if (fits := fits & open_events).any():
            open_events[fits.argmax()] = False
            latencies.append(float(now - events.ends[fits.argmax()]))
    found, false = len(latencies), len(detections) - len(latencies)
    added = len(data.files) * events.answer_within  # the silence behind each sound file
    hourly = false * HOUR / max(int(data.steps.sum()) * period - added, period)
    median = float(np.median(latencies)) if found else None
    return EventScore(
        len(open_events), found, len(open_events) - found, false, hourly, median, max(latencies, default=None)
    )


@dataclass(frozen=True)
class Sweep:
    """The integer detector's scores, as it is and with other values of one key."""

    score: EventScore
    key: str  # `margin` if net.yaml states it, or else `threshold`
    stated: float
    levels: list[float]
    scores: list[EventScore]

    def facts(self) -> dict[str, object]:
        rows = [{self.key: level, **asdict(score)} for level, score in zip(self.levels, self.scores, strict=True)]
        return {**asdict(self.score), "sweep": rows}

    def lines(self) -> list[tuple[str, str]]:
        """With a plot in text, of every other level."""
        rows = list(zip(self.levels, self.scores, strict=True))[::2]
        most = max(max(score.misses, score.false_alarms, 1) for _, score in rows)

        def bar(count: int) -> str:
            return "#" * int(np.ceil(16 * np.log1p(count) / np.log1p(most)))

        plot = [
            (
                f"  {level:.6g}",
                f"{bar(s.misses):>16} {s.misses:6,} | {s.false_alarms:<6,} {bar(s.false_alarms)}".rstrip(),
            )
            for level, s in rows
        ]
        return [*self.score.lines(), (f"with a {self.key}", f"{'misses':>23} | false alarms"), *plot]


def sweep(detector: Detector, program: Program, data: Data, events: Events, period: float) -> Sweep:
    lowered, engine = program[detector.name], IntEngine(program)
    assert isinstance(lowered, IntDetector)
    standings = np.zeros((3, *data.inputs.shape[:2], 1), np.int64)
    for batch, step, _ in engine.steps(data.inputs, lengths=data.lengths):
        standings[:, batch, step] = standing(engine.state()[detector.source][OUT])
    best, top, lead = standings

    unit = float(program[detector.source].format.step) / detector.smooth
    by_margin = detector.margin is not None
    varied, others = (lead, top >= lowered.threshold) if by_margin else (top, lead >= lowered.margin)
    others = others & data.unpadded[..., None] & (best != detector.decision.background)
    stated = detector.margin if detector.margin is not None else detector.threshold or 0
    levels = _round_levels(np.append(varied[others] * unit, stated), by_margin)
    codes = np.append(np.ceil(np.round(levels / unit, 6)), lowered.margin if by_margin else lowered.threshold)

    found: list[list[Detection]] = [[] for _ in codes]
    state = {name: np.zeros((len(data), len(codes)), np.int64) for name in VARIABLES}
    for step in range(data.inputs.shape[1]):
        state, fires = detector.decision.step(state, best[:, step], others[:, step] & (varied[:, step] >= codes))
        for sample, level in np.argwhere(fires).tolist():
            found[level].append(Detection(sample, step, int(best[sample, step, 0])))
    *scores, own = (score_events(each, events, data, period) for each in found)
    return Sweep(own, "margin" if by_margin else "threshold", stated, levels.tolist(), scores)


def _round_levels(values: Floats, positive: bool) -> Floats:
    """Evenly spaced round numbers across these values."""
    low, high = 0 if positive else values.min(), values.max()
    gap = round_gap((high - low or abs(high) or 1) / LEVELS)
    first, last = np.floor(np.round(np.array([low, high]) / gap, 6)).astype(int)
    return np.array([float(f"{k * gap:.6g}") for k in range(first + positive, last + 2)])

"""Searches a reading's open choices for those that reproduce a recording."""

import contextlib
import itertools
import math
from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.conventions import Conventions, Reading
from ntc.verify.recording import RecordingMatch, match_exactly, match_recording

SCREENING_SAMPLES = 8  # most candidates fail on these, and are never run on the rest
SCREENING_STEPS = 40  # or even on the start of them
TRIALS_MAX = 400


@dataclass(frozen=True)
class Trial:
    conventions: Conventions
    match: RecordingMatch | None  # None if they give no valid model
    rank: tuple[int, float]  # lower is better

    @property
    def matches(self) -> bool:
        return self.match is not None and self.match.ok


class Search:
    """Best first, by changing one key at a time; small spaces are thereby covered whole."""

    def __init__(self, data: Data) -> None:
        self._stages = [data]
        if len(data) > SCREENING_SAMPLES:
            self._stages.insert(0, data[np.linspace(0, len(data) - 1, SCREENING_SAMPLES).astype(int)])
        if data.inputs.shape[1] > 2 * SCREENING_STEPS:
            self._stages.insert(0, self._stages[0].first_steps(SCREENING_STEPS))
        self._trials: dict[Conventions, Trial] = {}

    def best(self, reading: Reading) -> Trial:
        tried = {reading.defaults: self._try(reading.defaults)}
        expanded: set[Conventions] = set()
        while True:
            best = min(tried.values(), key=lambda trial: trial.rank)
            waiting = [trial for trial in tried.values() if trial.conventions not in expanded]
            # A match that needs rounding as an excuse stands only once no neighbour does better.
            settled = best.matches and (best.rank == (0, 0) or best.conventions in expanded)
            if settled or not waiting or len(tried) > TRIALS_MAX:
                return self._nearest_to_defaults(best) if best.matches else best
            start = min(waiting, key=lambda trial: trial.rank).conventions
            expanded.add(start)
            for other in start.neighbours(reading.open_slots):
                tried[other] = self._try(other)
                if tried[other].rank == (0, 0):
                    break

    def rivals(self, found: Trial) -> list[Conventions]:
        """Other choices that match as well, where no default speaks for the one found."""
        chosen, reading = found.conventions.chosen, found.conventions.reading
        departed = [slot for slot in reading.open_slots if chosen[slot] != reading.options[slot][0]]
        others = found.conventions.neighbours(list(dict.fromkeys([*reading.undecided, *departed])))
        if found.rank != (0, 0):
            return [other for other in others if self._try(other).rank <= found.rank]
        # Only an exact match is as good, and that is far quicker to test.
        graphs = {}
        for other in others:
            with contextlib.suppress(NtcError):
                graphs[other] = other.graph()
        data = reading.wiring.file.as_sent(self._stages[-1])
        return list(itertools.compress(graphs, match_exactly(found.conventions.graph(), [*graphs.values()], data)))

    def _nearest_to_defaults(self, found: Trial) -> Trial:
        for slot, default in found.conventions.reading.defaults.chosen.items():
            reverted = self._try(found.conventions.changed({slot: default}))
            if reverted.rank <= found.rank:
                found = reverted
        return found

    def _try(self, conventions: Conventions) -> Trial:
        if conventions not in self._trials:
            self._trials[conventions] = self._run(conventions)
        return self._trials[conventions]

    def _run(self, conventions: Conventions) -> Trial:
        try:
            graph = conventions.graph()
        except NtcError:
            return Trial(conventions, None, (len(self._stages) + 1, math.inf))
        for index, data in enumerate(self._stages):
            if not (match := match_recording(graph, conventions.reading.wiring.file.as_sent(data))).ok:
                return Trial(conventions, match, (len(self._stages) - index, match.error))
        return Trial(conventions, match, (0, len(match.rounded)))

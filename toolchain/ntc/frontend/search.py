"""Searches a reading's open choices for those that reproduce a recording."""

import contextlib
import itertools
import math
from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.conventions import Conventions, Reading
from ntc.verify.recording import RecordingMatch, differ_in_few, match_recording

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

    @property
    def rounded(self) -> tuple[int, ...]:
        return self.match.rounded if self.match else ()


class Search:
    """Best first, by changing one key at a time; small spaces are thereby covered whole."""

    def __init__(self, data: Data) -> None:
        self._stages = [data]
        if len(data) > 2 * SCREENING_SAMPLES:
            self._stages.insert(0, data[np.linspace(0, len(data) - 1, SCREENING_SAMPLES).astype(int)])
        if data.inputs.shape[1] > 2 * SCREENING_STEPS:
            self._stages.insert(0, self._stages[0].first_steps(SCREENING_STEPS))
        self._trials: dict[tuple[Conventions, bool], Trial] = {}

    def best(self, reading: Reading) -> Trial:
        tried: dict[Conventions, Trial] = {}
        start, expanded = reading.defaults, set()
        while True:
            expanded.add(start)
            near = [start, *start.neighbours(reading.open_slots)]
            for thorough, other in itertools.product((False, True), near):
                tried[other] = self._try(other, thorough)
                if tried[other].matches:
                    return self._nearest_to_defaults(self._least_rounded(tried[other], near[near.index(other) + 1 :]))
            waiting = [trial for trial in tried.values() if trial.conventions not in expanded]
            if not waiting or len(tried) > TRIALS_MAX:
                return min(tried.values(), key=lambda trial: trial.rank)
            start = min(waiting, key=lambda trial: trial.rank).conventions

    def rivals(self, found: Trial) -> list[Conventions]:
        """Other choices that match as well, where no default speaks for the one found."""
        chosen, reading = found.conventions.chosen, found.conventions.reading
        departed = [slot for slot in reading.open_slots if chosen[slot] != reading.options[slot][0]]
        others = found.conventions.neighbours(list(dict.fromkeys([*reading.undecided, *departed])))
        near = self._differing_in_few(found, others, self._stages[-1], len(found.rounded))
        return [other for other in near if not found.rounded or self._try(other).rank <= found.rank]

    def _least_rounded(self, found: Trial, untried: list[Conventions]) -> Trial:
        """A match that rounding excuses stands only if no neighbour, and none of `untried`, needs less excuse."""
        while found.rounded:
            others = [*untried, *found.conventions.neighbours(found.conventions.reading.open_slots)]
            excused = self._stages[-1][np.array(found.rounded)]
            hopeful = self._differing_in_few(found, others, excused, len(excused) - 1)
            if not (better := next((trial for trial in map(self._try, hopeful) if trial.rank < found.rank), None)):
                break
            found = better
        return found

    def _nearest_to_defaults(self, found: Trial) -> Trial:
        defaults = found.conventions.reading.defaults.chosen
        changes = {found.conventions.changed({slot: value}): {slot: value} for slot, value in defaults.items()}
        others = [other for other in changes if other != found.conventions]
        for other in self._differing_in_few(found, others, self._stages[-1], len(found.rounded)):
            reverted = self._try(found.conventions.changed(changes[other]))
            if reverted.rank <= found.rank:
                found = reverted
        return found

    @staticmethod
    def _differing_in_few(found: Trial, others: list[Conventions], data: Data, most: int) -> list[Conventions]:
        """They run side by side, which is far quicker than a trial of each."""
        graphs = {}
        for other in others:
            with contextlib.suppress(NtcError):
                graphs[other] = other.graph()
        if not graphs:
            return []
        data = found.conventions.reading.wiring.file.as_sent(data)
        return list(
            itertools.compress(graphs, differ_in_few(found.conventions.graph(), [*graphs.values()], data, most))
        )

    def _try(self, conventions: Conventions, thorough: bool = True) -> Trial:
        """Unless `thorough`, rounding is not tried as an excuse where most samples differ. It seldom is the cause."""
        if (quick := self._trials.get((conventions, False))) and quick.matches:
            return quick
        if (conventions, thorough) not in self._trials:
            self._trials[conventions, thorough] = self._run(conventions, thorough)
        return self._trials[conventions, thorough]

    def _run(self, conventions: Conventions, thorough: bool) -> Trial:
        try:
            graph = conventions.graph()
        except NtcError:
            return Trial(conventions, None, (len(self._stages) + 1, math.inf))
        for index, data in enumerate(self._stages):
            data = conventions.reading.wiring.file.as_sent(data)
            if not (match := match_recording(graph, data, None if thorough else len(data) // 2)).ok:
                return Trial(conventions, match, (len(self._stages) - index, match.error))
        return Trial(conventions, match, (0, len(match.rounded)))

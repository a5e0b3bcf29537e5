"""Settles a NIR model's conventions from net.yaml, the framework's defaults and a recording, or refuses."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.conventions import Conventions, Reading
from ntc.frontend.frameworks import FRAMEWORKS, Framework
from ntc.frontend.nir_file import NirFile
from ntc.frontend.nir_metadata import metadata_summary, stated_step
from ntc.frontend.nir_wiring import Wiring, wire
from ntc.frontend.refusals import Refusals
from ntc.frontend.schema import NetSpec
from ntc.frontend.search import Search, Trial
from ntc.ir.graph import Layer
from ntc.verify.probes import behave_alike
from ntc.verify.recording import match_recording, shifted_back

CHOICES_SHOWN = 6
USUAL_STEPS = (1.0, 1e-3, 1e-4)  # tried for NIR's own equations, where nothing else reproduces a recording

log = logging.getLogger("ntc")


def as_computed(file: NirFile, framework: str | None, spec: NetSpec) -> NirFile:
    return FRAMEWORKS[framework].as_computed(file, _stated_dt(file, spec)) if framework else file


def settle(
    name: str, wiring: Wiring, spec: NetSpec, front: tuple[Layer, ...], data: Data | None, folder: Path
) -> Conventions:
    """`wiring` is that of the named framework, or else the file's own. `folder` is that of net.yaml."""
    refuse, recorded = Refusals(wiring, spec, data, folder), data is not None and bool(data.recordings)
    if wiring.guessed_late and not recorded:
        raise refuse.unordered_loop()
    plain = Reading(name, wiring, spec, front, FRAMEWORKS["nir"], 1.0)
    readings = [_named(plain, FRAMEWORKS[spec.framework])] if spec.framework else list(_plausible(plain))
    if spec.model and not (spec.states_conventions or recorded) and (said := metadata_summary(wiring.file)):
        log.warning(f"{wiring.file.path} has metadata, {said}")
    if spec.model and spec.framework and not readings[0].open_slots and _stands_alone(readings[0]):
        return readings[0].defaults
    if data is not None and recorded:
        guesses = [] if spec.framework or _stated_dt(wiring.file, spec) else USUAL_STEPS
        return _by_recording(readings, [replace(plain, dt=dt) for dt in guesses], data, refuse)
    if not spec.framework:
        raise refuse.unnamed(readings)
    for doubt in readings[0].doubts():
        raise refuse.doubted(doubt)
    if readings[0].undecided:
        raise refuse.unstated(readings[0])
    return readings[0].defaults


def require_stated(conventions: Conventions, data: Data, folder: Path) -> None:
    """A recording that net.yaml does not name must not have changed conventions that compile without it."""
    reading = conventions.reading
    if reading.spec.model and not reading.spec.data and _stands_alone(reading) and conventions != reading.defaults:
        raise Refusals(reading.wiring, reading.spec, data, folder).only_with_data(conventions, data)


def _stands_alone(reading: Reading) -> bool:
    """Whether its defaults hold without a recording."""
    return bool(reading.spec.framework) and not (
        reading.undecided or reading.wiring.guessed_late or any(reading.doubts())
    )


def _stated_dt(file: NirFile, spec: NetSpec) -> float | None:
    return spec.dt or stated_step(file.nodes.values())


def _named(plain: Reading, framework: Framework) -> Reading:
    if (dt := framework.dt(plain.wiring.neurons, _stated_dt(plain.wiring.file, plain.spec))) is None:
        raise plain.wiring.file.error("the file holds no step size; add a line such as `dt: 0.001`, or pass --dt")
    return replace(plain, framework=framework, dt=dt)


def _plausible(plain: Reading) -> Iterator[Reading]:
    """That of each framework that could have written the file."""
    file, spec, types = plain.wiring.shaped, plain.spec, {node.type for node in plain.wiring.neurons}
    for framework in FRAMEWORKS.values():
        with contextlib.suppress(NtcError):
            if types <= set(framework.exports) and not any((reading := _named(plain, framework)).doubts()):
                own = as_computed(file, framework.name, spec)
                yield reading if own is file else replace(reading, wiring=wire(own, spec.late_edges))


def _ranked(search: Search, readings: list[Reading]) -> list[Trial]:
    return sorted((search.best(reading) for reading in readings), key=lambda trial: trial.rank)


def _by_recording(readings: list[Reading], last_resorts: list[Reading], data: Data, refuse: Refusals) -> Conventions:
    search = Search(data)
    trials = _ranked(search, readings)
    if not any(trial.matches for trial in trials):
        trials = [trial for trial in _ranked(search, last_resorts) if trial.matches] or trials
    if not trials:
        raise refuse.unnamed([])
    best = trials[0]
    if not best.matches:
        return _despite_recording(best.conventions, readings, data, refuse)

    tied = [trial for trial in trials if trial.rank == best.rank]
    rivals = [trial.conventions for trial in tied[1:]] + [other for trial in tied for other in search.rivals(trial)]
    unlike = (rival for rival in dict.fromkeys(rivals) if not _alike(rival, best.conventions, data))
    if others := list(itertools.islice(unlike, CHOICES_SHOWN - 1)):
        raise refuse.ambiguous([best.conventions, *others], data)
    return replace(best.conventions, match=best.match)


def _alike(one: Conventions, other: Conventions, data: Data) -> bool:
    return one.reading.wiring is other.reading.wiring and behave_alike(one.graph(), other.graph(), data)


def _despite_recording(nearest: Conventions, readings: list[Reading], data: Data, refuse: Refusals) -> Conventions:
    """Conventions that net.yaml states stand, so that `ntc check` can show the difference."""
    graph, reading = nearest.graph(), nearest.reading  # raises the cause, if even the nearest is no valid model
    if reading.spec.states_conventions and not reading.undecided and not reading.wiring.guessed_late:
        log.warning(f"{data.path}: the recording contradicts the stated conventions; `ntc check` shows where")
        return reading.defaults
    for steps, earlier in shifted_back(graph, data):
        if (found := _ranked(Search(earlier), readings)[0]).matches:
            raise refuse.late(found.conventions, steps, data)
    raise refuse.no_match(nearest, match_recording(graph, reading.wiring.file.as_sent(data)).where, data)

"""Settles a NIR model's conventions from net.yaml, the framework's defaults and a recording, or refuses."""

import json
import logging
from dataclasses import replace

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.conventions import Conventions, Reading, Slot
from ntc.frontend.frameworks import FRAMEWORKS
from ntc.frontend.nir_wiring import Wiring
from ntc.frontend.schema import NetSpec
from ntc.frontend.search import Search
from ntc.frontend.yaml_writer import convention_lines, option_lines
from ntc.ir.graph import Layer
from ntc.verify.probes import behave_alike
from ntc.verify.recording import match_recording

CHOICES_SHOWN = 6
RECORD = "give data with the framework's own outputs as `expected`"

log = logging.getLogger("ntc")


def settle(name: str, wiring: Wiring, spec: NetSpec, front: tuple[Layer, ...], data: Data | None) -> Conventions:
    if wiring.guessed_late and not (data and data.recordings):
        raise wiring.file.error(f"{_late_edges(wiring)}, or {RECORD}")
    readings = _readings(name, wiring, spec, front)
    if spec.framework and not (readings[0].open_slots or wiring.guessed_late) and not any(readings[0].doubts()):
        return readings[0].defaults
    if data is not None and data.recordings:
        return _by_recording(readings, data)
    if not spec.framework:
        raise _unnamed(wiring, readings, f"To have it found, {RECORD}.")
    reading = readings[0]
    for doubt in reading.doubts():
        raise wiring.file.error(f"{doubt}. Check `framework` and `dt`, or {RECORD}")
    if reading.undecided:
        raise _unstated(reading, reading.undecided)
    return reading.defaults


def _readings(name: str, wiring: Wiring, spec: NetSpec, front: tuple[Layer, ...]) -> list[Reading]:
    """That of the named framework, or else of each one that could have written the file."""
    readings = []
    for framework in [FRAMEWORKS[spec.framework]] if spec.framework else FRAMEWORKS.values():
        if (dt := framework.dt(wiring.neurons, spec.dt)) is not None:
            readings.append(Reading(name, wiring, spec, front, framework, dt))
    if spec.framework and not readings:
        raise wiring.file.error("the file holds no step size; add a line such as `dt: 0.001`, or pass --dt")
    if spec.framework:
        return readings
    types = {node.type for node in wiring.neurons}
    plausible = [r for r in readings if types <= set(r.framework.exports) and not any(r.doubts())]
    if not plausible:
        raise _unnamed(wiring, [], "")
    return plausible


def _by_recording(readings: list[Reading], data: Data) -> Conventions:
    search = Search(data)
    trials = sorted((search.best(reading) for reading in readings), key=lambda trial: trial.rank)
    best = trials[0]
    reading = best.conventions.reading
    if not best.matches:
        graph = best.conventions.graph()  # raises the cause, if even the best is no valid model
        if reading.spec.states_conventions and not reading.undecided and not reading.wiring.guessed_late:
            log.warning(f"{data.path}: the recording contradicts the stated conventions; `ntc check` shows where")
            return reading.defaults
        raise _no_match(best.conventions, match_recording(graph, data).where, data)

    tied = [trial for trial in trials if trial.rank == best.rank]
    rivals = [trial.conventions for trial in tied[1:]] + [other for trial in tied for other in search.rivals(trial)]
    distinct = [best.conventions]
    for rival in rivals:
        if len(distinct) < CHOICES_SHOWN and not any(behave_alike(rival.graph(), c.graph(), data) for c in distinct):
            distinct.append(rival)
    if len(distinct) > 1:
        raise _ambiguous(distinct, data)
    return best.conventions


def _block(lines: list[str]) -> str:
    return "".join(f"\n    {line}" for line in lines)


def _how_to_state(reading: Reading) -> str:
    if reading.spec.model:
        return "to net.yaml"
    return f"to a net.yaml that has the line `model: {reading.wiring.file.path}`"


def _late_edges(wiring: Wiring) -> str:
    return (
        "a loop is entered at several nodes, so the file does not say which of its edges carries the previous step. "
        f"State that in net.yaml, as in `late_edges: {json.dumps(wiring.guessed_late)}`"
    )


def _unnamed(wiring: Wiring, likely: list[Reading], alternative: str) -> NtcError:
    names = [reading.framework.name for reading in likely] or list(FRAMEWORKS)
    lines = [f"framework: {names[0]}" + (f"   # or: {', '.join(names[1:])}" if names[1:] else "")]
    if likely:
        named = replace(likely[0], spec=likely[0].spec.model_copy(update={"framework": names[0]}))
        lines += option_lines(named, named.undecided, first_only=True)
    return wiring.file.error(
        "a NIR file does not say which framework made it, and each steps it differently. "
        f"Pass --framework to `ntc init`, or state it in net.yaml:{_block(lines)}\n{alternative}".rstrip()
    )


def _unstated(reading: Reading, slots: list[Slot]) -> NtcError:
    keys = " or ".join(dict.fromkeys(key for _, key in slots))
    lines = [f"framework: {reading.framework.name}", *option_lines(reading, slots, first_only=False)]
    return reading.wiring.file.error(
        f"{reading.framework.name} does not export its {keys}, and a wrong one changes the results. "
        f"Either {RECORD}, or add the lines that apply {_how_to_state(reading)}:{_block(lines)}"
    )


def _no_match(nearest: Conventions, difference: str, data: Data) -> NtcError:
    reading = nearest.reading
    step = f" --dt ({reading.framework.dt_meaning})," if reading.framework.dt_meaning else ""
    doubts = "".join(f"\nAlso, {doubt}." for doubt in list(reading.doubts())[:1])
    doubts += f"\nAlso, {_late_edges(reading.wiring)}." if reading.wiring.guessed_late else ""
    doubts += f"\n{reading.framework.drops}" if reading.framework.drops else ""
    return reading.wiring.file.error(
        f"no conventions that ntc tried reproduce the recording in {data.path}. The nearest are"
        f"{_block(convention_lines(nearest, reading.open_slots))}\nand they first differ at {difference}.\n"
        f"Check --framework,{step} and that the recording is of this model, with its state cleared "
        f"between samples. If its arrays are [steps, samples, ...], pass --time-first.{doubts}"
    )


def _ambiguous(choices: list[Conventions], data: Data) -> NtcError:
    reading = choices[0].reading
    slots = dict.fromkeys(slot for choice in choices for slot in choice.chosen)
    differing = [slot for slot in slots if len({c.chosen[slot] for c in choices if slot in c.chosen}) > 1]
    blocks = "\n  or".join(_block(convention_lines(choice, differing)) for choice in choices)
    return reading.wiring.file.error(
        f"the recording in {data.path} fits several conventions that differ on longer or denser inputs. "
        f"Record more activity, or add one of these {_how_to_state(reading)}:{blocks}"
    )

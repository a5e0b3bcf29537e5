import contextlib
import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ntc.checkpoints.files import check_replaceable, read_checkpoint, write_checkpoint
from ntc.closed_loop.agents import Agents
from ntc.closed_loop.checked_board import DivergedError
from ntc.closed_loop.run_files import RunFiles
from ntc.closed_loop.scoreboard import Scoreboard
from ntc.closed_loop.trials import Watcher, play
from ntc.closed_loop.world_batch import WorldBatch, world_seed
from ntc.commands.batches import BatchPlan, OnBoard, OnEngine
from ntc.commands.engine_names import known_engine
from ntc.commands.result import PathName, Result, optional_path
from ntc.engines.switches import read_switch
from ntc.errors import NtcError, require_at_least
from ntc.progress import progress
from ntc.worlds.find import Factory, Maker

TRIALS_MAX = 2**20  # over all networks
PACE = 50  # moves of the progress bar in a trial

log = logging.getLogger("ntc")


def loop(
    net: PathName,
    *,
    world: str | PathName | Factory,
    networks: int = 1,
    trials: int = 1,
    engine: str | None = None,
    port: str | None = None,
    flash: bool = False,
    ticks: int | None = None,
    seed: int = 0,
    options: Mapping[str, object] | Sequence[str] = (),
    switches: Sequence[str] = (),
    load: PathName | None = None,
    save: PathName | None = None,
    record: PathName | None = None,
    plot: PathName | None = None,
    animate: PathName | None = None,
) -> Result:
    """Let a model act in a world. Network k is the model with k added to the `seed` of each layer.

    `world` is a built-in one, FILE.py:CLASS, or the class itself; `options` go to its constructor, as a
    mapping or as texts KEY=VALUE.
    Each of `switches` is CONTROL=VALUE@TICK. On a `port`, every tick is compared with the integer model.
    """
    _check_numbers(networks, trials, ticks, seed)
    engine = _engine_name(engine, port, flash)
    if networks > 1 and (load or save or Path(net).is_dir()):
        raise NtcError("a checkpoint or a build folder belongs to one network; leave out --networks")
    if trials > 1 and save:
        raise NtcError("every trial learns afresh, so --save needs a single one; leave out --trials")
    paths = {"record": optional_path(record), "plot": optional_path(plot), "animate": optional_path(animate)}
    run_files = RunFiles(networks, trials, **paths)
    if save and Path(save).resolve() in (path.resolve() for path in run_files.paths.values()):
        raise NtcError(f"{save}: another output goes to this file; save the checkpoint to another")
    size = Path(net), networks, trials
    plan: BatchPlan = OnEngine(*size, engine) if port is None else OnBoard(*size, port, flash)
    program = plan.first.program
    maker = Maker.of(os.fspath(world) if isinstance(world, os.PathLike) else world, _settings(options), ticks)
    schedule = [switch for text in switches for switch in read_switch(text, program)]
    start = None if load is None else read_checkpoint(Path(load), program)
    if save:
        check_replaceable(Path(save), program)

    scoreboard, difference, learned = Scoreboard(program, networks, trials), None, b""
    with (
        contextlib.closing(plan.batches(bool(run_files.paths), maker.takes("graph"))) as batches,
        progress("Running trials", networks * trials * PACE) as advance,
    ):
        for batch in batches:
            agents = Agents(batch.models, batch.engine_groups, len(batch.trials), start)
            worlds = WorldBatch.of(maker, batch.models[0].graph, [world_seed(seed, *place) for place in batch.places])
            length = ticks or worlds.length
            watchers = [*run_files.watchers(agents, worlds, length), _pacer(advance, agents.size, length)]
            try:
                outcome = play(agents, worlds, schedule, ticks, watchers)
            except DivergedError as error:
                difference = error.at(batch.networks[0] * trials + batch.trials[0])
                break
            scoreboard.add(batch.places, outcome, worlds.world)
            run_files.close(agents, worlds, batch.places, outcome)
            learned = batch.engine_groups[0].engine.save() if save else learned
            advance(0 if length else agents.size * PACE)

    own_facts, own_lines = plan.report(difference)
    facts = {"hash": program.hash_text, "world": maker.name, "engine": engine, **scoreboard.facts(), **own_facts}
    title = f"{program.name} in {maker.name}, on {port or f'the {engine} engine'}"
    lines = [("model", f"{title}, hash {program.hash_text}"), *own_lines]
    if difference:
        return Result(False, facts, lines)
    lines += scoreboard.lines(integer=engine != "float")
    for tick in sorted({switch.tick for switch in schedule if switch.tick >= scoreboard.ticks.max()}):
        log.warning(f"every trial was over before the switch at tick {tick:,}")
    if ticks and worlds.length and scoreboard.ticks.max() <= worlds.length < ticks:
        log.warning(f"{maker.name} ends a trial after {worlds.length:,} ticks, so --ticks {ticks} had no effect")
    if save:
        kept = write_checkpoint(Path(save), learned, program, start)
        facts |= {"checkpoint": str(save), "kept": kept and str(kept)}
        lines.append(("saved", str(save)))
    run_files.write(title, scoreboard.scores, [switch.tick for switch in schedule])
    files = {option: str(path) for option, path in run_files.paths.items()}
    return Result(not scoreboard.alerts, facts | {"files": files}, lines + [("wrote", path) for path in files.values()])


def _settings(options: Mapping[str, object] | Sequence[str]) -> Mapping[str, object]:
    if isinstance(options, Mapping):
        return options
    settings = {}
    for text in options:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise NtcError(f"--set {text}: write KEY=VALUE")
        try:
            settings[key] = json.loads(value.lower() if value in ("True", "False") else value)
        except ValueError:
            settings[key] = value
    return settings


def _pacer(advance: Callable[[int], None], trials: int, length: int | None) -> Watcher:
    """Moves the bar by PACE for each trial, in the course of its ticks."""

    def watch(tick: int, _: object) -> None:
        if length and (steps := tick * PACE // length - (tick - 1) * PACE // length):
            advance(trials * steps)

    return watch


def _check_numbers(networks: int, trials: int, ticks: int | None, seed: int) -> None:
    require_at_least(1, networks=networks, trials=trials, ticks=ticks)
    require_at_least(0, seed=seed)
    if networks * trials > TRIALS_MAX:
        raise NtcError(f"that is {networks * trials:,} trials; the limit is {TRIALS_MAX:,}")


def _engine_name(engine: str | None, port: str | None, flash: bool) -> str:
    if port is not None and engine is not None:
        raise NtcError("with --port the board is the engine; leave out --engine")
    if port is None and flash:
        raise NtcError("--flash needs the board's --port")
    return "board" if port is not None else known_engine(engine or "c")

from collections.abc import Sequence
from pathlib import Path

from ntc.commands.board_run import run_on_port
from ntc.commands.gates import model_links
from ntc.commands.ports import PortSetup, set_up
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.sample_runner import SampleRunner
from ntc.commands.without_data import links_without_data
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError, require_at_least
from ntc.files import check_writable
from ntc.verify.link import Link


def hil(
    net: PathName | None = None,
    *,
    port: str,
    data: PathName | None = None,
    samples: int | None = None,
    flash: bool = False,
    max_cycles: int | None = None,
    max_ram: int | None = None,
    junit: PathName | None = None,
    learn: bool | None = None,
    push: PathName | None = None,
    pull: PathName | None = None,
    switches: Sequence[str] = (),
) -> Result:
    """Run samples on a board, compare every step with the integer model, and measure the cost.

    For a model that learns, `push` is a checkpoint to start from, and `pull` the file for what the board then knows.
    `switches` are as for `run`.
    """
    transfers = push is not None or pull is not None
    require_at_least(0 if transfers else 1, samples=samples)
    require_at_least(1, max_cycles=max_cycles, max_ram=max_ram)
    if junit is not None:
        check_writable(Path(junit), "hil")
    setup = set_up(optional_path(net), optional_path(data), port, flash)
    subject = setup.subject
    if pull and not setup.elf and not (push or data or samples or learn or flash or switches):
        samples = 0  # running the model's own samples would first wipe what a real board has learned
    chosen = None if subject.samples is None or samples == 0 else subject.samples[:samples]
    if switches and chosen is None:
        raise NtcError("with no samples there is nothing for --switch; give --data")
    runner = SampleRunner.of(subject.model, chosen, learn, optional_path(push), optional_path(pull), switches)
    if transfers and chosen is None:  # made-up samples would spoil what was learned
        if max_cycles or max_ram or junit:
            raise NtcError("with no samples there is nothing for --max-cycles, --max-ram or --junit; give --data")
        return _transfer(setup, runner, port)
    gates = [*model_links(subject.model, subject.samples), *links_without_data(subject)]
    budgets = {"max_cycles": max_cycles, "max_ram": max_ram}
    return run_on_port(setup, port, runner, chosen, gates=gates, made_up=samples, learn=learn, junit=junit, **budgets)


def _transfer(setup: PortSetup, runner: SampleRunner, port: str) -> Result:
    """Runs no samples. Without a checkpoint to push, it leaves the board's state as it finds it."""
    program = setup.subject.context.program
    lines = [("model", f"{setup.subject.context.prefix} on {port}, hash {program.hash_text}")]
    ok = True
    with setup.connect() as engine:
        if runner.start is not None:
            reference = IntEngine(program)
            for side in (reference, engine):
                side.reset()
                side.load(runner.start)
            ok = engine.matches(reference.words())
            state = "the checkpoint in every state word" if ok else "other values than the checkpoint's"
            lines.append(Link("integer == board", ok, f"the board holds {state}").line())
        pulled = runner.save if ok else None
        if pulled:
            runner.save_from(engine)
            lines += [("saved", str(pulled)), *([("kept", str(runner.kept))] if runner.kept else [])]
    exact = None if runner.start is None else ok
    facts = {"hash": program.hash_text, "samples": 0, "bit_exact": exact, "checkpoint": pulled and str(pulled)}
    facts["kept"] = runner.kept and str(runner.kept)
    return Result(ok, facts, lines)

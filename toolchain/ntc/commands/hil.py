import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntc.build import firmware
from ntc.build.elf import read_sizes
from ntc.commands.compile import size_lines
from ntc.commands.exact_links import STRESS_STEPS
from ntc.commands.gates import model_links
from ntc.commands.ports import PortSetup, set_up
from ntc.commands.result import Lines, PathName, Result, optional_path
from ntc.commands.sample_runner import SampleRunner
from ntc.commands.without_data import links_without_data
from ntc.cost.profile import start_profile
from ntc.data import Data
from ntc.engines.board import BoardEngine
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError, require_at_least
from ntc.files import check_writable, write_stamped
from ntc.progress import progress
from ntc.verify.agreement import agreement_facts
from ntc.verify.budgets import UNKNOWN, Cycles, cycle_budget, cycle_facts, ram_budget
from ntc.verify.exact import compare_exactly, compare_learning
from ntc.verify.junit import junit_xml
from ntc.verify.link import Link, none_failed
from ntc.verify.probes import stress_inputs
from ntc_hil.protocol import Build

PORTABLE = (
    "the portable C, which takes about twice as long: the assembly needs GCC or Clang, the core that the library "
    "was compiled for, and no -DNAME_PORTABLE"
)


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


def run_on_port(
    setup: PortSetup,
    port: str,
    runner: SampleRunner,
    chosen: Data | None,
    *,
    gates: Sequence[Link] = (),
    made_up: int | None = None,
    learn: bool | None = None,
    max_cycles: int | None = None,
    max_ram: int | None = None,
    junit: PathName | None = None,
) -> Result:
    """Without samples it runs made-up ones, at most `made_up` of them."""
    subject = setup.subject
    graph, program = subject.model.graph, subject.context.program
    inputs = stress_inputs(graph, STRESS_STEPS)[:made_up] if chosen is None else chosen.inputs

    with setup.connect() as engine, progress("Stepping the board", len(inputs) * inputs.shape[1]) as advance:
        engine.on_step = functools.partial(advance, 1)
        build = engine.board.build()
        profile = start_profile(subject.context, setup.elf, engine, build)
        agreement, alerts = (None, None) if chosen is None else runner.agreement(chosen)
        if runner.learns and (chosen is not None or learn is False):
            exactness = compare_learning(
                engine, inputs, runner.labels, start=runner.start, in_order=runner.in_order, switches=runner.switches
            )
        else:
            lengths = None if chosen is None else chosen.lengths
            exactness = compare_exactly(engine, inputs, switches=runner.switches, lengths=lengths)
        if not exactness.ok:
            # Those describe the integer model, which this board is not; and what it learned is not to be trusted.
            agreement = alerts = runner.save = None
        runner.save_from(engine)
        means = profile.means(len(engine.cycles)) if profile and engine.cycles else None
    cycles = Cycles.of(engine.board.hello.counter.source, engine.cycles)

    origin = "on made-up inputs, as there is no data, " if chosen is None else ""
    links = [*gates, Link("integer == board", exactness.ok, f"{origin}{exactness}")]
    if alerts is not None:
        links.append(Link("declared ranges", not alerts, "; ".join(alerts) or "all were kept"))
    if max_cycles is not None:
        links.append(cycle_budget(cycles, max_cycles))
    if max_ram is not None:
        links.append(ram_budget(engine.board.hello.ram_bytes + build.copied_bytes, engine.stack_bytes, max_ram))
    if junit is not None:
        write_stamped(Path(junit), junit_xml(program.name, links, "hil"), "hil")

    cost_facts, cost_lines = _cost(setup, engine, build, cycles, means)
    facts = {
        "hash": program.hash_text,
        "samples": len(inputs),
        "bit_exact": exactness.ok,
        "difference": exactness.difference and dataclasses.asdict(exactness.difference),
        "spike_agreement": exactness.spike_agreement,
        **agreement_facts(agreement),
        **(runner.facts() if chosen else {}),
        **cost_facts,
        "links": [dataclasses.asdict(link) for link in links],
    }
    spikes = ("spike agreement", f"{exactness.spike_agreement:.2%} between the board and the integer model")
    lines = [
        ("model", f"{subject.context.prefix} on {port}, hash {program.hash_text}"),
        *(link.line() for link in links),
        *([spikes] if any(layer.format.kind != "analog" for layer in program.layers) else []),
        *(agreement.lines() if agreement else []),
        *(runner.lines() if chosen else []),
        *cost_lines,
    ]
    return Result(none_failed(links), facts, lines)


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


def _cost(
    setup: PortSetup, engine: BoardEngine, build: Build, cycles: Cycles | None, means: dict[str, float] | None
) -> tuple[dict[str, Any], Lines]:
    hello = engine.board.hello
    clock_hz = setup.clock_hz or hello.counter.clock_hz
    time = cycles and cycles.microseconds(clock_hz)
    facts = {
        "cycles": cycle_facts(cycles),
        "clock_hz": clock_hz,
        "step_us": time,
        "stack_bytes": engine.stack_bytes,
        "ram_bytes": hello.ram_bytes + build.copied_bytes,
        "portable": build.portable,
        "flash_bytes": hello.flash_bytes or None,
        "retries": engine.board.link.retries,
    }
    lines = [("cycles per step", str(cycles or f"unknown: {UNKNOWN}"))]
    if cycles and time:
        span = f"{time['mean']:,.1f} us mean, {time['max']:,.1f} max"
        lines.append(("time per step", f"{span}, from {cycles.source} cycles at {clock_hz / 1e6:g} MHz"))
    if engine.machine and cycles and cycles.source == "estimated":
        facts["wait_states"] = waits = engine.machine.flash.wait_states if engine.machine.flash else 0
        lines.append(("flash wait states", f"{waits}, with the board's caches" if waits else "none in this estimate"))
    facts["profile"], profile_lines = _profile(means, cycles)
    lines += profile_lines
    if build.portable:
        lines.append(("kernels", PORTABLE))
    if engine.learn_cycles:
        learning = Cycles.of(hello.counter.source, engine.learn_cycles)
        facts["learn_cycles"] = learning and dataclasses.asdict(learning)
        lines.append(("cycles per label", str(learning or f"unknown: {UNKNOWN}")))
    stack = "unknown" if engine.stack_bytes is None else f"{engine.stack_bytes:,} B at most in these steps"
    lines.append(("stack", stack))
    if setup.elf:
        sizes, compiler = read_sizes(setup.elf), firmware.describe(setup.subject.compiler)
        return facts | dataclasses.asdict(sizes) | {"compiler": compiler}, [
            *lines,
            *size_lines(sizes),
            ("compiler", compiler),
        ]
    lines.append(("RAM", f"{facts['ram_bytes']:,} B for the model"))
    lines += [("flash", f"{hello.flash_bytes:,} B for the model")] if hello.flash_bytes else []
    return facts, [*lines, ("link", f"{facts['retries']:,} requests had to be repeated")]


def _profile(means: dict[str, float] | None, cycles: Cycles | None) -> tuple[dict[str, Any] | None, Lines]:
    if means is None or cycles is None:
        return None, [("by layer", "compile with --profile, or use a sim:// port and the bundled compiler")]
    rest = cycles.mean - sum(means.values())
    unit = "instructions" if cycles.source == "instructions" else f"{cycles.source} cycles"
    parts = [*means.items(), ("(the call, and writing the outputs)", rest)]
    lines = [("by layer", f"mean {unit} per step")]
    lines += [("", f"{mean:12,.0f} {mean / cycles.mean:4.0%}   {name}") for name, mean in parts]
    layers = [{"name": name, "mean": mean} for name, mean in means.items()]
    return {"source": cycles.source, "layers": layers, "rest": rest}, lines

"""Runs samples on a board, compares each step with the integer model, and measures the cost."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntc.build import firmware
from ntc.build.elf import read_sizes
from ntc.commands.exact_links import STRESS_STEPS
from ntc.commands.gates import range_link
from ntc.commands.ports import PortSetup
from ntc.commands.result import Lines, PathName, Result
from ntc.commands.sample_runner import SampleRunner
from ntc.commands.sizes import size_lines
from ntc.cost.profile import start_profile
from ntc.data import Data
from ntc.engines.board import BoardEngine
from ntc.files import write_stamped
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
        links.append(range_link(alerts))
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

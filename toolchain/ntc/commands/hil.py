import dataclasses
import functools
from pathlib import Path
from typing import Any

from ntc.build import firmware
from ntc.build.elf import read_sizes
from ntc.commands.bench import Bench, set_up
from ntc.commands.check import STRESS_STEPS, agreement_facts
from ntc.commands.compile import Lines, size_lines
from ntc.commands.result import PathName, Result, optional_path
from ntc.engines.board import BoardEngine
from ntc.errors import NtcError
from ntc.files import check_writable, write_stamped
from ntc.progress import progress
from ntc.verify.agreement import measure_agreement
from ntc.verify.budgets import UNKNOWN, Cycles, cycle_budget, ram_budget
from ntc.verify.exact import compare_exactly
from ntc.verify.junit import Link, junit_xml
from ntc.verify.probes import stress_inputs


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
) -> Result:
    """Run samples on a board, compare every step with the integer model, and measure the cost."""
    for option, value in {"--samples": samples, "--max-cycles": max_cycles, "--max-ram": max_ram}.items():
        if value is not None and value < 1:
            raise NtcError(f"{option} is {value}; give at least 1")
    if junit is not None:
        check_writable(Path(junit), "hil")
    bench = set_up(optional_path(net), optional_path(data), port, flash)
    subject = bench.subject
    graph, program = subject.model.graph, subject.context.program
    chosen = None if subject.samples is None else subject.samples[:samples]
    inputs = stress_inputs(graph, STRESS_STEPS)[:samples] if chosen is None else chosen.inputs

    with bench.connect() as engine, progress("Stepping the board", len(inputs) * inputs.shape[1]) as advance:
        engine.on_step = functools.partial(advance, 1)
        agreement = None if chosen is None else measure_agreement(graph, program, chosen)
        exactness = compare_exactly(engine, inputs)
    if not exactness.ok:
        agreement = None  # it describes the integer model, which this board is not
    cycles = Cycles.of(engine.board.hello.counter.source, engine.cycles)

    made_up = "on made-up inputs, as there is no data, " if chosen is None else ""
    links = [Link("integer == board", exactness.ok, f"{made_up}{exactness}")]
    if agreement:
        links.append(Link("declared ranges", not agreement.alerts, "; ".join(agreement.alerts) or "all were kept"))
    if max_cycles is not None:
        links.append(cycle_budget(cycles, max_cycles))
    if max_ram is not None:
        links.append(ram_budget(engine.board.hello.ram_bytes, engine.stack_bytes, max_ram))
    if junit is not None:
        write_stamped(Path(junit), junit_xml(program.name, links, "hil"), "hil")

    cost_facts, cost_lines = _cost(bench, engine, cycles)
    facts = {
        "hash": f"{program.hash:016x}",
        "samples": len(inputs),
        "bit_exact": exactness.ok,
        "difference": exactness.difference and dataclasses.asdict(exactness.difference),
        "spike_agreement": exactness.spike_agreement,
        **agreement_facts(agreement),
        **cost_facts,
        "links": [dataclasses.asdict(link) for link in links],
    }
    lines = [
        ("model", f"{subject.context.prefix} on {port}, hash {program.hash:016x}"),
        *(link.line() for link in links),
        ("spike agreement", f"{exactness.spike_agreement:.2%} between the board and the integer model"),
        *(agreement.lines() if agreement else []),
        *cost_lines,
    ]
    return Result(all(link.ok for link in links), facts, lines)


def _cost(bench: Bench, engine: BoardEngine, cycles: Cycles | None) -> tuple[dict[str, Any], Lines]:
    hello = engine.board.hello
    clock_hz = bench.clock_hz or hello.counter.clock_hz
    time = cycles and cycles.microseconds(clock_hz)
    facts = {
        "cycles": dataclasses.asdict(cycles) if cycles else dict.fromkeys(("source", "min", "mean", "max")),
        "clock_hz": clock_hz,
        "step_us": time,
        "stack_bytes": engine.stack_bytes,
        "ram_bytes": hello.ram_bytes,
        "flash_bytes": hello.flash_bytes or None,
        "retries": engine.board.link.retries,
    }
    lines = [("cycles per step", str(cycles or f"unknown: {UNKNOWN}"))]
    if cycles and time:
        span = f"{time['mean']:,.1f} us mean, {time['max']:,.1f} max"
        lines.append(("time per step", f"{span}, from {cycles.source} cycles at {clock_hz / 1e6:g} MHz"))
    lines.append(("stack", f"{engine.stack_bytes:,} B at most in these steps"))
    if bench.elf:
        sizes, compiler = read_sizes(bench.elf), firmware.describe(bench.subject.compiler)
        return facts | dataclasses.asdict(sizes) | {"compiler": compiler}, [
            *lines,
            *size_lines(sizes),
            ("compiler", compiler),
        ]
    lines.append(("RAM", f"{hello.ram_bytes:,} B for the model"))
    lines += [("flash", f"{hello.flash_bytes:,} B for the model")] if hello.flash_bytes else []
    return facts, [*lines, ("link", f"{facts['retries']:,} requests had to be repeated")]

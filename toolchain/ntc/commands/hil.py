import dataclasses
import statistics
from pathlib import Path
from typing import Any

from ntc.build import firmware
from ntc.build.elf import read_sizes
from ntc.build.folder import last_build
from ntc.commands.check import STRESS_STEPS, agreement_facts
from ntc.commands.compile import size_lines
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.subject import open_subject
from ntc.engines.board import BoardEngine, on_port, on_virtual_board
from ntc.errors import NtcError
from ntc.verify.agreement import measure_agreement
from ntc.verify.exact import compare_exactly
from ntc.verify.junit import Link
from ntc.verify.probes import stress_inputs

VIRTUAL = "sim://"
CYCLE_SOURCES = {
    "estimated": "estimated by the cycle model, at zero wait states",
    "measured": "measured by the board's counter",
}


def hil(net: PathName | None = None, *, port: str, data: PathName | None = None, samples: int | None = None) -> Result:
    """Run samples on a board, compare every step with the integer model, and measure the cost."""
    if samples is not None and samples < 1:
        raise NtcError(f"--samples is {samples}; give at least 1")
    core = port.lower().removeprefix(VIRTUAL) if port.lower().startswith(VIRTUAL) else None
    subject = open_subject(last_build() if net is None else Path(net), optional_path(data), core)
    graph, program = subject.model.graph, subject.context.program
    chosen = None if subject.samples is None else subject.samples[:samples]
    inputs = stress_inputs(graph, STRESS_STEPS)[:samples] if chosen is None else chosen.inputs
    agreement = None if chosen is None else measure_agreement(graph, program, chosen)

    elf = None if core is None else subject.elf()
    with on_virtual_board(program, core, elf) if core and elf else on_port(program, port) as engine:
        exactness = compare_exactly(engine, inputs)
    if not exactness.ok:
        agreement = None  # it describes the integer model, which this board is not

    facts: dict[str, Any] = {
        "hash": f"{program.hash:016x}",
        "samples": len(inputs),
        "bit_exact": exactness.ok,
        "difference": exactness.difference and dataclasses.asdict(exactness.difference),
        "spike_agreement": exactness.spike_agreement,
        **agreement_facts(agreement),
        "cycles": _cycles(engine),
        "stack_bytes": engine.stack_bytes,
        "ram_bytes": engine.board.hello.ram_bytes,
    }
    made_up = "on made-up inputs, as there is no data, " if chosen is None else ""
    lines = [
        ("model", f"{subject.context.prefix} on {port}, hash {program.hash:016x}"),
        Link("integer == board", exactness.ok, f"{made_up}{exactness}").line(),
        ("spike agreement", f"{exactness.spike_agreement:.2%} between the board and the integer model"),
        *(agreement.lines() if agreement else []),
        *(("OUT OF RANGE", alert) for alert in (agreement.alerts if agreement else [])),
        ("cycles per step", _describe(facts["cycles"])),
        ("stack", f"{engine.stack_bytes:,} B at most in these steps"),
    ]
    if elf:
        sizes = read_sizes(elf)
        facts |= {**dataclasses.asdict(sizes), "compiler": firmware.compiler()}
        lines += [*size_lines(sizes), ("compiler", firmware.compiler())]
    else:
        lines.append(("RAM", f"{facts['ram_bytes']:,} B for the model"))
    return Result(exactness.ok and not (agreement and agreement.alerts), facts, lines)


def _cycles(engine: BoardEngine) -> dict[str, Any] | None:
    source, cycles = engine.board.hello.cycle_source, engine.cycles
    if source is None:
        return None
    return {
        "source": source,
        "min": min(cycles),
        "mean": round(statistics.fmean(cycles), 1),
        "max": max(cycles),
    }


def _describe(cycles: dict[str, Any] | None) -> str:
    if cycles is None:
        return "unknown: the board's cycle counter does not move"
    return f"{cycles['mean']:,.0f} mean, {cycles['max']:,} max, {CYCLE_SOURCES[cycles['source']]}"

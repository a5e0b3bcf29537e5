import dataclasses
import shutil
from pathlib import Path

from ntc.board_files import default_board
from ntc.build.host import load_sources
from ntc.commands.gates import measure, model_links
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.subject import Subject, open_subject
from ntc.data import Data
from ntc.engines.base import IntegerEngine
from ntc.engines.board import on_qemu, on_virtual_board
from ntc.engines.host import HostEngine
from ntc.files import check_writable, write_stamped
from ntc.ir.arrays import Array
from ntc.verify.agreement import Agreement, agreement_facts
from ntc.verify.difference import Difference
from ntc.verify.exact import compare_exactly
from ntc.verify.isolated import CrashError, isolated
from ntc.verify.junit import Link, junit_xml
from ntc.verify.probes import stress_inputs
from ntc_hil.virtual import qemu
from ntc_hil.virtual.machine import CORES

STRESS_STEPS = 16
EMULATED_SAMPLES = 5


def check(
    net: PathName, *, data: PathName | None = None, target: str | None = None, junit: PathName | None = None
) -> Result:
    """Check every link from the framework to the target's own kernels, with no board."""
    if junit is not None:
        check_writable(Path(junit), "check")
    subject = open_subject(Path(net), optional_path(data), target)
    model, samples = subject.model, subject.samples
    agreement = None if samples is None else measure(model, samples)
    return check_subject(subject, agreement, model_links(model, samples, agreement), samples, junit)


def check_subject(
    subject: Subject,
    agreement: Agreement | None,
    gates: list[Link],
    emulated: Data | None,
    junit: PathName | None = None,
) -> Result:
    """The target's kernels run the first few of the samples `emulated`."""
    program, samples = subject.context.program, subject.samples
    exact = _exact_links(subject, samples, emulated)
    links = [*gates, _range_link(agreement), *(link for link, _ in exact)]
    if junit is not None:
        write_stamped(Path(junit), junit_xml(program.name, links), "check")

    difference = next((difference for _, difference in exact if difference), None)
    facts = {
        "hash": f"{program.hash:016x}",
        "hash_without_data": None if subject.other_hash is None else f"{subject.other_hash:016x}",
        "bit_exact": all(link.ok is not False for link, _ in exact),
        "difference": difference and dataclasses.asdict(difference),
        **agreement_facts(agreement),
        "links": [dataclasses.asdict(link) for link in links],
    }
    lines = [
        ("model", f"{subject.context.prefix}, {subject.hash_text}"),
        *(link.line() for link in links),
    ]
    return Result(all(link.ok is not False for link in links), facts, lines + (agreement.lines() if agreement else []))


def _range_link(agreement: Agreement | None) -> Link:
    name = "declared ranges"
    if agreement is None:
        return Link(name, None, "there is no data")
    return Link(
        name,
        not agreement.alerts,
        "; ".join(agreement.alerts) or "no input was clamped, and nothing saturated",
    )


def _exact_links(subject: Subject, samples: Data | None, emulated: Data | None) -> list[tuple[Link, Difference | None]]:
    context = subject.context
    stress = stress_inputs(subject.model.graph, STRESS_STEPS)
    inputs = None if samples is None else samples.inputs
    name, host = "integer == host C", HostEngine(load_sources(context, subject.library))
    try:
        links = [isolated(lambda: _exact_link(name, host, inputs, stress))]
    except CrashError as crash:
        remedy = "undo the edits to the build's sources" if subject.edited else "please report this fault of ntc"
        return [(Link(name, False, f"the C crashed ({crash}); {remedy}"), None)]
    if not context.target.firmware:
        return links
    core, board = context.target.name, default_board(context.target)
    few = None if emulated is None else emulated.inputs[:EMULATED_SAMPLES]
    if core in CORES:
        with on_virtual_board(context.program, core, subject.elf(board)) as engine:
            return [*links, _exact_link(f"integer == sim://{core}", engine, few, stress)]
    if not (board.qemu and shutil.which(qemu.PROGRAM)):
        return [*links, (Link(f"integer == qemu://{core}", None, f"this core's kernels need {qemu.PROGRAM}"), None)]
    with on_qemu(context.program, board.qemu, subject.elf(board)) as engine:
        return [*links, _exact_link(f"integer == qemu://{core}", engine, few, stress)]


def _exact_link(
    name: str, engine: IntegerEngine, inputs: Array | None, stress: Array
) -> tuple[Link, Difference | None]:
    """Made-up inputs follow the data, to reach the weights and the saturation that it leaves untouched."""
    on_data = None if inputs is None else compare_exactly(engine, inputs)
    if on_data and on_data.difference:
        return Link(name, False, str(on_data)), on_data.difference
    stressed = compare_exactly(engine, stress)
    if on_data and stressed.ok:
        return Link(name, True, f"{on_data} and {stressed.steps} made-up steps"), None
    return Link(name, stressed.ok, f"on made-up inputs, {stressed}"), stressed.difference

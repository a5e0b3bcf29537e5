"""integer == C: runs a model's C on the host, and its target's kernels in an emulator."""

import shutil

from ntc.board_files import default_board
from ntc.build.host import load_sources
from ntc.commands.subject import Subject
from ntc.data import Data
from ntc.engines.base import IntegerEngine
from ntc.engines.board import on_qemu, on_virtual_board
from ntc.engines.host import HostEngine
from ntc.ir.arrays import Array
from ntc.verify.difference import Difference
from ntc.verify.exact import compare_exactly
from ntc.verify.isolated import CrashError, isolated
from ntc.verify.link import Link
from ntc.verify.probes import stress_inputs
from ntc_hil.virtual import qemu
from ntc_hil.virtual.machine import CORES

STRESS_STEPS = 16
EMULATED_SAMPLES = 5
PATIENCE_S = 10  # of CPU time, for one step of a batch
PATIENCE_PER_BYTE_S = 1e-5  # of the parameters: ten times what the integer model takes


def exact_links(subject: Subject, samples: Data | None, emulated: Data | None) -> list[tuple[Link, Difference | None]]:
    context = subject.context
    stress = stress_inputs(subject.model.graph, STRESS_STEPS)
    inputs = None if samples is None else samples.inputs
    name, host = "integer == host C", HostEngine(load_sources(context, subject.library))
    patience = PATIENCE_S + PATIENCE_PER_BYTE_S * sum(layer.flash_bytes for layer in context.layers)
    try:
        links = [isolated(lambda: _exact_link(name, host, inputs, stress), patience)]
    except CrashError as crash:
        remedy = "undo the edits to the build's sources" if subject.edited else "please report this fault of ntc"
        return [(Link(name, False, f"the C {crash}; {remedy}"), None)]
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

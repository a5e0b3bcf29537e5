"""What several test modules share."""

import itertools
import json
import os
import shutil
from pathlib import Path

import nir
import numpy as np
import pytest
from typer.testing import CliRunner

from networks import neurons, single_layer
from ntc.board_files import default_board, load_board
from ntc.build import firmware
from ntc.build.host import load_sources
from ntc.cli import app
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.engines.board import on_virtual_board
from ntc.engines.host import HostEngine
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.targets import load_target
from ntc_hil.virtual import qemu

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "tests/models"
SHARED = ROOT.parent / "shared"
UNDISTRIBUTED = "it needs data that is not distributed with ntc"
EXAMPLE = ROOT / "examples/vowels/net.yaml"
SIM = "sim://cortex-m4"
EXHAUSTIVE = bool(os.environ.get("NTC_EXHAUSTIVE"))  # whole matrices, of which CI has time for a covering part


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def refusal(*arguments):
    return cli(*arguments, status=2).stderr


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def shared(name):
    """Data that may not be distributed. Where its folder is beside the checkout, a missing file fails the test."""
    return SHARED / name if (SHARED / "corpus").is_dir() else pytest.skip(UNDISTRIBUTED)


def reference_model(case):
    """The folder of a trained model.nir and its data.npz."""
    return MODELS / case if (MODELS / case).is_dir() else shared("corpus") / case


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def board_drive(name, details="Version: V2J45M30"):
    """A folder with the files that an ST-LINK shows. It keeps an image, as it never mounts anew."""
    Path(name).mkdir(exist_ok=True)
    write(Path(name, "MBED.HTM"), "<!-- mbed Microcontroller Website and Authentication Shortcut -->")
    write(Path(name, "DETAILS.TXT"), details)
    return Path(name).resolve()


def write_nir(nodes, edges=None, path="model.nir"):
    """Without edges, the nodes form a chain."""
    edges = edges or list(itertools.pairwise(nodes))
    nir.write(path, nir.NIRGraph(nodes, edges, type_check=False))
    return path


def ports(inputs, outputs, **nodes):
    return {"input": nir.Input(np.array([inputs])), **nodes, "output": nir.Output(np.array([outputs]))}


def snntorch_lif(size, beta=0.9, threshold=1.0):
    tau = np.full(size, 1e-4 / (1 - beta))
    return nir.LIF(tau=tau, r=tau / 1e-4, v_leak=np.zeros(size), v_threshold=np.full(size, threshold))


def outputs_of(engine, inputs):
    outputs = {}
    for batch, step, values in engine.steps(inputs):
        outputs.update({(batch.start + row, step): value for row, value in enumerate(values)})
    return np.array([[outputs[sample, step] for step in range(inputs.shape[1])] for sample in range(len(inputs))])


def generated(program, target="cortex-m4"):
    context = Context.of(program, load_target(target))
    return context, render_library(context)


def host_engine(program):
    return HostEngine(load_sources(*generated(program)))


def virtual_m4(program):
    return on_virtual_board(program, "cortex-m4", firmware.link(*generated(program)))


def tiny_program():
    weights = np.random.default_rng(0).normal(0.2, 0.5, (5, 9))
    return lower(single_layer(neurons("a", {"input": weights}, Firing("subtract"), decay=0.9)))


def firmware_with(program, assembly="", code="", core="cortex-m4", board=None):
    """With something extra in each step."""
    board = load_board(board) if board else default_board(load_target(core))
    context, library = generated(program, board.core)
    marker = b"    net_layer_a_step(state);"
    extra = f'__asm__ volatile(".syntax unified; {assembly}" ::: "r0", "cc", "memory"); {code}'.encode()
    assert marker in library["src/net.c"]
    library["src/net.c"] = library["src/net.c"].replace(marker, marker + extra)
    return firmware.link(context, library, board)


def in_qemu(board, elf, count=True):
    """Gives a terminal, which to ntc is a device like any other."""
    tool(qemu.PROGRAM)
    Path("qemu.elf").write_bytes(elf)
    machine = load_board(board).qemu
    return qemu.running(machine.machine, machine.uart, Path("qemu.elf"), count=count)

"""What several test modules share."""

import itertools
import json
import shutil
from pathlib import Path

import nir
import numpy as np
import pytest
from typer.testing import CliRunner

from ntc.build import firmware
from ntc.build.host import load_sources
from ntc.cli import app
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.engines.board import on_virtual_board
from ntc.engines.host import HostEngine
from ntc.targets import load_target

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "tests/models"
EXAMPLE = ROOT / "examples/vowels/net.yaml"
SIM = "sim://cortex-m4"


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
    path = ROOT.parent / "shared" / name
    return path if path.exists() else pytest.skip(f"the reference models are not at {path}")


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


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

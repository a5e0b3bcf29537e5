"""The portable C of every operator on an AVR, where `int` has 16 bits, and on RV32."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from soak import other_cores, trial
from soak.entries import ENCODERS, LAYERS

from helpers import tool, write
from ntc.codegen.context import Context
from ntc.frontend.load import load
from ntc.targets import load_target
from ntc.verify.probes import stress_inputs

STATE_WORDS_MAX = 500  # larger networks seldom fit an AVR


@pytest.fixture(params=other_cores.CORES)
def core(request):
    found = other_cores.CORES[request.param]
    tool(found.compiler[0])
    tool(found.emulator[0])
    return found


@functools.cache
def drawn(seed):
    with tempfile.TemporaryDirectory() as folder:
        model, net, _ = trial.write_network(seed, Path(folder))
    return model, {entry["type"] for entry in (*net["layers"], *net.get("encoder", ()))}


def fault(model, core, inputs):
    return other_cores.first_fault(Context.of(model.program, load_target("host")), core, inputs)


def test_every_operator(core):
    unseen = {*LAYERS, *ENCODERS}
    for seed in range(500):
        if not unseen:
            break
        model, types = drawn(seed)
        if types & unseen and model.program.state_words <= STATE_WORDS_MAX:
            try:
                assert fault(model, core, stress_inputs(model.graph, 4)) is None, f"seed {seed}"
                unseen -= types
            except other_cores.TooLargeError:
                continue
    assert not unseen


@pytest.mark.parametrize("bits", [8, 16])
def test_a_convolution_whose_rows_are_wider_than_an_int(core, bits):
    random = np.random.default_rng(0)
    np.save("w.npy", random.normal(0.3, 0.6, (2, 1, 2, 3)))
    layer = "{name: a, type: if, reset: subtract, span: 64, weights: w.npy, convolution: {shape: [1, 3, 32]}}"
    model = load(Path(write("net.yaml", f"input: {{kind: binary}}\nprecision: {{weights: {bits}}}\nlayers: [{layer}]")))
    assert fault(model, core, random.random((2, 6, 96)) < 0.1) is None


def test_inputs_with_their_own_offsets(core):
    layer = "{name: a, type: li, decay: 0.5, weights: [[0.01, 2]], bias: -1590}"
    model = load(Path(write("net.yaml", f"input: {{ranges: [[101000, 101600], [280, 300]]}}\nlayers: [{layer}]")))
    assert fault(model, core, stress_inputs(model.graph, 4)) is None


@pytest.mark.parametrize("longest", [12, 40])
def test_a_delay_for_each_synapse(core, longest):
    random = np.random.default_rng(0)
    weights, delays = random.normal(0, 1, (12, 3)).tolist(), random.integers(0, longest, (12, 3)).tolist()
    layer = f"{{name: a, type: li, decay: 0.5, weights: {weights}, delays: {delays}}}"
    model = load(Path(write("net.yaml", f"layers: [{layer}]")))
    assert fault(model, core, random.random((1, 50, 3)) < 0.3) is None

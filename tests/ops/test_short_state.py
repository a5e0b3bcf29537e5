"""16-bit state: its keys, its ranges, what it keeps of a model, and its C on every core."""

import contextlib
import functools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cell_networks import awkward_cells, random_cells
from exactness import on_core
from helpers import (
    EXHAUSTIVE,
    MODELS,
    cli,
    cli_json,
    generated,
    reference_model,
    refusal,
    write,
)
from networks import FIRINGS, neurons, random_graph, single_layer
from ntc.codegen.audit import audit
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError
from ntc.frontend.load import load
from ntc.ir.arrays import FLAGS
from ntc.ir.graph import Graph
from ntc.ir.program import Flag
from ntc.ops.fixed import SHORT_MAX
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.passes.lower import lower
from ntc.verify.exact import compare_exactly
from ntc.verify.outcomes import observe
from ntc.verify.probes import stress_inputs

CORES = ["host", *(f"cortex-{core}" for core in ("m0plus", "m3", "m4", "m7", "m33", "m55"))]
LIF = {"type": "lif", "decay": 0.9, "reset": "subtract", "weights": [[0.31, -0.47], [0.53, 0.29]]}


def model(*layers, **keys):
    named = [{"name": name, **layer} for name, layer in zip("abc", layers, strict=False)]
    return load(Path(write("net.yaml", json.dumps({"input": {"kind": "binary"}, "layers": named, **keys}))))


def extreme_inputs(graph, steps=16):
    wild = np.random.default_rng(1).choice([-1e9, 0, 1e9], (1, steps, graph.layers[0].size))
    return np.concatenate([stress_inputs(graph, steps), wild])


@functools.cache
def random_networks(seed):
    """The first from this seed on that 16 bits can hold. Its spans are narrow, so that most layers saturate."""
    for number in range(seed, seed + 10_000, 1000):
        graph = random_graph(number)
        first, *others = graph.layers
        layers = (replace(layer, state_bits=16, span=layer.span and min(layer.span, 16.0)) for layer in others)
        with contextlib.suppress(NtcError):
            return lower(replace(graph, layers=(first, *layers))), extreme_inputs(graph)
    raise AssertionError(seed)


@functools.cache
def every_rule(seed):
    """Layers side by side, dense and convolutions, with ranges that are proved and ranges that both ends pass."""
    random, layers, window = np.random.default_rng(seed), [], Window.of((2, 3, 4), (2, 2), (1, 1), (0, 1))
    firings = FIRINGS[seed % 2 :: 2]
    for number, firing in enumerate(firings):
        size, strength = int(random.choice([1, 2, 7, 10, 19])), random.choice([0.1, 0.4, 1.5])
        synapses = Synapses("input", random.normal(0, 1, (size, 24)) + random.choice([-1, 0, 1], (size, 1)))
        if number % 3 == 0:
            filters = random.normal(0, 1, (4, 8)) + np.array([[1], [-1], [0], [0]])
            synapses, size = Synapses("input", filters, window, window.positions), 4 * window.positions
        options = {
            "decay": [1, 0.8, random.uniform(0.5, 0.95, size)][random.integers(3)],
            "synapse_decay": [None, None, 0.6][random.integers(3)],
            "bias": [0, 0.1, random.uniform(-0.1, 0.3, size)][random.integers(3)],
            "floor": [None, None, -1.0][random.integers(3)],
            "span": [None, 8.0][random.integers(2)],
            "weight_bits": int(random.choice([4, 8, 8, 16])),
        }
        layer = neurons(f"n{number}", {"input": np.zeros((size, 1))}, firing, state_bits=16, **options)
        layers.append(replace(layer, synapses=(replace(synapses, weights=synapses.weights * strength),)))
    graph = Graph("net", (Input("input", 24, "signed", -1, 1), *layers), "n0")
    return lower(graph), extreme_inputs(graph)


NETWORKS = {
    "rules": every_rule,
    "networks": random_networks,
    "equations": lambda seed: random_cells(seed, state=16),
    "awkward": lambda _: awkward_cells(16),
}
COVERING = [
    *(("rules", core) for core in CORES[:4]),
    *(("networks", core) for core in CORES[3:]),
    *(("equations", core) for core in CORES[1:3]),
    ("awkward", "cortex-m4"),
]


@pytest.mark.parametrize(("kind", "core"), [(k, c) for k in NETWORKS for c in CORES] if EXHAUSTIVE else COVERING)
def test_every_state_word_is_exact_on_extreme_inputs(kind, core):
    program, inputs = NETWORKS[kind](CORES.index(core))
    with on_core(program, core) as engine:
        assert compare_exactly(engine, inputs).difference is None


def test_those_inputs_reach_both_ends_and_proved_layers_need_no_check():
    program, inputs = every_rule(0)
    audit(generated(program)[1])
    engine, ends = IntEngine(program), set()
    for _ in engine.steps(inputs):
        for layer in program.layers[1:]:
            state = engine.state()[layer.name]
            ends |= {state["v"].min(), state["v"].max()}
            assert layer.checks or not state[FLAGS].any()
    assert (min(ends), max(ends)) == (-SHORT_MAX, SHORT_MAX)
    assert {bool(layer.checks) for layer in program.layers[1:]} == {False, True}


def test_a_layer_takes_from_the_top_level_the_width_that_it_leaves_out():
    layers = LIF, LIF | {"precision": {"state": 32}}, LIF | {"precision": {"weights": 4}}
    found = model(*layers, precision={"weights": 8, "state": 16}).program.layers[1:]
    assert [(layer.synapses[0].bits, layer.state_bits) for layer in found] == [(8, 16), (8, 32), (4, 16)]


def test_it_halves_the_variables_ram():
    def ram(state):
        wide = LIF | {"type": "cubalif", "synapse_decay": 0.5, "weights": [[0.3, 0.2]] * 100}
        return generated(model(wide, precision={"state": state}).program)[0].layers[1].ram_bytes

    assert ram(32) - ram(16) == 2 * 2 * 100


def test_a_membrane_saturates_at_its_span_and_sets_the_flag():
    layer = neurons("a", {"input": [[-1.5]]}, Firing("zero"), state_bits=16)
    engine = IntEngine(lower(single_layer(layer)))
    flags = [engine.state()["a"][FLAGS].item() for _ in engine.steps(np.ones((1, 23, 1)))]
    assert flags == [0] * 21 + [Flag.STATE_RANGE] * 2  # 32 thresholds
    assert engine.state()["a"]["v"].item() == -SHORT_MAX


COUNTER = {"type": "cell", "weights": [[1, 1]], "step": "n = n + 1; z = x + n > 9", "emit": "z"}


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (LIF | {"decay": 1, "span": 10_000}, "too coarse for a threshold"),
        (LIF | {"decay": 0.9999}, "rounds to nothing"),
        (COUNTER | {"start": {"n": 40_000}}, "its input moves n by at most 1 a step"),
        (COUNTER | {"span": {"n": 40_000}}, "the whole number n may pass 16 bits"),
    ],
)
def test_what_only_32_bits_can_hold_is_refused_with_that_remedy(layer, cause):
    assert model(layer).program
    with pytest.raises(NtcError, match=f"{cause}.*state: 32"):
        _ = model(layer, precision={"state": 16}).program


def test_init_writes_the_width_and_a_span_that_suits_it():
    folder = MODELS / "sinabs_mnist_iaf"
    given = folder / "model.nir", "--data", folder / "data.npz", "--framework", "sinabs"
    cli("init", *given, "--state", 16)
    assert {layer.state_bits for layer in load(Path("net.yaml")).program.layers[1:]} == {16}
    assert cli_json("check", "net.yaml")["ok"]
    assert "choose from 16, 32" in refusal("init", *given, "--state", 8, "-o", "other.yaml")


CONVOLUTIONS = [("snntorch_mnist_conv", "snntorch", 0.99), *[("paper_nmnist_cnn", "sinabs", 1)] * EXHAUSTIVE]


@pytest.mark.parametrize(("case", "framework", "share"), CONVOLUTIONS)
def test_convolutions_keep_their_classes_with_weights_in_the_membranes_units(case, framework, share):
    folder = reference_model(case)
    keys = {"model": str(folder / "model.nir"), "data": str(folder / "data.npz"), "framework": framework}
    keys |= {"reset": "subtract_next"} if framework == "snntorch" else {}
    loaded = load(Path(write("net.yaml", json.dumps(keys | {"precision": {"weights": 8, "state": 16}}))))
    seen = observe(loaded.graph, loaded.program, loaded.data)
    assert np.mean(seen.same_class) >= share
    assert not seen.flagged.any()
    groups = (group for layer in loaded.program.layers for group in getattr(layer, "synapses", ()))
    assert {group.shift for group in groups if group.window} == {0}

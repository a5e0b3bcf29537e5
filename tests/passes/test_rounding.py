"""Weights on a grid keep their codes, and others are rounded with the model's data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import generated, host_engine, outputs_of, write
from networks import neurons, single_layer
from ntc.build import firmware
from ntc.build.host import load_sources
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.data import Data
from ntc.engines.board import on_virtual_board
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.graph import Graph
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.ops.synapses import compensation
from ntc.ops.synapses.grids import find_grid
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.passes.lower import lower
from ntc.passes.rounding_data import halves, rounding_with, unseen
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

RANGES = {"binary": (0, 1), "signed": (-1, 1), "count": (0, 100), "analog": (-0.7, 0.9)}


@pytest.mark.parametrize("kind", ["binary", "analog"])
@pytest.mark.parametrize("per_neuron", [False, True])
@pytest.mark.parametrize(("trained", "bits"), [(4, 4), (8, 8), (4, 8), (8, 16)])
def test_a_grid_keeps_its_codes_at_any_scale(trained, bits, per_neuron, kind):
    random, top = np.random.default_rng(0), 2 ** (trained - 1)
    codes = random.integers(-top // 2, top // 2, (9, 40))
    codes[:3, 0], codes[2:5, 1], codes[:, 2], codes[8] = -top, top - 1, 1, 0
    scales = np.float32(random.uniform(0.1, 0.6, (9 if per_neuron else 1, 1)) / top)
    weights, gain = codes.astype(np.float32) * scales, random.uniform(0.5, 1, 9)
    layer = neurons("a", {"input": weights}, decay=0.9, gain=gain, weight_bits=bits)
    lowered = lower(single_layer(layer, kind, *RANGES[kind]))["a"]
    assert np.array_equal(lowered.synapses[0].weights, codes)
    assert lowered.synapses[0].as_reals(2.0**lowered.exponent).weights == pytest.approx(weights * gain[:, None], 2e-6)


def test_what_only_nearly_lies_on_a_grid_does_not():
    codes = np.random.default_rng(0).integers(-8, 8, (4, 50)) * 0.03
    assert find_grid(codes)
    assert not find_grid(codes + 1e-5 * np.eye(4, 50))
    assert not find_grid(np.array([[1, 0.5, 1e-9]]))
    kept = [bool(Synapses("input", np.array([row])).grid(4)) for row in ([0.8, 0.1], [-0.8, 0.1], [1, -0.8])]
    assert kept == [False, True, False]


@pytest.mark.parametrize(
    ("kind", "core"),
    [
        *((kind, "cortex-m4") for kind in RANGES),
        *((kind, "cortex-m0plus") for kind in ("binary", "signed", "analog")),
    ],
)
def test_the_lowest_code_fills_no_lane(kind, core):
    """Every source fires at each end of its range. Scales that are whole and that are not take different kernels."""
    (low, high), sources, layers = RANGES[kind], 300, []
    window = Window.of((150, 1, 2), (1, 2))
    for bits, unit in ((4, 2.0**-6), (8, 2.0**-10), (4, 0.0137), (8, 0.00093)):
        top = 2 ** (bits - 1)
        codes = np.repeat([[-top], [-top], [top - 1], [-top], [top - 1], [top - 1]], sources, axis=1)
        codes[:, -1] = 1
        dense = neurons(f"d{len(layers)}", {"input": codes * unit}, decay=0.5, weight_bits=bits)
        summing = neurons(f"c{len(layers)}", {"input": codes}, Firing("subtract"), span=1e5, weight_bits=bits)
        layers += [dense, replace(summing, synapses=(Synapses("input", codes * unit, window, 1),))]
    program = lower(Graph("net", (Input("input", sources, kind, low, high), *layers), "d0"))
    assert [layer.synapses[0].weights.min() for layer in program.layers[1:]] == [-8, -8, -128, -128] * 2
    inputs = np.array([[(np.arange(sources) < count) * end for end in {low, 1, high} for count in (255, 256, 300)]])
    inputs = inputs.clip(low, high)
    with on_virtual_board(program, core, firmware.link(*generated(program, core))) as board:
        assert compare_exactly(board, inputs).difference is None
    if core == "cortex-m4":
        assert compare_exactly(host_engine(program), inputs).difference is None


@pytest.mark.parametrize(
    ("kind", "core", "optimize"),
    [("analog", "cortex-m4", "size"), ("analog", "cortex-m0plus", "speed"), ("binary", "host", "speed")],
)
def test_four_bits_take_half_a_byte(kind, core, optimize):
    """The matrices are too large to be widened for speed."""
    random, window = np.random.default_rng(0), Window.of((3, 3, 5), (3, 3), dilation=(1, 1 + (optimize == "speed")))
    dense, first = random.normal(0, 0.3, (299, 45)), Input("input", 45, kind, *RANGES[kind])
    sets = {
        "dense": Synapses("input", dense[:95]),
        "pruned": Synapses("input", dense * (random.random(dense.shape) < 0.01)),
        "diagonal": Synapses("input", dense[0]),
        "filters": Synapses("input", dense[:5, :27], window, window.positions),
        "of_membranes": Synapses("dense", random.normal(0, 0.1, (47, 95))),
    }

    def context(bits):
        options = {"decay": 0.5, "weight_bits": bits, "span": 64.0}
        layers = (replace(neurons(k, {"": np.zeros(s.size)}, **options), synapses=(s,)) for k, s in sets.items())
        program = lower(Graph("net", (first, *layers), "dense"))
        return Context.of(program, load_target(core), optimize=optimize)

    narrow, wide = context(4), context(8)
    for ours, theirs in zip(narrow.layers[1:], wide.layers[1:], strict=True):
        assert ours.constants["weights"].values.nbytes <= theirs.constants["weights"].values.nbytes / 2 + 16
    inputs, library = stress_inputs(Graph("net", (first,), "input"), 6), render_library(narrow)
    if core == "host":
        assert compare_exactly(HostEngine(load_sources(narrow, library)), inputs).difference is None
    else:
        with on_virtual_board(narrow.program, core, firmware.link(narrow, library)) as board:
            assert compare_exactly(board, inputs).difference is None


def correlated(samples, steps, size):
    random = np.random.default_rng(1)
    return (random.normal(size=(samples, steps, 3)) @ random.normal(size=(3, size)) > 0.5).astype(float)


def layer_of(kind, bits=4):
    random = np.random.default_rng(0)
    layer = neurons("a", {"input": random.normal(0, 0.2, (8, 48))}, decay=0.8, weight_bits=bits)
    if kind == "recurrent":
        return replace(layer, synapses=(*layer.synapses, Synapses("a", random.normal(0, 0.02, (8, 8)))), span=64.0)
    if kind == "convolution":
        window = Window.of((8, 2, 3), (2, 2), groups=2)
        return replace(layer, synapses=(Synapses("input", random.normal(0, 0.2, (4, 16)), window, 2),))
    return layer


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("kind", ["dense", "recurrent", "convolution", "in blocks"])
def test_data_lessens_the_error_on_other_samples(kind, bits, monkeypatch):
    if kind == "in blocks":
        monkeypatch.setattr(compensation, "SOURCES_TOGETHER", 25)
    graph, inputs = Graph("net", (Input("input", 48), layer_of(kind, bits)), "a"), correlated(24, 20, 48)
    first, second = halves(len(inputs))
    nearest, with_data = lower(graph), lower(rounding_with(graph, Data(Path(), inputs), first, second))
    exact = outputs_of(FloatEngine(graph), inputs[second])
    before, after = (np.std(outputs_of(IntEngine(each), inputs[second]) - exact) for each in (nearest, with_data))
    assert after < 0.7 * before
    assert [group.shift for group in with_data["a"].synapses] == [group.shift for group in nearest["a"].synapses]


def test_pruned_weights_stay_zero():
    weights = layer_of("dense").synapses[0].weights * (np.arange(48) % 3 == 0)
    graph = single_layer(neurons("a", {"input": weights}, decay=0.8, weight_bits=4))
    program = lower(rounding_with(graph, Data(Path(), correlated(24, 20, 48)), *halves(24)))
    assert program.hash != lower(graph).hash
    assert not program["a"].synapses[0].weights[weights == 0].any()


CELL = {"type": "cell", "step": "u = 0.8 * u * (1 - z) + x\nz = u > 1", "emit": "z"}
LIF = {"type": "lif", "decay": 0.8, "reset": "zero"}


def net(inputs, bits=4, layer=LIF, data="d.npz"):
    np.savez("d.npz", inputs=inputs)
    np.save("w.npy", np.float32(abs(layer_of("dense").synapses[0].weights) / 5))
    keys = {"precision": {"weights": bits}, "require": {"same_class": 0.1}} | ({"data": data} if data else {})
    return Path(write("net.yaml", json.dumps(keys | {"layers": [{"name": "a", "weights": "w.npy", **layer}]})))


def test_only_half_of_the_data_that_net_yaml_names_bears_on_narrow_weights():
    def hashed(inputs, **options):
        return load(net(inputs, **options), Path("d.npz")).program.hash

    inputs, (first, second) = correlated(24, 20, 48), halves(24)
    other_first, other_second = inputs.copy(), inputs.copy()
    other_first[first], other_second[second] = 1 - inputs[first], 1 - inputs[second]
    assert hashed(inputs) == hashed(other_second) != hashed(other_first)
    assert hashed(inputs, bits=16) == hashed(other_first, bits=16)
    nearest = hashed(inputs, data=None)
    assert nearest == hashed(other_first, data=None) == hashed(inputs[:7]) == hashed(inputs[[0, 1] * 12])
    assert nearest != hashed(inputs)
    assert np.flatnonzero(unseen(load(net(inputs)).graph, inputs[::-1])[::-1]).tolist() == sorted(second)


def test_agreement_is_of_the_samples_that_rounding_did_not_see():
    inputs, (first, second) = correlated(24, 20, 48), halves(24)
    inputs[second] = np.random.default_rng(0).random((12, 20, 48)) < 0.4
    np.savez("held.npz", inputs=inputs[second])
    np.savez("seen.npz", inputs=inputs[first])
    path = net(inputs, layer={"type": "li", "decay": 0.8})
    whole, held, seen = (ntc.check(path, data=f"{name}.npz", target="host") for name in ("d", "held", "seen"))
    assert [each["rounded_with"] for each in (whole, held, seen)] == [12, 0, 12]
    assert whole["relative_error"] == pytest.approx(held["relative_error"])
    assert whole["relative_error"] > 1.5 * seen["relative_error"]
    assert whole["max_output_error"] == pytest.approx(held["max_output_error"])

    def required(share):
        limit = {"require": {"relative_error": share * held["relative_error"]}}
        return ntc.check(write("strict.yaml", json.dumps(json.loads(path.read_text()) | limit)), target="host")

    assert required(1.01).ok
    assert "Set `precision: {weights: 8}`" in str(failed := required(0.99)) and not failed.ok


@pytest.mark.parametrize("layer", [LIF, CELL])
def test_certificates_compare_with_the_users_own_weights(layer):
    model = load(net(inputs := correlated(60, 3, 48), layer=layer))
    assert model.graph["a"].rounds_with_data
    assert np.array_equal(model.graph["a"].dynamics.synapses[0].weights, np.load("w.npy"))
    in_float, in_int = (outputs_of(engine, inputs) for engine in (FloatEngine(model.graph), IntEngine(model.program)))
    identical = (in_float == in_int).all(axis=(1, 2))
    certified = np.array([sample["spikes_certified"] for sample in ntc.certify("net.yaml")["samples"]])
    assert certified.any() and not identical.all()
    assert identical[certified].all()

"""Convolution, pooling, delays and the rest of NIR, against a node-by-node reading written here."""

import itertools
from pathlib import Path

import h5py
import nir
import numpy as np
import pytest

import ntc
from exactness import assert_clean_under_sanitizers, assert_exact_everywhere, hard_inputs
from helpers import cli_json, outputs_of, refusal, write, write_nir
from learners import in_c, net
from nir_networks import (
    NETS,
    MaxPool2d,
    Net,
    literally,
    prepare,
)
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.arrays import OUT
from ntc.verify.exact import compare_exactly

POOLS = ("sumpool", "maxpool")


@pytest.mark.parametrize("kind", ["binary", "signed", "analog"])
@pytest.mark.parametrize("name", NETS)
def test_float_is_the_literal_reading_and_integers_follow_it(name, kind):
    inputs, expected = prepare(name, kind)
    model = load(Path("net.yaml"))
    assert np.count_nonzero(expected) >= 5
    assert outputs_of(FloatEngine(model.graph), inputs) == pytest.approx(expected, abs=1e-12)
    assert np.mean(abs(outputs_of(IntEngine(model.program), inputs) - expected) < 1e-3) > 0.99


@pytest.mark.parametrize(
    ("name", "kind", "bits"),
    list(zip(NETS, itertools.cycle(["analog", "signed", "binary", "signed"]), itertools.cycle([16, 8, 32]))),
)
def test_the_c_is_exact(name, kind, bits):
    prepare(name, kind, bits)
    model = load(Path("net.yaml"))
    assert_exact_everywhere(model.program, hard_inputs(model.graph, 8))
    assert_clean_under_sanitizers(model.program, hard_inputs(model.graph, 8))


def test_pools_of_32_bit_values_drop_bits_in_c_too():
    curve = {"name": "curve", "type": "spline", "tau": 1, "span": 4, "cells": 2, "emit": "coefficients"}
    pools = [{"name": kind, "type": kind, "from": "curve", "shape": [1, 1, 5], "kernel": [1, 2]} for kind in POOLS]
    model = load(net(curve, *pools, input={"range": [0, 1]}))
    assert all(model.program[kind].shift for kind in POOLS)
    assert compare_exactly(in_c(model.program), np.random.default_rng(0).random((1, 12, 3))).ok


@pytest.mark.parametrize("kind", ["binary", "analog"])
@pytest.mark.parametrize("name", NETS)
def test_certificates_are_given_and_true(name, kind):
    certified = {}
    for bits in (8, 32):
        prepare(name, kind, bits)
        result = ntc.certify("net.yaml")
        assert result.ok  # which it is not if a run refutes one
        certified[bits] = result["spikes_certified_share"]
    assert certified[32] >= 0.5


def test_pooling_is_folded_only_where_that_is_exact():
    def layers(name):
        prepare(name)
        return [type(layer).__name__ for layer in load(Path("net.yaml")).graph.layers[1:]]

    assert layers("pool folded into a kernel") == ["Neurons"]
    assert layers("padded pool of currents") == ["Neurons", "Pool", "Neurons"]


def test_several_inputs_may_be_saved_by_name():
    inputs, expected = prepare("several inputs and outputs")
    np.savez(
        "named.npz", **{"inputs.input10": inputs[..., 5:].reshape(4, 12, 2, 3, 3), "inputs.input": inputs[..., :5]}
    )
    assert ntc.run("net.yaml", data="named.npz", engine="float")["outputs"] == pytest.approx(expected)


def test_listed_layers_equal_their_nir_form():
    net = (
        Net(0, (2, 6, 6))
        .conv(4, (3, 2), (2, 1), 1, 1, 2)
        .lif()
        .pool(MaxPool2d)
        .add(nir.Delay(np.full((4, 1, 3), 2.0)))
        .out()
    )
    np.savez("w.npz", w=net.nodes["n1"].weight, b=net.nodes["n1"].bias)
    write(
        "net.yaml",
        """layers:
        - {name: a, type: lif, decay: 0.6666666666666667, threshold: 0.4, reset: zero, weights: "w.npz:w",
           bias: "w.npz:b", convolution: {shape: [2, 6, 6], stride: [2, 1], padding: 1, groups: 2}}
        - {name: b, type: maxpool, shape: [4, 3, 7], kernel: 2}
        - {name: c, type: delay, steps: 2}""",
    )
    inputs = net.random.integers(0, 2, (1, 9, 72))
    got = outputs_of(FloatEngine(load(Path("net.yaml")).graph), inputs)
    assert got.any()
    assert np.array_equal(got[0], literally(net.nodes, net.edges, inputs[0]))


def edited(changes):
    prepare("strided, padded, dilated, grouped")
    with h5py.File("model.nir", "r+") as file:
        for path, value in changes.items():
            file["node/nodes"].pop(path, None)
            if value is not None:
                file["node/nodes"][path] = value


def test_parameters_by_channel_a_first_membrane_and_no_input_shape():
    edited({"n1/input_shape": None, "n2/v_threshold": np.arange(1.0, 7).reshape(6, 1, 1), "n2/v_start": 0.25})
    layer = load(Path("net.yaml")).graph["n2"]
    assert layer.threshold.tolist() == np.repeat(np.arange(1.0, 7), layer.size // 6).tolist()
    assert set(layer.initial(1)["v"].ravel()) == {0.25}
    assert layer.initial(1)[OUT].shape == (1, 6 * 4 * 9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n1/stride": [0, 1]}, "node 'n1': its stride is [0, 1]"),
        ({"n1/stride": 1.5}, "whole numbers"),
        ({"n1/padding": "same"}, "node 'n1': padding 'same' means different things with a stride"),
        ({"n1/dilation": 40}, "node 'n1': its kernel spans"),
        ({"n1/groups": 4}, "node 'n1': 4 groups do not divide"),
        ({"n1/input_shape": [9, 7]}, "node 'n1': its input_shape is [9, 7], and it is fed [4, 7, 9]"),
        ({"n1/padding": 60_000}, "node 'n1': it reads more than"),
        ({"n1/type": "Conv3d"}, "node 'n1' is a Conv3d, which ntc does not compile"),
    ],
)
def test_a_wrong_convolution_is_named(changes, message):
    edited(changes)
    assert message in refusal("compile", "net.yaml")


def test_a_delay_is_in_seconds_and_must_be_whole_steps():
    write_nir(Net(0, (2,)).add(nir.Delay(np.float32([0.002, 0.003]))).out().nodes)
    write("net.yaml", "model: model.nir\nframework: nir\ndt: 0.001")
    assert load(Path("net.yaml")).graph["n1"].taps.steps.tolist() == [2, 3]
    assert cli_json("check", "net.yaml")["bit_exact"]
    write("net.yaml", "model: model.nir\nframework: nir\ndt: 0.002")
    assert "node 'n1', at dt = 0.002: it delays by 1..1.5 steps" in refusal("compile", "net.yaml")
    assert "it delays by" in refusal("compile", write("net.yaml", "model: model.nir\nframework: nir\ndt: 10"))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("type: maxpool, shape: [100, 300, 300], kernel: 1", "9,000,000 wide; the limit is 65,535"),
        ("type: sumpool, shape: [600, 10, 10], kernel: 1, padding: 1", "it makes 86,400 values"),
        ("type: maxpool, shape: [1, 4, 4], kernel: 2, padding: 2", "hold only padding"),
        ("type: delay, steps: [1, 1e9]", "it would hold more than"),
        ("type: i, weights: [[[1, 2]]]", "filters need a line such as `convolution:"),
        ("type: i, weights: [[[1, 2]]], convolution: {shape: [2, 9]}", "not [channels, 2, taps]"),
    ],
)
def test_a_wrong_listed_layer(layer, message):
    assert message in refusal("compile", write("net.yaml", f"layers: [{{name: a, {layer}}}]"))


def test_a_loop_with_two_entries_needs_its_late_edge_stated():
    net = (
        Net(1, (3,)).linear(3).lif("a").linear(3).lif("b").out().back_to("input", (3,)).add(nir.Scale(np.ones(3)), "by")
    )
    net.joins(("by", "b"), ("b", "a")).nodes = {name: net.nodes[name] for name in ("input", "by", *net.nodes)}
    write_nir(net.nodes, net.edges)
    keys = "model: model.nir\nframework: nir\ndt: 1\ninput: {kind: binary}\n"
    assert "does not say which of its edges" in refusal("compile", write("net.yaml", keys))
    assert "did you mean 'b -> a'?" in refusal("compile", write("net.yaml", keys + "late_edges: [[bb, a]]"))
    inputs = net.random.integers(0, 2, (1, 30, 3))
    graph = load(Path(write("net.yaml", keys + "late_edges: [[b, a]]"))).graph
    assert np.array_equal(outputs_of(FloatEngine(graph), inputs)[0], literally(net.nodes, net.edges, inputs[0]))

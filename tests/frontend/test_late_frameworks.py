"""Spyx and Lava-dl hand a layer's spikes on a step late. Their cells are stepped here by their own equations."""

from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import cli, ports, refusal, write_nir

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.integers(0, 2, (4, 50, 6))
FIRST, SECOND, LOOP = (RANDOM.normal(0.15, 0.5, shape) for shape in ((8, 6), (4, 8), (8, 8)))
BIAS, ALPHA, BETA = RANDOM.normal(0, 0.1, 4), 0.5, 0.875


def spyx_steps(kind, currents, loop=None):
    v, i, spikes = 0 * currents[:, 0], 0, []
    for x in currents.swapaxes(0, 1):
        spikes.append(z := (v > 1) * 1.0)
        x = x if loop is None else x + z @ loop.T
        i = ALPHA * i + x
        v = {"IF": v + x - z, "LIF": BETA * v + x - z, "CubaLIF": BETA * (v - z) + i}[kind]
    return np.stack(spikes, 1)


def spyx_node(kind, shape, dt=1.0):
    one = np.ones(shape, np.float32)
    shared = {"r": BETA * one, "v_leak": 0 * one, "v_threshold": one}
    if kind == "CubaLIF":
        return nir.CubaLIF(tau_mem=dt / (1 - BETA) * one, tau_syn=dt / (1 - ALPHA) * one, **shared)
    return nir.LIF(tau=dt / (1 - BETA) * one, **shared) if kind == "LIF" else nir.IF(one, one)


def assert_reproduced(expected, *options, inputs=INPUTS, framework, **recordings):
    assert 0.02 < expected.mean() < 0.98
    np.savez("data.npz", inputs=inputs, expected=expected, **recordings)
    cli("init", "model.nir", "--data", "data.npz", *options)
    assert f"framework: {framework}" in Path("net.yaml").read_text()
    assert (ntc.run("net.yaml", engine="float")["outputs"] == expected).all()


@pytest.mark.parametrize(("kind", "dt"), [("IF", 1), ("LIF", 1), ("LIF", 1e-3), ("CubaLIF", 1)])
def test_spyx_is_found_and_reproduced(kind, dt):
    hidden = spyx_steps(kind, INPUTS @ FIRST.T)
    a, b = spyx_node(kind, 8, dt), spyx_node(kind, 4, dt)
    write_nir(ports(6, 4, fc1=nir.Linear(FIRST), a=a, fc2=nir.Affine(SECOND, BIAS), b=b))
    assert_reproduced(spyx_steps(kind, hidden @ SECOND.T + BIAS), framework="spyx", **{"a.spikes": hidden})


def test_spyx_s_recurrent_block_takes_its_input_past_its_weights():
    inner = {"r.input": nir.Input(np.array([8])), "r.output": nir.Output(np.array([8]))}
    inner |= {"r.lif": spyx_node("LIF", 8), "r.w_rec": nir.Linear(LOOP / 4)}
    edges = [("r.input", "r.w_rec"), ("r.w_rec", "r.lif"), ("r.lif", "r.w_rec"), ("r.lif", "r.output")]
    write_nir(ports(6, 8, fc=nir.Linear(FIRST), r=nir.NIRGraph(inner, edges, type_check=False)))
    assert_reproduced(spyx_steps("LIF", INPUTS @ FIRST.T, LOOP / 4), framework="spyx")
    assert ntc.check("net.yaml", target="host").ok


def test_spyx_0_1_holds_its_matrices_transposed():
    write_nir(ports(6, 8, linear=nir.Linear(FIRST.T), LIF=spyx_node("LIF", 8)))
    assert "framework: spyx" in refusal("init", "model.nir")
    assert_reproduced(spyx_steps("LIF", INPUTS @ FIRST.T), "--framework", "spyx", framework="spyx")


def test_spyx_flattens_with_the_channels_last():
    filters, images = np.array([0.3, 0.7]), INPUTS[..., :4].reshape(4, 50, 1, 2, 2)
    convolution = nir.Conv2d((2, 2), filters.reshape(2, 1, 1, 1), 1, "valid", 1, 1, np.zeros(2))
    nodes = {"conv": convolution, "a": spyx_node("LIF", (2, 2, 2)), "flat": nir.Flatten(np.array([2, 2, 2]), 0)}
    write_nir(
        ports(4, 4, **nodes, fc=nir.Linear(SECOND), b=spyx_node("LIF", 4)) | {"input": nir.Input(np.array([1, 2, 2]))}
    )
    hidden = spyx_steps("LIF", (images[:, :, 0, ..., None] * filters).reshape(4, 50, 8))
    assert_reproduced(spyx_steps("LIF", hidden @ SECOND.T), inputs=images, framework="spyx")


def test_lava_is_found_and_reproduced():
    def block(currents):
        v, i, spikes = 0, 0, [0 * currents[:, 0]]
        for x in currents.swapaxes(0, 1):
            i = ALPHA * i + x
            v = BETA * v + i
            spikes.append(v > 1)
            v = v * (v <= 1)
        return np.stack(spikes[:-1], 1)

    def node(size):
        synapse, membrane, one = 1 / (1 - ALPHA), 1 / (1 - BETA), np.ones(size)
        return nir.CubaLIF(
            1e-4 * synapse * one, 1e-4 * membrane * one, membrane * one, 0 * one, one, w_in=synapse * one
        )

    write_nir(ports(6, 4, fc1=nir.Linear(FIRST), a=node(8), fc2=nir.Linear(SECOND), b=node(4)))
    assert_reproduced(block(block(INPUTS @ FIRST.T) @ SECOND.T), framework="lava")

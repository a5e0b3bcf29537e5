"""The Falandays and SORN operators: their equations, their integers and their C."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import write
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ops.reservoirs.wiring import Wiring

KINDS = ("falandays", "sorn")
POLICIES = np.array([(1, 1), (0, 1), (1, 0), (0, 0)])


def net(kind, *more, top=None, **keys):
    layer = {"name": "brain", "type": kind, "preset": "tracking", "scale": 0.3, "seed": 1, **keys}
    return write("net.yaml", json.dumps({"name": "agent", "layers": [layer, *more], **(top or {})}))


def model(kind, *more, **keys):
    return load(Path(net(kind, *more, **keys)))


def sensors(ticks, count=62, seed=0):
    random = np.random.default_rng(seed)
    return random.random((ticks, count)) * (random.random((ticks, count)) < 0.15)


def under_each_policy(engine):
    engine.reset(len(POLICIES))
    engine.control("brain", "adapt_synapses", POLICIES[:, 0])
    engine.control("brain", "adapt_thresholds", POLICIES[:, 1])
    return engine


def matrices(layer, weights):
    """The weights, the edges and the sensors' weights, each [target, source]."""
    wiring = layer.wiring
    w, x = np.zeros((wiring.nodes, wiring.nodes)), np.zeros((wiring.nodes, len(wiring.sensors)))
    edges = np.zeros_like(w, bool)
    w[wiring.targets, wiring.sources], edges[wiring.targets, wiring.sources] = weights[: wiring.edges], True
    x[wiring.sensors, np.arange(len(wiring.sensors))[:, None]] = layer.sensor_weights
    return w, edges, x


def dense_falandays(layer, inputs, synapses, thresholds):
    w, edges, x = matrices(layer, layer.weights)
    a, s, t = np.zeros(64), np.zeros(64), np.ones(64)
    for row in inputs:
        active = edges * s
        a = 0.75 * a + x @ row + w @ s
        s = 1.0 * (a >= 2 * t)
        a -= 2 * t * s
        error = a - t
        w = w - synapses * active * (error / np.maximum(active.sum(axis=1), 1))[:, None]
        t = np.maximum(1, t + thresholds * 0.01 * error)
    return w, t, s


def dense_sorn(layer, inputs, synapses, thresholds):
    w, live, x = matrices(layer, layer.weights)
    s, y, t = np.zeros(53), np.zeros(11), layer.thresholds
    for row in inputs:
        new = 1.0 * (w @ s - layer.inhibition.T @ y + x @ row - t >= 0)
        y = 1.0 * (layer.excitation.T @ s - layer.inhibitory_thresholds >= 0)
        if synapses:
            w = w + 0.001 * live * (np.outer(new, s) - np.outer(s, new))
            live &= w > 0
            sums = (w * live).sum(axis=1, keepdims=True)
            w = w * live * layer.budget / np.where(sums > 0, sums, 1)
        s, t = new, t + thresholds * 0.001 * (new - 0.1)
    assert not synapses or live.sum() < layer.wiring.edges, "no edge was pruned"
    return w, t, s


@pytest.mark.parametrize(("kind", "dense", "scale"), [("falandays", dense_falandays, 0.3), ("sorn", dense_sorn, 0.03)])
def test_the_float_model_follows_the_equations_under_each_policy(kind, dense, scale):
    graph, inputs = model(kind, scale=scale).graph, sensors(200)
    engine, layer = under_each_policy(FloatEngine(graph)), graph["brain"]
    for row in inputs:
        outputs = engine.step(np.tile(row, (4, 1)))
    state = engine.state()["brain"]
    for row, policy in enumerate(POLICIES):
        weights, thresholds, spikes = dense(layer, inputs, *policy)
        np.testing.assert_allclose(matrices(layer, state["weights"][row])[0], weights, atol=1e-7)
        np.testing.assert_allclose(state["thresholds"][row], thresholds, atol=1e-7)
        assert np.array_equal(state["spikes"][row], spikes)
        np.testing.assert_allclose(outputs[row], spikes[layer.wiring.effectors].mean(axis=1))

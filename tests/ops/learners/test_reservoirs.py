"""The Falandays and SORN operators: their equations, their integers and their C."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

import ntc
from helpers import cli_json, refusal
from learners import assert_clean_under_sanitizers, build_with, in_c, model, net, readout, taught
from ntc.checkpoints.format import Layout, RefusedCheckpointError, decode, encode
from ntc.codegen.inputs import pack_inputs
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.program import Flag
from ntc.ops.reservoirs.wiring import Wiring
from ntc.passes.lower import lower
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs
from pages import schema

KINDS = ("falandays", "sorn")
POLICIES = np.array([(1, 1), (0, 1), (1, 0), (0, 0)])
MILLION_TICKS = """
#include <stdio.h>
#include "src/net.h"
int main(void)
{
    static net_input_t inputs[997][NET_INPUT_LENGTH];
    static net_state_t state;
    net_output_t output[NET_OUTPUTS];
    if (fread(inputs, sizeof inputs, 1, stdin) != 1) return 1;
    net_init(&state);
    for (uint32_t t = 0; t < 1000000; t++) net_step(&state, inputs[t / 3 % 997], output);
    printf("%u %u", (unsigned)net_clipped(&state), (unsigned)net_flags(&state));
    return 0;
}
"""


def brain(kind, **keys):
    return {"name": "brain", "type": kind, "preset": "tracking", "scale": 0.3, "seed": 1, **keys}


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
    graph, inputs = model(brain(kind, scale=scale)).graph, sensors(200)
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


@pytest.mark.parametrize("integer", [False, True])
def test_a_falandays_node_worked_by_hand(integer):
    graph = model(brain("falandays", nodes=3, sensors=1, sensor_fan=1)).graph
    wiring = Wiring(3, np.array([1, 2]), np.array([0, 0]), np.array([[0]]), np.array([[0], [1]]))
    layer = replace(graph["brain"], wiring=wiring, weights=np.array([0.5, 0.25]))
    graph = replace(graph, layers=(graph.layers[0], layer))
    layer, unit, sensor = (lower(graph)["brain"], 2**16, 2**14) if integer else (layer, 1, 1.0)
    state = layer.initial(1)
    state["activation"][0, 0], state["spikes"][0] = 0.8 * unit, [0, 1, 1]
    after = layer.step(state, {"input": np.array([[sensor]])})
    got = np.array([after["activation"][0, 0], *after["weights"][0, :2], after["thresholds"][0, 0]]) / unit
    np.testing.assert_allclose(got, [1.225, 0.3875, 0.1375, 1.00225], atol=2**-15)
    assert after["spikes"][0, 0] == 1


def test_networks_are_drawn_as_stated():
    layer = model(brain("falandays", preset="pong", nodes=300, scale=2)).graph["brain"]
    wiring, inhibiting = layer.wiring, layer.weights < -1.4
    assert len({*zip(wiring.sources, wiring.targets, strict=True)}) == wiring.edges == pytest.approx(8970, rel=0.03)
    assert (wiring.sources != wiring.targets).all()
    assert [len(set(port)) for port in (*wiring.sensors, *wiring.effectors)] == [6] * 48
    assert inhibiting.mean() == pytest.approx(0.25, abs=0.02)
    assert layer.weights[~inhibiting].std() == pytest.approx(0.4, rel=0.05)

    layer = model(brain("sorn")).graph["brain"]
    w, _, x = matrices(layer, layer.weights)
    np.testing.assert_allclose(w.sum(axis=1), np.full(53, 0.3))
    for sums in (x.sum(axis=1)[x.any(axis=1)], layer.inhibition.sum(axis=0), layer.excitation.sum(axis=0)):
        np.testing.assert_allclose(sums, 1)


@pytest.mark.parametrize(("adapt", "adapts"), [("thresholds", (False, True)), (["synapses"], (True, False))])
def test_one_rule_needs_no_list(adapt, adapts):
    layer = brain("sorn", adapt=adapt)
    schema().validate({"layers": [layer]})
    assert model(layer).graph["brain"].adapts == adapts


def test_a_seed_always_gives_the_same_network():
    """Stored checkpoints depend on it."""
    assert [f"{model(brain(kind)).identity:016x}" for kind in KINDS] == ["096166ad16de62ac", "c3c1dbd85544d0f8"]


@pytest.mark.parametrize("kind", KINDS)
def test_integers_follow_float_and_the_c_follows_integers_while_switches_flip(kind):
    loaded, random = model(brain(kind, adapt=["thresholds"], scale=0.03)), np.random.default_rng(0)
    floating, integer, c = engines = FloatEngine(loaded.graph), IntEngine(loaded.program), in_c(loaded.program)
    for engine in engines:
        engine.reset(4)
        assert [engine.state()["brain"][f"adapt_{rule}"][0, 0] for rule in ("synapses", "thresholds")] == [0, 1]
    for tick, row in enumerate(sensors(300)):
        if tick % 10 == 5:
            policies = random.permutation(POLICIES) * -7  # any value but 0 is on
            for engine in engines:
                engine.control("brain", "adapt_synapses", policies[:, 0])
                engine.control("brain", "adapt_thresholds", policies[:, 1])
        outputs = [engine.step(np.tile(row, (4, 1))) for engine in engines]
        assert c.matches(integer.words())
        if tick == 20:  # before rounding has turned a spike
            np.testing.assert_allclose(outputs[0], outputs[1], atol=1e-6)
            for name in ("weights", "thresholds"):
                step = float(loaded.program["brain"].learned[name].step)
                ours, theirs = integer.state()["brain"][name] * step, floating.state()["brain"][name]
                np.testing.assert_allclose(ours, theirs, atol=2e-3 if kind == "falandays" else 1e-5)


def test_a_slow_rule_is_not_rounded_away_among_many_active_edges():
    loaded = model(brain("falandays", nodes=200, connectivity=1, synapse_rate=1e-3, scale=0.003, adapt="synapses"))
    changes = []
    for engine in (FloatEngine(loaded.graph), IntEngine(loaded.program)):
        engine.reset()
        first = engine.state()["brain"]["weights"].copy()
        for row in sensors(20):
            engine.step(np.sign(row)[None])
        changes.append(abs(engine.state()["brain"]["weights"] - first).mean())
    assert changes[1] * float(loaded.program["brain"].learned["weights"].step) == pytest.approx(changes[0], rel=0.03)


def test_scaling_alone_prunes_no_sorn_synapse():
    """Every other weight is one step, and the rest are far over the budget."""
    program = model(brain("sorn")).program
    layout, engines = Layout.of(program), (IntEngine(program), in_c(program))
    engines[0].reset()
    codes, largest = decode(layout, engines[0].save()), program["brain"].learned["weights"].high
    weights = codes["brain", "weights"] = np.resize([1, largest], len(codes["brain", "weights"]))
    for engine in engines:
        engine.reset()
        engine.load(encode(layout, codes))
        for frame in sensors(4):
            engine.step(frame[None])
    assert engines[0].save() == engines[1].save() != encode(layout, codes)
    assert engines[0].state()["brain"]["weights"][0, weights == 1].astype(bool).mean() > 0.6


def test_sorn_keeps_its_firing_its_budget_and_its_pruned_edges_in_integers():
    program = model(brain("sorn", scale=0.03)).program
    layer, engine, pruned, spikes = program["brain"], in_c(program), False, 0
    assert layer.rise == 9 * layer.fall
    engine.reset()
    for tick, row in enumerate(sensors(8000)):
        engine.step(row[None])
        if tick % 8 == 0:
            state = engine.state()["brain"]
            assert not (state["weights"] * pruned).any()
            pruned, spikes = state["weights"] == 0, spikes + state["spikes"].mean() * (tick >= 4000)
    assert spikes / 500 == pytest.approx(0.1, abs=0.01)
    assert pruned[0, : layer.wiring.edges].sum() > 10
    sums = np.bincount(layer.wiring.targets, state["weights"][0, : layer.wiring.edges])
    assert abs(sums[sums > 0] - layer.budget).max() <= layer.wiring.in_degree


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        (brain("falandays", nodes=300, connectivity=0.2, scale=40, synapse_rate=2, emit="spikes"), {"range": [-9, 9]}),
        (brain("falandays", nodes=2, connectivity=0, leak=0, threshold_rate=2, target=0.01), {"kind": "binary"}),
        (
            brain("sorn", nodes=60, connectivity=1, scale=50, firing=0.7, effectors=5),
            {"kind": "count", "range": [0, 9]},
        ),
    ],
    ids=["wide", "no edges", "dense sorn"],
)
def test_other_shapes_are_exact_and_clean_from_any_checkpoint(layer, source):
    loaded = model(layer, input={"size": 7, **source})
    assert_clean_under_sanitizers(loaded.program, np.concatenate(stress_inputs(loaded.graph, 12)))


@pytest.mark.parametrize(
    ("layer", "saturates"),
    [
        (brain("falandays", scale=3), False),
        (brain("sorn"), False),
        (brain("falandays", leak=0, adapt=[], span=999), True),
    ],
    ids=["falandays", "sorn", "saturating"],
)
def test_a_million_ticks_wrap_nothing_and_count_what_saturates(layer, saturates):
    """Any signed overflow stops the program."""
    program = model(layer | ({"nodes": 8} if saturates else {})).program
    driver = build_with(program, MILLION_TICKS, "-O2", "-fno-sanitize=all", "-fsanitize=signed-integer-overflow,shift")
    stream = pack_inputs(program.input, sensors(997)).tobytes()
    clipped, flags = map(int, subprocess.check_output([driver], input=stream).split())
    assert (clipped > 10**6, flags) == (True, Flag.STATE_RANGE) if saturates else (clipped, flags) == (0, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_holds_weights_and_thresholds_of_one_network(kind):
    loaded = model(brain(kind))
    engine, other = IntEngine(loaded.program), IntEngine(model(brain(kind, adapt=[])).program)
    engine.reset()
    taught(engine, sensors(50)[None], None)
    saved = decode(Layout.of(loaded.program), engine.save())
    other.reset()
    assert (other.state()["brain"]["weights"][0] != saved["brain", "weights"]).any()
    other.load(engine.save())
    for name in ("weights", "thresholds"):
        assert np.array_equal(other.state()["brain"][name], engine.state()["brain"][name])
    stranger = IntEngine(model(brain(kind, seed=2)).program)
    stranger.reset()
    with pytest.raises(RefusedCheckpointError, match="another model"):
        stranger.load(engine.save())


@pytest.mark.parametrize(("kind", "features"), [("falandays", 64), ("sorn", 53)])
def test_a_readout_learns_from_the_spikes(kind, features):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=120)
    inputs = 1.0 * (random.random((120, 8, 6)) < np.where(np.arange(6) // 2 == labels[:, None], 0.9, 0.1)[:, None])
    program = model(brain(kind, sensors=6), readout(synapses="plain", rate=0.2, norm=2)).program
    assert program["brain"].size == features
    engine = in_c(program)
    engine.reset()
    answers = taught(engine, inputs, labels).reshape(120, 8, 3).sum(axis=1).argmax(axis=1)
    assert (answers == labels)[60:].mean() > 0.8
    assert compare_exactly(engine, inputs[:3], labels[:3]).ok


@pytest.mark.parametrize("kind", KINDS)
def test_certify_declines_and_says_why(kind):
    np.savez("data.npz", inputs=sensors(5)[None])
    facts = cli_json("certify", net(brain(kind)), "--data", "data.npz")
    (sample,) = facts["samples"]
    assert not sample["spikes_certified"]
    assert "rounding error is fed back" in sample["declined"]["reason"]
    assert "rounding error is fed back" in str(ntc.certify("net.yaml"))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (brain("sorn", threshold_rate=1e-9), "`threshold_rate` a step of 1e-10 rounds to zero"),
        (brain("falandays", synapse_rate=1e-8, nodes=8), "`synapse_rate` a step of 1e-08 rounds to zero"),
        (brain("falandays", synapse_rate=2e-4, nodes=300, connectivity=0.5), "with this `synapse_rate`"),
        (brain("falandays", span=1), "does not hold its weights and inputs"),
        (brain("falandays", nodes=60000), "past the limit"),
        (brain("sorn", nodes=60000, connectivity=0), "past the limit"),
        (brain("sorn", nodes=2), "at least 2 must not be"),
        (brain("sorn", sensor_fan=54), "give at most 53"),
        (brain("sorn", preset=None), "give the number of `sensors`"),
        (brain("sorn", emit="spikes", effectors=3), "no effectors"),
        (brain("falandays", adapt=["synapse"]), "synapses"),
        (brain("falandays", **{"from": "brain"}), "cannot read itself"),
    ],
)
def test_what_cannot_work_is_refused(layer, message):
    assert message in refusal("compile", net(layer))

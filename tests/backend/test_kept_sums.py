"""Sums that are kept from step to step give the same bits, within the bound on cycles, and only where they pay."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import learners
from helpers import EXHAUSTIVE, ROOT, generated, host_engine, virtual_m4
from networks import neurons, random_graph, single_layer
from ntc.backend.synapses.kept import Kept
from ntc.build import firmware
from ntc.codegen.audit import audit
from ntc.codegen.context import Context
from ntc.cost.bound import cycle_bound
from ntc.data import Data
from ntc.engines.board import on_virtual_board
from ntc.frontend.load import load
from ntc.ir.traffic import Traffic
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.passes.traffic import with_traffic
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly

CORES = ("cortex-m4", "cortex-m0plus", "cortex-m3")


def drifting(random, layer, rates, share=0.7):
    """Two samples. In each step, that share of the inputs is drawn anew; a rate of None gives a silent step."""
    values = [layer.low, layer.high, layer.high, min(1, layer.high)]
    frames = [np.zeros(layer.size)]
    for rate in rates:
        drawn = random.choice(values, layer.size) * (random.random(layer.size) < share)
        frames.append(frames[0] if rate is None else np.where(random.random(layer.size) < rate, drawn, frames[-1]))
    return np.array([frames[1:], frames[:0:-1]], float)


def kept_plans(context):
    return [plan for layer in context.layers for plan in getattr(layer.op, "synapses", ()) if isinstance(plan, Kept)]


def assert_exact_within_the_bound(program, core, inputs):
    context, library = generated(program, core)
    audit(library)
    elf = firmware.link(context, library)
    with on_virtual_board(program, core, elf) as board:
        assert compare_exactly(board, inputs).difference is None
    bound = cycle_bound(context, library, elf)
    assert max(board.cycles) <= (bound.cycles or 0), bound.reason
    return kept_plans(context)


@pytest.mark.parametrize("seed", range(60) if EXHAUSTIVE else (0, 1, 2, 3, 5, 10))
def test_random_networks_that_keep_every_sum(seed, monkeypatch):
    monkeypatch.setattr(Kept, "pays", property(lambda self: self.value_bits <= 16 and self.most > 0))
    monkeypatch.setattr(Kept, "spared", seed % 2)
    steady = Traffic(np.array([40]), np.array([seed]), np.array([40]))
    graph = replace(random_graph(seed, (8, 16, 4, 8)[seed % 4]), traffic=lambda name: steady)
    rates = [1, 0, 0.1, 0.1, 0.3, 0, 0.5, None, None, 0.2, 0.2, 1, 0.05, 0.05, 0, 0.1] * 2
    inputs, program = drifting(np.random.default_rng(seed), graph.layers[0], rates), lower(graph)
    assert assert_exact_within_the_bound(program, CORES[seed % 3], inputs) or EXHAUSTIVE
    assert compare_exactly(host_engine(program), inputs).difference is None


def wide(kind, bits, rate=0.05, share=0.7, sources=333):
    """The first rows fill their sums to the bound, which passes 16 bits."""
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.04, (133, sources))
    weights[0], weights[1] = 0.1003, -0.1003
    low, high = {"binary": (0, 1), "signed": (-1, 1), "count": (0, 3), "analog": (-0.7, 0.9)}[kind]
    layer = neurons("a", {"input": weights}, Firing("zero"), decay=0.8, weight_bits=bits)
    graph = single_layer(layer, kind, low, high)
    return with_traffic(graph, Data(Path(), drifting(random, graph.layers[0], [1] + [rate] * 20, share)))


@pytest.mark.parametrize(
    ("kind", "bits", "core"),
    [
        ("binary", 8, "cortex-m4"),
        ("binary", 16, "cortex-m0plus"),
        ("count", 8, "cortex-m4"),
        ("analog", 8, "cortex-m4"),
    ],
)
def test_any_number_of_changes_is_exact(kind, bits, core):
    graph = wide(kind, bits)
    rates = [1, *np.geomspace(0.002, 1, 24), None, 0.01, 1, 0, None]
    inputs = drifting(np.random.default_rng(1), graph.layers[0], rates, share=0.95)
    (plan,) = assert_exact_within_the_bound(lower(graph), core, inputs)
    assert plan.from_bits == (kind == "binary")


def test_sums_are_kept_only_where_the_data_repeats_and_speed_is_asked_for():
    def kept(graph, optimize="speed"):
        return bool(kept_plans(Context.of(lower(graph), load_target("cortex-m4"), optimize=optimize)))

    steady = wide("binary", 8)
    assert kept(steady)
    assert lower(steady).hash == lower(replace(steady, traffic=None)).hash
    assert not kept(steady, "size")
    assert not kept(replace(steady, traffic=None))
    assert not kept(wide("binary", 8, rate=1, share=0.2))


def test_a_rate_code_takes_far_fewer_cycles_and_unlike_data_few_more():
    folder = ROOT / "tests/models/snntorch_mnist_rate"
    keys = {"model": str(folder / "model.nir"), "data": str(folder / "data.npz"), "precision": {"weights": 8}}
    model = load(learners.net(layers=None, framework="snntorch", reset="subtract_next", **keys))
    own = model.data.inputs[:1]
    unlike = np.random.default_rng(0).random(own.shape) < 0.15

    def cycles(graph):
        with virtual_m4(lower(graph)) as board:
            list(board.steps(np.concatenate([own, unlike])))
        return np.reshape(board.cycles, (2, -1))

    kept, plain = cycles(model.graph), cycles(replace(model.graph, traffic=None))
    assert kept[0].mean() < 0.7 * plain[0].mean()
    assert (kept < 1.15 * plain).all()


def test_a_learner_behind_kept_sums_is_exact_through_labels_and_checkpoints():
    graph = wide("binary", 8, sources=70)
    inputs = drifting(np.random.default_rng(2), graph.layers[0], [1] + [0.03] * 20)
    np.savez("data.npz", inputs=inputs)
    np.save("weights.npy", graph.layers[1].synapses[0].weights * 4)
    hidden = learners.HIDDEN | {"weights": "weights.npy"}
    program = load(learners.net(hidden, learners.readout(), data="data.npz")).program
    assert kept_plans(generated(program)[0])
    with virtual_m4(program) as board:
        assert compare_exactly(board, inputs[:, :8]).difference is None
    learners.assert_clean_under_sanitizers(program, inputs[0])

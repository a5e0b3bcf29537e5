"""The benchmark's peers give the right results, and it notices when they do not."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import EXAMPLE, ROOT
from networks import neurons
from ntc.frontend.load import load
from ntc.ir.graph import Graph
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.passes.lower import lower


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from speed import contenders

    monkeypatch.setattr(contenders, "SETTINGS", {name: values[:1] for name, values in contenders.SETTINGS.items()})
    monkeypatch.setattr(contenders, "DENSE_FLAGS", contenders.DENSE_FLAGS[:1])
    return contenders


@pytest.fixture
def workload(speed):
    model = load(EXAMPLE)
    return speed.Workload("vowels", model.graph, model.program, model.data.inputs[:1, :12])


@pytest.mark.parametrize(("contender", "chip"), [("portable", "f446"), ("tuned", "rp2040"), ("float", "m4")])
def test_each_kind_of_contender_passes_its_check(speed, workload, contender, chip):
    from speed.chips import CHIPS

    cost = speed.CONTENDERS[contender][1](workload, CHIPS[chip])
    assert 0 < cost.mean <= cost.worst


def test_the_tuned_c_is_exact_where_its_lanes_would_overflow(speed):
    from speed.chips import CHIPS

    random, window = np.random.default_rng(0), Window.of((2, 12, 12), (3, 3), (2, 2), (1, 1))
    blank = neurons("a", {"input": np.zeros((4 * window.positions, 1))}, Firing("zero"), span=64.0, weight_bits=8)
    filters = Synapses("input", random.uniform(0.001, 0.002, (4, 18)), window, window.positions)
    dense = neurons("a", {"input": random.uniform(1e-4, 2e-4, (9, 288))}, Firing("zero"), decay=0.5, weight_bits=8)
    inputs = np.array([[(random.random(288) < share) * high for share, high in ((0.1, 1), (1, 40), (0, 0), (1, 1))]])
    for layer in (replace(blank, synapses=(filters,)), dense):
        graph = Graph("net", (Input("input", 288, "count", 0, 40), layer), "a")
        assert speed.tuned(speed.Workload("a", graph, lower(graph), inputs.astype(float)), CHIPS["f446"]).mean


def test_pruning_keeps_the_largest_weights(workload):
    from speed.workloads import pruned

    before, after = (graph.layers[1].synapses[0].weights for graph in (workload.graph, pruned(workload.graph, 0.1)))
    assert (after != 0).mean() == pytest.approx(0.1, abs=0.01)
    assert abs(after[after != 0]).min() > abs(before[after == 0]).max()


def test_a_peer_with_one_wrong_weight_is_refused(speed, workload, monkeypatch):
    from speed.chips import CHIPS
    from speed.running import WrongResultError

    layers = speed.lay_out(workload)
    group = next(group for group in layers[1].groups if group.source.kind == "input")
    group.weights = group.weights.copy()
    group.weights[0, 0] //= 2
    monkeypatch.setattr(speed, "lay_out", lambda workload: layers)
    with pytest.raises(WrongResultError):
        speed.tuned(workload, CHIPS["m4"])

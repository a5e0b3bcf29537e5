"""The benchmark's peers give the right results, and it notices when they do not."""

import pytest

from helpers import EXAMPLE, ROOT
from ntc.frontend.load import load


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from speed import contenders

    monkeypatch.setattr(contenders, "TUNINGS", contenders.TUNINGS[:1])
    monkeypatch.setattr(contenders, "DENSE_FLAGS", contenders.DENSE_FLAGS[:1])
    return contenders


@pytest.fixture
def workload(speed):
    model = load(EXAMPLE)
    return speed.Workload("vowels", model.graph, model.program, model.data.inputs[:1, :12])


def test_nothing_beats_the_floor(speed, workload):
    from speed.floor import floors

    floor = floors(workload, 16)["cortex-m4"]
    for name in ("ntc", "tuned", "float"):
        assert 0 < floor < speed.CONTENDERS[name](workload, "cortex-m4", 16).mean


def test_pruning_keeps_the_largest_weights(workload):
    from speed.workloads import pruned

    before, after = (graph.layers[1].synapses[0].weights for graph in (workload.graph, pruned(workload.graph, 0.1)))
    assert (after != 0).mean() == pytest.approx(0.1, abs=0.01)
    assert abs(after[after != 0]).min() > abs(before[after == 0]).max()


def test_a_peer_with_one_wrong_weight_is_refused(speed, workload, monkeypatch):
    from speed.running import WrongResultError

    layers = speed.lay_out(workload)
    group = next(group for group in layers[1].groups if group.source.kind == "input")
    group.weights = group.weights.copy()
    group.weights[0, 0] //= 2
    monkeypatch.setattr(speed, "lay_out", lambda workload: layers)
    with pytest.raises(WrongResultError):
        speed.tuned(workload, "cortex-m4", 16)

"""Convolutions that take each event once give the integer model's bits, also when their lanes overflow."""

from dataclasses import replace

import numpy as np
import pytest
from soak import trial

from exactness import assert_clean_under_sanitizers
from helpers import EXHAUSTIVE
from learners import net
from ntc.codegen.context import Context
from ntc.frontend.load import load
from ntc.ir.traffic import Traffic
from ntc.passes.memory import plan_memory
from ntc.passes.traffic import tell_synapses
from ntc.targets import load_target

COUNTING = {"reset": "subtract", "fire": ">=", "multi_spike": True}


def drawn(seed):
    """Three layers on one input. The first two add to their membranes, and the last, of 32 bits, to lanes."""
    random = np.random.default_rng(seed)
    shape, peak = [int(random.integers(*ends)) for ends in ((1, 4), (5, 8), (5, 19))], (300, 1, 120, 3)[seed % 4]

    def layer(name, channels, taps, **keys):
        filters = random.normal(0.05, 0.3, (channels, shape[0], *taps))
        filters[0], filters[1] = 0.9, -0.9
        geometry = {"shape": shape, **{key: keys.pop(key) for key in ("stride", "padding")}}
        cells = {"name": name, "type": "if", "from": "input", "span": 31}
        return cells | {"weights": filters.tolist(), "convolution": geometry, **keys}

    def anywhere(name, channels, **keys):
        taps, stride = random.integers(1, 4, 2), random.integers(1, 4, 2)
        padding = random.integers(0, taps)
        return layer(name, channels, taps, stride=stride.tolist(), padding=padding.tolist(), **keys)

    layers = [
        anywhere("a", int(random.choice([2, 6, 18])), floor=-1, max_spikes=2, **COUNTING),
        anywhere("b", int(random.choice([4, 16])), floor=-0.3, reset="zero"),
        layer("c", 4, (3, 3), stride=1, padding=1, floor=-1, max_spikes=2, precision={"state": 32}, **COUNTING),
    ]
    source = {"kind": "count", "range": [0, peak]} if peak > 1 else {"kind": "binary"}
    model = load(net(*layers, input=source, precision={"weights": 8, "state": 16}))
    graph = replace(model.graph, traffic=lambda _: Traffic(*np.array([[10], [20], [10]])))

    size = (2, 14, int(np.prod(shape)))
    shares = np.array([0.03, 0.1, 0, 0.05, 0.2, 0.03, 0.03, 0.1, 1, 0, 0, 0.05, 0.3, 0.05])[:, None]
    values = np.where(random.random(size) < 0.9, 1, min(peak, 3))
    values[1, [4, 8, 12]] = peak
    values[1, 8, 1:] = -1  # clamped to events of 0, which must not hide the large one
    return plan_memory(tell_synapses(model.program, graph), graph), values * (random.random(size) < shares).astype(
        float
    )


@pytest.mark.parametrize("seed", range(24 if EXHAUSTIVE else 2))
def test_random_layers_are_exact_within_their_bound(seed):
    program, inputs = drawn(seed)
    context = Context.of(program, load_target("cortex-m4"))
    if seed < 2:
        plans = [layer.op.scatter for layer in context.layers[1:]]
        assert [bool(plan.band) for plan in plans] == [True, True, False]
        assert [plan.guarded for plan in plans] == [seed == 0] * 3
    assert trial.first_fault(context, inputs) is None


def test_their_portable_c_is_exact_and_clean():
    assert_clean_under_sanitizers(*drawn(0), "cortex-m4")

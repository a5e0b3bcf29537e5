"""Convolutions that take each event once give the integer model's bits, also when their lanes overflow."""

from dataclasses import replace

import numpy as np
import pytest

from exactness import assert_clean_under_sanitizers
from helpers import EXHAUSTIVE
from learners import net
from ntc.frontend.load import load
from ntc.ir.traffic import Traffic
from ntc.passes.memory import plan_memory
from ntc.passes.traffic import tell_synapses
from on_boards import assert_exact_within_its_bound, context_in_flash

COUNTING = {"reset": "subtract", "fire": ">=", "multi_spike": True}
POOLED = [  # the input's shape, the stride along its rows, and the pooling's window
    ([2, 4, 40], 2, [2, 2]),
    ([32, 4, 4], 1, [1, 4]),
    ([12, 4, 8], 1, [4, 1]),
    ([3, 2, 72], 3, [2, 2]),
    ([16, 2, 2], 1, [2, 2]),
]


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
    return with_inputs(random, layers, shape, peak)


def pooled(seed):
    """Few or many channels and columns, a pooling of the spikes, and a layer that reads that."""
    random, peak = np.random.default_rng(seed), (40, 1, 3)[seed % 3]
    shape, stride, window = POOLED[seed % len(POOLED)]
    channels, kind = int(random.choice([4, 8, 18])), "maxpool" if seed % 4 == 3 else "sumpool"
    firing = COUNTING | {"max_spikes": 2} if seed % 2 == 0 else {"reset": "zero"}
    fired = [channels, shape[1], shape[2] // stride]
    smaller = [channels, fired[1] // window[0], fired[2] // window[1]]

    def layer(name, size, shape, stride, **keys):
        filters = random.normal(0.15, 0.5, (size, shape[0], 3, 3)) / shape[0] ** 0.8
        geometry = {"shape": shape, "stride": [1, stride], "padding": 1}
        return {"name": name, "type": "if", "span": 31, "weights": filters.tolist(), "convolution": geometry, **keys}

    layers = [
        layer("a", channels, shape, stride, floor=-1, **firing),
        {"name": "pool", "type": kind, "shape": fired, "kernel": window},
        layer("b", 2, smaller, 1, reset="zero"),
    ]
    return with_inputs(random, layers, shape, peak)


def with_inputs(random, layers, shape, peak):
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
    context = context_in_flash(program, "nucleo_f446re")
    if seed < 2:
        plans = [layer.op.scatter for layer in context.layers[1:]]
        assert [bool(plan.band) for plan in plans] == [True, True, False]
        assert [plan.guarded for plan in plans] == [seed == 0] * 3
    assert_exact_within_its_bound(context, inputs)


@pytest.mark.parametrize("seed", range(30 if EXHAUSTIVE else 4))
def test_a_layer_that_pools_its_own_spikes(seed):
    program, inputs = pooled(seed)
    context = context_in_flash(program, "nucleo_f446re")
    assert context.layers[1].op.pooled.owner == "pool"
    assert_exact_within_its_bound(context, inputs)


@pytest.mark.parametrize("network", [drawn, pooled])
def test_their_portable_c_is_exact_and_clean(network):
    assert_clean_under_sanitizers(*network(0), "cortex-m4")

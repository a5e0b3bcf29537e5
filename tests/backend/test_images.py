"""Each plan for convolutions and poolings gives the integer model's bits, on extreme inputs and within its bound."""

from dataclasses import replace

import numpy as np
import pytest
from soak import trial

from exactness import assert_clean_under_sanitizers, hard_inputs
from helpers import tool, virtual_m4
from learners import net
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.cost.bound import cycle_bound
from ntc.frontend.load import load
from ntc.ir.traffic import Traffic
from ntc.passes.memory import SPARE_BYTES, plan_memory
from ntc.passes.traffic import tell_synapses
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly
from ntc_hil.virtual import qemu


def convolution(name, shape, channels, taps, kind="lif", **keys):
    filters = np.random.default_rng(channels).normal(0.1, 1, (channels, shape[0], taps, taps)) / taps
    geometry = {key: keys.pop(key) for key in ("stride", "padding", "padding_after", "dilation") if key in keys}
    decay = {"lif": {"decay": 0.75, "reset": "subtract_next"}, "li": {"decay": 0}, "if": {}}[kind]
    window = {"convolution": {"shape": shape, **geometry}}
    return {"name": name, "type": kind, "weights": filters.tolist(), **window, **decay, **keys}


def pool(name, kind, shape):
    return {"name": name, "type": kind, "shape": shape, "kernel": 2}


def head(sources):
    return {
        "name": "head",
        "type": "li",
        "decay": 0.5,
        "weights": np.cos(np.arange(3 * sources)).reshape(3, -1).tolist(),
    }


COUNTING = {"reset": "subtract", "fire": ">=", "multi_spike": True, "max_spikes": 3, "floor": -1, "span": 16}
NETWORKS = {  # the input, the layers, the changes for each event in the data, and the spare RAM
    "flips": (
        {"kind": "binary"},
        [
            convolution("a", [2, 11, 12], 4, 5, stride=2, padding=[2, 1], padding_after=[1, 2]),
            convolution("b", [4, 5, 6], 6, 3, padding=1),
            pool("c", "sumpool", [6, 5, 6]),
            head(36),
        ],
        0.1,
        SPARE_BYTES,
    ),
    "steady": (
        {"kind": "analog", "range": [-1, 1]},
        [
            convolution("a", [1, 9, 9], 4, 3, "li"),
            pool("b", "maxpool", [4, 7, 7]),
            {"name": "c", "type": "lif", "decay": 0.5, "reset": "zero", "weights": [0.5] * 36},
            head(36),
        ],
        0,
        SPARE_BYTES,
    ),
    "short of RAM": (
        {"kind": "count", "range": [0, 200]},
        [
            convolution("a", [2, 8, 8], 4, 3, "if", padding=2, dilation=2, **COUNTING),
            pool("b", "sumpool", [4, 8, 8]),
            convolution("c", [4, 4, 4], 4, 3, "if", padding=1, **COUNTING),
            head(64),
        ],
        2,
        0,
    ),
}


def planned(name, bits=8):
    source, layers, changes, spare = NETWORKS[name]
    model = load(net(*layers, input=source, precision={"weights": bits, "state": 16}))
    graph = replace(model.graph, traffic=lambda _: Traffic(*np.array([[100], [int(100 * changes)], [100]])))
    inputs = hard_inputs(graph, 6)
    inputs[:, 1::3] = inputs[:, ::3]
    return plan_memory(tell_synapses(model.program, graph), graph, spare), inputs


@pytest.mark.parametrize(
    ("name", "target", "bits"),
    [
        *((name, "cortex-m4", 8) for name in NETWORKS),
        ("flips", "cortex-m0plus", 4),
        ("flips", "cortex-m55", 16),
        ("steady", "cortex-m0plus", 4),
        ("short of RAM", "cortex-m0plus", 8),
    ],
)
def test_each_plan_is_exact(name, target, bits):
    if target == "cortex-m55":
        tool(qemu.PROGRAM)
    program, inputs = planned(name, bits)
    assert trial.first_fault(Context.of(program, load_target(target)), inputs) is None


def test_the_portable_c_of_passing_cells_is_clean():
    assert_clean_under_sanitizers(*planned("short of RAM"))


def test_the_networks_reach_each_plan():
    flips, steady, short = (Context.of(planned(name)[0], load_target("cortex-m4")) for name in NETWORKS)
    assert all(layer.op.feeds[0].follows_flips for layer in flips.layers[1:3])
    assert any(layer.op.pairs and layer.op.pairs.takes_all_rows for layer in flips.layers[1:3])
    assert flips.layers[3].op.only_lists
    assert steady.program.images["b"].kept
    assert steady.program.passing == short.program.passing == ("a", "b")
    assert ("a", "v") in {(field.layer, field.variable) for field in short.program.fields}


def test_the_bound_counts_each_passing_row_once():
    program, inputs = planned("steady")
    context = Context.of(program, load_target("cortex-m4"))
    with virtual_m4(program) as board:
        assert compare_exactly(board, inputs).ok
    assert cycle_bound(context, render_library(context)).cycles < 4 * max(board.cycles)


def test_four_bit_filters_take_half_a_byte():
    layer = convolution("a", [16, 6, 6], 32, 3)
    np.save("filters.npy", layer["weights"])
    program = load(net(layer | {"weights": "filters.npy"}, input={"kind": "binary"}, precision={"weights": 4})).program
    for target in ("cortex-m0plus", "cortex-m4", "host"):
        assert Context.of(program, load_target(target)).layers[1].flash_bytes < 0.6 * 16 * 32 * 9


def test_a_random_convolutional_network_has_no_fault():
    assert trial.run(2 * trial.IMAGE_EVERY + 4).fault is None

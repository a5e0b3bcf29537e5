"""Each way to sum a dense layer is exact on its own core, and keeps to the bound on cycles with its board's flash."""

from pathlib import Path

import numpy as np
import pytest

from exactness import assert_clean_under_sanitizers
from helpers import EXHAUSTIVE
from networks import neurons, single_layer
from ntc.board_files import load_board
from ntc.codegen.context import Context
from ntc.data import Data
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.passes.traffic import with_traffic
from on_boards import assert_exact_within_its_bound, context_in_flash

M4, M3, M0 = "nucleo_f446re", "mps2-an385", "pico"
INPUTS = {
    "binary": ("binary", 0, 1),
    "signs": ("signed", -1, 1),
    "counts": ("count", 0, 9),
    "large counts": ("count", 0, 900),
    "integers": ("integer", -40, 31),
    "analog": ("analog", -0.7, 0.9),
}
MANY, FEW = (70, 290), (1, 16)
CASES = [  # part of the kernel's name, the input, the weights' bits, the ranges of sources and neurons, the board
    ("sum_x16_w4_n", "integers", 4, MANY, (60, 140), M4),
    ("sum_x16_w4_n", "counts", 4, MANY, (60, 140), M0),
    ("sum_pairs_w4", "analog", 4, MANY, (60, 140), M4),
    ("sum_spikes_w4", "binary", 4, MANY, (60, 140), M0),
    ("sum_signs_w4", "signs", 4, MANY, (60, 140), M4),
    ("sum_spikes_w8", "binary", 8, MANY, (2, 12), M4),
    ("sum_x16_w8_n", "integers", 8, MANY, (9, 13), M4),
    ("_values_w8", "analog", 4, FEW, (16, 70), M4),
    ("_values_w16", "analog", 16, FEW, (2, 70), M4),
    ("sum_x16_w4_s32", "analog", 4, MANY, (60, 140), M0),
    ("sum_x16_w4_s32", "large counts", 4, MANY, (60, 140), M4),
]
if EXHAUSTIVE:
    CASES += [(*case[:-1], board) for case in CASES[:2] + CASES[3:5] for board in (M4, M3, M0) if board != case[-1]]


def drawn(random, signal, bits, sources, size):
    """The first rows fill their sums to the bound. Inputs fire at each end of their range and past it, then in part."""
    (kind, low, high), sources, size = INPUTS[signal], random.integers(*sources), random.integers(*size)
    weights = random.uniform(-1, 1, (size, sources))
    weights[0], weights[1] = 1, -1
    layer = neurons("a", {"input": weights * 0.1003 / high}, Firing("zero"), decay=0.5, weight_bits=bits)
    counts = [*range(20), 0, 0, sources // 2, sources - 1, 255, 256, 257]
    values = random.choice([low or 1, high, high, 1 if high >= 1 else 0.3], (len(counts), sources))
    some = values * np.array([random.permutation(sources) < count for count in counts])
    full = np.outer([low, high, -1e9, 1e9], np.ones(sources))
    return single_layer(layer, kind, low, high), np.concatenate([some, full])[None]


@pytest.mark.parametrize("seed", range(6 if EXHAUSTIVE else 1))
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, (*case[:2], case[-1]))))
def test_a_random_layer(case, seed):
    kernel, *shape, board = case
    graph, inputs = drawn(np.random.default_rng([seed, CASES.index(case)]), *shape)
    context = context_in_flash(program := lower(graph), board)
    assert kernel in context.layers[1].kernels[0].name
    assert context.layers[1].reads_input == ("values" in kernel)
    assert_exact_within_its_bound(context, inputs)
    if shape[0] == "analog":
        assert_clean_under_sanitizers(program, inputs)


@pytest.mark.parametrize(("value", "method"), [(1, "rows"), (90, "tiles")])
def test_large_values_in_the_data_get_wide_sums(value, method):
    random = np.random.default_rng(0)
    layer = neurons("a", {"input": random.normal(0, 0.001, (64, 200))}, Firing("zero"), decay=0.5, weight_bits=8)
    data = Data(Path(), value * (random.random((1, 12, 200)) < 0.1).astype(float))
    program = lower(with_traffic(single_layer(layer, "count", 0, 100), data))
    assert Context.of(program, load_board(M4).target).layers[1].op.synapses[0].method == method

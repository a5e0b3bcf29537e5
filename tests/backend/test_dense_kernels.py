"""Dense synapses of random shapes are exact on each core and keep to their bound, and narrow weights cost no time."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import EXHAUSTIVE
from networks import neurons
from ntc.backend.tuning import Memory
from ntc.board_files import load_board
from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.cost.bound import cycle_bound
from ntc.engines.board import on_virtual_board
from ntc.ir.graph import Graph
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly

RANGES = {"binary": (0, 1), "signed": (-1, 1), "count": (0, 5), "analog": (-0.7, 0.9)}
F446 = load_board("nucleo_f446re").memory.flash
SOME = [
    ("binary", "cortex-m4", 0),
    ("signed", "cortex-m4", 1),
    ("analog", "cortex-m4", 2),
    ("analog", "cortex-m4", 3),
    ("binary", "cortex-m0plus", 4),
    ("signed", "cortex-m0plus", 5),
    ("signed", "cortex-m3", 6),
]
ALL = [(kind, f"cortex-{core}", seed) for kind in RANGES for core in ("m4", "m0plus", "m3") for seed in range(6)]


def side_by_side(kind, sources, matrices):
    layers = [
        neurons(f"n{number}", {"input": weights}, Firing("zero"), decay=0.5, weight_bits=bits)
        for number, (bits, weights) in enumerate(matrices)
    ]
    return lower(Graph("net", (Input("input", sources, kind, *RANGES[kind]), *layers), "n0"))


def with_counts(random, kind, sources, counts):
    low, high = RANGES[kind]
    values = random.choice([value for value in (low, high, min(high, 1)) if value], (len(counts), sources))
    return np.array([values * [random.permutation(sources) < count for count in counts]], float)


def run(program, core, inputs, optimize="speed", flash=None):
    context = Context.of(program, load_target(core), optimize=optimize, memory=Memory(flash))
    library = render_library(context)
    elf = firmware.link(context, library)
    with on_virtual_board(program, core, elf, flash) as board:
        assert compare_exactly(board, inputs).difference is None
    return board.cycles, (context, library, elf)


@pytest.mark.parametrize(("kind", "core", "seed"), ALL if EXHAUSTIVE else SOME)
def test_random_shapes(kind, core, seed):
    random = np.random.default_rng(seed)
    sources = int(random.integers(1, 17) if kind == "analog" else random.integers(258, 300))
    matrices = []
    for bits, most in ((4, 24), (4, 90), (8, 12), (8, 60), (16, 7)):
        weights = random.choice([-1, 1, 0.37, -0.02], (random.integers(most // 3, most + 1), sources))
        weights[0], weights[-1] = 1, -1
        matrices.append((bits, weights * 0.1003))
    inputs = with_counts(random, kind, sources, [sources, sources, sources, *range(19), 32, 33, 255, 256, 257, 0, 1])
    inputs[0, 0], inputs[0, 1] = RANGES[kind][::-1]
    flash = F446 if seed % 2 and core == "cortex-m4" else None
    cycles, built = run(side_by_side(kind, sources, matrices), core, inputs, "size" if seed == 3 else "speed", flash)
    bound = cycle_bound(*built)
    assert max(cycles) <= (bound.cycles or 0), bound.reason


def typical(kind, bits):
    random = np.random.default_rng(0)
    program = side_by_side(kind, 200, [(bits, random.normal(0, 0.05, (128, 200)))])
    return program, with_counts(random, kind, 200, [5, 20, 50, 31])


@pytest.mark.parametrize(("kind", "core"), [("binary", "cortex-m4"), ("signed", "cortex-m0plus")])
def test_4_bit_weights_are_no_slower_than_the_same_weights_in_bytes(kind, core):
    program, inputs = typical(kind, 4)
    source, layer = program.layers
    in_bytes = replace(program, layers=(source, replace(layer, synapses=(replace(layer.synapses[0], bits=8),))))
    assert (np.array(run(program, core, inputs)[0]) <= run(in_bytes, core, inputs)[0]).all()


def test_in_slow_flash_rows_start_on_lines_and_speed_beats_size():
    program, inputs = typical("binary", 8)
    (fast, (context, _, _)), (small, _) = (run(program, "cortex-m4", inputs, goal, F446) for goal in ("speed", "size"))
    assert context.layers[1].layout.params.offset("weights") % F446.line_bytes == 0
    assert sum(fast) < sum(small)

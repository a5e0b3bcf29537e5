"""Each kernel equals the integer model on its own core, with every input firing and with extreme weights."""

import functools
import subprocess
import typing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cell_networks import awkward_cells, random_cells
from exactness import assert_clean_under_sanitizers
from helpers import tool
from networks import FIRINGS, neurons, single_layer
from ntc.backend.images.maps import SHORT_INDEX_BITS, reciprocal
from ntc.board_files import default_board
from ntc.build import firmware
from ntc.codegen.audit import audit
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.engines.board import on_qemu, on_virtual_board
from ntc.files import write_all
from ntc.ir.graph import Graph
from ntc.ir.traffic import Traffic
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing, Reset
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.passes.lower import lower
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly
from ntc_hil.virtual import qemu

SPIKES = {"binary": (0, 1), "signed": (-1, 1), "count": (0, 100)}
RANGES = SPIKES | {"analog": (-0.7, 0.9)}


def extreme(random, rows, fan_in):
    """The first rows fill their sums to the bound, one of each sign."""
    weights = random.choice([-1, 1, 0.37, -0.0213], (rows, fan_in))
    weights[0], weights[1] = 1, -1
    return weights * 0.1003


def with_inputs(random, kind, layers, sources):
    """All firing at each end of the range, then every number of events that a kernel treats apart, then few."""
    low, high = RANGES[kind]
    counts = [sources, sources, sources, *range(14), 255, 256, 257, sources // 2, 0, 0, 3, 1, 0, 2]
    values = random.choice([value for value in (low, 1, high) if value], (len(counts), sources))
    values[:2], values[2] = high, low or 1
    inputs = values * np.array([random.permutation(sources) < count for count in counts])
    graph = Graph("net", (Input("input", sources, kind, low, high), *layers), layers[0].name)
    return lower(graph), np.stack([inputs, inputs[::-1]]).astype(float)


@functools.cache
def dense(kind, seed=0):
    """Layers side by side: of each width of weight, with sums that fit 16 bits and that do not, and pruned."""
    random, sources = np.random.default_rng(seed), 300
    shapes = [
        (4, 43, 1),
        (8, 3, 1),
        (8, 131, 0.6),
        (8, 256, 0.6),
        (16, 5, 1),
        (16, 71, 1),
        (8, 600, 0.01),
        (16, 40, 0.05),
    ]
    layers = []
    for number, (bits, size, density) in enumerate(shapes):
        weights = extreme(random, size, sources) * (random.random((size, sources)) < density) / RANGES[kind][1]
        options = {"decay": 0.8, "bias": random.uniform(-0.1, 0.4, size), "weight_bits": bits}
        weights *= random.uniform(0.5, 1, (size, 1))
        firing = Firing("subtract_next") if number % 2 == 0 or size == 256 else FIRINGS[random.integers(len(FIRINGS))]
        layers.append(neurons(f"n{number}", {"input": weights}, firing, **options))
    biased = {"bias": random.uniform(0, 0.3, 21)}
    for name, size, options in (("r", 21, biased), ("s", 10, {"synapse_decay": 0.9}), ("t", 4, {"synapse_decay": 0.4})):
        recurrent = {"n2": random.normal(0, 0.3, (size, 131)), name: random.normal(0, 0.3, (size, size))}
        layers.append(neurons(name, recurrent, Firing("subtract_guarded"), decay=0.95, weight_bits=8, **options))
    return with_inputs(random, kind, layers, sources)


def told_of_ones(program):
    """As if its data had no event larger than 1, so that larger ones overflow the 16-bit sums that it then takes."""
    ones = Traffic(*np.ones((3, 1), int))
    first, *others = program.layers
    told = (replace(layer, synapses=(replace(layer.synapses[0], traffic=lambda: ones),)) for layer in others)
    return replace(program, layers=(first, *told))


@functools.cache
def convolutions(kind, seed=0):
    """Layers that rest between inputs and layers that do not, one of them wider than a word of marks."""
    random, shape = np.random.default_rng(seed), (4, 4, 35)
    forms = [
        (8, 5, Firing("subtract", ">=", True), {"floor": -1.0, "span": 8.0, "max_spikes": 2}),
        (8, 4, Firing("subtract"), {"span": 4.0}),
        (16, 2, Firing("zero"), {"floor": -0.5, "v_reset": -0.7}),
        (8, 3, Firing("subtract_next"), {"decay": 0.7}),
        (4, 2, Firing("zero"), {"v_reset": 1.5, "floor": 0.0}),
        (8, 6, Firing("subtract", ">=", True), {"floor": -1.0, "span": 2000.0, "max_spikes": 2}),
        (8, 4, Firing("subtract"), {"floor": -0.3, "span": 8.0}),
    ]
    layers = []
    for number, (bits, channels, firing, options) in enumerate(forms):
        drawn = random.integers(1, 5, 2).tolist(), random.integers(1, 4, 2).tolist(), random.integers(0, 3, 2).tolist()
        fixed = {0: ((3, 3), (1, 1), (1, 1)), 5: ((3, 5), (1, 2), (1, 1)), 6: ((2, 4), (1, 1), (0, 0))}
        window = Window.of(shape, *fixed.get(number, drawn))
        filters = extreme(random, channels, shape[0] * window.taps) * random.uniform(2, 4, (channels, 1))
        thresholds = np.repeat(random.uniform(0.5, 1, channels), window.positions) if number in (1, 3) else 1
        blank = {"input": np.zeros((channels * window.positions, 1))}
        layer = neurons(f"n{number}", blank, firing, weight_bits=bits, threshold=thresholds, **options)
        synapses = Synapses("input", filters / RANGES[kind][1] ** 0.5, window, window.positions)
        layers.append(replace(layer, synapses=(synapses,)))
    program, inputs = with_inputs(random, kind, layers, int(np.prod(shape)))
    return told_of_ones(program), inputs


@functools.cache
def edges(kind):
    """Membranes on the threshold for each reset, sums that round, a spike limit, and a convolution of one neuron."""
    random, sources, layers = np.random.default_rng(0), 16, []
    for number, reset in enumerate(typing.get_args(Reset)):
        weights = random.normal(0, 0.3, (6, sources)) * [[1], [0], [1], [0], [1], [1]]
        options = {"bias": 0.25, "decay": 1, "span": 64.0, "weight_bits": (8, 16, 32)[number % 3]}
        layers.append(neurons(f"n{number}", {"input": weights}, Firing(reset, ">="), **options))
    uneven = random.normal(0, 0.3, (29, sources)) * np.geomspace(1, 1e-3, 29)[:, None]
    layers += [neurons(f"u{bits}", {"input": uneven}, Firing("zero"), decay=0.5, weight_bits=bits) for bits in (8, 16)]
    limited = {"span": 1000.0, "max_spikes": 2, "weight_bits": 8, "bias": 0.3, "decay": 0.9}
    layers.append(neurons("limited", {"input": uneven[:5] * 3}, Firing("subtract", ">=", True), **limited))
    lone = neurons("lone", {"input": np.zeros((1, 1))}, Firing("zero"), span=64.0)
    filters = Synapses("n0", np.full((1, 6), 0.4), Window.of((6, 1, 1), (1, 1), (1, 1), (0, 0)), 1)
    return with_inputs(random, kind, [*layers, replace(lone, synapses=(filters,))], sources)


def long_filters(kind):
    """The longest rows of code that a branch on ARMv6-M must span, and a row that would be longer."""
    random, layers = np.random.default_rng(0), []
    for channels, taps in ((2, 64), (4, 48), (2, 96)):
        window = Window.of((1, 1, 191), (1, taps), (1, 1), (0, 0))
        layer = neurons(f"n{taps}", {"input": np.zeros((channels * window.positions, 1))}, decay=0.5, weight_bits=8)
        filters = Synapses("input", extreme(random, channels, taps), window, window.positions)
        layers.append(replace(layer, synapses=(filters,)))
    program, inputs = with_inputs(random, kind, layers, 191)
    return program, inputs[:1, :6]


def tall_source(kind):
    """Its geometry lies beyond the offset of a load."""
    random, window = np.random.default_rng(0), Window.of((1, 260, 3), (3, 2), (1, 1), (1, 0))
    layer = neurons("tall", {"input": np.zeros((4 * window.positions, 1))}, decay=0.5, weight_bits=8)
    filters = Synapses("input", extreme(random, 4, window.taps), window, window.positions)
    program, inputs = with_inputs(random, kind, [replace(layer, synapses=(filters,))], window.sources)
    return program, inputs[:1, :6]


def built(program, core, optimize="speed"):
    context = Context.of(program, load_target(core), optimize=optimize)
    return context, render_library(context)


def running(program, core, optimize="speed", compiler="bundled"):
    context, library = built(program, core, optimize)
    elf = firmware.link(context, library, None, compiler)
    if core != "cortex-m55":
        return on_virtual_board(program, core, elf)
    tool(qemu.PROGRAM)
    return on_qemu(program, default_board(context.target).qemu, elf)


@pytest.mark.parametrize(
    ("network", "kind", "core", "optimize"),
    [
        *((network, kind, "cortex-m4", "speed") for network in (dense, convolutions) for kind in SPIKES),
        *((dense, kind, "cortex-m0plus", "speed") for kind in ("binary", "signed")),
        (convolutions, "count", "cortex-m0plus", "speed"),
        (long_filters, "signed", "cortex-m0plus", "speed"),
        (tall_source, "signed", "cortex-m4", "speed"),
        (dense, "count", "cortex-m3", "speed"),
        *((edges, kind, core, "speed") for kind in ("binary", "analog") for core in ("cortex-m0plus", "cortex-m4")),
        (dense, "binary", "cortex-m55", "speed"),
        (dense, "binary", "cortex-m4", "size"),
        (dense, "count", "cortex-m0plus", "size"),
        (convolutions, "signed", "cortex-m4", "size"),
    ],
)
def test_kernels_on_their_own_core(network, kind, core, optimize):
    program, inputs = network(kind)
    with running(program, core, optimize) as board:
        assert compare_exactly(board, inputs[:1] if core == "cortex-m55" else inputs).difference is None


@pytest.mark.parametrize(
    ("core", "compiler", "seed"),
    [
        *((core, "bundled", None) for core in ("cortex-m0plus", "cortex-m3")),
        *((core, "gcc", None) for core in ("cortex-m0plus", "cortex-m4")),
        ("cortex-m0plus", "bundled", 3),
        ("cortex-m3", "gcc", 4),
        ("cortex-m55", "bundled", 5),
    ],
)
def test_the_loops_of_other_equations(core, compiler, seed):
    program, inputs = awkward_cells() if seed is None else random_cells(seed)
    assert any(layer.op.kernel for layer in built(program, core)[0].layers[1:])
    with running(program, core, compiler=compiler) as board:
        assert compare_exactly(board, inputs).difference is None


@pytest.mark.parametrize(
    ("network", "kind", "core"),
    [(dense, "binary", "cortex-m55"), (dense, "signed", "cortex-m0plus"), (convolutions, "count", "cortex-m4")],
)
def test_the_portable_twins_are_exact_and_clean(network, kind, core):
    program, inputs = network(kind)
    library = built(program, core)[1]
    audit(library)
    assert_clean_under_sanitizers(program, inputs, core)


def test_cppcheck_finds_nothing_in_the_convolutions():
    write_all(Path(), built(convolutions("count")[0], "cortex-m4")[1])
    checks = ["--enable=warning,style,performance,portability", "--std=c99", "--error-exitcode=1", "--quiet"]
    done = subprocess.run([tool("cppcheck"), *checks, "src/net.c"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_networks_reach_every_kernel():
    def layers(network, kind, core="cortex-m4"):
        return Context.of(network(kind)[0], load_target(core)).layers[1:]

    everything = [layer for network in (dense, convolutions) for kind in SPIKES for layer in layers(network, kind)]
    kernels = [kernel for layer in [*everything, *layers(dense, "binary", "cortex-m55")] for kernel in layer.kernels]
    plans = [layer.op.synapses[0] for layer in everything if not layer.is_image]
    assert {Path(getattr(k, "portable", k).template).name.split(".")[0] for k in kernels} == {
        "rows",
        "nibbles",
        "vectors",
        "assembly",
    }
    assert {plan.method for plan in plans} >= {"rows", "compressed"}
    assert {(plan.sum_bits, bool(plan.value_bits)) for plan in plans if plan.method == "rows" and plan.chunk} >= {
        (16, False),
        (32, False),
        (32, True),
    }
    loops = [layer.op for layer in everything if layer.template == "ops/cells.c.j2"]
    code = " ".join(line.code for loop in loops if loop.kernel for line in loop.kernel.function.lines)
    assert "smultt" in code and "smlatt" in code
    for choice in (lambda loop: loop.idle, lambda loop: loop.marked, lambda loop: loop.schedule.screen):
        assert {choice(loop) is None for loop in loops} == {False, True}
    images = [layer.op for layer in everything if layer.is_image]
    for choice in ("lanes", "marks", "guarded", "unrolled", "mark_shift"):
        assert {bool(getattr(image.feeds[0], choice)) for image in images} == {False, True}
    assert {image.fires_again for image in images} == {"", "limited", "always"}


def test_a_short_index_is_divided_exactly_within_a_word():
    indices = np.arange(2**SHORT_INDEX_BITS)
    for size in (*range(1, 300), 1000, 4097, 32767, 32768):
        factor, shift = reciprocal(size, len(indices))
        assert size.bit_count() == 1 or ((indices * factor % 2**32) >> shift == indices // size).all()


def flash_bytes(weights, bits=8):
    program = lower(single_layer(neurons("a", {"input": weights}, Firing("zero"), decay=0.9, weight_bits=bits)))
    return Context.of(program, load_target("cortex-m4")).layers[1].flash_bytes


def test_pruned_and_narrow_weights_take_less_flash():
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.1, (128, 200))
    assert flash_bytes(weights * (random.random(weights.shape) < 0.1)) < flash_bytes(weights) / 4
    assert flash_bytes(weights, 4) < 0.52 * flash_bytes(weights)

"""No step takes more cycles than the bound, and where a loop has no known limit there is no bound."""

import functools
import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from soak import trial

from exactness import hard_inputs
from helpers import EXAMPLE, cli_json, generated, tiny_program, tool
from networks import neurons, random_graph, single_layer
from nir_networks import prepare
from ntc.backend import limits
from ntc.backend.layout import state_offsets
from ntc.backend.tuning import Memory
from ntc.board_files import load_board
from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.cost.bound import cycle_bound
from ntc.cost.nesting import Loop, nest
from ntc.cost.walks import END, Limit, dearest_walk
from ntc.engines.board import on_virtual_board
from ntc.frontend.load import load
from ntc.ir.c_layer import Kernel, shared
from ntc.ir.graph import Graph
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.passes.lower import lower
from ntc.targets import load_target
from ntc_hil.virtual.flash import Flash

CORES = ("cortex-m4", "cortex-m0plus", "cortex-m3")


def nearly_full(graph):
    """Each of the lengths that decide what an unrolled loop leaves over, at the largest value and the smallest."""
    layer, random = graph.layers[0], np.random.default_rng(2)
    rows = [value * (random.permutation(layer.size) >= gaps) for value in (layer.high, 1) for gaps in range(8)]
    return np.array([rows], float)


def excite_at_random(context, graph, board):
    """Membranes that no input may reach, so that any share of the neurons fires, up to all."""
    random, state = np.random.default_rng(3), board.machine.symbols["ntc_state"].address
    structs = [layer.layout.state for layer in context.layers]
    board.reset()
    for inputs in np.tile(nearly_full(graph)[0], (2, 1)):
        for layer, struct, offset in zip(context.layers, structs, state_offsets(structs), strict=True):
            if "v" in layer.variables:
                v = np.where(random.random(layer.size) < random.uniform(0.2, 2), 2**29, -(2**29))
                board.machine.write(state + offset + struct.offset("v"), v.astype(np.int32).tobytes())
        board.step(inputs[None])


def bound_and_worst(graph, core, compiler="bundled", memory=None):
    program = lower(graph)
    context = Context.of(program, load_target(core), memory=memory)
    library = render_library(context)
    elf = firmware.link(context, library, None, compiler)
    with on_virtual_board(program, core, elf, context.tuning.flash) as board:
        for inputs in (hard_inputs(graph, 8), nearly_full(graph)):
            list(board.steps(inputs))
        excite_at_random(context, graph, board)
    return cycle_bound(context, library, elf), max(board.cycles)


@pytest.mark.parametrize("seed", range(3))
def test_no_input_takes_a_random_network_past_its_bound(seed):
    bound, worst = bound_and_worst(random_graph(seed, weight_bits=(8, 16)[seed % 2]), CORES[seed % 3])
    assert bound.cycles is not None, bound.reason
    assert worst <= bound.cycles


@pytest.mark.parametrize(
    ("name", "kind"), [("strided, padded, dilated, grouped", "signed"), ("pools of spikes", "binary")]
)
def test_no_input_takes_windows_past_their_bound(name, kind):
    prepare(name, kind, 8)
    bound, worst = bound_and_worst(load(Path("net.yaml")).graph, "cortex-m4")
    assert bound.cycles is not None, bound.reason
    assert worst <= bound.cycles


@pytest.mark.parametrize(
    ("kind", "core"),
    [
        ("sorn", "cortex-m4"),
        ("falandays", "cortex-m0plus"),
        ("lags", "cortex-m3"),
        ("ridge", "cortex-m4"),
        ("identify", "cortex-m0plus"),
        ("lattice", "cortex-m4"),
    ],
)
def test_no_input_takes_a_layer_with_declared_limits_past_its_bound(kind, core, monkeypatch):
    monkeypatch.setattr(trial, "LAYERS", {kind: trial.LAYERS[kind]})
    monkeypatch.setattr(trial, "SPIKING", ())
    bound, worst = bound_and_worst(trial.write_network(1, Path())[0].graph, core)
    assert bound.cycles is not None, bound.reason
    assert worst <= bound.cycles


def test_a_kernel_that_layers_share_declares_the_limit_of_the_largest():
    kernel, other = Kernel("a", "a.c.j2"), Kernel("b", "b.c.j2")
    found = shared([kernel.up_to(3), other, kernel.up_to(9), kernel.up_to(5)])
    assert [(each.name, each.loop_max) for each in found] == [("a", 9), ("b", 1)]


def eager_dense():
    """Every neuron fires on every full input, so real inputs come near the worst case."""
    weights = np.random.default_rng(0).uniform(0.1, 0.3, (21, 300))
    return single_layer(neurons("a", {"input": weights}, Firing("subtract_next"), decay=0.9, weight_bits=8))


def eager_convolution():
    """It updates only what is touched, runs into its limit of spikes, and overflows the lanes of its sums."""
    window = Window.of((2, 8, 8), (3,), padding=(1,))
    options = {"weight_bits": 8, "max_spikes": 3, "floor": -1.0}
    layer = neurons("a", {"input": np.ones((4 * 64, 1))}, Firing("subtract", ">=", True), **options)
    filters = Synapses("input", np.random.default_rng(0).uniform(0.5, 1, (4, 18)), window, window.positions)
    return Graph("net", (Input("input", window.sources, "count", 0, 40), replace(layer, synapses=(filters,))), "a")


def eager_pruned():
    """Its weights are stored without the zeros, in rows of many lengths."""
    random = np.random.default_rng(0)
    weights = random.uniform(0.1, 0.3, (400, 40)) * (random.random((400, 40)) < random.uniform(0, 0.15, 40))
    return single_layer(neurons("a", {"input": weights}, Firing("zero"), bias=1.1, decay=0.9, weight_bits=8))


@pytest.mark.parametrize(
    ("graph", "core", "compiler", "slack"),
    [
        (eager_dense, "cortex-m4", "bundled", 1.2),
        (eager_dense, "cortex-m4", "gcc", 1.2),
        (eager_dense, "cortex-m0plus", "bundled", 1.2),
        (eager_dense, "cortex-m3", "bundled", 1.2),
        (eager_pruned, "cortex-m4", "bundled", 1.3),
        (eager_convolution, "cortex-m4", "bundled", 4),
    ],
)
def test_the_bound_is_near_a_worst_case_that_an_input_can_reach(graph, core, compiler, slack):
    if compiler == "gcc":
        tool("arm-none-eabi-gcc")
    bound, worst = bound_and_worst(graph(), core, compiler)
    assert bound.cycles is not None, bound.reason
    assert worst <= bound.cycles <= slack * worst


F446, PICO = (load_board(name).memory for name in ("nucleo_f446re", "pico"))


@pytest.mark.parametrize(
    ("graph", "core", "memory", "slack"),
    [
        (eager_dense, "cortex-m4", Memory(F446.flash), 2.5),
        (eager_dense, "cortex-m4", Memory(Flash(9, 8, 4, 0, prefetch=True)), 2),
        (eager_dense, "cortex-m0plus", Memory(PICO.flash), 4),
        (eager_pruned, "cortex-m0plus", Memory(Flash(50, 8, 64, ways=2)), 15),
        (eager_convolution, "cortex-m0plus", PICO, 5),  # from RAM, with calls through veneers
        (eager_convolution, "cortex-m4", F446, 5),
    ],
)
def test_the_bound_holds_with_wait_states(graph, core, memory, slack):
    bound, worst = bound_and_worst(graph(), core, memory=memory)
    assert bound.cycles is not None, bound.reason
    assert worst <= bound.cycles <= slack * worst


def with_code(code, core="cortex-m4"):
    """The bound with that code in the step, and the cycles of a step in which all nine inputs are active."""
    program = tiny_program()
    context, library = generated(program, core)
    marker = b"    net_layer_a_step(state);"
    assert marker in library["src/net.c"]
    nops = "nop\\n" * 60
    code = code.replace("WORK", f'{{ state->layer_a.flags = 0; __asm__ volatile("{nops}" ::: "memory"); }}')
    library["src/net.c"] = library["src/net.c"].replace(marker, f"{code}\n".encode() + marker)
    elf = firmware.link(context, library)
    with on_virtual_board(program, core, elf) as board:
        list(board.steps(np.ones((1, 1, 9))))
    return cycle_bound(context, library, elf), board.cycles[-1]


def test_a_branch_that_hardly_any_input_takes_is_counted():
    rare = with_code('if (input[0] == 0x12345678u) { __asm__ volatile(".rept 500; nop; .endr"); }')[0]
    assert rare.cycles >= with_code("")[0].cycles + 490


COUNT = "state->layer_input.count"
LOOPS = {
    "to a constant": "for (uint32_t k = 0; k < 1001; k++) WORK",
    "down, by threes": "for (int32_t k = 500; k > -500; k -= 3) WORK",
    "a triangle, taken as a square": "for (uint32_t j = 0; j < 40; j++) for (uint32_t k = 38; k < j + 999; k++) WORK",
    "over events": f"for (uint32_t j = 0; j < 50; j++) for (uint32_t e = 0; e < {COUNT}; e++) WORK",
    "to part of a word": "for (uint32_t k = 0; k < (input[0] & 0x1FFu); k++) WORK",
    "with another way out": "for (uint32_t k = 0; k < 700 && k != input[0] + 1000; k++) WORK",
    "to an end in a local array": (
        "uint32_t ends[2] = {3, 3}; ends[input[0] & 1] = 600;\n"
        f"for (uint32_t k = 0; k < ends[1]; k++) {limits.passes(600)}\nWORK"
    ),
    "declared": f"for (uint32_t k = input[0]; k != 0; k--) {limits.passes(511)}\nWORK",
    "declared in total": (
        "for (uint32_t j = 0; j < 64; j++)\n"
        f"for (uint32_t k = input[0] >> (j / 2); k != 0; k--) {limits.passes(511, 2026)}\nWORK"
    ),
}


@pytest.mark.parametrize(("name", "core"), list(zip(LOOPS, itertools.cycle(CORES))))
def test_a_loop_is_allowed_the_passes_that_it_can_make(name, core):
    bound, cycles = with_code(LOOPS[name], core)
    assert bound.cycles is not None, bound.reason
    assert 20_000 < cycles <= bound.cycles <= 1.1 * cycles


@pytest.mark.parametrize(
    "loop",
    [
        "for (uint32_t k = input[0]; k != 0; k--) WORK",
        f"for (uint32_t k = 0; k != {COUNT} - 3 && k < 0x2000000; k++) WORK",  # a short list leaves only the far end
        "for (uint32_t k = 0; k != 5 - input[0] % 4 * 2 && k < input[0]; k++) WORK",  # it may never meet its end
        f"for (uint32_t k = 0; k < {COUNT} - 1 && k < input[0]; k++) WORK",  # an empty list wraps the first end
        f"for (uint32_t j = input[0]; j != 0; j--)\nfor (uint32_t k = j % 3; k != 0; k--) {limits.passes(2)}\nWORK",
    ],
)
def test_a_loop_that_is_neither_counted_nor_declared_leaves_no_bound(loop):
    bound = with_code(loop)[0]
    assert bound.cycles is None
    assert re.search(r"the loop .* has no known limit", bound.reason)


def test_a_computed_jump_without_declared_landings_leaves_no_bound():
    bound = with_code('__asm__ volatile("adr r0, 1f; mov pc, r0; .balign 4; 1:" ::: "r0");')[0]
    assert "unknown targets" in bound.reason


def test_compile_gives_the_bound_or_the_reason_for_none():
    bound = cli_json("compile", EXAMPLE)["cycle_bound"]
    assert (bound["source"], bound["reason"]) == ("estimated", None)
    assert bound["max"] > 0
    assert "no cycle model" in cycle_bound(*generated(tiny_program(), "cortex-m7")).reason


@pytest.mark.parametrize("seed", range(40))
def test_no_walk_through_a_random_graph_costs_more_than_its_bound(seed):
    """Against every walk that keeps to the limits, in graphs whose loops have several entries."""
    random, passes = np.random.default_rng(seed), 2
    graph = {
        node: [(int(to), int(random.integers(1, 20))) for to in {node + 1 if node < 5 else END, random.integers(6)}]
        for node in range(6)
    }
    parts = nest({node: [to for to, _ in edges] for node, edges in graph.items()}, 0)

    def heads_of(parts):
        return [head for loop in parts if isinstance(loop, Loop) for head in (loop.head, *heads_of(loop.body))]

    heads = heads_of(parts)
    walk = dearest_walk(graph, 0, parts, dict.fromkeys(heads, Limit(0, passes)))

    @functools.cache
    def dearest(node, left):
        if node == END:
            return 0
        left = tuple(count - (head == node) for head, count in zip(heads, left, strict=True))
        return -np.inf if -1 in left else max(cost + dearest(to, left) for to, cost in graph[node])

    assert dearest(0, (passes,) * len(heads)) <= walk.cost + sum(walk.totals.values())

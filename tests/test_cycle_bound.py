"""No step takes more cycles than the bound, and where a loop has no known limit there is no bound."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import EXAMPLE, cli_json, generated, tiny_program
from networks import neurons, random_graph, single_layer
from ntc.build import firmware
from ntc.cost.bound import cycle_bound
from ntc.cost.forcing import Puppet
from ntc.cost.walks import END, Limit, dearest_walk
from ntc.engines.board import on_virtual_board
from ntc.frontend.load import load
from ntc.ir.graph import Graph
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.passes.lower import lower
from test_differential import hard_inputs
from test_layers import prepare

CORES = ("cortex-m4", "cortex-m0plus", "cortex-m3")


def nearly_full(graph):
    """Each of the lengths that decide what an unrolled loop leaves over, at the largest value and the smallest."""
    layer, random = graph.layers[0], np.random.default_rng(2)
    rows = [value * (random.permutation(layer.size) >= gaps) for value in (layer.high, 1) for gaps in range(8)]
    return np.array([rows], float)


def force_at_random(context, library, board):
    """Mixtures of activity that no input may reach, and that the bound's own probes do not try."""
    random, puppet = np.random.default_rng(3), Puppet(context, library, board.machine)

    def codes(layer):
        values = random.integers(*layer.format.ends, layer.size, endpoint=True)
        values = np.sign(values) if random.random() < 0.5 else values
        return np.where(values, values, layer.format.ends[1]) * (random.random(layer.size) < random.uniform(0.2, 1.5))

    board.reset()
    for _ in range(40):
        puppet.set_flags(random.random() < 0.5)
        puppet.force(wanted := {layer.name: codes(layer) for layer in context.layers})
        board.step(context.program.input.format.decode(wanted[context.layers[0].name])[None])


def bound_and_worst(graph, core):
    program = lower(graph)
    context, library = generated(program, core)
    elf = firmware.link(context, library)
    with on_virtual_board(program, core, elf) as board:
        for inputs in (hard_inputs(graph, 8), nearly_full(graph)):
            list(board.steps(inputs))
        force_at_random(context, library, board)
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


@pytest.mark.parametrize(
    ("graph", "core", "slack"),
    [(eager_dense, "cortex-m4", 1.2), (eager_dense, "cortex-m0plus", 1.2), (eager_convolution, "cortex-m4", 4)],
)
def test_the_bound_is_near_a_worst_case_that_an_input_can_reach(graph, core, slack):
    bound, worst = bound_and_worst(graph(), core)
    assert bound.cycles is not None, bound.reason
    assert worst <= bound.cycles <= slack * worst


def with_code(code):
    context, library = generated(tiny_program())
    marker = b"    net_layer_a_step(state);"
    assert marker in library["src/net.c"]
    library["src/net.c"] = library["src/net.c"].replace(marker, marker + code.encode())
    return cycle_bound(context, library)


def test_a_branch_that_no_probe_takes_is_counted():
    plain = with_code("")
    rare = with_code('if (input[0] == 0x12345678u) { __asm__ volatile(".rept 500; nop; .endr"); }')
    assert rare.cycles >= plain.cycles + 490


def test_a_loop_that_follows_neither_a_list_nor_a_constant_leaves_no_bound():
    bound = with_code('for (uint32_t k = input[0] ^ 0x1FFu ? input[0] : 0; k; k--) { __asm__ volatile("nop"); }')
    assert bound.cycles is None
    assert "no known limit" in bound.reason


def test_compile_gives_the_bound_or_the_reason_for_none():
    bound = cli_json("compile", EXAMPLE)["cycle_bound"]
    assert (bound["source"], bound["reason"]) == ("estimated", None)
    assert bound["max"] > 0
    context, library = generated(tiny_program())
    unforced = replace(context, layers=tuple(replace(layer, forcing=None) for layer in context.layers))
    assert "layer 'input'" in cycle_bound(unforced, library).reason
    assert "no cycle model" in cycle_bound(*generated(tiny_program(), "cortex-m7")).reason


@pytest.mark.parametrize("seed", range(40))
def test_no_walk_through_a_random_graph_costs_more_than_its_bound(seed):
    """Against every walk that keeps to the limits, in graphs whose loops have several entries."""
    random, passes = np.random.default_rng(seed), 2
    graph = {
        node: [(int(to), int(random.integers(1, 20))) for to in {node + 1 if node < 5 else END, random.integers(6)}]
        for node in range(6)
    }
    heads = []

    def limit(entries):
        heads.append(entries[-1][1])
        return Limit(heads[-1], passes, each_entry=False)

    walk = dearest_walk(graph, 0, limit)

    @functools.cache
    def dearest(node, left):
        if node == END:
            return 0
        left = tuple(count - (head == node) for head, count in zip(heads, left, strict=True))
        return -np.inf if -1 in left else max(cost + dearest(to, left) for to, cost in graph[node])

    assert dearest(0, (passes,) * len(heads)) <= walk.cost + walk.refunds

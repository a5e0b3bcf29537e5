"""Convolutional layers whose 16-bit neurons go two to a word."""

import contextlib
import functools
import itertools
import json
import tempfile
import typing
from pathlib import Path

import numpy as np
import pytest
from soak.equations import RandomCell

from cell_networks import AWKWARD
from helpers import EXHAUSTIVE
from ntc.backend.cells.pairs import HALF_RANGE
from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.cost.bound import cycle_bound
from ntc.engines.board import on_virtual_board
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError
from ntc.frontend.load import load
from ntc.ir.arrays import FLAGS
from ntc.ops.neurons.rules import Reset
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly

SHAPE = [2, 2, 36]
WIDTHS = [(2, 1), (5, 2), (4, 3), (20, 1), (3, 5), (7, 10), (5, 4)]  # taps, stride: 35, 16, 11, 17, 7, 3 and 8 columns


def layer(random, number, channels, keys, strength=0.3):
    """The first channel's weights are all positive and the second's all negative, so that both ends are reached."""
    taps, stride = WIDTHS[number % len(WIDTHS)]
    weights = random.normal(0, 1, (channels, SHAPE[0], 1, taps))
    weights[0], weights[1] = abs(weights[0]), -abs(weights[1])
    return {
        "name": f"n{number}",
        "from": "input",
        "convolution": {"shape": SHAPE, "stride": [1, stride]},
        "weights": (weights * strength * 4 / taps).tolist(),
        "bias": random.uniform(-0.1, 0.2, channels).tolist(),
        "precision": {"weights": int(random.choice([4, 8, 8, 16]))},
    } | keys


def lowered(layers):
    with tempfile.TemporaryDirectory() as folder:
        net = Path(folder, "net.yaml")
        net.write_text(json.dumps({"input": {"kind": "signed"}, "precision": {"state": 16}, "layers": layers}))
        return load(net).program


def pairs_of(program):
    return [getattr(each.op, "pairs", None) for each in Context.of(program, load_target("cortex-m4")).layers[1:]]


@functools.cache
def rules():
    """Each reset, in turn with a range that is proved and one that saturates."""
    random, layers = np.random.default_rng(0), []
    for number, reset in enumerate(typing.get_args(Reset)):
        channels, slow = (2, 4, 6)[number % 3], number % 2
        keys = {"type": "lif", "reset": reset, "fire": [">", ">="][number // 2 % 2]}
        keys |= {"decay": 0.98, "span": 16} if slow else {"decay": random.uniform(0.3, 0.8, channels).tolist()}
        keys |= {"type": "cubalif", "synapse_decay": 0.3} if number in (2, 3) else {}
        keys |= {"floor": -0.7, "threshold": random.uniform(0.5, 1, channels).tolist()} if number == 4 else {}
        layers.append(layer(random, number, channels, keys, 0.2 if slow else 0.3))
    return lowered(layers)


def in_pairs(random, number, keys):
    with contextlib.suppress(NtcError):
        if pairs_of(lowered([drawn := layer(random, number, 4, {"type": "cell"} | keys)]))[0]:
            yield drawn


@functools.cache
def awkward():
    random, layers = np.random.default_rng(0), []
    for number, name in enumerate(("delayed_bit", "large_factors", "halves", "after_a_spike")):
        step, emit, *keys = AWKWARD[name]
        keys = dict(*keys) | {"step": step, "emit": emit}
        keys |= {"parameters": {"b": [0.1, 0.2, 0.3, 0.4]}} if "parameters" in keys else {}
        layers += in_pairs(random, number, keys)
    assert len(layers) == 4
    return lowered(layers)


def equations(seed):
    random = np.random.default_rng(seed)

    def drawn():
        for number in itertools.count():
            step, emit = (cell := RandomCell(random, 4, affine=True)).step()
            parameters = {name: values.tolist() for name, values in cell.parameters.items()}
            yield from in_pairs(random, number, {"step": step, "emit": emit, "parameters": parameters, "span": 16})

    return lowered(list(itertools.islice(drawn(), 2)))


def inputs():
    """Noise, then long enough at each end of the range to saturate."""
    noise = np.random.default_rng(0).integers(-1, 2, (12, int(np.prod(SHAPE))))
    return np.concatenate([noise, np.ones((20, noise.shape[1])), -np.ones((30, noise.shape[1])), noise])[None]


NETWORKS = {"rules": rules, "awkward": awkward}
NETWORKS |= {f"equations {seed}": functools.partial(equations, seed) for seed in range(12 if EXHAUSTIVE else 1)}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_state_word_is_exact_and_the_cycles_are_within_their_bound(name):
    program = NETWORKS[name]()
    context = Context.of(program, load_target("cortex-m4"))
    elf = firmware.link(context, library := render_library(context))
    with on_virtual_board(program, "cortex-m4", elf) as board:
        assert compare_exactly(board, inputs()).difference is None
    assert max(board.cycles) <= cycle_bound(context, library, elf).cycles


def test_the_rules_go_in_pairs_and_those_inputs_send_some_rows_back_to_the_single_loop():
    pairs = pairs_of(rules())
    watched = [each.name for each, found in zip(rules().layers[1:], pairs, strict=True) if found.watch]
    assert 0 < len(watched) < len(pairs)
    engine = IntEngine(rules())
    peaks = np.array([[abs(engine.state()[name]["v"]).max() for name in watched] for _ in engine.steps(inputs())])
    assert (peaks[:8] < HALF_RANGE).all() and (peaks.max(axis=0) > HALF_RANGE).all()
    assert any(engine.state()[name][FLAGS].any() for name in watched)

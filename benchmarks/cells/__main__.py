"""Cycles of cells against the built-in neurons, on the emulated Cortex-M4. It exits 1 if a ratio passes its limit.

Each hidden layer's weights are scaled until it fires as often as its twin, for spikes cost cycles too.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.engines.board import on_virtual_board
from ntc.frontend.load import Model, load
from ntc.ir.arrays import OUT, Floats
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly

Keys = dict[str, Any]
Neuron = Callable[[np.random.Generator, int], Keys]

STEPS = 100
INPUT_RATE, FIRING_RATE = 0.2, 0.05  # spikes a step
BISECTIONS = 10


def built_in(kind: str, **keys: object) -> Neuron:
    return lambda random, size: {"type": kind, "decay": 0.9, **keys}


def written(step: str, **ranges: tuple[float, float]) -> Neuron:
    """Each neuron draws its own value of each parameter."""

    def keys(random: np.random.Generator, size: int) -> Keys:
        parameters = {name: random.uniform(*ends, size) for name, ends in ranges.items()}
        return {"type": "cell", "step": step, "emit": "z", "parameters": parameters}

    return keys


def lif_with_own_decays(random: np.random.Generator, size: int) -> Keys:
    return {"type": "lif", "reset": "subtract_next", "decay": random.uniform(0.82, 0.96, size)}


LIF = built_in("lif", reset="subtract")
CUBALIF = built_in("cubalif", reset="subtract", synapse_decay=0.8)
ALIF = {"adaptation": 0.2, "adaptation_decay": 0.98}
LIF_AS_CELL = written("v = 0.9 * v + x; z = v > 1; v -= z")
THREE = written("i = 0.8 * i + x; d = 0.85 * d + 0.1 * v; v = 0.9 * v + i - 0.2 * d; z = v > 1; v -= z")
RADLIF = written(
    "w = beta * w + a * u + b * z; u = alpha * (u - z) + (1 - alpha) * (x - w); z = u > 1",
    alpha=(0.82, 0.96),
    beta=(0.967, 0.992),
    a=(0, 1),
    b=(0, 2),
)
LAYER, NETWORK = (12, 128), (40, 64, 64)
CASES: list[tuple[str, Neuron, str, Neuron, Sequence[int], float]] = [
    ("alif, reset subtract", built_in("alif", reset="subtract", **ALIF), "cubalif", CUBALIF, LAYER, 1.5),
    ("alif, reset subtract_next", built_in("alif", reset="subtract_next", **ALIF), "cubalif", CUBALIF, LAYER, 1.5),
    ("a linear cell with three variables", THREE, "cubalif", CUBALIF, LAYER, 2),
    ("a LIF written as a cell", LIF_AS_CELL, "lif", LIF, LAYER, 1),
    ("RadLIF, 40-64r-64r-10", RADLIF, "lif", lif_with_own_decays, NETWORK, 1.3),
]


def model(layers: Sequence[Keys], bits: int) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        net, numbers = Path(folder, "net.yaml"), itertools.count()

        def saved(array: Floats) -> str:
            np.save(Path(folder, name := f"{next(numbers)}.npy"), array)
            return name

        keys = {"input": {"kind": "binary"}, "precision": {"weights": bits}, "layers": layers}
        net.write_text(json.dumps(keys, default=saved))
        return load(net)


def firing_rate(layers: Sequence[Keys], inputs: Floats) -> float:
    """Of the last of these, in float."""
    graph = model(layers, 16).graph
    states, spikes = {layer.name: layer.initial(1) for layer in graph.layers[1:]}, 0.0
    for frame in inputs[0]:
        signals = {graph.layers[0].name: frame[None]} | {name: state[OUT] for name, state in states.items()}
        for layer in graph.layers[1:]:
            states[layer.name] = layer.step(states[layer.name], signals)
            signals[layer.name] = states[layer.name][OUT]
        spikes += float(signals[graph.output].mean())
    return spikes / len(inputs[0])


def network(neuron: Neuron, sizes: Sequence[int], inputs: Floats) -> list[Keys]:
    """With several hidden layers, each is recurrent, and ten leaky integrators follow."""
    random, layers, deep = np.random.default_rng(1), list[Keys](), len(sizes) > 2
    for number, (sources, size) in enumerate(itertools.pairwise(sizes)):
        weights, recurrent = random.normal(0.3, 1, (size, sources)), random.normal(0, 0.02, (size, size))
        keys = {"name": f"h{number}", **neuron(np.random.default_rng(number), size)}
        keys |= {"recurrent": recurrent} if deep else {}
        low, high = 1e-3, 1e2
        for _ in range(BISECTIONS):
            gain = (low * high) ** 0.5
            keys["weights"] = gain * weights
            low, high = (gain, high) if firing_rate([*layers, keys], inputs) < FIRING_RATE else (low, gain)
        layers.append(keys)
    readout = {"name": "out", "type": "li", "decay": 0.9, "weights": random.normal(0, 0.3, (10, sizes[-1]))}
    return layers + [readout] * deep


def cycles(neuron: Neuron, sizes: Sequence[int], core: str, bits: int) -> float:
    """The mean of a step."""
    inputs = (np.random.default_rng(0).random((1, STEPS, sizes[0])) < INPUT_RATE).astype(float)
    program = model(network(neuron, sizes, inputs), bits).program
    context = Context.of(program, load_target(core))
    with on_virtual_board(program, core, firmware.link(context, render_library(context))) as board:
        exactness = compare_exactly(board, inputs)
        if not exactness.ok:
            sys.exit(str(exactness))
        return float(np.mean(np.array(board.cycles, float)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cortex-m4", help="the limits are meant for the default")
    parser.add_argument("--bits", type=int, default=16, help="of the weights")
    options = parser.parse_args()
    print("| Cell | Estimated cycles | Against | Its cycles | Ratio | Limit |\n|---|--:|---|--:|--:|--:|")
    missed = False
    for name, neuron, twin_name, twin, sizes, limit in CASES:
        own, other = (cycles(each, sizes, options.target, options.bits) for each in (neuron, twin))
        print(f"| {name} | {own:,.0f} | {twin_name} | {other:,.0f} | {own / other:.2f} | {limit:g} |", flush=True)
        missed |= own > limit * other
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

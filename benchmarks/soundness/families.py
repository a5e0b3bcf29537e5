"""Seeded networks with their inputs: random ones, and traps that each aim at one hypothesis."""

import typing
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from soak.equations import RandomCell

from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Array, Floats
from ntc.ir.formats import Kind
from ntc.ir.graph import Graph
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.layer import Cells, WrittenCells
from ntc.ops.cells.parse import parse
from ntc.ops.input import Input
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import Firing, Reset
from ntc.ops.synapses.model import Synapses, SynapticSum
from ntc.passes.lower import lower

Random = np.random.Generator

SAMPLES = 4  # input sequences for each network
RESETS: tuple[Reset, ...] = typing.get_args(Reset)
INPUTS: list[tuple[Kind, int, int]] = [
    ("binary", 0, 1),
    ("binary", 0, 1),
    ("signed", -1, 1),
    ("count", 0, 5),
    ("analog", -2, 3),
]


@dataclass(frozen=True, eq=False)
class Case:
    graph: Graph
    inputs: Floats  # [SAMPLES, steps, n]

    @property
    def layers(self) -> list[Neurons]:
        return [layer for layer in self.graph.layers if isinstance(layer, Neurons)]

    @property
    def cells(self) -> list[Cells]:
        return [layer for layer in self.graph.layers if isinstance(layer, Cells)]

    def changed(self, change: Callable[[Neurons], Neurons]) -> "Case":
        return replace(self, graph=replace(self.graph, layers=(self.graph.layers[0], *map(change, self.layers))))


def random_case(random: Random, steps: int | None = None, bits: int | None = None, kinds: int = len(INPUTS)) -> Case:
    """1 to 3 layers of 2 to 12 neurons, of which at least one spikes, over 20 to 100 steps."""
    kind, low, high = INPUTS[random.integers(kinds)]
    bits = bits or int(random.choice([8, 16, 32]))
    sizes = {name: int(random.integers(2, 13)) for name in ["input", *"abc"[: random.integers(1, 4)]]}
    names = list(sizes)
    spiking = {name: random.random() < 0.8 for name in names[1:]}
    spiking[str(random.choice(names[1:]))] = True

    layers = []
    for position, name in enumerate(names[1:]):
        others = [other for other in names[1:] if spiking[other] and other != names[position]]
        sources = [names[position], *(other for other in others if random.random() < 0.25)]
        scales = {source: 1 / high if source == "input" else 0.7 if spiking[source] else 0.2 for source in sources}
        # Feedback is weaker, or multi-spike loops would explode.
        scales |= {source: 0.1 for source in sources if source != "input" and source >= name}
        synapses = tuple(
            Synapses(
                source, _single(random.normal(0.15, 1, (sizes[name], sizes[source])) * scale / sizes[source] ** 0.5)
            )
            for source, scale in scales.items()
        )
        layers.append(_layer(random, name, synapses, spiking[name], bits))

    shape = SAMPLES, steps or int(random.integers(20, 101)), sizes["input"]
    values = random.uniform(low, high, shape) if kind == "analog" else random.integers(low, high + 1, shape)
    inputs = values * (random.random(shape) < random.uniform(0.2, 1, (SAMPLES, 1, 1)))
    first = Input("input", sizes["input"], kind, low, high).with_weight_bits(bits)
    return Case(Graph("net", (first, *layers), names[-1]), _single(inputs))


def random_equations(random: Random, affine: bool = True) -> Case:
    """A random network in which a random equation takes the place of each layer that spikes."""

    def rewritten(layer: Neurons) -> Cells:
        if not layer.spiking:
            return layer
        sums = {"x": SynapticSum(layer.synapses[:1], layer.bias)}
        sums |= {"g": SynapticSum(layer.synapses[1:], 0 * layer.bias)} if layer.synapses[1:] else {}
        cell = RandomCell(random, layer.size, affine, tuple(sums))
        text, emit = cell.step()
        equation = parse(text)
        parameters = {name: np.zeros(layer.size) + values for name, values in cell.parameters.items()}
        start = {name: layer.v_start * (name == "v") for name in equation.carried}
        dynamics = Dynamics(layer.size, equation, sums, parameters, start, emit)
        return WrittenCells(layer.name, layer.size, dynamics, weight_bits=layer.weight_bits)

    case = random_case(random)
    return replace(case, graph=replace(case.graph, layers=(case.graph.layers[0], *map(rewritten, case.layers))))


def _single(values: Array) -> Floats:
    """Trained weights and recorded inputs are float32. Several traps have weights that are not."""
    return values.astype(np.float32).astype(np.float64)


def _layer(random: Random, name: str, synapses: tuple[Synapses, ...], spiking: bool, bits: int) -> Neurons:
    size = len(synapses[0].weights)

    def values(low: float, high: float, share: float = 1, otherwise: float = 0) -> Floats:
        drawn = random.uniform(low, high, size if random.random() < 0.5 else 1)
        return np.zeros(size) + (drawn if random.random() < share else otherwise)

    firing = Firing(RESETS[random.integers(len(RESETS))], ">" if random.random() < 0.5 else ">=")
    firing = replace(firing, multi_spike=firing.reset in ("zero", "subtract") and random.random() < 0.5)
    synapse_decay = values(0.2, 0.8) if random.random() < 0.35 else None
    return Neurons(
        name,
        size,
        synapses=synapses,
        bias=_single(values(-0.05, 0.2, 0.5)),
        gain=values(0.3, 1.5, 0.4, 1),
        synapse_decay=synapse_decay,
        decay=values(0.3, 0.97, 0.8 if spiking else 1, 1),
        leak=values(-0.05, 0.1, 0.25),
        v_start=values(-1, 1.5, 0.25),
        firing=firing if spiking else None,
        threshold=values(0.4, 1.5),
        v_reset=values(-0.4, 0.3, 0.3),
        floor=float(random.uniform(-2, 0)) if random.random() < 0.25 else None,
        emit="spikes" if spiking else "membrane",
        weight_bits=bits,
    )


def synchronous_input(random: Random) -> Case:
    """All inputs at once, so that the errors of all weights add up."""
    case = random_case(random, kinds=1)
    return replace(case, inputs=np.broadcast_to(case.inputs[:, :, :1], case.inputs.shape))


def saturation(random: Random) -> Case:
    """Spans and spike limits that the run reaches, and one sample with an input out of range."""
    case = random_case(random, bits=32).changed(lambda layer: replace(layer, span=random.uniform(1.6, 5), max_spikes=2))
    case.inputs[0, -3, 0] = 7
    return case


def half_step_thresholds(random: Random) -> Case:
    """Thresholds midway between two state steps, where the subtracted amount rounds worst."""
    case = random_case(random, bits=32)
    steps = {layer.name: 2.0**layer.exponent for layer in lower(case.graph).layers if isinstance(layer, IntNeurons)}
    return case.changed(lambda n: replace(n, threshold=(np.floor(n.threshold / steps[n.name]) + 0.5) * steps[n.name]))


def grazed_thresholds(random: Random) -> Case:
    """One neuron's threshold lies within rounding of the highest membrane that it reaches in the first sample."""
    case = random_case(random, bits=int(random.choice([16, 32, 32])))
    target = next(layer for layer in case.layers if layer.spiking)
    neuron = np.arange(target.size) == 0

    def with_threshold(value: float) -> Case:
        changed = replace(target, threshold=np.where(neuron, value, target.threshold))
        return case.changed(lambda layer: changed if layer is target else layer)

    engine = FloatEngine(with_threshold(1e9).graph)
    peak = max(float(engine.state()[target.name]["v"][0, 0]) for _ in engine.steps(case.inputs[:1]))
    offset = random.choice([-1, 1]) * 10 ** random.uniform(-9, -5)
    return with_threshold(peak * (1 + offset)) if peak > 0.05 else case


def extreme_weights(random: Random) -> Case:
    """Weights over five orders of magnitude, so that the largest leave few bits for the rest."""

    def stretched(group: Synapses) -> Synapses:
        return Synapses(group.source, group.weights * 10 ** random.uniform(-3, 2, group.weights.shape))

    return random_case(random).changed(lambda layer: replace(layer, synapses=tuple(map(stretched, layer.synapses))))


def firing_at_step_one(random: Random) -> Case:
    """Neurons start at their threshold, just beside it, or far above it."""
    factors = [1, 1 + 1e-8, 1 - 1e-8, 1.001, 2.5, 2.5]
    case = random_case(random)
    return case.changed(lambda n: replace(n, v_start=n.threshold * random.choice(factors), bias=n.bias + 0.3))


def long_memory(random: Random) -> Case:
    """600 steps with little or no leak, so that errors pile up."""
    case = random_case(random, steps=600, bits=int(random.choice([16, 32])))
    return case.changed(lambda n: replace(n, decay=np.full(n.size, random.choice([0.995, 0.999, 1])), gain=n.gain / 8))


def exact_ties(random: Random) -> Case:
    """Parameters in eighths or tenths, so that membranes land on the threshold: exactly, or only on paper."""
    parts, decay = int(random.choice([8, 8, 10])), random.choice([1, 1, 0.5])

    def rounded(values: Floats) -> Floats:
        return np.rint(values * parts) / parts

    return random_case(random, kinds=4).changed(
        lambda layer: replace(
            layer,
            synapses=tuple(Synapses(group.source, rounded(group.weights)) for group in layer.synapses),
            bias=rounded(layer.bias),
            gain=np.ones(layer.size),
            synapse_decay=None,
            decay=np.full(layer.size, float(decay)),
            leak=np.zeros(layer.size),
            v_start=rounded(layer.v_start),
            threshold=rounded(layer.threshold),
            v_reset=rounded(layer.v_reset),
            floor=None if layer.floor is None else -1.0,
        )
    )


def membrane_loops(random: Random) -> Case:
    """Neurons that fire but pass on their membrane, which the first layer reads back a step late."""
    case = random_case(random, bits=int(random.choice([16, 32])))
    first, last = case.layers[0], case.layers[-1]
    back = Synapses(last.name, random.normal(0, 0.02, (first.size, last.size)))

    def change(layer: Neurons) -> Neurons:
        if layer is first:
            layer = replace(layer, synapses=(*(s for s in layer.synapses if s.source != last.name), back))
        return replace(layer, emit="membrane", span=200.0) if layer.name == last.name else layer

    return case.changed(change)


def odd_thresholds(random: Random) -> Case:
    """Thresholds at or below 0, out of reach, or below the floor or the reset."""

    def change(layer: Neurons) -> Neurons:
        if not layer.firing or layer.firing.multi_spike:
            return layer
        threshold = random.choice([-0.3, 0, 0.2, 0.2, 1e12], layer.size)
        return replace(layer, threshold=threshold, floor=0.3 if random.random() < 0.3 else layer.floor)

    return random_case(random).changed(change)


TRAPS: list[Callable[[Random], Case]] = [
    synchronous_input,
    saturation,
    half_step_thresholds,
    grazed_thresholds,
    extreme_weights,
    firing_at_step_one,
    long_memory,
    exact_ties,
    membrane_loops,
    odd_thresholds,
]

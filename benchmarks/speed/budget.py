"""Holds random dense and recurrent networks with spike input to a budget of estimated Cortex-M4 cycles per step.

The budget is k E + 14 V + 14 S + I / 4 + 300, with E synaptic events, V state variables, S input spikes and spikes,
and I inputs. k is 1 with 8-bit weights and 2 with 16.
"""

import itertools
import math
import typing
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import OUT, Array, Floats
from ntc.ir.graph import Graph, Layer
from ntc.ops.input import Input
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import Firing, Reset
from ntc.ops.synapses.model import Synapses
from ntc.passes.lower import lower
from speed import contenders
from speed.chips import CHIPS
from speed.workloads import Workload

STEPS = 40
KINDS = ("LIF", "CubaLIF", "IF")
RESETS = [reset for reset in typing.get_args(Reset) if reset != "none"]


@dataclass(frozen=True)
class Case:
    widths: tuple[int, ...]  # the input's first
    recurrent: bool  # every layer but the last
    kind: str
    reset: Reset
    bias: bool
    own: bool  # each neuron has its own decays and threshold
    rate: float  # of the input
    bits: int
    readout: bool = False  # the last layer puts out its membranes

    @staticmethod
    def drawn(seed: int) -> "Case":
        random = np.random.default_rng(seed)

        def width(low: int, high: int) -> int:
            return round(low * math.pow(high / low, random.random()))

        hidden = [width(8, 300) for _ in range(random.choice([1, 1, 2, 2, 3, 4]))]
        return Case(
            widths=(width(4, 800), *hidden, width(2, 35)),
            recurrent=random.random() < 0.5,
            kind=KINDS[seed % len(KINDS)],
            reset=RESETS[seed // len(KINDS) % len(RESETS)],
            bias=random.random() < 0.5,
            own=random.random() < 0.25,
            rate=float(random.choice([0.01, 0.05, 0.15, 0.4])),
            bits=int(random.choice([8, 16])),
            readout=random.random() < 0.25,
        )

    def __str__(self) -> str:
        first, *hidden, last = self.widths
        shape = "-".join([str(first), *(f"{width}{'r' * self.recurrent}" for width in hidden), str(last)])
        marks = {"biases": self.bias, "own parameters": self.own, "membrane output": self.readout}
        options = [self.kind, self.reset, *(mark for mark, holds in marks.items() if holds)]
        return ", ".join([shape, *options, f"{self.rate:.0%} input", f"{self.bits} bits"])

    def workload(self) -> Workload:
        random = np.random.default_rng(0)
        layers: list[Layer] = [Input("input", self.widths[0], "binary", 0, 1)]
        for number, (sources, size) in enumerate(itertools.pairwise(self.widths), 2):
            layers.append(self._layer(f"n{number}", layers[-1].name, sources, size, number == len(self.widths)))
        graph = Graph("net", tuple(layers), layers[-1].name)
        inputs = random.random((1, STEPS, self.widths[0])) < self.rate
        return Workload(str(self), graph, lower(graph), inputs.astype(float))

    def _layer(self, name: str, source: str, sources: int, size: int, last: bool) -> Neurons:
        random = np.random.default_rng([sources, size])

        def about(value: float, spread: float) -> Floats:
            return value + random.uniform(-spread, spread, size) * self.own

        def weights(fan_in: int, mean: float) -> Floats:
            """With which a layer fires about as often as its source."""
            return random.normal(mean / fan_in, 0.5 / fan_in**0.5, (size, fan_in)) / (3 if cuba else 1)

        cuba, fires = self.kind == "CubaLIF", not (last and self.readout)
        synapses = [Synapses(source, weights(sources, 1.2))]
        synapses += [Synapses(name, weights(size, -0.1))] if self.recurrent and not last else []
        return Neurons(
            name,
            size,
            synapses=tuple(synapses),
            bias=random.normal(0, 0.01, size) * self.bias,
            gain=np.ones(size),
            synapse_decay=about(0.7, 0.1) if cuba else None,
            decay=np.ones(size) if self.kind == "IF" and fires else about(0.9, 0.05),
            leak=np.zeros(size),
            v_start=np.zeros(size),
            threshold=about(1, 0.2),
            v_reset=np.zeros(size),
            firing=Firing(self.reset) if fires else None,
            emit="spikes" if fires else "membrane",
            weight_bits=self.bits,
        )


def activity(workload: Workload) -> dict[str, Array]:
    """The share of steps in which each value of each layer is not zero."""
    engine = IntEngine(workload.program)
    counts = {layer.name: np.zeros(layer.size) for layer in workload.program.layers}
    for _ in engine.steps(workload.inputs):
        for name, state in engine.state().items():
            counts[name] += np.count_nonzero(state[OUT], axis=0)
    return {name: count / np.prod(workload.inputs.shape[:2]) for name, count in counts.items()}


def budget(workload: Workload, bits: int) -> float:
    shares, program = activity(workload), workload.program
    groups = [(layer, group) for layer in workload.neurons for group in layer.parameters.synapses]
    events = sum(shares[group.source].sum() * layer.size for layer, group in groups)
    variables = sum(layer.size * len(layer.variables) for layer in workload.neurons)
    spikes = sum(shares[layer.name].sum() for layer in program.layers if layer.format.kind != "analog")
    return float(bits / 8 * events + 14 * variables + 14 * spikes + program.input.size / 4 + 300)


def share_used(case: Case) -> float:
    workload = case.workload()
    return contenders.ntc(workload, CHIPS["m4"]).mean / budget(workload, case.bits)


def sweep(cases: Iterable[Case]) -> bool:
    """Prints each case, and returns whether all kept to the budget."""
    shares = []
    for case in cases:
        shares.append(share_used(case))
        print(f"{shares[-1]:.2f} of its budget: {case}", flush=True)
    within = sum(share <= 1 for share in shares)
    print(f"{within} of {len(shares)} within it; the median takes {np.median(shares):.2f}, the most {max(shares):.2f}")
    return within == len(shares)

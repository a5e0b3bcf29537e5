"""Gives layers of cells the samples to round narrow weights with, and tells which samples those were."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Array, Floats, Signals, State
from ntc.ir.graph import Graph, Layer
from ntc.ops.cells.layer import Cells
from ntc.ops.cells.memory import memory
from ntc.ops.synapses.compensation import Compensation
from ntc.passes.given import Given

SAMPLES_MIN = 4  # different ones, both to round with and to hold out
SAMPLES_MAX = 128
STEPS_MAX = 2**15  # of all those samples together
KEPT_VALUES = 2**23  # of one source, as its synapses read them


def round_with_data(graph: Graph, given: Given) -> Graph:
    """Only with data that net.yaml names, or a later command without --data would round another way."""
    if given.data is None or not given.data_is_named:
        return graph
    return rounding_with(graph, given.data, *halves(len(given.data)))


def halves(samples: int) -> list[Array]:
    """Shuffled, as data is often sorted by class; the same way every time. Rounding sees only the first."""
    return np.array_split(np.random.default_rng(0).permutation(samples), 2)


def rounding_with(graph: Graph, data: Data, offered: Array, held_out: Array) -> Graph:
    """`offered` and `held_out` index `data`. Nothing is measured until a layer with narrow weights is lowered."""
    most = min(max(STEPS_MAX // data.inputs.shape[1], SAMPLES_MIN), SAMPLES_MAX)
    samples = RoundingSamples(graph, data, offered[:most], np.concatenate([offered[most:], held_out]))
    layers = (replace(layer, rounding_data=samples) if isinstance(layer, Cells) else layer for layer in graph.layers)
    return replace(graph, layers=tuple(layers))


def unseen(graph: Graph, inputs: Array) -> Array:
    """For each sample, whether no weight was rounded with it. A copy in another file counts as seen."""
    for layer in graph.layers:
        if isinstance(layer, Cells) and layer.rounds_with_data:
            assert isinstance(layer.rounding_data, RoundingSamples)
            return np.array([_digest(sample) not in layer.rounding_data.seen for sample in inputs])
    return np.ones(len(inputs), bool)


@dataclass(frozen=True, eq=False)
class RoundingSamples:
    graph: Graph
    data: Data
    used: Array
    others: Array

    @cached_property
    def seen(self) -> frozenset[bytes]:
        return frozenset(_digest(self.data.inputs[index]) for index in self.used)

    @cached_property
    def enough(self) -> bool:
        others = {_digest(self.data.inputs[index]) for index in self.others[: 2 * SAMPLES_MAX]}
        return min(len(self.seen), len(others - self.seen)) >= SAMPLES_MIN

    def compensations(self, layer: str) -> tuple[Compensation, ...]:
        return self._measured[layer]

    @cached_property
    def _measured(self) -> dict[str, tuple[Compensation, ...]]:
        data, engine = self.data[self.used].first_steps(STEPS_MAX // SAMPLES_MIN), _FilteringEngine(self.graph)
        # A set of synapses that cannot keep every frame keeps those with the lowest draws. Padding has none.
        running = data.unpadded
        draws = np.full(running.shape, np.inf)
        draws[running] = np.random.default_rng(0).permutation(running.sum())
        frames: dict[str, list[list[Floats]]] = {name: [[] for _ in kept] for name, kept in engine.frames_max.items()}
        for batch, step, _ in engine.steps(data.inputs):
            for name, kept in frames.items():
                for own, filtered, most in zip(kept, engine.filtered[name], engine.frames_max[name], strict=True):
                    own.append(filtered[draws[batch, step] < most])
        return {name: tuple(Compensation(np.concatenate(own)) for own in kept) for name, kept in frames.items()}


class _FilteringEngine(FloatEngine):
    """Filters what each set of synapses reads, as an error in its weights would linger in the cells."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        cells = [layer for layer in graph.layers if isinstance(layer, Cells)]
        self._decays = {layer.name: memory(layer.dynamics) for layer in cells}
        self.frames_max = {
            layer.name: [max(KEPT_VALUES // group.values_read, 1) for group in layer.dynamics.synapses]
            for layer in cells
        }

    def reset(self, batch: int = 1) -> None:
        super().reset(batch)
        self.filtered = {name: [np.zeros(1)] * len(decays) for name, decays in self._decays.items()}

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        if layer.name in self._decays:
            each = zip(self._decays[layer.name], self.filtered[layer.name], layer.sources, strict=True)
            self.filtered[layer.name] = [decay * past + signals[source] for decay, past, source in each]
        return super()._step_layer(layer, signals)


def _digest(sample: Array) -> bytes:
    return hashlib.sha256(sample.astype(np.float32).tobytes()).digest()

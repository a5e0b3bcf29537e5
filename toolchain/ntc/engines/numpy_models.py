"""The float and the integer model, stepped in NumPy."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from ntc.checkpoints.format import Layout, decode, encode
from ntc.engines.base import Engine, IntegerEngine
from ntc.errors import NtcError
from ntc.ir.arrays import EXTERNAL, FLAGS, OUT, Array, Floats, Ints, Signals, State
from ntc.ir.graph import Graph, Layer
from ntc.ir.learner import Learner
from ntc.ir.program import IntLayer, Program
from ntc.ir.protocols import ModelsRounding, is_refitted
from ntc.ops.cutoff import Cutoff

AnyLayer = TypeVar("AnyLayer", Layer, IntLayer)
BATCH_VALUES = 2**20  # of a layer's longest variable, over a batch


def _learners(layers: Sequence[Layer | IntLayer]) -> list[Learner | IntLayer]:
    return [layer for layer in layers if isinstance(layer, Learner | IntLayer) and layer.learned]


def _longest_variable(layer: Layer | IntLayer) -> int:
    state = layer.initial(1)
    return max(state[name].size for name in _learned(layer) or state)


def _learned(layer: Layer | IntLayer) -> tuple[str, ...]:
    return tuple(layer.learned) if isinstance(layer, Learner | IntLayer) else ()


def _kept(learner: Learner | IntLayer, states: dict[str, State]) -> State:
    return {name: states[learner.name][name] for name in (*learner.learned, *learner.controls)}


class _Stepper(Engine, Generic[AnyLayer]):
    """Steps layers in order, so that a layer sees the previous output of itself and of later layers."""

    _layers: Sequence[AnyLayer]
    _learners: list[Learner | IntLayer]
    _states: dict[str, State]
    _batch: int

    def _adopt(self, layers: Sequence[AnyLayer]) -> None:
        self._layers = layers
        self._learners = _learners(layers)
        self.classes = max([0] + [learner.classes for learner in self._learners])
        # The longest variable is the same in float and in integers, so their batches stay in step.
        longest = max(map(_longest_variable, layers))
        self.max_batch = min(self.max_batch, max(BATCH_VALUES // longest, 1))

    def reset(self, batch: int = 1) -> None:
        self._batch = batch
        self._states = {layer.name: layer.initial(batch) for layer in self._layers}

    def clear(self) -> None:
        before = self._states
        self.reset(self._batch)
        for learner in self._learners:
            self._states[learner.name] |= _kept(learner, before)

    def _learn(self, labels: Ints) -> None:
        column = np.broadcast_to(labels, self._batch)[:, None]
        for layer in self._learners:
            self._states[layer.name] = layer.learn(self._states[layer.name], column)

    def control(self, layer: str, name: str, values: Array) -> None:
        word = self._states[layer][name]
        self._states[layer] = {**self._states[layer], name: np.full_like(word, np.reshape(values, (-1, 1)))}

    def state(self) -> dict[str, State]:
        return dict(self._states)

    def _advance(self, inputs: Array) -> Signals:
        signals = {EXTERNAL: inputs, **{name: state[OUT] for name, state in self._states.items()}}
        for layer in self._layers:
            self._states[layer.name] = self._step_layer(layer, signals)
            signals[layer.name] = self._states[layer.name][OUT]
        return signals

    def _step_layer(self, layer: AnyLayer, signals: Signals) -> State:
        return layer.step(self._states[layer.name], signals)


class FloatEngine(_Stepper[Layer]):
    """The float model, in float64. For checkpoints it needs the program, in whose formats they are."""

    def __init__(self, graph: Graph, program: Program | None = None) -> None:
        self.graph, self._program = graph, program
        self._adopt(graph.layers)
        self.latency = graph.class_rule.latency
        self.cutoffs = tuple(layer.name for layer in graph.layers if isinstance(layer, Cutoff))

    def step(self, inputs: Array) -> Floats:
        return self._advance(inputs)[self.graph.output]

    def keep(self, instances: Array) -> None:
        """Go on with copies of these instances."""
        self._states = {name: {k: v[instances] for k, v in state.items()} for name, state in self._states.items()}

    def save(self, instance: int = 0) -> bytes:
        """Rounded to the nearest codes. What only integers need, such as a clock, is saved as 0."""
        layout, codes = self._layout(), {}
        for entry in layout.entries:
            values = self._states[entry.layer].get(entry.variable, np.zeros((self._batch, entry.length)))[instance]
            nearest = np.clip(np.rint(values / float(entry.format.step)), entry.format.low, entry.format.high)
            codes[entry.layer, entry.variable] = nearest.astype(np.int64)
        return encode(layout, codes)

    def load(self, checkpoint: bytes) -> None:
        layout = self._layout()
        codes = decode(layout, checkpoint)
        self.clear()
        for entry in (entry for entry in layout.entries if entry.variable in self._states[entry.layer]):
            values = codes[entry.layer, entry.variable] * float(entry.format.step)
            self._states[entry.layer][entry.variable] = np.tile(values, (self._batch, 1))

    def _layout(self) -> Layout:
        if self._program is None:
            raise ValueError("this engine was made without a program")
        for layer in (layer for layer in self._program.learners if is_refitted(layer)):
            raise NtcError(
                f"layer {layer.name!r} is refitted for the device, so the float model has other variables than its "
                "checkpoints; use --engine int or c"
            )
        return Layout.of(self._program)


class RoundingEngine(FloatEngine):
    """Decides each close call at random, as float32 might. Every instance takes its own path."""

    def __init__(self, graph: Graph, limit: float) -> None:
        super().__init__(graph)
        self._limit = limit
        self._random = np.random.default_rng(0)
        self._rounding = {layer.name: layer for layer in graph.layers if isinstance(layer, ModelsRounding)}

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        state = self._states[layer.name]
        if layer.name not in self._rounding:
            return layer.step(state, signals)
        # Most instances get small errors, as most close calls stand; some get enough to turn any of them.
        size = 2 * 10 ** self._random.uniform(-2, 0, (len(state[OUT]), 1))
        error = size * self._random.uniform(-1, 1, (len(size), layer.size))
        return self._rounding[layer.name].step_with_rounding(state, signals, error, self._limit)


class IntEngine(_Stepper[IntLayer], IntegerEngine):
    """The integer model: the reference for the C."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._adopt(program.layers)
        self._output = program[program.output]

    def step(self, inputs: Array) -> Floats:
        signals = self._advance(self.program.input.format.encode(inputs))
        return self._output.format.decode(signals[self._output.name])

    def save(self, instance: int = 0) -> bytes:
        layout = Layout.of(self.program)
        return encode(
            layout, {(e.layer, e.variable): self._states[e.layer][e.variable][instance] for e in layout.entries}
        )

    def load(self, checkpoint: bytes) -> None:
        codes = decode(Layout.of(self.program), checkpoint)
        self.clear()
        for (layer, variable), values in codes.items():
            self._states[layer][variable] = np.tile(values, (self._batch, 1))

    def flags(self) -> Ints:
        return np.hstack([state[FLAGS] for state in self._states.values()])

    def words(self) -> Ints:
        return np.hstack([self._states[field.layer][field.variable] for field in self.program.fields])

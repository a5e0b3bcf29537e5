"""The float and the integer model, stepped in NumPy."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from ntc.engines.base import Engine, IntegerEngine
from ntc.ir.arrays import EXTERNAL, OUT, Array, Floats, Ints, Signals, State
from ntc.ir.graph import Graph, Layer
from ntc.ir.program import IntLayer, Program

AnyLayer = TypeVar("AnyLayer", Layer, IntLayer)


class _Stepper(Engine, Generic[AnyLayer]):
    """Steps layers in order, so that a layer sees the previous output of itself and of later layers."""

    _layers: Sequence[AnyLayer]
    _states: dict[str, State]

    def reset(self, batch: int = 1) -> None:
        self._states = {layer.name: layer.initial(batch) for layer in self._layers}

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
    """The float model, in float64."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._layers = graph.layers

    def step(self, inputs: Array) -> Floats:
        return self._advance(inputs)[self.graph.output]


class RoundingEngine(FloatEngine):
    """Decides each close call at random, as float32 might. Every instance takes its own path."""

    def __init__(self, graph: Graph, limit: float) -> None:
        super().__init__(graph)
        self._limit = limit
        self._random = np.random.default_rng(0)

    def keep(self, instances: Array) -> None:
        """Go on with copies of these instances."""
        self._states = {name: {k: v[instances] for k, v in state.items()} for name, state in self._states.items()}

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        state = self._states[layer.name]
        # Most instances get small errors, as most close calls stand; some get enough to turn any of them.
        size = 2 * 10 ** self._random.uniform(-2, 0, (len(state[OUT]), 1))
        error = size * self._random.uniform(-1, 1, (len(size), layer.size))
        return layer.step_with_rounding(state, signals, error, self._limit)


class IntEngine(_Stepper[IntLayer], IntegerEngine):
    """The integer model: the reference for the C."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._layers = program.layers
        self._output = program[program.output]

    def step(self, inputs: Array) -> Floats:
        signals = self._advance(self.program.input.format.encode(inputs))
        return self._output.format.decode(signals[self._output.name])

    def words(self) -> Ints:
        return np.hstack([self._states[field.layer][field.variable] for field in self.program.fields])

"""Runs a captured model with its cells put back into the module's state after each step, so that no error builds up."""

from collections.abc import Mapping

import numpy as np

from ntc.engines.numpy_models import FloatEngine
from ntc.frontend.capture.unrolled.layers import Layers
from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.equation import variable_name
from ntc.ir.graph import Graph, Layer
from ntc.ops.cells.layer import WrittenCells

TOLERANCE = 2e-5  # of a neuron's variables before and after the step, or of those of a typical neuron
CLOSE_CALLS = 2e-6  # the share of values that may differ: one spike in ten million is decided by a rounding


class StepwiseEngine(FloatEngine):
    """It takes all samples as one batch, once. In the steps of a latency it runs on by itself."""

    def __init__(self, graph: Graph, layers: Layers, spikes: Mapping[str, Array]) -> None:
        """`spikes` are the module's, by layer."""
        super().__init__(graph)
        self.followed = {x.name: x for x in layers.all if isinstance(graph[x.name], WrittenCells) and x.equation.stored}
        self.max_batch, self._spikes, self._step = 2**31, spikes, -1
        self._compared = self._wrong = 0

    @property
    def agrees(self) -> bool:
        return self._wrong <= CLOSE_CALLS * self._compared

    def count(self, wrong: Array) -> None:
        self._compared, self._wrong = self._compared + wrong.size, self._wrong + int(wrong.sum())

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        self._step += layer is self.graph.layers[0]
        before, state, theirs = self.state()[layer.name], super()._step_layer(layer, signals), {}
        if layer.name in self._spikes and self._step < self._spikes[layer.name].shape[1]:
            theirs[OUT] = self._spikes[layer.name][:, self._step] * 1.0
            self.count(~np.isclose(state[OUT], theirs[OUT], rtol=TOLERANCE, atol=0))
        if layer.name in self.followed:
            sizes = sum(abs(values) for values in (*before.values(), *state.values()))
            for name, node in self.followed[layer.name].equation.stored.items():
                if (seen := node.seen_at(self._step - node.lag)) is not None:
                    theirs[key := variable_name(name)] = seen.astype(np.float64)
                    self.count(~(abs(state[key] - seen) <= TOLERANCE * (sizes + np.median(sizes))))
        return state | theirs

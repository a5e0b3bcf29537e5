"""Bounds the state of unstable neurons. It outgrows every number format, long after it has fixed their spikes."""

from collections.abc import Iterator, Mapping

import numpy as np

from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.equation import variable_name
from ntc.ir.graph import Graph, Layer
from ntc.limits import MAGNITUDE
from ntc.ops.cells.layer import WrittenCells

STEPS, SAMPLES = 256, 16  # of the inputs, which are repeated to that length
HEADROOM = 32  # over the least bound that changes no spike
GROWTH = 64  # of the peak, in the second half of a run and over that bound

Bounds = Mapping[str, Mapping[str, float]]
"""By layer, and by a name in its step."""


@np.errstate(all="ignore")
def harmless_bounds(graph: Graph, inputs: Array) -> Bounds:
    unproved = [x for x in graph.layers if isinstance(x, WrittenCells) and x.spiking and x.name in graph.measured]
    longer = inputs[:SAMPLES].take(range(max(STEPS, inputs.shape[1])), axis=1, mode="wrap")
    return {layer.name: limits for layer in unproved if (limits := _limits(graph, layer, longer))}


def _limits(graph: Graph, layer: WrittenCells, inputs: Array) -> dict[str, float]:
    spikes, sizes = [], {name: list[float]() for name in layer.dynamics.start}
    for state in _Bounded(graph, layer.name, {}).states(inputs):
        spikes.append(state[OUT].astype(np.float32))
        for name, own in sizes.items():
            own.append(float(abs(state[variable_name(name)]).max()))
    # A sum that nothing resets only doubles in the second half of the run.
    growing = [name for name, own in sizes.items() if not max(own) <= GROWTH * max(own[: len(own) // 2])]
    if not (firsts := [next(filter(None, sizes[name])) for name in growing]):
        return {}
    limit, peak = 2.0 ** float(np.floor(np.log2(min(firsts)))), min(max(sizes[name]) for name in growing)
    while limit * GROWTH < min(peak, MAGNITUDE):
        states = _Bounded(graph, layer.name, dict.fromkeys(growing, limit)).states(inputs)
        if all(np.array_equal(state[OUT], free) for state, free in zip(states, spikes, strict=True)):
            return dict.fromkeys(growing, HEADROOM * limit)
        limit *= 2
    return {}


class _Bounded(FloatEngine):
    def __init__(self, graph: Graph, layer: str, limits: Mapping[str, float]) -> None:
        super().__init__(graph)
        self._layer, self._limits = layer, {variable_name(name): limit for name, limit in limits.items()}

    def states(self, inputs: Array) -> Iterator[State]:
        return (self.state()[self._layer] for _ in self.steps(inputs))

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        state, limits = super()._step_layer(layer, signals), self._limits if layer.name == self._layer else {}
        return state | {key: state[key].clip(-limit, limit) for key, limit in limits.items()}

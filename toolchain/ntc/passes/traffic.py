"""Lets the back end ask how many events each layer lists on the model's data, and how many of them change."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.ir.program import IntLayer, Program
from ntc.ir.traffic import Traffic
from ntc.ops.cells.integer import IntCells
from ntc.passes.given import Given

SAMPLES_MAX = 8
STEPS_MAX = 2048  # of all those samples together


def watch_traffic(graph: Graph, given: Given) -> Graph:
    """Only with data that net.yaml names, or a later command without --data would compile other code."""
    return with_traffic(graph, given.data) if given.data is not None and given.data_is_named else graph


def with_traffic(graph: Graph, data: Data) -> Graph:
    """The float model is not run until the back end asks."""
    spread = np.linspace(len(data) - 1, 0, min(len(data), SAMPLES_MAX), endpoint=False).round().astype(int)
    return replace(graph, traffic=_Watch(graph, data[spread].first_steps(STEPS_MAX // len(spread))))


def tell_synapses(program: Program, graph: Graph) -> Program:
    traffic, source = graph.traffic, program.input.name
    alone = source != graph.output and sum(layer.sources.count(source) for layer in graph.layers) == 1

    def told(layer: IntLayer) -> IntLayer:
        if not isinstance(layer, IntCells):
            return layer
        groups = (
            replace(g, traffic=traffic and partial(traffic, g.source), alone_on_input=alone and g.source == source)
            for g in layer.synapses
        )
        return replace(layer, synapses=tuple(groups))

    return replace(program, layers=tuple(map(told, program.layers)))


@dataclass(frozen=True, eq=False)
class _Watch:
    graph: Graph
    data: Data

    def __call__(self, layer: str) -> Traffic:
        """The input's needs no run of the other layers."""
        return (self._of_input if layer == self.graph.layers[0].name else self)._measured[layer]

    @cached_property
    def _of_input(self) -> "_Watch":
        return _Watch(replace(self.graph, layers=self.graph.layers[:1], output=self.graph.layers[0].name), self.data)

    @cached_property
    def _measured(self) -> dict[str, Traffic]:
        engine = FloatEngine(self.graph)
        counts: dict[str, list[Array]] = {layer.name: [] for layer in self.graph.layers}
        last: dict[str, Array] = {}
        with np.errstate(all="ignore"):
            for batch, step, _ in engine.steps(self.data.inputs):
                for name, state in engine.state().items():
                    now = state[OUT]
                    before, last[name] = last[name] if step else np.zeros_like(now), now
                    events, gone = (now != 0).sum(axis=1), ((before != 0) & (before != now)).sum(axis=1)
                    new = ((now != 0) & (before != now)).sum(axis=1)
                    loads = np.nan_to_num(abs(now).sum(axis=1)).clip(max=2**53).astype(np.int64)
                    counts[name].append(np.stack([events, new + gone, loads])[:, self.data.running(batch, step)])
        return {name: Traffic(*np.hstack(each)) for name, each in counts.items()}

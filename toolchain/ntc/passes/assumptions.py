"""Measures on data the bounds that layers must assume, where no proof gives one."""

import dataclasses

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.ir.arrays import State
from ntc.ir.graph import Graph
from ntc.passes.given import Given


def assume_ranges(graph: Graph, given: Given) -> Graph:
    return graph if given.data is None else with_assumptions(graph, given.data)


def with_assumptions(graph: Graph, data: Data) -> Graph:
    engine, read = FloatEngine(graph), {source for layer in graph.layers for source in layer.sources}
    large = {layer.name: {k: np.full(1, 2.0**20) for k in layer.initial(1)} for layer in graph.layers}
    if not any(layer.assumptions(large[layer.name], large[layer.name], layer.name in read) for layer in graph.layers):
        return graph

    low: dict[str, State] = {name: {k: np.zeros(1) for k in state} for name, state in large.items()}
    high = {name: dict(state) for name, state in low.items()}
    with np.errstate(all="ignore"):
        for batch, step, _ in engine.steps(data.inputs, lengths=data.lengths):
            live = data.running(batch, step)
            for name, state in engine.state().items():
                for variable, values in state.items():
                    low[name][variable] = np.minimum(low[name][variable], values[live].min(initial=0))
                    high[name][variable] = np.maximum(high[name][variable], values[live].max(initial=0))
    assumed = {}
    for layer in graph.layers:
        if not all(np.isfinite(ends[layer.name][v]).all() for ends in (low, high) for v in ends[layer.name]):
            raise NtcError(f"{data.path}: layer {layer.name!r} grows without limit on this data; check its weights")
        assumed[layer.name] = layer.assumptions(low[layer.name], high[layer.name], layer.name in read)
    layers = tuple(dataclasses.replace(layer, **assumed[layer.name]) for layer in graph.layers)  # type: ignore[arg-type]
    return dataclasses.replace(graph, layers=layers, measured=assumed)

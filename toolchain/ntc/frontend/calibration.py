"""Lets each learner fill in what net.yaml leaves out, from the activity of its sources on the model's data."""

import dataclasses
import math

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.ir.arrays import OUT
from ntc.ir.graph import Graph
from ntc.ir.learner import Activity, Learner


def calibrated(graph: Graph, data: Data) -> Graph:
    names = {name for layer in graph.layers if isinstance(layer, Learner) for name in layer.measures}
    if not names:
        return graph
    activity = _activity(graph, data, names)
    layers = (
        layer.calibrated(activity) if isinstance(layer, Learner) and layer.measures else layer for layer in graph.layers
    )
    return dataclasses.replace(graph, layers=tuple(layers))


def _activity(graph: Graph, data: Data, names: set[str]) -> dict[str, Activity]:
    last = max(index for index, layer in enumerate(graph.layers) if layer.name in names)
    # Later layers matter only if they feed back.
    engine = FloatEngine(graph if graph.fed_back else Graph(graph.name, graph.layers[: last + 1], graph.layers[0].name))
    totals = {name: np.zeros((len(data), graph[name].size)) for name in names}
    squares, counts, peaks = (dict.fromkeys(names, 0.0) for _ in range(3))
    with np.errstate(all="ignore"):
        for batch, _, _ in engine.steps(data.inputs):
            for name in names:
                values = engine.state()[name][OUT]
                totals[name][batch] += values
                squares[name] += float(np.vdot(values, values))
                counts[name] += np.count_nonzero(values)
                peaks[name] = max(peaks[name], float(abs(values).max()))
    for name in sorted(name for name in names if not math.isfinite(squares[name])):
        raise NtcError(f"{data.path}: layer {name!r} grows without limit on this data; check its weights")
    steps = data.inputs.shape[1]
    return {n: Activity(totals[n] / steps, math.sqrt(squares[n] / max(counts[n], 1)), peaks[n]) for n in names}

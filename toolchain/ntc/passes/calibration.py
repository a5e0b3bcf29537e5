"""Lets each learner fill in what net.yaml leaves out, from the activity of its sources on the model's data."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.ir.arrays import OUT
from ntc.ir.graph import Graph, Layer
from ntc.ir.learner import Activity, Learner
from ntc.ir.protocols import StartsFromData
from ntc.passes.given import Given


def teach_known(graph: Graph, given: Given) -> Graph:
    for path in filter(None, dict.fromkeys(map(_known, graph.layers))):
        graph = _calibrated(graph, given.data if given.data and given.data.path == path else given.read(path), path)
    return graph


def calibrate_learners(graph: Graph, given: Given) -> Graph:
    return graph if given.data is None else _calibrated(graph, given.data, None)


def _known(layer: Layer) -> Path | None:
    return layer.known if isinstance(layer, StartsFromData) else None


def _calibrated(graph: Graph, data: Data, known: Path | None) -> Graph:
    """Calibrates the learners whose `known` file is this one."""
    learners = [layer for layer in graph.layers if isinstance(layer, Learner) and _known(layer) == known]
    names = {name for layer in learners for name in layer.measures}
    if not names:
        return graph
    activity = _activity(graph, data, names)
    return graph.with_layers(*(layer.calibrated(activity) for layer in learners if layer.measures))


def _activity(graph: Graph, data: Data, names: set[str]) -> dict[str, Activity]:
    last = max(index for index, layer in enumerate(graph.layers) if layer.name in names)
    # Later layers matter only if they feed back.
    engine = FloatEngine(
        graph if graph.fed_back else replace(graph, layers=graph.layers[: last + 1], output=graph.layers[0].name)
    )
    totals = {name: np.zeros((len(data), graph[name].size)) for name in names}
    lows, highs = ({name: np.full(graph[name].size, end) for name in names} for end in (np.inf, -np.inf))
    squares, counts, whole = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0), dict.fromkeys(names, True)
    with np.errstate(all="ignore"):
        for batch, _, _ in engine.steps(data.inputs):
            for name in names:
                values = engine.state()[name][OUT]
                totals[name][batch] += values
                squares[name] += float(np.vdot(values, values))
                counts[name] += np.count_nonzero(values)
                lows[name] = np.minimum(lows[name], values.min(axis=0))
                highs[name] = np.maximum(highs[name], values.max(axis=0))
                whole[name] = whole[name] and np.array_equal(values, np.rint(values))
    for name in sorted(name for name in names if not math.isfinite(squares[name])):
        raise NtcError(f"{data.path}: layer {name!r} grows without limit on this data; check its weights")
    steps = data.inputs.shape[1]
    rms = {name: math.sqrt(squares[name] / max(counts[name], 1)) for name in names}
    return {n: Activity(totals[n] / steps, rms[n], lows[n], highs[n], whole[n], data.labels) for n in names}

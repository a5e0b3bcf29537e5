"""framework == float: compares the float model with what the framework recorded."""

from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, MarginEngine
from ntc.errors import NtcError
from ntc.ir.arrays import OUT
from ntc.ir.graph import Graph
from ntc.verify.difference import Difference

MEMBRANE_TOLERANCE = 2e-5  # of the largest recorded value
ROUNDING_MARGIN = 1e-5  # of a comparison's operands: about a hundred float32 roundings
ROUNDED_SHARE_MAX = 0.25  # rounding is rare; where more samples differ, the cause is another


@dataclass(frozen=True)
class RecordingMatch:
    difference: Difference | None  # the first that rounding does not explain
    rounded: tuple[int, ...]  # samples that differ only after a spike that float32 could decide either way
    error: float  # summed over all values; it tells a near miss from a far one

    @property
    def ok(self) -> bool:
        return self.difference is None


def match_recording(graph: Graph, data: Data) -> RecordingMatch:
    with np.errstate(all="ignore"):  # a wrong candidate may diverge
        firsts, error = _first_differences(graph, data)
        if len(firsts) > max(1, ROUNDED_SHARE_MAX * len(data)):
            return RecordingMatch(firsts[0], (), error)
        unexplained = _beyond_rounding(graph, data, firsts)
    return RecordingMatch(unexplained, () if unexplained else tuple(first.sample for first in firsts), error)


def require_recording(graph: Graph, data: Data | None) -> None:
    if data is not None and data.recordings and (difference := match_recording(graph, data).difference):
        raise NtcError(
            f"{data.path}: the model, as net.yaml states it, does not reproduce this recording: {difference}. "
            "Correct the conventions, or let `ntc init` find them"
        )


def _first_differences(graph: Graph, data: Data) -> tuple[list[Difference], float]:
    """The first difference in each sample that has one."""
    order = [layer.name for layer in graph.layers]
    tolerances = {}
    for layer, variable in sorted(data.recordings, key=lambda key: order.index(key[0])):
        recorded = data.recordings[layer, variable]
        peak = max(float(recorded.max()), -float(recorded.min()))
        tolerances[layer, variable] = 0 if variable == OUT and graph[layer].spiking else MEMBRANE_TOLERANCE * peak

    engine, error = FloatEngine(graph), 0.0
    firsts: dict[int, Difference] = {}
    differed = np.zeros(len(data), bool)
    for batch, step, _ in engine.steps(data.inputs):
        state = engine.state()
        for (layer, variable), tolerance in tolerances.items():
            expected, got = data.recordings[layer, variable][batch, step], state[layer][variable]
            distance = np.nan_to_num(abs(got - expected), nan=np.inf, posinf=np.inf)
            error += float(distance.sum())
            for row in np.flatnonzero((distance > tolerance).any(axis=1) & ~differed[batch]).tolist():
                sample, neuron = batch.start + row, int((distance[row] > tolerance).argmax())
                values = float(expected[row, neuron]), float(got[row, neuron])
                firsts[sample] = Difference(sample, step, layer, variable, neuron, *values)
                differed[sample] = True
    return [firsts[sample] for sample in sorted(firsts)], error


def _beyond_rounding(graph: Graph, data: Data, firsts: list[Difference]) -> Difference | None:
    """A spike that flips inside the network may show in the recording only steps later."""
    if not firsts:
        return None
    engine, margins = MarginEngine(graph), np.zeros(len(firsts))
    steps = np.array([first.step for first in firsts])
    for batch, step, _ in engine.steps(data.inputs[[first.sample for first in firsts], : steps.max() + 1]):
        margins[batch] = np.where(steps[batch] == step, engine.margin, margins[batch])
    return next((first for first, margin in zip(firsts, margins, strict=True) if not margin <= ROUNDING_MARGIN), None)

"""float ~~ integer, for a model that learns: both are taken through the samples in the same way."""

from collections.abc import Callable, Iterator

import numpy as np

from ntc.data import Data
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import OUT, Floats
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.verify.agreement import Agreement
from ntc.verify.ranges import RangeWatch

Play = Callable[[Engine, Data], Iterator[tuple[slice, int, Floats]]]


def measure_learning(graph: Graph, program: Program, data: Data, play: Play) -> Agreement:
    in_float, in_int, watch = FloatEngine(graph, program), IntEngine(program), RangeWatch(program, data)
    spiking = [layer.name for layer in graph.layers if layer.spiking]
    totals, float_totals = np.zeros((2, len(data), graph[graph.output].size))
    error, identical = 0.0, {name: np.ones(len(data), bool) for name in spiking}

    for (batch, step, floats), (_, _, output) in zip(play(in_float, data), play(in_int, data), strict=True):
        watch.observe(in_int, batch, step)
        totals[batch] += output
        float_totals[batch] += floats
        error = max(error, float(abs(output - floats).max()))
        for name in spiking:
            identical[name][batch] &= (in_float.state()[name][OUT] == in_int.state()[name][OUT]).all(axis=1)

    everywhere = float(np.all(list(identical.values()), axis=0).mean()) if spiking else None
    return Agreement(
        reference="the float model",
        spiking_output=graph.output in spiking,
        identical_share=float(identical[graph.output].mean()) if graph.output in spiking else everywhere,
        all_layers_identical_share=everywhere,
        class_share=float(np.mean(totals.argmax(axis=1) == float_totals.argmax(axis=1))),
        max_output_error=error,
        accuracy=data.accuracy(totals),
        reference_accuracy=data.accuracy(float_totals),
        alerts=watch.alerts,
    )


def range_alerts(program: Program, data: Data, play: Play) -> list[str]:
    """For where the float model cannot follow."""
    engine, watch = IntEngine(program), RangeWatch(program, data)
    for batch, step, _ in play(engine, data):
        watch.observe(engine, batch, step)
    return watch.alerts

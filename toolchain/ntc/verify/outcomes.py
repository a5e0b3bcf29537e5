"""What running the float and the integer model shows for each sample. It is a measurement, and proves nothing."""

from dataclasses import dataclass

import numpy as np

from ntc.data import classes_of
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import OUT, Array, Ints
from ntc.ir.graph import Graph
from ntc.ir.program import Program


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each array has one value per sample."""

    identical: Array  # whether all layers have the same spikes
    float_class: Ints
    integer_class: Ints
    flagged: Array  # whether an input was out of range, or something saturated


def observe(graph: Graph, program: Program, inputs: Array) -> Outcomes:
    in_float, in_int = FloatEngine(graph), IntEngine(program)
    spiking = [layer.name for layer in graph.layers if layer.spiking]
    identical, flagged = np.ones(len(inputs), bool), np.zeros(len(inputs), bool)
    totals = np.zeros((2, len(inputs), graph[graph.output].size))
    for (batch, step, floats), (_, _, integers) in zip(in_float.steps(inputs), in_int.steps(inputs), strict=True):
        totals[:, batch] += floats, integers
        float_state, int_state = in_float.state(), in_int.state()
        for name in spiking:
            identical[batch] &= (float_state[name][OUT] == int_state[name][OUT]).all(axis=1)
        flagged[batch] |= program.input.format.excludes(inputs[batch, step]).any(axis=1)
        if step == inputs.shape[1] - 1:
            flagged[batch] |= in_int.flags().any(axis=1)
    return Outcomes(identical, classes_of(totals[0]), classes_of(totals[1]), flagged)

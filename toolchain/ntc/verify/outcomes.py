"""What running the float and the integer model shows for each sample. It is a measurement, and proves nothing."""

from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import OUT, Array, Ints
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.verify.score import Score


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each array has one value per sample."""

    identical: Array  # whether all layers have the same spikes
    same_class: Array
    integer_class: Ints
    flagged: Array  # whether an input was out of range, or something saturated


def observe(graph: Graph, program: Program, data: Data) -> Outcomes:
    inputs, output = data.inputs, program[program.output]
    in_float, in_int = FloatEngine(graph), IntEngine(program)
    spiking = [layer.name for layer in graph.layers if layer.spiking]
    identical, flagged = np.ones(len(inputs), bool), np.zeros(len(inputs), bool)
    float_score, score = (Score(data, graph.class_rule, output.size, format) for format in (None, output.format))
    ends = data.steps - 1
    runs = (engine.steps(inputs, lengths=data.lengths) for engine in (in_float, in_int))
    for (batch, step, floats), (_, _, integers) in zip(*runs, strict=True):
        float_score.add(batch, step, floats)
        score.add(batch, step, integers)
        float_state, int_state, live = in_float.state(), in_int.state(), data.running(batch, step)
        for name in spiking:
            identical[batch] &= (float_state[name][OUT] == int_state[name][OUT]).all(axis=1) | ~live
        flagged[batch] |= program.input.format.excludes(inputs[batch, step]).any(axis=1) & live
        if (last := ends[batch] == step).any():
            flagged[batch] |= in_int.flags().any(axis=1) & last
    return Outcomes(identical, score.agrees(float_score), score.classes, flagged)

"""One run of the float and the integer model side by side, which gathers what the figures need."""

from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.frontend.load import Model
from ntc.ir.arrays import OUT, Array, Floats, State
from ntc.progress import progress
from ntc.reporting.learning import LearningLog
from ntc.reporting.operations import CountingEngine, OperationCounts
from ntc.reporting.signals import signals
from ntc.verify.agreement import Play
from ntc.verify.difference import Difference

Extremes = dict[tuple[str, str], tuple[float, float]]
"""The least and the greatest value, by layer and variable."""


@dataclass(frozen=True, eq=False)
class Survey:
    divergence: Difference | None  # the first spike, or other whole number, that differs
    largest_error: Difference  # of the output
    float_extremes: Extremes
    code_extremes: Extremes
    operations: dict[str, OperationCounts]
    learning: LearningLog


def survey(model: Model, data: Data, play: Play, in_order: bool) -> Survey:
    graph, program = model.graph, model.program
    whole = [signal for signal in signals(model) if signal.whole]
    in_float, in_int = FloatEngine(graph, program), CountingEngine(graph, program)
    log = LearningLog(program, data, in_order)
    float_extremes: Extremes = {}
    code_extremes: Extremes = {}
    first, largest = None, None
    with progress("surveying", len(data) * data.inputs.shape[1]) as advance:
        for (batch, step, floats), (_, _, integers) in zip(play(in_float, data), play(in_int, data), strict=True):
            float_state, int_state = in_float.state(), in_int.state()
            live, in_int.counted = data.running(batch, step), slice(None)
            if step + 1 < data.inputs.shape[1]:
                in_int.counted = data.running(batch, step + 1)
            _widen(float_extremes, float_state, live)
            _widen(code_extremes, int_state, live)
            log.observe(batch, step, (floats, integers), (float_state, int_state))
            for signal in whole:
                pair = signal.values(float_state, int_state)
                if (first is None or first.sample > batch.start) and (
                    wrong := (pair[0] != pair[1]) & live[:, None]
                ).any():
                    found = _at(wrong, batch, step, (signal.layer, signal.variable), *pair)
                    first = found if first is None or found.sample < first.sample else first
            errors = abs(floats - integers) * live[:, None]
            if largest is None or errors.max() > abs(largest.expected - largest.got):
                largest = _at(errors, batch, step, (graph.output, OUT), floats, integers)
            advance(len(floats))
    assert largest is not None
    return Survey(first, largest, float_extremes, code_extremes, in_int.operations, log)


def _at(
    amounts: Floats, batch: slice, step: int, place: tuple[str, str], floats: Floats, integers: Floats
) -> Difference:
    """The first place of the greatest amount."""
    row, neuron = divmod(int(amounts.argmax()), amounts.shape[1])
    values = float(floats[row, neuron]), float(integers[row, neuron])
    return Difference(batch.start + row, step, *place, neuron, *values)


def _widen(extremes: Extremes, states: dict[str, State], live: Array) -> None:
    for layer, state in states.items():
        for variable, values in state.items():
            if (values := values[live]).size:
                low, high = extremes.get((layer, variable), (np.inf, -np.inf))
                extremes[layer, variable] = min(low, float(values.min())), max(high, float(values.max()))

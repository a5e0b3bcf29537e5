"""float ~~ integer: measures what quantisation changes."""

from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.verify.ranges import RangeWatch


@dataclass(frozen=True)
class Agreement:
    """Shares of the samples. The reference is the framework's recorded output, or else the float model's."""

    reference: str
    spiking_output: bool
    identical_share: float | None  # of output spike trains; for a membrane output, of all layers' trains
    all_layers_identical_share: float | None  # against the float model; None without a spiking layer
    class_share: float
    max_output_error: float
    accuracy: float | None  # None without labels
    reference_accuracy: float | None
    alerts: list[str]  # see `RangeWatch`

    def lines(self) -> list[tuple[str, str]]:
        lines = []
        if self.accuracy is not None:
            lines.append(
                (
                    "accuracy",
                    f"{self.accuracy:.1%} in integers, {self.reference_accuracy:.1%} in {self.reference}",
                )
            )
        lines.append(("same class", f"{self.class_share:.1%} of samples, against {self.reference}"))
        if self.spiking_output:
            lines.append(("identical output", f"{self.identical_share:.1%} of samples, against {self.reference}"))
        else:
            lines.append(("output error", f"{self.max_output_error:.3g} at most, against {self.reference}"))
        if self.all_layers_identical_share is not None:
            share = self.all_layers_identical_share
            lines.append(("identical spikes", f"{share:.1%} of samples, in all layers, against the float model"))
        return lines


def measure_agreement(graph: Graph, program: Program, data: Data) -> Agreement:
    in_float, in_int, watch = FloatEngine(graph), IntEngine(program), RangeWatch(program, data)
    recorded = data.output_of(graph.output)
    spiking = [layer.name for layer in graph.layers if layer.spiking]
    totals, reference_totals = np.zeros((2, len(data), graph[graph.output].size))
    errors, all_identical = np.zeros(len(data)), np.ones(len(data), bool)

    for (batch, step, floats), (_, _, output) in zip(
        in_float.steps(data.inputs), in_int.steps(data.inputs), strict=True
    ):
        watch.observe(in_int, batch, step)
        reference = floats if recorded is None else recorded[batch, step]
        totals[batch] += output
        reference_totals[batch] += reference
        errors[batch] = np.maximum(errors[batch], abs(output - reference).max(axis=1))
        float_state, int_state = in_float.state(), in_int.state()
        for name in spiking:
            all_identical[batch] &= (float_state[name][OUT] == int_state[name][OUT]).all(axis=1)

    def accuracy(sums: Array) -> float | None:
        return None if data.labels is None else float(np.mean(sums.argmax(axis=1) == data.labels))

    everywhere = float(all_identical.mean()) if spiking else None
    return Agreement(
        reference="the float model" if recorded is None else "the framework",
        spiking_output=graph.output in spiking,
        identical_share=float(np.mean(errors == 0)) if graph.output in spiking else everywhere,
        all_layers_identical_share=everywhere,
        class_share=float(np.mean(totals.argmax(axis=1) == reference_totals.argmax(axis=1))),
        max_output_error=float(errors.max()),
        accuracy=accuracy(totals),
        reference_accuracy=accuracy(reference_totals),
        alerts=watch.alerts,
    )

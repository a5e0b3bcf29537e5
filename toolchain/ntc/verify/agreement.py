"""float ~~ integer: measures what quantisation changes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields

import numpy as np

from ntc.data import Data, classes_of
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import OUT, Array, Floats
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.verify.answers import Answers
from ntc.verify.ranges import RangeWatch

Play = Callable[[Engine, Data], Iterator[tuple[slice, int, Floats]]]


@dataclass(frozen=True)
class Agreement:
    """Shares of the samples, from the strictest level to the loosest.

    The reference is the framework's recorded output, or else the float model's.
    """

    reference: str
    spiking_output: bool
    identical_share: float | None  # of output spike trains; for a membrane output, of all layers' trains
    all_layers_identical_share: float | None  # against the float model; None without a spiking layer
    equal_counts_share: float | None  # in which each neuron of those trains has as many spikes
    rate_correlation: float | None  # Pearson's, of those counts over samples and neurons; None if one side is constant
    class_share: float
    max_output_error: float
    accuracy: float | None  # None without labels
    reference_accuracy: float | None
    alerts: list[str]  # see `RangeWatch`
    answers: Answers  # against the float model

    def lines(self) -> list[tuple[str, str]]:
        lines = []
        if self.accuracy is not None:
            lines.append(
                (
                    "accuracy",
                    f"{self.accuracy:.1%} in integers, {self.reference_accuracy:.1%} in {self.reference}",
                )
            )
        if self.all_layers_identical_share is not None:
            share = self.all_layers_identical_share
            lines.append(("identical spikes", f"{share:.1%} of samples, in all layers, against the float model"))
        if self.spiking_output:
            lines.append(("identical output", f"{self.identical_share:.1%} of samples, against {self.reference}"))
        else:
            lines.append(("output error", f"{self.max_output_error:.3g} at most, against {self.reference}"))
        scope = f"against {self.reference}" if self.spiking_output else "in all layers, against the float model"
        if self.equal_counts_share is not None:
            lines.append(("equal counts", f"{self.equal_counts_share:.1%} of samples, {scope}"))
        if self.rate_correlation is not None:
            lines.append(("rate correlation", f"{self.rate_correlation:.6f}, {scope}"))
        if self.identical_share is not None or self.accuracy is not None:  # without spikes or labels, it has no class
            lines.append(("same class", f"{self.class_share:.1%} of samples, against {self.reference}"))
        return lines


def agreement_facts(agreement: Agreement | None) -> dict[str, object]:
    facts = {each.name: agreement and getattr(agreement, each.name) for each in fields(Agreement)}
    del facts["answers"]
    return facts | {"relative_error": agreement and agreement.answers.relative_error}


def measure_agreement(graph: Graph, program: Program, data: Data, play: Play | None = None) -> Agreement:
    """`play` takes both models through the samples in its own way, as for learning; no recording applies to that."""
    in_float, in_int, watch = FloatEngine(graph, program), IntEngine(program), RangeWatch(program, data)
    recorded = None if play else data.output_of(graph.output)
    runs = [play(engine, data) if play else engine.steps(data.inputs) for engine in (in_float, in_int)]
    spiking = [layer.name for layer in graph.layers if layer.spiking]
    totals, reference_totals = np.zeros((2, len(data), graph[graph.output].size))
    errors, all_identical = np.zeros(len(data)), np.ones(len(data), bool)
    answers = Answers.of(program, data)
    counted = [] if graph.output in spiking else spiking
    hidden_counts = {name: np.zeros((2, len(data), graph[name].size)) for name in counted}

    for (batch, step, floats), (_, _, output) in zip(*runs, strict=True):
        watch.observe(in_int, batch, step)
        answers.observe(batch, floats, output)
        reference = floats if recorded is None else recorded[batch, step]
        totals[batch] += output
        reference_totals[batch] += reference
        errors[batch] = np.maximum(errors[batch], abs(output - reference).max(axis=1))
        float_state, int_state = in_float.state(), in_int.state()
        for name in spiking:
            all_identical[batch] &= (float_state[name][OUT] == int_state[name][OUT]).all(axis=1)
        for name, sums in hidden_counts.items():
            sums[:, batch] += int_state[name][OUT], float_state[name][OUT]

    everywhere = float(all_identical.mean()) if spiking else None
    counts = np.concatenate(list(hidden_counts.values()), axis=2) if counted else np.stack([totals, reference_totals])
    return Agreement(
        reference="the float model" if recorded is None else "the framework",
        spiking_output=graph.output in spiking,
        identical_share=float(np.mean(errors == 0)) if graph.output in spiking else everywhere,
        all_layers_identical_share=everywhere,
        equal_counts_share=float((counts[0] == counts[1]).all(axis=1).mean()) if spiking else None,
        rate_correlation=_correlation(counts.reshape(2, -1)) if spiking else None,
        class_share=float(np.mean(classes_of(totals) == classes_of(reference_totals))),
        max_output_error=float(errors.max()),
        accuracy=data.accuracy(totals),
        reference_accuracy=data.accuracy(reference_totals),
        alerts=watch.alerts,
        answers=answers,
    )


def _correlation(pair: Array) -> float | None:
    return float(np.corrcoef(pair)[0, 1]) if np.ptp(pair, axis=1).all() else None

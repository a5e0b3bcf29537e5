"""float ~~ integer: measures what quantisation changes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields, replace

import numpy as np

from ntc.data import Data
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import OUT, Array, Floats
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.verify.answers import Answers
from ntc.verify.fit import Fit, Residuals
from ntc.verify.ranges import RangeWatch
from ntc.verify.score import Score, counted_rows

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
    class_share: float | None  # None for a regression
    max_output_error: float
    accuracy: float | None  # None without labels
    reference_accuracy: float | None
    output_fit: Fit | None  # of a regression's outputs to the reference's
    fit: Fit | None  # of a regression's outputs to the data's targets
    reference_fit: Fit | None
    alerts: list[str]  # see `RangeWatch`
    answers: Answers  # against the float model, on all the samples
    held_out: Answers | None = None  # on those that no weight was rounded with, if some were
    rounded_with: int = 0  # samples; the shares and errors leave them out, unless there are no others

    def with_held_out(self, part: "Agreement | None", rounded_with: int) -> "Agreement":
        """`part` is the agreement on the other samples."""
        if part is None:
            return replace(self, rounded_with=rounded_with)
        of_all = ("accuracy", "reference_accuracy", "fit", "reference_fit", "alerts", "answers")
        kept = {name: getattr(self, name) for name in of_all}
        return replace(part, **kept, held_out=part.answers, rounded_with=rounded_with)

    def lines(self) -> list[tuple[str, str]]:
        lines, score = [], self.answers.score
        if self.accuracy is not None:
            lines.append(
                (
                    "accuracy",
                    f"{self.accuracy:.1%}{' of steps' * (score.unit == 'step')} in integers, "
                    f"{self.reference_accuracy:.1%} in {self.reference}",
                )
            )
        if self.fit:
            lines.append(("targets", f"{self.fit} in integers; {self.reference_fit} in {self.reference}"))
        if self.rounded_with:
            left = f"are for the other {self.held_out.samples:,}" if self.held_out else "flatter it"
            lines.append(("rounded with", f"{self.rounded_with:,} of these samples, so the figures below {left}"))
        if self.output_fit:
            lines.append(("output fit", f"{self.output_fit}, against {self.reference}"))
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
        classifies = self.identical_share is not None or self.accuracy is not None or score.rule.stated
        if classifies and self.class_share is not None:
            lines.append(("same class", f"{self.class_share:.1%} of {score.unit}s, against {self.reference}"))
        return lines


def agreement_facts(agreement: Agreement | None) -> dict[str, object]:
    facts = {each.name: agreement and getattr(agreement, each.name) for each in fields(Agreement)}
    del facts["answers"], facts["held_out"]
    for key in ("output_fit", "fit", "reference_fit"):
        facts[key] = asdict(fit) if isinstance(fit := facts[key], Fit) else None
    return facts | {"relative_error": agreement and (agreement.held_out or agreement.answers).relative_error}


def measure_agreement(graph: Graph, program: Program, data: Data, play: Play | None = None) -> Agreement:
    """`play` takes both models through the samples in its own way, as for learning; no recording applies to that."""
    in_float, in_int, watch = FloatEngine(graph, program), IntEngine(program), RangeWatch(program, data)
    recorded = None if play else data.output_of(graph.output)
    runs = [
        play(engine, data) if play else engine.steps(data.inputs, lengths=data.lengths) for engine in (in_float, in_int)
    ]
    spiking = [layer.name for layer in graph.layers if layer.spiking]
    totals, reference_totals = np.zeros((2, len(data), graph[graph.output].size))
    errors, all_identical = np.zeros(len(data)), np.ones(len(data), bool)
    answers, rule, size = Answers.of(program, data), graph.class_rule, graph[graph.output].size
    reference_score = answers.float_score if recorded is None else Score(data, rule, size)
    residuals = Residuals()
    counted = [] if graph.output in spiking else spiking
    hidden_counts = {name: np.zeros((2, len(data), graph[name].size)) for name in counted}

    for (batch, step, floats), (_, _, output) in zip(*runs, strict=True):
        watch.observe(in_int, batch, step)
        answers.observe(batch, step, floats, output)
        reference = floats if recorded is None else recorded[batch, step]
        if recorded is not None:
            reference_score.add(batch, step, reference)
        if rule.regression:
            residuals.add(*counted_rows(data, rule, batch, step, output, reference)[1:])
        live = data.running(batch, step)
        rows = batch.start + np.flatnonzero(live)
        totals[rows] += output[live]
        reference_totals[rows] += reference[live]
        errors[rows] = np.maximum(errors[rows], abs(output - reference).max(axis=1)[live])
        float_state, int_state = in_float.state(), in_int.state()
        for name in spiking:
            all_identical[rows] &= (float_state[name][OUT] == int_state[name][OUT]).all(axis=1)[live]
        for name, sums in hidden_counts.items():
            sums[:, rows] += int_state[name][OUT][live], float_state[name][OUT][live]

    everywhere = float(all_identical.mean()) if spiking else None
    counts = np.concatenate(list(hidden_counts.values()), axis=2) if counted else np.stack([totals, reference_totals])
    same = np.equal(*answers.score.beside(reference_score))
    return Agreement(
        reference="the float model" if recorded is None else "the framework",
        spiking_output=graph.output in spiking,
        identical_share=float(np.mean(errors == 0)) if graph.output in spiking else everywhere,
        all_layers_identical_share=everywhere,
        equal_counts_share=float((counts[0] == counts[1]).all(axis=1).mean()) if spiking else None,
        rate_correlation=_correlation(counts.reshape(2, -1)) if spiking else None,
        class_share=None if rule.regression or not same.size else float(same.mean()),
        max_output_error=float(errors.max()),
        accuracy=answers.score.accuracy,
        reference_accuracy=reference_score.accuracy,
        output_fit=residuals.fit,
        fit=answers.score.fit,
        reference_fit=reference_score.fit,
        alerts=watch.alerts,
        answers=answers,
    )


def _correlation(pair: Array) -> float | None:
    return float(np.corrcoef(pair)[0, 1]) if np.ptp(pair, axis=1).all() else None

"""float ~~ integer: decides whether the integer model keeps enough of the float model's answers."""

from dataclasses import dataclass

from ntc.data import Data
from ntc.errors import amount
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.verify.answers import Answers
from ntc.verify.link import Link
from ntc.verify.requirement import Requirement

NAME = "float ~~ integer"
SERIES_STEPS = 100  # from this length on, one sample of values is a series that can be judged by itself


@dataclass(frozen=True)
class Gate:
    """The limits that apply to one model on one data file."""

    same_class: float | None
    relative_error: float | None

    @staticmethod
    def of(require: Requirement, graph: Graph, program: Program, data: Data, answers: Answers) -> "Gate":
        """Membranes behind spikes may be class scores or values, so unless net.yaml or labels tell, both apply."""
        stated, output = require.model_fields_set, program[program.output]
        if require.same_class == 0 and "relative_error" not in stated:
            return Gate(0, None)
        if program.class_rule.detecting:
            return Gate(require.same_class, None)
        if program.class_rule.regression:
            return Gate(None, require.relative_error)
        scores = output.size > 1
        labelled = data.labels is not None or data.step_labels is not None
        told = labelled or program.classes > 0 or (scores and "same_class" in stated)
        classes = told or program.class_rule.stated
        if "relative_error" in stated:
            return Gate(require.same_class if classes else None, require.relative_error)
        classes = classes or answers.counted
        maybe = scores and any(layer.spiking for layer in graph.layers)
        # A class that never changes, as of a single output above 0, is kept whatever becomes of the values.
        values = not classes or (answers.one_class and not (scores and (told or answers.counted)))
        return Gate(require.same_class if classes or maybe else None, require.relative_error if values else None)

    def failed(self, answers: Answers) -> list[str]:
        """The keys of `require` that are not met. One sample alone never fails either."""
        series = answers.steps >= SERIES_STEPS and not answers.counted
        failures = {
            "same_class": self.same_class and answers.changed > 1 and answers.class_share < self.same_class,
            "relative_error": self.relative_error
            and (answers.samples > 1 or series)
            and answers.relative_error > self.relative_error,
        }
        return [key for key, failure in failures.items() if failure]

    def figures(self, answers: Answers) -> str:
        parts = []
        if self.same_class is not None:
            unit = answers.score.unit
            samples = amount(answers.active, unit)
            samples += " with any output" * (answers.active < answers.score.beside(answers.float_score).shape[1])
            excused = answers.changed == 1 and answers.class_share < self.same_class
            limit = f"one {unit} alone fails nothing" if excused else f"{100 * self.same_class:g}% required"
            parts.append(f"the same class on {answers.class_share:.1%} of {samples} ({limit})")
        if self.relative_error is not None:
            excused = answers.relative_error > self.relative_error and "relative_error" not in self.failed(answers)
            limit = "one short sample fails nothing" if excused else f"{100 * self.relative_error:g}% allowed"
            parts.append(f"a relative error of {answers.relative_error:.2%} ({limit})")
        return " and ".join(parts)

    def on_silence(self, program: Program, data: Data, answers: Answers) -> Link:
        """Two outputs that are 0 throughout show nothing about each other."""
        fact = f"the output, layer {program.output!r}, is silent on all of {data.path}, which is no agreement"
        if program.classes and data.labels is None:
            return Link(NAME, None, f"{fact}; give data with `labels`, from which it can learn")
        excused = answers.samples == 1 or self == Gate(0, None)
        remedy = "check `framework`, `dt` and the scale of the inputs, or give data on which it fires"
        return Link(NAME, None if excused else False, f"{fact}; {remedy}")

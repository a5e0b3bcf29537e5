"""Learning curves, for any layer that has learned variables."""

from collections import defaultdict

import numpy as np

from ntc.data import Data
from ntc.ir.arrays import Floats, State
from ntc.ir.learned import NO_LABEL, WHOLE
from ntc.ir.program import Program
from ntc.ir.protocols import is_refitted
from ntc.reporting.charts import SIDES, Chart, line_chart
from ntc.verify.score import Score

POINTS = 160
VARIABLES_SHOWN, OUTPUTS_SHOWN = 8, 2
WINDOWS = 8  # accuracy is averaged over this part of the labels


class LearningLog:
    """Follows one instance: through all samples if they are run in order, or else through the first."""

    def __init__(self, program: Program, data: Data, in_order: bool) -> None:
        self._program, self._data, self.in_order = program, data, in_order
        self._steps = int(data.inputs.shape[1])
        self.stride = -(-self._steps * (len(data) if in_order else 1) // POINTS)
        output = program[program.output]
        self._scores = [Score(data, program.class_rule, output.size, format) for format in (None, output.format)]
        self._times: list[int] = []
        self._outputs: list[Floats] = []  # [sides, outputs] each
        self._errors: list[float] = []
        self._start: dict[tuple[str, str, str], Floats] = {}
        self._moved: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def observe(
        self, batch: slice, step: int, outputs: tuple[Floats, Floats], states: tuple[dict[str, State], dict[str, State]]
    ) -> None:
        if not self._program.learners or (batch.start and not self.in_order):
            return
        for score, side in zip(self._scores, outputs, strict=True):
            score.add(batch, step, side)
        time = batch.start * self._steps + step
        if time % self.stride == 0:
            self._times.append(time)
            self._outputs.append(np.array([side[0, :OUTPUTS_SHOWN] for side in outputs]))
            self._errors.append(0.0)
            self._note_variables(*states)
        self._errors[-1] = max(self._errors[-1], float(abs(outputs[0][0] - outputs[1][0]).max()))

    def _note_variables(self, floats: dict[str, State], codes: dict[str, State]) -> None:
        for layer in self._program.learners:
            for name, held in layer.learned.items():
                if held.step is WHOLE or held.mantissa:  # it has no unit: a counter, or one part of a number
                    continue
                sides = {"integer": codes[layer.name][name][0] * float(held.step)}
                if name in floats[layer.name] and not is_refitted(layer):
                    sides = {"float": floats[layer.name][name][0], **sides}
                for side, values in sides.items():
                    change = values - self._start.setdefault((layer.name, name, side), values)
                    self._moved[layer.name, name][side].append(float(np.sqrt(np.mean(change**2))))

    @property
    def moving(self) -> list[tuple[str, str]]:
        """The learned variables that changed."""
        return [key for key, sides in self._moved.items() if any(map(any, sides.values()))]

    @property
    def left_out(self) -> int:
        return len(self.moving[VARIABLES_SHOWN:])

    def charts(self) -> list[Chart]:
        if not self._times:
            return []
        unit, per_unit = ("sample", self._steps) if self.in_order and len(self._data) > 1 else ("step", 1)
        x = np.array(self._times) / per_unit
        charts = self._accuracy() or [
            line_chart(f"Output {index}", unit, x, dict(zip(SIDES, pair, strict=True)))
            for index, pair in enumerate(np.array(self._outputs).T)
        ]
        charts.append(line_chart("Output: largest |float - integer|", unit, x, {"error": np.array(self._errors)}))
        for layer, name in self.moving[:VARIABLES_SHOWN]:
            series = {side: np.array(values) for side, values in self._moved[layer, name].items()}
            charts.append(line_chart(f"{layer}, {name}: RMS change from the start", unit, x, series))
        return charts

    def _accuracy(self) -> list[Chart]:
        """Each sample is scored before its label is taught."""
        labels = self._data.labels
        if labels is None or not self.in_order or not self._program.classes:
            return []
        if len(taught := np.flatnonzero(labels != NO_LABEL)) < 2:
            return []
        window = -(-len(taught) // WINDOWS)
        right = np.cumsum([score.classes[taught] == labels[taught] for score in self._scores], axis=1)
        right = np.hstack([np.zeros((len(SIDES), 1)), right])
        ends = np.unique(np.linspace(1, len(taught), POINTS).astype(int))
        starts = np.maximum(ends - window, 0)
        shares = 100 * (right[:, ends] - right[:, starts]) / (ends - starts)
        title = f"Accuracy in %, over the last {window:,} labels"
        return [line_chart(title, "sample", taught[ends - 1], dict(zip(SIDES, shares, strict=True)))]

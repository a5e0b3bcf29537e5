"""What one run's outputs come to: classes and their accuracy, or a regression's fit to its targets."""

import numpy as np

from ntc.data import Data, class_scores, classes_of
from ntc.ir.arrays import Array, Ints
from ntc.ir.class_rule import ClassRule, Tally
from ntc.ir.formats import Format
from ntc.ir.learned import NO_LABEL
from ntc.verify.detections import Detection, paired
from ntc.verify.fit import Fit, Residuals

TIE = 2**-22  # of the highest score: a few roundings of float32


def _tied_classes(scores: Array) -> Ints:
    """The first class that ties with the best. Equal means of spikes differ by a rounding, which decides nothing."""
    scores = class_scores(scores)
    best = scores.max(axis=-1, keepdims=True)
    return np.asarray((scores >= best - TIE * abs(best)).argmax(axis=-1), np.int64)


def counted_rows(data: Data, rule: ClassRule, batch: slice, step: int, *arrays: Array) -> tuple[Array, ...]:
    """The samples of a batch in which this step is neither skipped nor padding, and then their rows of each array."""
    counts = data.running(batch, step) & (step >= rule.skip)
    return batch.start + np.flatnonzero(counts), *(values[counts] for values in arrays)


class Score:
    """Follows one run through the data. `format` is that of its outputs, if it is in integers."""

    def __init__(self, data: Data, rule: ClassRule, size: int, format: Format | None = None) -> None:
        self._data, self.rule, self._ends = data, rule, data.steps - 1
        self.tally, self._residuals = Tally(rule, len(data), size, format), Residuals()
        self.unit = "sample" if data.step_labels is None else "step"  # what has a label, and so needs a class
        self.unit = "detection" if rule.detecting else self.unit
        self.detections: list[Detection] = []
        self._step_classes = np.full((len(data), data.inputs.shape[1] * (self.unit == "step")), NO_LABEL)
        self._tied_step_classes = self._step_classes.copy()

    def add(self, batch: slice, step: int, outputs: Array) -> None:
        rows, outputs = counted_rows(self._data, self.rule, batch, step, outputs)
        self.tally.add(rows, step, outputs)
        if self.unit == "detection" and outputs.any():
            self.detections += [Detection(int(rows[row]), step, k) for row, k in np.argwhere(outputs).tolist()]
        if self.unit == "step":
            self._step_classes[rows, step] = classes_of(outputs)
            self._tied_step_classes[rows, step] = _tied_classes(outputs)
        if (targets := self._data.targets) is not None and targets.ndim == 3:
            self._residuals.add(outputs, targets[rows, step])
        elif targets is not None:
            last = self._ends[rows] == step
            self._residuals.add(outputs[last], targets[rows[last]])

    @property
    def classes(self) -> Ints:
        """Of each sample. For a detector, the class that it reported most often, or else the background."""
        scores = self.tally.scores
        if detecting := self.rule.detecting:
            return np.where(scores.any(axis=1), scores.argmax(axis=1), detecting.background)
        return classes_of(scores)

    @property
    def decisions(self) -> Ints:
        """The class of each sample, or of each step that counts, in one row."""
        return self._step_classes[self._step_classes != NO_LABEL] if self.unit == "step" else self.classes

    def beside(self, other: "Score") -> Ints:
        """[2, n]: the class of each `unit` in this run and in the other."""
        if detecting := self.rule.detecting:
            return paired(self.detections, other.detections, detecting.slack)
        if self.unit == "step":
            return np.stack([each._tied_step_classes[each._step_classes != NO_LABEL] for each in (self, other)])
        return np.stack([_tied_classes(each.tally.scores) for each in (self, other)])

    def agrees(self, other: "Score") -> Array:
        """Whether each sample has the same class in the other run; for a detector, the same detections."""
        if (detecting := self.rule.detecting) is None:
            return np.equal(_tied_classes(self.tally.scores), _tied_classes(other.tally.scores))
        runs: list[tuple[list[Detection], list[Detection]]] = [([], []) for _ in self._ends]
        for side, score in enumerate((self, other)):
            for each in score.detections:
                runs[each.sample][side].append(each)
        return np.array([np.equal(*paired(*run, detecting.slack)).all() for run in runs])

    @property
    def accuracy(self) -> float | None:
        """Over the decisions that have a label."""
        by_step = self._data.step_labels if self.unit == "step" else None
        labels = self._data.labels if by_step is None else by_step[self._step_classes != NO_LABEL]
        if labels is None or not (labelled := labels != NO_LABEL).any():
            return None
        return float((self.decisions == labels)[labelled].mean())

    @property
    def fit(self) -> Fit | None:
        return self._residuals.fit

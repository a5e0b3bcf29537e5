"""How far one run's outputs lie from the float model's, in the terms that `require` sets limits on."""

import numpy as np

from ntc.data import Data
from ntc.ir.arrays import Floats
from ntc.ir.class_rule import ClassRule
from ntc.ir.formats import Format
from ntc.ir.program import Program
from ntc.limits import MAGNITUDE
from ntc.verify.score import Score, counted_rows

LEAST_SPREAD = 2**-8  # of an output's own size, and of the outputs' mean spread: a constant may be rounded too


class Answers:
    """Gathers both runs step by step. A class is decided for each sample, or for each step if the labels are."""

    def __init__(self, data: Data, rule: ClassRule, outputs: int, counted: bool, format: Format | None = None) -> None:
        """`format` is that of the second run's outputs, if it is in integers."""
        self._data, self._rule = data, rule
        self._steps = np.maximum(data.steps - rule.skip, 1)[:, None]
        self.samples, self.steps = len(data), int(self._steps.max())
        self.counted = counted  # for spikes, of which the count matters and not the step
        self.float_score, self.score = Score(data, rule, outputs), Score(data, rule, outputs, format)
        sums = np.zeros((4, len(data), outputs))
        self._float_totals, self._totals, self._float_squares, self._error_squares = sums
        self._active = np.zeros(data.inputs.shape[:2], bool)

    @staticmethod
    def of(program: Program, data: Data, *, in_integers: bool = True) -> "Answers":
        output = program[program.output]
        format = output.format if in_integers else None
        return Answers(data, program.class_rule, output.size, output.format.kind != "analog", format)

    def observe(self, batch: slice, step: int, floats: Floats, outputs: Floats) -> None:
        self.float_score.add(batch, step, floats)
        self.score.add(batch, step, outputs)
        rows, floats, outputs = counted_rows(self._data, self._rule, batch, step, floats, outputs)
        self._float_totals[rows] += floats
        self._totals[rows] += outputs
        self._float_squares[rows] += floats**2
        self._error_squares[rows] += (outputs - floats) ** 2
        self._active[rows, step] = floats.any(axis=1) | outputs.any(axis=1)

    @property
    def active(self) -> int:
        """The decisions for which either run put out anything."""
        if self.score.unit == "detection":
            return int(self.score.beside(self.float_score).shape[1])
        return int((self._active if self.score.unit == "step" else self._active.any(axis=1)).sum())

    @property
    def changed(self) -> int:
        """The decisions that differ."""
        return int(np.not_equal(*self.score.beside(self.float_score)).sum())

    @property
    def class_share(self) -> float:
        """Of the active decisions, lest quiet ones hide the loss of every rare event."""
        return (self.active - self.changed) / max(self.active, 1)

    @property
    def one_class(self) -> bool:
        """Whether the float model always gives the same class."""
        return not np.ptp(self.float_score.decisions)

    @property
    def relative_error(self) -> float:
        """The RMS of the errors, each over its output's spread in float; for spikes, of the counts over their RMS.

        Of several samples, the worst is left out.
        """
        if self.counted:
            errors = ((self._totals - self._float_totals) ** 2).mean(axis=1, keepdims=True)
            scale = np.atleast_1d((self._float_totals**2).mean())
        else:
            errors, power = self._error_squares / self._steps, (self._float_squares / self._steps).mean(axis=0)
            mean = (self._float_totals / self._steps).mean(axis=0)
            variance = np.maximum(power - mean**2, power * LEAST_SPREAD**2)
            scale = np.maximum(variance, variance.mean() * LEAST_SPREAD**2)
        with np.errstate(all="ignore"):
            each_sample = np.where(errors == 0, 0, errors / scale).mean(axis=1)
            kept = np.sort(each_sample)[: max(self.samples - 1, 1)]
            return float(np.nan_to_num(np.sqrt(kept.mean()), nan=MAGNITUDE, posinf=MAGNITUDE))

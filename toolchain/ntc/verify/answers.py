"""How far one run's outputs lie from the float model's, in the terms that `require` sets limits on."""

import numpy as np

from ntc.data import Data, classes_of
from ntc.ir.arrays import Floats
from ntc.ir.program import Program
from ntc.limits import MAGNITUDE

LEAST_SPREAD = 2**-8  # of an output's own size, and of the outputs' mean spread: a constant may be rounded too


class Answers:
    """Gathers both runs step by step. Each array is [samples, outputs]."""

    def __init__(self, samples: int, steps: int, outputs: int, counted: bool) -> None:
        self.samples, self.steps = samples, steps
        self.counted = counted  # for spikes, of which the count matters and not the step
        self._float_totals, self._totals, self._float_squares, self._error_squares = np.zeros((4, samples, outputs))
        self._active = np.zeros(samples, bool)

    @staticmethod
    def of(program: Program, data: Data) -> "Answers":
        output = program[program.output]
        return Answers(len(data), data.inputs.shape[1], output.size, output.format.kind != "analog")

    def observe(self, batch: slice, floats: Floats, outputs: Floats) -> None:
        self._float_totals[batch] += floats
        self._totals[batch] += outputs
        self._float_squares[batch] += floats**2
        self._error_squares[batch] += (outputs - floats) ** 2
        self._active[batch] |= floats.any(axis=1) | outputs.any(axis=1)

    @property
    def active(self) -> int:
        """The samples in which either run put out anything."""
        return int(self._active.sum())

    @property
    def changed(self) -> int:
        """The samples whose class differs."""
        return int((classes_of(self._totals) != classes_of(self._float_totals)).sum())

    @property
    def class_share(self) -> float:
        """Of the active samples, lest quiet ones hide the loss of every rare event."""
        return (self.active - self.changed) / max(self.active, 1)

    @property
    def one_class(self) -> bool:
        """Whether the float model gives every sample the same class."""
        return not np.ptp(classes_of(self._float_totals))

    @property
    def relative_error(self) -> float:
        """The RMS of the errors, each over its output's spread in float; for spikes, of the counts over their RMS.

        Of several samples, the worst is left out.
        """
        if self.counted:
            errors = ((self._totals - self._float_totals) ** 2).mean(axis=1, keepdims=True)
            scale = np.atleast_1d((self._float_totals**2).mean())
        else:
            errors, power = self._error_squares / self.steps, self._float_squares.mean(axis=0) / self.steps
            variance = np.maximum(power - (self._float_totals.mean(axis=0) / self.steps) ** 2, power * LEAST_SPREAD**2)
            scale = np.maximum(variance, variance.mean() * LEAST_SPREAD**2)
        with np.errstate(all="ignore"):
            each_sample = np.where(errors == 0, 0, errors / scale).mean(axis=1)
            kept = np.sort(each_sample)[: max(self.samples - 1, 1)]
            return float(np.nan_to_num(np.sqrt(kept.mean()), nan=MAGNITUDE, posinf=MAGNITUDE))

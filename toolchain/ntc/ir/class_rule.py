"""How a model's outputs over a sample decide its class."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ntc.ir.arrays import Array, Floats

By = Literal["sum", "max", "last", "softmax", "none"]


@dataclass(frozen=True)
class ClassRule:
    """Each output gets a score, and the highest score is the class.

    sum      of the output over the steps, which also serves a mean
    max      its highest value
    last     its value at the last step
    softmax  the sum over the steps of each step's softmax
    none     a regression, which has no class
    """

    by: By = "sum"
    skip: int = 0  # the first steps of a sample, which do not count

    def scores(self, outputs: Array) -> Floats:
        """From [samples, steps, n] to [samples, n]. They are 0 if no step counts."""
        counted = np.asarray(outputs[:, self.skip :], np.float64)
        if not counted.shape[1] or self.by in ("sum", "none"):
            return np.asarray(counted.sum(axis=1))
        if self.by == "softmax":
            powers = np.exp(counted - counted.max(axis=2, keepdims=True))
            return np.asarray((powers / powers.sum(axis=2, keepdims=True)).sum(axis=1))
        return np.asarray(counted.max(axis=1) if self.by == "max" else counted[:, -1])


SUM = ClassRule()

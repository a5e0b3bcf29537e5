"""How closely a regression's outputs follow the values that are wanted."""

import math
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Floats


@dataclass(frozen=True)
class Fit:
    rmse: float
    r2: float | None  # the mean of each output's R², over the outputs whose wanted value varies

    def __str__(self) -> str:
        return f"RMSE {self.rmse:.4g}" + ("" if self.r2 is None else f" and R² {self.r2:.6f}")


class Residuals:
    """Gathers a `Fit`. Wanted values are taken from the first, lest a large offset cancel their variance."""

    def __init__(self) -> None:
        self._count = 0
        self._first: Floats = np.zeros(1)
        self._sums: Floats = np.zeros((3, 1))

    def add(self, outputs: Array, wanted: Array) -> None:
        if len(outputs):
            self._first = self._first if self._count else wanted[0].astype(np.float64)
            moved, errors = wanted - self._first, np.subtract(outputs, wanted, dtype=np.float64)
            self._sums = self._sums + np.sum([errors**2, moved, moved**2], axis=1)
            self._count += len(outputs)

    @property
    def fit(self) -> Fit | None:
        if not self._count:
            return None
        errors, mean, power = self._sums / self._count
        varies = (variance := power - mean**2) > 0
        return Fit(
            math.sqrt(errors.mean()), float(1 - (errors[varies] / variance[varies]).mean()) if varies.any() else None
        )

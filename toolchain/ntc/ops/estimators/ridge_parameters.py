"""What defines a ridge regression, in float and in integers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ntc.ops.estimators.ranging import Groups
from ntc.ops.estimators.terms import Term

SEEN_MAX = 2**20
Emit = Literal["coefficients", "prediction", "residual"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    regressors: tuple[Term, ...]
    intercept: bool  # whether a regressor that is always 1 follows them
    target: Term
    query: tuple[Term, ...]  # stands for the regressors in a prediction; may be empty
    emit: Emit
    memory: float  # in steps
    ridge: float
    by_trace: bool  # whether the ridge is a share of the mean of the diagonal, or of each coefficient's own entry
    span: float  # of a coefficient
    sweeps: int | None  # of the integer solver in each step; None to solve directly
    warmup: int  # it emits 0 until it has learned from so many samples

    @cached_property
    def unknowns(self) -> int:
        return sum(term.count for term in self.regressors) + self.intercept

    @cached_property
    def groups(self) -> Groups:
        """A trace adds the regressors' squares, so they need one format."""
        return Groups(self.unknowns, shared=self.by_trace)

    @property
    def rate(self) -> float:
        """The newest sample's share of the moments."""
        return -math.expm1(-1 / self.memory)

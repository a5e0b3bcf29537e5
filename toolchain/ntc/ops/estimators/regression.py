"""What defines a ridge regression, in float and in integers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ntc.ops.estimators.centring import means_of
from ntc.ops.estimators.idle import WATCH
from ntc.ops.estimators.ranging import Groups
from ntc.ops.estimators.real import RealStruct
from ntc.ops.estimators.resting import rests_of
from ntc.ops.estimators.terms import Selection

SEEN_MAX = 2**20
SPARE_SAMPLES = 8
Emit = Literal["coefficients", "prediction", "residual"]


def settling_samples(unknowns: int) -> int:
    """With fewer, a solution is often wild."""
    return 2 * unknowns + SPARE_SAMPLES


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression:
    regressors: tuple[Selection, ...]
    intercept: bool  # whether a coefficient for a constant follows theirs
    target: Selection
    query: tuple[Selection, ...]  # stands for the regressors in a prediction; may be empty
    emit: Emit
    memory: float  # in steps
    ridge: float
    by_trace: bool  # whether the ridge is a share of the mean of the diagonal, or of each coefficient's own entry
    span: float  # of a coefficient
    sweeps: int | None  # of the integer solver in each step; None to solve directly
    warmup: int  # it emits 0 until it has learned from so many samples
    skip: int  # steps after init or clear that it ignores
    pauses: bool  # whether it ignores idle samples, and holds the coefficient of a regressor that rests

    @cached_property
    def unknowns(self) -> int:
        return sum(term.count for term in self.regressors) + self.intercept

    @cached_property
    def groups(self) -> Groups:
        """A trace adds the regressors' squares, so they need one format."""
        return Groups(self.unknowns, shared=self.by_trace)

    @cached_property
    def structs(self) -> tuple[RealStruct, ...]:
        """What it learns beside its moments."""
        watches = rests_of(self.unknowns - self.intercept), WATCH
        return (means_of(self.unknowns + 1),) * self.intercept + watches * self.pauses

    @property
    def rate(self) -> float:
        """The newest sample's share of the moments."""
        return -math.expm1(-1 / self.memory)

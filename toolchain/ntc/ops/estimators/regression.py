"""What defines a ridge regression, in float and in integers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ntc.ops.estimators.centring import means_of
from ntc.ops.estimators.holding import DETERMINED, records_of
from ntc.ops.estimators.ranging import Groups
from ntc.ops.estimators.real import RealStruct
from ntc.ops.estimators.terms import Selection

SEEN_MAX = 2**20
SPARE_SAMPLES = 8
DIRECT_MAX = 8  # unknowns; the cost of elimination grows with their cube
JUDGEMENTS_MIN = 32  # in a memory
Emit = Literal["coefficients", "prediction", "residual"]


def judged_channels(unknowns: int, intercept: bool) -> list[int]:
    """The regressors and the target, without the intercept."""
    return [*range(unknowns - intercept), unknowns]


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
    holds: bool  # whether it keeps a coefficient that the recent data cannot teach
    emits_determined: bool  # whether a last output says that the recent data determines the law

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
        means, records = means_of(self.unknowns + 1), records_of(self.unknowns - self.intercept)
        return (means,) * self.intercept + (records,) * self.holds

    @property
    def verdicts(self) -> dict[str, int]:
        """The variables that carry a judgement until the next, with their lengths."""
        return {"held": self.unknowns, DETERMINED: 1, "wait": 1} if self.holds else {}

    @property
    def judging_period(self) -> int:
        """In steps. A judgement is an elimination, so with many unknowns it is made less often."""
        wanted = math.ceil(((self.unknowns - self.intercept) / DIRECT_MAX) ** 2)
        return max(min(wanted, int(self.memory / JUDGEMENTS_MIN)), 1)

    @property
    def rate(self) -> float:
        """The newest sample's share of the moments."""
        return -math.expm1(-1 / self.memory)

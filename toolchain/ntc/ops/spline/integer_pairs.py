"""The spline of plain pairs in integers: the specification that `ops/spline_pairs.c.j2` must match bit for bit."""

from dataclasses import dataclass, replace
from typing import ClassVar

from ntc.ir.arrays import FLAGS, OUT, State
from ntc.ir.c_layer import CLayer
from ntc.ir.learner import FREEZE
from ntc.ir.program import Flag
from ntc.ops.spline.arithmetic import FINER, Arithmetic, Statistics, add_point, value
from ntc.ops.spline.integer import IntSpline, wide


@dataclass(frozen=True, eq=False)
class IntPairSpline(IntSpline):
    """The equations of `PairSpline`."""

    template: ClassVar[str] = "ops/spline_pairs.c.j2"
    coefficient_bits: ClassVar[int] = 26  # an offset takes most of the teacher's bound, and the curve needs the rest

    low: int  # of the span, in cells with SUM_BITS
    slack: int  # by which an x at an end of the span may round past it

    def explain(self, flag: Flag) -> str:
        return "an x lay outside the span, or the solve saturated; in net.yaml, widen `span`, or else raise `ridge`"

    def take(self, own: State, event: list[int]) -> None:
        arithmetic, (x, y) = Arithmetic(), event
        place = arithmetic.limit(self.gains["x"](x) - self.low, -self.slack, self.place_max + self.slack)
        place = min(max(place, 0), self.place_max) >> FINER
        prediction = value(own["coefficients"], place)
        if not own[FREEZE].item():
            known = Statistics(self.sums(own), [0] * self.cells, [0] * self.cells, ())
            add_point(known, place, self.gains["teacher"](y))
            self.refit(own, arithmetic, known)
        own[OUT][:] = own["coefficients"] if self.emits_coefficients else prediction
        own[FLAGS] |= arithmetic.saturated * Flag.STATE_RANGE.value

    def in_c(self) -> CLayer:
        c = super().in_c()
        ends = {
            "low": wide(self.low, "of the span, in cells, Q40"),
            "slack": wide(self.slack, "how far rounding may take x past it"),
        }
        return replace(c, constants={**c.constants, **ends})

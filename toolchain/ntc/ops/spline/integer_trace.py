"""The spline of a trace in integers: the specification that `ops/spline.c.j2` must match bit for bit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, State
from ntc.ir.c_layer import CLayer
from ntc.ir.learned import Learned
from ntc.ir.learner import FREEZE
from ntc.ir.program import Flag
from ntc.ops.spline.arithmetic import CELL, FINER, PASS_SHIFT, Arithmetic, Statistics, gauss_moments, value
from ntc.ops.spline.basis import POWERS
from ntc.ops.spline.integer import WORD, IntSpline, wide
from ntc.ops.spline.settings import SOLVE_EVERY_MAX

PASSES_MAX = 2 * SOLVE_EVERY_MAX - 1  # a checkpoint of a build with another `solve_every` may put off one solve
TAUGHT_MAX = PASSES_MAX * WORD // 2 >> PASS_SHIFT


@dataclass(frozen=True, eq=False)
class IntTraceSpline(IntSpline):
    """The equations of `TraceSpline`."""

    template: ClassVar[str] = "ops/spline.c.j2"
    coefficient_bits: ClassVar[int] = 21

    @property
    def variables(self) -> dict[str, int]:
        return dict.fromkeys(("trace", "trace_rest", "teacher", "held"), 1) | super().variables

    @property
    def pending(self) -> dict[str, Learned]:
        return {"passes": Learned(0, PASSES_MAX), "taught": Learned(-TAUGHT_MAX, TAUGHT_MAX)}

    @property
    def trace_allowed(self) -> int:
        """The span itself is in range, and so is the rounding of a jump to it."""
        return self.cells * (CELL + (CELL >> 30))

    @cached_property
    def crossings(self) -> list[list[int]]:
        """The moments of a fall through the whole of each cell. None ever passes through the first."""
        return [[0] * POWERS] + [gauss_moments(cell, 0, CELL) for cell in range(1, self.cells)]

    def explain(self, flag: Flag) -> str:
        if flag is Flag.INPUT_RANGE:
            return "a gap or a jump was negative, and was taken as 0; give the events in the order of time"
        return "the trace passed its span, or the solve saturated; in net.yaml, widen `span`, or else raise `ridge`"

    def take(self, own: State, event: list[int]) -> None:
        arithmetic, (gap, jump, teacher) = Arithmetic(), event
        backward = min(gap, jump) < 0
        gap, jump = self.gains["gap"](max(gap, 0)), self.gains["jump"](max(jump, 0))
        top = (own["trace"].item() << FINER) + own["trace_rest"].item()
        bottom = arithmetic.decayed(top, gap)

        if own["held"].item() and not own[FREEZE].item():
            known = Statistics(self.sums(own), own["passes"].tolist(), own["taught"].tolist(), self.crossings)
            arithmetic.integrate(known, top, bottom, gap, own["teacher"].item())
            self.refit(own, arithmetic, known)
            own["passes"][:], own["taught"][:] = known.passes, known.taught

        trace, rest = divmod(min(arithmetic.limit(bottom + jump, 0, self.trace_allowed), self.place_max), 1 << FINER)
        own["trace"][:], own["trace_rest"][:] = trace, rest
        own["teacher"][:], own["held"][:] = self.gains["teacher"](teacher), 1
        own[OUT][:] = own["coefficients"] if self.emits_coefficients else value(own["coefficients"], trace)
        own[FLAGS] |= backward * Flag.INPUT_RANGE.value | arithmetic.saturated * Flag.STATE_RANGE.value

    def in_c(self) -> CLayer:
        c, crossings = super().in_c(), wide(np.ravel(self.crossings), "the moments of a fall through each whole cell")
        return replace(c, constants={**c.constants, "crossings": crossings})

"""The entry of a spline under `layers:` in net.yaml."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ntc import limits
from ntc.ops.spec import ANY_CASE, Builder, Number, OneSourceSpec, Positive, Size
from ntc.ops.spline import settings as bounds
from ntc.ops.spline.basis import coefficient_count
from ntc.ops.spline.model import PairSpline, Spline, TraceSpline

Scale = Annotated[Positive, Field(ge=1 / limits.MAGNITUDE)]
ROUNDING = 1 + 1e-5  # so that a limit is accepted as a message prints it


class SplineSpec(OneSourceSpec):
    types: ClassVar[tuple[str, ...]] = ("spline",)

    tau: Scale | None = None
    span: Scale | tuple[Number, Number]
    cells: Annotated[Size, Field(le=bounds.CELLS_MAX)] = 16
    ridge: Positive | None = None
    memory: Positive | None = None
    solve_every: Annotated[Size, Field(le=bounds.SOLVE_EVERY_MAX)] | None = None
    teacher_bound: Scale | None = None
    emit: Annotated[Literal["value", "coefficients"], ANY_CASE] = "value"

    def build(self, builder: Builder) -> Spline:
        source = self.other_source(builder)
        pairs = self.tau is None
        remedy = "a spline reads x and y, or with `tau` a gap, a jump and a teacher"
        builder.expect_source(source, len(bounds.PAIR if pairs else bounds.EVENT), "from", remedy=remedy)
        low, high = self.span if isinstance(self.span, tuple) else (0, self.span)
        if high - low < 1 / limits.MAGNITUDE:
            raise builder.error("give the lowest x and then the highest, as in `span: [-20, 80]`", "span")
        if low and not pairs:
            raise builder.error("a trace decays to 0, so give only its highest value", "span")

        def weight(key: str, default: float, least: float, most: float, given: str) -> float:
            value: float = getattr(self, key) or default
            if not least / ROUNDING <= value <= most * ROUNDING:
                meaning = "counts pairs;" if pairs else f"is a time; with this {given}"
                raise builder.error(f"{key} {meaning} it must lie in {least:g}..{most:g}", key)
            return value

        tau, usual = self.tau or 1, bounds.PAIRS_RIDGE_DEFAULT if pairs else bounds.RIDGE_DEFAULT
        ridge = weight("ridge", usual * tau, bounds.RIDGE_MIN * tau, bounds.RIDGE_MAX * tau, "tau")
        longest = min(bounds.MEMORY_MAX * tau, bounds.CONDITION_MAX * ridge)
        return (PairSpline if pairs else TraceSpline)(
            self.name,
            coefficient_count(self.cells) if self.emit == "coefficients" else 1,
            source=source,
            tau=tau,
            low=low,
            span=high - low,
            cells=self.cells,
            slope=ridge * bounds.PAIRS_SLOPE_SHARE if pairs else ridge,
            bend=ridge if pairs else 0,
            memory=weight("memory", longest, bounds.MEMORY_MIN * tau, longest, "tau and ridge"),
            solve_every=self.solve_every or (1 if pairs else bounds.EVENTS_SOLVE_EVERY),
            teacher_bound=self.teacher_bound,
            emits_coefficients=self.emit == "coefficients",
        )

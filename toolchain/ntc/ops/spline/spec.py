"""The entry of a spline under `layers:` in net.yaml."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ntc import limits
from ntc.ops.spec import ANY_CASE, Builder, LayerSpec, Name, Positive, Size
from ntc.ops.spline import parameters as bounds
from ntc.ops.spline.basis import coefficient_count
from ntc.ops.spline.model import Spline

Scale = Annotated[Positive, Field(ge=1 / limits.MAGNITUDE)]
ROUNDING = 1 + 1e-5  # so that a limit is accepted as a message prints it


class SplineSpec(LayerSpec):
    types: ClassVar[tuple[str, ...]] = ("spline",)

    source: Name | None = Field(None, alias="from")
    tau: Scale
    span: Scale
    cells: Annotated[Size, Field(le=bounds.CELLS_MAX)] = 16
    ridge: Positive | None = None
    memory: Positive | None = None
    solve_every: Annotated[Size, Field(le=bounds.SOLVE_EVERY_MAX)] = 32
    teacher_bound: Scale | None = None
    emit: Annotated[Literal["value", "coefficients"], ANY_CASE] = "value"

    def build(self, builder: Builder) -> Spline:
        source = self.source or builder.previous
        if source == self.name:
            raise builder.error("a spline cannot read itself; name another layer", "from")
        builder.expect_source(source, len(bounds.EVENT), "from", remedy="a spline reads a gap, a jump and a teacher")

        def time(key: str, default: float, low: float, high: float, given: str) -> float:
            value: float = getattr(self, key) or default
            if not low / ROUNDING <= value <= high * ROUNDING:
                raise builder.error(f"{key} is a time; with this {given} it must lie in {low:g}..{high:g}", key)
            return value

        tau = self.tau
        ridge = time("ridge", bounds.RIDGE_DEFAULT * tau, bounds.RIDGE_MIN * tau, bounds.RIDGE_MAX * tau, "tau")
        longest = min(bounds.MEMORY_MAX * tau, bounds.CONDITION_MAX * ridge)
        return Spline(
            self.name,
            coefficient_count(self.cells) if self.emit == "coefficients" else 1,
            source=source,
            tau=tau,
            span=self.span,
            cells=self.cells,
            ridge=ridge,
            memory=time("memory", longest, bounds.MEMORY_MIN * tau, longest, "tau and ridge"),
            solve_every=self.solve_every,
            teacher_bound=self.teacher_bound,
            emits_coefficients=self.emit == "coefficients",
        )

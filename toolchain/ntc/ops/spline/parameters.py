"""What net.yaml says of a spline, and its limits."""

from dataclasses import dataclass

GAP, JUMP, TEACHER = EVENT = range(3)  # the values of the source
FREEZE = "freeze"

CELLS_MAX = 127
SOLVE_EVERY_MAX = 64
CONDITION_MAX = 1e8  # memory / ridge; the solve keeps 46 bits

# In units of tau.
GAP_MAX = 2**15
MEMORY_MIN, MEMORY_MAX = 0.01, 2**13
RIDGE_MIN, RIDGE_DEFAULT, RIDGE_MAX = 1e-6, 1e-4, 1e3


@dataclass(frozen=True, eq=False, kw_only=True)
class SplineSettings:
    """In the user's units."""

    source: str
    tau: float
    span: float  # of the trace
    cells: int
    ridge: float  # a time, like the entries of G
    memory: float  # the time that a cell keeps
    solve_every: int  # intervals
    teacher_bound: float | None
    emits_coefficients: bool

    @property
    def spacing(self) -> float:
        return self.span / self.cells

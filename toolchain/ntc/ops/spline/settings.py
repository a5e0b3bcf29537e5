"""What net.yaml says of a spline, and its limits."""

from dataclasses import dataclass

EVENT, PAIR = range(3), range(2)  # the values of the source: a gap, a jump and a teacher, or x and y

CELLS_MAX = 127
EVENTS_SOLVE_EVERY, SOLVE_EVERY_MAX = 32, 64
CONDITION_MAX = 1e8  # memory / ridge; the solve keeps 46 bits

# In units of tau, or of one pair's weight.
GAP_MAX = 2**15
MEMORY_MIN, MEMORY_MAX = 0.01, 2**13
RIDGE_MIN, RIDGE_DEFAULT, RIDGE_MAX = 1e-6, 1e-4, 1e3
PAIRS_RIDGE_DEFAULT = 3e-4
PAIRS_SLOPE_SHARE = 1 / 16  # of the ridge; it levels the curve off a few cells past the data


@dataclass(frozen=True, eq=False, kw_only=True)
class SplineSettings:
    """In the user's units."""

    source: str
    tau: float  # for pairs, 1: each weighs as much as that time
    low: float
    span: float  # from `low` to the highest x
    cells: int
    slope: float  # the penalty on the coefficients' first differences: a time, like the entries of G
    bend: float  # and on their second differences
    memory: float  # the time that a cell keeps
    solve_every: int  # intervals
    teacher_bound: float | None
    emits_coefficients: bool

    @property
    def spacing(self) -> float:
        return self.span / self.cells

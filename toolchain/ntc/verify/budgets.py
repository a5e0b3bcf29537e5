"""What a run on a board cost, and whether that is within the user's budgets."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from ntc.verify.link import Link
from ntc_hil.counter import Source

SOURCES = {
    "measured": "measured by the board's counter",
    "estimated": "estimated by the cycle model",
    "instructions": "instructions, not cycles: this is an emulator",
}
UNKNOWN = "the board's counter is dead, is not its processor's, or overflowed"


@dataclass(frozen=True)
class Cycles:
    """Per step."""

    source: Source
    min: int
    mean: float
    max: int

    @staticmethod
    def of(source: Source | None, steps: Sequence[int | None]) -> "Cycles | None":
        counts = [count for count in steps if count is not None]
        if source is None or len(counts) < len(steps):
            return None
        return Cycles(source, min(counts), round(statistics.fmean(counts), 1), max(counts))

    def microseconds(self, clock_hz: int) -> dict[str, float] | None:
        if self.source == "instructions":
            return None
        return {key: round(getattr(self, key) / clock_hz * 1e6, 2) for key in ("min", "mean", "max")}

    def __str__(self) -> str:
        return f"{self.min:,} min, {self.mean:,.0f} mean, {self.max:,} max, {SOURCES[self.source]}"


def cycle_facts(cycles: Cycles | None) -> dict[str, object]:
    return asdict(cycles) if cycles else dict.fromkeys(field.name for field in fields(Cycles))


def cycle_budget(cycles: Cycles | None, budget: int) -> Link:
    """A budget that cannot be checked fails: silence would pass for approval."""
    name = "cycle budget"
    if cycles is None:
        return Link(name, False, f"it cannot be checked, as {UNKNOWN}")
    if cycles.source == "instructions":
        return Link(name, False, "instructions cannot vouch for cycles; use a board, or sim:// with an M0+, M3 or M4")
    return Link(name, cycles.max <= budget, f"the worst step took {cycles.max:,} {cycles.source} cycles, of {budget:,}")


def ram_budget(state: int, stack: int | None, budget: int) -> Link:
    if stack is None:
        return Link("RAM budget", False, "it cannot be checked, as the stack could not be measured; use sim://")
    used = f"{state + stack:,} B ({state:,} of state and {stack:,} of stack), of {budget:,}"
    return Link("RAM budget", state + stack <= budget, used)

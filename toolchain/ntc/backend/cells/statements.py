"""What the printers of a cell's step read: the operations of `ir/step.py`, and the few that stand beside them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ntc.ir.step import Compare, Count, Extreme, Limit, Operation


@dataclass(frozen=True, eq=False)
class Check(Limit):
    """A limit that may act, and the sides on which it may. No other limit is left in a schedule."""

    below: bool = True
    above: bool = True


@dataclass(frozen=True, eq=False)
class Floor(Extreme):
    """The larger of `left` and the least number of so many bits. `left` is no more than the greatest."""

    bits: int


@dataclass(frozen=True, eq=False)
class Store:
    """Readers of `variable` still get what it was before the step."""

    variable: str
    operand: str

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Emit:
    """Lists an event, unless the operand is 0."""

    operand: str
    certain: bool  # the operand is never 0 here

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.operand,)


Statement = Operation | Store | Emit
Block = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Schedule:
    """One neuron's step: `head`, `screened`, and then `firing` if `spike` holds, or else `quiet`.

    Neither tail reads the spike's bit, or any synapses. A `Count` whose limit is 0 needs no check.
    """

    head: Block
    spike: Compare | None = None
    firing: Block = ()
    quiet: Block = ()
    screen: Compare | None = None  # if it fails so does `spike`, and `screened` may be left out
    screened: Block = ()

    @cached_property
    def statements(self) -> Block:
        """Those that every neuron runs come first."""
        tests = (test for test in (self.screen, self.spike) if test)
        return (*self.head, *tests, *self.quiet, *self.screened, *self.firing)

    @property
    def emits(self) -> bool:
        return any(isinstance(statement, Emit) for statement in self.statements)

    @property
    def flags(self) -> bool:
        """Whether it may set one."""
        return any(map(_may_flag, self.statements))

    def mapped(self, change: Callable[[Statement], Statement]) -> "Schedule":
        """With each statement changed into one of its type."""
        spike, screen = (test and change(test) for test in (self.spike, self.screen))
        assert isinstance(spike, Compare | None) and isinstance(screen, Compare | None)
        head, firing, quiet, screened = (
            tuple(map(change, block)) for block in (self.head, self.firing, self.quiet, self.screened)
        )
        return Schedule(head, spike, firing, quiet, screen, screened)


def has_effect(statement: Statement) -> bool:
    return isinstance(statement, Store | Emit) or _may_flag(statement)


def _may_flag(statement: Statement) -> bool:
    return isinstance(statement, Check) or (isinstance(statement, Count) and statement.limit > 0)


def read_by(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.operands}


def needed(statements: Sequence[Statement], wanted: Iterable[str] = ()) -> Block:
    """Those that have an effect or define a wanted value, and those that they read."""
    kept, names = list[Statement](), set(wanted)
    for statement in reversed(statements):
        if has_effect(statement) or (isinstance(statement, Operation) and statement.name in names):
            kept.append(statement)
            names.update(statement.operands)
    return tuple(reversed(kept))

"""Chooses each loop's limit from what was counted in the code and what its source declares."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from ntc.cost.counting import Count, Counted
from ntc.cost.declarations import Declarations, Line
from ntc.cost.flow import Flow, Function, UnboundedError
from ntc.cost.knowledge import Knowledge
from ntc.cost.nesting import Loop
from ntc.cost.values import Symbol, Value, scaled
from ntc.cost.walks import Limit

WORD_DIVISION = re.compile(r"__aeabi_u?idiv(mod)?|__u?(div|mod|divmod)si[34]")
LONG_DIVISION = re.compile(r"__aeabi_u?ldivmod|__u?(div|mod|divmod)di[34]|compiler_rt\.[\w.]*div\w*")
DIVISION = re.compile(f"{WORD_DIVISION.pattern}|{LONG_DIVISION.pattern}")
EVENT_COUNT = "r3"  # a kernel's fourth argument


@dataclass(frozen=True)
class Share:
    """An argument that is part of a list: its total over a step is declared on that line."""

    argument: Symbol
    total: int
    line: Line


@dataclass(frozen=True)
class Invocation:
    """A function as one place in the code calls it."""

    function: Function
    entry: Knowledge
    times: int  # at most, in a step
    share: Share | None = None


@dataclass(frozen=True)
class LoopLimits:
    flow: Flow
    declarations: Declarations
    call: Invocation

    def of(self, loop: Loop, counted: list[Counted], runs: int) -> tuple[int, Limit]:
        """The most passes for one entry, and the limit that allows the fewest if the loop is entered `runs` times."""
        if not counted:  # no path reaches its head
            return 0, Limit(0)
        choices = [*self._counted(loop, [each.passes for each in counted], runs), *self._declared(loop, counted, runs)]
        if DIVISION.fullmatch(name := self.flow.name_at(loop.head)):  # a pass finds at least one bit of the quotient
            choices.append(Limit(33 if WORD_DIVISION.fullmatch(name) else 65))
        if not choices:
            file, line = self.declarations.test_line(self.call.function.blocks[loop.head])
            where = f"near {file}:{line}" if line else f"at {loop.head:#x} in {name}"
            raise UnboundedError(f"the loop {where} has no known limit")
        most = min(limit.each_entry + limit.total for limit in choices)
        return most, min(choices, key=lambda limit: limit.each_entry * runs + limit.total)

    def _declared(self, loop: Loop, counted: list[Counted], runs: int) -> Iterator[Limit]:
        call = self.call
        for declared, line, spare, unrolled in self.declarations.of_loop(call.function, loop):
            if declared.stores:
                unrolled = max(unrolled, min(each.stored for each in counted) // declared.stores)
            if declared.events is None:
                yield Limit(math.ceil((declared.most + spare) / unrolled))
            elif self.flow.name_at(loop.head) == self.flow.name_at(call.function.start):
                step = declared.events * unrolled
                distance = call.entry.places[EVENT_COUNT].plus(Value(spare * declared.events - 1))
                count = Count(1 + max(call.entry.range(distance)[1], 0) // step, distance, step)
                yield from self._counted(loop, [count], runs)
            if declared.total is not None:  # a label's holds for each call, and a comment's for the step
                total = declared.total * (1 if line else call.times)
                yield Limit(int(spare or unrolled > 1), math.ceil(total / unrolled), line)

    def _counted(self, loop: Loop, counts: list[Count], runs: int) -> Iterator[Limit]:
        """The passes of a loop over part of a list grow with that part, so the total of the parts bounds them."""
        if math.isfinite(most := max(count.most for count in counts)):
            yield Limit(int(most))
        if (share := self.call.share) and all(count.distance for count in counts):
            lines = [(*_ceiling(count.distance, share.argument), count.step) for count in counts if count.distance]
            fixed, slope = (max(line[part] / line[2] for line in lines) for part in (0, 1))
            if slope and math.isfinite(fixed):
                total = math.ceil(slope * share.total * runs / self.call.times)
                yield Limit(max(math.ceil(1 + fixed), 1), total, (share.line, loop.head))


def _ceiling(value: Value, argument: Symbol) -> tuple[float, Fraction]:
    """The value is at most the first, plus the second times the argument."""
    fixed: float = value.constant
    slope = Fraction()
    for symbol, weight in value.terms:
        if weight > 0 and symbol is argument:
            slope += weight
        elif weight > 0 and symbol.origin and symbol.origin.unwrapped:
            inner_fixed, inner_slope = _ceiling(symbol.origin.value, argument)
            factor = Fraction(weight, 2**symbol.origin.bits)
            fixed, slope = fixed + factor * inner_fixed, slope + factor * inner_slope
        else:
            fixed += scaled(symbol.range, weight)[1]
    return fixed, slope

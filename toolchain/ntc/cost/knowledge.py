"""What is known of the registers, the stack and the flags at one point of the machine code, on every path to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ntc.cost.values import (
    ANY,
    SIGNED,
    UNSIGNED,
    ZERO,
    Range,
    Symbol,
    Terms,
    Value,
    hull,
    read_as,
    scaled,
    unknown,
    width,
)

REGISTERS = (*(f"r{n}" for n in range(9)), "sb", "sl", "fp", "ip", "sp", "lr")
STACK = Value.of(Symbol(on_stack=True)).times(4)  # the stack pointer as the step begins, which is aligned
STORED = "stored"  # counts the bytes written, but for those on the stack
Place = str | int  # a register, `STORED`, or a word of the stack by its offset from `STACK`

_PAIRS = {"eq": "ne", "hs": "lo", "hi": "ls", "ge": "lt", "gt": "le", "mi": "pl", "vs": "vc"}
OPPOSITE = _PAIRS | {second: first for first, second in _PAIRS.items()}
# Each says that one operand is at least the other plus a gap: whether that is the left one, the gap, and their type.
ORDERS = {
    **{"hs": (True, 0, UNSIGNED), "hi": (True, 1, UNSIGNED), "ls": (False, 0, UNSIGNED), "lo": (False, 1, UNSIGNED)},
    **{"ge": (True, 0, SIGNED), "gt": (True, 1, SIGNED), "le": (False, 0, SIGNED), "lt": (False, 1, SIGNED)},
}


class Flags(NamedTuple):
    """As `cmp left, right` sets them."""

    left: Value
    right: Value = ZERO
    ordered: bool = False  # if not, only the flags for zero and negative are so


class Fact(NamedTuple):
    """The outcome of a test on a loop's counter: how `value` compares with 0."""

    relation: Literal["==", "!=", ">="]
    value: Value
    exact: bool = False  # neither operand of the test can have wrapped

    @property
    def opposite(self) -> "Fact":
        if self.relation == ">=":
            return self._replace(value=Value(-1).minus(self.value))
        return self._replace(relation="==" if self.relation == "!=" else "!=")


@dataclass
class Knowledge:
    places: dict[Place, Value]  # all registers, and the words of the stack that are known
    ranges: dict[Terms, Range] = field(default_factory=dict)  # that branches have narrowed
    facts: frozenset[Fact] = frozenset()
    flags: Flags | None = None
    holds: str | None = None  # a condition that the flags are known to meet
    unwritten_below: float = -math.inf  # a word of the stack under this is in `places`, or has never been written

    @staticmethod
    def nothing() -> "Knowledge":
        return Knowledge({**{name: unknown() for name in REGISTERS}, "sp": STACK, STORED: ZERO})

    def copy(self) -> "Knowledge":
        return Knowledge(dict(self.places), dict(self.ranges), self.facts, self.flags, self.holds, self.unwritten_below)

    def set_flags(self, flags: Flags | None) -> None:
        self.flags, self.holds = flags, None

    def forget_stack(self, pointer: Value, size: float) -> None:
        """So many bytes from there may have changed."""
        low, high = self.range(pointer.minus(STACK))
        self.unwritten_below = min(self.unwritten_below, low - 3)
        for place in [p for p in self.places if isinstance(p, int) and low - 4 < p < high + size]:
            del self.places[place]

    def range(self, value: Value) -> Range:
        low: float = value.constant
        high: float = value.constant
        for symbol, weight in value.terms:
            least, most = scaled(self._range_of(symbol), weight)
            low, high = low + least, high + most
        if len(value.terms) > 1:
            terms, factor = _primitive(value)
            if terms in self.ranges:
                return min((low, high), scaled(self.ranges[terms], factor, value.constant), key=width)
        return low, high

    def _range_of(self, symbol: Symbol) -> Range:
        """A compiler may shift a count first, and test it later."""
        within = self.ranges.get(frozenset({(symbol, 1)}), symbol.range)
        if symbol.origin and not symbol.origin.unwrapped:
            return min(within, symbol.origin.of(self.range(symbol.origin.value)), key=width)
        return within

    def promise(self, value: Value, most: int) -> None:
        """The value lies in 0..most."""
        low, high = read_as(self.range(value), SIGNED) or SIGNED
        self._narrow(value, max(low, 0), min(high, most))
        for symbol, _ in value.terms:
            if symbol.origin and value == Value.of(symbol):
                self.promise(symbol.origin.value, (most + 1 << symbol.origin.bits) - 1)

    def given(self, condition: str) -> "Knowledge | None":
        """A copy in which the flags meet the condition; None if they cannot."""
        if self.holds == OPPOSITE[condition]:
            return None
        after, flags = self.copy(), self.flags
        after.holds = condition
        if flags is None or self.holds == condition:
            return after
        left, right = flags.left, flags.right
        if condition in ("eq", "ne"):
            return after if after._equal(left.minus(right), condition == "eq") else None
        if condition in ("mi", "pl"):
            left, right, condition = left.minus(right), ZERO, "lt" if condition == "mi" else "ge"
        elif not flags.ordered or condition not in ORDERS:
            return after
        left_is_larger, gap, window = ORDERS[condition]
        larger, smaller = (left, right) if left_is_larger else (right, left)
        return after if after._order(larger, smaller, gap, window) else None

    def _equal(self, difference: Value, equal: bool) -> bool:
        self._note(Fact("==" if equal else "!=", difference))
        low, high = read_as(self.range(difference), SIGNED) or SIGNED
        if equal:
            return self._narrow(difference, max(low, 0), min(high, 0))
        return self._narrow(difference, low + (low == 0), high - (high == 0))

    def _order(self, larger: Value, smaller: Value, gap: int, window: Range) -> bool:
        above, below = read_as(self.range(larger), window), read_as(self.range(smaller), window)
        self._note(Fact(">=", larger.minus(smaller).minus(Value(gap)), exact=bool(above and below)))
        above, below = above or window, below or window
        possible = self._narrow(larger, max(above[0], below[0] + gap), above[1])
        return possible and self._narrow(smaller, below[0], min(below[1], above[1] - gap))

    def _note(self, fact: Fact) -> None:
        if any(symbol.counts_passes for symbol, _ in fact.value.terms):
            self.facts |= {fact}

    def _narrow(self, value: Value, low: float, high: float) -> bool:
        """Whether any number is left."""
        if value.terms and 0 <= high - low < min(width(self.range(value)), 2**30):
            terms, factor = _primitive(value)
            if abs(factor) == 1:
                self.ranges[terms] = scaled((low, high), factor, -factor * value.constant)
            elif self.range(value)[0] <= low and high <= self.range(value)[1] and width(self.range(value)) < 2**31:
                least, most = sorted((end - value.constant) / factor for end in (low, high))
                if math.ceil(least) > most:
                    return False
                self.ranges[terms] = math.ceil(least), math.floor(most)
        return low <= high


def _primitive(value: Value) -> tuple[Terms, int]:
    """Its terms without their common factor, and that factor."""
    factor = math.gcd(*(weight for _, weight in value.terms))
    if min(value.terms, key=lambda term: term[0].serial)[1] < 0:
        factor = -factor
    return frozenset((symbol, weight // factor) for symbol, weight in value.terms), factor


def joined(paths: Sequence[Knowledge]) -> Knowledge:
    """What holds whichever path was taken. No code uses a word of its frame that it has not written."""
    first, others = paths[0], paths[1:]
    if not others:
        return first.copy()
    places, unwritten_below = {}, min(path.unwritten_below for path in paths)
    for place in dict.fromkeys(place for path in paths for place in path.places):
        choices = [(path, path.places[place]) for path in paths if place in path.places]
        if len(choices) == len(paths) or (isinstance(place, int) and place < unwritten_below):
            value = choices[0][1]
            places[place] = value if all(other == value for _, other in choices) else _any_of(choices)
    narrowed = [terms for terms in first.ranges if all(terms in other.ranges for other in others)]
    ranges = {terms: hull(*(path.ranges[terms] for path in paths)) for terms in narrowed}
    facts = first.facts.intersection(*(other.facts for other in others))
    flags = first.flags if all(other.flags == first.flags for other in others) else None
    return Knowledge(places, ranges, facts, flags, None, unwritten_below)


def _any_of(choices: list[tuple[Knowledge, Value]]) -> Value:
    """Terms that all share are kept, so that a pointer keeps its distance from the end of its array."""
    values = [value for _, value in choices]
    shared = Value(0, values[0].terms.intersection(*(value.terms for value in values)))
    whole = hull(*(path.range(value) for path, value in choices))
    rests = [value.minus(shared) for value in values]
    rest = hull(*(path.range(value) for (path, _), value in zip(choices, rests, strict=True)))
    if not min(width(rest), width(whole)) < 2**31:
        return unknown(ANY, *values)
    if width(whole) <= width(rest):
        shared, rests, rest = ZERO, values, whole
    # They may all differ by multiples of an element's size.
    first = rests[0].constant
    parts = [part for value in rests for part in (value.constant - first, *dict(value.terms).values())]
    stride = math.gcd(*parts, 2**16)
    multiples = unknown((-((first % stride - rest[0]) // stride), (rest[1] - first % stride) // stride), *rests)
    return shared.plus(Value(first % stride)).plus(multiples, stride)

"""What a register holds, as far as that follows from the code: a constant plus multiples of unknown numbers.

All of it is modulo 2^32. A range says that the word equals one of those integers, modulo 2^32.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

WORD = 2**32
Range = tuple[float, float]  # whole numbers, or infinite
ANY: Range = (-math.inf, math.inf)
UNSIGNED: Range = (0, WORD - 1)
SIGNED: Range = (-WORD // 2, WORD // 2 - 1)


@dataclass(eq=False)
class Symbol:
    """An unknown number."""

    range: Range = ANY
    on_stack: bool = False  # it may point into the stack
    counts_passes: bool = False  # of a loop, from 0
    origin: "Shift | None" = None
    serial: int = field(default_factory=itertools.count().__next__)  # older symbols have lower ones


Terms = frozenset[tuple[Symbol, int]]


class Value(NamedTuple):
    constant: int
    terms: Terms = frozenset()

    @staticmethod
    def of(symbol: Symbol) -> "Value":
        return Value(0, frozenset({(symbol, 1)}))

    def plus(self, other: "Value", factor: int = 1) -> "Value":
        constant = signed(self.constant + factor * other.constant)
        if not other.terms:
            return Value(constant, self.terms)
        terms = dict(self.terms)
        for symbol, weight in other.terms:
            terms[symbol] = signed(terms.get(symbol, 0) + factor * weight)
        return Value(constant, frozenset(term for term in terms.items() if term[1]))

    def minus(self, other: "Value") -> "Value":
        return self.plus(other, -1)

    def times(self, factor: int) -> "Value":
        return ZERO.plus(self, factor)

    def weight(self, symbol: Symbol) -> int:
        return dict(self.terms).get(symbol, 0)

    def given(self, symbol: Symbol, value: "Value") -> "Value":
        weight = self.weight(symbol)
        return self.plus(value.minus(Value.of(symbol)), weight) if weight else self

    def over(self, divisor: int) -> "Value | None":
        """None unless every part divides."""
        if self.constant % divisor or any(weight % divisor for _, weight in self.terms):
            return None
        return Value(self.constant // divisor, frozenset((symbol, weight // divisor) for symbol, weight in self.terms))

    @property
    def on_stack(self) -> bool:
        return any(symbol.on_stack for symbol, _ in self.terms)


class Shift(NamedTuple):
    """A value shifted right."""

    value: Value
    bits: int
    window: Range  # `UNSIGNED` or `SIGNED`
    unwrapped: bool  # the value's range lay in that window

    def of(self, within: Range) -> Range:
        low, high = read_as(within, self.window) or self.window
        return low // 2**self.bits, high // 2**self.bits


ZERO = Value(0)


def number(value: int) -> Value:
    return Value(signed(value))


def unknown(within: Range = ANY, *made_from: Value) -> Value:
    if within[0] == within[1]:
        return number(int(within[0]))
    return Value.of(Symbol(within, on_stack=any(value.on_stack for value in made_from)))


def signed(value: int) -> int:
    return (value + WORD // 2) % WORD - WORD // 2


def scaled(within: Range, factor: int, offset: float = 0) -> Range:
    ends = within[0] * factor + offset, within[1] * factor + offset
    return min(ends), max(ends)


def hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def width(within: Range) -> float:
    return within[1] - within[0]


def read_as(within: Range, window: Range) -> Range | None:
    """The same words as `UNSIGNED` or `SIGNED` numbers, unless they wrap round its ends."""
    if width(within) >= WORD:
        return None
    turns = (within[0] - window[0]) // WORD * WORD
    return (within[0] - turns, within[1] - turns) if within[1] - turns <= window[1] else None

"""What flows between cells: a constant, plus linear maps of sources that may be read some steps late."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Dense, Map, Route, Scale, Window
from ntc.ir.arrays import Floats

FLOAT32_NOISE = 1e-5  # relative; the module computes in float32 the constants that are float64 here


class Misfit(NtcError):
    """A fault that may only mean that the sample's axes were read in the wrong order."""


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    shape: tuple[int, ...]
    static: bool  # the same at every step

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def never_negative(self) -> bool:
        return False


CLOCK = Source("started", (1,), static=False)
"""Always 1. Read late, it is 0 at first, which gives a bias that sets in after the first step."""


class Tap(NamedTuple):
    source: Source
    delay: int
    maps: tuple[Map, ...]

    def through(self, linear: Map) -> "Tap | None":
        """Routes are joined, so that what is stacked and taken apart again is itself. None if nothing is left."""
        maps = self.maps
        if isinstance(linear, Route):
            if maps and isinstance(last := maps[-1], Route):
                maps, linear = maps[:-1], linear.after(last)
            if not len(linear.targets):
                return None
            if linear.is_identity:
                return self._replace(maps=maps)
        return self._replace(maps=(*maps, linear))


@dataclass(frozen=True, eq=False)
class Signal:
    terms: tuple[Tap, ...]
    offset: Floats

    @staticmethod
    def of(source: Source) -> "Signal":
        return Signal((Tap(source, 0, ()),), np.zeros(source.size))

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def static(self) -> bool:
        return all(term.source.static for term in self.terms)

    @property
    def source(self) -> Source | None:
        """The source that this is, unchanged."""
        plain = len(self.terms) == 1 and self.terms[0][1:] == (0, ()) and not self.offset.any()
        return self.terms[0].source if plain else None

    def through(self, linear: Map) -> "Signal":
        terms = tuple(extended for term in self.terms if (extended := term.through(linear)))
        return Signal(terms, linear(self.offset) if self.offset.any() else np.zeros(linear.size))

    def times(self, factors: Floats | float) -> "Signal":
        return self if np.all(factors == 1) else self.through(Scale(factors * np.ones(self.size)))

    def plus(self, other: "Signal | Floats") -> "Signal":
        if isinstance(other, Signal):
            return Signal(self.terms + other.terms, self.offset + other.offset)
        return Signal(self.terms, self.offset + other)

    def earlier(self, steps: int) -> "Signal":
        """Its value some steps ago. The offset stays as it is."""
        terms = (term if term.source.static else term._replace(delay=term.delay + steps) for term in self.terms)
        return Signal(tuple(terms), self.offset)

    def delayed(self, steps: int) -> "Signal":
        """The same, but 0 in the first steps."""
        terms = tuple(term._replace(delay=term.delay + steps) for term in self.terms)
        return Signal(terms + bias_from(steps, self.offset), np.zeros(self.size))


def bias_from(step: int, bias: Floats) -> tuple[Tap, ...]:
    return (Tap(CLOCK, step, (Dense(bias[:, None]),)),) if bias.any() else ()


@dataclass(frozen=True, eq=False)
class Maximum(Source):
    window: Window
    operand: Signal


class Drive:
    """Finds the one signal that a cell or the output receives, from what it received at each step."""

    def __init__(self, receiver: str) -> None:
        self.receiver = receiver
        self.steps = 0
        self._latest = Signal((), np.zeros(0))
        self._first_offset = np.zeros(0)
        self._late_biases: tuple[Tap, ...] = ()

    def observe(self, signal: Signal) -> None:
        """Only this may change: a source that is read n steps late joins in at step n, with its bias."""
        if self.steps == 0:
            self._first_offset = signal.offset
        else:
            joined = [term for term in signal.terms if term.delay == self.steps]
            change = signal.offset - self._latest.offset
            steady = (abs(change) <= FLOAT32_NOISE * abs(signal.offset).max()).all()
            if Counter(signal.terms) != Counter([*self._latest.terms, *joined]) or not (steady or joined):
                raise Misfit(
                    f"{self.receiver} is fed through other weights or wiring at step {self.steps} than at the step "
                    "before; ntc compiles networks that do the same at every step"
                )
            self._late_biases += () if steady else bias_from(self.steps, change)
        self._latest = signal
        self.steps += 1

    @property
    def signal(self) -> Signal:
        if any(term.delay >= self.steps - 1 for term in self._latest.terms):
            raise NtcError(
                f"{self.receiver} still depends on the first step at the last of {self.steps}: the sample is too "
                "short, or the module keeps a running value outside its cells. Give a longer sample, or use a cell "
                "without a reset for that value"
            )
        return Signal(self._latest.terms + self._late_biases, self._first_offset)

"""What flows between cells: a constant, plus linear maps of sources that may be read some steps late."""

import functools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Dense, Map, Route, Scale, digest
from ntc.ir.arrays import Floats

FLOAT32_NOISE = 1e-5  # relative; the module computes in float32 the constants that are float64 here
NOT_CAUSAL = (
    "is not causal: at step {step} it depends on step {later} of the input. ntc takes a window of a fixed length, "
    "on a sample that is over twice as long as the window looks ahead"
)
WRAPS = "is not causal: its last steps read the sample's first ones again; shift with zeros instead of rolling"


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


CLOCK = Source("started", (1,), static=False)
"""Always 1. Read late, it is 0 at first, which gives a bias that sets in after the first step."""


class Tap(NamedTuple):
    source: Source
    delay: int
    maps: tuple[Map, ...]

    def through(self, linear: Map) -> "Tap | None":
        """Routes are joined, so that what is stacked and taken apart again is itself. None if nothing is left."""
        maps = self.maps
        if isinstance(linear, Dense) and not linear.weight.any():
            return None
        if isinstance(linear, Scale) and (linear.factors == 1).all():
            return self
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

    @staticmethod
    @functools.lru_cache(256)
    def constant(number: float, size: int) -> "Signal":
        return Signal((), np.full(size, number))

    @functools.cached_property
    def content(self) -> Hashable:
        offset = self.offset
        return self.terms, (float(offset[0]), len(offset)) if (offset == offset[0]).all() else digest(offset + 0.0)

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def static(self) -> bool:
        return all(term.source.static for term in self.terms)

    @functools.cached_property
    def source(self) -> Source | None:
        """The source that this is, unchanged."""
        plain = len(self.terms) == 1 and self.terms[0][1:] == (0, ()) and not self.offset.any()
        return self.terms[0].source if plain else None

    def is_number(self, number: float) -> bool:
        return not self.terms and bool((self.offset == number).all())

    def through(self, linear: Map) -> "Signal":
        terms = tuple(extended for term in self.terms if (extended := term.through(linear)))
        return Signal(terms, linear(self.offset) if self.offset.any() else np.zeros(linear.size))

    def through_all(self, maps: Iterable[Map]) -> "Signal":
        return functools.reduce(Signal.through, maps, self)

    def times(self, factors: Floats | float) -> "Signal":
        return self if np.all(factors == 1) else self.through(Scale(factors * np.ones(self.size)))

    def plus(self, other: "Signal | Floats") -> "Signal":
        if isinstance(other, Signal):
            return Signal(self.terms + other.terms, self.offset + other.offset)
        return Signal(self.terms, self.offset + other)

    def earlier(self, steps: int) -> "Signal":
        """Its value some steps ago. The offset stays as it is."""
        if not steps:
            return self
        terms = (term if term.source.static else term._replace(delay=term.delay + steps) for term in self.terms)
        return Signal(tuple(terms), self.offset)

    def delayed(self, steps: int) -> "Signal":
        """The same, but 0 in the first steps."""
        terms = tuple(term._replace(delay=term.delay + steps) for term in self.terms)
        return Signal(terms + bias_from(steps, self.offset), np.zeros(self.size))


def bias_from(step: int, bias: Floats) -> tuple[Tap, ...]:
    return (Tap(CLOCK, step, (Dense(bias[:, None]),)),) if bias.any() else ()

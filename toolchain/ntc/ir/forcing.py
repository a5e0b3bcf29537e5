"""How data alone makes a layer's C put out what no input could. The bound on cycles finds its longest loops so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ntc.ir.arrays import Array, Ints, Signals

Data = Mapping[str, Array | int]
"""Values for a layer's arrays and constants, by their names in C. One number fills an array."""


@dataclass(frozen=True)
class Forcing:
    """Both functions get the codes that are wanted of the next step, and what each layer's readers will see in it.

    An operator may offer one only if each of its loops has a fixed length, or goes over an event list.
    """

    data: Callable[[Ints, Signals], Data] = lambda codes, signals: {}
    output: Callable[[Ints, Signals], Ints] = lambda codes, signals: codes  # what it will then put out
    follows: str | None = None  # its source, if that decides the output
    thinnest: Callable[[], Array] | None = None  # the fewest active values of that source that fill its list
    rare: Sequence[Data] = ()  # each leads to loops that most steps pass by

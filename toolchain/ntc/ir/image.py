"""The plan for a layer whose values form an image, and which the C therefore computes one row at a time."""

from dataclasses import dataclass
from typing import NamedTuple


class Shape(NamedTuple):
    """Value (channel, row, column) is number (channel * rows + row) * columns + column of its layer."""

    channels: int
    rows: int
    columns: int

    @property
    def positions(self) -> int:
        return self.rows * self.columns

    @property
    def row_size(self) -> int:
        return self.channels * self.columns

    @property
    def size(self) -> int:
        return self.channels * self.positions

    def __str__(self) -> str:
        return "x".join(map(str, self))


@dataclass(frozen=True)
class Reading:
    """How an image takes one of its sources."""

    source: str
    shape: Shape | None  # None if it takes all the source's events before its first row
    overlap: int = 0  # the rows of the source that two of its own rows both span
    takes_last_row: bool = True
    convolves: bool = False
    kept: bool = False  # the sums last until the network's input changes
    has_room: bool = False  # for all sums of a convolution of spikes, which may then last from step to step


@dataclass(frozen=True)
class Image:
    shape: Shape
    readings: tuple[Reading, ...]  # one for each set of synapses, or that of a pooling
    listed: bool = False  # its output is an event list too
    passing: bool = False
    """Its one reader asks for each row as it needs it, so its outputs are no part of the canonical state."""
    forgets: bool = False  # it is passing, and no step reads what the last one left, so it has no variables either
    kept: bool = False  # a passing layer's rows last until the network's input changes; the input looks for that

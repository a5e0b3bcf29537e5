"""What an operator supplies so that `certify` can reason about it. certificates/README.md has the mathematics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ntc.ir.arrays import Array, Floats

Side = Literal["reference", "integer"]

UNIT_ROUNDOFF = {"float32": 2.0**-24, "float64": 2.0**-53}
"""The largest relative error of one operation, in each arithmetic that the reference may have."""


class Ball(NamedTuple):
    """All values within `radius` of `centre`, in model units. No radius means 0, and saves a matrix product."""

    centre: Floats
    radius: Floats | None = None

    @staticmethod
    def between(low: Floats, high: Floats) -> "Ball":
        return Ball((low + high) / 2, (high - low) / 2)

    @property
    def ends(self) -> tuple[Floats, Floats]:
        radius = 0.0 if self.radius is None else self.radius
        return self.centre - radius, self.centre + radius


class Deviation(NamedTuple):
    """A signal of the float run, and where the other runs are as long as all spikes have agreed. None means 0.

    The integer model is within `radius` of `value + shift`, and the reference within `drift` of `value`.
    """

    value: Floats
    shift: Floats | None = None
    radius: Floats | None = None
    drift: Floats | None = None


@dataclass(frozen=True)
class Cause:
    """Why one neuron fails a test. The numbers are in model units, and absent where a hypothesis fails."""

    reason: str
    term: str  # the largest part of the error
    margin: float | None = None
    bound: float | None = None


class Trial(NamedTuple):
    """One test of every neuron in a step."""

    load: Floats  # [batch, n]: error bound over threshold margin, which passes below 1
    cause: Callable[[int, int], Cause]  # of an instance and a neuron


def hypothesis(broken: Array, reason: str, term: str) -> list[Trial]:
    """A trial that fails outright where `broken` is set, or none if it is set nowhere."""
    return [Trial(np.where(broken, np.inf, 0.0), lambda row, neuron: Cause(reason, term))] if broken.any() else []


class Envelope(ABC):
    """Follows one layer along the float run, from a cleared state."""

    output: Deviation

    @abstractmethod
    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        """Sets `output`. If this trial and all before it pass, all runs have had the same spikes."""


Decide = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""Takes the least and most spikes that each neuron may emit, and narrows them to the branch being followed."""


class Enclosure(ABC):
    """Holds every run of one layer that one side's roundings allow, from a cleared state."""

    output: Ball

    @abstractmethod
    def step(self, signals: Mapping[str, Ball], decide: Decide) -> Array:
        """Sets `output`. Returns, for each instance, whether a hypothesis may have failed."""


@dataclass(frozen=True)
class Saturation:
    """A variable that no proof keeps in its range."""

    layer: str
    variable: str
    limit: float  # in model units
    safe_steps: int  # from a cleared state, no input in range saturates it within so many


class Prover(ABC):
    """One layer beside its integer form."""

    @abstractmethod
    def envelope(self, batch: int) -> Envelope: ...

    @abstractmethod
    def enclosure(self, side: Side, batch: int) -> Enclosure: ...

    @abstractmethod
    def saturations(self) -> list[Saturation]:
        """Over all inputs in the declared range."""

    @property
    @abstractmethod
    def exact(self) -> bool:
        """Whether both sides compute it without any rounding, on all inputs, until a flag is set."""

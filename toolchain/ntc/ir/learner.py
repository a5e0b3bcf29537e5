"""What a float layer adds if it learns."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ntc.ir.arrays import Array, Floats, Ints, State
from ntc.ir.graph import Layer

FREEZE = "freeze"


@dataclass(frozen=True, eq=False)
class Activity:
    """What a layer emitted on the model's data."""

    means: Floats  # [samples, size], over the steps of each sample
    rms: float  # of the values that were not zero
    lows: Floats  # [size], over all steps
    highs: Floats
    whole: bool  # whether every value was a whole number
    labels: Array | None  # [samples]

    @property
    def peak(self) -> float:
        return float(max(self.highs.max(), -self.lows.min()))


@dataclass(frozen=True, eq=False)
class Learner(Layer):
    @property
    @abstractmethod
    def learned(self) -> tuple[str, ...]:
        """The variables that outlast a sample."""

    @property
    @abstractmethod
    def identity(self) -> Mapping[str, Array]:
        """What the user stated that gives the learned values their meaning; not formats, rates or seeds of rounding.

        Checkpoints are tied to these names and values, so they must never change between releases.
        """

    @property
    def controls(self) -> tuple[str, ...]:
        """They hold between samples too."""
        return ()

    @property
    def classes(self) -> int:
        """How many labels `learn` takes; 0 for a layer that learns as it steps."""
        return 0

    @property
    def input_range(self) -> tuple[float, float] | None:
        """The analog input to assume if it reads the network's input, and neither net.yaml nor data describes that."""
        return None

    @property
    def measures(self) -> tuple[str, ...]:
        """The layers whose activity `calibrated` needs."""
        return ()

    def calibrated(self, activity: Mapping[str, Activity]) -> Self:
        """With what net.yaml left open filled in from data."""
        return self

    def learn(self, state: State, labels: Ints) -> State:
        """The state after one label for each instance, [batch, 1]. Leaves its arguments unchanged."""
        return state

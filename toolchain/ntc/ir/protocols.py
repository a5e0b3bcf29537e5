"""What only a few operators offer. A layer that has the member is of the protocol; it need not derive from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

from ntc.ir.arrays import OUT, Floats, Signals, State
from ntc.ir.graph import Layer
from ntc.ir.program import IntLayer


@runtime_checkable
class ModelsRounding(Protocol):
    def step_with_rounding(self, state: State, signals: Signals, error: Floats, limit: float) -> State:
        """A step as float32 might take it.

        A value within `limit` of a decision, relative to its operands, moves by `error` [batch, size] such limits.
        """


@runtime_checkable
class Snaps(Protocol):
    def snapped(self, lowered: IntLayer) -> Layer:
        """The layer with parameters that quantisation keeps."""


@runtime_checkable
class KeepsSpikes(Protocol):
    @property
    def spike_variable(self) -> str:
        """What holds its spikes, in float and in integers. It need not be what it emits."""


@runtime_checkable
class ReadsRuns(Protocol):
    @property
    def alike_values(self) -> int:
        """Each run of so many values of its source is one quantity, and has one range."""


@runtime_checkable
class StartsFromData(Protocol):
    @property
    def known(self) -> Path | None:
        """A labelled data file of its own, on which the activity for `Learner.calibrated` is measured."""


@runtime_checkable
class FreezesOtherwise(Protocol):
    @property
    def frozen(self) -> Mapping[str, int]:
        """The values of its controls that keep its steps from changing what it has learned, if not `FREEZE` at 1."""


@runtime_checkable
class Refits(Protocol):
    @property
    def refitted(self) -> bool:
        """Whether the learned variables of this integer layer mean other things than those of the float one."""


def spike_variable(layer: Layer) -> str | None:
    return layer.spike_variable if isinstance(layer, KeepsSpikes) else OUT if layer.spiking else None


def is_refitted(layer: IntLayer) -> bool:
    return isinstance(layer, Refits) and layer.refitted

"""A delay line: y[t] = x[t - steps], with its own number of steps for each value, and 0 before the first."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Ints, Signals, State, describe
from ntc.ir.c_layer import Buffer, CLayer, per_neuron
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.spec import Builder, LayerSpec, Name, Numbers

STEP_TOLERANCE = 1e-5  # relative: a delay in seconds is stored in float32


def _variables(steps: Ints) -> dict[str, int]:
    """A ring of the latest inputs, and the row of it that is written next."""
    return {"row": 1, "ring": (int(steps.max()) + 1) * len(steps)}


def _step(steps: Ints, state: State, values: Array) -> State:
    ring = state["ring"].reshape(len(values), -1, len(steps)).copy()
    row, instances = state["row"].astype(np.int64), np.arange(len(values))[:, None]
    ring[instances, row] = values[:, None]
    delayed = ring[instances, (row - steps) % ring.shape[1], np.arange(len(steps))]
    return {**state, OUT: delayed, "ring": ring.reshape(len(values), -1), "row": (state["row"] + 1) % ring.shape[1]}


@dataclass(frozen=True, eq=False)
class Delay(OneSource):
    steps: Ints

    @staticmethod
    def of(name: str, source: str, steps: Array) -> "Delay":
        whole = np.rint(steps)
        if not ((steps >= 0) & (abs(steps - whole) <= STEP_TOLERANCE * whole)).all():
            raise NtcError(f"it delays by {describe(steps)} steps; each must be a whole number from 0 up")
        if (whole.max() + 1) * len(steps) > limits.DELAY_VALUES:
            raise NtcError(f"it would hold more than {limits.DELAY_VALUES:,} values; shorten it")
        return Delay(name, len(steps), source, whole.astype(np.int64))

    def initial(self, batch: int) -> State:
        return {name: np.zeros((batch, size)) for name, size in {OUT: self.size, **_variables(self.steps)}.items()}

    def step(self, state: State, signals: Signals) -> State:
        return _step(self.steps, state, signals[self.source])

    def lower(self, formats: Mapping[str, Format]) -> "IntDelay":
        return IntDelay(self.name, self.size, formats[self.source], self.source, self.steps)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        return MonotoneProver(self)

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, {describe(self.steps)} steps late"


@dataclass(frozen=True, eq=False)
class IntDelay(IntLayer):
    source: str
    steps: Ints

    @property
    def variables(self) -> dict[str, int]:
        return _variables(self.steps)

    def step(self, state: State, signals: Signals) -> State:
        return _step(self.steps, state, signals[self.source])

    @property
    def rows(self) -> int:
        """Of the ring."""
        return self.variables["ring"] // self.size

    def in_c(self) -> CLayer:
        variables = {
            "row": Buffer(np.dtype(np.int32), 1, "of the ring, to be written next"),
            "ring": Buffer(self.format.dtype, self.variables["ring"], "the latest inputs, a row for each step"),
        }
        constants = {"steps": per_neuron(self.steps, "of delay")}
        return CLayer("ops/delay.c.j2", self, constants, variables)

    def __str__(self) -> str:
        return f"{self.name}: {self.source}, {describe(self.steps)} steps late; emits {self.format}"


class DelaySpec(LayerSpec):
    types: ClassVar[tuple[str, ...]] = ("delay",)

    source: Name | None = Field(None, alias="from")
    steps: Numbers

    def build(self, builder: Builder) -> Delay:
        source, steps = self.source or builder.previous, builder.array(self.steps, "steps").ravel()
        size = builder.size_of(source, "from") if len(steps) == 1 else len(steps)
        builder.expect_source(source, size, "steps", remedy="give one number of steps, or one for each value")
        try:
            return Delay.of(self.name, source, np.broadcast_to(steps, size))
        except NtcError as error:
            raise builder.error(str(error), "steps") from None

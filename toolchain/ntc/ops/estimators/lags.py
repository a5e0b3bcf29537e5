"""A tapped delay line: y[t] = (x[t], x[t-1], ..., x[t-count+1]), and 0 before the first step.

With a count of 1 it only picks and scales channels, and goes by the name `pick`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ntc import limits
from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.c_layer import Buffer, CLayer
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer
from ntc.ops.estimators.terms import OneTermLayer, Tap, TermKeys
from ntc.ops.spec import Builder, LayerSpec, Size


def _step(state: State, values: Array) -> State:
    """The last output is all the memory that it needs."""
    return state | {OUT: np.hstack([values, state[OUT][:, : -values.shape[1]]])}


@dataclass(frozen=True, eq=False)
class Lags(OneTermLayer):
    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size))}

    def step(self, state: State, signals: Signals) -> State:
        return _step(state, self.term(signals))

    def lower(self, formats: Mapping[str, Format]) -> "IntLags":
        tap, output = self.term.in_one_step(self.name, formats)
        return IntLags(self.name, self.size, output, tap)

    def __str__(self) -> str:
        steps = self.size // self.term.count
        return f"{self.name}: {self.term}" + f" over the latest {steps} steps" * (steps > 1)


@dataclass(frozen=True, eq=False)
class IntLags(IntLayer):
    tap: Tap

    @property
    def older(self) -> int:
        """The values that it keeps from earlier steps."""
        return self.size - self.tap.count

    def step(self, state: State, signals: Signals) -> State:
        return _step(state, self.tap(signals))

    def in_c(self) -> CLayer:
        scratch = {"values": Buffer.of(self.tap.count, "this step's")}
        return CLayer("estimators/lags.c.j2", self, {"scale": self.tap.constant}, scratch=scratch)

    def __str__(self) -> str:
        return f"{self.name}: the latest {self.size} values from {self.tap.source}, newest first; emits {self.format}"


class LagsSpec(LayerSpec, TermKeys):
    types: ClassVar[tuple[str, ...]] = ("lags",)

    count: Size

    def build(self, builder: Builder) -> Lags:
        term = self.term(builder)
        if (size := self.count * term.count) > limits.LAYER_SIZE:
            raise builder.error(f"it would emit {size:,} values, past the limit of {limits.LAYER_SIZE:,}", "count")
        self.note_for_checkpoints(builder, term)
        return Lags(self.name, size, term)


class PickSpec(LayerSpec, TermKeys):
    types: ClassVar[tuple[str, ...]] = ("pick",)

    def build(self, builder: Builder) -> Lags:
        term = self.term(builder)
        self.note_for_checkpoints(builder, term)
        return Lags(self.name, term.count, term)

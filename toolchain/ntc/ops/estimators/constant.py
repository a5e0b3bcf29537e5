"""A layer that always emits 1. In a window, it gives the regressors for an offset and for a start away from rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from ntc.ir.arrays import OUT, Signals, State
from ntc.ir.c_layer import CLayer
from ntc.ir.formats import Format
from ntc.ir.graph import Layer
from ntc.ir.program import IntLayer
from ntc.ops.spec import Builder, LayerSpec


@dataclass(frozen=True, eq=False)
class One(Layer):
    @property
    def sources(self) -> tuple[str, ...]:
        return ()

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, 1))}

    def step(self, state: State, signals: Signals) -> State:
        return {OUT: np.ones_like(state[OUT])}

    def lower(self, formats: Mapping[str, Format]) -> "IntOne":
        return IntOne(self.name, 1, Format("analog", 0, 1, Fraction(1)))

    def __str__(self) -> str:
        return f"{self.name}: always 1"


@dataclass(frozen=True, eq=False)
class IntOne(IntLayer):
    def step(self, state: State, signals: Signals) -> State:
        return state | {OUT: np.ones_like(state[OUT])}

    def in_c(self) -> CLayer:
        return CLayer("estimators/constant.c.j2", self, {})

    def __str__(self) -> str:
        return f"{self.name}: always 1"


class ConstantSpec(LayerSpec):
    types: ClassVar[tuple[str, ...]] = ("constant",)

    def build(self, builder: Builder) -> One:
        return One(self.name, 1)

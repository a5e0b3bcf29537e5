"""Identification in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Signals, State, zero_state
from ntc.ir.formats import Format
from ntc.ir.learner import FREEZE, Learner
from ntc.ir.program import IntLayer
from ntc.ops.estimators.terms import OneTermLayer
from ntc.ops.identify.algorithm import LAW, RECENT, advance, is_determined
from ntc.ops.identify.integer import IntIdentify


@dataclass(frozen=True, eq=False)
class Identify(OneTermLayer, Learner):
    """Reads u and I. Emits a, b and offset of du/dt = -a (u - offset) + b I, and whether the data determines them."""

    dt: float
    memory: float  # in steps

    @property
    def learned(self) -> tuple[str, ...]:
        return tuple(LAW.variables)

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def identity(self) -> Mapping[str, Array]:
        return {"dt": np.array(self.dt), "term": np.array([self.term.first, self.term.scale])}

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, FREEZE: 1, "started": 1, **LAW.variables, **RECENT.variables}
        return zero_state(batch, sizes)

    def step(self, state: State, signals: Signals) -> State:
        after, laws = advance(state, self.term(signals).tolist(), 1 / self.memory)
        outputs = [(law.a / self.dt, law.b / self.dt, law.offset, is_determined(law)) for law in laws]
        return after | {OUT: np.array(outputs)}

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return IntIdentify.of(self.name, self.term, self.dt, self.memory, formats)

    def __str__(self) -> str:
        return f"{self.name}: a first-order plant from {self.term}, sampled every {self.dt:g}"

"""An exponential window, and the derivative that it gives without differencing the noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, ClassVar, Literal, get_args

import numpy as np

from ntc.ir.arrays import OUT, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer
from ntc.ops.estimators.averages import SMOOTH, SMOOTH_BITS, smooth
from ntc.ops.estimators.terms import OneTermLayer, Tap, TermKeys, mantissas, unit_for
from ntc.ops.fixed import INT32_MAX, round_shift
from ntc.ops.spec import ANY_CASE, Builder, LayerSpec, Positive

Emit = Literal["average", "derivative", "continuous_derivative"]
STEPS_MAX = 10**6  # in the window's time constant: its rate then keeps 11 bits


@dataclass(frozen=True, eq=False)
class Smooth(OneTermLayer):
    """A <- A + (1 - exp(-rate dt)) (x - A), from A = 0. It emits one of:

    average                A
    derivative             (A[t] - A[t-1]) / dt
    continuous_derivative  rate (x - A[t]), which is lower by about rate dt / 2
    """

    rate: float
    dt: float
    emit: Emit

    @property
    def share(self) -> float:
        """Of the newest sample in the average."""
        return -math.expm1(-self.rate * self.dt)

    @property
    def gain(self) -> float:
        """Either derivative is this times x - A[t-1]."""
        return self.share / self.dt if self.emit == "derivative" else self.rate * math.exp(-self.rate * self.dt)

    def initial(self, batch: int) -> State:
        return dict.fromkeys((OUT, "average"), np.zeros((batch, self.size)))

    def step(self, state: State, signals: Signals) -> State:
        sample = self.term(signals)
        gap = sample - state["average"]
        average = state["average"] + self.share * gap
        # Rounding would stop it short, and a regression would magnify the derivative that is left.
        average = np.where(average == state["average"], sample, average)
        return {OUT: average if self.emit == "average" else self.gain * gap, "average": average}

    def lower(self, formats: Mapping[str, Format]) -> "IntSmooth":
        tap, output = self.term.in_one_step(self.name, formats)
        rate = min(round(math.ldexp(self.share, SMOOTH_BITS)), INT32_MAX)
        if self.emit == "average":
            return IntSmooth(self.name, self.size, output, tap, rate, None)
        gap = output.high - output.low
        coarser = unit_for(gap * self.gain)
        (gain,), shift = mantissas(np.array([math.ldexp(self.gain, -coarser)]))
        peak = int(round_shift(gap * gain, shift))
        output = Format("analog", -peak, peak, output.step * Fraction(2) ** coarser)
        return IntSmooth(self.name, self.size, output, tap, rate, (int(gain), shift))

    def __str__(self) -> str:
        return f"{self.name}: {self.emit.replace('_', ' ')} of {self.term}, in a window of rate {self.rate:g}"


@dataclass(frozen=True, eq=False)
class IntSmooth(IntLayer):
    """The average never passes a sample, so it stays within the source's range."""

    tap: Tap
    rate: int
    gain: tuple[int, int] | None  # a mantissa and a shift; None if it emits the average

    @property
    def variables(self) -> dict[str, int]:
        return {"average": self.size, "carry": self.size}

    def step(self, state: State, signals: Signals) -> State:
        sample = self.tap(signals)
        average, carry = smooth(state["average"], state["carry"], sample, self.rate)
        output = round_shift((sample - state["average"]) * self.gain[0], self.gain[1]) if self.gain else average
        return state | {OUT: output, "average": average, "carry": carry}

    def in_c(self) -> CLayer:
        constants = {
            "scale": self.tap.constant,
            "rate": Constant.of(self.rate, "the newest sample's share, in Q31"),
        }
        if self.gain:
            constants["gain"] = Constant.of(self.gain[0], "from sample - average to the derivative")
        meanings = {"average": "over the window", "carry": "what rounding dropped from the average, in Q31"}
        return CLayer(
            "estimators/smooth_layer.c.j2",
            self,
            constants,
            {name: Buffer.of(self.size, meaning) for name, meaning in meanings.items()},
            scratch={"values": Buffer.of(self.size, "this step's samples")},
            kernels=(SMOOTH,),
        )

    def __str__(self) -> str:
        what = "derivative" if self.gain else "average"
        return f"{self.name}: {what} of {self.tap.source} in an exponential window; emits {self.format}"


class SmoothSpec(LayerSpec, TermKeys):
    types: ClassVar[tuple[str, ...]] = ("smooth",)

    rate: Positive
    dt: Positive = 1.0
    emit: Annotated[Emit, ANY_CASE] = "average"

    def build(self, builder: Builder) -> Smooth:
        term, steps = self.term(builder), 1 / self.rate / self.dt
        if not 0.1 <= steps <= STEPS_MAX:
            message = f"the window lasts 1 / (rate * dt) = {steps:.3g} steps, outside 0.1..{STEPS_MAX:,}"
            raise builder.error(f"{message}; give `rate` and `dt` in one unit of time", "rate")
        self.note_for_checkpoints(builder, term, rate=self.rate, dt=self.dt, emit=get_args(Emit).index(self.emit))
        return Smooth(self.name, term.count, term, self.rate, self.dt, self.emit)

"""The network's input: clamps each value to the declared range and turns the non-zero ones into events."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from ntc.ir.arrays import EXTERNAL, FLAGS, OUT, Signals, State
from ntc.ir.c_layer import CLayer, per_neuron
from ntc.ir.forcing import Forcing
from ntc.ir.formats import Format, Kind
from ntc.ir.graph import Layer
from ntc.ir.program import Flag, IntLayer
from ntc.ir.proof import Prover
from ntc.ops.input_proof import InputProver

COUNT_MAX = 32_766  # a count travels as the 16-bit value of an event
OWN_STEP_MAX = 2**31 - 2  # the largest code of a value that has its own step
GROUP = 32  # bytes that the C tests for zero at once


@dataclass(frozen=True, eq=False)
class Input(Layer):
    kind: Kind = "binary"
    low: float = 0  # the declared range, in model units; it holds 0
    high: float = 1
    bits: int = 16  # of an analog value
    ranges: tuple[tuple[float, float], ...] = ()  # one for each value, which then has 32 bits and its own step
    run: int = 1  # so many of those in a row are one quantity, with one range

    @property
    def sources(self) -> tuple[str, ...]:
        return ()

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size))}

    def step(self, state: State, signals: Signals) -> State:
        return {OUT: np.asarray(signals[EXTERNAL], np.float64)}

    def lower(self, formats: Mapping[str, Format]) -> "IntInput":
        if self.ranges:
            each = tuple(value for ends in self.ranges[:: self.run] for value in [_own_format(*ends)] * self.run)
            whole = Format("analog", min(value.low for value in each), max(value.high for value in each), each=each)
            return IntInput(self.name, self.size, whole, self.run)
        step = self._analog_step() if self.kind == "analog" else Fraction(1)
        low, high = math.floor(Fraction(self.low) / step), math.ceil(Fraction(self.high) / step)
        return IntInput(self.name, self.size, Format(self.kind, low, high, step))

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        return InputProver(lowered.format, self.size)

    def with_weight_bits(self, bits: int) -> "Input":
        return replace(self, bits=24 if bits == 32 else 16)

    def _analog_step(self) -> Fraction:
        """1/k or k for a whole k: firmware needs no fraction to convert, and whole numbers stay exact."""
        finest = Fraction(max(self.high, -self.low)) / (2 ** (self.bits - 1) - 2)
        return Fraction(1, math.floor(1 / finest)) if finest <= 1 else Fraction(math.ceil(finest))

    def __str__(self) -> str:
        return f"{self.name}: {self.size} {self.kind} inputs in {self.low:g}..{self.high:g}"


def _own_format(low: float, high: float) -> Format:
    step = Fraction(2) ** math.frexp(max(high, -low) / OWN_STEP_MAX)[1]
    return Format("analog", math.floor(Fraction(low) / step), math.ceil(Fraction(high) / step), step)


@dataclass(frozen=True, eq=False)
class IntInput(IntLayer):
    run: int = field(default=1, compare=False)  # of values that have one format

    def step(self, state: State, signals: Signals) -> State:
        codes = signals[EXTERNAL]
        clamped = np.clip(codes, *self.format.ends)
        outside = (clamped != codes).any(axis=1, keepdims=True)
        return {FLAGS: state[FLAGS] | outside * Flag.INPUT_RANGE.value, OUT: clamped}

    def in_c(self) -> CLayer:
        if self.format.kind == "binary":
            return CLayer("ops/input_bits.c.j2", forcing=Forcing())
        grouped = self.format.dtype.itemsize == 1 and self.size >= 2 * GROUP
        return CLayer(
            "ops/input_values.c.j2",
            self.size // GROUP * GROUP * grouped,  # the inputs that are tested in groups
            constants={
                "low": per_neuron(self.format.ends[0], "the lowest input", self.run),
                "high": per_neuron(self.format.ends[1], "the highest input", self.run),
            },
            forcing=Forcing(),
        )

    def __str__(self) -> str:
        return f"{self.name}: {self.size} inputs, {self.format}"

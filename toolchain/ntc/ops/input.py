"""The network's input: clamps each value to the declared range and turns the non-zero ones into events."""

import decimal
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from ntc.ir.arrays import EXTERNAL, FLAGS, OUT, Array, Signals, State
from ntc.ir.c_layer import WORD_BITS, CLayer, per_neuron
from ntc.ir.formats import Format, Kind
from ntc.ir.graph import Layer
from ntc.ir.program import Flag, IntLayer
from ntc.ir.proof import Prover
from ntc.ops.input_proof import InputProver

COUNT_MAX = 32_766  # a count travels as the 16-bit value of an event
INTEGER_MAX = 2**26  # twice a 24-bit converter's range, with room to spare
INPUT_HEADROOM = 2
FINE_BITS = 31  # of an analog input that 16 bits would not serve; the difference of two codes still fits 32
GROUP = 32  # bytes that the C tests for zero at once


@dataclass(frozen=True, eq=False)
class Input(Layer):
    kind: Kind = "binary"
    low: float = 0  # the declared range, in model units; it holds 0
    high: float = 1
    bits: int = 16  # of an analog value
    ranges: tuple[tuple[float, float], ...] = ()  # one for each value, within `low` and `high`; it need not hold 0
    run: int = 1  # so many of those in a row are one quantity, with one range
    own_steps: bool = False  # whether each of those ranges sets a step, or all share one
    keeps_ties: bool = True  # whether a reader can compute exactly, which takes a step that is a power of two

    @property
    def sources(self) -> tuple[str, ...]:
        return ()

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size))}

    def step(self, state: State, signals: Signals) -> State:
        return {OUT: np.asarray(signals[EXTERNAL], np.float64)}

    @property
    def code_step(self) -> Fraction:
        """What one code stands for, where all values share it."""
        return self._step_for(self.low, self.high)

    def lower(self, formats: Mapping[str, Format]) -> "IntInput":
        if not self.ranges:
            return IntInput(self.name, self.size, self._format(self.low, self.high))
        each = tuple(value for ends in self.ranges[:: self.run] for value in [self._format(*ends)] * self.run)
        low, high = min(0, *(value.low for value in each)), max(0, *(value.high for value in each))
        return IntInput(self.name, self.size, Format(self.kind, low, high, each=each), self.run)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        return InputProver(lowered.format, self.size)

    def with_weight_bits(self, bits: int) -> "Input":
        return self if self.bits >= FINE_BITS else replace(self, bits=24 if bits == 32 else 16)

    def _format(self, low: float, high: float) -> Format:
        step = self._step_for(low, high) if self.own_steps else self.code_step
        return Format(self.kind, math.floor(Fraction(low) / step), math.ceil(Fraction(high) / step), step)

    def _step_for(self, low: float, high: float) -> Fraction:
        """Whole numbers and values such as 1/16 stay exact."""
        if self.kind != "analog":
            return Fraction(1)
        finest = max(high, -low) / (2 ** (self.bits - 1) - 2)
        step = Fraction(2) ** math.ceil(math.log2(finest))
        # A power of two can waste half of the codes, and 8/8 to 8/15 of one a ninth at most.
        return step if self.keeps_ties or step > Fraction(1, 256) else step * 8 / math.floor(8 * step / finest)

    def __str__(self) -> str:
        return f"{self.name}: {self.size} {self.kind} inputs in {self.low:g}..{self.high:g}"


@dataclass(frozen=True)
class PackedInput:
    words: int  # that are full
    rest: int  # bits in the word after them

    @property
    def first_of_rest(self) -> int:
        return self.words * WORD_BITS

    @property
    def rest_mask(self) -> int:
        return (1 << self.rest) - 1


@dataclass(frozen=True)
class GroupedInput:
    grouped: int  # the inputs that are tested in groups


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
            return CLayer("ops/input_bits.c.j2", PackedInput(*divmod(self.size, WORD_BITS)))
        grouped = self.format.dtype.itemsize == 1 and self.size >= 2 * GROUP and self.format.holds_zero
        return CLayer(
            "ops/input_values.c.j2",
            GroupedInput(self.size // GROUP * GROUP * grouped),
            constants={
                "low": per_neuron(self.format.ends[0], "the lowest input", self.run),
                "high": per_neuron(self.format.ends[1], "the highest input", self.run),
            },
        )

    def __str__(self) -> str:
        return f"{self.name}: {self.size} inputs, {self.format}"


def measured_range(values: Array) -> tuple[float, float]:
    low, high = (_rounded_outward(INPUT_HEADROOM * float(end)) for end in (values.min(), values.max()))
    return low, high


def _rounded_outward(value: float) -> float:
    return float(decimal.Context(prec=3, rounding=decimal.ROUND_UP).create_decimal(f"{value:.7g}"))

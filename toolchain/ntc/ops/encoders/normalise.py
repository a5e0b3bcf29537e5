"""y = (x - mean) / std"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar

import numpy as np

from ntc.ir.arrays import OUT, Floats, Ints, Signals, State
from ntc.ir.c_layer import CLayer, Constant
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.encoders.base import Encoder, EncoderSpec, Stream
from ntc.ops.fixed import round_shift
from ntc.ops.monotone_proof import MonotoneProver
from ntc.ops.spec import Builder, Numbers

PRODUCT_BITS = 60
ROUNDINGS = 8  # of the reference: it stores x, mean and std, subtracts, and divides


@dataclass(frozen=True, eq=False)
class Normalise(Encoder):
    mean: Floats
    std: Floats
    bits: int  # of its output, unless that would lose some of the source's
    tolerance: float = 0  # an output step that serves its readers, even if it loses some of the source's bits
    reference_mean: Floats | float = 0  # what the framework subtracts, if ntc has moved `mean` since
    added: bool = False  # by ntc, to a model that has no such layer

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size))}

    def step(self, state: State, signals: Signals) -> State:
        return {OUT: (signals[self.source] - self.mean) / self.std}

    def lower(self, formats: Mapping[str, Format]) -> "IntNormalise":
        source = formats[self.source]
        unit, subtracted = source.steps, np.maximum(abs(self.mean), np.abs(self.reference_mean))
        peak = float(((abs(source.ends).max(axis=0) * unit + subtracted) / self.std).max())
        ends = [(end * unit - self.mean) / self.std for end in source.ends]
        reach = max(float(abs(end).max()) for end in ends)
        coarsest = max(float((unit / self.std).min()), self.tolerance)
        bits = self.bits if reach / (2 ** (self.bits - 1) - 4) <= coarsest else 30
        exponent = math.ceil(math.log2(reach / (2 ** (bits - 1) - 4)))
        shift = PRODUCT_BITS - max(math.ceil(math.log2(peak)) - exponent, 0)
        scales, offsets = (
            np.rint(np.ldexp(v / self.std, shift - exponent)).astype(np.int64) for v in (unit, -self.mean)
        )
        low, high = (round_shift(end * scales + offsets, shift) for end in source.ends)
        output = Format("analog", min(int(low.min()), 0), max(int(high.max()), 1), Fraction(2) ** exponent)
        return IntNormalise(self.name, self.size, output, self.source, scales, offsets, shift, peak)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        assert isinstance(lowered, IntNormalise)
        # Each of up to 2^31 codes meets a scale that is rounded by half a unit.
        rounding = float(lowered.format.step) * (0.5 + 2.0 ** (31 - lowered.shift)) + lowered.peak * 2.0**-48
        return MonotoneProver(self, rounding, absolute=ROUNDINGS * roundoff * lowered.peak)

    def __str__(self) -> str:
        return f"{self.name}: {self.size} values from {self.source}, normalised"


@dataclass(frozen=True, eq=False)
class IntNormalise(IntLayer):
    source: str
    scales: Ints
    offsets: Ints
    shift: int
    peak: float = field(compare=False)  # of (|x| + |mean|) / std

    def step(self, state: State, signals: Signals) -> State:
        return {**state, OUT: round_shift(signals[self.source] * self.scales + self.offsets, self.shift)}

    def in_c(self) -> CLayer:
        constants = {
            "scale": Constant(self.scales, f"1 / std, with {self.shift} more bits"),
            "offset": Constant(self.offsets, "-mean / std, likewise"),
        }
        return CLayer("ops/normalise.c.j2", self, constants)

    def __str__(self) -> str:
        return f"{self.name}: {self.size} values from {self.source}, normalised; emits {self.format}"


class NormaliseSpec(EncoderSpec):
    kind: ClassVar[str] = "normalise"

    mean: Numbers = 0.0
    std: Numbers = 1.0

    def build(self, builder: Builder, name: str, source: Stream) -> Normalise:
        mean, std = self.each(builder, "mean", source.size, positive=False), self.each(builder, "std", source.size)
        return Normalise(name, source.size, source.name, mean, std, 30 if builder.weight_bits == 32 else 16)

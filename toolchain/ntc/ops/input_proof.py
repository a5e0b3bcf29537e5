"""The input's part in a certificate: its rounding, and the hypothesis that it lies in its declared range."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import EXTERNAL, Array, Floats
from ntc.ir.formats import Format
from ntc.ir.proof import Ball, Decide, Deviation, Enclosure, Envelope, Prover, Saturation, Side, Trial, hypothesis


@dataclass(frozen=True)
class InputProver(Prover):
    format: Format
    size: int

    def envelope(self, batch: int) -> Envelope:
        return _InputEnvelope(self.format, Deviation(np.zeros((batch, self.size))))

    def enclosure(self, side: Side, batch: int) -> Enclosure:
        return _InputEnclosure(self.format, side, Ball(np.zeros((batch, self.size))))

    def saturations(self) -> list[Saturation]:
        return []

    @property
    def exact(self) -> bool:
        return self.format.kind != "analog"


def _read(inputs: Array, form: Format) -> tuple[Floats, Floats, Array]:
    """The values that the reference gets, those that the integer model gets, and which of them are not allowed."""
    values = np.asarray(inputs, np.float64)
    if form.kind == "analog":
        return values, form.decode(form.encode(values)), form.excludes(values)
    outside = (inputs < form.low) | (inputs > form.high)
    return values, values, outside | (values != np.rint(values)) if inputs.dtype.kind == "f" else outside


@dataclass
class _InputEnvelope(Envelope):
    format: Format
    output: Deviation

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        values, rounded, forbidden = _read(signals[EXTERNAL].value, self.format)
        self.output = Deviation(values, None if rounded is values else rounded - values)
        return hypothesis(forbidden, "the input is not of its declared `kind` and `range`", "input range")


@dataclass
class _InputEnclosure(Enclosure):
    format: Format
    side: Side
    output: Ball

    def step(self, signals: Mapping[str, Ball], decide: Decide) -> Array:
        values, rounded, forbidden = _read(signals[EXTERNAL].centre, self.format)
        self.output = Ball(rounded if self.side == "integer" else values)
        return np.asarray(forbidden.any(axis=1))

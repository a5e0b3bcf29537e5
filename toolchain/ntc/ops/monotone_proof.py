"""Certificates for a layer with one source, whose output never falls as that rises: it maps ends to ends."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats
from ntc.ir.graph import Layer
from ntc.ir.proof import Ball, Decide, Deviation, Enclosure, Envelope, Prover, Saturation, Side, Trial

OWN_ROUNDOFF = 2.0**-36  # relative: the float64 that evaluates a sum of up to 65,535 terms here


@dataclass(frozen=True, eq=False)
class MonotoneProver(Prover):
    layer: Layer
    rounding: float = 0  # the most that the integer layer adds, in model units
    roundoff: float = 0  # the most that the reference adds, relative to the layer's output on magnitudes
    absolute: float = 0  # or in model units

    def envelope(self, batch: int) -> Envelope:
        return _Envelope(self, batch)

    def enclosure(self, side: Side, batch: int) -> Enclosure:
        return _Enclosure(self, side, batch)

    def saturations(self) -> list[Saturation]:
        return []

    @property
    def exact(self) -> bool:
        return not (self.rounding or self.roundoff or self.absolute)


class _Run:
    """A copy of the layer, on values of its own."""

    def __init__(self, layer: Layer, batch: int) -> None:
        self._layer, self._state = layer, layer.initial(batch)

    def step(self, values: Floats) -> Floats:
        self._state = self._layer.step(self._state, {self._layer.sources[0]: values})
        return self._state[OUT]


class _Enclosure(Enclosure):
    def __init__(self, prover: MonotoneProver, side: Side, batch: int) -> None:
        self._source = prover.layer.sources[0]
        self._low, self._high, self._size = (_Run(prover.layer, batch) for _ in range(3))
        self._absolute = prover.rounding if side == "integer" else prover.absolute
        self._relative = prover.roundoff * (side == "reference") + OWN_ROUNDOFF * (not prover.exact)
        self.output = Ball(np.zeros((batch, prover.layer.size)))

    def follow(self, ball: Ball) -> Ball:
        low, high = ball.ends
        noise = self._absolute + self._relative * abs(self._size.step(np.maximum(high, -low))) if self._relative else 0
        low, high = self._low.step(low) - noise, self._high.step(high) + noise
        self.output = Ball(low) if np.array_equal(low, high) else Ball.between(low, high)
        return self.output

    def step(self, signals: Mapping[str, Ball], decide: Decide) -> Array:
        return np.zeros(len(self.follow(signals[self._source]).centre), bool)


class _Envelope(Envelope):
    def __init__(self, prover: MonotoneProver, batch: int) -> None:
        self._source, self._float = prover.layer.sources[0], _Run(prover.layer, batch)
        self._integer, self._reference = _Enclosure(prover, "integer", batch), _Enclosure(prover, "reference", batch)
        self.output = Deviation(np.zeros((batch, prover.layer.size)))

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        source = signals[self._source]
        value = self._float.step(source.value)
        centre = source.value if source.shift is None else source.value + source.shift
        integer = self._integer.follow(Ball(centre, source.radius))
        low, high = self._reference.follow(Ball(source.value, source.drift)).ends
        shift, drift = integer.centre - value, np.maximum(high - value, value - low)
        self.output = Deviation(value, shift if shift.any() else None, integer.radius, drift if drift.any() else None)
        return []

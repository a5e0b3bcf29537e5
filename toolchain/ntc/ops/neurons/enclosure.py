"""A layer of neurons on intervals, where a spike is present, absent or unknown."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Ball, Decide, Enclosure
from ntc.ops.neurons.arithmetic import MAGNITUDE_MAX, OWN_ROUNDOFF, IntegerArithmetic, ReferenceArithmetic


class Range(NamedTuple):
    low: Floats
    high: Floats

    @property
    def size(self) -> Floats:
        return np.maximum(self.high, -self.low)

    def plus(self, offset: Floats, radius: Floats | float = 0.0) -> "Range":
        return Range(self.low + offset - radius, self.high + offset + radius)

    def within(self, low: Floats | float, high: Floats | float) -> "Range":
        """The part between these. If there is none, it is the nearest end."""
        return Range(np.clip(low, self.low, self.high), np.clip(high, self.low, self.high))


Case = tuple[Array, Range]
"""A branch of the step: the neurons that may take it, and the values that it then gives."""


class ThreeValued(Enclosure):
    def __init__(self, arithmetic: ReferenceArithmetic | IntegerArithmetic, batch: int) -> None:
        self._arithmetic, self._p = arithmetic, arithmetic.model
        self._zeros = np.zeros((batch, len(self._p.bias)))
        self._i, self._v = Range(self._zeros, self._zeros), self._constant(self._p.v_start)
        # Where the stored membrane is the one that was last compared, its outcome is `_spikes` again.
        self._spikes, self._unchanged = Range(self._zeros, self._zeros), self._zeros > 0
        self.output = Ball(self._zeros)

    def step(self, signals: Mapping[str, Ball], decide: Decide) -> Array:
        p = self._p
        self._void = np.zeros(len(self._zeros), bool)
        total = sum((group.current(signals[group.source].centre) for group in p.synapses), p.bias)
        noise = self._arithmetic.noise(signals, total, None if p.synapse_decay is None else self._i.size, self._v.size)
        i = Range(self._zeros, self._zeros).plus(p.gain * total, noise.current)
        if p.synapse_decay is not None:
            i = Range(p.synapse_decay * self._i.low + i.low, p.synapse_decay * self._i.high + i.high)
            self._i = self._limited("i", i)

        def integrate(v: Range) -> Range:
            return Range(p.decay * v.low + i.low, p.decay * v.high + i.high).plus(p.leak, noise.membrane)

        if p.firing and p.firing.late:
            late = self._late(decide)
            quiet, fired = self._split(self._v, noise.membrane)
            if p.firing.reset == "zero_deferred":
                undone = integrate(self._constant(p.v_reset))
            elif p.firing.reset == "zero_next":
                undone = self._constant(p.v_reset).plus(self._zeros, noise.membrane)
            else:
                undone = integrate(fired).plus(-p.threshold)
            v = self._fire([(late.low == 0, integrate(quiet)), (late.high > 0, undone)], noise.membrane, decide)
            if p.floor is None:
                same = (late.low == late.high) & (late.low == self._spikes.low) & (late.low == self._spikes.high)
                self._unchanged = same | (p.firing.reset != "subtract_guarded")
        elif p.firing:
            v = self._fire([(self._zeros == 0, integrate(self._v))], noise.membrane, decide)
        else:
            v = integrate(self._v)

        if p.floor is not None:
            v = Range(np.maximum(v.low, p.floor), np.maximum(v.high, p.floor))
            if isinstance(self._arithmetic, ReferenceArithmetic):
                v = v.plus(self._zeros, noise.membrane)
        self._v = self._limited("v", v)
        # Halving a membrane's ends rounds, so they first move outward.
        low, high = self._spikes if p.emit == "spikes" else self._v.plus(self._zeros, OWN_ROUNDOFF * self._v.size)
        self.output = Ball(low) if np.array_equal(low, high) else Ball.between(low, high)
        return self._void

    def _constant(self, values: Floats) -> Range:
        return Range(self._zeros, self._zeros).plus(values, self._arithmetic.stored(values))

    def _split(self, v: Range, slack: Floats) -> tuple[Range, Range]:
        """The part that does not fire, and the part that does."""
        boundary = self._arithmetic.first_firing
        return v.within(-np.inf, boundary + slack), v.within(boundary - slack, np.inf)

    def _late(self, decide: Decide) -> Range:
        compared = self._arithmetic.spikes(*self._v)
        # A known outcome is hidden from `decide`, which has had its say on it.
        low, high = decide(compared[0] * ~self._unchanged, compared[1] * ~self._unchanged)
        return Range(
            np.where(self._unchanged, self._spikes.low, low), np.where(self._unchanged, self._spikes.high, high)
        )

    def _fire(self, cases: list[Case], slack: Floats, decide: Decide) -> Range:
        """Sets the spikes and returns the membrane after its reset. A second case is that of a late reset."""
        p = self._p
        assert p.firing is not None
        least, most = self._spikes = Range(*decide(*self._arithmetic.spikes(*_hull(cases))))
        if isinstance(self._arithmetic, IntegerArithmetic) and "spikes" in self._arithmetic.lowered.bounds.saturating:
            self._void |= (most > self._arithmetic.lowered.parameters.max_spikes).any(axis=1)

        outcomes = []
        for late, (taken, u) in enumerate(cases):
            quiet, fired = self._split(u, slack)
            if p.firing.reset == "zero":
                fired = self._constant(p.v_reset)
            elif p.firing.reset == "subtract" and p.firing.multi_spike:
                left = Range(fired.low - most * p.threshold, fired.high - np.maximum(least, 1) * p.threshold)
                fired = left.within(-slack, p.threshold + slack)
            elif p.firing.reset in ("subtract", "subtract_guarded"):
                quiet, fired = quiet.plus(late * p.threshold), fired.plus((late - 1) * p.threshold)
            outcomes += [(taken & (least == 0), quiet), (taken & (most > 0), fired)]
        return _hull(outcomes)

    def _limited(self, name: str, values: Range) -> Range:
        """Voids the instances in which the variable may saturate or overflow."""
        if isinstance(self._arithmetic, ReferenceArithmetic):
            self._void |= ~(values.size < MAGNITUDE_MAX).all(axis=1) | (not self._arithmetic.applies)
            return values
        lowered, q = self._arithmetic.lowered, self._arithmetic.step
        if name in lowered.bounds.saturating:
            self._void |= ~(values.size <= lowered.parameters.span * q).all(axis=1)
        proved = lowered.bounds.variables[name]
        return Range(*(np.clip(end, proved.low * q, proved.high * q) for end in values))


def _hull(cases: list[Case]) -> Range:
    """Every neuron may take at least one of the cases."""
    low, high = np.array(np.inf), np.array(-np.inf)
    for taken, values in cases:
        low = np.minimum(low, np.where(taken, values.low, np.inf))
        high = np.maximum(high, np.where(taken, values.high, -np.inf))
    return Range(low, high)

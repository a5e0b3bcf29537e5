"""Neurons in float."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Floats, Signals, State, describe
from ntc.ir.formats import Format
from ntc.ir.graph import Layer
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ops.input import COUNT_MAX
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.parameters import Parameters
from ntc.ops.neurons.proof import NeuronsProver
from ntc.ops.neurons.quantise import PROVED_GAIN_MAX, quantise
from ntc.ops.neurons.snap import snap

SPAN_HEADROOM = 32  # leaves 25 of the state's 30 bits for the observed range, as many as float32 has
SPIKE_HEADROOM = 4


@dataclass(frozen=True, eq=False)
class Neurons(Layer, Parameters):
    """One step, in this order:

    x = gain * (bias + sum of synaptic currents)
    i = synapse_decay * i + x          (i = x without a synapse state)
    u = decay * v + i + leak
    fire and reset as `Firing` says    (v = u without a threshold)
    v = max(v, floor)
    """

    def __post_init__(self) -> None:
        for what, decay in (("decay", self.decay), ("synapse decay", self.synapse_decay)):
            if decay is not None and not ((decay >= 0) & (decay <= 1)).all():
                raise NtcError(
                    f"layer {self.name!r}: its {what} per step is {describe(decay)}, outside 0..1; "
                    "check the framework and the step `dt`"
                )
        if self.firing and self.firing.multi_spike:
            if self.firing.late:
                raise NtcError(
                    f"layer {self.name!r}: reset {self.firing.reset} undoes one spike a step; "
                    "add `multi_spike: false`, or choose subtract or zero"
                )
            if (self.threshold <= 0).any():
                raise NtcError(f"layer {self.name!r}: multi-spike neurons need thresholds above 0")

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(synapses.source for synapses in self.synapses)

    @property
    def spiking(self) -> bool:
        return self.emit == "spikes"

    def initial(self, batch: int) -> State:
        zeros = np.zeros((batch, self.size))
        state: State = {OUT: zeros, "v": zeros + self.v_start}
        return state if self.synapse_decay is None else {**state, "i": zeros}

    def step(self, state: State, signals: Signals) -> State:
        i, u, late = self.integrate(state, self.synaptic_sum(signals))
        return self.reset(i, u, late, self.spikes(u))

    def step_with_rounding(self, state: State, signals: Signals, error: Floats, limit: float) -> State:
        i, u, late = self.integrate(state, self.synaptic_sum(signals))
        if self.firing:
            nearest = self.threshold
            if self.firing.multi_spike:
                nearest = np.maximum(np.rint(u / self.threshold), 1) * self.threshold
            doubt = limit * (abs(nearest) + abs(i) + abs(state["v"]))
            u = np.where(abs(u - nearest) <= doubt, u + error * doubt, u)
        return self.reset(i, u, late, self.spikes(u))

    def synaptic_sum(self, signals: Signals) -> Floats:
        return sum((s.current(signals[s.source]) for s in self.synapses), self.bias)

    def spikes(self, u: Floats) -> Floats:
        """Without a threshold there are none, and the value is not used."""
        if not self.firing:
            return u
        spikes = self._fires(u) * 1.0
        return np.where(spikes > 0, np.floor(u / self.threshold), 0.0) if self.firing.multi_spike else spikes

    def after_spikes(self, u: Floats, late: Array | float, spikes: Floats) -> Floats:
        """The membrane after its reset and before the floor."""
        if self.firing and self.firing.reset == "zero":
            return np.where(spikes > 0, self.v_reset, u)
        if self.firing and self.firing.reset in ("subtract", "subtract_guarded"):
            return u - (spikes - late) * self.threshold
        return u

    def reset(self, i: Floats, u: Floats, late: Array | float, spikes: Floats) -> State:
        v = self.after_spikes(u, late, spikes)
        if self.floor is not None:
            v = np.maximum(v, self.floor)
        after: State = {OUT: spikes if self.spiking else v, "v": v}
        return after if self.synapse_decay is None else {**after, "i": i}

    def integrate(self, state: State, synaptic_sum: Floats) -> tuple[Floats, Floats, Array | float]:
        """i, u, and the spikes whose late reset u already includes."""
        i = self.gain * synaptic_sum
        if self.synapse_decay is not None:
            i = self.synapse_decay * state["i"] + i
        u = self.decay * state["v"] + i + self.leak
        if not self.firing or not self.firing.late:
            return i, u, 0.0
        late = self._fires(state["v"])
        if self.firing.reset == "zero_deferred":
            return i, np.where(late, self.decay * self.v_reset + i + self.leak, u), late
        if self.firing.reset == "zero_next":
            return i, np.where(late, self.v_reset, u), late
        return i, u - late * self.threshold, late

    def _fires(self, v: Array) -> Array:
        return v >= self.threshold if self.firing and self.firing.fire == ">=" else v > self.threshold

    def assumptions(self, low: State, high: State, feeds_a_layer: bool) -> dict[str, float]:
        assumed: dict[str, float] = {}
        # Proved ranges compound where a membrane feeds a layer, and grow past use where little leaks away.
        lost = (1 - self.decay) * (1 if self.synapse_decay is None else 1 - self.synapse_decay)
        if self.span is None and (lost.min() * PROVED_GAIN_MAX < 1 or (feeds_a_layer and not self.spiking)):
            peak = max(max(high[name].max(), -low[name].min()) for name in low if name != OUT)
            peak = max(peak, np.median(self.threshold) if self.spiking else 0)
            if peak > 0:
                assumed["span"] = _power_of_two_above(SPAN_HEADROOM * peak)
        if self.max_spikes is None and self.firing and self.firing.multi_spike and self.spiking:
            limit = _power_of_two_above(SPIKE_HEADROOM * max(high[OUT].max(), 2))
            assumed["max_spikes"] = min(int(limit), COUNT_MAX)
        return assumed

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise(self.name, self, formats)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover:
        assert isinstance(lowered, IntNeurons)
        return NeuronsProver(self, lowered, roundoff)

    def snapped(self, lowered: IntLayer) -> "Neurons":
        assert isinstance(lowered, IntNeurons)
        return snap(self, lowered)

    @property
    def weight_count(self) -> int:
        return sum(synapses.weights.size for synapses in self.synapses)

    def with_weight_bits(self, bits: int) -> "Neurons":
        return replace(self, weight_bits=bits)

    def __str__(self) -> str:
        parts = [f"decay {describe(self.decay)}"]
        if self.synapse_decay is not None:
            parts.append(f"synapse decay {describe(self.synapse_decay)}")
        if self.firing:
            parts.append(f"threshold {describe(self.threshold)}, {self.firing}")
        if self.floor is not None:
            parts.append(f"floor {self.floor:g}")
        sources = ", ".join(self.sources)
        return f"{self.name}: {self.size} neurons from {sources}; {', '.join(parts)}; emits {self.emit}"


def _power_of_two_above(value: float) -> float:
    return 2.0 ** math.ceil(math.log2(value))

"""Neurons in integers: the specification that the C must match bit for bit."""

from dataclasses import dataclass, field

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Array, Floats, Ints, Signals, State
from ntc.ir.connection import Connection
from ntc.ir.program import Flag, IntLayer
from ntc.ops.fixed import decay
from ntc.ops.neurons.bounds import Bounds, IntParameters
from ntc.ops.synapses.counting import as_connections


@dataclass(frozen=True, eq=False)
class IntNeurons(IntLayer):
    """The equation of `Neurons`, with state in steps of 2^exponent."""

    exponent: int
    parameters: IntParameters
    bounds: Bounds = field(compare=False)

    @property
    def variables(self) -> dict[str, int]:
        return dict.fromkeys(self.bounds.variables, self.size)

    @property
    def assumed(self) -> dict[str, float]:
        assumed: dict[str, float] = {}
        if self.bounds.saturating & self.variables.keys():
            assumed["span"] = self.parameters.span * 2.0**self.exponent
        if self.format.kind == "count":
            assumed["max_spikes"] = self.parameters.max_spikes
        return assumed

    def largest_sum(self) -> Floats:
        """For each neuron, in model units: a bound on the summed magnitudes of its state and its synaptic terms."""
        currents = [group.currents for group in self.parameters.synapses]
        steps = [c.high - c.low for c in currents] + [bound.magnitude for bound in self.bounds.variables.values()]
        return np.asarray(np.sum(steps, axis=0) * 2.0**self.exponent)

    def connections(self, state: State) -> tuple[Connection, ...]:
        return as_connections(self.parameters.synapses)

    def initial(self, batch: int) -> State:
        return {**super().initial(batch), "v": np.tile(self.parameters.v_start, (batch, 1))}

    def step(self, state: State, signals: Signals) -> State:
        p = self.parameters
        after = dict(state)

        def limit(values: Ints, low: int, high: int, flag: Flag) -> Ints:
            limited = np.clip(values, low, high)
            after[FLAGS] = after[FLAGS] | (limited != values).any(axis=1, keepdims=True) * flag.value
            return limited

        i: Array = sum((s.current(signals[s.source]) for s in p.synapses), p.bias)
        if p.synapse_loss is not None:
            i = after["i"] = limit(decay(state["i"], p.synapse_loss) + i, -p.span, p.span, Flag.STATE_RANGE)
        v = u = decay(state["v"], p.loss) + i + p.leak

        if p.firing:
            reset, late = p.firing.reset, state["v"] >= p.threshold
            if reset == "zero_deferred":
                v = u = np.where(late, decay(p.v_reset, p.loss) + i + p.leak, u)
            elif reset == "zero_next":
                v = u = np.where(late, p.v_reset, u)
            elif reset in ("subtract_next", "subtract_guarded"):
                v = u = u - late * p.drop
            spikes = (u >= p.threshold).astype(np.int64)
            if p.firing.multi_spike:
                spikes = limit(spikes * (u // p.drop), 0, p.max_spikes, Flag.SPIKE_LIMIT)
            if reset == "zero":
                v = np.where(spikes > 0, p.v_reset, u)
            elif reset == "subtract":
                v = u - spikes * p.drop
            elif reset == "subtract_guarded":
                v = u - (spikes - late) * p.drop
            after[OUT] = spikes

        if p.floor is not None:
            v = np.maximum(v, p.floor)
        after["v"] = limit(v, -p.span, p.span, Flag.STATE_RANGE)
        if p.emit == "membrane":
            after[OUT] = after["v"]
        return after

    def __str__(self) -> str:
        inputs = ", ".join(f"{s.source} ({s.bits}-bit weights)" for s in self.parameters.synapses)
        ranges = ", ".join(
            f"{name} {bound} {'saturating' if name in self.bounds.saturating else 'proved'}"
            for name, bound in self.bounds.variables.items()
        )
        return (
            f"{self.name}: {self.size} neurons from {inputs}; {ranges}, in steps of 2^{self.exponent}; "
            f"emits {self.format}"
        )

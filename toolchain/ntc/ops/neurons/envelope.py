"""The signed envelope of a layer of neurons: how far the integer model and the reference are from the float run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Ball, Cause, Deviation, Envelope, Trial, hypothesis
from ntc.ops.fixed import INT32_MAX
from ntc.ops.neurons.arithmetic import LARGEST_STEPS, IntegerArithmetic, ReferenceArithmetic, spread
from ntc.ops.synapses.model import Synapses

if TYPE_CHECKING:
    from ntc.ops.neurons.model import Neurons

NO_MARGIN = 1e-150  # stands for a margin of 0, so that 0 / 0 passes: with no error, a tie is decided alike
STRICTLY = 2.0**-16  # of a state step; it keeps a bound that just touches the next integer from passing


class Error(NamedTuple):
    """Of one variable. The first three are those of `Deviation`."""

    shift: Floats
    radius: Floats
    drift: Floats
    from_weights: Floats  # parts of `shift`, kept only to name the largest
    from_sources: Floats | None

    def replaced(self, where: Array, shift: Floats, drift: Floats) -> "Error":
        """Where the variable is set to a constant with these errors."""
        kept, sources = ~where, self.from_sources
        return Error(
            np.where(where, shift, self.shift),
            self.radius * kept,
            np.where(where, drift, self.drift),
            self.from_weights * kept,
            None if sources is None else sources * kept,
        )


class SignedEnvelope(Envelope):
    """A name that starts with `d_` is a quantised parameter minus the original."""

    def __init__(
        self, layer: "Neurons", reference: ReferenceArithmetic, integer: IntegerArithmetic, batch: int
    ) -> None:
        self.layer, self.reference, self.integer = layer, reference, integer
        kept, q = integer.model, integer.step
        self.d_synapses = tuple(
            Synapses(ours.source, ours.weights - theirs.scaled(layer.gain).weights)
            for ours, theirs in zip(kept.synapses, layer.synapses, strict=True)
        )
        self._d_bias, self._d_leak = kept.bias - layer.gain * layer.bias, kept.leak - layer.leak
        self._d_decay, self._d_drop = kept.decay - layer.decay, kept.threshold - layer.threshold
        self._reset_error = kept.v_reset - layer.v_reset, reference.stored(layer.v_reset)
        # A threshold past 32 bits means "never"; so far away, the margin would swallow the error in rounding.
        self._threshold = np.clip(layer.threshold, -INT32_MAX * q, INT32_MAX * q)

        self._state = layer.initial(batch)
        zeros = np.zeros((batch, layer.size))
        self._i = Error(zeros, zeros, zeros, zeros, None)
        self._v = self.add(
            self._i._replace(drift=zeros + reference.stored(layer.v_start)), kept.v_start - layer.v_start
        )
        self._v_was_tested = False
        self.output = Deviation(zeros)

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        layer, kept, before = self.layer, self.integer.model, self._state
        total = layer.synaptic_sum({group.source: signals[group.source].value for group in layer.synapses})
        i, u, late = layer.integrate(before, total)
        spikes = layer.spikes(u)
        self._state = layer.reset(i, u, late, spikes)

        v_size = abs(before["v"]) + self._v.drift
        i_size = None if layer.synapse_decay is None else abs(before["i"]) + self._i.drift
        balls = {name: Ball(signals[name].value, signals[name].drift) for name in layer.sources}
        noise = self.reference.noise(balls, total, i_size, v_size)
        error = self.add(self.current_error(signals, noise.current), self._d_bias)
        if layer.synapse_decay is not None and kept.synapse_decay is not None:
            error = _filtered(self._i, kept.synapse_decay, layer.synapse_decay, error)
            error = self._i = self.add(error, (kept.synapse_decay - layer.synapse_decay) * before["i"])

        trials = []
        if layer.firing and layer.firing.late and not self._v_was_tested:
            trials.append(self._compare(before["v"], np.asarray(late), self._v, "the stored membrane"))
        error = self._membrane_error(before["v"], np.asarray(late), error, noise.membrane)
        if layer.firing:
            trials.append(self._compare(u, spikes, error, "the membrane"))
            self._v_was_tested = layer.floor is None and layer.firing.reset != "subtract_guarded"
        self._v = self._after_spikes(u, np.asarray(late), spikes, error)

        self.output = Deviation(spikes) if layer.spiking else self.membrane
        return self._hypotheses(u, spikes) + trials

    @property
    def membrane(self) -> Deviation:
        return Deviation(self._state["v"], *self._v[:3])

    def add(self, error: Error, term: Floats) -> Error:
        """Takes in an error whose sign is known."""
        return Error(error.shift + term, *error[1:])

    def fan_in(self, signals: Mapping[str, Deviation]) -> Floats:
        """What rounding the weights does to this step's current."""
        parts = [group.current(signals[group.source].value) for group in self.d_synapses]
        return sum(parts[1:], parts[0])

    def current_error(self, signals: Mapping[str, Deviation], drift: Floats) -> Error:
        integer, from_weights = self.integer, self.fan_in(signals)
        from_sources = spread(integer.model.synapses, {name: signals[name].shift for name in self.layer.sources})
        inherited = spread(integer.weights, {name: signals[name].radius for name in self.layer.sources})
        radius = integer.roundings.current if inherited is None else integer.roundings.current + inherited
        shift = from_weights if from_sources is None else from_weights + from_sources
        return Error(shift, radius, drift, from_weights, from_sources)

    def _membrane_error(self, v: Floats, late: Array, current: Error, drift: Floats) -> Error:
        """Of the membrane that meets the threshold."""
        layer, stored = self.layer, self._v
        reset = layer.firing.reset if layer.firing else "none"
        if reset == "zero_deferred":
            v, stored = np.where(late, layer.v_reset, v), stored.replaced(late, *self._reset_error)
        own = Error(
            current.shift, current.radius + self.integer.roundings.membrane, current.drift + drift, *current[3:]
        )
        error = _filtered(stored, self.integer.model.decay, layer.decay, own)
        error = self.add(error, self._d_decay * v + self._d_leak)
        if reset == "zero_next":
            return error.replaced(late, self._reset_error[0], self._reset_error[1] + drift)
        return self.add(error, late * -self._d_drop) if reset in ("subtract_next", "subtract_guarded") else error

    def _after_spikes(self, u: Floats, late: Array, spikes: Floats, error: Error) -> Error:
        layer, floor = self.layer, self.integer.model.floor
        reset = layer.firing.reset if layer.firing else "none"
        if reset == "zero":
            error = error.replaced(spikes > 0, *self._reset_error)
        elif reset in ("subtract", "subtract_guarded"):
            error = self.add(error, (late - spikes) * self._d_drop)
        if floor is None or layer.floor is None:
            return error

        unfloored = layer.after_spikes(u, late, spikes)
        centre, free = unfloored + error.shift, unfloored > layer.floor
        ball = Ball.between(np.maximum(centre - error.radius, floor), np.maximum(centre + error.radius, floor))
        assert ball.radius is not None
        drift = error.drift
        if reset == "zero":  # the reset has dropped the floor's allowance with all the rest
            drift = drift + 2 * self.reference.stored(abs(layer.v_reset) + abs(layer.floor)) * (spikes > 0)
        sources = None if error.from_sources is None else error.from_sources * free
        floored = Error(np.zeros_like(centre), ball.radius, drift, error.from_weights * free, sources)
        return self.add(floored, ball.centre - self._state["v"])

    def _compare(self, u: Floats, spikes: Array, error: Error, what: str) -> Trial:
        """Tests that `u` stays between the boundaries of its number of spikes, in both other runs."""
        integer, threshold, q = self.integer, self._threshold, self.integer.step
        radius = error.radius + STRICTLY * q
        fired = spikes > 0
        # An integer is at a boundary or above it as soon as it is above the integer before.
        if self.layer.firing and self.layer.firing.multi_spike:
            below, above = spikes * threshold, (spikes + 1) * threshold
            lowest = np.maximum(integer.first_firing, spikes * integer.model.threshold)
            beyond = np.maximum(integer.first_firing, (spikes + 1) * integer.model.threshold)
            sides = [
                (np.where(fired, u - below, np.inf), radius - error.shift + (lowest - q - below)),
                (above - u, radius + error.shift + (above - beyond)),
            ]
        else:
            upward = 1.0 - 2.0 * fired
            towards = upward * (error.shift + (threshold - integer.first_firing + q / 2))
            sides = [(upward * (threshold - u), radius + towards - q / 2)]
        loads = [np.maximum(bound, error.drift) / np.maximum(margin, NO_MARGIN) for margin, bound in sides]

        def cause(row: int, neuron: int) -> Cause:
            at = row, neuron
            margin, bound = sides[int(np.argmax([load[at] for load in loads]))]
            sources = 0.0 if error.from_sources is None else error.from_sources[at]
            terms = {
                "weight rounding": error.from_weights[at],
                "rounding of the input or of a source's membrane": sources,
                "rounding of decay, bias and threshold": error.shift[at] - error.from_weights[at] - sources,
                "state rounding": error.radius[at],
            }
            term = max(terms, key=lambda name: abs(terms[name]))
            if not bound[at] > error.drift[at]:
                term = "the reference's own rounding"
            worst = float(max(bound[at], error.drift[at]))
            return Cause(f"{what} is too near the threshold", term, max(float(margin[at]), 0.0), worst)

        return Trial(loads[0] if len(loads) == 1 else np.maximum(*loads), cause)

    def _hypotheses(self, u: Floats, spikes: Floats) -> list[Trial]:
        """A variable that is proved to stay in range needs no test here."""
        lowered, q = self.integer.lowered, self.integer.step
        trials = []
        if not self.reference.applies:
            trials += hypothesis(np.ones_like(u, bool), "its sums are too large or too long to bound", "magnitude")
        if not abs(u).max() < LARGEST_STEPS * q:
            trials += hypothesis(~(abs(u) < LARGEST_STEPS * q), "the float run leaves the state's range", "saturation")
        for name in sorted(lowered.bounds.saturating):
            if name == "spikes":
                broken, reason = spikes > lowered.parameters.max_spikes, "it passes `max_spikes`"
            else:
                error = self._v if name == "v" else self._i
                broken = ~(abs(self._state[name] + error.shift) + error.radius <= lowered.parameters.span * q)
                reason = f"{name} may saturate at its `span`"
            trials += hypothesis(broken, reason, "saturation")
        return trials


def _filtered(old: Error, integer_decay: Floats, float_decay: Floats, new: Error) -> Error:
    sources = new.from_sources
    if old.from_sources is not None:
        sources = integer_decay * old.from_sources + (0.0 if sources is None else sources)
    return Error(
        integer_decay * old.shift + new.shift,
        integer_decay * old.radius + new.radius,
        float_decay * old.drift + new.drift,
        integer_decay * old.from_weights + new.from_weights,
        sources,
    )

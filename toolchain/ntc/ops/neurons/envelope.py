"""The signed envelope of a layer of neurons: how far the integer model and the reference are from the float run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Ball, Cause, Deviation, Envelope, Trial, hypothesis
from ntc.ops.fixed import INT32_MAX
from ntc.ops.neurons.arithmetic import LARGEST_STEPS, IntegerArithmetic, ReferenceArithmetic, spread, uniform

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


class Decay(NamedTuple):
    rounded: Floats
    original: Floats
    change: Floats

    @staticmethod
    def of(rounded: Floats, original: Floats) -> "Decay":
        return Decay(uniform(rounded), uniform(original), uniform(rounded - original))


class SignedEnvelope(Envelope):
    """A name that starts with `d_` is a quantised parameter minus the original."""

    def __init__(
        self, layer: "Neurons", reference: ReferenceArithmetic, integer: IntegerArithmetic, batch: int
    ) -> None:
        self.layer, self.reference, self.integer = layer, reference, integer
        kept, q = integer.model, integer.step
        self.d_synapses = tuple(
            replace(ours, weights=ours.weights - theirs.scaled(layer.gain).weights)
            for ours, theirs in zip(kept.synapses, layer.synapses, strict=True)
        )
        self._d_bias, self._d_leak = uniform(kept.bias - layer.gain * layer.bias), uniform(kept.leak - layer.leak)
        self._d_drop = uniform(kept.threshold - layer.threshold)
        self._decay = Decay.of(kept.decay, layer.decay)
        self._synapse_decay = None
        if kept.synapse_decay is not None and layer.synapse_decay is not None:
            self._synapse_decay = Decay.of(kept.synapse_decay, layer.synapse_decay)
        self._reset_error = uniform(kept.v_reset - layer.v_reset), uniform(reference.stored(layer.v_reset))
        # A threshold past 32 bits means "never"; so far away, the margin would swallow the error in rounding.
        self._threshold = uniform(np.clip(layer.threshold, -INT32_MAX * q, INT32_MAX * q))
        self._d_first = uniform(integer.first_firing - self._threshold)
        self._reset = layer.firing.reset if layer.firing else "none"
        # Without these, the stored membrane is the one that the last step tested.
        late = bool(layer.firing and layer.firing.late)
        self._retests = late and (layer.floor is not None or self._reset == "subtract_guarded")
        self._tests_stored = late

        self._state = layer.initial(batch)
        zeros = np.zeros((batch, layer.size))
        self._i = Error(zeros, np.zeros(()), zeros, zeros, None)
        start = self._i._replace(drift=zeros + reference.stored(layer.v_start))
        self._v = self.add(start, kept.v_start - layer.v_start)
        self.output = Deviation(zeros)

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        layer, before = self.layer, self._state
        sources = {group.source: signals[group.source] for group in layer.synapses}
        total = layer.synaptic_sum({name: source.value for name, source in sources.items()})
        i, u, late = layer.integrate(before, total)
        late, spikes = np.asarray(late), layer.spikes(u)
        self._state = layer.reset(i, u, late, spikes)

        v_size = abs(before["v"]) + self._v.drift
        i_size = None if layer.synapse_decay is None else abs(before["i"]) + self._i.drift
        balls = {name: Ball(source.value, source.drift) for name, source in sources.items()}
        noise = self.reference.noise(balls, total, i_size, v_size)
        error = self.add(self.current_error(sources, noise.current), self._d_bias)
        if self._synapse_decay:
            error = self._i = self._filtered(before["i"], self._i, self._synapse_decay, error)

        trials = [self._compare(before["v"], late, self._v, "the stored membrane")] if self._tests_stored else []
        self._tests_stored = self._retests
        error = self._membrane_error(before["v"], late, error, noise.membrane)
        if layer.firing:
            trials.append(self._compare(u, spikes, error, "the membrane"))
            error = self._after_spikes(late, spikes, error, noise.membrane)
        self._v = error if layer.floor is None else self._floored(layer.after_spikes(u, late, spikes), error)

        self.output = Deviation(spikes) if layer.spiking else self.membrane
        return self._hypotheses(u, spikes) + trials

    @property
    def membrane(self) -> Deviation:
        v, error = self._state["v"], self._v
        return Deviation(v, error.shift, np.zeros_like(v) + error.radius, error.drift)

    def add(self, error: Error, term: Floats) -> Error:
        """Takes in an error whose sign is known."""
        return error if _is_zero(term) else Error(error.shift + term, *error[1:])

    def fan_in(self, signals: Mapping[str, Deviation]) -> Floats:
        """What rounding the weights does to this step's current."""
        parts = [group.current(signals[group.source].value) for group in self.d_synapses]
        return sum(parts[1:], parts[0])

    def current_error(self, signals: Mapping[str, Deviation], drift: Floats) -> Error:
        integer, from_weights = self.integer, self.fan_in(signals)
        from_sources = spread(integer.model.synapses, {name: source.shift for name, source in signals.items()})
        inherited = spread(integer.weights, {name: source.radius for name, source in signals.items()})
        radius = integer.roundings.current if inherited is None else integer.roundings.current + inherited
        shift = from_weights if from_sources is None else from_weights + from_sources
        return Error(shift, radius, drift, from_weights, from_sources)

    def _filtered(self, value: Floats, old: Error, decay: Decay, new: Error) -> Error:
        """The error of decay * value + new."""
        sources = new.from_sources
        if old.from_sources is not None:
            sources = decay.rounded * old.from_sources + (0.0 if sources is None else sources)
        error = Error(
            decay.rounded * old.shift + new.shift,
            decay.rounded * old.radius + new.radius,
            decay.original * old.drift + new.drift,
            decay.rounded * old.from_weights + new.from_weights,
            sources,
        )
        return self.add(error, decay.change * value)

    def _membrane_error(self, v: Floats, late: Array, current: Error, noise: Floats) -> Error:
        """Of the membrane that meets the threshold."""
        stored = self._v
        if self._reset == "zero_deferred":
            v, stored = np.where(late, self.layer.v_reset, v), stored.replaced(late, *self._reset_error)
        radius = current.radius + self.integer.roundings.membrane
        own = Error(current.shift, radius, current.drift + noise, *current[3:])
        error = self.add(self._filtered(v, stored, self._decay, own), self._d_leak)
        if self._reset == "zero_next":
            return error.replaced(late, self._reset_error[0], self._reset_error[1] + noise)
        if self._reset in ("subtract_next", "subtract_guarded") and not _is_zero(self._d_drop):
            return self.add(error, late * -self._d_drop)
        return error

    def _after_spikes(self, late: Array, spikes: Floats, error: Error, noise: Floats) -> Error:
        if self._reset == "zero":
            shift, drift = self._reset_error
            return error.replaced(spikes > 0, shift, drift if self.layer.floor is None else drift + noise)
        if self._reset.startswith("subtract") and not self._retests:
            # The noise allowed for a comparison and a subtraction. Only a subtraction stays in the membrane.
            quiet = ~late if self._reset == "subtract_next" else spikes == 0
            error = error._replace(drift=error.drift - quiet * (self.reference.firing_share * noise))
        if self._reset in ("subtract", "subtract_guarded") and not _is_zero(self._d_drop):
            return self.add(error, (late - spikes) * self._d_drop)
        return error

    def _floored(self, v: Floats, error: Error) -> Error:
        """A floor never widens an error. The reference's keeps its size, and already allows for this rounding."""
        floor = np.asarray(self.integer.model.floor)
        centre, free = v + error.shift, self._state["v"] == v
        low, high = np.maximum(centre - error.radius, floor), np.maximum(centre + error.radius, floor)
        sources = None if error.from_sources is None else error.from_sources * free
        radius = (high - low) / 2 + self.integer.slack  # the floor may have cut off the slack that it had
        floored = Error(np.zeros_like(v), radius, error.drift, error.from_weights * free, sources)
        return self.add(floored, (low + high) / 2 - self._state["v"])

    def _compare(self, u: Floats, spikes: Array, error: Error, what: str) -> Trial:
        """Tests that `u` stays between the boundaries of its number of spikes, in both other runs.

        An integer has reached a boundary as soon as it is known to be above the integer before, a step lower.
        """
        threshold, q = self._threshold, self.integer.step
        radius = error.radius + STRICTLY * q
        if self.layer.firing and self.layer.firing.multi_spike:
            # The integer model's kth boundary is k * drop, or its first if that is higher.
            over, d_below = u - spikes * threshold, spikes * self._d_drop
            d_first = self._d_first - spikes * threshold
            d_lower, d_upper = np.maximum(d_below, d_first + threshold), np.maximum(d_below + self._d_drop, d_first)
            sides = [
                (np.where(spikes > 0, over, np.inf), d_lower - error.shift + (radius - q)),
                (threshold - over, error.shift - d_upper + radius),
            ]
        else:
            upward = 1.0 - 2.0 * spikes
            sides = [(upward * (threshold - u), upward * (error.shift + (q / 2 - self._d_first)) + (radius - q / 2))]
        loads = [np.maximum(bound, error.drift) / np.maximum(margin, NO_MARGIN) for margin, bound in sides]

        def cause(row: int, neuron: int) -> Cause:
            at = row, neuron
            margin, bound = sides[int(np.argmax([load[at] for load in loads]))]
            sources = 0.0 if error.from_sources is None else error.from_sources[at]
            terms = {
                "weight rounding": error.from_weights[at],
                "rounding of the input or of a source's membrane": sources,
                "rounding of decay, bias and threshold": error.shift[at] - error.from_weights[at] - sources,
                "state rounding": np.broadcast_to(error.radius, u.shape)[at],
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


def _is_zero(term: Floats) -> bool:
    """For a parameter that `uniform` has reduced to one number."""
    return term.ndim == 0 and not term

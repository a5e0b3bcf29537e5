"""Each side of a certificate as real arithmetic with bounded roundings, all in model units."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Array, Floats, Ints
from ntc.ir.proof import Ball
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.parameters import Parameters
from ntc.ops.synapses.model import Synapses

OWN_ROUNDOFF = 2.0**-51  # the float64 in which ntc folds weights, runs the model and evaluates these bounds
MAGNITUDE_MAX = 2.0**60  # a layer within it cannot overflow float32, nor magnify an underflow past the next
UNDERFLOW = 2.0**-60  # a value that is flushed to zero is below 2^-126
LARGEST_STEPS = 2.0**33  # `IntegerArithmetic.slack` holds for values up to so many state steps
EXPONENT_BITS = np.int64(0x7FF << 52)

# Roundings, each relative to the summed magnitudes of its operands.
UPDATE_ROUNDINGS = 3  # a product and two sums
COMPARISON_ROUNDINGS = 1  # the threshold's own; a multi-spike neuron also divides by it
SUBTRACTION_ROUNDINGS = 2  # the threshold and the difference; a multi-spike neuron also multiplies
FLOOR_ROUNDINGS = 3  # it may be applied as relu(v - floor) + floor
GAIN_ROUNDINGS = 8  # a gain or a leak comes from r, dt and tau


class Noise(NamedTuple):
    """What one step can add to the error of each neuron."""

    current: Floats  # includes what the sources' own radii contribute
    membrane: Floats  # includes the roundings of the comparison, the reset and the floor that follow


def uniform(values: Floats) -> Floats:
    """One number if all are equal, with which NumPy computes about twice as fast as with a row."""
    return np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values


def magnitudes(synapses: tuple[Synapses, ...]) -> tuple[Synapses, ...]:
    return tuple(map(abs, synapses))


def spread(weights: tuple[Synapses, ...], radii: Mapping[str, Floats | None]) -> Floats | None:
    """The radius of a sum, from the magnitudes of its weights."""
    parts = [group.current(radius) for group in weights if (radius := radii[group.source]) is not None]
    return sum(parts[1:], parts[0]) if parts else None


def constants(p: Parameters) -> list[Floats]:
    """The per-neuron values that a step adds to the membrane, compares it with, or sets it to."""
    values = [p.bias, p.leak, p.v_start, np.full_like(p.bias, p.floor or 0)]
    if p.firing:
        values += [p.threshold, p.v_reset] if p.firing.resets_to_value else [p.threshold]
    return values


def only_adds(p: Parameters, lowered: IntNeurons) -> bool:
    """Whether it is an integrate-and-fire layer with whole-numbered sources, which never scales a value."""
    factors = [p.gain, p.decay] + ([] if p.synapse_decay is None else [p.synapse_decay])
    whole = all(group.source_format.kind != "analog" for group in lowered.parameters.synapses)
    return whole and all((factor == 1).all() for factor in factors) and not (p.folding and p.folding.roundings)


def _common_grid(rows: Floats) -> Floats:
    """The largest power of two that divides every value of a row; 1 for a row of zeros."""
    fraction, exponent = np.frexp(rows)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    grids = np.where(rows == 0, np.inf, np.ldexp(digits & -digits, exponent - 53)).min(axis=1)
    return np.where(np.isinf(grids), 1.0, grids)


def _term_roundings(p: Parameters, lowered: IntNeurons) -> int:
    """Of one term of the sum: storing its weight, storing an analog value, their product, and the gain."""
    given = [p.bias if p.folding is None else p.folding.biases, *(group.weights for group in p.synapses)]
    with np.errstate(over="ignore"):
        stored = all(np.array_equal(values.astype(np.float32), values) for values in given)
    kinds = {group.source_format.kind for group in lowered.parameters.synapses}
    return sum([not stored, "analog" in kinds, bool(kinds - {"binary", "signed"}), bool((p.gain != 1).any())])


def _filter_roundings(decay: Floats) -> Floats:
    """Of decay * y + x. The factor comes from tau: as exp() within an ulp, or as 1 - dt/tau in four roundings."""
    return UPDATE_ROUNDINGS + np.where(decay < 1, 2 * decay + 4 * (1 - decay), 0)


class ReferenceArithmetic:
    """IEEE arithmetic that sums in any order, and updates a state in any of the frameworks' forms."""

    def __init__(self, p: Parameters, lowered: IntNeurons, roundoff: float) -> None:
        self.model, self.first_firing = p, p.threshold
        self._weights = magnitudes(p.synapses)
        self._unfolded = p.folding.weights if p.folding and p.folding.roundings else self._weights
        self._bias = uniform(abs(p.bias) if p.folding is None else p.folding.biases.sum(axis=1))
        self._chain = p.folding.roundings if p.folding else 0
        self._gain, self._unit_gain = uniform(abs(p.gain)), bool((p.gain == 1).all())

        kinds = {group.source: group.source_format.kind for group in lowered.parameters.synapses}
        self._never_negative = {source for source, kind in kinds.items() if kind in ("binary", "count")}

        groups, firing = len(p.synapses), p.firing
        products = _term_roundings(p, lowered) + groups - 1
        update = _filter_roundings(p.decay if p.synapse_decay is None else p.synapse_decay) + groups - 1
        membrane = _filter_roundings(p.decay) + groups - 1 + (0 if p.floor is None else FLOOR_ROUNDINGS)
        self.firing_share = np.zeros(())  # of the membrane's noise: what a neuron that stays quiet does not keep
        if firing:
            twice = 2 if firing.reset == "subtract_guarded" or firing.multi_spike else 1
            decision = twice * (COMPARISON_ROUNDINGS + SUBTRACTION_ROUNDINGS * firing.subtracts)
            membrane += decision
            self.firing_share = uniform(decision / membrane)
        # Errors of errors: n roundings in a row stay within n * unit.
        longest = (
            sum(group.fan_in + 1 for group in p.synapses) + self._chain + products + float((update + membrane).max())
        )
        roundoff += OWN_ROUNDOFF
        self.applies = 4 * longest * roundoff < 1 and self._scale(lowered) < MAGNITUDE_MAX
        self._growth = 1 / (1 - 2 * longest * roundoff) if self.applies else 1.0
        self._unit = unit = roundoff * self._growth
        self._products, self._update, self._membrane = products * unit, uniform(update * unit), uniform(membrane * unit)

        # Taking 1 - decay magnifies the decay's own error, and exp() that of its argument.
        derived = unit * (GAIN_ROUNDINGS + 4 * p.gain_from_decay / np.where(p.decay < 1, 1 - p.decay, np.inf))
        exponential = 4 * unit * abs(np.log(np.maximum(self._gain, UNDERFLOW)))
        self._gain_error = uniform(np.where(p.gain == 1, 0, derived + exponential))
        # A threshold above 0 matters only to a membrane as large as itself, whose allowance covers it.
        fixed = abs(p.leak) + abs(p.floor or 0)
        if firing:
            fixed = fixed + np.maximum(-p.threshold, 0) + abs(p.v_reset) * firing.resets_to_value
        # Divided so, it is whole even once `firing_share` is taken off.
        self._fixed = uniform((self._membrane * fixed + derived * abs(p.leak) + UNDERFLOW) / (1 - self.firing_share))

        self.exact_below = (
            self._exact_range(roundoff - OWN_ROUNDOFF) if self.applies and only_adds(p, lowered) else None
        )

    def _scale(self, lowered: IntNeurons) -> float:
        """A bound on its state, on its sums, and on any factor that a term of a sum meets."""
        formats = [group.source_format for group in lowered.parameters.synapses]
        source = max(max(form.high, -form.low) * float(form.step) for form in formats)
        weights = sum(float(group.weights.max() + 1) * group.fan_in for group in self._unfolded)
        sums = (weights * (source + 1) + self._bias.max()) * (self._gain.max() + 1)
        return float(max(sums, LARGEST_STEPS * 2.0**lowered.exponent))

    def _exact_range(self, roundoff: float) -> Floats:
        """Sums of multiples of a power of two are exact in any order while their magnitudes total less than this."""
        p = self.model
        rows = [group.unshared().weights.reshape(len(p.bias), -1) for group in p.synapses]
        grid = _common_grid(np.column_stack([*rows, *constants(p), *([p.folding.biases] if p.folding else [])]))
        room = grid / roundoff - 2 * np.sum(np.abs(constants(p)), axis=0)
        return np.where(grid > UNDERFLOW, room, 0)

    def stored(self, values: Floats) -> Floats:
        """The error of a constant that the membrane is set to, and of comparing it with the threshold."""
        error = (1 + COMPARISON_ROUNDINGS) * self._unit * abs(values)
        return error if self.exact_below is None else np.where(self.exact_below > 0, 0, error)

    def noise(self, signals: Mapping[str, Ball], total: Floats, i_size: Floats | None, v_size: Floats) -> Noise:
        """`total` is the synaptic sum before the gain, and the sizes bound the magnitudes of the state."""
        terms, additions = self._bias, float(len(self._unfolded))
        for group in self._unfolded:
            centre, radius = signals[group.source]
            size = centre if group.source in self._never_negative else abs(centre)
            size = size if radius is None else size + radius
            terms = terms + group.current(size)
            # Adding a zero is exact.
            additions = additions + np.minimum((size != 0).sum(axis=1, keepdims=True), group.fan_in)
        inherited = spread(self._weights, {group.source: signals[group.source].radius for group in self._weights})
        x_size = abs(total) if inherited is None else abs(total) + inherited

        if self._chain:
            current = terms * ((self._chain + 1) * self._unit + self._products)
        else:
            # The larger of the positive and the negative terms' totals bounds every partial sum.
            partial = (terms + x_size) * (self._growth / 2)
            if self._unit_gain:  # half a unit in the last place is the same throughout a binade
                partial = (partial.view(np.int64) & EXPONENT_BITS).view(np.float64)
            current = partial * (additions * self._unit) + terms * self._products
        if not self._unit_gain:
            current = self._gain * (current + self._gain_error * x_size)
            x_size = self._gain * x_size
        if i_size is not None:
            current = current + self._update * i_size + UNDERFLOW
            v_size = v_size + i_size
        membrane = self._membrane * (v_size + x_size + current) + self._fixed

        if self.exact_below is not None:
            rounds = ~(terms + v_size < self.exact_below)
            current, membrane = current * rounds, membrane * rounds
        return Noise(current if inherited is None else current + self._gain * inherited, membrane)

    def spikes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and the most, for a membrane between these."""
        firing, threshold = self.model.firing, self.model.threshold
        assert firing is not None

        def count(u: Floats) -> Floats:
            fires = u >= threshold if firing.fire == ">=" else u > threshold
            return np.where(fires, np.floor(u / threshold) if firing.multi_spike else 1.0, 0.0)

        return count(low), count(high)


class IntegerArithmetic:
    """The quantised parameters read as reals. Of each rounding, only its bound of half a step is used."""

    def __init__(self, p: Parameters, lowered: IntNeurons) -> None:
        self.lowered, self.step, self._original = lowered, 2.0**lowered.exponent, p
        q, rounded = self.step, lowered.parameters

        def real(steps: Ints) -> Floats:
            return steps.astype(np.float64) * q

        self.model = replace(
            Parameters(**{key: getattr(p, key) for key in Parameters.__dataclass_fields__}),
            synapses=tuple(group.as_reals(q) for group in rounded.synapses),
            bias=real(rounded.bias),
            gain=np.ones_like(p.gain),
            synapse_decay=None if rounded.synapse_loss is None else _decay_of(rounded.synapse_loss),
            decay=_decay_of(rounded.loss),
            leak=real(rounded.leak),
            v_start=real(rounded.v_start),
            threshold=real(rounded.drop),
            v_reset=real(rounded.v_reset),
            floor=None if rounded.floor is None else rounded.floor * q,
            folding=None,
        )
        self.first_firing = real(rounded.threshold)
        self.weights = magnitudes(self.model.synapses)

        # The float64 that evaluates the bounds: a rounding for each term, on values under 4 * LARGEST_STEPS.
        roundings = sum(group.fan_in for group in p.synapses) + 64
        self.slack = 0.0 if self.lossless else roundings * 4 * LARGEST_STEPS * 2.0**-53 * q
        shifts = sum(group.shift > 0 for group in rounded.synapses)
        current = np.full(lowered.size, shifts * q / 2 + self.slack)
        if self.model.synapse_decay is not None:
            current += _rounds(self.model.synapse_decay) * q / 2
        self.roundings = Noise(uniform(current), uniform(_rounds(self.model.decay) * q / 2 + self.slack))

    @cached_property
    def lossless(self) -> bool:
        """Whether the integer step is the float step in exact arithmetic."""
        p, kept = self._original, self.model
        if not only_adds(p, self.lowered) or any(group.shift for group in self.lowered.parameters.synapses):
            return False
        pairs = [(ours.weights, theirs.weights) for ours, theirs in zip(kept.synapses, p.synapses, strict=True)]
        return all(np.array_equal(*pair) for pair in [*pairs, *zip(constants(kept), constants(p), strict=True)])

    def stored(self, values: Floats) -> Floats:
        return np.zeros_like(values)

    def noise(self, signals: Mapping[str, Ball], total: Floats, i_size: Floats | None, v_size: Floats) -> Noise:
        inherited = spread(self.weights, {group.source: signals[group.source].radius for group in self.weights})
        current, membrane = self.roundings
        return Noise(current if inherited is None else current + inherited, membrane)

    def spikes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and the most, for a whole number of steps between these."""
        p = self.lowered.parameters

        def count(u: Floats) -> Floats:
            return np.where(u >= p.threshold, u // p.drop if p.firing and p.firing.multi_spike else 1.0, 0.0)

        most = count(np.floor(high / self.step))
        return np.minimum(count(np.ceil(low / self.step)), most), most


def _decay_of(loss: Ints) -> Floats:
    return np.asarray(1 + loss * 2.0**-31)


def _rounds(decay: Floats) -> Array:
    return (decay > 0) & (decay < 1)

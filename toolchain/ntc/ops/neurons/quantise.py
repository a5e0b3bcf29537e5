"""Chooses the finest state step in which a layer of neurons cannot overflow, and rounds the layer to it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Array, Floats, Ints
from ntc.ir.formats import BINARY, Format
from ntc.ops.fixed import INT32_MAX, STATE_MAX, loss_of
from ntc.ops.neurons.bounds import Bounds, IntParameters, prove
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.parameters import Parameters

PROVED_GAIN_MAX = 1024  # a range of more one-step currents than this would leave too few bits for each
DEFAULT_MAX_SPIKES = 64
REACHABLE_THRESHOLD = 2**16  # in one-step currents; a higher one is a way of saying "never fire"
THRESHOLD_STEPS_MIN = 256


def quantise(name: str, neurons: Parameters, formats: Mapping[str, Format]) -> IntNeurons:
    _check_rates(name, neurons)
    neurons = _fold(neurons)
    _, highest = currents = _currents(neurons, formats)
    reach = _one_step_reach(neurons, *currents)
    span = neurons.span or _default_span(neurons, reach)

    # A first analysis at a step that holds the whole span shows how much of the span is needed.
    exponent = math.ceil(math.log2(2 * max(span, reach) / STATE_MAX))
    rough = prove(_round(neurons, formats, exponent, span))
    finest = math.ceil(math.log2(reach / STATE_MAX))
    exponent = max(exponent - math.floor(math.log2(rough.headroom)), finest)
    while (bounds := prove(parameters := _round(neurons, formats, exponent, span))).headroom < 1:
        exponent += 1

    _check_resolution(name, neurons, exponent)
    if neurons.emit == "spikes" and not bounds.can_fire and _can_fire(neurons, highest):
        raise silenced(name, "no input can make it fire")
    output = _output_format(parameters, bounds, exponent)
    return IntNeurons(name, len(neurons.bias), output, exponent, parameters, bounds)


def silenced(name: str, evidence: str) -> NtcError:
    return NtcError(
        f"layer {name!r} is silenced by quantisation: {evidence}. Give it wider weights "
        "(`precision: {weights: 32}`), or narrow the input's `range` or the layer's `span`"
    )


def _fold(neurons: Parameters) -> Parameters:
    """Moves the gain into weights and bias, and the leak too where no synapse state lies between."""
    bias, leak = neurons.gain * neurons.bias, neurons.leak
    if neurons.synapse_decay is None:
        bias, leak = bias + leak, np.zeros_like(leak)
    synapses = tuple(synapses.scaled(neurons.gain) for synapses in neurons.synapses)
    fields = {key: getattr(neurons, key) for key in Parameters.__dataclass_fields__}
    return replace(Parameters(**fields), synapses=synapses, bias=bias, leak=leak, gain=np.ones_like(bias))


def _currents(neurons: Parameters, formats: Mapping[str, Format]) -> tuple[Floats, Floats]:
    """The least and greatest synaptic current of one step, without the bias."""
    extremes = [synapses.extremes(formats[synapses.source]) for synapses in neurons.synapses]
    lowest, highest = np.sum(extremes, axis=0)
    return lowest, highest


def _one_step_reach(neurons: Parameters, lowest: Floats, highest: Floats) -> float:
    """The largest value that a single step can bring about."""
    values = [np.maximum(highest, -lowest) + abs(neurons.bias), neurons.leak, neurons.v_start]
    if neurons.firing and neurons.firing.resets_to_value:
        values.append(neurons.v_reset)
    if neurons.firing:
        values.append(np.minimum(neurons.threshold, 0))
    return max(float(np.abs(values).max()), neurons.floor or 0.0) or 1.0


def _default_span(neurons: Parameters, reach: float) -> float:
    """Half as much again as the largest provable range, which the analysis overshoots."""
    span = 1.5 * PROVED_GAIN_MAX * reach
    if not neurons.firing:
        return span
    thresholds = neurons.threshold[neurons.threshold <= REACHABLE_THRESHOLD * reach]
    return max(span, 4 * float(thresholds.max(initial=0)))


def _round(neurons: Parameters, formats: Mapping[str, Format], exponent: int, span: float) -> IntParameters:
    step = 2.0**exponent

    def steps(values: Array) -> Ints:
        # Only a threshold or a floor can lie beyond 32 bits, and there it is never met.
        return np.asarray(np.clip(np.rint(values / step), -INT32_MAX, INT32_MAX), np.int64)

    firing = neurons.firing
    multi_spike = bool(firing and firing.multi_spike)
    exact = neurons.threshold / step
    least_firing = np.ceil(exact) if firing and firing.fire == ">=" else np.floor(exact) + 1
    # One step past the limit of a stored value is enough to tell the caller that this step is too fine.
    span_steps = min(math.ceil(span / step), STATE_MAX + 1)
    return IntParameters(
        synapses=tuple(s.quantise(formats[s.source], step, neurons.weight_bits) for s in neurons.synapses),
        bias=steps(neurons.bias),
        synapse_loss=None if neurons.synapse_decay is None else loss_of(neurons.synapse_decay),
        loss=loss_of(neurons.decay),
        leak=steps(neurons.leak),
        v_start=np.clip(steps(neurons.v_start), -span_steps, span_steps),
        firing=firing,
        threshold=steps(least_firing * step),
        drop=np.maximum(steps(neurons.threshold), 1) if multi_spike else steps(neurons.threshold),
        v_reset=steps(neurons.v_reset),
        floor=None if neurons.floor is None else int(steps(np.array(neurons.floor))),
        emit=neurons.emit,
        span=span_steps,
        max_spikes=neurons.max_spikes or (DEFAULT_MAX_SPIKES if neurons.emit == "spikes" else INT32_MAX),
    )


def _output_format(p: IntParameters, bounds: Bounds, exponent: int) -> Format:
    if p.emit == "membrane":
        v = bounds.variables["v"]
        return Format("analog", min(int(v.low.min()), 0), max(int(v.high.max()), 1), Fraction(2) ** exponent)
    return Format("count", 0, p.max_spikes) if p.firing and p.firing.multi_spike else BINARY


def _check_rates(name: str, neurons: Parameters) -> None:
    for what, decay in (("decay", neurons.decay), ("synapse decay", neurons.synapse_decay)):
        if decay is not None and (lost := (decay < 1) & (loss_of(decay) == 0)).any():
            neuron = int(lost.argmax())
            raise NtcError(
                f"layer {name!r}, neuron {neuron}: its {what} takes {1 - decay[neuron]:.3g} a step, which "
                "rounds to zero in Q31; check the step `dt`, or make it a neuron without a leak"
            )


def _check_resolution(name: str, neurons: Parameters, exponent: int) -> None:
    typical = float(np.median(abs(neurons.threshold))) if neurons.firing else 0.0
    if 0 < typical < THRESHOLD_STEPS_MIN * 2.0**exponent:
        raise NtcError(
            f"layer {name!r}: its range needs state steps of {2.0**exponent:.3g}, too coarse for a "
            f"threshold of {typical:.3g}; narrow the input's `range`, the layer's `span`, or the "
            "`max_spikes` of the layers that feed it"
        )


def _can_fire(neurons: Parameters, highest: Floats) -> bool:
    """Whether the strongest input, held for a thousand steps, takes some float neuron past its threshold."""

    def gain(decay: Floats) -> Floats:
        return 1 / np.maximum(1 - decay, 1 / PROVED_GAIN_MAX)

    current = highest + neurons.bias
    if neurons.synapse_decay is not None:
        current = current * gain(neurons.synapse_decay)
    return bool(((current + neurons.leak) * gain(neurons.decay) > neurons.threshold).any())

"""Chooses the finest state step in which a layer of neurons cannot overflow, and rounds the layer to it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ntc.ir.arrays import Array, Ints
from ntc.ir.formats import BINARY, Format
from ntc.ops.fixed import INT32_MAX, STATE_MAX, loss_of
from ntc.ops.neurons.bounds import Bounds, IntParameters, prove
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.losses import check_rates, check_resolution, check_span, check_still_fires
from ntc.ops.neurons.parameters import Parameters

PROVED_GAIN_MAX = 1024  # a range of more one-step currents than this would leave too few bits for each
SPAN_THRESHOLDS_MAX = 2**16  # likewise, in thresholds: it leaves 13 bits or more below the threshold
DEFAULT_MAX_SPIKES = 64
REACHABLE_THRESHOLD = 2**16  # in one-step currents; a higher one is a way of saying "never fire"


def quantise(name: str, neurons: Parameters, formats: Mapping[str, Format]) -> IntNeurons:
    check_rates(name, neurons)
    neurons = _fold(neurons)
    reach = _one_step_reach(neurons, formats)
    span = neurons.span or _default_span(neurons, reach)
    check_span(name, neurons, reach)

    # A first analysis at a step that holds the whole span shows how much of the span is needed.
    exponent = math.ceil(math.log2(2 * max(span, reach) / STATE_MAX))
    rough = prove(_round(neurons, formats, exponent, span))
    finest = math.ceil(math.log2(reach / STATE_MAX))
    exponent = max(exponent - math.floor(math.log2(rough.headroom)), finest)
    while (bounds := prove(parameters := _round(neurons, formats, exponent, span))).headroom < 1:
        exponent += 1

    check_resolution(name, neurons, exponent)
    check_still_fires(name, neurons, parameters, bounds)
    output = _output_format(parameters, bounds, exponent)
    return IntNeurons(name, len(neurons.bias), output, exponent, parameters, bounds)


def _fold(neurons: Parameters) -> Parameters:
    """Moves the gain into weights and bias, and the leak too where no synapse state lies between."""
    bias, leak = neurons.gain * neurons.bias, neurons.leak
    if neurons.synapse_decay is None:
        bias, leak = bias + leak, np.zeros_like(leak)
    synapses = tuple(synapses.scaled(neurons.gain) for synapses in neurons.synapses)
    fields = {key: getattr(neurons, key) for key in Parameters.__dataclass_fields__}
    return replace(Parameters(**fields), synapses=synapses, bias=bias, leak=leak, gain=np.ones_like(bias))


def _one_step_reach(neurons: Parameters, formats: Mapping[str, Format]) -> float:
    """The largest value that a single step can bring about."""
    lowest, highest = np.sum([s.extremes(formats[s.source]) for s in neurons.synapses], axis=0)
    values = [np.maximum(highest, -lowest) + abs(neurons.bias), neurons.leak, neurons.v_start]
    if neurons.firing and neurons.firing.resets_to_value:
        values.append(neurons.v_reset)
    if neurons.firing:
        values.append(np.minimum(neurons.threshold, 0))
    return max(float(np.abs(values).max()), neurons.floor or 0.0) or 1.0


def _default_span(neurons: Parameters, reach: float) -> float:
    """The widest range worth proving. Beyond it, saturating costs less than the lost precision would."""
    span = 1.5 * PROVED_GAIN_MAX * reach  # the analysis overshoots
    if not neurons.firing:
        return span
    thresholds = neurons.threshold[neurons.threshold <= REACHABLE_THRESHOLD * reach]
    if (highest := float(thresholds.max(initial=0))) > 0:
        span = min(span, max(SPAN_THRESHOLDS_MAX * highest, 2 * reach))
    return max(span, 4 * highest)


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
        v_start=steps(neurons.v_start),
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

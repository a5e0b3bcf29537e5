"""Refuses a layer of neurons when rounding would take away what it does."""

from dataclasses import replace

import numpy as np

from ntc import limits
from ntc.errors import NtcError, silenced
from ntc.ir.arrays import Floats
from ntc.ops.fixed import loss_of
from ntc.ops.neurons.bounds import Bounds, IntParameters
from ntc.ops.neurons.parameters import Parameters

THRESHOLD_STEPS_MIN = 256
PATIENCE = 1000  # steps; a neuron that needs its strongest input for longer counts as unable to fire
SURVIVING_SHARE_MIN = 0.02


def check_rates(name: str, neurons: Parameters) -> None:
    for what, decay in (("decay", neurons.decay), ("synapse decay", neurons.synapse_decay)):
        if decay is not None and (lost := (decay < 1) & (loss_of(decay) == 0)).any():
            neuron = int(lost.argmax())
            raise NtcError(
                f"layer {name!r}, neuron {neuron}: its {what} takes {1 - decay[neuron]:.3g} a step, which "
                "rounds to zero in Q31; check the step `dt`, or make it a neuron without a leak"
            )


def check_span(name: str, neurons: Parameters, reach: float) -> None:
    if not 1 / limits.MAGNITUDE**2 < reach < limits.MAGNITUDE**2:
        raise NtcError(f"layer {name!r}: one step can move it by {reach:.3g}; rescale its weights or its sources")
    if neurons.span is not None and neurons.span < abs(neurons.v_start).max():
        raise NtcError(f"layer {name!r}: it starts outside its `span` of {neurons.span:g}; widen the span")


def check_resolution(name: str, neurons: Parameters, exponent: int) -> None:
    typical = float(np.median(abs(neurons.threshold))) if neurons.firing else 0.0
    if 0 < typical < THRESHOLD_STEPS_MIN * 2.0**exponent:
        raise NtcError(
            f"layer {name!r}: its range needs state steps of {2.0**exponent:.3g}, too coarse for a "
            f"threshold of {typical:.3g}; narrow the input's `range`, the layer's `span`, or the "
            "`max_spikes` of the layers that feed it"
        )


def check_still_fires(name: str, neurons: Parameters, rounded: IntParameters, bounds: Bounds) -> None:
    """Needs no data. `neurons` has its gain folded in."""
    if neurons.emit != "spikes":
        return
    pairs = list(zip(neurons.synapses, rounded.synapses, strict=True))
    strongest = sum((ideal.extremes(kept.source_format)[1] for ideal, kept in pairs), neurons.bias)
    if not bounds.can_fire and _fires_on(neurons, strongest):
        if neurons.span is not None and neurons.span < neurons.threshold.min():
            raise NtcError(f"layer {name!r}: it saturates below its threshold and cannot fire; widen its `span`")
        raise silenced(name, "no input can make it fire")

    # One huge weight sets a neuron's scale, and can leave nothing of the others.
    for ideal, kept in pairs:
        lost = replace(ideal, weights=np.where(kept.weights == 0, ideal.weights, 0))
        survivors, casualties = np.count_nonzero(kept.weights), np.count_nonzero(lost.weights)
        few = survivors <= max(len(kept.weights), SURVIVING_SHARE_MIN * casualties) and survivors < casualties
        if few and _fires_on(neurons, lost.extremes(kept.source_format)[1] + np.minimum(neurons.bias, 0)):
            evidence = f"{casualties:,} of its {survivors + casualties:,} weights from {ideal.source!r}"
            raise silenced(name, f"{evidence} round to zero, though they alone could make it fire")


def _fires_on(neurons: Parameters, current: Floats) -> bool:
    def gain(decay: Floats) -> Floats:
        return 1 / np.maximum(1 - decay, 1 / PATIENCE)

    if neurons.synapse_decay is not None:
        current = current * gain(neurons.synapse_decay)
    return bool(((current + neurons.leak) * gain(neurons.decay) > neurons.threshold).any())

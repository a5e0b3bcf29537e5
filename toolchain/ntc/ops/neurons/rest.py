"""Finds the layers whose neurons a step without input leaves as they are, so that their update may be skipped."""

from typing import Literal

from ntc.ops.neurons.bounds import IntParameters

Unrest = Literal["", "limited", "fired"]


def rests(p: IntParameters) -> bool:
    """Whether a neuron that gets no input and did not fire in the last step keeps its state, and stays quiet."""
    # A guarded neuron can stay above its threshold without a spike.
    if not p.firing or p.emit != "spikes" or p.firing.reset == "subtract_guarded":
        return False
    if p.synapse_loss is not None or p.loss.any() or p.bias.any() or p.leak.any():
        return False
    lowest = -p.span if p.floor is None else max(p.floor, -p.span)
    return bool(((lowest <= p.v_start) & (p.v_start < p.threshold) & (p.v_start <= p.span)).all())


def unrest(p: IntParameters) -> Unrest:
    """When a neuron of such a layer needs an update in the step after its spike: never, after a flag, or always."""
    assert p.firing
    if p.firing.reset == "zero" and (p.v_reset < p.threshold).all():
        return ""
    if p.firing.reset == "subtract" and p.firing.multi_spike and (p.drop <= p.threshold).all():
        return "limited"
    return "fired"


def saturates_only_on_spikes(p: IntParameters) -> bool:
    """Whether a floor guards the span from below, and the threshold from above."""
    if not p.firing or p.firing.reset == "subtract_guarded" or p.floor is None:
        return False
    return abs(p.floor) <= p.span and bool((p.threshold <= p.span).all())

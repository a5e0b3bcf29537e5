"""Finds the layers whose neurons a step without input leaves as they are, so that their update may be skipped."""

from dataclasses import dataclass

from ntc.ops.fixed import INT32_MAX, Interval
from ntc.ops.neurons.integer import NeuronNumbers


@dataclass(frozen=True, eq=False)
class Bounds:
    variables: dict[str, Interval]
    saturating: frozenset[str]  # of the variables and "spikes": those that need a run-time check


def rests(p: NeuronNumbers, bounds: Bounds) -> bool:
    """Whether the neurons only add their input and fire, and keep a membrane that is below the threshold.

    The template counts such membranes from the floor, so that must fit too.
    """
    if not p.firing or p.firing.late or p.emit != "spikes" or p.synapse_loss is not None:
        return False
    if p.loss.any() or p.bias.any() or p.leak.any() or p.v_start.any():
        return False
    if (p.drop > p.threshold).any():  # a subtraction could then pass the floor
        return False
    floor = p.floor or 0
    highest = max(int(bounds.variables["v"].high.max()), 0) + sum(int(s.currents.high.max()) for s in p.synapses)
    return -p.span <= floor <= 0 < p.threshold.min() and p.threshold.max() <= p.span and highest - floor <= INT32_MAX


def fires_again(p: NeuronNumbers) -> str:
    """When a spike can leave such a neuron at its threshold: "always", only once "limited", or "" for never."""
    assert p.firing
    if p.firing.reset == "zero" and (p.v_reset < p.threshold).all():
        return ""
    if p.firing.reset == "subtract" and p.firing.multi_spike:
        return "limited"
    return "always"


def saturates_only_on_spikes(p: NeuronNumbers) -> bool:
    """Whether a floor guards the span from below, and the threshold from above."""
    if not p.firing or p.emit != "spikes" or p.firing.reset == "subtract_guarded" or p.floor is None:
        return False
    return abs(p.floor) <= p.span and bool((p.threshold <= p.span).all())

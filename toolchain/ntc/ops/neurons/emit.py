"""Integer neurons as the template `ops/neurons.c.j2` needs them."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ir.c_layer import Buffer, CLayer, Constant, per_neuron
from ntc.ops.neurons.bounds import Bounds, IntParameters
from ntc.ops.neurons.rules import Firing
from ntc.ops.synapses.kernels import SynapsesInC, plan

MEANINGS = {"i": "synaptic current", "v": "membrane"}


@dataclass(frozen=True)
class NeuronsInC:
    synapses: tuple[SynapsesInC, ...]
    firing: Firing | None
    emits_spikes: bool
    saturating: frozenset[str]


def emit(p: IntParameters, bounds: Bounds, exponent: int) -> CLayer:
    """A constant is left out where it would do nothing, and the template then leaves out its operation."""
    tags = [f"_{index}" for index in range(len(p.synapses))] if len(p.synapses) > 1 else [""]
    plans = tuple(plan(synapses, tag) for synapses, tag in zip(p.synapses, tags, strict=True))
    channel = max(synapses.repeats for synapses in p.synapses)
    constants: dict[str, Constant] = {}

    def add(name: str, values: Ints | int, meaning: str, *, needed: object) -> None:
        if needed:
            constants[name] = per_neuron(np.atleast_1d(values), meaning, channel)

    add("bias", p.bias, "added to the input at every step", needed=p.bias.any())
    if p.synapse_loss is not None:
        add("synapse_loss", p.synapse_loss, "synaptic decay - 1, in Q31", needed=p.synapse_loss.any())
    add("loss", p.loss, "membrane decay - 1, in Q31", needed=p.loss.any())
    add("leak", p.leak, "added to the membrane at every step", needed=p.leak.any())
    add("v_start", p.v_start, "the membrane before the first step", needed=p.v_start.any())
    if p.firing:
        add("threshold", p.threshold, "the least membrane that fires", needed=True)
        add("drop", p.drop, "one spike's worth of membrane", needed=p.firing.subtracts or p.firing.multi_spike)
        add("v_reset", p.v_reset, "the membrane after a spike", needed=p.firing.resets_to_value)
        add("max_spikes", p.max_spikes, "of a neuron in one step", needed="spikes" in bounds.saturating)
    if p.floor is not None:
        add("floor", p.floor, "the lowest membrane", needed=True)
    add("span", p.span, "state saturates at +-span", needed=bounds.saturating & bounds.variables.keys())
    for synapses in plans:
        constants |= synapses.constants()

    def variable(name: str) -> Buffer:
        limit = "saturating at" if name in bounds.saturating else "proved to stay in"
        meaning = f"{MEANINGS[name]} in steps of 2^{exponent}, {limit} {bounds.variables[name]}"
        return Buffer(np.dtype(np.int32), len(p.bias), meaning)

    return CLayer(
        template="ops/neurons.c.j2",
        context=NeuronsInC(plans, p.firing, p.emit == "spikes", bounds.saturating),
        constants=constants,
        variables={name: variable(name) for name in bounds.variables},
        scratch={name: buffer for synapses in plans for name, buffer in synapses.scratch().items()},
        kernels=tuple(synapses.kernel for synapses in plans if synapses.kernel),
    )

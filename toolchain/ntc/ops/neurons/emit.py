"""Integer neurons as the template `ops/neurons.c.j2` needs them."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.c_layer import Buffer, CLayer, Tuning, per_neuron
from ntc.ops.neurons.bounds import Bounds, IntParameters
from ntc.ops.neurons.constants import UpdateConstants, update_constants
from ntc.ops.neurons.rules import Firing
from ntc.ops.neurons.update_kernel import UpdateKernel, update_kernel
from ntc.ops.synapses.kernels import plan
from ntc.ops.synapses.layout import SynapsesInC

MEANINGS = {"i": "synaptic current", "v": "membrane"}


@dataclass(frozen=True)
class NeuronsInC:
    synapses: tuple[SynapsesInC, ...]
    constants: UpdateConstants
    firing: Firing | None
    emits_spikes: bool
    saturating: frozenset[str]
    kernel: UpdateKernel | None  # the loop over the neurons, in assembly


def emit(p: IntParameters, bounds: Bounds, exponent: int, tuning: Tuning) -> CLayer:
    tags = [f"_{index}" for index in range(len(p.synapses))] if len(p.synapses) > 1 else [""]
    plans = tuple(plan(synapses, tag, tuning) for synapses, tag in zip(p.synapses, tags, strict=True))
    update = update_constants(p, bounds, tags, whole_decays=tuning.instructions not in ("any", "thumb1"))
    kernel = update_kernel(p, bounds, plans, update, tuning) if tuning.dsp else None

    constants = update.fields()
    if p.v_start.any():
        channel = max(synapses.repeats for synapses in p.synapses)
        constants["v_start"] = per_neuron(p.v_start, "the membrane before the first step", channel)
    for synapses in plans:
        constants |= synapses.constants()

    def variable(name: str) -> Buffer:
        limit = "saturating at" if name in bounds.saturating else "proved to stay in"
        meaning = f"{MEANINGS[name]} in steps of 2^{exponent}, {limit} {bounds.variables[name]}"
        if name == "v" and kernel and kernel.marks_spikes:
            meaning += ". The assembly flips bit 31 for a spike not yet reset"
        return Buffer(np.dtype(np.int32), len(p.bias), meaning)

    return CLayer(
        template="ops/neurons.c.j2",
        context=NeuronsInC(plans, update, p.firing, p.emit == "spikes", bounds.saturating, kernel),
        constants=constants,
        variables={name: variable(name) for name in bounds.variables},
        scratch={name: buffer for synapses in plans for name, buffer in synapses.scratch().items()},
        kernels=tuple(k for k in (*(synapses.kernel for synapses in plans), kernel) if k),
    )

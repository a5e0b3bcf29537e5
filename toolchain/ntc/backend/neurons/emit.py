"""Integer neurons as the templates `ops/neurons.c.j2` and `ops/touched_neurons.c.j2` need them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntc.backend.layout import Layout
from ntc.backend.neurons.constants import UpdateConstants, update_constants
from ntc.backend.neurons.rest import Bounds, fires_again, rests, saturates_only_on_spikes
from ntc.backend.neurons.settle_kernel import SettleKernel, settle_kernel
from ntc.backend.neurons.thumb1_kernel import Thumb1Kernel, thumb1_kernel
from ntc.backend.neurons.update_kernel import UpdateKernel, idle_kernel, update_kernel
from ntc.backend.synapses.choice import plan
from ntc.backend.synapses.plan import SynapsesInC
from ntc.backend.synapses.scatter import ByPosition
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Buffer, CLayer, per_neuron
from ntc.ops.neurons.integer import IntNeurons, NeuronNumbers
from ntc.ops.neurons.rules import Firing

MEANINGS = {"i": "synaptic current", "v": "membrane"}


@dataclass(frozen=True)
class NeuronsInC:
    synapses: tuple[SynapsesInC, ...]
    constants: UpdateConstants
    firing: Firing | None
    emits_spikes: bool
    saturating: frozenset[str]
    kernel: UpdateKernel | Thumb1Kernel | SettleKernel | None  # the loop over the neurons, in assembly
    idle: UpdateKernel | None  # the same, for a step in which no event arrives
    saturates_on_spikes: bool  # the membrane needs its check only where the neuron fires
    fires_again: str  # for a layer that updates only what was touched; see `fires_again`


def emit(layer: IntNeurons, tuning: Tuning) -> CLayer:
    p, exponent = layer.parameters, layer.exponent
    bounds = Bounds({name: layer.bounds.values[name] for name in layer.variables}, frozenset(layer.checks))
    tags = [f"_{index}" for index in range(len(p.synapses))] if len(p.synapses) > 1 else [""]
    update = update_constants(p, bounds, tags, whole_decays=tuning.arm)
    touched = _touched_only(p, bounds, update, tuning)
    plans = (touched,) if touched else tuple(plan(s, tag, tuning) for s, tag in zip(p.synapses, tags, strict=True))
    scratch = {name: buffer for synapses in plans for name, buffer in synapses.scratch().items()}
    words = Buffer(np.dtype(np.int32), layer.size, "")
    shared = {name: update.named[name] for name in update.shared}
    layout = Layout.of(layer, dict.fromkeys(bounds.variables, words), shared, scratch)
    kernel, update = (None, update) if touched else _assembly(p, bounds, plans, update, layout, tuning)
    settle = settle_kernel(p, touched) if touched else None
    context = NeuronsInC(
        synapses=plans,
        constants=update,
        firing=p.firing,
        emits_spikes=p.emit == "spikes",
        saturating=bounds.saturating,
        kernel=kernel or settle,
        idle=idle_kernel(p, bounds, update, layout, tuning) if isinstance(kernel, UpdateKernel) else None,
        saturates_on_spikes="v" in bounds.saturating and saturates_only_on_spikes(p),
        fires_again=fires_again(p) if touched else "",
    )

    constants = update.fields() | ({"scales": settle.scales(p)} if settle else {})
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
        if touched:
            meaning += ". They lie position by position" + (", less the floor" if p.floor is not None else "")
        return Buffer(np.dtype(np.int32), len(p.bias), meaning)

    return CLayer(
        template="ops/touched_neurons.c.j2" if touched else "ops/neurons.c.j2",
        context=context,
        constants=constants,
        variables={name: variable(name) for name in bounds.variables},
        scratch=scratch,
        offsets=layout.offsets if kernel or touched else (),
        kernels=tuple(k for k in (*(synapses.kernel for synapses in plans), context.kernel, context.idle) if k),
        writes_output=p.emit == "membrane",
    )


def _assembly(
    p: NeuronNumbers,
    bounds: Bounds,
    plans: Sequence[SynapsesInC],
    update: UpdateConstants,
    layout: Layout,
    tuning: Tuning,
) -> tuple[UpdateKernel | Thumb1Kernel | None, UpdateConstants]:
    """The loop over the neurons, if the core has one for them, and the constants as it reads them."""
    if not tuning.arm:
        return None, update
    if tuning.thumb1:
        return thumb1_kernel(p, bounds, plans, update, layout, tuning), update
    packed = replace(update, short_scales=update.scales_in_halves)
    kernel = update_kernel(p, bounds, plans, packed, layout, tuning)
    return kernel, packed if kernel else update


def _touched_only(p: NeuronNumbers, bounds: Bounds, update: UpdateConstants, tuning: Tuning) -> ByPosition | None:
    synapses = p.synapses[0]
    if len(p.synapses) > 1 or not synapses.window or update.by_neuron or not rests(p, bounds):
        return None
    # Adding a current early is exact if it is not rounded.
    spills = not synapses.shift and tuning.arm
    touched = ByPosition("", synapses, tuning, touched_only=True, spills=spills)
    return touched if touched.applies else None

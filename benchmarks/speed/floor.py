"""The least cycles per step of any kernel that adds one stored weight per synaptic event and keeps 32-bit state."""

from dataclasses import replace

import numpy as np

from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import OUT, Array
from ntc.ops.synapses.model import IntSynapses
from speed.layout import lay_out
from speed.workloads import Workload

# Cycles per event, by core and weight bits: a load for each word of weights, and the fewest operations that add them.
EVENT = {"cortex-m4": {8: 0.75, 16: 1.5}, "cortex-m0plus": {8: 1.25, 16: 1.5}}
CONVOLUTION_EVENT = 1.75  # its sums are in memory: 3 loads, 2 additions and 2 stores for 4 events
VARIABLE = 4  # load, decay, add, store
THRESHOLD = 2  # compare, branch


def floors(workload: Workload, bits: int) -> dict[str, float]:
    """By core. A layer that need not visit untouched neurons pays only for its events."""
    layers = [layer for layer in lay_out(workload) if layer.kind == "neurons"]
    updates = sum(
        layer.size * (VARIABLE * len(layer.op.variables) + THRESHOLD * bool(layer.op.parameters.firing))
        for layer in layers
        if not layer.only_when_touched
    )
    shares = activity(workload)
    events = {True: 0.0, False: 0.0}
    for group in (group for layer in workload.neurons for group in layer.parameters.synapses):
        events[group.window is not None] += _events(group, shares[group.source])
    fixed = updates + CONVOLUTION_EVENT * events[True]
    return {core: fixed + price[bits] * events[False] for core, price in EVENT.items()}


def activity(workload: Workload) -> dict[str, Array]:
    """The share of steps in which each value of each layer is not zero."""
    engine = IntEngine(workload.program)
    counts = {layer.name: np.zeros(layer.size) for layer in workload.program.layers}
    for _ in engine.steps(workload.inputs):
        for name, state in engine.state().items():
            counts[name] += np.count_nonzero(state[OUT], axis=0)
    return {name: count / np.prod(workload.inputs.shape[:2]) for name, count in counts.items()}


def _events(group: IntSynapses, shares: Array) -> float:
    reals = group.as_reals(1.0)
    return float(replace(reals, weights=np.ones_like(reals.weights)).current(shares[None]).sum())

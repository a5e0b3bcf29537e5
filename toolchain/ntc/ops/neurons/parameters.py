"""The numbers of a layer of neurons in float. `Neurons` gives their equation."""

from dataclasses import dataclass

from ntc.ir.arrays import Floats
from ntc.ops.neurons.rules import Emit, Firing
from ntc.ops.synapses.model import Folding, Synapses


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    """Each array has one value per neuron, in model units and per step."""

    synapses: tuple[Synapses, ...]
    bias: Floats
    gain: Floats
    synapse_decay: Floats | None
    decay: Floats
    leak: Floats
    v_start: Floats
    firing: Firing | None
    threshold: Floats  # unused without `firing`
    v_reset: Floats
    floor: float | None = None
    emit: Emit = "spikes"
    weight_bits: int = 16
    span: float | None = None  # state saturates at +-span, unless it is proved to stay inside
    max_spikes: int | None = None  # of one multi-spike neuron in one step
    folding: Folding | None = None  # None if the weights and the bias are the framework's own
    gain_from_decay: bool = False  # whether the framework computes the gain as 1 - decay

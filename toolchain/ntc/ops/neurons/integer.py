"""The LIF family in integers. Its step is that of any cell; this is the record of its numbers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.quantise import DEFAULT_MAX_SPIKES, Quantised
from ntc.ops.cells.rounding import codes, least_passing, span_codes
from ntc.ops.fixed import INT32_MAX, loss_of
from ntc.ops.neurons.rules import Emit, Firing
from ntc.ops.synapses.model import IntSynapses

if TYPE_CHECKING:
    from ntc.ops.neurons.model import Neurons


@dataclass(frozen=True, eq=False)
class NeuronNumbers:
    """Each array has one value per neuron, in state steps.

    The hash of a model covers these fields in this order, so that it does not move when the compiler's insides do.
    """

    synapses: tuple[IntSynapses, ...]
    bias: Ints
    synapse_loss: Ints | None  # see `fixed.loss_of`
    loss: Ints
    leak: Ints
    v_start: Ints
    firing: Firing | None
    threshold: Ints  # the least membrane that fires, under either comparison
    drop: Ints  # what a spike subtracts
    v_reset: Ints
    floor: int | None
    emit: Emit
    span: int
    max_spikes: int


@dataclass(frozen=True, eq=False)
class IntNeurons(IntCells):
    fingerprint: tuple[int, NeuronNumbers]

    @property
    def exponent(self) -> int:
        """Its state counts steps of 2^exponent."""
        return self.fingerprint[0]

    @property
    def parameters(self) -> NeuronNumbers:
        return self.fingerprint[1]


def rounded_numbers(layer: "Neurons", quantised: Quantised) -> NeuronNumbers:
    exponent, firing = quantised.exponents["v"], layer.firing
    bias, leak = layer.gain * layer.bias, layer.leak
    if layer.synapse_decay is None:  # the two are one constant of one sum
        bias, leak = bias + leak, np.zeros_like(leak)
    drop = codes(layer.threshold, exponent)
    return NeuronNumbers(
        synapses=quantised.synapses,
        bias=codes(bias, exponent),
        synapse_loss=None if layer.synapse_decay is None else loss_of(layer.synapse_decay),
        loss=loss_of(layer.decay),
        leak=codes(leak, exponent),
        v_start=codes(layer.v_start, exponent),
        firing=firing,
        threshold=least_passing(layer.threshold, not firing or firing.fire == ">", exponent),
        drop=np.maximum(drop, 1) if firing and firing.multi_spike else drop,
        v_reset=codes(layer.v_reset, exponent),
        floor=None if layer.floor is None else int(codes(np.array(layer.floor), exponent)),
        emit=layer.emit,
        span=span_codes(quantised.spans["v"], exponent, layer.state_bits == 16),
        max_spikes=layer.max_spikes or (DEFAULT_MAX_SPIKES if layer.spiking else INT32_MAX),
    )

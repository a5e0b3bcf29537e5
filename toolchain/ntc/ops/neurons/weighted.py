"""The entry in net.yaml of any model of a neuron: a layer with synapses."""

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ops.neurons.model import Neurons
from ntc.ops.spec import Builder, LayerSpec, Precision, StateBits, WeightBits
from ntc.ops.synapses.model import Synapses
from ntc.ops.synapses.spec import SynapsesSpec, each_neuron


class WeightedSpec(SynapsesSpec, LayerSpec):
    precision: Precision | None = None

    def currents(self, builder: Builder) -> Neurons:
        """Adds a layer `NAME.in` that emits weights times sources plus bias, as analog values in a proved range."""
        synapses = self.synapses(builder)
        size = synapses[0].size
        layer = Neurons(
            f"{self.name}.in",
            size,
            synapses=synapses,
            bias=self.per_neuron(builder, synapses[0], "bias"),
            gain=np.ones(size),
            synapse_decay=None,
            firing=None,
            threshold=np.ones(size),
            emit="membrane",
            weight_bits=self.weight_bits(builder),
            decay=np.zeros(size),
            leak=np.zeros(size),
            v_start=np.zeros(size),
            v_reset=np.zeros(size),
        )
        builder.add(layer)
        return layer

    def per_neuron(self, builder: Builder, synapses: Synapses, key: str, *, decay: bool = False) -> Floats:
        """The array under `key`, which may also hold one value, or one for each channel of a convolution."""
        values = each_neuron(builder, synapses, getattr(self, key), key)
        if decay and (values.min() < 0 or values.max() > 1):
            raise builder.error(f"{key} is the share kept per step, so it must lie in 0..1", key)
        return values

    def weight_bits(self, builder: Builder) -> WeightBits:
        return self._precision(builder).weights

    def state_bits(self, builder: Builder) -> StateBits:
        return self._precision(builder).state

    def _precision(self, builder: Builder) -> Precision:
        return Precision(weights=builder.weight_bits, state=builder.state_bits).overridden(self.precision)

    def synapses(self, builder: Builder) -> tuple[Synapses, ...]:
        return self.read_synapses(builder, self.name, None)

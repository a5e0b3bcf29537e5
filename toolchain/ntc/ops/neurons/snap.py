"""A layer of neurons with the parameters that quantisation leaves as they are."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ir.proof import UNIT_ROUNDOFF
from ntc.ops.cells.proof.reference import Reference
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.synapses.model import IntSynapses, Synapses

if TYPE_CHECKING:
    from ntc.ops.neurons.model import Neurons

GRID_HEADROOM = 1.25  # rounding to the grid moves the sums a little, and the range analysis with them
JUST_BELOW = 1 - 2.0**-44  # a largest weight that came back a rounding too high would get the next scale up


def snap(layer: "Neurons", lowered: IntNeurons) -> "Neurons":
    """The gain and the decays stay: Q31 holds a decay more finely than float32 does."""
    layer = replace(layer, folding=None, rounding_data=None)
    reference = Reference(layer.dynamics, layer.form, lowered, UNIT_ROUNDOFF["float32"])
    if reference.only_adds:
        return _on_a_grid(layer, lowered, reference.largest_sum(lowered))
    q = 2.0**lowered.exponent
    inverse = np.divide(1, layer.gain, out=np.zeros(layer.size), where=layer.gain != 0)
    leak = layer.leak if layer.synapse_decay is None else 0  # which quantisation moved into the bias

    def weights(group: IntSynapses) -> Synapses:
        exact = (layer.gain == 1) & (np.frexp(float(group.source_format.step))[0] == 0.5)
        return group.as_reals(q).scaled(inverse * np.where(exact, 1, JUST_BELOW))

    return replace(
        layer,
        synapses=tuple(map(weights, lowered.synapses)),
        bias=np.where(layer.bias == 0, 0, (lowered.parameters.bias * q - leak) * inverse),
    )


def _on_a_grid(layer: "Neurons", lowered: IntNeurons, largest: Floats) -> "Neurons":
    """Rounds each neuron to a power of two that fits the weights' width, and on which float32 holds every sum.

    The integer model's own scales would not do: its state has 30 bits, and float32 has 24.
    """
    peak = np.max([abs(group.weights).reshape(layer.size, -1).max(axis=1) for group in layer.synapses], axis=0)
    finest = np.maximum(peak / (2 ** (layer.weight_bits - 1) - 1), GRID_HEADROOM * largest * UNIT_ROUNDOFF["float32"])
    # Four state steps at least, in case the snapped layer is given a coarser step.
    grid = 2.0 ** np.ceil(np.log2(np.maximum(finest, 2.0 ** (lowered.exponent + 2))))

    def rounded(values: Floats) -> Floats:
        return np.asarray((np.rint(values.T / grid) * grid).T)

    threshold = rounded(layer.threshold)
    return replace(
        layer,
        synapses=tuple(Synapses(group.source, rounded(group.weights)) for group in layer.synapses),
        bias=rounded(layer.bias),
        v_start=rounded(layer.v_start),
        v_reset=rounded(layer.v_reset),
        threshold=np.where(layer.threshold > 0, np.maximum(threshold, grid), threshold),
        floor=None if layer.floor is None else float(np.rint(layer.floor / grid.max()) * grid.max()),
    )

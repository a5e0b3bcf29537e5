"""What `certify` can say about a layer of neurons."""

from typing import TYPE_CHECKING

import numpy as np

from ntc.ir.proof import Enclosure, Envelope, Prover, Saturation, Side
from ntc.ops.neurons.arithmetic import IntegerArithmetic, ReferenceArithmetic
from ntc.ops.neurons.bounds import safe_steps
from ntc.ops.neurons.enclosure import ThreeValued
from ntc.ops.neurons.envelope import SignedEnvelope
from ntc.ops.neurons.integer import IntNeurons

if TYPE_CHECKING:
    from ntc.ops.neurons.model import Neurons


class NeuronsProver(Prover):
    def __init__(self, layer: "Neurons", lowered: IntNeurons, roundoff: float) -> None:
        self.layer, self.lowered = layer, lowered
        self.reference = ReferenceArithmetic(layer, lowered, roundoff)
        self.integer = IntegerArithmetic(layer, lowered)

    def envelope(self, batch: int) -> Envelope:
        return SignedEnvelope(self.layer, self.reference, self.integer, batch)

    def enclosure(self, side: Side, batch: int) -> Enclosure:
        return ThreeValued(self.integer if side == "integer" else self.reference, batch)

    def saturations(self) -> list[Saturation]:
        p = self.lowered.parameters
        return [
            Saturation(self.layer.name, name, p.max_spikes if name == "spikes" else p.span * self.integer.step, steps)
            for name, steps in safe_steps(p, self.lowered.bounds.saturating).items()
        ]

    @property
    def exact(self) -> bool:
        room = self.reference.exact_below
        if room is None or not self.integer.lossless:
            return False
        bias = abs(self.layer.bias) if self.layer.folding is None else self.layer.folding.biases.sum(axis=1)
        return bool(np.all(self.lowered.largest_sum() + bias < room))

"""Rockpool's torch modules."""

from typing import Any

import numpy as np

from ntc.frontend.capture.cells import Cell, Dynamics, Produced
from ntc.frontend.capture.tensors import Module, Tensor, floats
from ntc.ir.arrays import Array
from ntc.ops.input import COUNT_MAX
from ntc.ops.neurons.rules import Firing

SPIKE_FUNCTIONS = ("StepPWL", "PeriodicExponential")  # they differ only in their gradients


class RockpoolCell(Cell):
    package = "rockpool"
    kinds = ("LIFTorch", "ExpSynTorch")
    bases = ("LIFBaseTorch", "RateTorch", "UpDownTorch")

    @classmethod
    def clear(cls, module: Module) -> None:
        for name in ("vmem", "isyn", "spikes"):
            if module._buffers.get(name) is not None:
                module._buffers[name].zero_()

    def dynamics(self) -> Dynamics:
        cell = self.module
        if floats(cell.noise_std).any():
            raise self.refuse("noise (`noise_std`)")
        if self.kind == "ExpSynTorch":
            decay = np.exp(-float(cell.dt) / floats(cell.tau))
            return Dynamics(decay, gain=decay)

        function = getattr(cell.spike_generation_fn, "__self__", type(None)).__name__
        if function not in SPIKE_FUNCTIONS:
            raise self.refuse(f"a spike function other than {' and '.join(SPIKE_FUNCTIONS)}")
        decays = np.broadcast_to(floats(cell.beta), (cell.size_out, cell.n_synapses))
        if (decays != decays[:, :1]).any():
            raise self.refuse("several synapses with different time constants")
        most = float(cell.max_spikes_per_dt)
        return Dynamics(
            floats(cell.alpha),
            gain=decays[:, 0],
            synapse_decay=decays[:, 0],
            leak=floats(cell.bias),
            firing=Firing("subtract", ">=", multi_spike=most > 1),
            threshold=floats(cell.threshold),
            max_spikes=int(most) if 1 < most <= COUNT_MAX else None,
        )

    def steps_first(self, values: Array) -> Array:
        return values.reshape(-1, *values.shape[-2:]).swapaxes(0, 1)

    def produced(self, result: Any) -> list[Produced]:
        return [Produced("membrane" if self.kind == "ExpSynTorch" else "spikes", result)]

    def feed(self, inputs: Tensor) -> Tensor:
        inputs = inputs.expand(*inputs.shape[:-1], self.module.size_in)
        if self.module.size_in == self.module.size_out:
            return inputs
        return inputs.unflatten(-1, (self.module.size_out, -1)).sum(-1)

    def feedback(self, spikes: Tensor) -> Tensor | None:
        weights = getattr(self.module, "w_rec", None)
        return self.feed(spikes @ weights) if weights is not None and weights.any() else None

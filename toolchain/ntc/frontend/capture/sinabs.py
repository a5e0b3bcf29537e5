"""Sinabs's layers."""

from dataclasses import replace
from typing import Any

import numpy as np

from ntc.frontend.capture.cells import Cell, Dynamics, Produced
from ntc.frontend.capture.tensors import Module, Tensor, floats
from ntc.ir.arrays import Array
from ntc.ops.neurons.rules import Firing


class SinabsCell(Cell):
    package = "sinabs"
    kinds = ("LIF", "IAF", "ExpLeak", "LIFRecurrent", "IAFRecurrent", "LIFSqueeze", "IAFSqueeze", "ExpLeakSqueeze")
    bases = ("StatefulLayer",)
    recurrent_bias_at_start = False

    @classmethod
    def clear(cls, module: Module) -> None:
        for name in ("v_mem", "i_syn"):
            if module._buffers.get(name) is not None:
                module._buffers[name] = module._buffers[name].new_zeros(0)

    def dynamics(self) -> Dynamics:
        layer = self.module
        decay = floats(layer.alpha_mem_calculated)
        synapse_decay = None if layer.alpha_syn_calculated is None else floats(layer.alpha_syn_calculated)
        gain = (1 - decay if layer.norm_input else 1.0) * (1.0 if synapse_decay is None else synapse_decay)
        dynamics = Dynamics(decay, gain, synapse_decay, floor=self._floor())
        if layer.spike_fn is None:
            if dynamics.floor is not None:
                raise self.refuse("an output that is read before `min_v_mem` applies")
            return dynamics

        most = self._most_spikes()
        dynamics = replace(dynamics, threshold=floats(layer.spike_threshold), max_spikes=None if most == 1 else most)
        reset = type(layer.reset_fn).__name__
        if reset == "MembraneReset":
            # Sinabs adds reset_value at every step, spike or not. The membrane here is Sinabs's less that value.
            shift = float(layer.reset_fn.reset_value)
            floor = None if dynamics.floor is None else dynamics.floor - shift
            firing = Firing("zero", ">=", most != 1)
            return replace(dynamics, firing=firing, leak=decay * shift, v_start=-shift, floor=floor)
        if reset != "MembraneSubtract":
            raise self.refuse(f"the reset {reset}")
        subtracted = layer.reset_fn.subtract_value
        if subtracted is not None and not np.allclose(floats(subtracted), dynamics.threshold, rtol=1e-7, atol=0):
            raise self.refuse("a `subtract_value` other than the threshold")
        return replace(dynamics, firing=Firing("subtract", ">=", most != 1))

    def _floor(self) -> float | None:
        if self.module.min_v_mem is None:
            return None
        floors = np.unique(floats(self.module.min_v_mem))
        if len(floors) > 1:
            raise self.refuse("a `min_v_mem` for each neuron")
        return float(floors[0]) if floors[0] > -np.inf else None

    def _most_spikes(self) -> int | None:
        function = self.module.spike_fn
        name = getattr(function, "__name__", type(function).__name__)
        if name == "MaxSpike":
            return None if function.max_num_spikes_per_bin is None else int(function.max_num_spikes_per_bin)
        if name not in ("SingleSpike", "MultiSpike"):
            raise self.refuse(f"the spike function {name}")
        return 1 if name == "SingleSpike" else None

    def steps_first(self, values: Array) -> Array:
        if self.kind.endswith("Squeeze"):
            values = values.reshape(self.module.batch_size, self.module.num_timesteps, *values.shape[1:])
        return values.swapaxes(0, 1)

    def folded_batch(self, rows: int) -> int | None:
        if not self.kind.endswith("Squeeze"):
            return None
        return int(self.module.batch_size if self.module.batch_size > 0 else rows // self.module.num_timesteps)

    def produced(self, result: Any) -> list[Produced]:
        output = Produced("membrane" if self.module.spike_fn is None else "spikes", result)
        if getattr(self.module.reset_fn, "reset_value", 0):
            return [output]
        recorded = self.module.recordings.get("v_mem") if not self.kind.endswith("Squeeze") else None
        membranes = [] if recorded is None else [Produced("membrane", recorded)]
        return [output, *membranes, Produced("membrane", self.module.v_mem, every_step=False)]

    def feedback(self, spikes: Tensor) -> Tensor | None:
        return self.module.rec_connect(spikes) if self.kind.endswith("Recurrent") else None

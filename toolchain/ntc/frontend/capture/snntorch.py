"""snnTorch's cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ntc.frontend.capture.cells import Cell, Dynamics, Produced, Variable
from ntc.frontend.capture.tensors import Module, Tensor, floats, torch
from ntc.ir.arrays import Array
from ntc.ops.neurons.rules import Firing, Reset

WHOLE_SEQUENCE = ("LeakyParallel", "StateLeaky", "LinearLeaky")
STATES: dict[str, Variable] = {"spk": "spikes", "syn": "current", "mem": "membrane"}


class SnnTorchCell(Cell):
    package = "snntorch"
    kinds = ("Leaky", "Synaptic", "RLeaky", "RSynaptic", "Lapicque", "Alpha", *WHOLE_SEQUENCE)
    bases = ("SpikingNeuron",)

    @classmethod
    def clear(cls, module: Module) -> None:
        for name in (*STATES, "syn_exc", "syn_inh"):
            if module._buffers.get(name) is not None:
                module._buffers[name] = module._buffers[name].new_zeros(0)

    def dynamics(self) -> Dynamics:
        cell = self.module
        for option in ("inhibition", "state_quant"):
            if getattr(cell, option, False):
                raise self.refuse(f"`{option}`")
        firing = Firing(self._reset(), self.comparison(cell.spike_grad))
        dynamics = Dynamics(
            1.0, firing=firing, threshold=floats(cell.threshold), spike_height=floats(cell.graded_spikes_factor)
        )
        if self.kind == "LeakyParallel":
            return self._rectified(dynamics)
        if self.kind in WHOLE_SEQUENCE:
            if cell.kernel_truncation_steps is not None:
                raise self.refuse("`kernel_truncation_steps`")
            # These cells apply graded_spikes_factor twice.
            return replace(dynamics, decay=np.exp(-1 / floats(cell.tau)), spike_height=dynamics.spike_height**2)
        if self.kind == "Lapicque":
            gain = floats(cell.time_step) / floats(cell.C)
            return replace(dynamics, decay=1 - gain / floats(cell.R), gain=gain)
        beta = floats(cell.beta).clip(0, 1)
        alpha = floats(cell.alpha).clip(0, 1) if self.kind in ("Synaptic", "RSynaptic", "Alpha") else None
        dynamics = replace(dynamics, decay=beta, synapse_decay=alpha)
        if self.kind == "Alpha" and alpha is not None:
            if firing.reset != "none":
                raise self.refuse('a reset of the synaptic currents, as Alpha has unless reset_mechanism="none"')
            # The difference of two filters is the two in series, a step late.
            return replace(dynamics, gain=(alpha - beta) * np.log(beta) / np.log(beta / alpha), input_delay=1)
        return dynamics

    def _reset(self) -> Reset:
        if self.kind in WHOLE_SEQUENCE:
            return "none"
        # The cell binds this when it is made, and keeps it whatever reset_mechanism is set to later.
        mechanism = self.module.state_function.__name__
        at_once = self.kind in ("Leaky", "Synaptic", "RLeaky") and not self.module.reset_delay
        if mechanism == "_base_sub":
            return "subtract_guarded" if at_once else "subtract_next"
        if mechanism == "_base_zero":
            return "zero" if at_once else "zero_deferred" if self.kind == "Leaky" else "zero_next"
        return "none"

    def _rectified(self, dynamics: Dynamics) -> Dynamics:
        """LeakyParallel is a ReLU RNN whose recurrent weights are its decays."""
        recurrent = floats(self.module.rnn.weight_hh_l0)
        if (recurrent != np.diag(recurrent.diagonal())).any():
            raise self.refuse("weights between membranes (`weight_hh_enable`)")
        if np.any(dynamics.threshold < 0):
            raise self.refuse("a threshold below the floor")
        return replace(dynamics, decay=recurrent.diagonal(), floor=0.0)

    def steps_first(self, values: Array) -> Array:
        return values if self.kind in WHOLE_SEQUENCE else values[None]

    def keeps_own_state(self) -> bool:
        return self.kind in WHOLE_SEQUENCE

    def states(self, arguments: Mapping[str, Any]) -> dict[Variable, Tensor]:
        if self.kind in WHOLE_SEQUENCE:
            return {}
        states = {}
        for name, variable in STATES.items():
            state = self.module._buffers.get(name) if arguments.get(name) is None else arguments[name]
            if state is not None and state.shape == arguments["input_"].shape:  # the cell drops any other
                states[variable] = state
        return states

    def produced(self, result: Any) -> list[Produced]:
        if self.kind in ("StateLeaky", "LinearLeaky") and not self.module.output:
            return [Produced("membrane", result)]
        spikes, *others = result if isinstance(result, tuple) else (result,)
        if self.kind in WHOLE_SEQUENCE:
            return [Produced("spikes", spikes), *(Produced("membrane", membrane) for membrane in others)]
        currents = [self.module._buffers[name] for name in ("syn", "syn_exc", "syn_inh") if hasattr(self.module, name)]
        return [
            Produced("spikes", spikes),
            Produced("membrane", self.module.mem),
            *(Produced("current", current) for current in currents),
        ]

    def feed(self, inputs: Tensor) -> Tensor:
        if self.kind == "LeakyParallel":
            rnn = self.module.rnn
            current = torch.nn.functional.linear(inputs, rnn.weight_ih_l0)
            return current + (rnn.bias_ih_l0 + rnn.bias_hh_l0) if rnn.bias else current
        return self.module.linear(inputs) if self.kind == "LinearLeaky" else inputs

    def feedback(self, spikes: Tensor) -> Tensor | None:
        return self.module.recurrent(spikes) if self.kind in ("RLeaky", "RSynaptic") else None

"""Norse's cells."""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ntc.frontend.capture.cells import Cell, Dynamics, Produced, Variable
from ntc.frontend.capture.tensors import Module, Tensor, floats, torch
from ntc.ir.arrays import Array
from ntc.ops.neurons.rules import Firing, Reset

WHOLE_SEQUENCE = ("LIF", "LIFRecurrent", "IAF", "LI")
STATES: dict[str, Variable] = {"z": "spikes", "i": "current", "v": "membrane"}
RESETS: dict[str, Reset] = {"reset_value": "zero", "reset_subtract": "subtract"}


class NorseCell(Cell):
    package = "norse"
    kinds = (
        *("LIFCell", "LIFRecurrentCell", "LIFBoxCell", "IAFCell", "LICell", "LILinearCell", "LIBoxCell"),
        *WHOLE_SEQUENCE,
    )
    bases = ("SNN", "SNNCell", "SNNRecurrent", "SNNRecurrentCell")

    @classmethod
    def clear(cls, module: Module) -> None:
        """The caller holds all state."""

    def dynamics(self) -> Dynamics:
        p, dt = self.module.p, float(self.module.dt)
        if hasattr(p, "tau_mem_inv"):
            rate, v_leak = dt * floats(p.tau_mem_inv), floats(p.v_leak)
            synapse_decay = 1 - dt * floats(p.tau_syn_inv) if hasattr(p, "tau_syn_inv") else None
            dynamics = Dynamics(1 - rate, rate, synapse_decay, leak=rate * v_leak, v_start=v_leak)
        else:
            dynamics = Dynamics(1.0, v_start=floats(p.v_reset))
        if not hasattr(p, "v_th"):
            return dynamics
        return replace(dynamics, firing=self._firing(), threshold=floats(p.v_th), v_reset=floats(p.v_reset))

    def _firing(self) -> Firing:
        p = self.module.p
        reset = getattr(p.reset_method, "__name__", "") if hasattr(p, "reset_method") else "reset_value"
        if reset not in RESETS:
            raise self.refuse("a `reset_method` other than reset_value and reset_subtract")
        threshold = importlib.import_module("norse.torch.functional.threshold").threshold
        return Firing(RESETS[reset], self.comparison(lambda v: threshold(v, p.method, p.alpha)))

    def steps_first(self, values: Array) -> Array:
        return values if self.kind in WHOLE_SEQUENCE else values[None]

    def keeps_own_state(self) -> bool:
        return False

    def states(self, arguments: Mapping[str, Any]) -> dict[Variable, Tensor]:
        return _variables(arguments.get("state"))

    def produced(self, result: Any) -> list[Produced]:
        output, state = result
        every_step = self.kind not in WHOLE_SEQUENCE or self.module.record_states
        return [
            Produced("spikes" if hasattr(self.module.p, "v_th") else "membrane", output),
            *(Produced(variable, tensor, every_step) for variable, tensor in _variables(state).items()),
        ]

    def feed(self, inputs: Tensor) -> Tensor:
        weights = getattr(self.module, "input_weights", None)
        return inputs if weights is None else torch.nn.functional.linear(inputs, weights)

    def feedback(self, spikes: Tensor) -> Tensor | None:
        weights = getattr(self.module, "recurrent_weights", None)
        return None if weights is None else torch.nn.functional.linear(spikes, weights)


def _variables(state: object) -> dict[Variable, Tensor]:
    return {variable: getattr(state, name) for name, variable in STATES.items() if hasattr(state, name)}

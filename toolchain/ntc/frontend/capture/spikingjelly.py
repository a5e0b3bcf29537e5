"""SpikingJelly's activation-based neurons."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ntc.frontend.capture.cells import Cell, Dynamics, Produced, Variable
from ntc.frontend.capture.tensors import Module, Tensor, floats, torch
from ntc.ir.arrays import Array
from ntc.ops.neurons.rules import Firing

LEAKY = ("LIFNode", "ParametricLIFNode", "SimpleLIFNode")


class SpikingJellyCell(Cell):
    package = "spikingjelly"
    kinds = ("IFNode", "SimpleIFNode", "HalfThresholdIFNode", *LEAKY, "CUBALIFNode")
    bases = ("BaseNode", "SimpleBaseNode", "NonSpikingBaseNode")

    @classmethod
    def clear(cls, module: Module) -> None:
        if hasattr(module, "_memories"):
            module.reset()

    def dynamics(self) -> Dynamics:
        node = self.module
        soft = node.v_reset is None
        dynamics = Dynamics(
            1.0,
            firing=Firing("subtract" if soft else "zero", self.comparison(node.surrogate_function)),
            threshold=floats(node.v_threshold),
            v_reset=0.0 if soft else floats(node.v_reset),
            v_start=floats(node.v),
        )
        if self.kind == "CUBALIFNode":
            return replace(dynamics, decay=floats(node.v_decay), synapse_decay=floats(node.c_decay))
        if self.kind not in LEAKY:
            return dynamics
        rate = floats(node.w.sigmoid()) if self.kind == "ParametricLIFNode" else 1 / floats(node.tau)
        return replace(dynamics, decay=1 - rate, gain=rate if node.decay_input else 1.0, leak=rate * dynamics.v_reset)

    def steps_first(self, values: Array) -> Array:
        return values if self.module.step_mode == "m" else values[None]

    def states(self, arguments: Mapping[str, Any]) -> dict[Variable, Tensor]:
        return {"membrane": self.module.v} if torch.is_tensor(self.module.v) else {}

    def produced(self, result: Any) -> list[Produced]:
        produced = [Produced("spikes", result), Produced("membrane", self.module.v, every_step=False)]
        if self.module.step_mode == "m" and torch.is_tensor(getattr(self.module, "v_seq", None)):
            produced.append(Produced("membrane", self.module.v_seq))
        return produced

"""Leaky integrate-and-fire neurons whose threshold rises at each spike and then decays (Bellec et al. 2018, 2020)."""

from typing import ClassVar, Literal

import numpy as np

from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.layer import WrittenCells
from ntc.ops.cells.parse import parse
from ntc.ops.neurons.rules import Fire
from ntc.ops.neurons.weighted import WeightedSpec
from ntc.ops.spec import Builder, Numbers, Positive
from ntc.ops.synapses.model import SynapticSum

STEP = """\
u = decay * v + x{owed}
z = u {fire} threshold + a
{reset}
a = adaptation_decay * a + adaptation * z
"""
RESETS = {
    "subtract": "v = u - z * {amount}",
    "subtract_next": "v = u; owed = z * {amount}",
    "zero": "v = where(z, 0, u)",
}
AMOUNTS = {"baseline": "threshold", "adapted": "(threshold + a)"}


class AlifSpec(WeightedSpec):
    types: ClassVar[tuple[str, ...]] = ("alif",)

    decay: Numbers
    threshold: Numbers = 1.0
    adaptation: Numbers
    adaptation_decay: Numbers
    reset: Literal["subtract", "subtract_next", "zero"]
    subtracts: Literal["baseline", "adapted"] = "baseline"
    fire: Fire = ">"
    span: Positive | None = None

    def build(self, builder: Builder) -> WrittenCells:
        synapses = self.synapses(builder)
        keys = ("bias", "decay", "threshold", "adaptation", "adaptation_decay")
        values = {key: self.per_neuron(builder, synapses[0], key, decay=key.endswith("decay")) for key in keys}
        threshold, adaptation, size = values["threshold"], values["adaptation"], synapses[0].size
        if threshold.min() <= 0:
            raise builder.error(
                f"`threshold` must be above 0, and neuron {threshold.argmin()} has {threshold.min():g}", "threshold"
            )
        if adaptation.min() < 0:
            message = f"`adaptation` must be 0 or more, and neuron {adaptation.argmin()} has {adaptation.min():g}"
            raise builder.error(message, "adaptation")
        if self.reset == "zero" and self.subtracts == "adapted":
            raise builder.error("`reset: zero` subtracts nothing; remove this key, or change the reset", "subtracts")
        raised = (threshold + adaptation).max()
        if self.span is not None and self.span <= raised:
            raise builder.error(f"`span` must be above threshold + adaptation, which reaches {raised:g}", "span")

        reset = RESETS[self.reset].format(amount=AMOUNTS[self.subtracts])
        equation = parse(STEP.format(owed=" - owed" * ("owed" in reset), fire=self.fire, reset=reset))
        sums = {"x": SynapticSum(synapses, values.pop("bias"))}
        dynamics = Dynamics(size, equation, sums, values, dict.fromkeys(equation.carried, np.zeros(size)), "z")
        # `span` is the membrane's. A spike needs threshold + a below the membrane, so a stays within twice that.
        span = {name: self.span * (1 if name == "v" else 2) for name in equation.carried} if self.span else None
        weight_bits, state_bits = self.weight_bits(builder), self.state_bits(builder)
        return WrittenCells(self.name, size, dynamics, weight_bits=weight_bits, state_bits=state_bits, span=span)

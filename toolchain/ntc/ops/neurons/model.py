"""The LIF family in float: its numbers, and the equation that they stand in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Floats
from ntc.ir.program import IntLayer
from ntc.ir.readable import describe
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.layer import SPAN_HEADROOM, Cells, short_span
from ntc.ops.cells.parse import parse
from ntc.ops.cells.quantise import Quantised
from ntc.ops.cells.sizes import PROVED_GAIN_MAX
from ntc.ops.fixed import power_of_two_above
from ntc.ops.neurons.integer import IntNeurons, rounded_numbers
from ntc.ops.neurons.rules import Emit, Firing
from ntc.ops.neurons.snap import snap
from ntc.ops.synapses.model import Folding, Synapses, SynapticSum

GAIN_ROUNDINGS = 8  # a gain or a leak comes from r, dt and tau
UPDATE_ROUNDINGS = 3  # a product and two sums


@dataclass(frozen=True, eq=False, kw_only=True)
class Neurons(Cells):
    """Each array has one value per neuron, in model units and per step. One step, in this order:

    x = bias + sum of synaptic currents
    i = synapse_decay * i + gain * x   (i = gain * x without a synapse state)
    u = decay * v + i + leak
    fire and reset as `Firing` says    (v = u without a threshold)
    v = max(v, floor)
    """

    synapses: tuple[Synapses, ...]
    bias: Floats
    gain: Floats
    synapse_decay: Floats | None
    decay: Floats
    leak: Floats
    v_start: Floats
    firing: Firing | None
    threshold: Floats  # unused without `firing`
    v_reset: Floats
    floor: float | None = None
    emit: Emit = "spikes"
    span: float | None = None
    folding: Folding | None = None  # None if the weights and the bias are the framework's own
    gain_from_decay: bool = False  # whether the framework computes the gain as 1 - decay

    def __post_init__(self) -> None:
        for what, decay in (("decay", self.decay), ("synapse decay", self.synapse_decay)):
            if decay is not None and not ((decay >= 0) & (decay <= 1)).all():
                raise NtcError(
                    f"layer {self.name!r}: its {what} per step is {describe(decay)}, outside 0..1; "
                    "check the framework and the step `dt`"
                )
        if self.firing and self.firing.multi_spike:
            if self.firing.late:
                raise NtcError(
                    f"layer {self.name!r}: reset {self.firing.reset} undoes one spike a step; "
                    "add `multi_spike: false`, or choose subtract or zero"
                )
            if (self.threshold <= 0).any():
                raise NtcError(f"layer {self.name!r}: multi-spike neurons need thresholds above 0")

    @cached_property
    def dynamics(self) -> Dynamics:
        """A gain or a decay of 1 and a leak of 0 are left out, as they cost the frameworks no rounding."""
        current = "x" if (self.gain == 1).all() else "gain * x"
        integrated = ("v" if (self.decay == 1).all() else "decay * v") + " + i" + " + leak" * bool(self.leak.any())
        lines = [
            f"i = {current}" if self.synapse_decay is None else f"i = synapse_decay * i + {current}",
            self.firing.lines(integrated) if self.firing else f"v = {integrated}",
            "" if self.floor is None else "v = max(v, floor)",
        ]
        equation = parse("\n".join(lines))
        read = dict.fromkeys(name.name for line in equation.assignments for name in line.value.reads())
        parameters = {key: np.broadcast_to(getattr(self, key), self.size) for key in read if key in vars(self)}
        start = ({} if self.synapse_decay is None else {"i": np.zeros(self.size)}) | {"v": self.v_start}
        sums = {"x": SynapticSum(self.synapses, self.bias, self.folding)}
        return Dynamics(self.size, equation, sums, parameters, start, "z" if self.spiking else "v", self._errors())

    def with_sums(self, sums: Mapping[str, SynapticSum]) -> Self:
        return replace(self, synapses=sums["x"].synapses, bias=sums["x"].bias, folding=sums["x"].folding)

    def _errors(self) -> dict[str, Floats]:
        """Of the parameters that a framework derives from its time constants, in unit roundoffs."""

        def of_decay(decay: Floats) -> Floats:
            """As exp() within an ulp, or as 1 - dt/tau in four roundings. An update may round the undecayed value."""
            return np.where(decay < 1, 2 * decay + (4 + UPDATE_ROUNDINGS) * (1 - decay), 0)

        # Taking 1 - decay magnifies the decay's own error, and exp() that of its argument.
        derived = GAIN_ROUNDINGS + 4 * self.gain_from_decay / np.where(self.decay < 1, 1 - self.decay, np.inf)
        exponential = 4 * abs(np.log(np.maximum(abs(self.gain), 2.0**-60)))
        errors = {
            "decay": of_decay(self.decay),
            "gain": np.where(self.gain == 1, 0, derived + exponential) * abs(self.gain),
            "leak": derived * abs(self.leak),
        }
        return errors if self.synapse_decay is None else errors | {"synapse_decay": of_decay(self.synapse_decay)}

    @property
    def spiking(self) -> bool:
        return self.emit == "spikes"

    def measured_span(self, peaks: Mapping[str, float], is_weighed: bool) -> float | None:
        """One for both variables. Where little leaks away, a proved range would grow past use."""
        lost = (1 - self.decay) * (1 if self.synapse_decay is None else 1 - self.synapse_decay)
        short, threshold = self.state_bits == 16, max(float(np.median(self.threshold)), 0) if self.spiking else 0
        peak = max(*(peaks[name] for name in peaks if name != OUT), threshold)
        if self.span is not None or peak <= 0 or not (lost.min() * PROVED_GAIN_MAX < 1 or is_weighed or short):
            return None
        return short_span(peak, threshold) if short else power_of_two_above(SPAN_HEADROOM * peak)

    def lowered(self, quantised: Quantised) -> IntCells:
        numbers = quantised.exponents["v"], rounded_numbers(self, quantised)
        return IntNeurons(self.name, self.size, quantised.format, numbers, *quantised.parts, self.dynamics.equation)

    def snapped(self, lowered: IntLayer) -> "Neurons":
        assert isinstance(lowered, IntNeurons)
        return snap(self, lowered)

    def __str__(self) -> str:
        parts = [f"decay {describe(self.decay)}"]
        if self.synapse_decay is not None:
            parts.append(f"synapse decay {describe(self.synapse_decay)}")
        if self.firing:
            parts.append(f"threshold {describe(self.threshold)}, {self.firing}")
        if self.floor is not None:
            parts.append(f"floor {self.floor:g}")
        sources = ", ".join(self.sources)
        return f"{self.name}: {self.size} neurons from {sources}; {', '.join(parts)}; emits {self.emit}"

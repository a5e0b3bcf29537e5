"""Leaky integrate-and-fire neurons whose threshold rises at each spike and then decays (Bellec et al. 2018, 2020).

u = decay * v + current - owed
z = u > threshold + a
a = adaptation_decay * a + adaptation * z

A reset lowers v at once, or leaves its amount in `owed` for the next step.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ntc.errors import NtcError
from ntc.ir.arrays import FLAGS, OUT, Floats, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, per_neuron
from ntc.ir.formats import BINARY, Format
from ntc.ir.graph import Layer, OneSource
from ntc.ir.program import Flag, IntLayer
from ntc.ops.fixed import STATE_MAX, decay, loss_of, round_shift
from ntc.ops.neurons.weighted import WeightedSpec
from ntc.ops.spec import Builder, Numbers, Positive

Reset = Literal["subtract", "subtract_next", "zero"]
Subtracts = Literal["baseline", "adapted"]
Fire = Literal[">", ">="]

LOSS_BITS = 31  # `loss_of` gives Q31
LONGEST_SUM = 1024  # steps of the largest current that the default span holds, where the leak bounds no fewer
SPAN_THRESHOLDS = 32, 65536  # the least default span and the most
FEWEST_STEPS = 256  # of the state, below a threshold
WIDEST_SHIFT = 32  # by then every current but 0 saturates, or every current rounds to 0


class AlifSpec(WeightedSpec):
    types: ClassVar[tuple[str, ...]] = ("alif",)

    decay: Numbers
    threshold: Numbers = 1.0
    adaptation: Numbers
    adaptation_decay: Numbers
    reset: Reset
    subtracts: Subtracts = "baseline"
    fire: Fire = ">"
    span: Positive | None = None

    def build(self, builder: Builder) -> Layer:
        currents = self.currents(builder)
        synapses = currents.synapses[0]
        threshold = self.per_neuron(builder, synapses, "threshold")
        adaptation = self.per_neuron(builder, synapses, "adaptation")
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
        return Alif(
            self.name,
            currents.size,
            currents.name,
            Rule(self.reset, self.subtracts, self.fire),
            self.per_neuron(builder, synapses, "decay", decay=True),
            threshold,
            adaptation,
            self.per_neuron(builder, synapses, "adaptation_decay", decay=True),
            self.span,
        )


@dataclass(frozen=True)
class Rule:
    """When a neuron fires, and what that does to its membrane."""

    reset: Reset
    subtracts: Subtracts
    fire: Fire

    @property
    def late(self) -> bool:
        return self.reset == "subtract_next"

    def __str__(self) -> str:
        amount = "" if self.reset == "zero" else f" by the {self.subtracts} threshold"
        return f"fire {self.fire}, reset {self.reset}{amount}"


@dataclass(frozen=True, eq=False)
class Alif(OneSource):
    why_unproved: ClassVar[str] = "its threshold adapts"

    rule: Rule
    decay: Floats
    threshold: Floats
    adaptation: Floats
    adaptation_decay: Floats
    span: float | None

    @property
    def spiking(self) -> bool:
        return True

    def initial(self, batch: int) -> State:
        return {key: np.zeros((batch, self.size)) for key in ("v", "a", "owed", OUT)}

    def step(self, state: State, signals: Signals) -> State:
        u = self.decay * state["v"] + signals[self.source] - state["owed"]
        adapted = self.threshold + state["a"]
        z = (u > adapted if self.rule.fire == ">" else u >= adapted).astype(float)
        drop = z * (u if self.rule.reset == "zero" else adapted if self.rule.subtracts == "adapted" else self.threshold)
        v, owed = (u, drop) if self.rule.late else (u - drop, state["owed"])
        return {"v": v, "a": self.adaptation_decay * state["a"] + self.adaptation * z, "owed": owed, OUT: z}

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        currents = formats[self.source]
        peak = float(max(currents.high, -currents.low) * currents.step)
        span = self.span or self._default_span(peak)
        bits = STATE_MAX.bit_length() - math.frexp(span)[1]
        threshold = np.rint(np.ldexp(self.threshold, bits)).astype(np.int64)
        adaptation = np.rint(np.ldexp(self.adaptation, bits)).astype(np.int64)
        loss, adaptation_loss = loss_of(self.decay), loss_of(self.adaptation_decay)

        coarse = f"when the state spans {span:g}; state a smaller `span`"
        self._refuse(threshold < FEWEST_STEPS, "threshold", f"is under {FEWEST_STEPS} state steps {coarse}")
        self._refuse((adaptation == 0) & (self.adaptation > 0), "adaptation", f"rounds to 0 {coarse}, or write 0")
        for key, lost in (("decay", loss), ("adaptation_decay", adaptation_loss)):
            self._refuse((lost == 0) & (getattr(self, key) < 1), key, "rounds to 1; lower it, or write 1")
        if 0 < math.ldexp(peak, bits) < 1:
            raise NtcError(f"layer {self.name!r}: its currents, at most {peak:g}, round to 0 {coarse}")

        shift = min(max(bits + round(math.log2(currents.step)), -WIDEST_SHIFT), WIDEST_SHIFT)
        limit = int(math.ldexp(span, bits))
        constants = loss, threshold, adaptation, adaptation_loss
        return IntAlif(self.name, self.size, BINARY, self.source, self.rule, bits, shift, limit, *constants)

    def _default_span(self, peak: float) -> float:
        # The leak holds |v| within peak / (1 - decay), and a late reset within 2 * peak. 1% more covers rounding.
        reach = 1.01 * peak / np.clip(1 - self.decay.max(), 1 / LONGEST_SUM, 1 / 2)
        least, most = SPAN_THRESHOLDS
        return float(
            max(min(reach, most * np.median(self.threshold)), least * (self.threshold + self.adaptation).max())
        )

    def _refuse(self, wrong: NDArray[np.bool_], key: str, problem: str) -> None:
        if wrong.any():
            j = wrong.argmax()
            raise NtcError(f"layer {self.name!r}: neuron {j}'s `{key}` of {getattr(self, key)[j]} {problem}")


@dataclass(frozen=True, eq=False)
class IntAlif(IntLayer):
    """Only v needs to saturate. A spike needs threshold + a <= limit, so that sum stays within 2 * limit < 2^31."""

    source: str
    rule: Rule
    bits: int  # after the point, in v, a and owed
    shift: int  # to the left, from the step of the currents to that of the state
    limit: int
    loss: Ints
    threshold: Ints
    adaptation: Ints
    adaptation_loss: Ints

    @property
    def _meanings(self) -> dict[str, str]:
        return {
            "v": f"the membrane, with {self.bits} fraction bits, within +-{self.limit}",
            "a": "the rise of the threshold, in the same steps",
            "rest": "what the decay of a left below one step, in Q31",
            **({"owed": "the reset that the next step subtracts"} if self.rule.late else {}),
        }

    @property
    def variables(self) -> dict[str, int]:
        return dict.fromkeys(self._meanings, self.size)

    def step(self, state: State, signals: Signals) -> State:
        x = signals[self.source]
        current = x << self.shift if self.shift >= 0 else round_shift(x, -self.shift)
        total = decay(state["v"], self.loss) + current - state.get("owed", 0)
        u = np.clip(total, -self.limit, self.limit)
        flags = state[FLAGS] | np.where((u != total).any(axis=1, keepdims=True), Flag.STATE_RANGE, 0)

        adapted = self.threshold + state["a"]
        z = (u > adapted if self.rule.fire == ">" else u >= adapted).astype(np.int64)
        drop = z * (u if self.rule.reset == "zero" else adapted if self.rule.subtracts == "adapted" else self.threshold)
        membrane = {"v": u, "owed": drop} if self.rule.late else {"v": u - drop}

        # A rounded decay stalls at half its time constant, in state steps. This one is slow, so it carries its rest.
        a, rest = np.divmod(state["a"] * (2**LOSS_BITS + self.adaptation_loss) + state["rest"], 2**LOSS_BITS)
        return {**membrane, "a": a + self.adaptation * z, "rest": rest, FLAGS: flags, OUT: z}

    def in_c(self) -> CLayer:
        constants = {
            "loss": per_neuron(self.loss, "decay - 1, in Q31"),
            "threshold": per_neuron(self.threshold, "the threshold at rest"),
            "adaptation": per_neuron(self.adaptation, "what a spike adds to the threshold"),
            "adaptation_loss": per_neuron(self.adaptation_loss, "adaptation_decay - 1, in Q31"),
        }
        variables = {key: Buffer(np.dtype(np.int32), self.size, meaning) for key, meaning in self._meanings.items()}
        return CLayer("ops/alif.c.j2", self, constants, variables)

    def __str__(self) -> str:
        return f"{self.name}: {self.size} adaptive neurons on {self.source}; {self.rule}; emits {self.format}"

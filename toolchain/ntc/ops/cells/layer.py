"""A layer whose float step, integer step and proofs all come from its equation."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Floats, Signals, State
from ntc.ir.equation import variable_name
from ntc.ir.formats import Format
from ntc.ir.graph import Layer
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ir.step import Compare, Count, Limit, Product, Round, Table
from ntc.ops.cells import losses
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.floats import Evaluation, RoundedEvaluation
from ntc.ops.cells.form import Form
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.proof.prover import CellsProver
from ntc.ops.cells.quantise import WHOLE_SPAN, Quantised, quantise
from ntc.ops.cells.simplify import simplify
from ntc.ops.cells.sizes import SHORT_SPAN, Sizes
from ntc.ops.fixed import power_of_two_above
from ntc.ops.input import COUNT_MAX
from ntc.ops.synapses.compensation import Compensation, compensates
from ntc.ops.synapses.model import SynapticSum

SPAN_HEADROOM = 32  # leaves 25 of the state's 30 bits for the observed range, as many as float32 has
NONLINEAR_SPAN_HEADROOM = 8  # a square needs the square of it
SHORT_HEADROOM = 2  # at least; in 16 bits, each doubling costs a bit that is missed
SPIKE_HEADROOM = 4
GATE_DRIVE = 127


class RoundingData(Protocol):
    """Samples to round narrow weights with."""

    @property
    def enough(self) -> bool: ...

    def compensations(self, layer: str) -> tuple[Compensation, ...]:
        """One for each of the layer's sets of synapses."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Cells(Layer):
    """A subclass gives `dynamics`."""

    weight_bits: int = 16
    state_bits: int = 32
    span: float | Mapping[str, float] | None = None  # state saturates at +-span, unless it is proved to stay inside
    max_spikes: int | None = None  # of one neuron in one step
    rounding_data: RoundingData | None = None

    @property
    @abstractmethod
    def dynamics(self) -> Dynamics: ...

    @abstractmethod
    def with_sums(self, sums: Mapping[str, SynapticSum]) -> Self:
        """With other synapses and biases under the same names."""

    @cached_property
    def form(self) -> Form:
        return simplify(self.dynamics)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(group.source for group in self.dynamics.synapses)

    @property
    def spiking(self) -> bool:
        return self.form.step.kinds[self.form.step.output] != "real"

    def initial(self, batch: int) -> State:
        zeros = np.zeros((batch, self.size))
        return {OUT: zeros} | {key: zeros + self.dynamics.start[name] for name, key in self._keys.items()}

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: variable_name(name) for name in self.dynamics.start}

    def step(self, state: State, signals: Signals) -> State:
        return self._stepped(Evaluation(self._given(state, signals)), state)

    def step_with_rounding(self, state: State, signals: Signals, error: Floats, limit: float) -> State:
        return self._stepped(RoundedEvaluation(self._given(state, signals), self.form.exact, error, limit), state)

    def _given(self, state: State, signals: Signals) -> dict[str, Array]:
        sums = {name: total.value(signals) for name, total in self.dynamics.sums.items()}
        return {**self.dynamics.parameters, **sums, **{name: state[key] for name, key in self._keys.items()}}

    def _stepped(self, evaluation: Evaluation, state: State) -> State:
        values, shape = evaluation.run(self.dynamics.equation), state[OUT].shape
        results = {OUT: values[self.dynamics.emit]} | {key: values[name] for name, key in self._keys.items()}
        return {key: x if x.shape == shape and x.dtype == float else x + np.zeros(shape) for key, x in results.items()}

    @cached_property
    def _spans(self) -> dict[str, float]:
        """By the variable of each limit. One number is not meant for whole numbers, such as a counter."""
        if isinstance(self.span, Mapping):
            return {variable_name(name): span for name, span in self.span.items()}
        return {op.variable: self.span for op in self.form.step.limits if self.span and op.kind == "real"}

    def assumptions(self, low: State, high: State, feeds_a_layer: bool) -> dict[str, Any]:
        peaks = {key: float(max(high[key].max(), -low[key].min())) for key in low}
        assumed: dict[str, Any] = {}
        if span := self.measured_span(peaks, feeds_a_layer and not self.spiking):
            assumed["span"] = span
        if (
            self.max_spikes is None
            and self.spiking
            and isinstance(self.form.step.defined.get(self.form.step.output), Count)
        ):
            assumed["max_spikes"] = min(int(power_of_two_above(SPIKE_HEADROOM * max(peaks[OUT], 2))), COUNT_MAX)
        return assumed

    def measured_span(self, peaks: Mapping[str, float], is_weighed: bool) -> float | Mapping[str, float] | None:
        """For what no proof bounds, and for a value that synapses read: proved ranges compound from layer to layer."""
        if isinstance(self.span, float | int):
            return None
        emitted = variable_name(self.dynamics.emit)
        short = self.state_bits == 16
        stored = {limit.variable for limit in self.form.step.stored_limits if short and limit.kind == "real"}
        wanted = (stored | self._unproved | ({emitted} if is_weighed else set())) - self._spans.keys()
        headroom = NONLINEAR_SPAN_HEADROOM if self.form.nonlinear else SPAN_HEADROOM
        spans = {}
        for name in (name for name in self.dynamics.equation.assigned if variable_name(name) in wanted):
            threshold = self._threshold_of(variable_name(name))
            if (peak := max(peaks.get(variable_name(name), peaks[OUT]), threshold)) > 0:
                wide = power_of_two_above(headroom * peak)
                spans[name] = min(short_span(peak, threshold), wide) if variable_name(name) in stored else wide
        for name in self.dynamics.start:
            if (usual := self._whole_spans.get(variable_name(name))) and variable_name(name) not in self._spans:
                wide = min(power_of_two_above(SPAN_HEADROOM * max(peaks[variable_name(name)], 1)), WHOLE_SPAN)
                spans |= {name: wide} if wide > usual and not short else {}
        return {**(self.span or {}), **spans} if spans else None

    @cached_property
    def _whole_spans(self) -> dict[str, float]:
        """The default spans of stored whole numbers. They are too small for a cell that computes in fixed point."""
        step = self.form.step
        if not any(isinstance(operation, Round) for operation in step.operations):
            return {}
        sizes = Sizes(self.form, dict.fromkeys(self.sources, Format("signed", -1, 1)))
        return {limit.variable: sizes.countable(limit) for limit in step.stored_limits if limit.kind == "whole"}

    def _threshold_of(self, variable: str) -> float:
        """A variable that stayed quiet on the data must still be able to reach its threshold."""
        step, groups = self.form.step, Sizes(self.form, {}).groups
        own = {groups[limit.name] for limit in step.limits if limit.variable == variable}
        compares = (op for op in step.operations if isinstance(op, Compare) and groups.get(op.operand) in own)
        return max((float(np.median(abs(compare.threshold))) for compare in compares), default=0.0)

    @cached_property
    def _unproved(self) -> set[str]:
        """Found by trying the proof, on sources that lie in -1..1. A larger input may open a gate fully."""
        kinds = set(map(type, self.form.step.operations))
        most = GATE_DRIVE if kinds >= {Table, Product} else 1
        limits: list[Limit] = [limit for limit in self.form.step.limits if limit.kind == "real"]
        sizes = Sizes(self.form, dict.fromkeys(self.sources, Format("signed", -most, most)))
        try:
            checked = quantise(self.name, sizes, self._spans, self.weight_bits, self.max_spikes).bounds.checked
        except NtcError:
            return {limit.variable for limit in limits}
        return {limit.variable for limit in limits if limit.name in checked}

    @property
    def rounds_with_data(self) -> bool:
        data = self.rounding_data
        return bool(data and any(compensates(group, self.weight_bits) for group in self.form.synapses) and data.enough)

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        sizes = Sizes(self.form, formats, self.state_bits)
        losses.check_before(self.name, sizes, self._spans)
        data = self.rounding_data if self.rounds_with_data else None
        compensations = data.compensations(self.name) if data else ()
        quantised = quantise(self.name, sizes, self._spans, self.weight_bits, self.max_spikes, compensations)
        losses.check_numbers(self.name, self.form, quantised, self._spans)
        losses.check_still_moves(self.name, sizes, quantised)
        losses.check_still_fires(self.name, self.dynamics, sizes, quantised)
        return self.lowered(quantised)

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover | None:
        assert isinstance(lowered, IntCells)
        return (
            None if self.form.nonlinear or self.form.tie else CellsProver(self.dynamics, self.form, lowered, roundoff)
        )

    @property
    def why_unproved(self) -> str:
        if tie := self.form.tie:
            return f"line {tie.line + 1} of its step compares or rounds constants so near a tie that rounding decides"
        operation = self.form.nonlinear
        assert operation
        what = f"uses {operation.function}" if isinstance(operation, Table) else "multiplies or divides two variables"
        line = self.form.positions[operation.name].line + 1
        return f"line {line} of its step {what}, and errors are bounded only where a step is affine between decisions"

    def lowered(self, quantised: Quantised) -> IntCells:
        fingerprint = quantised.code, quantised.synapses, tuple(quantised.exponents.values())
        return IntCells(self.name, self.size, quantised.format, fingerprint, *quantised.parts, self.dynamics.equation)

    @property
    def weight_count(self) -> int:
        return sum(group.weights.size for group in self.dynamics.synapses)

    def with_weight_bits(self, bits: int) -> Self:
        return replace(self, weight_bits=bits)


@dataclass(frozen=True, eq=False)
class WrittenCells(Cells):
    """Cells whose equation the user wrote."""

    written: Dynamics

    @property
    def dynamics(self) -> Dynamics:
        return self.written

    def with_sums(self, sums: Mapping[str, SynapticSum]) -> Self:
        return replace(self, written=replace(self.written, sums=sums))

    def __str__(self) -> str:
        sources, dynamics = ", ".join(self.sources), self.dynamics
        return f"{self.name}: {self.size} cells from {sources}; {dynamics.equation}; emits {dynamics.emit}"


def short_span(peak: float, threshold: float) -> float:
    """For 16-bit state. Once a threshold has its steps, the other bits go to headroom."""
    return power_of_two_above(max(SHORT_HEADROOM * peak, SHORT_SPAN * threshold or 2 * SHORT_HEADROOM * peak))

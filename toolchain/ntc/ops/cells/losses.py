"""Refuses a layer of cells when rounding would take away what it does."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ntc import limits
from ntc.errors import NtcError, silenced
from ntc.ir.arrays import Floats
from ntc.ir.step import FACTOR_BITS, Compare, Operation, Round, Sum, Table
from ntc.ops.cells import tables, timers
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.floats import Evaluation
from ntc.ops.cells.form import Form
from ntc.ops.cells.quantise import Quantised
from ntc.ops.cells.sizes import SHORT_SPAN, Sizes
from ntc.ops.fixed import SHORT_MAX

THRESHOLD_STEPS_MIN = {32: 256, 16: 16}  # by the width of the state
FOLDING_ERROR = 2.0**-51  # of float64, in a factor that is 1 on paper, such as 0.7 + 0.2 + 0.1
PATIENCE = 1000  # steps; a neuron that needs its strongest input for longer counts as unable to fire
KEPT_SHARE_MIN = 0.02
WIDER = "give it `precision: {state: 32}`"
NARROWER = "narrow the input's `range`, the layer's `span`, or the `max_spikes` of the layers that feed it"


def check_before(name: str, sizes: Sizes, spans: Mapping[str, float]) -> None:
    step = sizes.form.step
    for term in (term for total in step.operations if isinstance(total, Sum) for term in total.terms):
        lost = (1 - term.factor > FOLDING_ERROR) & (1 - term.factor <= 2.0 ** -(FACTOR_BITS + 1))
        if step.kinds[term.operand] == "real" and lost.any():
            neuron, what = int(lost.argmax()), term.label or "decay"
            raise NtcError(
                f"layer {name!r}, neuron {neuron}: its {what} takes {1 - term.factor[neuron]:.3g} a step, which "
                "rounds to zero in Q31; check the step `dt`, or make it a neuron without a leak"
            )
    for reach in sizes.reach.values():
        if not 1 / limits.MAGNITUDE**2 < reach < limits.MAGNITUDE**2:
            raise NtcError(f"layer {name!r}: one step can move it by {reach:.3g}; rescale its weights or its sources")
    for variable in step.variables:
        if (span := spans.get(variable.name)) and span < abs(variable.start).max():
            raise NtcError(f"layer {name!r}: it starts outside its `span` of {span:g}; widen the span")


def check_numbers(name: str, form: Form, quantised: Quantised, spans: Mapping[str, float]) -> None:
    """`spans` are those that were stated or measured."""
    bounds, steps_min = quantised.bounds, THRESHOLD_STEPS_MIN[quantised.state_bits]
    wider = f"{WIDER}, or " * (quantised.state_bits == 16)

    def refuse(operation: Operation, problem: str) -> NtcError:
        return NtcError(f"layer {name!r}, line {form.positions[operation.name].line + 1} of its step: {problem}")

    for limit in form.step.limits if form.nonlinear else ():
        if limit.kind == "real" and limit.name in bounds.checked and limit.variable not in spans:
            raise refuse(limit, "no range can be proved for this; state a `span`, or give `data` to measure it on")
    for variable in form.step.variables if wider else ():
        if bounds.values[variable.name].magnitude.max() > SHORT_MAX:
            problem = f"the whole number {variable.name} may pass 16 bits"
            raise NtcError(f"layer {name!r}: {problem}; {wider}a `span` within {SHORT_MAX:,}")
    for operation in form.step.operations:
        if operation.name in bounds.divides_by_zero:
            raise refuse(operation, "the divisor may be 0; keep it away from 0, as in a / max(b, 0.01)")
        if operation.kind != "real" and bounds.needs[operation.name] > 1:
            raise refuse(operation, "this whole number may pass 32 bits; state a `span`, or bound it with min")
        is_exp = isinstance(operation, Table) and operation.function == "exp"
        if is_exp and steps_min * 2.0 ** quantised.exponents[operation.name] > 1:
            raise refuse(operation, f"exp may grow so large that its values near 1 are lost; {tables.EXP_REMEDY}")
        if isinstance(operation, Compare | Round | Table) and form.step.kinds[operation.operand] == "real":
            step = 2.0 ** quantised.exponents[operation.operand]
            typical = float(np.median(abs(operation.threshold))) if isinstance(operation, Compare) else 1.0
            if 0 < typical < steps_min * step:
                what = f"a threshold of {typical:.3g}" if isinstance(operation, Compare) else "a function of it"
                remedy = tables.EXP_REMEDY + ", or " if tables.has_exp(form.step) else ""
                raise NtcError(
                    f"layer {name!r}: its range needs state steps of {step:.3g}, too coarse for {what}; "
                    f"{wider}{remedy}{NARROWER}"
                )
            if isinstance(operation, Compare) and (tick := timers.tied_tick(form.step, operation, step)):
                raise refuse(operation, timers.PROBLEM.format(tick))


def check_still_moves(name: str, sizes: Sizes, quantised: Quantised) -> None:
    """An input or a decay that comes to under half a step is lost, and the steps of 16-bit state are large."""
    step = sizes.form.step
    for variable in (v.name for v in step.variables if v.next in sizes.short and v.kind == "real"):
        unit, group = 2.0 ** quantised.exponents[variable], sizes.groups[variable]
        thresholds = abs(sizes.thresholds(group))
        level = float(np.median(thresholds)) if thresholds.any() else SHORT_MAX * unit / SHORT_SPAN
        sums = [op for op in step.operations if isinstance(op, Sum) and sizes.groups.get(op.name) == group]
        drive = max((float(size.max()) for total in sums for _, size in sizes.drives(total)), default=0)
        if 0 < drive < THRESHOLD_STEPS_MIN[16] * unit:
            raise NtcError(
                f"layer {name!r}: its input moves {variable} by at most {drive:.3g} a step, and 16-bit state needs "
                f"steps of {unit:.3g}; {WIDER}, or narrow its `span`"
            )
        for term in (term for total in sums for term in total.terms if sizes.groups.get(term.operand) == group):
            taken = float(np.median(1 - term.factor))
            if taken > FOLDING_ERROR and 2 * taken * level < unit:
                raise NtcError(
                    f"layer {name!r}: its {term.label or 'decay'} takes {taken:.3g} a step, which 16-bit state rounds "
                    f"to nothing wherever {variable} is below {unit / 2 / taken:.3g}; {WIDER}"
                )


def check_still_fires(name: str, dynamics: Dynamics, sizes: Sizes, quantised: Quantised) -> None:
    """Needs no data."""
    form = sizes.form
    if form.step.kinds[form.step.output] == "real":
        return
    strongest = [group.extremes(sizes.sources[group.source])[1] for group in form.synapses]
    if not quantised.bounds.values[form.step.output].magnitude.any() and _fires_on(dynamics, form, strongest, 1):
        thresholds = [op.threshold.min() for op in form.step.operations if isinstance(op, Compare)]
        if quantised.bounds.checked and min(quantised.spans.values(), default=np.inf) < max(thresholds, default=0):
            raise NtcError(f"layer {name!r}: it saturates below its threshold and cannot fire; widen its `span`")
        raise silenced(name, "no input can make it fire")

    # One huge weight sets a neuron's scale, and can leave nothing of the others.
    for ideal, kept in zip(form.synapses, quantised.synapses, strict=True):
        lost = replace(ideal, weights=np.where(kept.weights == 0, ideal.weights, 0))
        kept_count, lost_count = np.count_nonzero(kept.weights), np.count_nonzero(lost.weights)
        if kept_count <= max(len(kept.weights), KEPT_SHARE_MIN * lost_count) and kept_count < lost_count:
            alone = [lost.extremes(kept.source_format)[1] * (group is ideal) for group in form.synapses]
            if _fires_on(dynamics, form, alone, 0):
                evidence = f"{lost_count:,} of its {kept_count + lost_count:,} weights from {ideal.source!r}"
                raise silenced(name, f"{evidence} round to zero, though they alone could make it fire")


def _fires_on(dynamics: Dynamics, form: Form, currents: list[Floats], of_positive_bias: float) -> bool:
    """In float, on these steady currents of each set of synapses, which include their gains."""
    inputs = iter(current / np.where(gain, gain, np.inf) for current, gain in zip(currents, form.gains, strict=True))
    given = dict(dynamics.parameters)
    for key, total in dynamics.sums.items():
        bias = np.minimum(total.bias, of_positive_bias * total.bias)
        given[key] = sum((next(inputs) for _ in total.synapses), bias)
    state = dict(dynamics.start)
    for step in range(PATIENCE):
        values = Evaluation(given | state).run(dynamics.equation)
        state = {key: values[key] for key in state}
        if step and values[dynamics.emit].any():
            return True
    return False

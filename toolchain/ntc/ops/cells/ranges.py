"""Range analysis of a cell's integer step, for all inputs in their declared range and any number of steps.

`IntegerIntervals` maps intervals of the state to intervals that hold every next state. `prove` widens the intervals
until a step stays inside them. They hold the first state too, so by induction they hold every state.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.step import Compare, Count, Fixed, Limit, Operation, Product, Quotient, Round, Step, Sum, Table
from ntc.ops.cells.arithmetic import ONE, Scaling, divided, rounded
from ntc.ops.cells.intervals import IntervalStep, Values
from ntc.ops.cells.oscillation import linear_bounds
from ntc.ops.cells.tables import EXP_WIDTH, looked_up
from ntc.ops.fixed import INT32_MAX, STATE_MAX, rescale
from ntc.ops.interval import Interval

NARROWING_STEPS = 32  # these take back most of what widening overshoots
HORIZON = 4096  # steps that `safe_steps` looks ahead
WORD = 2**31  # an interval is cut here, which keeps the analysis in 64 bits; `needs` then refuses the step


@dataclass(frozen=True, eq=False)
class Bounds:
    values: Mapping[str, Interval]  # of each variable and operation, in codes. They hold if `needs` are met
    checked: frozenset[str]  # the limits and counts that need their check at run time; the others never act
    needs: Mapping[str, float]  # for each value, its size over what its word allows: over 1, its step is too fine
    divides_by_zero: frozenset[str]  # the quotients that might


class IntegerIntervals(IntervalStep):
    def __init__(self, step: Step, currents: Sequence[Interval], caps: Mapping[str, Interval] | None = None) -> None:
        """`currents` are those of each set of synapses, and `caps` what is known of some limits' values."""
        super().__init__(step, axes=1)
        self.currents, self._caps = currents, caps or {}
        sums = [operation for operation in step.operations if isinstance(operation, Sum)]
        self.scalings = {total.name: [Scaling(term.factor) for term in total.terms] for total in sums}
        self.remainders = {total.name: step.remainder(total, ONE) for total in sums}
        self._fixed = {t.name: sum((currents[k] for k in t.synapses), Interval.point(t.constant)) for t in sums}

    def after(self, variables: Values) -> Values:
        self.run(variables)
        return {variable.name: self.joined(variable.next) for variable in self.code.variables}

    def boundary(self, compare: Compare) -> tuple[Array, Array]:
        return compare.threshold - 1, compare.threshold

    def value(self, operation: Operation) -> Interval:
        values = self.values
        operands = [values[name] for name in operation.operands]
        match operation:
            case Fixed():
                return Interval.point(operation.values)
            case Sum():
                return self._sum(operation, values).clipped(-WORD, WORD)
            case Limit():
                cap = self._caps.get(operation.name)
                return operands[0].clipped(*((cap.low, cap.high) if cap else (-operation.span, operation.span)))
            case Count():
                return counted(operation, values).clipped(0, operation.limit)
            case Round():
                return Interval(*(rounded(operation, end) for end in operands[0].ends)).clipped(-WORD, WORD)
            case Table():
                return Interval(*(looked_up(operation, end) for end in operands[0].ends))
            case Product() | Quotient():
                return _corners(operation, *operands)
        return super().value(operation)

    def _sum(self, total: Sum, values: Values) -> Interval:
        low, high = self._fixed[total.name].ends
        count = self.remainders[total.name]
        for term, scaling in zip(total.terms, self.scalings[total.name], strict=True):
            if not count or term.operand not in (count.name, count.operand):
                least, most = scaling.ends(*values[term.operand].ends)
                low, high = low + np.maximum(least, -(WORD**2) >> 9), high + np.minimum(most, WORD**2 >> 9)
        return Interval(low, high) + _remainder(count, values) if count else Interval(low, high)

    def acting(self) -> frozenset[str]:
        """The limits and counts that may have saturated in the last run."""
        return frozenset(operation.name for operation in self.code.operations if self._acts(operation))

    def _acts(self, operation: Operation) -> bool:
        if isinstance(operation, Count):
            return bool(self.on_some_path(counted(operation, self.values).high > operation.limit).any())
        if isinstance(operation, Limit) and operation.name not in self._caps:
            return bool(self.joined(operation.operand).magnitude.max() > operation.span)
        return False


def counted(count: Count, values: Values) -> Interval:
    """Before its limit."""
    bit, operand = values[count.condition], values[count.operand]
    return Interval(
        bit.low * np.maximum(operand.low, 0) // count.unit, bit.high * np.maximum(operand.high, 0) // count.unit
    )


def _remainder(count: Count, values: Values) -> Interval:
    """Of the operand less its whole units."""
    bit, operand = values[count.condition], values[count.operand]
    most = np.maximum(count.unit - 1, operand.high - count.limit * count.unit)
    low = np.where(bit.low > 0, 0, np.where(bit.high > 0, np.minimum(operand.low, 0), operand.low))
    return Interval(
        low, np.where(bit.low > 0, most, np.where(bit.high > 0, np.maximum(operand.high, most), operand.high))
    )


def _size(operation: Product | Quotient, left: Interval, right: Interval) -> Floats:
    if isinstance(operation, Product):
        return np.ldexp(left.magnitude * 1.0 * right.magnitude, operation.exponent)
    return np.ldexp(left.magnitude / np.maximum(np.maximum(right.low, -right.high), 1), operation.exponent)


def _holds_zero(bound: Interval) -> Array:
    return np.asarray((bound.low <= 0) & (bound.high >= 0))


def _corners(operation: Product | Quotient, left: Interval, right: Interval) -> Interval:
    """Either is monotone in each operand. Neurons whose result is unbounded or too large get the whole word."""
    lost = _size(operation, left, right) > WORD
    if isinstance(operation, Quotient):
        lost = lost | _holds_zero(right)
        corners = [divided(operation, a * ~lost, np.where(lost, 1, b)) for a in left.ends for b in right.ends]
    else:
        corners = [rescale(a * ~lost * b, operation.exponent) for a in left.ends for b in right.ends]
    low = np.where(lost, -WORD, functools.reduce(np.minimum, corners))
    if isinstance(operation, Product) and operation.left == operation.right:
        nearest = np.maximum(np.maximum(left.low, -left.high), 0) * ~lost
        low = rescale(nearest * nearest, operation.exponent)
    return Interval(low, np.where(lost, WORD, functools.reduce(np.maximum, corners)))


def _first(step: Step) -> Values:
    return {variable.name: Interval.point(variable.start) for variable in step.variables}


def _holds(state: Values, others: Values) -> bool:
    return all(state[name].contains(bound) for name, bound in others.items())


def prove(step: Step, currents: Sequence[Interval], groups: Mapping[str, str]) -> Bounds:
    """`groups` names the step that each real value shares."""
    walker, first = IntegerIntervals(step, currents), _first(step)
    stored = {variable.name: step.defined.get(variable.next) for variable in step.variables}
    # A variable whose next value is no limit is a bit, or a copy of one.
    ends = {name: (-op.span, op.span) if isinstance(op, Limit) else (0, 1) for name, op in stored.items()}
    ends = {v.name: (min(ends[v.name][0], v.start.min()), max(ends[v.name][1], v.start.max())) for v in step.variables}

    state = first
    while not _holds(state, after := walker.after(state)):
        state = {name: state[name].widened_to(new).clipped(*ends[name]) for name, new in after.items()}
    tighter = state
    for _ in range(NARROWING_STEPS):
        wider, tighter = tighter, {name: bound.joined(first[name]) for name, bound in walker.after(tighter).items()}
        if _holds(tighter, wider) and _holds(wider, tighter):
            break
    state = tighter if _holds(tighter, walker.after(tighter)) else state

    walker.run(state)
    if acting := walker.acting():
        values = {operation.name: walker.joined(operation.name) for operation in step.operations} | state
        if limits := linear_bounds(step, currents, values, acting):
            state = {
                name: bound.clipped(-limits[name], limits[name]) if name in limits else bound
                for name, bound in state.items()
            }
            caps = {v.next: state[v.name] for v in step.variables if v.name in limits}
            walker = IntegerIntervals(step, currents, caps)
            walker.run(state)
    return _bounds(walker, state, groups)


def _bounds(walker: IntegerIntervals, state: Values, groups: Mapping[str, str]) -> Bounds:
    step = walker.code
    values = {operation.name: walker.joined(operation.name) for operation in step.operations} | state
    needs = dict.fromkeys(values, 0.0)

    def needs_half_a_word(name: str) -> None:
        needs[name] = max(needs[name], max(int(values[name].magnitude.max()), 1) / STATE_MAX)

    # What bounds every partial sum that leads to a value, in whatever order they are added.
    partial: dict[str, Floats] = {name: bound.magnitude * 1.0 for name, bound in values.items()}
    for operation in step.operations:
        name, operands = operation.name, [values[operand] for operand in operation.operands]
        match operation:
            case Sum():
                parts = [abs(operation.constant) * 1.0, *(walker.currents[k].magnitude for k in operation.synapses)]
                count = walker.remainders[name]
                for term, scaling in zip(operation.terms, walker.scalings[name], strict=True):
                    if scaling.rounds:
                        needs_half_a_word(term.operand)
                    if count and term.operand == count.name:
                        continue
                    size, factor = values[term.operand].magnitude, abs(term.factor) / ONE
                    if factor.max() > 1:  # its whole part comes first
                        needs[name] = max(needs[name], float((np.ceil(factor) * size).max()) / INT32_MAX)
                    # Within a group, a decay may be taken as the whole operand less a part of it.
                    decays = groups.get(term.operand) == groups.get(name, "") and factor.max() <= 1
                    parts.append(partial[term.operand] if decays else np.ceil(factor * size))
                partial[name] = sum(parts[1:], parts[0])
            case Limit():
                partial[name] = partial[operation.operand]
                needs_half_a_word(name)
                continue
            case Product() | Quotient():
                partial[name] = _size(operation, *operands)
                if isinstance(operation, Quotient):
                    partial[name] = np.where(_holds_zero(operands[1]), 0.0, partial[name])
            case Round():
                partial[name] = np.ldexp(operands[0].magnitude * 1.0, -operation.bits) + 1
            case Table():
                needs_half_a_word(operation.operand)
                needs_half_a_word(name)
                if operation.function == "exp":  # whose table ends with its word
                    beyond = (int(operands[0].high.max()) - operation.last) / (operation.last - operation.first)
                    needs[name] = max(needs[name], float(np.exp(min(beyond * EXP_WIDTH, 300))))
            case Fixed():
                continue
        needs[name] = max(needs[name], (float(partial[name].max()) + 2) / INT32_MAX)
    for variable in step.variables:
        needs_half_a_word(variable.name)

    quotients = (operation for operation in step.operations if isinstance(operation, Quotient))
    by_zero = (q.name for q in quotients if walker.on_some_path(_holds_zero(walker.values[q.right])).any())
    return Bounds(values, walker.acting(), needs, frozenset(by_zero))


def safe_steps(step: Step, currents: Sequence[Interval], checked: frozenset[str]) -> dict[str, int]:
    """For each of these, the steps from a cleared state within which no input saturates it; `HORIZON` at most."""
    walker, state, safe = IntegerIntervals(step, currents), _first(step), dict.fromkeys(checked, HORIZON)
    for steps in range(HORIZON):
        if HORIZON not in safe.values():
            break
        state = walker.after(state)
        safe |= {name: min(safe[name], steps) for name in walker.acting() & checked}
    return safe

"""Rounds the constants of a cell's step, given the step of each value."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntc.ir.arrays import Array, Ints
from ntc.ir.formats import Format
from ntc.ir.step import (
    FACTOR_BITS,
    Compare,
    Count,
    Fixed,
    Limit,
    Operation,
    Product,
    Quotient,
    Round,
    Step,
    Sum,
    Table,
    Term,
)
from ntc.ops.cells.form import Form
from ntc.ops.cells.tables import tabulated
from ntc.ops.fixed import INT32_MAX, SHORT_MAX, STATE_MAX
from ntc.ops.synapses.compensation import Compensation, compensates
from ntc.ops.synapses.model import IntSynapses

SHORT_STEPS = 2**15
SHIFT_MAX = 62  # a product of two words is under 2^62, so a longer shift gives the same


def codes(values: Array, exponent: int) -> Ints:
    """A constant beyond 32 bits is either never met, or fails the range analysis."""
    return np.asarray(np.clip(np.rint(np.ldexp(values, -exponent)), -INT32_MAX, INT32_MAX), np.int64)


def least_passing(threshold: Array, strict: bool, exponent: int) -> Ints:
    """The least code that passes the comparison, which makes > and >= both exact."""
    exact = np.ldexp(threshold, -exponent)
    return codes(np.floor(exact) + 1 if strict else np.ceil(exact), 0)


def span_codes(span: float, exponent: int, short: bool) -> int:
    """One past the limit of a stored value is enough to tell that this step is too fine.

    A span of 2^15 steps gives up its last codes to fit 16 bits, rather than cost every value a bit.
    """
    exact = math.ceil(math.ldexp(span, -exponent))
    return min(exact, SHORT_MAX if short and exact <= SHORT_STEPS else STATE_MAX + 1)


@dataclass(frozen=True, eq=False)
class Rounding:
    form: Form
    exponents: Mapping[str, int]  # of each value's step
    spans: Mapping[str, float]  # by variable, in model units
    max_spikes: Mapping[str, int]  # by count
    short: frozenset[str]  # the limits whose value must fit 16 bits

    def step(self) -> Step:
        step = self.form.step
        variables = tuple(replace(v, start=codes(v.start, self.exponents[v.name])) for v in step.variables)
        return Step(variables, tuple(map(self._operation, step.operations)), step.output)

    def synapses(
        self, sources: Mapping[str, Format], bits: int, compensations: Sequence[Compensation]
    ) -> tuple[IntSynapses, ...]:
        """Without `compensations`, each weight goes to its nearest code."""
        sums = (operation for operation in self.form.step.operations if isinstance(operation, Sum))
        steps = {index: 2.0 ** self.exponents[total.name] for total in sums for index in total.synapses}
        rounded = []
        for index, group in enumerate(self.form.synapses):
            nearest = group.quantise(sources[group.source], steps[index], bits, short_state=bool(self.short))
            with_data = compensations and compensates(group, nearest.bits)
            rounded.append(compensations[index].rounded(group, nearest, steps[index]) if with_data else nearest)
        return tuple(rounded)

    def _operation(self, operation: Operation) -> Operation:
        own, operands = self.exponents[operation.name], [self.exponents[name] for name in operation.operands]
        match operation:
            case Fixed():
                return replace(operation, values=codes(operation.values, own))
            case Sum():
                terms = tuple(self._term(term, operation) for term in operation.terms)
                return replace(operation, constant=codes(operation.constant, own), terms=terms)
            case Compare():
                threshold = least_passing(operation.threshold, operation.strict, *operands)
                return replace(operation, threshold=threshold, strict=False)
            case Count():
                return replace(operation, unit=self._unit(operation), limit=self.max_spikes[operation.name])
            case Round():
                return replace(operation, bits=-operands[0])
            case Product():
                return replace(operation, exponent=_shift(operands[0] + operands[1] - own))
            case Quotient():
                return replace(operation, exponent=_shift(operands[0] - operands[1] - own))
            case Table():
                return tabulated(operation, operands[0], own)
            case Limit():
                span = span_codes(self.spans[operation.variable], own, operation.name in self.short)
                return replace(operation, span=span)
        return operation

    def _unit(self, count: Count) -> Ints:
        return np.maximum(codes(count.unit, self.exponents[count.operand]), 1)

    def _term(self, term: Term, total: Sum) -> Term:
        step, exponent = self.form.step, self.exponents[total.name] - self.exponents[term.operand]
        count = step.remainder(total, 1)
        if count and count.name == term.operand and self.exponents[count.operand] == exponent:
            return replace(term, factor=-self._unit(count) << FACTOR_BITS)
        if step.kinds[term.operand] != "real":
            return replace(term, factor=codes(term.factor, exponent) << FACTOR_BITS)
        factor = np.clip(np.ldexp(term.factor, -exponent), -INT32_MAX, INT32_MAX)
        return replace(term, factor=np.rint(np.ldexp(factor, FACTOR_BITS)).astype(np.int64))


def _shift(exponent: int) -> int:
    return min(max(exponent, -SHIFT_MAX), SHIFT_MAX)

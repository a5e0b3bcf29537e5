"""How large each group of a cell's values is expected to become."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ir.formats import Format
from ntc.ir.step import Compare, Extreme, Fixed, Limit, Operation, Product, Quotient, Select, Sum, Term
from ntc.ops.cells.form import Form
from ntc.ops.cells.groups import step_groups
from ntc.ops.fixed import power_of_two_above

PROVED_GAIN_MAX = 1024  # a range of more one-step currents than this would leave too few bits for each
SPAN_THRESHOLDS_MAX = 2**16  # likewise, in thresholds: it leaves 13 bits or more below the threshold
SHORT_SPAN = 32  # the span of 16-bit state, in thresholds: it leaves 1,024 steps below one
REACHABLE_THRESHOLD = 2**16  # in one-step currents; a higher one is a way of saying "never fire"


@dataclass(frozen=True, eq=False)
class Sizes:
    """Estimates in model units, from which the search for steps starts. Nothing that is proved rests on them."""

    form: Form
    sources: Mapping[str, Format]
    state_bits: int = 32

    @cached_property
    def short(self) -> frozenset[str]:
        """The limits whose value must fit 16 bits."""
        return frozenset(limit.name for limit in self.form.step.stored_limits if self.state_bits == 16)

    @cached_property
    def groups(self) -> dict[str, str]:
        return step_groups(self.form.step)

    @cached_property
    def direct(self) -> dict[str, float]:
        """For each group, the largest value that its synapses and constants bring about in one step."""
        step, reach = self.form.step, dict.fromkeys(self.groups.values(), 0.0)
        sizes = [(variable.name, abs(variable.start)) for variable in step.variables]
        for name, size in (*sizes, *(part for operation in step.operations for part in self.drives(operation))):
            if name in self.groups:
                reach[self.groups[name]] = max(reach[self.groups[name]], float(size.max()))
        return reach

    def drives(self, operation: Operation) -> Iterator[tuple[str, Floats]]:
        defined = self.form.step.defined
        if isinstance(operation, Sum):
            groups = (self.form.synapses[index] for index in operation.synapses)
            extremes = [group.extremes(self.sources[group.source]) for group in groups]
            lowest, highest = np.sum(extremes, axis=0) if extremes else (0, 0)
            yield operation.name, np.maximum(highest, -lowest) + abs(operation.constant)
        elif isinstance(operation, Compare):
            yield operation.operand, np.maximum(-operation.threshold, 0)
        elif isinstance(operation, Extreme) and isinstance(bound := defined.get(operation.right), Fixed):
            yield operation.name, np.maximum(bound.values * (1 if operation.function == "max" else -1), 0)
        elif isinstance(operation, Select | Product | Quotient):
            constants = (defined.get(name) for name in operation.operands)
            yield from ((fixed.name, np.abs(fixed.values)) for fixed in constants if isinstance(fixed, Fixed))

    @cached_property
    def reach(self) -> dict[str, float]:
        """`direct`, or what the cell's other values add in one step if that is more."""
        step, reach = self.form.step, dict(self.direct)
        for _ in step.variables or [None]:
            for operation in step.operations:
                if group := self.groups.get(operation.name):
                    reach[group] = max(reach[group], self._from_others(operation, reach))
        return {group: size or 1.0 for group, size in reach.items()}

    def _from_others(self, operation: Operation, reach: Mapping[str, float]) -> float:
        def size(name: str) -> float:
            return reach[self.groups[name]] if name in self.groups else 1.0

        if isinstance(operation, Sum):
            group = self.groups[operation.name]
            # A value that has a drive of its own is sized by that, or a loop of variables would size itself.
            if self.direct[group] and any(isinstance(op, Sum) and op.synapses for op in self._members(group)):
                return 0.0
            terms = (term for term in operation.terms if self.groups.get(term.operand) != group)
            sizes = (float(abs(term.factor).max()) * size(term.operand) for term in terms if not self._resets(term))
            return max(sizes, default=0.0)
        if isinstance(operation, Product):
            return min(size(operation.left) * size(operation.right), 1e60)
        return 0.0 if isinstance(operation, Select | Extreme | Limit | Fixed) else 1.0

    def _members(self, group: str) -> Iterator[Operation]:
        return (operation for operation in self.form.step.operations if self.groups.get(operation.name) == group)

    def _resets(self, term: Term) -> bool:
        compare = self.form.step.defined.get(term.operand)
        return isinstance(compare, Compare) and bool((term.factor == -compare.threshold).all())

    def thresholds(self, group: str) -> Floats:
        """Those of all neurons and all comparisons of the group's values."""
        compares = (op for op in self.form.step.operations if isinstance(op, Compare))
        return np.concatenate([[], *(op.threshold for op in compares if self.groups.get(op.operand) == group)])

    def default_span(self, group: str) -> float:
        """The widest range worth proving. Beyond it, saturating costs less than the lost precision would."""
        reach, thresholds = self.reach[group], self.thresholds(group)
        highest = float(thresholds[thresholds <= REACHABLE_THRESHOLD * reach].max(initial=0))
        if any(self.groups.get(name) == group for name in self.short):
            return power_of_two_above(SHORT_SPAN * (highest or reach))
        span = 1.5 * PROVED_GAIN_MAX * reach  # the analysis overshoots
        if highest > 0:
            span = min(span, max(SPAN_THRESHOLDS_MAX * highest, 2 * reach))
        return max(span, 4 * highest)

    def countable(self, limit: Limit) -> float:
        """How far a whole number may count before it takes a real sum that reads it past that sum's default span."""
        step, most = self.form.step, np.inf
        names = {limit.name, limit.variable}
        for total in (operation for operation in step.operations if isinstance(operation, Sum)):
            for term in (term for term in total.terms if term.operand in names and term.factor.any()):
                if total.kind == "real":
                    most = min(most, self.default_span(self.groups[total.name]) / float(abs(term.factor).max()))
        return max(most, abs(next(v.start for v in step.variables if v.next == limit.name)).max(), 1)

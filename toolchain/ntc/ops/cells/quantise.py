"""Chooses the finest steps in which a layer of cells cannot overflow, and rounds the layer to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from ntc.errors import NtcError
from ntc.ir.formats import BINARY, Format
from ntc.ir.step import Count, Limit, Round, Step, Table
from ntc.ops.cells import tables
from ntc.ops.cells.ranges import Bounds, prove
from ntc.ops.cells.rounding import SHORT_STEPS, Rounding
from ntc.ops.cells.sizes import Sizes
from ntc.ops.fixed import INT32_MAX, SHORT_MAX, STATE_MAX
from ntc.ops.synapses.compensation import Compensation
from ntc.ops.synapses.model import IntSynapses

DEFAULT_MAX_SPIKES = 64
WHOLE_SPAN = 2**23  # of a counter at most; float32 counts exactly to twice that
REFINEMENTS_MAX = 4
ROUNDS_MAX = 64
EXPONENT_MAX = 300  # which keeps all of this within float64


@dataclass(frozen=True, eq=False)
class Quantised:
    code: Step
    synapses: tuple[IntSynapses, ...]
    exponents: Mapping[str, int]
    spans: Mapping[str, float]
    bounds: Bounds
    state_bits: int

    @property
    def parts(self) -> tuple[Step, tuple[IntSynapses, ...], Mapping[str, int], Bounds, int]:
        """As `IntCells` takes them."""
        return self.code, self.synapses, self.exponents, self.bounds, self.state_bits

    @property
    def format(self) -> Format:
        name = self.code.output
        stored = next((variable.name for variable in self.code.variables if variable.next == name), name)
        output, bound = self.code.defined.get(name), self.bounds.values[stored]
        low, high = min(int(bound.low.min()), 0), max(int(bound.high.max()), 1)
        if self.code.kinds[name] == "real":
            return Format("analog", low, high, Fraction(2) ** self.exponents[name])
        if isinstance(output, Count):
            return Format("count", 0, output.limit)
        return BINARY if self.code.kinds[name] == "bit" else Format("integer" if low else "count", low, high)


def quantise(
    name: str,
    sizes: Sizes,
    stated: Mapping[str, float],
    weight_bits: int,
    max_spikes: int | None,
    compensations: tuple[Compensation, ...] = (),
) -> Quantised:
    """`stated` has the spans that are not left to their defaults, by variable."""
    form, groups = sizes.form, sizes.groups
    spans = {limit.variable: stated.get(limit.variable) or _default_span(sizes, limit) for limit in form.step.limits}
    counts = (operation.name for operation in form.step.operations if isinstance(operation, Count))
    most = {count: max_spikes or (DEFAULT_MAX_SPIKES if count == form.step.output else INT32_MAX) for count in counts}

    def attempt(by_group: Mapping[str, int], with_data: bool) -> tuple[Quantised, dict[str, float]]:
        exponents = {value: by_group[groups[value]] if value in groups else 0 for value in form.step.kinds}
        rounding = Rounding(form, exponents, spans, most, sizes.short)
        code, synapses = rounding.step(), rounding.synapses(sizes.sources, weight_bits, compensations * with_data)
        bounds = prove(code, [group.currents for group in synapses], groups)
        needs = dict.fromkeys(by_group, 2.0**-31)
        for value, group in groups.items():
            needs[group] = max(needs[group], bounds.needs[value])
        for group, need in _short_needs(sizes, bounds).items():
            needs[group] = max(needs[group], need)
        return Quantised(code, synapses, exponents, spans, bounds, sizes.state_bits), needs

    # A first analysis at steps that hold the whole spans shows how much of each span is needed.
    finest, widest = _finest(sizes), dict(sizes.reach)
    for limit in (limit for limit in form.step.limits if limit.name in groups):
        widest[groups[limit.name]] = max(widest[groups[limit.name]], spans[limit.variable])
    exponents = {group: max(_holding(2 * size), finest[group]) for group, size in widest.items()}
    for limit in (limit for limit in form.step.limits if limit.name in sizes.short and limit.name in groups):
        holding = _holding(spans[limit.variable], SHORT_STEPS)
        exponents[groups[limit.name]] = max(exponents[groups[limit.name]], holding)
    with_data = False  # which is slow, and moves the ranges little, so it waits until the steps have settled
    for number in range(ROUNDS_MAX):
        quantised, needs = attempt(exponents, with_data)
        # One group's step bears on the ranges of the next, so each may want a finer one later than the last.
        refines = not with_data and number < min(len(exponents) + bool(sizes.short), REFINEMENTS_MAX)
        changes = {group: math.ceil(math.log2(need)) for group, need in needs.items() if refines or need > 1}
        wanted = {group: max(own + changes.get(group, 0), finest[group]) for group, own in exponents.items()}
        if wanted == exponents:
            if with_data or not compensations:
                return quantised
            with_data = True
        exponents = wanted
        if max(exponents.values()) > EXPONENT_MAX:
            break
    remedy = tables.EXP_REMEDY if tables.has_exp(form.step) else "state a `span` near the real range of its variables"
    raise NtcError(f"layer {name!r}: no number format holds its values; {remedy}")


def _default_span(sizes: Sizes, limit: Limit) -> float:
    if limit.name in sizes.groups:
        return sizes.default_span(sizes.groups[limit.name])
    return min(sizes.countable(limit), SHORT_MAX if limit.name in sizes.short else WHOLE_SPAN)


def _short_needs(sizes: Sizes, bounds: Bounds) -> dict[str, float]:
    """By group. What is stored must fit 16 bits. No step is refined so far that the values on the way no longer do."""
    groups, stored = sizes.groups, {variable.name for variable in sizes.form.step.variables}
    needs = {groups[name]: 0.0 for name in sizes.short if name in groups}
    for name in (name for name in groups if groups[name] in needs):
        need = float(bounds.values[name].magnitude.max()) / SHORT_MAX
        needs[groups[name]] = max(needs[groups[name]], need if name in stored else min(need, 1))
    return needs


def _holding(size: float, steps: int = STATE_MAX) -> int:
    return math.ceil(math.log2(size / steps))


def _finest(sizes: Sizes) -> dict[str, int]:
    finest = {group: _holding(size) if size else -EXPONENT_MAX for group, size in sizes.direct.items()}
    for operation in sizes.form.step.operations:
        if isinstance(operation, Table | Round):
            group = sizes.groups[operation.operand]
            finest[group] = max(finest[group], tables.FINEST_EXPONENT if isinstance(operation, Table) else -30)
    return finest

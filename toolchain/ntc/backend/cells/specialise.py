"""Simplifies a cell's operations by what the range analysis has proved, for every neuron or for one side of a test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ntc.backend.cells.statements import Block, Check, Emit, Floor, Statement, Store, needed
from ntc.ir.arrays import Array
from ntc.ir.step import Compare, Count, Extreme, Fixed, Limit, Operation, Select, Step, Sum
from ntc.ops.cells.arithmetic import ONE, Scaling
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.intervals import Values
from ntc.ops.cells.ranges import IntegerIntervals, counted
from ntc.ops.interval import Interval

OPERAND_FIELDS = ("operand", "left", "right", "condition", "chosen", "otherwise")


@dataclass(frozen=True, eq=False)
class Facts:
    """The intervals of the layer's values, on each way through its comparisons that is still open."""

    values: Values
    taken: Array  # the ways that each neuron may take
    checked: frozenset[str]

    @staticmethod
    def of(layer: IntCells, step: Step | None = None, variables: Mapping[str, Interval] | None = None) -> "Facts":
        """Of one step from any state of the layer. `step` and the ranges of `variables` may stand in for its own."""
        walker = IntegerIntervals(step or layer.code, [group.currents for group in layer.synapses])
        walker.run({name: (variables or layer.bounds.values)[name] for name in layer.variables})
        return Facts(walker.values, walker.taken, layer.bounds.checked)

    def given(self, bit: str, value: bool) -> "Facts":
        return replace(self, taken=self.taken & (self.values[bit].high > 0 if value else self.values[bit].low == 0))

    def always(self, holds: Array) -> bool:
        return bool((holds | ~self.taken).all())


def whole_step(layer: IntCells, facts: Facts) -> Block:
    """With its event and its stores."""
    stores = (Store(variable.name, variable.next) for variable in layer.code.variables)
    return needed(specialised([*layer.code.operations, Emit(layer.code.output, False), *stores], facts))


def specialised(statements: Iterable[Statement], facts: Facts, known: Iterable[Fixed] = ()) -> list[Statement]:
    """A value that proves to be another is dropped, and its readers read the other. `known` are defined outside."""
    same, fixed = dict[str, str](), {constant.name: constant for constant in known}
    kept: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Store):
            stored = replace(statement, operand=same.get(statement.operand, statement.operand))
            kept += [stored] * (stored.operand != stored.variable)
        elif isinstance(statement, Emit):
            kept += _emitted(statement, same.get(statement.operand, statement.operand), facts, fixed)
        elif isinstance(simple := _simplified(statement, facts, same, fixed), str):
            same[statement.name] = simple
        else:
            kept.append(simple)
            fixed |= {simple.name: simple} if isinstance(simple, Fixed) else {}
    return kept


def _emitted(emit: Emit, operand: str, facts: Facts, fixed: Mapping[str, Fixed]) -> list[Emit]:
    if operand in fixed and not fixed[operand].values.any():
        return []
    certain = fixed[operand].values.all() if operand in fixed else facts.always(facts.values[emit.operand].low > 0)
    return [Emit(operand, bool(certain))]


def _simplified(op: Operation, facts: Facts, same: Mapping[str, str], fixed: Mapping[str, Fixed]) -> Operation | str:
    """The facts are asked about the operands as they were named, for those have the tighter intervals."""
    new, v = _renamed(op, same), facts.values
    match op, new:
        case Limit(), Limit():
            checked = op.name in facts.checked
            below = checked and not facts.always(v[op.operand].low >= -op.span)
            above = checked and not facts.always(v[op.operand].high <= op.span)
            check = Check(op.name, op.kind, new.operand, op.variable, op.span, below, above)
            return check if below or above else new.operand
        case Count(), Count():
            if _shared(fixed.get(new.condition)) == 0:
                return Fixed(op.name, op.kind, np.zeros_like(op.unit))
            acts = op.name in facts.checked and not facts.always(counted(op, v).high <= op.limit)
            return new if acts else replace(new, limit=0)
        case Extreme(), Extreme():
            lower, higher = (new.right, new.left) if op.function == "max" else (new.left, new.right)
            if facts.always(v[op.left].high <= v[op.right].low):
                return lower
            if facts.always(v[op.left].low >= v[op.right].high):
                return higher
            depth = -(_shared(fixed.get(new.right)) or 0) if op.function == "max" else 0
            if depth > 0 and depth.bit_count() == 1 and facts.always(v[op.left].high < depth):
                return Floor(op.name, op.kind, new.left, new.right, "max", depth.bit_length())
        case _, Select() if (bit := _shared(fixed.get(new.condition))) is not None:
            return new.chosen if bit else new.otherwise
        case _, Compare() if new.operand in fixed:
            return Fixed(op.name, op.kind, (fixed[new.operand].values >= new.threshold).astype(np.int64))
        case _, Sum():
            return _folded(new, fixed)
    return new


def _shared(constant: Fixed | None) -> int | None:
    """Its value, if all neurons share it."""
    return int(constant.values[0]) if constant and (constant.values == constant.values[0]).all() else None


def _renamed(op: Operation, same: Mapping[str, str]) -> Operation:
    if isinstance(op, Sum):
        return replace(op, terms=tuple(replace(t, operand=same.get(t.operand, t.operand)) for t in op.terms))
    names: dict[str, Any] = {key: same.get(name, name) for key, name in vars(op).items() if key in OPERAND_FIELDS}
    return replace(op, **names)


def _folded(total: Sum, fixed: Mapping[str, Fixed]) -> Operation | str:
    constant, label = total.constant, total.label
    for term in (term for term in total.terms if term.operand in fixed):
        label = label if constant.any() else term.label or fixed[term.operand].label
        constant = constant + Scaling(term.factor)(fixed[term.operand].values)
    terms = tuple(term for term in total.terms if term.operand not in fixed and term.factor.any())
    if not terms and not total.synapses:
        return Fixed(total.name, total.kind, constant, label)
    if len(terms) == 1 and (terms[0].factor == ONE).all() and not total.synapses and not constant.any():
        return terms[0].operand
    return replace(total, constant=constant, terms=terms, label=label)

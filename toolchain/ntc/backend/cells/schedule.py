"""Orders a cell's step for a loop in which few neurons fire. The C and the assembly are both printed from this.

The step is split at the comparison that decides the spike. Each tail knows that bit, and the ranges that go with it,
so the choices and the checks that it cannot need are gone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ntc.backend.cells.specialise import Facts, specialised, whole_step
from ntc.backend.cells.statements import Block, Check, Emit, Schedule, Statement, Store, needed, read_by
from ntc.ir.step import Compare, Count, Extreme, Fixed, Operation, Select, Sum, Term
from ntc.ops.cells.arithmetic import ONE
from ntc.ops.cells.integer import IntCells


def schedule(layer: IntCells) -> Schedule:
    statements = whole_step(layer, facts := Facts.of(layer))
    spike = _spike(statements)
    if not spike:
        return Schedule(_with_early_stores(statements))

    statements, screen = _screened(statements, spike)
    head, tail = _split(statements, spike)
    constants = [statement for statement in head if isinstance(statement, Fixed)]

    def given(fires: bool) -> Block:
        bit = Fixed(spike.name, "bit", np.full(layer.size, int(fires)))
        return needed(specialised([bit, *tail], facts.given(spike.name, fires), constants))

    firing, quiet = given(True), given(False)
    tested = needed(head, read_by([spike, *firing, *quiet]))
    with_synapses = {statement.name for statement in tested if isinstance(statement, Sum) and statement.synapses}
    always = needed(head, read_by([screen or spike, *quiet]) | with_synapses)
    screened = tuple(s for s in needed(head, spike.operands) if s not in always)
    late = tuple(s for s in tested if s not in always and s not in screened)
    return Schedule(_with_early_stores(always), spike, late + firing, quiet, screen if screened else None, screened)


def _spike(statements: Block) -> Compare | None:
    """A comparison without which nothing is emitted; of several, the last that tests a real."""
    defined = {s.name: s for s in statements if isinstance(s, Operation)}

    def is_zero(name: str) -> bool:
        return isinstance(constant := defined.get(name), Fixed) and not constant.values.any()

    def conditions(name: str) -> Iterator[Compare]:
        match op := defined.get(name):
            case Compare():
                yield op
            case Count():
                yield from conditions(op.condition)
            case Select() if is_zero(op.otherwise):
                yield from conditions(op.condition)
                yield from conditions(op.chosen)
            case Select() if is_zero(op.chosen):
                yield from conditions(op.otherwise)

    def rank(compare: Compare) -> tuple[bool, int]:
        operand = defined.get(compare.operand)
        return operand is not None and operand.kind == "real", statements.index(compare)

    emitted = (s.operand for s in statements if isinstance(s, Emit))
    return max((compare for name in emitted for compare in conditions(name)), key=rank, default=None)


def _whole_of(total: Sum) -> Term:
    return Term(total.name, np.full_like(total.constant, ONE))


def _apart(total: Sum, terms: Sequence[Term]) -> tuple[Sum, Sum]:
    """The sum without these terms, and the sum that adds them to that."""
    part = replace(total, name=f"{total.name}.part", terms=tuple(t for t in total.terms if t not in terms))
    return part, Sum(total.name, total.kind, np.zeros_like(total.constant), (_whole_of(part), *terms), ())


def _screened(statements: Block, spike: Compare) -> tuple[Block, Compare | None]:
    """Where a bit lowers the spike's operand and a later sum adds that back, the sum reads the value before either.

    That value is no lower than the operand, so a neuron cannot fire unless it passes the same test.
    """
    bits = {s.name for s in statements if isinstance(s, Compare)}
    sums = [s for s in statements if isinstance(s, Sum)]
    tested = next((total for total in sums if total.name == spike.operand), None)
    lowering = [t for t in tested.terms if t.operand in bits and (t.factor <= 0).all()] if tested else []
    if not tested or not lowering:
        return statements, None
    part, whole = _apart(tested, lowering)
    undoing = [_whole_of(tested), *(replace(term, factor=-term.factor) for term in lowering)]
    changed: dict[Statement, list[Statement]] = {}
    for total in sums:
        found = [t for t in total.terms for u in undoing if t.operand == u.operand and (t.factor == u.factor).all()]
        if len(found) == len(undoing) == len({term.operand for term in found}):
            changed[total] = [replace(total, terms=(_whole_of(part), *(t for t in total.terms if t not in found)))]
    if not changed:
        return statements, None
    changed[tested] = [part, whole]
    screen = replace(spike, name=f"{spike.name}.screen", operand=part.name)
    return tuple(new for old in statements for new in changed.get(old, [old])), screen


def _split(statements: Block, spike: Compare) -> tuple[list[Statement], list[Statement]]:
    """What is the same whether the neuron fires or not, and the rest. A bound on the tested value is of the rest."""
    head, tail, later = list[Statement](), list[Statement](), {spike.name}
    for statement in (statement for statement in statements if statement is not spike):
        bounds_it = isinstance(statement, Check | Extreme) and spike.operand in statement.operands
        if not (bounds_it or later.intersection(statement.operands)):
            head.append(statement)
            continue
        if isinstance(statement, Sum):
            part, rest = _apart(statement, [term for term in statement.terms if term.operand in later])
            plain = len(part.terms) == 1 and (part.terms[0].factor == ONE).all() and not part.constant.any()
            if part.synapses or (part.terms and not plain):
                head.append(part)
                statement = rest
        tail.append(statement)
        later.update([statement.name] if isinstance(statement, Operation) else [])
    return head, tail


def _with_early_stores(statements: Block) -> Block:
    """A value that is stored as soon as it is known frees its register soonest."""
    places = {s.name: place for place, s in enumerate(statements) if isinstance(s, Operation)}

    def place(statement: Statement) -> float:
        if isinstance(statement, Store) and statement.operand in places:
            return places[statement.operand] + 0.5
        return statements.index(statement)

    return tuple(sorted(statements, key=place))

"""Finds the cells that a step without input leaves as they are, so that only those with input need an update."""

from dataclasses import dataclass, replace
from typing import Literal

from ntc.backend.cells.specialise import Facts
from ntc.backend.cells.statements import Block, Check, Emit, Schedule, Store, read_by
from ntc.ir.step import Compare, Count, Extreme, Fixed, Sum
from ntc.ops.cells.arithmetic import ONE
from ntc.ops.cells.integer import IntCells
from ntc.ops.fixed import INT32_MAX


@dataclass(frozen=True, eq=False)
class Resting:
    """A cell whose one variable only adds its input until it fires. It is stored less its floor."""

    variable: str
    spike: Compare
    floor: int | None
    never_negative: bool  # as it is stored
    span: int | None  # if a quiet neuron needs a check against falling below it
    firing: Block  # which reads only what the spike tests
    fires_again: Literal["", "limited", "always"]  # when a spike can leave it at its threshold: "limited" by a count


def resting(layer: IntCells, schedule: Schedule) -> Resting | None:
    spike, variables = schedule.spike, layer.code.variables
    if not spike or len(variables) != 1 or variables[0].start.any() or spike.threshold.min() <= 0:
        return None
    name, constants = variables[0].name, {s.name: s for s in schedule.statements if isinstance(s, Fixed)}
    # A store in the head is of both tails.
    stores = tuple(statement for statement in schedule.head if isinstance(statement, Store))
    head = [statement for statement in schedule.head if not isinstance(statement, Fixed | Store)]
    if len(head) != 1 or not _only_adds(head[0], name, spike) or name in read_by(schedule.firing):
        return None

    floor, span, value = None, None, spike.operand
    for statement in (s for s in schedule.quiet + stores if not isinstance(s, Fixed)):
        match statement:
            case Extreme(function="max") if statement.left == value == spike.operand and statement.right in constants:
                floors = constants[statement.right].values
                if (floors != floors[0]).any() or floors[0] > 0:
                    return None
                floor, value = int(floors[0]), statement.name
            case Check(above=False) if statement.operand == value == spike.operand:
                span, value = statement.span, statement.name
            case Store() if statement.operand == value:
                value = name
            case _:
                return None
    highest = max(int(layer.bounds.values[name].high.max()), 0) + int(layer.synapses[0].currents.high.max())
    firing = (*(s for s in schedule.head if isinstance(s, Fixed)), *schedule.firing, *stores)
    if value != name or highest - (floor or 0) > INT32_MAX or not any(isinstance(s, Store) for s in firing):
        return None
    stays = _fires_again(layer, spike, floor, span)
    # Only the events tell which neurons have fired.
    if stays is None or not any(isinstance(s, Emit) and (s.certain or not stays) for s in firing):
        return None
    never_negative = floor is not None or (span is None and bool(layer.bounds.values[name].low.min() >= 0))
    return Resting(name, spike, floor, never_negative, span, firing, stays)


def _only_adds(statement: object, variable: str, spike: Compare) -> bool:
    if not isinstance(statement, Sum) or statement.name != spike.operand or statement.constant.any():
        return False
    kept = [(term.operand, bool((term.factor == ONE).all())) for term in statement.terms]
    return kept == [(variable, True)] and statement.synapses == (0,)


def _fires_again(
    layer: IntCells, spike: Compare, floor: int | None, span: int | None
) -> Literal["", "limited", "always"] | None:
    """None if a spike can leave the neuron where a quiet step would move it."""
    step, after = layer.code, layer.code.variables[0].next
    facts = Facts.of(layer).given(spike.name, True)
    lowest = floor if floor is not None else -(span or INT32_MAX)
    if not facts.always(facts.values[after].low >= lowest):
        return None
    if facts.always(facts.values[after].high < spike.threshold):
        return ""
    unlimited = tuple(replace(op, limit=INT32_MAX) if isinstance(op, Count) else op for op in step.operations)
    facts = Facts.of(layer, replace(step, operations=unlimited)).given(spike.name, True)
    return "limited" if facts.always(facts.values[after].high < spike.threshold) else "always"

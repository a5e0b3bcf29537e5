"""Finds the cells that a step without input leaves as they are, so that only those with input need an update."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ntc.backend.cells.specialise import Facts
from ntc.backend.cells.statements import Check, Emit, Schedule, Store, read_by
from ntc.ir.step import Compare, Count, Extreme, Fixed, Sum
from ntc.ops.cells.arithmetic import ONE
from ntc.ops.cells.integer import IntCells
from ntc.ops.fixed import INT32_MAX

FiresAgain = Literal["", "limited", "always"]


@dataclass(frozen=True, eq=False)
class Resting:
    """A cell whose one variable only adds its input until it fires."""

    fires_again: FiresAgain  # when a spike can leave it at its threshold: "limited" by a count


def resting(layer: IntCells, schedule: Schedule) -> Resting | None:
    spike, variables = schedule.spike, layer.code.variables
    if not spike or len(variables) != 1 or variables[0].start.any() or spike.threshold.min() <= 0:
        return None
    name, constants = variables[0].name, {s.name: s for s in schedule.statements if isinstance(s, Fixed)}
    # A store in the head is of both tails.
    stores = tuple(statement for statement in schedule.head if isinstance(statement, Store))
    head = [statement for statement in schedule.head if not isinstance(statement, Fixed | Store)]
    if len(head) != 1 or not _only_adds(head[0], name, spike):
        return None

    lowest, value = -INT32_MAX, spike.operand
    for statement in (s for s in schedule.quiet + stores if not isinstance(s, Fixed)):
        match statement:
            case Extreme(function="max") if statement.left == value == spike.operand and statement.right in constants:
                floors = constants[statement.right].values
                if floors.max() > 0:
                    return None
                lowest, value = int(floors.max()), statement.name
            case Check(above=False) if statement.operand == value == spike.operand:
                lowest, value = -statement.span, statement.name
            case Store() if statement.operand == value:
                value = name
            case _:
                return None
    stays = _fires_again(layer, spike, lowest) if value == name else None
    # Only the events tell which neurons have fired.
    if stays is None or not any(isinstance(s, Emit) and (s.certain or not stays) for s in schedule.firing):
        return None
    return Resting(stays)


@dataclass(frozen=True)
class Band:
    """Where the variable of every neuron lies between steps, unless a count of spikes was limited."""

    floor: int
    threshold: int  # the least that fires


def band(layer: IntCells, schedule: Schedule, at_rest: Resting) -> Band | None:
    """None unless the step needs only the variable plus its input, and without a spike only floors that."""
    (name,), spike = layer.variables, schedule.spike
    constants = {s.name: s.values for s in schedule.statements if isinstance(s, Fixed)}
    stores = [s.variable for s in schedule.firing if isinstance(s, Store)]
    if (
        not spike
        or schedule.screen
        or at_rest.fires_again == "always"
        or not stores
        or name in read_by(schedule.firing)
    ):
        return None
    match [statement for statement in schedule.head + schedule.quiet if not isinstance(statement, Fixed)]:
        case [Sum(), Extreme() as floor, Store()] if not (np.ptp(constants[floor.right]) or np.ptp(spike.threshold)):
            return Band(int(constants[floor.right].max()), int(spike.threshold.max()))
    return None


def _only_adds(statement: object, variable: str, spike: Compare) -> bool:
    if not isinstance(statement, Sum) or statement.name != spike.operand or statement.constant.any():
        return False
    kept = [(term.operand, bool((term.factor == ONE).all())) for term in statement.terms]
    return kept == [(variable, True)] and statement.synapses == (0,)


def _fires_again(layer: IntCells, spike: Compare, lowest: int) -> FiresAgain | None:
    """None if a spike can leave the neuron where a quiet step would move it."""
    step, after = layer.code, layer.code.variables[0].next
    facts = Facts.of(layer).given(spike.name, True)
    if not facts.always(facts.values[after].low >= lowest):
        return None
    if facts.always(facts.values[after].high < spike.threshold):
        return ""
    unlimited = tuple(replace(op, limit=INT32_MAX) if isinstance(op, Count) else op for op in step.operations)
    facts = Facts.of(layer, replace(step, operations=unlimited)).given(spike.name, True)
    return "limited" if facts.always(facts.values[after].high < spike.threshold) else "always"

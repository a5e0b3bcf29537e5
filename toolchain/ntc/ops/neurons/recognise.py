"""Tells whether a cell, however it was written, is one of the LIF family."""

import itertools
from dataclasses import fields
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.ir.step import Compare, Fixed, Operation, Select, Step, Sum
from ntc.ops.cells.layer import Cells
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import RESETS, Firing
from ntc.ops.synapses.model import SynapticSum


def as_neurons(cell: Cells) -> tuple[dict[str, Any], SynapticSum] | None:
    """Its keys in net.yaml, and its synapses with their gains. The step must simplify to the very same operations."""
    step, zeros = cell.form.step, np.zeros(cell.size)
    sums = [op for op in step.operations if isinstance(op, Sum)]
    fed = [total for total in sums if total.synapses]
    if len(fed) != 1 or len(step.variables) not in (1, 2) or any(variable.start.any() for variable in step.variables):
        return None
    # The factors of stored values, in the order of their sums: the synapse's decay, then the membrane's.
    stored = {*(v.name for v in step.variables), *(op.name for op in step.operations if isinstance(op, Select))}
    decays = [term.factor for total in sums for term in total.terms if term.operand in stored]
    compare = next((op for op in step.operations if isinstance(op, Compare)), None)
    if len(decays) != len(step.variables):
        return None

    total = SynapticSum(cell.form.synapses, fed[0].constant)
    numbers: dict[str, Floats] = {"decay": decays[-1]} | ({"synapse_decay": decays[0]} if decays[1:] else {})
    v_reset = next((op.values for op in step.operations if isinstance(op, Fixed)), zeros)
    firings = (
        [
            Firing(reset, ">" if compare.strict else ">=", many)
            for reset, many in itertools.product(RESETS, (False, True))
        ]
        if compare
        else [None]
    )
    for firing in firings:
        try:
            neurons = Neurons(
                cell.name,
                cell.size,
                synapses=total.synapses,
                bias=total.bias,
                gain=zeros + 1,
                leak=zeros,
                v_start=zeros,
                firing=firing,
                threshold=compare.threshold if compare else zeros + 1,
                v_reset=v_reset,
                emit="spikes" if cell.spiking else "membrane",
                decay=numbers["decay"],
                synapse_decay=numbers.get("synapse_decay"),
            )
        except NtcError:
            continue
        if (firing or not cell.spiking) and _content(neurons.form.step) == _content(step):
            keys: dict[str, Any] = {"type": ("cuba" if decays[1:] else "") + ("lif" if firing else "li"), **numbers}
            if firing:
                keys |= {"threshold": neurons.threshold, "fire": firing.fire, "reset": firing.reset}
                keys |= {"v_reset": v_reset} if v_reset.any() else {}
                keys |= ({"multi_spike": True} if firing.multi_spike else {}) | (
                    {} if cell.spiking else {"emit": "membrane"}
                )
            return keys, total
    return None


def _content(step: Step) -> object:
    """What it computes, without its names and the order of its terms."""
    positions: dict[str, int] = {}  # of the variables, in the order in which they are met
    known: dict[str, object] = {}

    def of(name: str) -> object:
        if name not in step.defined:
            return positions.setdefault(name, len(positions))
        if name not in known:
            known[name] = described(step.defined[name])
        return known[name]

    def described(op: Operation) -> object:
        if isinstance(op, Sum):
            terms = sorted(
                op.terms, key=lambda term: (term.operand in step.defined, type(step.defined.get(term.operand)).__name__)
            )
            return (
                frozenset((of(t.operand), t.factor.tobytes()) for t in terms),
                (op.constant + 0.0).tobytes(),
                len(op.synapses),
            )
        others = (getattr(op, field.name) for field in fields(op) if field.compare and field.name != "variable")
        constants = tuple(
            (x + 0.0).tobytes() if isinstance(x, np.ndarray) else x
            for x in others
            if not isinstance(x, str) or x in ("min", "max")
        )
        return type(op), constants, *map(of, op.operands)

    output = of(step.output)
    nexts = {variable.name: variable.next for variable in step.variables}
    return output, [of(nexts[name]) for name in list(positions)], len(nexts)

"""Makes the entries under `layers:` in net.yaml from the step that repeats."""

import graphlib
import re
from collections.abc import Iterator

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Window
from ntc.frontend.capture.signals import CLOCK, Signal, Source
from ntc.frontend.capture.unrolled.cells import Equation, Network, Printer
from ntc.frontend.capture.unrolled.fold import Step
from ntc.frontend.capture.unrolled.synapses import Entry, Wiring, synapse_keys, window_keys
from ntc.frontend.capture.unrolled.values import MAX_POOL, Value
from ntc.frontend.layer_list import INPUT
from ntc.ir.arrays import Array
from ntc.ir.equation import EquationError
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.layer import WrittenCells
from ntc.ops.cells.parse import parse
from ntc.ops.neurons.recognise import as_neurons
from ntc.ops.synapses.model import SynapticSum

OUTPUT = "output"


class Layers:
    """`entries` in stepping order, the name of the `output`, and what the run shows of each layer in `seen`."""

    def __init__(self, step: Step, output: Signal, source: Source, stores: bool = True) -> None:
        """Raises `graphlib.CycleError` if a cell's weights read what that cell has computed earlier in the step."""
        self._step, self._network = step, Network(step, stores)
        self._equations: dict[Source, Equation] = {}
        self._taken = {INPUT}
        output = self._network.opened(output)
        last = output.source if isinstance(output.source, Value) else None
        tail = None if last else Printer(self._network, output, None).equation
        for value in _sources(output):
            self._find(value)
        if not any(
            term.source is source
            for e in (*self._equations.values(), *filter(None, [tail]))
            for s in e.sums.values()
            for term in s.terms
        ):
            raise NtcError("the output does not depend on the sample; check what the module returns")

        needs = {
            value: [t.source for s in e.sums.values() for t in s.terms if not t.delay and t.source is not source]
            for value, e in self._equations.items()
        }
        self._names = {source: INPUT} | {value: self._fresh(_stem(value)) for value in _in_order(needs, step)}
        self._wiring = Wiring(self._names, self._fresh)
        self.spiking: set[str] = set()
        own = {value: list(self._entries(value)) for value in self._names if value is not source}
        self.output = self._names[last] if last else self._fresh(OUTPUT)
        ending = [self._cell(self.output, tail, None)] if tail else []
        self.entries = [
            entry for value in self._names for entry in (*own.get(value, ()), *self._wiring.after[value])
        ] + ending
        seen = {name: step.nodes[value].seen(step.steps) for value, name in self._names.items() if value is not source}
        self.seen: dict[str, Array] = {name: values for name, values in seen.items() if values is not None}

    def _find(self, value: Value) -> None:
        if value not in self._equations:
            pooled = value.operator == MAX_POOL
            operand = self._network.opened(self._step.nodes[value].operands[0]) if pooled else Signal.of(value)
            self._equations[value] = equation = Printer(self._network, operand, None if pooled else value).equation
            for signal in equation.sums.values():
                for inner in _sources(signal):
                    self._find(inner)

    def _fresh(self, stem: str) -> str:
        name = next(
            name for name in (stem, *(f"{stem}_{n}" for n in range(2, len(self._taken) + 3))) if name not in self._taken
        )
        self._taken.add(name)
        return name

    def _entries(self, value: Source) -> Iterator[Entry]:
        assert isinstance(value, Value)
        name, equation = self._names[value], self._equations[value]
        if not isinstance(value.detail, Window):
            yield self._cell(name, equation, value)
            return
        plain = equation.sums["x"].source if equation.lines == ["y = x"] else None
        source = self._names[plain] if plain else self._fresh(f"{name}_sum")
        if not plain:
            yield self._cell(source, equation, value)
        yield {"name": name, "type": "maxpool", "from": source, **window_keys(value.detail)}

    def _cell(self, name: str, equation: Equation, value: Value | None) -> Entry:
        where = value.site.modules[-1] if value else "the output"
        if not equation.sums:
            raise NtcError(f"the cell of {where} is not fed by the input, as ntc's cells must be")
        sums = {
            key: SynapticSum(tuple(self._wiring.synapses(signal, value)), signal.offset)
            for key, signal in equation.sums.items()
        }
        size, text = len(sums["x"].bias), "\n".join(equation.lines) + "\n"
        try:
            parsed = parse(text)
            start = {key: equation.start.get(key, np.zeros(size)) for key in parsed.carried}
            layer = WrittenCells(name, size, Dynamics(size, parsed, sums, equation.parameters, start, equation.emit))
            self.spiking |= {name} if layer.spiking else set()
        except EquationError as error:
            raise NtcError(
                f"the cell of {where} has the line `{equation.lines[error.position.line]}`: {error}"
            ) from None

        def keys(total: SynapticSum) -> Entry:
            return synapse_keys(list(total.synapses), name) | ({"bias": total.bias} if total.bias.any() else {})

        if known := as_neurons(layer):
            settings, total = known
            return {"name": name, **settings, **keys(total)}
        optional = {
            "sums": {key: keys(total) for key, total in sums.items() if key != "x"},
            "parameters": equation.parameters,
            "start": equation.start,
        }
        given = {key: values for key, values in optional.items() if values}
        return {"name": name, "type": "cell", **keys(sums["x"]), **given, "step": text, "emit": equation.emit}


def _sources(signal: Signal) -> list[Value]:
    return [term.source for term in signal.terms if isinstance(term.source, Value) and term.source is not CLOCK]


def _in_order(needs: dict[Source, list[Source]], step: Step) -> list[Source]:
    """Each after those whose output of the same step it reads, and otherwise as the module ran them."""
    sorter, order = graphlib.TopologicalSorter(needs), list[Source]()
    sorter.prepare()
    ready: list[Source] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=lambda value: step.turns[step.nodes[value].value.site])
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return order


def _stem(value: Source) -> str:
    """The path of the innermost submodule that is no mere spike function, as `label` has quoted it."""
    assert isinstance(value, Value)
    paths = [match[1] for label in value.site.modules if (match := re.match(r"'(.*)' \(", label))]
    paths = [path for path in paths if not re.search(r"(surrogate|spike|act)[^.]*$", path)] or paths
    return paths[-1] if paths else "pool" if value.operator == MAX_POOL else "cells"

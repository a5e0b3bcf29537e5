"""Cuts the repeated step into layers, and gives them their names and their order."""

import graphlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Window
from ntc.frontend.capture.signals import Signal, Source
from ntc.frontend.capture.unrolled.cells import Equation, Network, Printer
from ntc.frontend.capture.unrolled.fold import Repeated, Step
from ntc.frontend.capture.unrolled.recognise import Recognised, as_neurons
from ntc.frontend.capture.values import CUTOFF, MAX_POOL, Value
from ntc.frontend.layer_list import INPUT
from ntc.ir.arrays import Array

OUTPUT = "output"


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    value: Value | None  # that it puts out; None for a sum that ends the network
    equation: Equation  # of a pooling or a cutoff, that of its operand
    seen: Array | None = None  # [samples, steps, n], if the run shows it at every step

    @property
    def window(self) -> Window | None:
        return self.value.detail if self.value and isinstance(self.value.detail, Window) else None

    @property
    def plain_sum(self) -> Signal | None:
        return self.equation.sums["x"] if self.equation.lines == ["y = x"] else None

    @cached_property
    def recognised(self) -> Recognised | None:
        """A cap on spikes becomes a flag, so a cell that reaches its cap on the sample stays a cell."""
        found = None if self.plain_sum else as_neurons(self.equation)
        cap = found and found.neurons.max_spikes
        return None if cap and (self.seen is None or self.seen.max() >= cap) else found


class Layers:
    def __init__(self, step: Step, output: Signal, source: Source, clocked: bool = False) -> None:
        """With `clocked`, a bias that sets in late stays in its sum, as a term of `CLOCK`."""
        self.step, self.source, self.taken = step, source, {INPUT}
        try:
            equations, order = _cut(Network(step, stores=True, clocked=clocked), output, source)
        except graphlib.CycleError:  # as when a recurrent cell is called twice in a step
            equations, order = _cut(Network(step, stores=False, clocked=clocked), output, source)
        fresh = unique_names(self.taken)
        self.all = [
            Layer(fresh(_stem(value)), value, equations[value], step.nodes[value].seen(step.steps)) for value in order
        ]
        self.all += [Layer(fresh(OUTPUT), None, equations[None])] if None in equations else []
        emitted = Network(step, stores=True).opened(output).source
        self.output = self.all[-1] if None in equations else next(x for x in self.all if x.value is emitted)
        self.names = {source: INPUT} | {layer.value: layer.name for layer in self.all if layer.value}


def unique_names(taken: set[str]) -> Callable[[str], str]:
    def fresh(stem: str) -> str:
        numbered = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
        taken.add(name := next(name for name in numbered if name not in taken))
        return name

    return fresh


def _cut(network: Network, output: Signal, source: Source) -> tuple[dict[Value | None, Equation], list[Value]]:
    """Raises `graphlib.CycleError` if a cell's weights read what that cell has computed earlier in the step."""
    output, step = network.opened(output), network.step
    equations: dict[Value | None, Equation] = {}
    if not isinstance(output.source, Value):
        equations[None] = Printer(network, output, None).equation
    pending = _values_in([output])
    while pending:
        if (value := pending.pop()) in equations:
            continue
        if value.operator == MAX_POOL or _cuts_off_a_layer(network, step.nodes[value]):
            equations[value] = Printer(network, network.opened(step.nodes[value].operands[0]), None).equation
        else:
            equations[value] = Printer(network, Signal.of(value), value).equation
        if not equations[value].sums:
            raise NtcError(f"the cell of {value.site.modules[-1]} is not fed by the input, as ntc's cells must be")
        pending += _values_in(equations[value].sums.values())
    terms = {value: [t for signal in own.sums.values() for t in signal.terms] for value, own in equations.items()}
    if not any(term.source is source for own in terms.values() for term in own):
        raise NtcError("the output does not depend on the sample; check what the module returns")

    # Each layer steps after those whose output of the same step it reads, and otherwise as the module ran them.
    sorter = graphlib.TopologicalSorter[Value]()
    for reader, own in terms.items():
        if reader:
            sorter.add(reader, *(term.source for term in own if not term.delay and isinstance(term.source, Value)))
    sorter.prepare()
    order, ready = list[Value](), list[Value]()
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=lambda value: step.turns[value.site])
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return equations, order


def _cuts_off_a_layer(network: Network, node: Repeated) -> bool:
    """One that is 0 for as long as the node waits. Any other cutoff needs a cell before it."""
    source = network.opened(node.operands[0]).source if node.value.operator == CUTOFF else None
    inner = source and network.step.nodes.get(source)
    return source is not None and (inner.first if inner else 0) >= node.first


def _values_in(signals: Iterable[Signal]) -> list[Value]:
    return [term.source for signal in signals for term in signal.terms if isinstance(term.source, Value)]


def _stem(value: Value) -> str:
    path = re.sub(r"[/\0]", "_", value.site.path)
    if value.operator == CUTOFF:
        return f"{path}_{CUTOFF}".lstrip("_")
    return path or ("pool" if value.operator == MAX_POOL else "cells")

"""Cuts the repeated step into layers, and prints each one's equation.

A layer is a value that weights or the output read, with all that it depends on neuron by neuron. Linear operations
outside the cells become part of the weights.
"""

import functools
import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from ntc.frontend.capture.signals import CLOCK, Signal, Source, bias_from
from ntc.frontend.capture.unrolled.fold import Repeated, Step, direct, offset_at, reached_from, steady_offset
from ntc.frontend.capture.values import CUTOFF
from ntc.ir.arrays import Floats
from ntc.ir.equation import COMPARISONS

PRECEDENCE = {"or": 1, "and": 2, **dict.fromkeys(COMPARISONS, 3), "+": 4, "-": 4, "*": 5, "/": 5}
ATOM = 6
LINE_LENGTH = 70  # past it, an operand gets a line of its own
STATE_NAMES, BIT_NAMES = ("v", "w", "u"), ("z",)


class Network:
    """Says what each operand of the step is made of, once the linear operations between cells are opened."""

    def __init__(self, step: Step, stores: bool, clocked: bool = False) -> None:
        """Unless its cells store their state, each stored value is a layer, which the cells read a step late."""
        self.step, self.stores, self.clocked = step, stores, clocked
        self.is_open = functools.cache(self._is_open)
        self.is_fed = functools.cache(self._is_fed)

    def _is_open(self, source: Source) -> bool:
        node = self.step.nodes.get(source)
        return (
            node is not None
            and node.value.is_linear
            and not node.waits
            and source not in reached_from(source, self._linear_sources)  # a loop of weights alone needs a layer too
            and not self.step.is_state(source)
        )

    def _linear_sources(self, source: Source) -> set[Source]:
        nodes = self.step.nodes
        sources = {term.source for operand in nodes[source].operands for term in operand.terms}
        return {s for s in sources if s in nodes and nodes[s].value.is_linear and not self.step.is_state(s)}

    def _is_fed(self, source: Source) -> bool:
        """Whether it is a sum of synapses and nothing else."""
        terms = filter(None, map(direct, self.step.nodes[source].operands))
        return self.is_open(source) and all(self.is_fed(term.source) for term in terms)

    def opened(self, signal: Signal) -> Signal:
        """In terms of the input, `CLOCK`, and the values that need a layer. Each is 0 before the first step."""
        total, term = Signal((), signal.offset), direct(signal)
        if term and term.delay and (start := self.step.nodes[term.source].start) is not None:
            total = Signal(bias_from(1, -start), signal.offset + start)
        for term in signal.terms:
            if not self.is_open(term.source):
                total = total.plus(Signal((term,), np.zeros(signal.size)))
                continue
            node = self.step.nodes[term.source]
            part = node.value.combined(list(map(self.opened, node.operands)))
            part = part.delayed(term.delay) if term.delay else part
            total = total.plus(part.through_all(term.maps))
        return total


@dataclass
class Equation:
    size: int
    lines: list[str] = field(default_factory=list)
    emit: str = ""
    sums: dict[str, Signal] = field(default_factory=dict)
    parameters: dict[str, Floats] = field(default_factory=dict)
    start: dict[str, Floats] = field(default_factory=dict)
    stored: dict[str, Repeated] = field(default_factory=dict)


class Printer:
    """`{k}` in a line stands for the previous step's value of the stored name k, until all lines are known."""

    def __init__(self, network: Network, output: Signal, emits: Source | None) -> None:
        """The layer puts out the value `emits`, or else it is a plain sum."""
        self._network, self._nodes = network, network.step.nodes
        self.equation = Equation(output.size)
        self._uses, self._stored = Counter[Source](), list[Source]()
        self._names: dict[Source, str] = {}
        self._sums: dict[Hashable, str] = {}
        self._lines: list[tuple[str, str]] = []
        self._early = 0  # the steps that have biases of their own
        if emits is None:
            self._lines.append(("y", self._sum(output)[0]))
            self.equation.emit = "y"
        else:
            self._count(emits)
            self._uses[emits] += 1
            self._reserve_names(emits)
            self.equation.emit = self._named(emits)
            for source in self._stored:
                self._named(source)
        self._finish(emits)

    def _inner(self, operand: Signal) -> tuple[Source, int] | None:
        term = direct(operand)
        if not term or self._network.is_fed(term.source) or (term.delay and not self._network.stores):
            return None
        return term.source, term.delay

    def _count(self, source: Source) -> None:
        self._uses[source] += 1
        if self._uses[source] == 1:
            for inner, delay in filter(None, map(self._inner, self._nodes[source].operands)):
                if delay and inner not in self._stored:
                    self._stored.append(inner)
                self._count(inner)

    def _reserve_names(self, emits: Source) -> None:
        """The stored value that is met first on the way back from the output is the membrane."""
        self._reserved: dict[Source, str] = {}
        for source in dict.fromkeys([*self._stored, emits]):
            value = self._nodes[source].value
            is_bit = value.is_bit or (source is emits and value.is_spike)
            self._reserved[source] = self._fresh(
                BIT_NAMES if is_bit else STATE_NAMES if source in self._stored else ("y",)
            )

    def _fresh(self, stems: tuple[str, ...]) -> str:
        taken = {*self._reserved.values(), *self._names.values(), *(name for name, _ in self._lines)}
        candidates = (*stems, *(f"{stems[-1]}{number}" for number in range(2, len(taken) + 3)))
        return next(name for name in candidates if name not in taken)

    def _named(self, source: Source) -> str:
        if source not in self._names:
            text, _ = self._expression(self._nodes[source])
            is_bit = self._nodes[source].value.operator in COMPARISONS
            if source not in self._reserved and text in (name for name, _ in self._lines):  # as from `t / 1`
                return self._names.setdefault(source, text)
            self._names[source] = self._reserved.get(source) or self._fresh(("fires",) if is_bit else ("t",))
            self._lines.append((self._names[source], text))
        return self._names[source]

    def _expression(self, node: Repeated) -> tuple[str, int]:
        """The text, and how tightly it binds."""
        operator, signals = node.value.operator, node.operands
        if operator in COMPARISONS and signals[1].is_number(0) and (inner := self._inner(signals[0])):
            difference = self._nodes[inner[0]]  # v - threshold > 0 reads better as v > threshold
            plain = not inner[1] and self._uses[inner[0]] == 1 and len(signals[0].terms) == 1
            signals = difference.operands if plain and difference.value.operator == "-" else signals
        if operator == CUTOFF or (operator in ("*", "/", "+", "-") and signals[1].is_number(float(operator in "*/"))):
            return self._operand(signals[0])
        if operator in ("*", "+") and signals[0].is_number(float(operator == "*")):
            return self._operand(signals[1])
        operands = list(map(self._operand, signals))
        if operator not in PRECEDENCE:
            return f"{operator}({', '.join(text for text, _ in operands)})", ATOM
        if operator == "*" and not signals[1].terms:
            operands.reverse()
        level = PRECEDENCE[operator]
        least = level + (operator in COMPARISONS), level + 1
        left, right = (
            text if binds >= need else f"({text})" for (text, binds), need in zip(operands, least, strict=True)
        )
        return f"{left} {operator} {right}", level

    def _operand(self, signal: Signal) -> tuple[str, int]:
        if not signal.terms:
            return self._constant(signal.offset), ATOM
        if not (inner := self._inner(signal)):
            return self._sum(self._network.opened(signal))
        source, delay = inner
        if delay:
            return self._with_early_biases(f"{{{self._reserved[source]}}}", signal)
        if self._uses[source] > 1 or source in self._reserved or self._nodes[source].waits:
            return self._with_early_biases(self._named(source), signal)
        text, level = self._expression(self._nodes[source])
        if len(text) > LINE_LENGTH or len(signal.terms) > 1:
            self._lines.append((self._fresh(("t",)), text))
            return self._with_early_biases(self._lines[-1][0], signal)
        return text, level

    def _sum(self, signal: Signal) -> tuple[str, int]:
        steady = Signal(tuple(term for term in signal.terms if term.source is not CLOCK), steady_offset(signal))
        if self._network.clocked and steady.terms:
            steady, signal = signal, steady
        if not steady.terms:
            return self._with_early_biases(self._constant(steady.offset), signal)
        name = self._sums.setdefault(steady.content, f"x{len(self._sums) + 1}" if self._sums else "x")
        self.equation.sums[name] = steady
        return self._with_early_biases(name, signal)

    def _with_early_biases(self, text: str, signal: Signal) -> tuple[str, int]:
        steps = max((term.delay for term in signal.terms if term.source is CLOCK), default=0)
        changes = {step: offset_at(signal, step) - steady_offset(signal) for step in range(steps)}
        parts = [f"{self._constant(change)} * (age == {step})" for step, change in changes.items() if change.any()]
        self._early = max(self._early, steps * bool(parts))
        return " + ".join([text, *parts]), PRECEDENCE["+"] if parts else ATOM

    def _constant(self, values: Floats) -> str:
        if (values == values[0]).all():
            single = np.float32(values[0])
            text = str(single) if single == values[0] else repr(float(values[0]))
            return text.removesuffix(".0") if values[0] >= 0 else f"({text.removesuffix('.0')})"
        parameters = self.equation.parameters
        name = next(
            (name for name, known in parameters.items() if np.array_equal(known, values)), f"p{len(parameters) + 1}"
        )
        parameters[name] = values
        return name

    def _waiting(self, emits: Source | None) -> list[tuple[str, str]]:
        """Behind a centred window, a cell keeps its first state and puts out 0 until the window is full."""
        lines, waiting = dict(self._lines), [source for source in self._names if self._nodes[source].waits]
        for source in dict.fromkeys([*self._stored, *filter(None, [emits]), *waiting]):
            if first := self._nodes[source].first:
                name, self._early = self._names[source], max(self._early, first)
                lines[name] = f"where(age >= {first}, {lines[name]}, {f'{{{name}}}' if source in self._stored else 0})"
        return list(lines.items())

    def _finish(self, emits: Source | None) -> None:
        """A stored name that is still read after its line keeps its old value until the end."""
        lines, last = self._waiting(emits), []
        for source in self._stored:
            name = self._reserved[source]
            at = next(index for index, (own, _) in enumerate(lines) if own == name)
            if any(f"{{{name}}}" in text for _, text in lines[at + 1 :]):
                new = f"{name}_new"
                lines = [
                    (new if own == name else own, re.sub(rf"(?<![\w{{]){name}\b", new, text)) for own, text in lines
                ]
                last.append((name, new))
            self.equation.stored[name] = self._nodes[source]
            if (start := self._nodes[source].start) is not None:
                self.equation.start[name] = start
        last += [("age", f"min(age + 1, {self._early})")] if self._early else []
        self.equation.lines = [f"{name} = {re.sub('[{}]', '', text)}" for name, text in lines + last]

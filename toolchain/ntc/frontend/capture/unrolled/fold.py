"""Finds the step that repeats in an unrolled run, and checks every step of the run against it.

Going back from the outputs of two neighbouring steps, values are paired with their counterparts of the step before.
The latest of each such chain stands for it. In the first steps some operands are still constants, as no input has
reached them; `first_steps` accounts for those.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Scale
from ntc.frontend.capture.operations import unsupported
from ntc.frontend.capture.signals import CLOCK, FLOAT32_NOISE, NOT_CAUSAL, Misfit, Signal, Source, Tap
from ntc.frontend.capture.values import (
    COMMUTING,
    CUTOFF,
    MAX_POOL,
    MEAN,
    NOTHING,
    OPAQUE,
    PEAK,
    SUM,
    Site,
    Trace,
    Value,
)
from ntc.ir.arrays import Array, Floats
from ntc.ops.cells.floats import FUNCTIONS

Pairs = list[tuple[Tap, Tap]]


@dataclass(eq=False)
class Repeated:
    """One operation of the step. The sources of its operands are the input, `CLOCK`, and the keys of `Step.nodes`."""

    value: Value
    operands: list[Signal]
    lag: int = 0  # the steps by which the module ran it later than it could have
    instances: dict[int, Value] = field(default_factory=dict)  # by their own steps
    early: dict[tuple[int, int], Floats] = field(default_factory=dict)  # by step and operand, where part is constant
    first: int = 0  # the step at which it first ran. Behind a centred window, that is not 0.
    waits: bool = False  # for that step while something reads it, and has no state behind it that waits in its place
    start: Floats | None = None  # what a cell reads of it before the first step, if not 0

    def seen(self, steps: int) -> Array | None:
        """[samples, steps, size], if the run shows it at every step."""
        rows = [self.seen_at(step) for step in range(self.first, steps)]
        shown = [row for row in rows if row is not None]
        if self.lag or len(shown) < len(rows):
            return None
        waiting = np.zeros_like(shown[0]) if self.start is None else np.broadcast_to(self.start, shown[0].shape)
        return np.stack([waiting] * self.first + shown, axis=1)

    def seen_at(self, step: int) -> Array | None:
        seen = self.instances[step].seen if step in self.instances else {}
        return seen.get(step, seen.get(-1))


Check = tuple[Repeated, Sequence[Signal], int]
"""A node, and the operands that it had at a step."""


def direct(signal: Signal) -> Tap | None:
    """Its one term, if it is a value of this step or the last, neuron for neuron. Early constants do not count."""
    terms = [term for term in signal.terms if term.source is not CLOCK]
    if len(terms) != 1 or terms[0].maps or terms[0].delay > 1 or not isinstance(source := terms[0].source, Value):
        return None
    offset = steady_offset(signal) if signal.terms[1:] else signal.offset
    return None if source.operator in (MAX_POOL, CUTOFF) or offset.any() else terms[0]


def direct_sources(operands: Iterable[Signal]) -> set[Source]:
    return {term.source for term in map(direct, operands) if term}


def reached_from(start: Source, read_by: Callable[[Source], set[Source]]) -> set[Source]:
    """It holds `start` only if a loop leads back there."""
    reached, pending = set[Source](), [start]
    while pending:
        new = read_by(pending.pop()) - reached
        reached |= new
        pending += new
    return reached


def steady_offset(signal: Signal) -> Floats:
    return offset_at(signal, np.inf)


def offset_at(signal: Signal, step: float) -> Floats:
    """With the biases that have set in by then."""
    parts = [through(term, np.ones(1)) for term in signal.terms if term.source is CLOCK and term.delay <= step]
    total = sum(parts, signal.offset)
    return np.where(abs(total) <= FLOAT32_NOISE * sum(map(abs, parts)), 0, total)


def through(term: Tap, vector: Floats) -> Floats:
    for linear in term.maps:
        vector = linear(vector)
    return vector


class Step:
    def __init__(self, outputs: Mapping[int, Signal], trace: Trace, name: str) -> None:
        self.steps = max(outputs) + 1
        self._lead, self._ahead = max(trace.lead(self.steps), 0), trace.reads_ahead(self.steps)
        self._makers = trace.makers
        self._later = _counterparts(outputs, self._lead)
        self.nodes: dict[Source, Repeated] = {}
        self._absent: dict[Source, int] = {}  # the latest step at which a value was read before it had first run
        self._apart: list[tuple[Repeated, int]] = []  # the steps that differ, and may be a node's first
        self._reached: dict[Source, set[Source]] = {}
        self.turns = {site: turn for turn, site in enumerate(trace.runs)}  # in which the module first ran them
        site = Site((name,), (), "output")
        last = outputs[self.steps - 1]
        self.root = Repeated(Value(name, (last.size,), False, "output", (last,), site), [self._folded(last)])
        pending: list[Check] = [(self.root, (signal,), step) for step, signal in outputs.items()]
        while pending:
            pending += self._check(*pending.pop())
        self._find_first_steps()
        self._retime(trace)

    @property
    def output(self) -> Signal:
        return self.root.operands[0]

    def _latest(self, source: Source) -> Source:
        while source in self._later:
            source = self._later[source]
        return source

    def _folded(self, signal: Signal) -> Signal:
        return Signal(tuple(term._replace(source=self._latest(term.source)) for term in signal.terms), signal.offset)

    def _node(self, value: Value) -> Repeated:
        if value not in self.nodes:
            if value.operator in (SUM, MEAN, PEAK):
                raise NtcError(
                    f"{value.site} takes all steps together, and its result is used further, which is not causal. "
                    "Only the module's last layers may follow a sum or a mean, and only a softmax a maximum"
                )
            if value.operator not in (*FUNCTIONS, MAX_POOL, CUTOFF):
                raise unsupported(str(value.site) + ", whose result is used further," * (value.operator != OPAQUE))
            self.nodes[value] = Repeated(value, list(map(self._folded, value.operands)))
        return self.nodes[value]

    def _check(self, node: Repeated, operands: Sequence[Signal], step: int) -> Iterator[Check]:
        """That these are the node's operands at this step. Yields the values that they read, to be checked in turn."""
        if (matched := _matched(node.value.operator, node.operands, operands, step, self._lead)) is None:
            return self._differs(node, step, operands)
        for index, (own, (signal, pairs)) in enumerate(zip(node.operands, matched, strict=True)):
            if len(pairs) < len(own.terms):
                node.early[step, index] = signal.offset
                for source, delay, _ in set(own.terms).difference(wanted for wanted, _ in pairs):
                    self._absent[source] = max(self._absent.get(source, -1), step - delay)
            elif not is_noise(signal.offset - own.offset, own.offset):
                return self._differs(node, step)
            for wanted, found in pairs:
                if not (isinstance(wanted.source, Value) and isinstance(value := found.source, Value)):
                    continue
                inner, at = self._node(wanted.source), 0 if wanted.source.static else step - wanted.delay
                if inner.instances.get(at) is value:
                    continue
                if at in inner.instances or (value.operator, value.detail) != (
                    inner.value.operator,
                    inner.value.detail,
                ):
                    self._differs(inner, at)
                    continue
                inner.instances[at] = value
                yield inner, value.operands, at

    def _differs(self, node: Repeated, step: int, operands: Sequence[Signal] = ()) -> None:
        """A first step is often written apart, as when the state starts as None. The run's numbers decide there."""
        if step > self._lead:
            usual = {linear for operand in node.operands for term in operand.terms for linear in term.maps}
            others = (m for operand in operands for term in operand.terms for m in term.maps if m not in usual)
            raise self._uneven(node, step, next(filter(None, map(self._makers.get, others)), None))
        self._apart.append((node, step))

    def _uneven(self, node: Repeated, step: int, maker: Site | None = None) -> Misfit:
        if self._ahead:
            return Misfit(f"{self._ahead} {NOT_CAUSAL.format(step=0, later=self.steps - 1)}")
        what = maker or (node.value.name if node is self.root else node.value.site)
        return Misfit(
            f"{what} has other operands, weights or constants at step {step} than at the last of {self.steps}. ntc "
            "compiles networks that do the same at every step; if this one does, give a longer sample"
        )

    def _find_first_steps(self) -> None:
        for source, node in self.nodes.items():
            node.first = 1 + max(self._absent.get(own, -1) for own in (source, *self._behind(source)))
            if min(node.instances, default=self.steps) <= self._absent.get(source, -1):
                raise self._uneven(node, self._absent[source])
            node.first = max(min([node.first, *node.instances]), 0)
            node.waits = self._absent.get(source, -1) >= 0 and not any(map(self.is_state, self._behind(source)))
        self.root.first = max((node.first for node in self.nodes.values()), default=0)
        for node, step in self._apart:
            if step > node.first:
                raise self._uneven(node, step)

    def _retime(self, trace: Trace) -> None:
        """Moves each operation to the step in which the module ran it, so that the state is the module's own."""
        nodes = [self.root, *self.nodes.values()]
        lags: dict[Source, int] = {
            v: self.steps - 1 - trace.last_step(n.value.site) for v, n in self.nodes.items() if not v.static
        }

        def moved(node: Repeated, term: Tap) -> Tap:
            change = lags.get(node.value, 0) - lags.get(term.source, 0)
            return term if term.source.static else term._replace(delay=term.delay + change)

        if any(moved(node, term).delay < 0 for node in nodes for operand in node.operands for term in operand.terms):
            return
        self._reached.clear()
        for node in nodes:
            node.lag = lags.get(node.value, 0)
            node.operands = [Signal(tuple(moved(node, term) for term in x.terms), x.offset) for x in node.operands]

    def _behind(self, source: Source) -> set[Source]:
        """All that it depends on neuron by neuron."""
        if source not in self._reached:
            self._reached[source] = reached_from(source, lambda own: direct_sources(self.nodes[own].operands))
        return self._reached[source]

    def is_state(self, source: Source) -> bool:
        """Whether it depends on its own past, neuron by neuron."""
        return source in self._behind(source)

    def cut_behind_spikes(self) -> None:
        """Where one cell's spikes feed another neuron for neuron, a weight of 1 keeps the two apart."""
        states = list(filter(self.is_state, self.nodes))
        for reader, node in self.nodes.items():
            for index, term in enumerate(map(direct, node.operands)):
                if not term or term.delay or node.value.is_spike:
                    continue
                spike = self.nodes[term.source].value
                if not (spike.is_bit or (spike.is_spike and spike.site.path != node.value.site.path)):
                    continue
                before = self._behind(term.source)
                later = any(reader in self._behind(state) for state in states if state not in before)
                if later and reader not in before and before.intersection(states):
                    operand, ones = node.operands[index], (Scale(np.ones(term.source.size)),)
                    terms = tuple(own._replace(maps=ones) if own is term else own for own in operand.terms)
                    node.operands[index] = Signal(terms, operand.offset)
        self._reached.clear()

    @property
    def remembers(self) -> bool:
        operands = (operand for node in (self.root, *self.nodes.values()) for operand in node.operands)
        return any(term.delay for operand in operands for term in operand.terms)


def is_noise(change: Floats, size: Floats) -> bool:
    return bool((abs(change) <= FLOAT32_NOISE * abs(size).max()).all())


def _paired(later: Signal, earlier: Signal, step: int, lead: int) -> Pairs | None:
    """Their terms, where `earlier` is at this step. It lacks those that read from before the first.

    The first step of a value may be as late as `lead`.
    """
    remaining, pairs = [term for term in earlier.terms if getattr(term.source, "operator", None) != NOTHING], []
    for term in later.terms:
        if term.delay <= step or term.source.static:
            # Under a static input, the first step's values are static themselves, and so show no delay.
            for found in remaining:
                same_kind = found.source is term.source or (
                    isinstance(found.source, Value) and isinstance(term.source, Value)
                )
                first = found.source.static and term.delay == step
                if same_kind and found.maps == term.maps and (found.delay == term.delay or first):
                    remaining.remove(found)
                    pairs.append((term, found))
                    break
            else:
                if step - term.delay >= lead or not isinstance(term.source, Value):
                    return None
    return None if remaining or later.size != earlier.size else pairs


def _matched(
    operator: str, later: Sequence[Signal], earlier: Sequence[Signal], step: int, lead: int
) -> list[tuple[Signal, Pairs]] | None:
    """Python swaps the operands of `0 + x`, which is how a first step often reads."""
    for operands in (earlier, earlier[::-1]) if operator in COMMUTING else (earlier,):
        pairs = [_paired(one, other, step, lead) for one, other in zip(later, operands, strict=True)]
        if None not in pairs:
            return [(signal, own or []) for signal, own in zip(operands, pairs, strict=True)]
    return None


def _counterparts(outputs: Mapping[int, Signal], lead: int) -> dict[Source, Source]:
    """For each value, the one that does its job a step later."""
    later: dict[Source, Source] = {}
    pending = [
        ("", [outputs[step + 1]], [signal], step) for step, signal in sorted(outputs.items()) if step + 1 in outputs
    ]
    while pending:
        operator, ours, theirs, step = pending.pop()
        for _, pairs in _matched(operator, ours, theirs, step, lead) or ():
            for (new, delay, _), (old, _, _) in pairs:
                alike = (
                    isinstance(new, Value)
                    and isinstance(old, Value)
                    and (new.operator, new.detail) == (old.operator, old.detail)
                )
                # The first step's values may be shared by several chains, and no later value reads them.
                if alike and new is not old and old not in later and step > delay and not new.static:
                    assert isinstance(new, Value) and isinstance(old, Value)
                    if old not in _chain(new, later):
                        later[old] = new
                        pending.append((new.operator, list(new.operands), list(old.operands), step - delay))
    return later


def _chain(source: Source, later: Mapping[Source, Source]) -> Iterator[Source]:
    while source in later:
        yield (source := later[source])

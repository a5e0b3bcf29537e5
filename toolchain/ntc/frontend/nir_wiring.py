"""Turns a NIR graph into layers. Linear nodes are folded into the synapses of the neurons that they feed; where
that cannot be done, the sum so far becomes a layer of its own."""

import graphlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.names import natural_order
from ntc.frontend.nir_file import POOLINGS, Edge, NirFile, Node
from ntc.frontend.nir_order import back_edges, in_order, is_certain
from ntc.frontend.nir_shapes import flattened
from ntc.frontend.nir_sizes import output_sizes
from ntc.frontend.nir_sums import Sum, Tap, total
from ntc.ir.arrays import Floats
from ntc.ir.graph import Layer
from ntc.ir.names import unused_name
from ntc.ops.delay import Delay
from ntc.ops.pool import Pool, Reduction
from ntc.ops.synapses.algebra import composed, pooled
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Axis, Window


@dataclass(frozen=True, eq=False)
class Population:
    """A neuron or Threshold node, or a sum that is a layer of its own, with all that enters it."""

    node: Node
    value: Sum

    @property
    def size(self) -> int:
        return len(self.value.bias)

    @property
    def taps(self) -> list[Tap]:
        return [term.tap for term in self.value.terms]

    @property
    def synapses(self) -> tuple[Synapses, ...]:
        return tuple(term.synapses.simplified() for term in self.value.terms)

    def reading(self, taps: list[Tap]) -> "Population":
        terms = tuple(term.reading(tap) for term, tap in zip(self.value.terms, taps, strict=True))
        return replace(self, value=replace(self.value, terms=terms))


@dataclass(frozen=True, eq=False)
class Relay:
    """A layer without weights, which no framework's conventions touch."""

    node: Node
    size: int
    tap: Tap
    build: Callable[[str, float], Layer]  # from its source's name and dt

    @property
    def taps(self) -> list[Tap]:
        return [self.tap]

    def reading(self, taps: list[Tap]) -> "Relay":
        return replace(self, tap=taps[0])


@dataclass(frozen=True, eq=False)
class Wiring:
    file: NirFile  # with flat arrays
    shaped: NirFile  # as it was given
    input: str
    input_parts: tuple[tuple[str, int], ...]  # the name and size of each Input node; they lie end to end
    populations: tuple[Population | Relay, ...]  # in stepping order
    output: str
    guessed_late: tuple[Edge, ...]  # in loops that are entered at several nodes

    @property
    def input_size(self) -> int:
        return sum(size for _, size in self.input_parts)

    @property
    def input_axes(self) -> tuple[int, ...]:
        """[channels, height, width], if the only Input has those."""
        shape = self.file.nodes[self.input_parts[0][0]].get("shape", 0)[-3:]
        return tuple(map(int, shape)) if len(shape) == 3 and shape.prod() == self.input_size else ()

    @property
    def neurons(self) -> list[Node]:
        return [population.node for population in self.populations if population.node.is_neuron]


def wire(file: NirFile, late: Collection[Edge] = ()) -> Wiring:
    return _Wirer(file, late).wiring()


class _Wirer:
    def __init__(self, shaped: NirFile, late: Collection[Edge]) -> None:
        self.shaped = shaped
        self.file = file = flattened(shaped)
        self.inputs, self.outputs = self._ports("Input"), self._ports("Output")
        self.back = back_edges(file, self.inputs, late)
        self.guessed = tuple(edge for edge in sorted(self.back - set(late)) if not is_certain(file, self.inputs, edge))
        self.sizes = output_sizes(file, [file.nodes[name] for name in self.inputs])
        self.feeds = {name: [source for source, target in file.edges if target == name] for name in file.nodes}
        self.values = {name: Sum.of(name, self.sizes[name]) for name, node in file.nodes.items() if not node.is_linear}
        self.layers: dict[str, Population | Relay] = {}

    def wiring(self) -> Wiring:
        entry, nodes = self._entry(), self.file.nodes
        linear = {name: [s for s in self.feeds[name] if s not in self.values] for name in nodes.keys() - self.values}
        try:
            order = in_order(dict(sorted(linear.items())))
        except graphlib.CycleError as cycle:
            loop = " -> ".join(cycle.args[1])
            raise self.file.error(f"a loop has no neuron in it: {loop}; put a neuron or a Delay there") from None
        for name in order:
            self.values[name] = self._checked(name, self._linear, nodes[name])
        for name, node in nodes.items():
            if not node.is_linear and node.type != "Input":
                self._checked(name, self._layer, node)
        output = self._exit()
        parts = tuple((name, self.sizes[name]) for name in self.inputs)
        layers = tuple(self.layers[name] for name in self._schedule(entry))
        return Wiring(self.file, self.shaped, entry, parts, layers, output, self.guessed)

    def _ports(self, kind: str) -> list[str]:
        names = natural_order(node.name for node in self.file.nodes.values() if node.type == kind)
        if not names:
            ends = self.file.nodes.keys() - {edge[kind == "Input"] for edge in self.file.edges}
            near = f" for {min(ends)!r}" if ends else ""
            raise self.file.error(f"the graph has no {kind} node{near}; export it again, with one")
        return names

    def _checked(self, name: str, work: Callable[[Node], Sum], node: Node) -> Sum:
        try:
            value = work(node)
        except NtcError as error:
            raise self.file.error(f"node {name!r}: {error}") from None
        if max(abs(w).max() for w in (value.bias, *(term.synapses.weights for term in value.terms))) > limits.MAGNITUDE:
            raise self.file.error(f"node {name!r} gives weights past {limits.MAGNITUDE:g}; check its values")
        return value

    def _unused(self, wish: str) -> str:
        return unused_name(wish, self.file.nodes.keys() | self.layers)

    def _arriving(self, name: str) -> Sum:
        values = {source: self.values[source] for source in self.feeds[name]}
        if not values:  # neurons that run on their leak alone; a layer needs synapses
            nothing = Synapses("", np.zeros(self.sizes[name]))
            return self._folded(name, self.values[name].a_step_late(), nothing, 0)
        return total(
            [value.a_step_late() if (source, name) in self.back else value for source, value in values.items()]
        )

    def _entry(self) -> str:
        if len(self.inputs) == 1:
            return self.inputs[0]
        entry, start, length = self._unused("inputs"), 0, sum(self.sizes[name] for name in self.inputs)
        if length > limits.LAYER_SIZE:
            raise self.file.error(f"its inputs hold {length:,} values; the limit is {limits.LAYER_SIZE:,}")
        for name in self.inputs:
            part = Window(1, 1, Axis(), Axis(length, self.sizes[name], before=-start))
            self._add_pool(self.file.nodes[name], Tap(entry, 0), part, "sum")
            start += self.sizes[name]
        return entry

    def _exit(self) -> str:
        name, value = self.outputs[0], self.values[self.outputs[0]]
        if len(self.outputs) > 1:
            owners = np.repeat(self.outputs, [self.sizes[name] for name in self.outputs])
            if len(owners) ** 2 > limits.WEIGHTS:
                raise self.file.error(f"its outputs hold {len(owners):,} values, too many to join; export fewer")
            places = {name: Synapses("", np.eye(len(owners))[:, owners == name]) for name in self.outputs}
            value = total([self._folded(name, self.values[name], place, 0) for name, place in places.items()])
            name = self._unused("outputs")
        elif value.plain and not value.plain.late and value.plain.source in self.layers:
            return value.plain.source
        self.layers[name] = Population(Node(name, "Output", {}), value)
        return name

    def _linear(self, node: Node) -> Sum:
        value, window = self._arriving(node.name), node.window
        if node.type == "Scale":
            scales = Synapses("", np.broadcast_to(node.fields["scale"], len(value.bias)))
            return self._folded(node.name, value, scales, node.get("bias", 0))
        if "weight" in node.fields:
            weights = Synapses("", node.fields["weight"], window, window.positions if window else 1)
            return self._folded(node.name, value, weights, np.repeat(node.get("bias", 0), weights.repeats))
        if node.type not in POOLINGS or window is None:
            return value
        value = self._sum_pooled(node, window, value)
        if node.type == "AvgPool2d":
            return self._folded(node.name, value, Synapses("", np.full(len(value.bias), 1 / window.taps)), 0)
        return value

    def _folded(self, name: str, value: Sum, node: Synapses, bias: Floats | float) -> Sum:
        folded = value.through(node, bias, composed) or self._set_apart(name, value).through(node, bias, composed)
        assert folded is not None
        return folded

    def _set_apart(self, reader: str, value: Sum) -> Sum:
        """The same value, with its terms in a layer. The bias stays out, so that it acts from the first step."""
        name = self._unused(f"{reader}.in")
        terms = replace(value, bias=np.zeros_like(value.bias), biases=())
        self.layers[name] = Population(Node(name, "Linear", {}), terms)
        return replace(value, terms=Sum.of(name, len(value.bias)).terms, folded=True)

    def _sum_pooled(self, node: Node, window: Window, value: Sum) -> Sum:
        each_channel = replace(window, groups=window.channels)
        ones = Synapses("", np.ones((window.channels, window.taps)), each_channel, window.positions)
        if folded := value.through(ones, 0, pooled):
            return folded
        if plain := value.plain:
            self._add_pool(node, plain, window, "sum")
            return Sum.of(node.name, ones.size)
        value = self._set_apart(node.name, value)
        self._add_pool(node, value.terms[0].tap, window, "sum")
        result = value.through(ones, 0, lambda *_: Synapses(node.name, np.ones(ones.size)))
        assert result is not None
        return result

    def _add_pool(self, node: Node, tap: Tap, window: Window, reduction: Reduction) -> None:
        pool = Pool.of(node.name, tap.source, window, reduction)
        self.layers[node.name] = Relay(node, pool.size, tap, lambda source, _: replace(pool, source=source))

    def _layer(self, node: Node) -> Sum:
        value = self._arriving(node.name)
        if node.is_neuron or node.fires:
            self.layers[node.name] = Population(node, value)
            return value
        if (tap := value.plain) is None:
            tap = Tap(self._unused(f"{node.name}.in"), 0)
            self.layers[tap.source] = Population(Node(tap.source, "Linear", {}), value)
        if node.window:
            self._add_pool(node, tap, node.window, "max")
        else:
            seconds = np.broadcast_to(node.fields["delay"], len(value.bias))
            self.layers[node.name] = Relay(node, len(seconds), tap, lambda s, dt: Delay.of(node.name, s, seconds / dt))
        return value

    def _schedule(self, entry: str) -> list[str]:
        """A layer steps after what it reads now, and before what it reads a step late.

        Where no order allows that, late signals go through delays.
        """
        try:
            return self._order(entry)
        except graphlib.CycleError:
            delays: dict[Tap, Tap] = {}
            for name, layer in list(self.layers.items()):
                for tap in layer.taps:
                    if tap.late and tap != (name, 1) and tap not in delays:
                        delays[tap] = self._add_delay(tap, entry)
                self.layers[name] = layer.reading([delays.get(tap, tap) for tap in layer.taps])
            return self._order(entry)

    def _add_delay(self, tap: Tap, entry: str) -> Tap:
        name, first = self._unused(f"{tap.source}.late"), int(tap.source != entry)
        steps = np.full(self.layers[tap.source].size if first else self.sizes[entry], tap.late - first)
        node = Node(name, "Delay", {})
        self.layers[name] = Relay(node, len(steps), Tap(tap.source, first), lambda s, _: Delay.of(name, s, steps))
        return Tap(name, 0)

    def _order(self, entry: str) -> list[str]:
        after: dict[str, list[str]] = {entry: [], **{name: [entry] for name in self.layers}}
        for name, layer in self.layers.items():
            for source, late in layer.taps:
                if late != 1:
                    after[name].append(name if late else source)  # no order gives more than one step
                elif source != name:
                    after[source].append(name)
        return in_order(after)[1:]

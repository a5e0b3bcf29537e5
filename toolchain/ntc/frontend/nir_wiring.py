"""Folds NIR's linear nodes into the synapses of the neurons that they feed, and orders those neurons."""

import graphlib
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ntc import limits
from ntc.frontend.nir_file import Edge, NirFile, Node
from ntc.frontend.nir_sizes import output_sizes
from ntc.ir.arrays import Floats
from ntc.ops.synapses.model import Folding, Synapses

Tap = tuple[str, int]
"""A source, and how many steps late it is read."""


@dataclass(frozen=True, eq=False)
class Population:
    """A neuron node, or an Output node that linear nodes feed, with all that enters it."""

    node: Node
    size: int
    synapses: tuple[Synapses, ...]
    bias: Floats
    folding: Folding


@dataclass(frozen=True, eq=False)
class Wiring:
    file: NirFile
    input: str
    input_size: int
    populations: tuple[Population, ...]  # in stepping order
    output: str

    @property
    def neurons(self) -> list[Node]:
        return [population.node for population in self.populations if population.node.is_neuron]


@dataclass(frozen=True, eq=False)
class _Sum:
    """bias + the sum of weights @ tap. A vector of weights stands for a diagonal matrix."""

    terms: dict[Tap, Floats]
    bias: Floats
    # The rest describes how a framework computes it, node by node, which decides how it is rounded.
    magnitudes: dict[Tap, Floats]  # `terms`, had every weight been positive
    biases: list[Floats] = field(default_factory=list)  # the magnitude of each node's part in `bias`
    roundings: int = 0  # on the longest path
    folded: bool = False  # whether some term is a product or a sum of several nodes' weights

    @staticmethod
    def of(source: str, size: int) -> "_Sum":
        return _Sum({(source, 0): np.ones(size)}, np.zeros(size), {(source, 0): np.ones(size)})

    @property
    def folding(self) -> Folding:
        biases = np.column_stack(self.biases or [np.zeros_like(self.bias)])
        if not self.folded:
            return Folding(biases)
        return Folding(biases, tuple(Synapses(name, w) for (name, _), w in self.magnitudes.items()), self.roundings)


def wire(file: NirFile) -> Wiring:
    entry, exit_ = _only(file, "Input"), _only(file, "Output")
    back = _back_edges(file, entry.name)
    sizes = output_sizes(file, entry)
    feeds = {name: [source for source, target in file.edges if target == name] for name in file.nodes}
    values = {name: _Sum.of(name, sizes[name]) for name, node in file.nodes.items() if node.is_neuron or node is entry}

    def arriving(name: str) -> _Sum:
        return _add([_delayed(values[source], (source, name) in back) for source in feeds[name]])

    linear = {name: [s for s in feeds[name] if s not in values] for name in file.nodes if name not in values}
    for name in _sorted(file, linear, "a loop has no neuron in it"):
        values[name] = _through(file, file.nodes[name], arriving(name))

    sums = {name: arriving(name) for name, node in file.nodes.items() if node.is_neuron}
    output = _plain_source(values[exit_.name])
    if output not in sums:
        output, sums[exit_.name] = exit_.name, values[exit_.name]
    populations = tuple(
        Population(
            file.nodes[name],
            sizes[name],
            tuple(Synapses.of(source, weights) for (source, _), weights in sums[name].terms.items()),
            sums[name].bias,
            sums[name].folding,
        )
        for name in _schedule(file, entry.name, sums)
    )
    return Wiring(file, entry.name, sizes[entry.name], populations, output)


def _only(file: NirFile, kind: str) -> Node:
    found = [node for node in file.nodes.values() if node.type == kind]
    if len(found) != 1:
        names = "".join(f" {node.name!r}" for node in found)
        raise file.error(f"the graph has {len(found)} {kind} nodes{names}; export it with exactly one")
    return found[0]


def _back_edges(file: NirFile, entry: str) -> set[Edge]:
    """The edges that close a loop, walking from the input with successors in the order of their names."""
    successors = {name: sorted(t for s, t in file.edges if s == name) for name in file.nodes}
    for (source, target), count in Counter(file.edges).items():
        if count > 1 or target == entry:
            fault = "is listed twice" if count > 1 else "enters the Input"
            raise file.error(f"the edge {source} -> {target} {fault}; remove it")
    back, seen, path = set(), {entry}, {entry: iter(successors[entry])}
    while path:
        name = next(reversed(path))
        target = next(path[name], None)  # type: ignore[assignment]
        if target is None:
            del path[name]
        elif target in path:
            back.add((name, target))
        elif target not in seen:
            seen.add(target)
            path[target] = iter(successors[target])
    for name in file.nodes:
        if name not in seen:
            raise file.error(f"no path leads from the input to node {name!r}; connect it or remove it")
    return back


def _delayed(value: _Sum, late: bool) -> _Sum:
    """Only spikes are late: the bias of a recurrent Affine already acts in the first step."""
    terms, magnitudes = (
        {(source, delay + late): w for (source, delay), w in taps.items()} for taps in (value.terms, value.magnitudes)
    )
    return replace(value, terms=terms, magnitudes=magnitudes)


def _add(values: list[_Sum]) -> _Sum:
    terms = _merged([value.terms for value in values])
    return _Sum(
        terms,
        np.sum([value.bias for value in values], axis=0),
        _merged([value.magnitudes for value in values]),
        _few([bias for value in values for bias in value.biases], len(terms)),
        max(value.roundings for value in values) + len(values) - 1,
        any(value.folded for value in values) or len(terms) < sum(len(value.terms) for value in values),
    )


def _few(biases: list[Floats], taps: int) -> list[Floats]:
    """With more biases than taps the sum is folded, and only their total matters. Paths can double at each node."""
    return biases if len(biases) <= taps else [np.sum(biases, axis=0)]


def _merged(parts: list[dict[Tap, Floats]]) -> dict[Tap, Floats]:
    terms: dict[Tap, Floats] = {}
    for tap, weights in (term for part in parts for term in part.items()):
        if tap not in terms:
            terms[tap] = weights
        elif terms[tap].ndim == weights.ndim:
            terms[tap] = terms[tap] + weights
        else:
            terms[tap] = np.add(*(w if w.ndim == 2 else np.diag(w) for w in (terms[tap], weights)))
    # Sorted, because exporters list edges in an order that changes from run to run.
    return dict(sorted(terms.items()))


def _through(file: NirFile, node: Node, value: _Sum) -> _Sum:
    if node.type == "Scale":
        value = _weighted(value, node.fields["scale"], np.zeros(1))
    elif "weight" in node.fields:
        matrix = node.fields["weight"]
        if sum(len(matrix) * w.shape[-1] for w in value.terms.values()) > limits.WEIGHTS:
            raise file.error(f"node {node.name!r} folds into more than {limits.WEIGHTS:,} weights; make it smaller")
        value = _weighted(value, matrix, node.get("bias", 0))
    if max(abs(w).max() for w in (value.bias, *value.terms.values())) > limits.MAGNITUDE:
        raise file.error(f"node {node.name!r} gives weights past {limits.MAGNITUDE:g}; check its values")
    return value


def _weighted(value: _Sum, weights: Floats, bias: Floats) -> _Sum:
    """`weights` is a matrix, or a vector of scales."""

    def times(outer: Floats, inner: Floats) -> Floats:
        if outer.ndim == 1:
            return (inner.T * outer).T
        return outer @ inner if inner.ndim == 2 else outer * inner

    node, size = Synapses("", weights), Synapses("", abs(weights))
    total = node.current(value.bias) + bias
    return _Sum(
        {tap: times(weights, w) for tap, w in value.terms.items()},
        total,
        {tap: times(size.weights, w) for tap, w in value.magnitudes.items()},
        [*map(size.current, value.biases), abs(bias) + np.zeros_like(total)],
        value.roundings + node.fan_in + 2,  # a weight, its product, and a sum for each term
        value.roundings > 0,
    )


def _plain_source(value: _Sum) -> str | None:
    """The layer whose output this is, unchanged."""
    ((source, delay), weights), *others = value.terms.items()
    unchanged = not (others or delay or value.bias.any()) and weights.ndim == 1 and (weights == 1).all()
    return source if unchanged else None


def _schedule(file: NirFile, entry: str, sums: dict[str, _Sum]) -> list[str]:
    """A layer steps after what it reads now, and before what it reads a step late."""
    fault = "one node is read both at once and late, or two steps late, which needs a delay"
    after: dict[str, list[str]] = {entry: [], **{name: [entry] for name in sums}}
    for name, value in sums.items():
        for source, delay in value.terms:
            if delay > 1:
                raise file.error(f"{fault}: {source} -> {name}; ntc does not compile this wiring")
            if not delay:
                after[name].append(source)
            elif source != name:
                after[source].append(name)
    return _sorted(file, after, fault)[1:]


def _sorted(file: NirFile, predecessors: dict[str, list[str]], fault: str) -> list[str]:
    try:
        ordered = {name: sorted(before) for name, before in predecessors.items()}
        return list(graphlib.TopologicalSorter(ordered).static_order())
    except graphlib.CycleError as cycle:
        raise file.error(f"{fault}: {' -> '.join(cycle.args[1])}; ntc does not compile this wiring") from None

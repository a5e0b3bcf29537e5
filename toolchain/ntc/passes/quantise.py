"""Lowers every layer, with formats that agree around loops."""

from collections.abc import Mapping

from ntc.errors import NtcError
from ntc.ir.formats import BINARY, Format
from ntc.ir.graph import Graph, Layer
from ntc.ir.program import Program

ROUNDS = 32


def quantise(graph: Graph, identity: int) -> Program:
    """A layer in a loop is lowered before one of its sources, so it assumes that source's format.

    The bounds hold once each assumption covers what its source then emits; loops of spikes take one or two
    rounds. A loop of membranes settles if it contracts, or at its declared span.
    """
    formats = dict.fromkeys(graph.fed_back, BINARY)
    for _ in range(ROUNDS):
        assumed = {name: formats[name] for name in graph.fed_back}
        layers = []
        for layer in graph.layers:
            _check_steps(graph, layer, formats)
            layers.append(layer.lower(formats))
            formats[layer.name] = layers[-1].format
        unsettled = sorted(name for name in assumed if not assumed[name].covers(formats[name]))
        if not unsettled:
            readers = {name: tuple(other.name for other in graph.layers if name in other.sources) for name in formats}
            described = graph.class_rule, graph.sample_steps, graph.input_layout
            return Program(graph.name, tuple(layers), graph.output, readers, identity, *described)
        for name in graph.fed_back:
            formats[name] = formats[name].with_room(assumed[name]) if name in unsettled else assumed[name]
    raise NtcError(
        f"layer {unsettled[0]!r} feeds its membrane back, and no bound on it was found; "
        "state a `span` near its real range, or give `data` so that it can be measured"
    )


def _check_steps(graph: Graph, reader: Layer, formats: Mapping[str, Format]) -> None:
    """The input gets a step for each value only if its readers allow that. Another layer may have no choice."""
    for source in reader.sources:
        if source != graph.layers[0].name and formats[source].each and not reader.reads_own_steps:
            raise NtcError(
                f"layer {reader.name!r} cannot read {source!r}, whose values each have a step of their own; "
                "put a `pick` of one channel between them"
            )

"""Lowers every layer, with formats that agree around loops."""

from ntc.errors import NtcError
from ntc.ir.formats import BINARY
from ntc.ir.graph import Graph
from ntc.ir.program import Program

ROUNDS = 32


def lower(graph: Graph, identity: int = 0) -> Program:
    """A layer in a loop is lowered before one of its sources, so it assumes that source's format.

    The bounds hold once each assumption covers what its source then emits; loops of spikes take one or two
    rounds. A loop of membranes settles if it contracts, or at its declared span.
    """
    formats = dict.fromkeys(graph.fed_back, BINARY)
    for _ in range(ROUNDS):
        assumed = {name: formats[name] for name in graph.fed_back}
        layers = []
        for layer in graph.layers:
            layers.append(layer.lower(formats))
            formats[layer.name] = layers[-1].format
        unsettled = sorted(name for name in assumed if not assumed[name].covers(formats[name]))
        if not unsettled:
            readers = {name: tuple(other.name for other in graph.layers if name in other.sources) for name in formats}
            return Program(graph.name, tuple(layers), graph.output, readers, identity)
        for name in graph.fed_back:
            formats[name] = formats[name].with_room(assumed[name]) if name in unsettled else assumed[name]
    raise NtcError(
        f"layer {unsettled[0]!r} feeds its membrane back, and no bound on it was found; "
        "state a `span` near its real range, or give `data` so that it can be measured"
    )

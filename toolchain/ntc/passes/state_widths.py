"""Gives layers of a prepared graph another width of state, with the spans that such a net.yaml would get."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ntc.data import Data
from ntc.ir.graph import Graph, Layer
from ntc.ops.cells.layer import Cells
from ntc.ops.neurons.model import Neurons
from ntc.passes.assumptions import with_assumptions

OTHER = {16: 32, 32: 16}


def with_state(graph: Graph) -> dict[str, Cells]:
    """The layers whose state `precision` sets. `NAME.in` holds the currents of another kind of layer."""
    cells = (layer for layer in graph.layers if isinstance(layer, Cells))
    return {layer.name: layer for layer in cells if layer.form.step.variables and not layer.name.endswith(".in")}


def loses_span(layer: Layer, bits: int) -> bool:
    """`init` states spans for 32 bits, and these would leave 16 bits too few steps."""
    return isinstance(layer, Neurons) and bits < layer.state_bits


@dataclass(frozen=True, eq=False)
class StateWidths:
    graph: Graph
    data: Data | None  # the model's own

    def applied(self, graph: Graph, widths: Mapping[str, int]) -> Graph:
        """To a graph that differs from its own in nothing but weights. `widths` are by layer."""

        def changed(layer: Layer) -> Layer:
            if not isinstance(layer, Cells) or widths.get(layer.name, layer.state_bits) == layer.state_bits:
                return layer
            return replace(layer, state_bits=widths[layer.name], span=self._others[layer.name].span)

        return replace(graph, layers=tuple(map(changed, graph.layers)))

    @cached_property
    def _others(self) -> dict[str, Cells]:
        """Each layer at the width that it does not have."""
        others = []
        for name, layer in with_state(self.graph).items():
            bits = OTHER[layer.state_bits]
            anew = "span" in self.graph.measured.get(name, {}) or loses_span(layer, bits)
            others.append(replace(layer, state_bits=bits, span=None if anew else layer.span))
        graph = self.graph.with_layers(*others)
        return with_state(graph if self.data is None else with_assumptions(graph, self.data))

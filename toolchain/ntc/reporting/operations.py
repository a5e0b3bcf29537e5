"""Sparsity and synaptic operations of the integer model, by NeuroBench's definitions; docs/report.md has them."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.connection import Connection
from ntc.ir.graph import Graph
from ntc.ir.program import IntLayer, Program
from ntc.ir.protocols import spike_variable


@dataclass
class OperationCounts:
    """Of a layer or a network. Weights are those of its last step, and the rest is summed over all steps."""

    weights: int = 0
    zero_weights: float = 0
    dense: int = 0
    effective_acs: int = 0
    effective_macs: int = 0
    activations: int = 0
    zero_activations: int = 0

    @staticmethod
    def total(operations: Iterable["OperationCounts"]) -> "OperationCounts":
        return OperationCounts(*map(sum, zip(*map(dataclasses.astuple, operations), strict=True)))

    def metrics(self, samples: int) -> dict[str, float | None]:
        """Operations are per sample. None stands where there is nothing to count."""
        operations = {"dense": self.dense, "effective_acs": self.effective_acs, "effective_macs": self.effective_macs}
        return {
            "connection_sparsity": self.zero_weights / self.weights if self.weights else None,
            "activation_sparsity": self.zero_activations / self.activations if self.activations else None,
            **{name: count / samples if self.weights else None for name, count in operations.items()},
        }


class CountingEngine(IntEngine):
    def __init__(self, graph: Graph, program: Program) -> None:
        super().__init__(program)
        self.operations = {layer.name: OperationCounts() for layer in program.layers}
        self.counted: slice | Array = slice(None)  # the instances whose next step is no padding
        self._spikes = {layer.name: spike_variable(layer) for layer in graph.layers}
        self._formats = {layer.name: layer.format for layer in program.layers}
        self._known: dict[str, tuple[list[Array], tuple[Connection, ...]]] = {}

    def _step_layer(self, layer: IntLayer, signals: Signals) -> State:
        counts, connections = self.operations[layer.name], self._connections(layer)
        counts.weights = sum(connection.weights for connection in connections)
        counts.zero_weights = sum(connection.zeros for connection in connections)
        for connection in connections:
            values = self._weighed(connection, signals)[self.counted]
            active = values != 0
            effective = (active * connection.fan_out).sum(axis=1)
            multiplies = (active & (abs(values) != 1)).any(axis=1)
            counts.dense += connection.dense * len(values)
            counts.effective_macs += int(effective[multiplies].sum())
            counts.effective_acs += int(effective[~multiplies].sum())
        after = super()._step_layer(layer, signals)
        if spikes := self._spikes[layer.name]:
            emitted = after[spikes][self.counted]
            counts.activations += emitted.size
            counts.zero_activations += emitted.size - int(np.count_nonzero(emitted))
        return after

    def _weighed(self, connection: Connection, signals: Signals) -> Array:
        if connection.variable != OUT:
            return self._states[connection.source][connection.variable]
        return self._formats[connection.source].decode(signals[connection.source])

    def _connections(self, layer: IntLayer) -> tuple[Connection, ...]:
        """Asked anew only when a learned variable is another array, as no step changes one in place."""
        state = self._states[layer.name]
        learned, known = [state[name] for name in layer.learned], self._known.get(layer.name)
        if known is None or any(now is not then for now, then in zip(learned, known[0], strict=True)):
            known = self._known[layer.name] = learned, layer.connections(state)
        return known[1]

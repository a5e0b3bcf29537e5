"""Writes a graph as a NIR file, and the keys of the net.yaml that reads it back."""

import io
from typing import Any

import nir  # type: ignore[import-untyped]
import numpy as np

from ntc.errors import NtcError
from ntc.frontend.conventions import Conventions
from ntc.frontend.nir_file import Node
from ntc.ir.arrays import Floats
from ntc.ir.graph import Graph
from ntc.ir.names import unused_name
from ntc.ir.program import Program
from ntc.ops.input import Input
from ntc.ops.neurons.model import Neurons
from ntc.passes.input_scales import added_scaling, without_added_scaling


def nir_bytes(graph: Graph, conventions: Conventions | None, comment: str) -> bytes:
    """A NIR model keeps its own neuron nodes, so that its framework reads the new file as it did the old."""
    originals = {p.node.name: p.node for p in conventions.reading.wiring.populations} if conventions else {}
    source = graph.layers[0]
    nodes: dict[str, Any] = {source.name: nir.Input(np.array([source.size]))}
    edges = []
    taken = {layer.name for layer in graph.layers}

    def add(wish: str, node: Any) -> str:
        taken.add(name := unused_name(wish, taken))
        nodes[name] = node
        return name

    for layer in dense_layers(graph, conventions):
        node = originals.get(layer.name) or _listed_node(layer)
        nodes[layer.name] = _neuron_node(node, layer) if node.is_neuron else _plain_node(node, layer)
        for index, group in enumerate(layer.synapses):
            weights = group.weights if group.weights.ndim == 2 else np.diag(group.weights)
            linear = nir.Affine(weights, layer.bias) if index == 0 and layer.bias.any() else nir.Linear(weights)
            name = add(f"{group.source}_to_{layer.name}", linear)
            edges += [(group.source, name), (name, layer.name)]
    if not isinstance(nodes[graph.output], nir.Output):
        edges.append((graph.output, add("output", nir.Output(np.array([graph[graph.output].size])))))
    content = io.BytesIO()
    nir.write(content, nir.NIRGraph(nodes, edges, metadata={"comment": comment}, type_check=False))
    return content.getvalue()


def settings(graph: Graph, program: Program, conventions: Conventions | None) -> dict[str, Any]:
    """Every convention and range, so that the file needs no data. `program` supplies the default ranges."""
    source = graph.layers[0]
    assert isinstance(source, Input)
    scaling, nodes = added_scaling(graph), {}
    bounds: dict[str, Any] = {"range": [float(source.low), float(source.high)]}
    if source.ranges:
        bounds = {"ranges": [[float(end) for end in ends] for ends in source.ranges]}
    for layer in dense_layers(graph, conventions):
        rules = _listed_rules(layer)
        if conventions:
            rules = {key: value for (name, key), value in conventions.chosen.items() if name == layer.name}
        stated = {"span": layer.span, "max_spikes": layer.max_spikes, "floor": layer.floor}
        ranges = program[layer.name].assumed | {key: value for key, value in stated.items() if value is not None}
        precision = {"weights": layer.weight_bits} | ({"state": 16} if layer.state_bits == 16 else {})
        nodes[layer.name] = {**rules, **ranges, "precision": precision}
    return {
        "name": graph.name,
        "framework": conventions.reading.framework.name if conventions else "nir",
        "dt": conventions.reading.dt if conventions else 1.0,
        "input": {"kind": source.kind, **bounds},
        "precision": {"weights": 32 if (scaling or source).bits > 16 else 16},
        "nodes": nodes,
    }


def dense_layers(graph: Graph, conventions: Conventions | None) -> list[Neurons]:
    """They read the input in its own units, as the user's model does."""
    graph = without_added_scaling(graph)
    for layer in graph.layers[1:]:
        if not isinstance(layer, Neurons) or any(group.window for group in layer.synapses):
            raise NtcError(
                f"layer {layer.name!r} is not dense neurons, which alone can be snapped; leave out --snapped"
            )
        if conventions and "v_start" in conventions.reading.wiring.file.nodes.get(layer.name, Node("", "", {})).fields:
            raise NtcError(f"layer {layer.name!r} has a first membrane, which NIR cannot hold; leave out --snapped")
        if "/" in layer.name or layer.name in (".", "metadata"):
            raise NtcError(f"a NIR file cannot hold a node named {layer.name!r}; rename the layer")
    return [layer for layer in graph.layers if isinstance(layer, Neurons)]


def _neuron_node(node: Node, layer: Neurons) -> Any:
    fields = {"v_leak": np.zeros(1), **node.fields}
    if node.fires:
        fields |= {"v_threshold": layer.threshold, "v_reset": layer.v_reset}
    kind = getattr(nir, node.type)
    known = fields.keys() & kind.__dataclass_fields__.keys()
    return kind(**{name: np.zeros(layer.size) + fields[name] for name in known})


def _plain_node(node: Node, layer: Neurons) -> Any:
    return nir.Threshold(layer.threshold) if node.fires else nir.Output(np.array([layer.size]))


def _listed_node(layer: Neurons) -> Node:
    """For forward Euler with a step of 1. With r = tau the gain is 1."""

    def tau(decay: Floats) -> Floats:
        return np.asarray(np.divide(1, 1 - decay, out=np.full(layer.size, np.inf), where=decay < 1))

    fires = {"v_threshold": layer.threshold} if layer.firing else {}
    suffix = "F" if layer.firing else ""
    if layer.synapse_decay is not None:
        membrane, synapse = tau(layer.decay), tau(layer.synapse_decay)
        fields = {"tau_mem": membrane, "r": membrane, "tau_syn": synapse, "w_in": synapse}
        return Node(layer.name, f"CubaLI{suffix}", fields | fires)
    if (layer.decay == 1).all():
        return Node(layer.name, f"I{suffix}", {"r": np.ones(1), **fires})
    return Node(layer.name, f"LI{suffix}", {"tau": tau(layer.decay), "r": tau(layer.decay), **fires})


def _listed_rules(layer: Neurons) -> dict[str, Any]:
    firing = layer.firing
    if firing is None:
        return {}
    return {"reset": firing.reset, "fire": firing.fire, "multi_spike": firing.multi_spike, "emit": layer.emit}

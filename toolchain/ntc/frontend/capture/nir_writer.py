"""Writes a captured network as NIR whose forward Euler step, at dt = 1, is exactly the module's."""

import io
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ntc import limits
from ntc.frontend.capture.maps import Convolution, Dense, Map, Pool, Route, Scale, Window
from ntc.frontend.capture.rearranged import as_convolutions
from ntc.frontend.capture.signals import CLOCK, Signal, Source, Tap
from ntc.frontend.capture.unrolled.layers import OUTPUT, Layer, Layers, unique_names
from ntc.frontend.nir_file import NirFile, Node
from ntc.frontend.nir_order import back_edges
from ntc.ir.arrays import Floats
from ntc.ops.neurons.model import Neurons

NIR_VERSION = "1.0.8"
PATHS_MAX = 2  # from one source to one layer; more delays take less memory as a list's `delays`


class NotInNir(Exception):
    """The layers have to be listed in net.yaml."""


@dataclass(frozen=True)
class End:
    """The last node of a path."""

    name: str
    shape: tuple[int, ...]


class NirWriter:
    def __init__(self, layers: Layers) -> None:
        """Raises `NotInNir`."""
        self.nodes: dict[str, dict[str, Any]] = {}
        self.edges: list[tuple[str, str]] = []
        self.options: dict[str, dict[str, Any]] = {}  # what NIR cannot say of each neuron node
        self._delays: dict[tuple[str, str], End | None] = {}  # the Delay on each path, by its last edge
        self._ends = {layers.source: End(layers.names[layers.source], layers.source.shape)}
        cells = [layer for layer in layers.all if layer.value]
        signals = {layer.name: _entering(layer) for layer in layers.all}
        output = Signal.of(layers.output.value) if layers.output.value else signals[layers.output.name]
        if OUTPUT in (layer.name for layer in cells):
            raise NotInNir
        self.nodes[OUTPUT] = {"type": "Output", "shape": np.array([output.size])}
        self.nodes[layers.names[layers.source]] = {"type": "Input", "shape": np.array(layers.source.shape)}
        if any(term.source is CLOCK for signal in signals.values() for term in signal.terms):
            self._write_clock(layers.source, unique_names(set(layers.taken))(CLOCK.name))
        for layer in cells:
            assert layer.value
            window = layer.window
            shape = (window.image[0], *window.positions) if window else self._shape(signals[layer.name])
            self._ends[layer.value] = End(layer.name, shape)

        # The reader walks nodes in the order of their names, and takes the edge that closes a loop to be late.
        # Numbering the paths in the order in which the module ran makes that the edge which is meant.
        for layer in cells:
            assert layer.value
            end = self._ends[layer.value]
            if layer.window:
                self.nodes[end.name], end = _pooling("MaxPool2d", layer.window), End(end.name, layer.window.image)
            elif layer.recognised:
                self._write_neurons(end, layer.recognised.neurons)
            self._connect(signals[layer.name], end)
        self._connect(output, End(OUTPUT, (output.size,)))
        self._discount_loops(layers.names[layers.source])

    def content(self, comment: str) -> bytes:
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            file.attrs["comment"] = comment
            file["version"] = NIR_VERSION
            graph = file.create_group("node")
            graph["type"] = "NIRGraph"
            graph.create_dataset("edges", data=self.edges, dtype=h5py.string_dtype())
            for name, fields in self.nodes.items():
                group = graph.create_group(f"nodes/{name}")
                for key, value in fields.items():
                    group[key] = value
        return buffer.getvalue()

    def writes_same(self, other: "NirWriter") -> bool:
        return (self.content(""), self.options) == (other.content(""), other.options)

    def in_users_terms(self, message: str) -> str:
        """The numbered nodes mean nothing to a user, who knows the layer that they lead to."""
        successors = dict(self.edges)

        def path(match: re.Match[str]) -> str:
            name = match[1]
            while name.startswith("#"):
                name = successors[name]
            return f"the path into {name!r}"

        return re.sub(r"(?:node |layer )?'(#\d+)[^']*'", path, message)

    def _shape(self, signal: Signal) -> tuple[int, ...]:
        """Neurons keep the channels, height and width of what feeds them."""
        for term in signal.terms:
            maps = [linear for linear in term.maps if not isinstance(linear, Scale)]
            if maps and isinstance(last := maps[-1], Convolution | Pool):
                return last.size // math.prod(last.window.positions), *last.window.positions
            if not maps and term.source in self._ends:
                return self._ends[term.source].shape
        return (signal.size,)

    def _write_clock(self, source: Source, name: str) -> None:
        """A neuron that always fires. Every node must be reachable from the input."""
        self.nodes[name] = {"type": "IF", "r": np.ones(1), "v_threshold": np.full(1, 0.5), "v_reset": np.zeros(1)}
        self.options[name] = {"reset": "zero", "fire": ">", "multi_spike": False, "floor": None}
        self._ends[CLOCK] = End(name, (1,))
        self._connect(Signal((Tap(source, 0, (Dense(np.zeros((1, source.size))),)),), np.ones(1)), self._ends[CLOCK])

    def _write_neurons(self, end: End, neurons: Neurons) -> None:
        decay, firing, has_current = neurons.decay, neurons.firing, neurons.synapse_decay is not None
        tau = _tau(decay)
        fields: dict[str, Floats] = {"r": np.ones_like(tau)}
        if not has_current and (decay == 1).all():
            kind = "IF" if firing else "I"
        else:
            kind = "Cuba" * has_current + ("LIF" if firing else "LI")
            fields = {"tau_mem" if has_current else "tau": tau, "r": tau}
            fields["v_leak"] = neurons.leak * np.where(decay < 1, tau, 0)
        if neurons.leak[decay == 1].any():
            raise NotInNir
        if neurons.synapse_decay is not None:
            fields["tau_syn"] = fields["w_in"] = _tau(neurons.synapse_decay)
        if neurons.v_start.any():
            fields["v_start"] = neurons.v_start

        options = self.options[end.name] = {"floor": neurons.floor}
        if firing:
            fields |= {"v_threshold": neurons.threshold, "v_reset": neurons.v_reset}
            options |= {"reset": firing.reset, "fire": firing.fire, "multi_spike": firing.multi_spike}
            options |= {"emit": neurons.emit} | ({"max_spikes": neurons.max_spikes} if neurons.max_spikes else {})
        self.nodes[end.name] = {"type": kind, **{key: values.reshape(end.shape) for key, values in fields.items()}}

    def _connect(self, signal: Signal, target: End) -> None:
        """Each term gets a path of its own, so that a late edge delays nothing else."""
        offset = signal.offset
        for term in sorted(signal.terms, key=lambda term: term.delay):
            end, maps, delay = self._ends[term.source], _simplified(as_convolutions(term.maps)), None
            if term.delay:
                end = delay = self._add(end, {"type": "Delay", "delay": np.full(end.shape, term.delay)}, end.shape)
            for linear in maps:
                end = self._add_map(end, linear)
            if offset.any() and maps and isinstance(maps[-1], Dense):
                self.nodes[end.name] |= {"type": "Affine", "bias": offset}
            elif offset.any() or not (maps or delay or (target.name == OUTPUT and len(signal.terms) == 1)):
                end = self._add_scale(end, np.ones(signal.size), offset)
            offset = np.zeros(signal.size)
            self.edges.append((self._reshaped(end, target.shape).name, target.name))
            self._delays[self.edges[-1]] = delay

    def _discount_loops(self, first: str) -> None:
        """The edge that closes a loop is a step late by itself, which its path's Delay must not repeat."""
        nodes = {name: Node(name, fields["type"], {}) for name, fields in self.nodes.items()}
        for edge in sorted(back_edges(NirFile(Path(), nodes, self.edges), [first])):
            if (delay := self._delays[edge]) is None:
                raise NotInNir  # the input enters the loop midway
            steps = self.nodes[delay.name]["delay"] - 1
            passing = {"type": "Scale", "scale": np.ones(delay.shape)}
            self.nodes[delay.name] = {"type": "Delay", "delay": steps} if steps.any() else passing

    def _reshaped(self, end: End, shape: tuple[int, ...]) -> End:
        """NIR has no node for this, but a vector takes the shape of the next parameters that it meets."""
        if end.shape != shape and len(end.shape) > 1:
            fields = {"type": "Flatten", "input_type": np.array(end.shape), "start_dim": 0, "end_dim": -1}
            end = self._add(end, fields, (math.prod(end.shape),))
        return end if end.shape == shape else self._add(end, {"type": "Scale", "scale": np.ones(shape)}, shape)

    def _add_map(self, end: End, linear: Map) -> End:
        if isinstance(linear, Scale):
            return self._add_scale(end, linear.factors)
        if isinstance(linear, Convolution | Pool):
            window = linear.window
            end = self._reshaped(end, window.image)
            if isinstance(linear, Pool):
                fields = _pooling("AvgPool2d" if linear.average else "SumPool2d", window)
                return self._add(end, fields, (window.image[0], *window.positions))
            return self._add(end, _convolution(linear), (len(linear.weight), *window.positions))
        if isinstance(linear, Route) and np.prod(linear.shape) > limits.WEIGHTS:
            raise NotInNir
        assert isinstance(linear, Dense | Route)
        weight = linear.weight if isinstance(linear, Dense) else linear.matrix.toarray()
        end = self._reshaped(end, (weight.shape[1],))
        return self._add(end, {"type": "Linear", "weight": weight.astype(np.float64)}, (linear.size,))

    def _add_scale(self, end: End, factors: Floats, bias: Floats | None = None) -> End:
        fields = {"type": "Scale", "scale": factors.reshape(end.shape)}
        if bias is not None and bias.any():
            fields["bias"] = bias.reshape(end.shape)
        return self._add(end, fields, end.shape)

    def _add(self, end: End, fields: dict[str, Any], shape: tuple[int, ...]) -> End:
        name = f"#{len(self.nodes):04}"
        self.nodes[name] = fields
        self.edges.append((end.name, name))
        return End(name, shape)


def _entering(layer: Layer) -> Signal:
    is_cell = layer.value and not layer.window
    signal = (layer.recognised and layer.recognised.current) if is_cell else layer.plain_sum
    if not signal:
        raise NotInNir
    delays = Counter(source for source, _ in {term[:2] for term in signal.terms})
    if max(delays.values()) > PATHS_MAX:
        raise NotInNir
    return signal


def _tau(decay: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return 1 / (1 - decay)


def _simplified(maps: list[Map]) -> list[Map]:
    """Factors and rearrangements go into the weights beside them."""
    merged: list[Map] = []
    for linear in maps:
        while merged and (product := _product(merged[-1], linear)):
            merged.pop()
            linear = product
        merged.append(linear)
    return merged


def _product(first: Map, second: Map) -> Map | None:
    match first, second:
        case Scale(), Scale():
            return Scale(first.factors * second.factors)
        case Dense(), Scale():
            return Dense(second.factors[:, None] * first.weight)
        case Scale(), Dense():
            return Dense(second.weight * first.factors)
        case Route(), Dense():
            return Dense(second.weight @ first.matrix)
        case Dense(), Route():
            return Dense(second.matrix @ first.weight)
        case Convolution(), Scale():
            factors = second.factors.reshape(len(first.weight), -1)
            if (factors == factors[:, :1]).all():
                return replace(first, weight=first.weight * factors[:, :1, None, None])
    return None


def _pooling(kind: str, window: Window) -> dict[str, Any]:
    sizes = {"kernel_size": window.kernel, "stride": window.stride, "padding": window.padding}
    return {"type": kind, **{key: np.array(pair) for key, pair in sizes.items()}}


def _convolution(linear: Convolution) -> dict[str, Any]:
    image, _, stride, padding, dilation = linear.window
    if linear.after != padding:
        raise NotInNir
    sizes = {"input_shape": image[1:], "stride": stride, "padding": padding, "dilation": dilation}
    return {
        "type": "Conv2d",
        "weight": linear.weight.astype(np.float64),
        "bias": np.zeros(len(linear.weight)),
        "groups": linear.groups,
        **{key: np.array(pair) for key, pair in sizes.items()},
    }

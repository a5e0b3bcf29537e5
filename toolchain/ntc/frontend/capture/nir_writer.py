"""Writes a captured network as NIR whose forward Euler step, at dt = 1, is exactly the module's."""

import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.capture.maps import Convolution, Dense, Map, Pool, Route, Scale, Window
from ntc.frontend.capture.network import Network
from ntc.frontend.capture.outputs import Output
from ntc.frontend.capture.populations import Emission
from ntc.frontend.capture.signals import CLOCK, Maximum, Signal, Source
from ntc.frontend.nir_file import NirFile, Node
from ntc.frontend.nir_order import back_edges
from ntc.ir.arrays import Array, Floats

NIR_VERSION = "1.0.8"
OUTPUT = "output"


@dataclass(frozen=True)
class End:
    """The last node of a path."""

    name: str
    shape: tuple[int, ...]


class NirWriter:
    def __init__(self, network: Network) -> None:
        self.nodes: dict[str, dict[str, Any]] = {}
        self.edges: list[tuple[str, str]] = []
        self.options: dict[str, dict[str, Any]] = {}  # what NIR cannot say of each neuron node
        self.spikes: dict[str, Array] = {}  # the recording of each hidden layer
        assert isinstance(network.output, Output)
        self._input = network.input
        self._delays: dict[tuple[str, str], End | None] = {}  # the Delay on each path, by its last edge
        self._signals: dict[Source, Signal] = {}
        self._find_sources(network.output.signal)
        if network.input not in self._signals:
            raise NtcError("the output does not depend on the sample; check what the module returns")

        # The reader walks nodes in the order of their names, and takes the edge that closes a loop to be late.
        # Numbering the paths in the order in which the module ran makes that the edge which is meant.
        self._names: dict[Source, str] = {}
        turn = {population: index for index, population in enumerate(network.populations)}
        sources = sorted(self._signals, key=lambda source: self._turn(source, turn))
        self.nodes[OUTPUT] = {"type": "Output", "shape": np.array([network.output.signal.size])}
        for source in sources:
            self._names[source] = self._reserve(source)
        for source in sources:
            self._write_source(source)
        self._connect(network.output.signal, End(OUTPUT, (network.output.signal.size,)))
        self._discount_loops()
        if (last := network.output.signal.source) is not None:
            self.spikes.pop(self._names[last], None)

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

    def _find_sources(self, output: Signal) -> None:
        """Those that the output depends on, each with what enters it."""
        pending = [term.source for term in output.terms]
        while pending:
            source = pending.pop()
            if source not in self._signals:
                self._signals[source] = self._entering(source)
                pending += [term.source for term in self._signals[source].terms]

    def _entering(self, source: Source) -> Signal:
        if isinstance(source, Maximum):
            return source.operand
        if isinstance(source, Emission):
            population = source.population
            if source.variable == "current":
                raise NtcError(f"the synaptic current of {population.cell.label} is read; use its spikes or membrane")
            return population.current.times(population.each(population.dynamics.gain))
        if source is CLOCK:  # every node must be reachable from the input
            return Signal.of(self._input).through(Dense(np.zeros((1, self._input.size)))).plus(np.ones(1))
        return Signal((), np.zeros(0))

    def _turn(self, source: Source, turn: dict[Any, int]) -> float:
        if isinstance(source, Emission):
            return turn[source.population] + (source.variable != "spikes") / 4
        if isinstance(source, Maximum):
            return max(self._turn(term.source, turn) for term in source.operand.terms) + 1 / 16
        return -1

    def _reserve(self, source: Source) -> str:
        name = base = re.sub(r"[/\0]", "_", source.name)
        if isinstance(source, Emission) and source.variable == "membrane":
            twinned = source.population.emissions["spikes"] in self._signals
            name = base = f"{base}_membrane" if twinned else base
        count = 1
        while name in self.nodes:
            name = f"{base}_{(count := count + 1)}"
        self.nodes[name] = {}
        return name

    def _write_source(self, source: Source) -> None:
        name, signal, shape = self._names[source], self._signals[source], source.shape
        if source is self._input:
            self.nodes[name] = {"type": "Input", "shape": np.array(shape)}
            return
        if isinstance(source, Maximum):
            self.nodes[name], shape = _pooling("MaxPool2d", source.window), source.window.image
        elif isinstance(source, Emission):
            signal = self._write_neurons(name, source, signal)
        else:
            self.nodes[name] = {"type": "IF", "r": np.ones(1), "v_threshold": np.full(1, 0.5), "v_reset": np.zeros(1)}
            self.options[name] = {"reset": "zero", "fire": ">", "multi_spike": False, "floor": None}
        self._connect(signal, End(name, shape))

    def _write_neurons(self, name: str, source: Emission, current: Signal) -> Signal:
        """Returns the current, with any leak that has no other place."""
        population = source.population
        dynamics, each = population.dynamics, population.each
        decay, leak, firing = each(dynamics.decay), each(dynamics.leak), dynamics.firing
        synapse_decay = None if dynamics.synapse_decay is None else each(dynamics.synapse_decay)
        for values in (decay, synapse_decay):
            if values is not None and not ((values >= 0) & (values <= 1)).all():
                raise NtcError(
                    f"{population.cell.label} keeps {values.min():g} to {values.max():g} of its state in a step; "
                    "ntc needs 0 to 1, so bound its time constants in training"
                )
        tau = _tau(decay)
        fields: dict[str, Floats] = {"r": np.ones_like(tau)}
        if synapse_decay is None and (decay == 1).all():
            kind = "IF" if firing else "I"
        else:
            kind = ("" if synapse_decay is None else "Cuba") + ("LIF" if firing else "LI")
            fields = {"tau" if synapse_decay is None else "tau_mem": tau, "r": tau}
            fields["v_leak"] = leak * np.where(decay < 1, tau, 0)
        if synapse_decay is None:
            current = current.plus(np.where(decay < 1, 0, leak))
        elif leak[decay == 1].any():
            raise population.cell.refuse("a bias on a membrane that does not leak")
        else:
            fields["tau_syn"] = fields["w_in"] = _tau(synapse_decay)
        if (v_start := each(dynamics.v_start)).any():
            fields["v_start"] = v_start

        options = self.options[name] = {"floor": dynamics.floor}
        if firing:
            fields |= {"v_threshold": each(dynamics.threshold), "v_reset": each(dynamics.v_reset)}
            options |= {"reset": firing.reset, "fire": firing.fire, "multi_spike": firing.multi_spike}
            options["emit"] = source.variable
        if source.variable == "spikes":
            if dynamics.max_spikes:
                options["max_spikes"] = dynamics.max_spikes
            heights, spikes = each(dynamics.spike_height), population.recording("spikes")
            if spikes is not None and heights.all():
                self.spikes[name] = np.rint(spikes / heights).astype(np.float32)
        self.nodes[name] = {"type": kind, **{key: values.reshape(source.shape) for key, values in fields.items()}}
        return current

    def _connect(self, signal: Signal, target: End) -> None:
        """Each term gets a path of its own, so that a late edge delays nothing else."""
        offset = signal.offset
        for term in sorted(signal.terms, key=lambda term: term.delay):
            end, maps, delay = End(self._names[term.source], term.source.shape), _simplified(term.maps), None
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

    def _discount_loops(self) -> None:
        """The edge that closes a loop is a step late by itself, which its path's Delay must not repeat."""
        nodes = {name: Node(name, fields["type"], {}) for name, fields in self.nodes.items()}
        for edge in sorted(back_edges(NirFile(Path(), nodes, self.edges), [self._names[self._input]])):
            if (delay := self._delays[edge]) is None:
                raise NtcError(
                    f"the input first enters the loop through {edge[1]!r} after that layer, which NIR cannot state; "
                    "feed the input to the layer of the loop that steps first"
                )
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
            raise NtcError(
                f"the module rearranges {linear.shape[1]:,} values, too many for a matrix; "
                "keep them in their order, or rearrange the sample outside the module"
            )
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


def _tau(decay: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return 1 / (1 - decay)


def _simplified(maps: tuple[Map, ...]) -> list[Map]:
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
                return Convolution(first.window, first.weight * factors[:, :1, None, None], first.groups)
    return None


def _pooling(kind: str, window: Window) -> dict[str, Any]:
    sizes = {"kernel_size": window.kernel, "stride": window.stride, "padding": window.padding}
    return {"type": kind, **{key: np.array(pair) for key, pair in sizes.items()}}


def _convolution(linear: Convolution) -> dict[str, Any]:
    image, _, stride, padding, dilation = linear.window
    sizes = {"input_shape": image[1:], "stride": stride, "padding": padding, "dilation": dilation}
    return {
        "type": "Conv2d",
        "weight": linear.weight.astype(np.float64),
        "bias": np.zeros(len(linear.weight)),
        "groups": linear.groups,
        **{key: np.array(pair) for key, pair in sizes.items()},
    }

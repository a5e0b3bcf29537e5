"""A NIR file read by one framework's rules: the choices that remain open, and the graph that each gives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.frameworks import Filter, Framework
from ntc.frontend.nir_metadata import resets_in_order
from ntc.frontend.nir_wiring import Population, Relay, Wiring
from ntc.frontend.schema import NetSpec, NodeSpec
from ntc.ir.arrays import Floats
from ntc.ir.graph import Graph, Layer
from ntc.ops.input import Input
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import Firing
from ntc.verify.recording import RecordingMatch

Slot = tuple[str, str]
"""A node, and one of its keys in net.yaml."""


@dataclass(frozen=True, eq=False)
class Reading:
    name: str
    wiring: Wiring
    spec: NetSpec
    front: tuple[Layer, ...]  # the input, and any encoders
    framework: Framework
    dt: float

    @property
    def input(self) -> Input:
        assert isinstance(self.front[0], Input)
        return self.front[0]

    @cached_property
    def built(self) -> dict[tuple[object, ...], Layer]:
        """By population and choices. The candidates of a search differ in one layer, and share the rest."""
        return {}

    @cached_property
    def options(self) -> dict[Slot, tuple[Any, ...]]:
        """The values that each slot can take, the default first. A stated value stands alone."""
        options = {}
        for node in self.wiring.neurons:
            allowed = self.framework.options(node, self.dt)
            if node.fires:
                allowed["reset"] = resets_in_order(node, allowed["reset"])
                allowed["emit"] = ("spikes", "membrane") if node.name == self.wiring.output else ("spikes",)
            for key, values in allowed.items():
                stated = self.spec.stated(node.name, key)
                options[node.name, key] = stated or values
        return options

    @property
    def open_slots(self) -> list[Slot]:
        return [slot for slot, values in self.options.items() if len(values) > 1]

    @property
    def written_slots(self) -> list[Slot]:
        """Those that a complete net.yaml states."""
        return [slot for slot, values in self.options.items() if slot[1] != "emit" or values != ("spikes",)]

    @property
    def undecided(self) -> list[Slot]:
        """The open slots whose default would be a guess."""
        named = self.spec.framework is not None
        return [slot for slot in self.open_slots if not named or slot[1] in self.framework.without_default]

    @property
    def defaults(self) -> "Conventions":
        return Conventions(self, tuple(values[0] for values in self.options.values()))

    def doubts(self) -> Iterator[str]:
        for node in self.wiring.neurons:
            with np.errstate(all="ignore"):
                doubt = None if node.tau is None else self.framework.doubt(node, node.tau, self.dt)
            if doubt:
                yield f"node {node.name!r} does not look like an export of {self.framework.name}: {doubt}"


@dataclass(frozen=True)
class Conventions:
    """A value for every slot of a reading."""

    reading: Reading
    values: tuple[Any, ...]
    match: RecordingMatch | None = field(default=None, compare=False)  # of the recording that they were found from

    @cached_property
    def chosen(self) -> dict[Slot, Any]:
        return dict(zip(self.reading.options, self.values, strict=True))

    def changed(self, changes: Mapping[Slot, Any]) -> "Conventions":
        return Conventions(self.reading, tuple({**self.chosen, **changes}.values()))

    def neighbours(self, slots: list[Slot]) -> list["Conventions"]:
        """Each change of one key among `slots`: on all nodes at once, then on each alone."""
        singles = [(slot, value) for slot in slots for value in self.reading.options[slot]]
        together: dict[tuple[str, Any], dict[Slot, Any]] = {}
        for slot, value in singles:
            together.setdefault((slot[1], value), {})[slot] = value
        changes = [*together.values(), *({slot: value} for slot, value in singles)]
        return [other for other in dict.fromkeys(map(self.changed, changes)) if other != self]

    def graph(self) -> Graph:
        reading = self.reading
        try:
            with np.errstate(all="ignore"):  # a tau of 0 ends as a decay that `Neurons` refuses
                layers = [self._layer(population) for population in reading.wiring.populations]
        except NtcError as error:
            raise reading.wiring.file.error(f"read as {reading.framework.name}, {error}") from None
        return Graph(reading.name, (*reading.front, *layers), reading.wiring.output)

    def _relay(self, relay: Relay) -> Layer:
        try:
            return relay.build(relay.tap.source, self.reading.dt)
        except NtcError as error:
            raise NtcError(f"node {relay.node.name!r}, at dt = {self.reading.dt:g}: {error}") from None

    def _layer(self, population: Population | Relay) -> Layer:
        chosen = {key: value for (name, key), value in self.chosen.items() if name == population.node.name}
        key = (population, *chosen.values())
        if key not in self.reading.built:
            layer = self._relay(population) if isinstance(population, Relay) else self._neurons(population, chosen)
            self.reading.built[key] = layer
        return self.reading.built[key]

    def _neurons(self, population: Population, chosen: dict[str, Any]) -> Neurons:
        node, framework, dt = population.node, self.reading.framework, self.reading.dt
        stated = self.reading.spec.nodes.get(node.name, NodeSpec())
        precision = self.reading.spec.precision.overridden(stated.precision)
        if stated.v_reset is not None:
            node = replace(node, fields={**node.fields, "v_reset": np.array([stated.v_reset])})

        def each(values: Floats) -> Floats:
            return np.broadcast_to(values, population.size).astype(np.float64)

        if node.type == "Threshold":
            chosen = {"reset": "none", "fire": ">", "multi_spike": False, "emit": "spikes"}
        if not node.is_neuron:
            membrane = Filter(decay=np.zeros(1))
        elif node.tau is None:
            membrane = framework.integrator(node, dt)
        else:
            membrane = framework.membrane(node, node.tau, dt, chosen)
        synapse = framework.synapse(node, node.fields["tau_syn"], dt, chosen) if "tau_syn" in node.fields else None
        gain = membrane.gain * (synapse.gain if synapse else 1)
        if not (abs(gain) <= limits.MAGNITUDE).all():
            raise NtcError(f"node {node.name!r} has no finite input gain; check the framework, and its tau and r")

        # A threshold that resets nothing and is not read has no effect.
        fires = node.fires and (chosen["reset"], chosen["emit"]) != ("none", "membrane")
        return Neurons(
            node.name,
            population.size,
            synapses=population.synapses,
            bias=population.value.bias,
            folding=population.value.folding,
            gain=each(gain),
            gain_from_decay=bool(chosen.get("norm_input")),
            synapse_decay=each(synapse.decay) if synapse else None,
            decay=each(membrane.decay),
            leak=each((1 - membrane.decay) * node.get("v_leak", 0)),
            v_start=each(node.fields.get("v_start", framework.start(node))),
            firing=Firing(chosen["reset"], chosen["fire"], chosen["multi_spike"]) if fires else None,
            threshold=each(np.clip(node.get("v_threshold", 0), -limits.MAGNITUDE, limits.MAGNITUDE)),
            v_reset=each(node.get("v_reset", 0)),
            floor=chosen.get("floor"),
            emit=chosen.get("emit", "membrane"),
            weight_bits=precision.weights,
            state_bits=precision.state,
            span=stated.span,
            max_spikes=stated.max_spikes,
        )

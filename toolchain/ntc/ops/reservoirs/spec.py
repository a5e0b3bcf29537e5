"""The entries of the reservoirs under `layers:` in net.yaml."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.random import RandomState
from pydantic import BeforeValidator, Field

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints
from ntc.ops.reservoirs.falandays import Falandays
from ntc.ops.reservoirs.sorn import Sorn
from ntc.ops.reservoirs.wiring import Wiring, draw_edges, draw_ports, with_an_edge_to_each
from ntc.ops.spec import ANY_CASE, AS_NUMBER, Builder, OneSourceSpec, Seed, Size, listed

FAN, FAN_MAX = 6, 1024
LARGEST = 1e9

Real = Annotated[float, Field(ge=-LARGEST, le=LARGEST, strict=True), AS_NUMBER]
Amount = Annotated[float, Field(ge=0, le=LARGEST, strict=True), AS_NUMBER]
Level = Annotated[float, Field(ge=1 / LARGEST, le=LARGEST, strict=True), AS_NUMBER]
Share = Annotated[float, Field(ge=0, le=1, strict=True), AS_NUMBER]
Rate = Annotated[float, Field(ge=0, le=2, strict=True), AS_NUMBER]
Fan = Annotated[int, Field(ge=1, le=FAN_MAX, strict=True), AS_NUMBER]
Normal = tuple[Real, Amount]  # the mean and the standard deviation
Rule = Annotated[Literal["synapses", "thresholds"], ANY_CASE]


@dataclass(frozen=True)
class Preset:
    """The constants of BrainlessLab's study. All but `sensors` are for the Falandays network."""

    sensors: int
    input_weight: float
    weights: tuple[float, float]
    inhibitory_share: float
    threshold_rate: float


PRESETS = {"tracking": Preset(62, 1.875, (1.875, 0.1), 0, 0.01), "pong": Preset(46, 2.75, (0, 0.2), 0.25, 0.1)}


Rules = Annotated[tuple[Rule, ...], BeforeValidator(listed, json_schema_input_type=Rule | list[Rule])]


class ReservoirSpec(OneSourceSpec):
    preset: Annotated[Literal["tracking", "pong"] | None, ANY_CASE] = None
    nodes: Annotated[Size, Field(ge=2)] = 64
    scale: Amount = 1.0
    adapt: Rules = ("synapses", "thresholds")
    sensors: Size | None = None
    sensor_fan: Fan | None = None
    effectors: Size = 2
    effector_fan: Fan | None = None
    emit: Annotated[Literal["effectors", "spikes"] | None, ANY_CASE] = None
    span: Level | None = None
    seed: Seed = 0

    def _stream(self, part: int) -> RandomState:
        """Each part is drawn from its own, so that more sensors, say, leave the edges as they are."""
        return RandomState([self.seed, part])

    def _edges(self, builder: Builder, nodes: int, connectivity: float) -> tuple[Ints, Ints]:
        if (expected := nodes * (nodes - 1) * connectivity) > limits.PLASTIC_SYNAPSES:
            message = f"about {expected:,.0f} edges are past the limit of {limits.PLASTIC_SYNAPSES:,} plastic synapses"
            raise builder.error(f"{message}; lower `nodes` or `connectivity`", "nodes")
        if 0 < connectivity < 1 / LARGEST:
            raise builder.error("this rounds to zero; raise it, or make it 0", "connectivity")
        return draw_edges(self._stream(0), nodes, connectivity)

    def _shared(self, builder: Builder, nodes: int, edges: tuple[Ints, Ints]) -> dict[str, Any]:
        source = self.other_source(builder)
        sensors = self.sensors or self._sensors(builder, source)
        builder.expect_source(source, sensors, "sensors", remedy="make `sensors` agree")
        ports = (
            self._ports(builder, nodes, *port) for port in ((1, "sensor", sensors), (2, "effector", self.effectors))
        )
        stated = not self.model_fields_set.isdisjoint(("effectors", "effector_fan"))
        if stated and self.emit == "spikes":
            raise builder.error("it then has no effectors; remove this key, or theirs", "emit")
        spikes = self.emit == "spikes" or (builder.followed and not stated and self.emit is None)
        return {
            "name": self.name,
            "size": nodes if spikes else self.effectors,
            "source": source,
            "wiring": Wiring(nodes, *edges, *ports),
            "emits_spikes": spikes,
            "adapts": ("synapses" in self.adapt, "thresholds" in self.adapt),
            "span": self.span,
        }

    def _sensors(self, builder: Builder, source: str) -> int:
        try:
            return builder.size_of(source, "from")
        except NtcError:
            if self.preset is None:
                raise builder.error("give the number of `sensors`, or a `preset`: tracking or pong") from None
            return PRESETS[self.preset].sensors

    def _ports(self, builder: Builder, nodes: int, part: int, kind: str, count: int) -> Ints:
        key = f"{kind}_fan"
        fan = getattr(self, key) or min(FAN, nodes)
        if fan > nodes:
            raise builder.error(f"each {kind} has distinct nodes, so give at most {nodes}", key)
        if fan * count > limits.PLASTIC_SYNAPSES:
            raise builder.error(f"{fan * count:,} connections are past the limit of {limits.PLASTIC_SYNAPSES:,}", key)
        return draw_ports(self._stream(part), nodes, count, fan)


class FalandaysSpec(ReservoirSpec):
    types: ClassVar[tuple[str, ...]] = ("falandays",)

    connectivity: Share = 0.1
    input_weight: Level | None = None
    weights: Normal | None = None
    inhibitory_weights: Normal = (-1.0, 0.1)
    inhibitory_share: Share | None = None
    leak: Share = 0.25
    target: Level = 1.0
    synapse_rate: Rate = 1.0
    threshold_rate: Rate | None = None

    def build(self, builder: Builder) -> Falandays:
        shared = self._shared(builder, self.nodes, self._edges(builder, self.nodes, self.connectivity))
        wiring, random = shared["wiring"], self._stream(3)
        inhibits = random.random_sample(wiring.edges) < self._stated("inhibitory_share")
        mean, deviation = np.where(inhibits[:, None], self.inhibitory_weights, self._stated("weights")).T
        return Falandays(
            **shared,
            sensor_weights=np.full(wiring.sensors.shape, self._stated("input_weight")),
            weights=self.scale * (mean + deviation * random.standard_normal(wiring.edges)),
            thresholds=np.full(self.nodes, self.target),
            synapse_rate=self.synapse_rate,
            threshold_rate=self._stated("threshold_rate"),
            leak=self.leak,
            input_weight=self._stated("input_weight"),
            target=self.target,
        )

    def _stated(self, key: str) -> Any:
        """Or else the preset's."""
        return getattr(PRESETS[self.preset or "tracking"] if getattr(self, key) is None else self, key)


class SornSpec(ReservoirSpec):
    types: ClassVar[tuple[str, ...]] = ("sorn",)

    inhibitory: Size | None = None
    connectivity: Share = 10 / 166
    input_weight: Level = 1.0
    inhibition: Amount = 1.0
    thresholds: tuple[Real, Real] = (0.0, 0.5)
    inhibitory_thresholds: tuple[Real, Real] = (0.0, 1.0)
    firing: Annotated[Share, Field(gt=0, lt=1)] = 0.1
    synapse_rate: Rate = 0.001
    threshold_rate: Rate = 0.001

    def build(self, builder: Builder) -> Sorn:
        inhibitory = self.inhibitory or max(round(self.nodes / 6), 1)
        if (nodes := self.nodes - inhibitory) < 2:
            raise builder.error(f"{inhibitory} of them are `inhibitory`, and at least 2 must not be", "nodes")
        if 2 * nodes * inhibitory > limits.WEIGHTS:
            message = f"its {2 * nodes * inhibitory:,} fixed weights are past the limit of {limits.WEIGHTS:,}"
            raise builder.error(f"{message}; lower `nodes` or `inhibitory`", "nodes")
        random = self._stream(3)
        edges = with_an_edge_to_each(random, nodes, *self._edges(builder, nodes, self.connectivity))
        shared = self._shared(builder, nodes, edges)
        wiring = shared["wiring"]
        return Sorn(
            **shared,
            sensor_weights=self.input_weight * _shares(self._stream(4), wiring.sensors),
            weights=self.scale * _shares(random, wiring.targets),
            thresholds=random.uniform(*self.thresholds, nodes),
            synapse_rate=self.synapse_rate,
            threshold_rate=self.threshold_rate,
            budget=self.scale,
            firing=self.firing,
            inhibition=self.inhibition * _shares(random, np.tile(np.arange(nodes), (inhibitory, 1))),
            excitation=_shares(random, np.tile(np.arange(inhibitory), (nodes, 1))),
            inhibitory_thresholds=random.uniform(*self.inhibitory_thresholds, inhibitory),
        )


def _shares(random: RandomState, receivers: Ints) -> Floats:
    """A uniform draw for each connection, scaled so that each receiver's sum to 1."""
    draws = 1 - random.random_sample(receivers.shape)
    return np.asarray(draws / np.bincount(receivers.ravel(), draws.ravel())[receivers])

"""What the two reservoirs share in integers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Array, Ints, State
from ntc.ir.c_layer import Buffer, Constant
from ntc.ir.connection import Connection
from ntc.ir.formats import BINARY, Format
from ntc.ir.learned import CLIPPED, COUNTER, Learned, Step
from ntc.ir.program import Flag, IntLayer
from ntc.ops.fixed import Factor, count_up
from ntc.ops.reservoirs.codes import NARROW_DEGREE, Codes
from ntc.ops.reservoirs.model import CONTROLS, SPIKES, THRESHOLDS, WEIGHTS, Reservoir
from ntc.ops.reservoirs.wiring import Wiring

EFFECTOR_BITS = 24
GAIN_BITS = 30  # so that a whole input times a round weight is that weight, and ties fall as in float
INT32, UINT16, UINT8 = np.dtype(np.int32), np.dtype(np.uint16), np.dtype(np.uint8)


@dataclass(frozen=True)
class Shape:
    """All that the templates know. It compares by value, so that networks of one shape share a build."""

    source: str
    nodes: int
    sensor_fan: int
    effector_fan: int  # 0 if it emits spikes
    wide: bool  # whether a node's sum needs 64 bits
    numbers: tuple[tuple[str, int], ...]  # limits and shifts, the same in every network

    def __getitem__(self, name: str) -> int:
        return dict(self.numbers)[name]


@dataclass(frozen=True, eq=False)
class IntReservoir(IntLayer):
    source: str
    wiring: Wiring
    adapts: tuple[bool, bool]
    codes: Codes
    sensor_gain: Factor  # from a code of the source to the layer's own
    weights: Ints
    thresholds: Ints

    @property
    def controls(self) -> tuple[str, ...]:
        return CONTROLS

    @property
    def variables(self) -> dict[str, int]:
        return {CLIPPED: 1, THRESHOLDS: self.wiring.nodes, WEIGHTS: self.wiring.slots, SPIKES: self.wiring.nodes}

    @property
    def facts(self) -> Mapping[str, object]:
        return {"edges": self.wiring.edges, "fraction_bits": self.codes.bits, "sum_bits": 64 if self._wide else 32}

    def initial(self, batch: int) -> State:
        values = {WEIGHTS: self.wiring.padded(self.weights), THRESHOLDS: self.thresholds}
        values |= {control: np.array([int(on)]) for control, on in zip(CONTROLS, self.adapts, strict=True)}
        return super().initial(batch) | {name: np.tile(row, (batch, 1)) for name, row in values.items()}

    def connections(self, state: State) -> tuple[Connection, ...]:
        wiring = self.wiring
        live_before = np.pad(np.cumsum(state[WEIGHTS] != 0, axis=1), ((0, 0), (1, 0)))
        live = np.diff(live_before[:, wiring.starts(wiring.sources)])
        return (
            Connection.sparse(self.source, wiring.nodes, np.full(*wiring.sensors.shape)),
            Connection.sparse(self.name, wiring.nodes, live, SPIKES),
        )

    def _learned(self, thresholds: tuple[int, int], weights: tuple[int, int]) -> dict[str, Learned]:
        step = Step.near(math.ldexp(1, -self.codes.bits))
        return {CLIPPED: COUNTER, THRESHOLDS: Learned(*thresholds, step), WEIGHTS: Learned(*weights, step)}

    def _sensors(self, inputs: Ints) -> tuple[Ints, Ints, Ints]:
        """Of each input that is not zero: its index, its value [n, 1], and its nodes' places in [batch, nodes]."""
        rows, sensors = np.nonzero(inputs)
        nodes = rows[:, None] * self.wiring.nodes + self.wiring.sensors[sensors]
        return sensors, self.sensor_gain(inputs[rows, sensors, None]), nodes

    def _finished(self, state: State, after: State, clipped: Array) -> State:
        """`clipped` counts this tick's stores that saturated, [batch]."""
        effectors, clipped = self.wiring.effectors, clipped[:, None]
        spikes = after[SPIKES]
        return {
            **state,
            **after,
            OUT: spikes if self.format == BINARY else spikes[:, effectors].sum(axis=2) * _effector_share(self.wiring),
            CLIPPED: count_up(state[CLIPPED], clipped),
            FLAGS: state[FLAGS] | (clipped > 0) * Flag.STATE_RANGE.value,
        }

    @property
    def _wide(self) -> bool:
        return self.wiring.in_degree > NARROW_DEGREE

    def _shape(self, **numbers: int) -> Shape:
        wiring, effector_fan = self.wiring, 0 if self.format == BINARY else self.wiring.effectors.shape[1]
        numbers["effector_share"] = _effector_share(wiring)
        fans = wiring.sensors.shape[1], effector_fan
        return Shape(self.source, wiring.nodes, *fans, self._wide, tuple(numbers.items()))

    def _nodes(self, values: Ints, meaning: str) -> Constant:
        return Constant(values.ravel().astype(np.min_scalar_type(self.wiring.nodes - 1)), meaning)

    def _edges(self, values: Ints, meaning: str) -> Constant:
        return Constant(values.astype(np.min_scalar_type(max(self.wiring.slots, 256))), meaning)

    def _constants(self) -> dict[str, Constant]:
        wiring = self.wiring
        constants = {
            **{name: Constant.of(on, "after init") for name, on in zip(CONTROLS, self.adapts, strict=True)},
            "sensor_gain": Constant.of(self.sensor_gain.mantissa, "from an input to its effect, over 2^sensor_shift"),
            "sensor_shift": Constant(np.array(self.sensor_gain.shift, np.uint32), "see sensor_gain"),
            "sensor_nodes": self._nodes(wiring.sensors, f"the {wiring.sensors.shape[1]} nodes that each sensor feeds"),
            "first_out": self._edges(wiring.starts(wiring.sources), "each node's first outgoing edge"),
            "target": self._nodes(wiring.padded(wiring.targets), "of each edge"),
            WEIGHTS: Constant.of(wiring.padded(self.weights), "after init"),
            THRESHOLDS: Constant.of(self.thresholds, "after init"),
        }
        if self.format != BINARY:
            constants["effector_nodes"] = self._nodes(wiring.effectors, "the nodes that each effector reads")
        return constants

    def _buffers(self) -> dict[str, Buffer]:
        unit = f"in steps of 2^{-self.codes.bits}"
        return {
            CLIPPED: Buffer(INT32, 1, "the stores that have saturated"),
            THRESHOLDS: Buffer(INT32, self.wiring.nodes, unit),
            WEIGHTS: Buffer(INT32, self.wiring.slots, f"of the edges by source, {unit}; the last few may be spare"),
            SPIKES: Buffer(UINT8, self.wiring.nodes, "1 if the node spiked in the last tick"),
        }

    def _scratch(self) -> dict[str, Buffer]:
        return {
            "sum": Buffer(np.dtype(np.int64 if self._wide else np.int32), self.wiring.nodes, "each node's input"),
            "fired": Buffer(UINT16, self.wiring.nodes, "the nodes that spiked in the last tick"),
        }

    def _described(self, what: str) -> str:
        return (
            f"{self.name}: {what} with {self.wiring.edges} edges, from {self.source}, "
            f"in steps of 2^{-self.codes.bits}; emits {self.format}"
        )


def _effector_share(wiring: Wiring) -> int:
    """The output for each node that spikes. Equal counts give equal outputs, so they cancel exactly."""
    return (1 << EFFECTOR_BITS) // int(wiring.effectors.shape[1])


def shared_fields(layer: Reservoir, source: Format, codes: Codes, input_weight: float) -> dict[str, Any]:
    gain = math.ldexp(input_weight * float(source.step), codes.bits)
    shift = min(max(GAIN_BITS - math.frexp(gain)[1], 1), 62)
    effectors = Format("analog", 0, 2**EFFECTOR_BITS, Fraction(1, 2**EFFECTOR_BITS))
    return {
        "name": layer.name,
        "size": layer.size,
        "format": BINARY if layer.emits_spikes else effectors,
        "source": layer.source,
        "wiring": layer.wiring,
        "adapts": layer.adapts,
        "codes": codes,
        "sensor_gain": Factor(round(math.ldexp(gain, shift)), shift),
        "weights": codes.of(layer.weights),
        "thresholds": codes.of(layer.thresholds),
    }

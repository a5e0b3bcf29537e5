"""What the two reservoirs share in float: ports, switches and what they show."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ntc.ir.arrays import OUT, Array, Floats, State
from ntc.ir.graph import OneSource
from ntc.ir.learner import Learner
from ntc.ops.reservoirs.wiring import Wiring

WEIGHTS, THRESHOLDS, SPIKES = "weights", "thresholds", "spikes"
SYNAPTIC, INTRINSIC = CONTROLS = ("adapt_synapses", "adapt_thresholds")
DENSE_MAX = 2**14


@dataclass(frozen=True, eq=False)
class Reservoir(OneSource, Learner):
    wiring: Wiring
    emits_spikes: bool  # or else each effector's share of spiking nodes
    adapts: tuple[bool, bool]  # at the start, in the order of CONTROLS
    sensor_weights: Floats  # shaped like `wiring.sensors`
    weights: Floats  # of each edge, at the start
    thresholds: Floats  # at the start
    synapse_rate: float
    threshold_rate: float
    span: float | None

    @property
    def spiking(self) -> bool:
        return self.emits_spikes

    @property
    def spike_variable(self) -> str:
        return OUT if self.emits_spikes else SPIKES

    @property
    def learned(self) -> tuple[str, ...]:
        return WEIGHTS, THRESHOLDS

    @property
    def controls(self) -> tuple[str, ...]:
        return CONTROLS

    @property
    def frozen(self) -> Mapping[str, int]:
        return dict.fromkeys(CONTROLS, 0)

    @property
    def input_range(self) -> tuple[float, float]:
        return 0, 1

    @property
    def identity(self) -> Mapping[str, Array]:
        ends = {name: getattr(self.wiring, name) for name in ("sources", "targets", "sensors")}
        return {**ends, "sensor_weights": self.sensor_weights}

    @property
    def why_unproved(self) -> str:
        return (
            "its weights and thresholds follow its own spikes, so a rounding error is fed back and grows, and its "
            "spikes are not expected to be those of the float model; compare scores, with `ntc loop --engine float`"
        )

    def initial(self, batch: int) -> State:
        values = {OUT: np.zeros(self.size), SPIKES: np.zeros(self.wiring.nodes), THRESHOLDS: self.thresholds}
        values[WEIGHTS] = self.wiring.padded(self.weights)
        values |= {control: np.array([float(on)]) for control, on in zip(CONTROLS, self.adapts, strict=True)}
        return {name: np.tile(row, (batch, 1)) for name, row in values.items()}

    def gauges(self, state: State) -> dict[str, Array]:
        """For `ntc loop`. The strength is the magnitude of a node's incoming weights, summed."""
        return {
            "activity": state[SPIKES].mean(axis=1),
            "strength": abs(state[WEIGHTS]).sum(axis=1) / self.wiring.nodes,
            "threshold": state[THRESHOLDS].mean(axis=1),
            SPIKES: state[SPIKES],
            THRESHOLDS: state[THRESHOLDS],
        }

    @cached_property
    def sensor_matrix(self) -> Any:
        """[nodes, sensors]. Dense while that is small, as it is then quicker."""
        sensors, fan = self.wiring.sensors.shape
        places = self.wiring.sensors.ravel(), np.arange(sensors).repeat(fan)
        matrix = sparse.csr_array((self.sensor_weights.ravel(), places), shape=(self.wiring.nodes, sensors))
        return matrix.toarray() if self.wiring.nodes * sensors <= DENSE_MAX else matrix

    def _sensed(self, values: Floats) -> Floats:
        return np.asarray(values @ self.sensor_matrix.T)

    def _emitted(self, spikes: Floats) -> Floats:
        effectors = self.wiring.effectors
        return spikes if self.emits_spikes else spikes.take(effectors, axis=1).sum(axis=2) / effectors.shape[1]

    def _described(self, what: str) -> str:
        emits = "its spikes" if self.emits_spikes else f"{self.size} effectors"
        adapting = " and ".join(word for word, on in zip(("synapses", "thresholds"), self.adapts, strict=True) if on)
        return (
            f"{self.name}: {what}, with {self.wiring.edges} edges and {len(self.wiring.sensors)} sensors from "
            f"{self.source}; emits {emits}; starts {f'with {adapting} adapting' if adapting else 'frozen'}"
        )

"""SORN in integers."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.connection import Connection
from ntc.ir.learned import Learned
from ntc.ops.fixed import held, round_shift
from ntc.ops.reservoirs.codes import LEVEL_MAX, WEIGHT_MAX
from ntc.ops.reservoirs.integer import INT32, UINT8, IntReservoir
from ntc.ops.reservoirs.model import INTRINSIC, SPIKES, SYNAPTIC, THRESHOLDS, WEIGHTS

INHIBITORY = "inhibitory"
SHARE_BITS = 30
FACTOR_BITS = 32


@dataclass(frozen=True, eq=False)
class IntSorn(IntReservoir):
    """A weight of 0 is a pruned edge, so scaling leaves a live one at least one code."""

    sensor_shares: Ints
    inhibition: Ints
    excitation: Ints
    inhibitory_thresholds: Ints
    budget: int
    timing_step: int
    rise: int  # of a threshold, when its node spikes
    fall: int

    @property
    def variables(self) -> dict[str, int]:
        return {**super().variables, INHIBITORY: len(self.inhibition)}

    @property
    def learned(self) -> dict[str, Learned]:
        return self._learned((-LEVEL_MAX, LEVEL_MAX), (0, WEIGHT_MAX))

    def connections(self, state: State) -> tuple[Connection, ...]:
        fixed = {SPIKES: self.excitation, INHIBITORY: self.inhibition}
        return *super().connections(state), *(Connection.of(self.name, w.T, spikes) for spikes, w in fixed.items())

    def step(self, state: State, signals: Signals) -> State:
        before, thresholds, weights = state[SPIKES], state[THRESHOLDS], state[WEIGHTS]
        edges, nodes = self.wiring.active(before)
        sensors, values, fed = self._sensors(signals[self.source])
        total = -(state[INHIBITORY] @ self.inhibition).flatten()
        np.add.at(total, fed.ravel(), round_shift(values * self.sensor_shares[sensors], SHARE_BITS).ravel())
        np.add.at(total, nodes, weights.take(edges))
        spikes = (total.reshape(before.shape) >= thresholds).astype(np.int64)
        inhibitory = (before @ self.excitation >= self.inhibitory_thresholds).astype(np.int64)

        weights = self._adapted(weights, before, spikes * (state[SYNAPTIC] != 0))
        moved = thresholds + np.where(spikes, self.rise, -self.fall) * (state[INTRINSIC] != 0)
        thresholds, clipped = held(moved, -LEVEL_MAX, LEVEL_MAX)
        after = {WEIGHTS: weights, THRESHOLDS: thresholds, SPIKES: spikes, INHIBITORY: inhibitory}
        return self._finished(state, after, clipped)

    def _adapted(self, weights: Ints, before: Ints, now: Ints) -> Ints:
        """Only a node with a weight that changed is scaled again, so rounding does not wear the others down."""
        edges, nodes, timing = self.wiring.timing(weights, before, now)
        weights = weights.copy()
        weights.put(edges, np.maximum(weights.take(edges) + self.timing_step * timing, 0))
        edges, nodes = self.wiring.edges_to(nodes, len(weights))
        moved, sums = weights.take(edges), np.zeros(before.size, np.int64)
        np.add.at(sums, nodes, moved)
        factors = (self.budget << FACTOR_BITS) // np.maximum(sums.take(nodes), 1)
        weights.put(edges, np.maximum(round_shift(moved * factors, FACTOR_BITS), moved > 0))
        return weights

    def in_c(self) -> CLayer:
        wiring, inhibitory = self.wiring, len(self.inhibition)
        by_target = np.argsort(wiring.targets, kind="stable")
        constants = {
            "budget": Constant.of(self.budget, "the sum of each node's weights"),
            "timing_step": Constant.of(self.timing_step, "the change of a weight for one pair of spikes"),
            "rise": Constant.of(self.rise, "of a threshold, after a spike"),
            "fall": Constant.of(self.fall, "of a threshold, after none"),
            "sensor_share": Constant.of(self.sensor_shares, f"of each of sensor_nodes, Q{SHARE_BITS}"),
            "inhibition": Constant.of(self.inhibition, "from each inhibitory node, to each excitatory one"),
            "excitation": Constant.of(self.excitation, "from each excitatory node, to each inhibitory one"),
            "inhibitory_threshold": Constant.of(self.inhibitory_thresholds, "fixed"),
            "first_in": self._edges(wiring.starts(wiring.targets), "where each node's part of edge_in begins"),
            "edge_in": self._edges(wiring.padded(by_target), "the edges by target"),
            "source_in": self._nodes(wiring.padded(wiring.sources[by_target]), "of each of edge_in"),
        }
        scratch = {
            "excited": Buffer(INT32, inhibitory, "each inhibitory node's input"),
            "before": Buffer(UINT8, wiring.nodes, "the spikes of the tick before"),
        }
        numbers = {"threshold_max": LEVEL_MAX, "share_bits": SHARE_BITS, "factor_bits": FACTOR_BITS}
        return CLayer(
            "ops/sorn.c.j2",
            self._shape(**numbers, inhibitory=inhibitory),
            constants | self._constants(),
            self._buffers() | {INHIBITORY: Buffer(UINT8, inhibitory, "the same, of the inhibitory nodes")},
            self._scratch() | scratch,
        )

    def __str__(self) -> str:
        return self._described(f"{self.wiring.nodes} excitatory and {len(self.inhibition)} inhibitory SORN nodes")

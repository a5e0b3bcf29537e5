"""The self-organizing recurrent network of Lazar, Pipa and Triesch, in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats, Signals, State
from ntc.ir.formats import Format
from ntc.ops.reservoirs.codes import Needs, choose_codes
from ntc.ops.reservoirs.integer import shared_fields
from ntc.ops.reservoirs.integer_sorn import INHIBITORY, SHARE_BITS, IntSorn
from ntc.ops.reservoirs.model import INTRINSIC, SPIKES, SYNAPTIC, THRESHOLDS, WEIGHTS, Reservoir

USUAL_BITS = 23


@dataclass(frozen=True, eq=False)
class Sorn(Reservoir):
    """s' = [W s - V y + X x >= T] and y' = [Z s >= R], for excitatory nodes s and inhibitory nodes y.

    A live edge from j to i gains synapse_rate (s'_i s_j - s_i s'_j), and is pruned for good at 0 or below. Each
    node's weights are then scaled to sum to the budget. T gains threshold_rate (s' - firing).
    """

    budget: float
    firing: float
    inhibition: Floats  # V, [inhibitory, excitatory]
    excitation: Floats  # Z, [excitatory, inhibitory]
    inhibitory_thresholds: Floats  # R

    @property
    def identity(self) -> Mapping[str, Array]:
        fixed = {name: getattr(self, name) for name in ("inhibition", "excitation", "inhibitory_thresholds")}
        return {**super().identity, **fixed, "budget": np.array(self.budget)}

    def initial(self, batch: int) -> State:
        return super().initial(batch) | {INHIBITORY: np.zeros((batch, len(self.inhibition)))}

    def step(self, state: State, signals: Signals) -> State:
        before, thresholds, weights = state[SPIKES], state[THRESHOLDS], state[WEIGHTS]
        edges, nodes = self.wiring.active(before)
        recurrent = np.bincount(nodes, weights.take(edges), before.size).reshape(before.shape)
        drive = recurrent - state[INHIBITORY] @ self.inhibition + self._sensed(signals[self.source])
        spikes = (drive >= thresholds).astype(np.float64)
        inhibitory = (before @ self.excitation >= self.inhibitory_thresholds).astype(np.float64)

        weights = self._adapted(weights, before, spikes * (state[SYNAPTIC] != 0))
        thresholds = thresholds + (spikes - self.firing) * (self.threshold_rate * (state[INTRINSIC] != 0))
        after = {WEIGHTS: weights, THRESHOLDS: thresholds, SPIKES: spikes, INHIBITORY: inhibitory}
        return state | after | {OUT: self._emitted(spikes)}

    def _adapted(self, weights: Floats, before: Floats, now: Floats) -> Floats:
        """A node none of whose weights changed still has the budget, so it is left alone."""
        edges, nodes, timing = self.wiring.timing(weights, before, now)
        if not len(edges):
            return weights
        weights = weights.copy()
        weights.put(edges, np.maximum(weights.take(edges) + self.synapse_rate * timing, 0))
        edges, nodes = self.wiring.edges_to(nodes, len(weights))
        moved = weights.take(edges)
        sums = np.bincount(nodes, moved).take(nodes)
        weights.put(edges, self.budget * moved / np.where(sums > 0, sums, 1))
        return weights

    def lower(self, formats: Mapping[str, Format]) -> IntSorn:
        source, input_weight = formats[self.source], float(self.sensor_matrix.sum(axis=1).max())
        drive = input_weight * max(source.peak, 1) * float(source.step)
        fixed = (self.inhibition.sum(axis=0), self.excitation.sum(axis=0), self.thresholds, self.inhibitory_thresholds)
        # A threshold rises only below the drive and falls only above it, so it stays within one step of the drive.
        largest = self.budget + drive + sum(float(abs(values).max()) for values in fixed) + self.threshold_rate
        needs = Needs(largest, self.budget + self.synapse_rate)
        rare = min(self.firing, 1 - self.firing)
        steps = {"synapse_rate": self.synapse_rate, "threshold_rate": self.threshold_rate * rare}
        codes = choose_codes(self, needs, needs, steps | {"scale": self.budget, "input_weight": drive}, USUAL_BITS)
        # The larger step follows from the smaller one's code, which keeps their ratio and so the share of firing.
        small = int(codes.of(steps["threshold_rate"]))
        large = round(small * (1 - rare) / rare)
        fields = shared_fields(self, source, codes, input_weight)
        fields["weights"] = np.maximum(fields["weights"], self.weights > 0)  # only the rule may prune an edge
        return IntSorn(
            **fields,
            sensor_shares=np.rint(self.sensor_weights / input_weight * 2**SHARE_BITS).astype(np.int64),
            inhibition=codes.of(self.inhibition),
            excitation=codes.of(self.excitation),
            inhibitory_thresholds=codes.of(self.inhibitory_thresholds),
            budget=int(codes.of(self.budget)),
            timing_step=int(codes.of(self.synapse_rate)),
            rise=large if self.firing < 0.5 else small,
            fall=small if self.firing < 0.5 else large,
        )

    def __str__(self) -> str:
        nodes = f"{self.wiring.nodes} excitatory and {len(self.inhibition)} inhibitory SORN nodes"
        rates = f"synapse rate {self.synapse_rate:g} and threshold rate {self.threshold_rate:g}"
        return self._described(f"{nodes} of budget {self.budget:g}, {rates}")

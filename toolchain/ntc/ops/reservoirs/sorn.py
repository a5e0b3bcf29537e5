"""The self-organizing recurrent network of Lazar, Pipa and Triesch, in float."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ntc.ir.arrays import OUT, Array, Floats, Signals, State
from ntc.ir.formats import Format
from ntc.ops.reservoirs.codes import Needs, choose_codes
from ntc.ops.reservoirs.integer import shared_fields
from ntc.ops.reservoirs.integer_sorn import INHIBITORY, SHARE_BITS, IntSorn
from ntc.ops.reservoirs.model import INTRINSIC, SPIKES, SYNAPTIC, THRESHOLDS, WEIGHTS, Reservoir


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

        if len(adapting := np.flatnonzero(state[SYNAPTIC])):
            weights, used = weights.copy(), slice(self.wiring.edges)
            weights[adapting, used] = self._adapted(
                weights[adapting, used], before[adapting] != 0, spikes[adapting] != 0
            )
        thresholds = thresholds + (spikes - self.firing) * (self.threshold_rate * (state[INTRINSIC] != 0))
        after = {WEIGHTS: weights, THRESHOLDS: thresholds, SPIKES: spikes, INHIBITORY: inhibitory}
        return state | after | {OUT: self._emitted(spikes)}

    def _adapted(self, weights: Floats, before: Array, now: Array) -> Floats:
        sources, targets = self.wiring.sources, self.wiring.targets
        caused = now.take(targets, axis=1) & before.take(sources, axis=1)
        reversed_ = before.take(targets, axis=1) & now.take(sources, axis=1)
        timing = (caused.view(np.int8) - reversed_.view(np.int8)) * (weights > 0)
        weights = np.maximum(weights + self.synapse_rate * timing, 0)
        sums = (self._incoming @ weights.T).T
        return np.asarray(weights * (self.budget / np.where(sums > 0, sums, 1)).take(targets, axis=1))

    @cached_property
    def _incoming(self) -> Any:
        """[nodes, edges]"""
        edges = self.wiring.edges
        return sparse.csr_array((np.ones(edges), (self.wiring.targets, np.arange(edges))), (self.wiring.nodes, edges))

    def lower(self, formats: Mapping[str, Format]) -> IntSorn:
        source, input_weight = formats[self.source], float(self.sensor_matrix.sum(axis=1).max())
        drive = input_weight * max(source.high, -source.low) * float(source.step)
        fixed = (self.inhibition.sum(axis=0), self.excitation.sum(axis=0), self.thresholds, self.inhibitory_thresholds)
        # A threshold rises only below the drive and falls only above it, so it stays within one step of the drive.
        largest = self.budget + drive + sum(float(abs(values).max()) for values in fixed) + self.threshold_rate
        needs = Needs(largest, self.budget + self.synapse_rate)
        rare = min(self.firing, 1 - self.firing)
        steps = {"synapse_rate": self.synapse_rate, "threshold_rate": self.threshold_rate * rare}
        codes = choose_codes(self, needs, needs, steps | {"scale": self.budget, "input_weight": drive})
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

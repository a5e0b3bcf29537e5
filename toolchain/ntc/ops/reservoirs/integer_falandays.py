"""The Falandays network in integers."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.learned import Learned
from ntc.ops.fixed import decay, held, round_shift
from ntc.ops.reservoirs.codes import ACTIVATION_MAX, LEVEL_MAX, NARROW_DEGREE, RATE_BITS, WEIGHT_MAX
from ntc.ops.reservoirs.integer import INT32, UINT16, IntReservoir
from ntc.ops.reservoirs.model import INTRINSIC, SPIKES, SYNAPTIC, THRESHOLDS, WEIGHTS

ACTIVATION = "activation"


@dataclass(frozen=True, eq=False)
class IntFalandays(IntReservoir):
    """No bound on its weights is known, so every store saturates, is counted and sets a flag."""

    loss: int
    target: int
    synapse_gains: Ints  # synapse_rate / k for each k, and 0 for k = 0: there is no division
    threshold_gain: int

    @property
    def variables(self) -> dict[str, int]:
        return {ACTIVATION: self.wiring.nodes, **super().variables}

    @property
    def learned(self) -> dict[str, Learned]:
        return self._learned((self.target, LEVEL_MAX), (-WEIGHT_MAX, WEIGHT_MAX))

    @property
    def assumed(self) -> dict[str, float]:
        return {"span": self.codes.span}

    def step(self, state: State, signals: Signals) -> State:
        weights, thresholds = state[WEIGHTS].copy(), state[THRESHOLDS]
        edges, nodes = self.wiring.active(state[SPIKES])
        _, values, fed = self._sensors(signals[self.source])
        total = decay(state[ACTIVATION], np.array(self.loss, np.int64)).flatten()
        np.add.at(total, fed.ravel(), np.broadcast_to(values, fed.shape).ravel())
        np.add.at(total, nodes, weights.take(edges))
        activation, clipped = held(total.reshape(thresholds.shape), -ACTIVATION_MAX, ACTIVATION_MAX)
        spikes = (activation >= 2 * thresholds).astype(np.int64)
        activation -= 2 * thresholds * spikes
        error = activation - thresholds

        heard = np.bincount(nodes, minlength=total.size).reshape(error.shape)
        change = round_shift(error * self.synapse_gains[heard], RATE_BITS) * (state[SYNAPTIC] != 0)
        weights.put(edges, weights.take(edges) - change.take(nodes))
        weights, clipped_weights = held(weights, -WEIGHT_MAX, WEIGHT_MAX)
        moved = thresholds + round_shift(error * self.threshold_gain, RATE_BITS) * (state[INTRINSIC] != 0)
        thresholds, clipped_thresholds = held(np.maximum(moved, self.target), 0, LEVEL_MAX)
        after = {WEIGHTS: weights, THRESHOLDS: thresholds, ACTIVATION: activation, SPIKES: spikes}
        return self._finished(state, after, clipped + clipped_weights + clipped_thresholds)

    def in_c(self) -> CLayer:
        degree = max(NARROW_DEGREE, 1 << (self.wiring.in_degree - 1).bit_length())
        gains = np.pad(self.synapse_gains, (0, degree + 1 - len(self.synapse_gains)))
        constants = {
            "loss": Constant.of(self.loss, "-leak, Q31"),
            "floor": Constant.of(self.target, "the lowest threshold"),
            "threshold_gain": Constant.of(self.threshold_gain, f"the rate of the thresholds, Q{RATE_BITS}"),
            "synapse_gain": Constant.of(gains, f"the rate of the synapses over k, for each k, Q{RATE_BITS}"),
        }
        limits = {"activation_max": ACTIVATION_MAX, "threshold_max": LEVEL_MAX, "weight_max": WEIGHT_MAX}
        return CLayer(
            "ops/falandays.c.j2",
            self._shape(**limits, rate_bits=RATE_BITS),
            constants | self._constants(),
            {ACTIVATION: Buffer(INT32, self.wiring.nodes, "in the steps of the thresholds"), **self._buffers()},
            self._scratch() | {"heard": Buffer(UINT16, self.wiring.nodes, "k: how many of each node's sources did")},
        )

    def __str__(self) -> str:
        return self._described(f"{self.wiring.nodes} Falandays nodes")

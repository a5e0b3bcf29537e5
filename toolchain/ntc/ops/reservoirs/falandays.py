"""The homeostatic network of Falandays, Yoshimi, Warren and Spivey, in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.formats import Format
from ntc.ops.fixed import loss_of
from ntc.ops.reservoirs.codes import CODES_MIN, Needs, choose_codes, rate_code
from ntc.ops.reservoirs.integer import shared_fields
from ntc.ops.reservoirs.integer_falandays import ACTIVATION, IntFalandays
from ntc.ops.reservoirs.model import INTRINSIC, SPIKES, SYNAPTIC, THRESHOLDS, WEIGHTS, Reservoir

USUAL_BITS = 16
LEAK_MIN = 1 / 16  # a node that leaks less is given the room of one that leaks this much


@dataclass(frozen=True, eq=False)
class Falandays(Reservoir):
    """a = (1 - leak) a + sensors + the weights of the k in-neighbours that spiked last tick.

    A node spikes if a >= 2 T, and a then loses 2 T. With e = a - T, each of those k weights loses synapse_rate e / k,
    and T = max(target, T + threshold_rate e). `thresholds` holds T.
    """

    leak: float
    input_weight: float
    target: float

    @property
    def identity(self) -> Mapping[str, Array]:
        return {**super().identity, "constants": np.array([self.leak, self.target])}

    def initial(self, batch: int) -> State:
        return super().initial(batch) | {ACTIVATION: np.zeros((batch, self.wiring.nodes))}

    def step(self, state: State, signals: Signals) -> State:
        weights, thresholds = state[WEIGHTS].copy(), state[THRESHOLDS]
        shape, (edges, nodes) = thresholds.shape, self.wiring.active(state[SPIKES])
        carried = weights.take(edges)
        recurrent = np.bincount(nodes, carried, thresholds.size).reshape(shape)
        activation = (1 - self.leak) * state[ACTIVATION] + self._sensed(signals[self.source]) + recurrent
        spikes = (activation >= 2 * thresholds).astype(np.float64)
        activation -= 2 * thresholds * spikes
        error = activation - thresholds

        heard = np.bincount(nodes, minlength=thresholds.size).take(nodes)
        weights.put(edges, carried - (error * (self.synapse_rate * (state[SYNAPTIC] != 0))).take(nodes) / heard)
        thresholds = np.maximum(thresholds + error * (self.threshold_rate * (state[INTRINSIC] != 0)), self.target)
        after = {WEIGHTS: weights, THRESHOLDS: thresholds, ACTIVATION: activation, SPIKES: spikes}
        return state | after | {OUT: self._emitted(spikes)}

    def lower(self, formats: Mapping[str, Format]) -> IntFalandays:
        source = formats[self.source]
        peak = max(source.peak, 1) * float(source.step)
        drive, weight = peak * float(self.sensor_matrix.sum(axis=1).max()), float(abs(self.weights).max(initial=0))
        recurrent = float(np.bincount(self.wiring.targets, abs(self.weights), 1).max())
        rates = {"synapse_rate": self.synapse_rate, "threshold_rate": self.threshold_rate, "leak": self.leak}
        steps = {key: rate * self.target for key, rate in rates.items()}
        # The active edges share the change, and each must get a whole code even when all of a node's are active.
        steps["synapse_rate"] /= max(self.wiring.in_degree / CODES_MIN, 1)
        steps |= {"input_weight": self.input_weight * peak, "target": self.target}
        # The weights move to cancel the drive, so they need room for it too.
        likely = Needs(4 * (drive + recurrent) / max(self.leak, LEAK_MIN) + 8 * self.target, 2 * max(weight, drive))
        codes = choose_codes(self, Needs(max(drive, self.target), weight), likely, steps, USUAL_BITS)
        rate_code(self.name, "leak", self.leak)
        shares = [self.synapse_rate / heard for heard in range(1, self.wiring.in_degree + 1)]
        return IntFalandays(
            **shared_fields(self, source, codes, self.input_weight),
            loss=int(loss_of(np.array(1 - self.leak))),
            target=int(codes.of(self.target)),
            synapse_gains=np.array([0, *(rate_code(self.name, "synapse_rate", share) for share in shares)]),
            threshold_gain=rate_code(self.name, "threshold_rate", self.threshold_rate),
        )

    def __str__(self) -> str:
        rates = f"leak {self.leak:g}, synapse rate {self.synapse_rate:g} and threshold rate {self.threshold_rate:g}"
        return self._described(f"{self.wiring.nodes} Falandays nodes of {rates}")

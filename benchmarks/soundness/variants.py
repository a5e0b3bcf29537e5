"""Envelopes other than ntc's own: one that keeps its history, the baseline, and one that is unsound on purpose."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ntc.certificates.network import Network
from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Deviation, Trial
from ntc.ops.neurons.arithmetic import IntegerArithmetic, ReferenceArithmetic, magnitudes
from ntc.ops.neurons.envelope import Error, SignedEnvelope
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.proof import NeuronsProver


class Recorded(SignedEnvelope):
    def __init__(self, layer: Neurons, reference: ReferenceArithmetic, integer: IntegerArithmetic, batch: int) -> None:
        super().__init__(layer, reference, integer, batch)
        self.membranes: list[Deviation] = []
        self.doubts: list[Array] = []  # [samples, n] for each step: whether a test failed

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        trials = super().step(signals)
        self.membranes.append(self.membrane)
        self.doubts.append(np.any([~(trial.load < 1) for trial in trials], axis=0))
        return trials


class Absolute(SignedEnvelope):
    """The study's envelope, as reconstructed from its summary: every term in magnitude, synapse by synapse."""

    def add(self, error: Error, term: Floats) -> Error:
        return error._replace(radius=error.radius + abs(term))

    def current_error(self, signals: Mapping[str, Deviation], drift: Floats) -> Error:
        radius = self.integer.roundings.current
        for change, weights in zip(magnitudes(self.d_synapses), self.integer.weights, strict=True):
            value, *errors = signals[change.source][:3]
            radius = radius + change.current(abs(value))
            radius = sum((weights.current(abs(error)) for error in errors if error is not None), radius)
        return Error(0 * radius, radius, drift, 0 * radius, None)


class WithoutFanIn(SignedEnvelope):
    def fan_in(self, signals: Mapping[str, Deviation]) -> Floats:
        return np.zeros_like(self.output.value)


class VariantProver(NeuronsProver):
    def __init__(self, original: NeuronsProver, kind: type[SignedEnvelope]) -> None:
        vars(self).update(vars(original))
        self._kind = kind

    def envelope(self, batch: int) -> SignedEnvelope:
        self.latest = self._kind(self.layer, self.reference, self.integer, batch)
        return self.latest


def with_envelope(network: Network, kind: type[SignedEnvelope]) -> Network:
    provers = {
        name: VariantProver(p, kind) if isinstance(p, NeuronsProver) else p for name, p in network.provers.items()
    }
    return replace(network, provers=provers)

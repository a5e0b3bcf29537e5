"""Envelopes other than ntc's own: one that keeps its history, the baseline, and one that is unsound on purpose."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ntc.certificates.network import Network
from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Deviation, Trial
from ntc.ops.cells.proof.envelope import Followed, SignedEnvelope
from ntc.ops.cells.proof.integer import IntegerSide
from ntc.ops.cells.proof.prover import CellsProver
from ntc.ops.cells.proof.reference import Current, Reference
from ntc.ops.cells.proof.spread import Spread


class Recorded(SignedEnvelope):
    def __init__(self, reference: Reference, integer: IntegerSide, batch: int) -> None:
        super().__init__(reference, integer, batch)
        self.history: dict[str, list[Deviation]] = {name: [] for name in self.variables}
        self.doubts: list[Array] = []  # [samples, n] for each step: whether a test failed

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        trials = super().step(signals)
        for name, followed in self.variables.items():
            self.history[name].append(followed.deviation)
        self.doubts.append(np.any([~(trial.load < 1) for trial in trials], axis=0))
        return trials


class Absolute(SignedEnvelope):
    """The study's envelope, as reconstructed from its summary: every term in magnitude, synapse by synapse."""

    def add(self, followed: Followed, error: Floats) -> Followed:
        return followed._replace(radius=followed.radius + Spread(abs(error)))

    def current(self, index: int, source: Deviation, own: Current) -> Followed:
        radius = abs(self.weight_changes[index]).current(abs(source.value))
        errors = (error for error in (source.shift, source.radius) if error is not None)
        radius = sum((self.integer.magnitudes[index].current(abs(error)) for error in errors), radius)
        return Followed(own.centre, radius=Spread(radius), drift=super().current(index, source, own).drift)


class WithoutFanIn(SignedEnvelope):
    def fan_in(self, index: int, source: Deviation) -> Floats:
        return np.zeros_like(self.output.value)


class VariantProver(CellsProver):
    def __init__(self, original: CellsProver, kind: type[SignedEnvelope]) -> None:
        vars(self).update(vars(original))
        self._kind = kind

    def envelope(self, batch: int) -> SignedEnvelope:
        self.latest = self._kind(self.reference, self.integer, batch)
        return self.latest


def with_envelope(network: Network, kind: type[SignedEnvelope]) -> Network:
    provers = {name: VariantProver(p, kind) if isinstance(p, CellsProver) else p for name, p in network.provers.items()}
    return replace(network, provers=provers)

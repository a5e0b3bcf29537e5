"""Both certificates for a batch of samples."""

from dataclasses import dataclass

import numpy as np

from ntc.certify.classes import UNKNOWN, certain_classes
from ntc.certify.network import Network
from ntc.certify.spikes import SpikeVerdict, certify_spikes
from ntc.ir.arrays import Array


@dataclass(frozen=True)
class Verdict:
    """All of it is known before the integer model runs."""

    spikes: SpikeVerdict
    reference_class: int | None  # that every run of the reference gives
    class_certified: bool  # whether the integer model gives it too


def certify_batch(network: Network, inputs: Array) -> list[Verdict]:
    spikes = certify_spikes(network, inputs)
    reference = np.array([verdict.float_class for verdict in spikes])
    # The same output spikes give the same class, so only the other samples need three-valued runs.
    certified = np.array([verdict.certified for verdict in spikes]) & network.graph[network.graph.output].spiking
    if not certified.all():
        reference[~certified] = certain_classes(network, "reference", inputs[~certified])
    if (rest := ~certified & (reference != UNKNOWN)).any():
        certified[rest] = certain_classes(network, "integer", inputs[rest]) == reference[rest]
    return [
        Verdict(verdict, None if winner == UNKNOWN else int(winner), bool(kept))
        for verdict, winner, kept in zip(spikes, reference, certified, strict=True)
    ]

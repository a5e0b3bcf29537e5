"""Both certificates for each sample, with the hypotheses that concern the whole model."""

from dataclasses import dataclass

import numpy as np

from ntc.certificates.classes import certain_classes
from ntc.certificates.network import Advance, Network, unwatched
from ntc.certificates.spikes import Decline, SpikeVerdict, certify_spikes
from ntc.certificates.totals import UNKNOWN
from ntc.data import Data, classes_of
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph
from ntc.ir.proof import Cause
from ntc.verify.recording import match_recording

CONTRADICTED = "the framework's recording"
PASSES = 3  # over each sample, for the progress bar: the envelope, and the first three-valued run of each side


@dataclass(frozen=True)
class Verdict:
    """All of it is known before the integer model runs."""

    spikes: SpikeVerdict
    reference_class: int | None = None  # that every run of the reference gives
    class_certified: bool = False  # whether the integer model gives it too

    @staticmethod
    def declined(reason: str, term: str, layer: str | None = None) -> "Verdict":
        return Verdict(SpikeVerdict(0.0, Decline(Cause(reason, term), layer)))


def certify_batch(network: Network, inputs: Array, advance: Advance = unwatched) -> list[Verdict]:
    spikes = certify_spikes(network, inputs, advance)
    if network.graph.class_rule.regression:
        advance((PASSES - 1) * len(inputs) * inputs.shape[1])
        return [Verdict(verdict) for verdict in spikes]
    reference = np.array([verdict.float_class for verdict in spikes])
    certified = np.array([verdict.keeps_class for verdict in spikes])  # only the others need three-valued runs
    if (unsettled := ~certified).any():
        reference[unsettled] = certain_classes(network, "reference", inputs[unsettled], advance)
    if (rest := ~certified & (reference != UNKNOWN)).any():
        certified[rest] = certain_classes(network, "integer", inputs[rest], advance) == reference[rest]
    advance(int((~unsettled).sum() + (~rest).sum()) * inputs.shape[1])
    return [
        Verdict(verdict, None if winner == UNKNOWN else int(winner), bool(kept))
        for verdict, winner, kept in zip(spikes, reference, certified, strict=True)
    ]


def certify_samples(network: Network, data: Data, advance: Advance = unwatched) -> list[Verdict]:
    if network.unsupported:
        name = network.unsupported[0]
        reason = f"layer {name!r} has no proof: {network.graph[name].why_unproved}"
        return [Verdict.declined(reason, "unsupported operator", name)] * len(data)
    verdicts = np.empty(len(data), object)
    for positions, alike in data.by_length():
        for start in range(0, len(alike), network.batch):
            batch = alike[start : start + network.batch]
            match = match_recording(network.graph, batch) if batch.recordings else None
            if match and match.difference:
                sample = positions[start + match.difference.sample]
                reason = f"the float model is not the framework's, by sample {sample}; `ntc check` shows where"
                return [Verdict.declined(reason, CONTRADICTED)] * len(data)
            found = certify_batch(network, batch.inputs, advance)
            for row in match.rounded if match else ():
                found[row] = _against_recording(found[row], network.graph, batch[row : row + 1])
            verdicts[positions[start : start + network.batch]] = found
    return list(verdicts)


def work(data: Data) -> int:
    """What `certify_samples` reports in all."""
    return PASSES * int(data.steps.sum())


def _against_recording(verdict: Verdict, graph: Graph, sample: Data) -> Verdict:
    """The recording differs from the float run, so any claim that rules that out rests on a wrong reference."""
    expected = sample.output_of(graph.output)
    recorded_class = None if expected is None else int(classes_of(graph.class_rule.scores(expected))[0])
    wrong_class = None not in (recorded_class, verdict.reference_class) and recorded_class != verdict.reference_class
    if verdict.spikes.certified or wrong_class:
        return Verdict.declined("the framework rounded this sample more coarsely than `--reference` allows", "rounding")
    return verdict

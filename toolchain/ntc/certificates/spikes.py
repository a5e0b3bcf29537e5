"""The spike certificate: runs every layer's envelope along the float run. It never steps the integer model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ntc.certificates.network import Advance, Network, unwatched
from ntc.certificates.totals import Totals
from ntc.data import classes_of
from ntc.ir.arrays import EXTERNAL, Array
from ntc.ir.class_rule import Tally
from ntc.ir.proof import Ball, Cause, Deviation, Trial

R_CERT_MAX = 1e9  # stands for infinity, which JSON lacks


@dataclass(frozen=True)
class Decline:
    """The first test that a sample fails. A cause that concerns the whole sample has no place."""

    cause: Cause
    layer: str | None = None
    step: int | None = None
    neuron: int | None = None

    def __str__(self) -> str:
        cause = self.cause
        place = "" if self.step is None else f"step {self.step}, layer {self.layer!r}, neuron {self.neuron}: "
        if cause.margin is None:
            return place + cause.reason
        return f"{place}{cause.reason}: margin {cause.margin:.3g}, error bound {cause.bound:.3g}, mostly {cause.term}"


@dataclass(frozen=True)
class SpikeVerdict:
    r_cert: float  # the least margin over error bound; 0 if a hypothesis fails
    declined: Decline | None
    float_class: int | None = None  # that the float run gives
    output_error: float | None = None  # a bound on |integer - reference| at every step, if certified
    keeps_class: bool = False  # whether the bounds leave both other runs no class but `float_class`

    @property
    def certified(self) -> bool:
        return self.declined is None


def follow(network: Network, inputs: Array) -> Iterator[tuple[int, str, list[Trial], Deviation]]:
    """For inputs [batch, steps, n], yields each step and layer with its trials and its output."""
    envelopes = {name: prover.envelope(len(inputs)) for name, prover in network.provers.items()}
    signals = {name: envelope.output for name, envelope in envelopes.items()}
    for step in range(inputs.shape[1]):
        signals[EXTERNAL] = Deviation(inputs[:, step])
        for name, envelope in envelopes.items():
            trials = envelope.step(signals)
            signals[name] = envelope.output
            yield step, name, trials, envelope.output


@np.errstate(all="ignore")  # a bound may grow without limit; neither inf nor nan passes a test
def certify_spikes(network: Network, inputs: Array, advance: Advance = unwatched) -> list[SpikeVerdict]:
    """For one batch of samples."""
    peak, errors = np.zeros((2, len(inputs)))
    declines: dict[int, Decline] = {}
    passing = np.ones(len(inputs), bool)
    tally = Tally(network.graph.class_rule, len(inputs), network.graph[network.graph.output].size)
    reference, integer = Totals(network, "reference", len(inputs)), Totals(network, "integer", len(inputs))
    for step, name, trials, output in follow(network, inputs):
        for trial in trials:
            np.maximum(peak, trial.load.max(axis=1), out=peak)
            for row in (passing > (peak < 1)).nonzero()[0].tolist():
                neuron = int(trial.load[row].argmax())
                declines[row], passing[row] = Decline(trial.cause(row, neuron), name, step, neuron), False
        if name == network.graph.output:
            advance(len(inputs))
            tally.add(slice(None), step, output.value)
            reference.add(Ball(output.value, output.drift))
            integer.add(Ball(output.value if output.shift is None else output.value + output.shift, output.radius))
            parts = [abs(part) for part in output[1:] if part is not None]
            errors = np.maximum(errors, sum(parts[1:], parts[0]).max(axis=1)) if parts else errors
    ratios = np.nan_to_num(1 / np.maximum(peak, 1 / R_CERT_MAX))
    bounded = passing & np.isfinite(errors)
    winners = classes_of(tally.scores)
    kept = passing & (reference.winners() == winners) & (integer.winners() == winners)
    return [
        SpikeVerdict(ratio, declines.get(row), winner, float(errors[row]) if bounded[row] else None, bool(kept[row]))
        for row, (ratio, winner) in enumerate(zip(ratios.tolist(), winners.tolist(), strict=True))
    ]

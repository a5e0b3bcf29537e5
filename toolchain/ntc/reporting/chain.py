"""The verdict on each link of the chain of trust, from the facts of `check`, `certify` and `hil`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ntc.verify.gate import NAME as QUANTISATION

Facts = Mapping[str, Any]
Outcome = Literal["passed", "failed", "not checked", "certified"]
OUTCOMES: dict[bool | None, Outcome] = {True: "passed", False: "failed", None: "not checked"}


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Outcome
    detail: str


def chain(checked: Facts, certified: Facts, refuted: bool, board: Facts) -> list[Verdict]:
    """The board's samples are among those of `check`, so a link that both name needs no second row unless it fails."""
    known = {link["name"] for link in checked["links"]}
    links = [*checked["links"], *(link for link in board["links"] if link["name"] not in known or link["ok"] is False)]
    framework, gate, *others = (Verdict(link["name"], OUTCOMES[link["ok"]], link["detail"]) for link in links)
    if refuted and framework.outcome != "failed":  # a contradicted recording is the first link's failure
        return [framework, Verdict(QUANTISATION, "failed", "a certificate's premise or claim is refuted"), *others]
    return [framework, _quantisation(gate, checked, certified), *others]


def headline(verdicts: Sequence[Verdict], partial: bool) -> str:
    failed = [verdict.name for verdict in verdicts if verdict.outcome == "failed"]
    if failed:
        return f"FAILED: {', '.join(failed)}"
    unchecked = sum(verdict.outcome == "not checked" for verdict in verdicts)
    where = " on the part of the data that was run" * partial
    return f"No link failed{where}" + f", but {unchecked} could not be checked" * bool(unchecked)


def _quantisation(gate: Verdict, checked: Facts, certified: Facts) -> Verdict:
    """The gate's verdict, with what was measured and proved on the samples that the report ran."""
    samples = certified["samples"]
    if not samples:
        if certified["identical_on_all_inputs"]:
            return Verdict(QUANTISATION, "certified", "the same spikes on every input in range, until a flag is set")
        return gate
    if gate.outcome != "passed":
        return gate
    spiking, parts = checked["all_layers_identical_share"] is not None, [gate.detail]
    if spiking:
        parts.append(f"identical spikes in all layers on {checked['all_layers_identical_share']:.1%} of samples")
    if not checked["spiking_output"]:
        parts.append(f"the output within {checked['max_output_error']:.3g} of {checked['reference']}'s")
    keys = {"spikes_certified": "spikes certified", "class_certified": "the class"}
    counts = {words: sum(each[key] for each in samples) for key, words in keys.items() if samples[0][key] is not None}
    if spiking and any(counts.values()):
        parts.append(" and ".join(f"{words} on {count:,}" for words, count in counts.items()) + f" of {len(samples):,}")
    whole = spiking and set(counts.values()) == {len(samples)}
    return Verdict(QUANTISATION, "certified" if whole else "passed", "; ".join(parts))

"""Words and JSON for certificates. What was proved beforehand is kept apart from what a run showed."""

import dataclasses
import math
from collections import Counter, defaultdict
from typing import Any

from scipy.special import betaincinv

from ntc.certificates.network import Network
from ntc.certificates.samples import Verdict
from ntc.ir.proof import Saturation
from ntc.verify.outcomes import Outcomes

Lines = list[tuple[str, str]]

DECLINES_SHOWN = 5
CONFIDENCE = 0.95


def all_input_facts(network: Network, saturations: list[Saturation]) -> dict[str, Any]:
    return {
        "overflow_free": False if saturations else None if network.unsupported else True,
        "can_saturate": [dataclasses.asdict(saturation) for saturation in saturations],
        "identical_on_all_inputs": network.exact,
        "unsupported": network.unsupported,
        "why_unsupported": {name: network.graph[name].why_unproved for name in network.unsupported},
    }


def all_input_lines(network: Network, saturations: list[Saturation], reference: str) -> Lines:
    unproved = defaultdict[str, list[str]](list)
    for name in network.unsupported:
        unproved[network.graph[name].why_unproved].append(repr(name))
    lines = [("declined", f"no proof for {', '.join(names)}: {why}") for why, names in unproved.items()]
    if not (saturations or network.unsupported):
        lines.append(
            ("all inputs", "proved: nothing overflows or saturates, in any number of steps on inputs in range")
        )
    for s in saturations:
        key = "max_spikes" if s.variable == "spikes" else "span"
        when = f"not in the first {s.safe_steps:,} steps" if s.safe_steps else "no step is proved safe"
        lines.append(("can saturate", f"layer {s.layer!r}, {s.variable}, at its `{key}` of {s.limit:g}; {when}"))
    if network.exact:
        until = ", until a flag is set" if saturations else ""
        lines.append(("all inputs", f"proved: the spikes are those of {reference} on every input in range{until}"))
    return lines


def sample_facts(verdict: Verdict) -> dict[str, Any]:
    declined = None
    if decline := verdict.spikes.declined:
        cause = {k: None if _unbounded(v) else v for k, v in dataclasses.asdict(decline.cause).items()}
        declined = {"layer": decline.layer, "step": decline.step, "neuron": decline.neuron, **cause}
    return {
        "r_cert": verdict.spikes.r_cert,
        "spikes_certified": verdict.spikes.certified,
        "class_certified": verdict.class_certified,
        "class": verdict.reference_class,
        "output_error_bound": verdict.spikes.output_error,
        "declined": declined,
    }


def _unbounded(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def observed_facts(verdicts: list[Verdict], seen: Outcomes) -> list[dict[str, bool]]:
    """`class_confirmed` needs the integer run: it gave the class that every run of the reference gives."""
    return [
        {
            "identical_spikes": bool(seen.identical[row]),
            "same_class": bool(seen.same_class[row]),
            "class_confirmed": bool(seen.integer_class[row] == verdict.reference_class),
            "flagged": bool(seen.flagged[row]),
        }
        for row, verdict in enumerate(verdicts)
    ]


def certificate_lines(network: Network, verdicts: list[Verdict]) -> Lines:
    spikes = [verdict.spikes for verdict in verdicts]
    lines = [("certified spikes", _share(sum(verdict.certified for verdict in spikes), len(verdicts)))]
    if not network.graph.class_rule.regression:
        lines.append(("certified class", _share(sum(verdict.class_certified for verdict in verdicts), len(verdicts))))
    errors = [verdict.output_error for verdict in spikes if verdict.output_error is not None]
    if errors and not network.graph[network.graph.output].spiking:
        lines.append(("output error", f"proved at most {max(errors):.3g}, where the spikes are certified"))

    declines = {index: verdict.declined for index, verdict in enumerate(spikes) if verdict.declined}
    if network.unsupported:  # the lines on all inputs say why
        return lines
    if len(declines) == len(verdicts) and len({str(decline) for decline in declines.values()}) == 1:
        return [*lines, ("declined", f"every sample: {declines[0]}")]
    lines += [("declined", f"sample {index}: {declines[index]}") for index in list(declines)[:DECLINES_SHOWN]]
    if len(declines) > DECLINES_SHOWN:
        terms = Counter(decline.cause.term for decline in declines.values()).most_common()
        lines.append(("all declines", "; ".join(f"{count:,} for {term}" for term, count in terms)))
    return lines


def _share(count: int, total: int) -> str:
    """With the one-sided Clopper-Pearson bound, which is a statistic and no certificate."""
    text = f"{count:,} of {total:,} samples ({count / total:.1%}), before any integer run"
    if count < 2:
        return text
    least = betaincinv(count, total - count + 1, 1 - CONFIDENCE)
    return f"{text}; at {CONFIDENCE:.0%} confidence, {least:.1%} or more of samples drawn alike"

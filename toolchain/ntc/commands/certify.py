import statistics
from pathlib import Path
from typing import Any

from ntc.certificates import summary
from ntc.certificates.network import Network
from ntc.certificates.samples import CONTRADICTED, certify_samples, work
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.snapping import check_outputs, write_snapped
from ntc.data import Data
from ntc.errors import NtcError, require_at_least, suggest
from ntc.frontend.load import Model, load
from ntc.ir.proof import UNIT_ROUNDOFF
from ntc.progress import progress
from ntc.verify.outcomes import observe

OBSERVED = ("identical_spikes", "same_class", "class_confirmed", "flagged")
RECORDING = {
    True: "the float model reproduces its recording",
    False: "FAILED: the float model does not reproduce its recording",
    None: "no recording was compared, so what follows is about the float model as net.yaml states it",
}


def certify(
    net: PathName,
    *,
    data: PathName | None = None,
    reference: str = "float32",
    samples: int | None = None,
    snapped: PathName | None = None,
) -> Result:
    """Prove what holds for all inputs, and for each sample that its spikes or its class are kept, or decline."""
    if reference not in UNIT_ROUNDOFF:
        raise NtcError(f"--reference is {reference!r}; {suggest(reference, UNIT_ROUNDOFF)}")
    require_at_least(1, samples=samples)
    if snapped is not None:
        check_outputs(Path(snapped))
    model = load(Path(net), optional_path(data))
    chosen = model.samples(optional_path(data))
    return certify_model(model, None if chosen is None else chosen[:samples], reference, snapped)


def certify_model(
    model: Model, chosen: Data | None, reference: str = "float32", snapped: PathName | None = None
) -> Result:
    network = Network.of(model.graph, model.program, reference)
    saturations = network.saturations()
    model_hash = model.program.hash_text

    written = None if snapped is None else write_snapped(model, Path(snapped))
    each = _without_data() if chosen is None else _each_sample(model, network, chosen)
    facts = {
        "hash": model_hash,
        "reference": reference,
        **summary.all_input_facts(network, saturations),
        **each.facts,
        "snapped": written and written.facts,
    }
    lines = [
        ("model", f"{model.graph.name}, hash {model_hash}, against {reference} in any order of summation"),
        *summary.all_input_lines(network, saturations, reference),
        *each.lines,
        *(written.lines if written else []),
    ]
    return Result(each.ok, facts, lines)


def _without_data() -> Result:
    facts = dict.fromkeys(("recording_matched", "spikes_certified_share", "class_certified_share", "observed"))
    return Result(True, {**facts, "samples": []}, [("samples", "none; give --data to certify spikes and classes")])


def _each_sample(model: Model, network: Network, data: Data) -> Result:
    with progress("certifying", work(data)) as advance:
        verdicts = certify_samples(network, data, advance)
    seen = []
    with progress("running", len(data)) as advance:
        for start in range(0, len(data), network.batch):
            outcomes = observe(model.graph, model.program, data[start : start + network.batch])
            seen += summary.observed_facts(verdicts[start : start + network.batch], outcomes)
            advance(len(outcomes.flagged))

    samples = [{**summary.sample_facts(v), "observed": run} for v, run in zip(verdicts, seen, strict=True)]
    shares = {key: statistics.fmean(run[key] for run in seen) for key in OBSERVED}
    first = verdicts[0].spikes.declined
    contradicted = first is not None and first.cause.term == CONTRADICTED
    matched = not contradicted if data.recordings and not network.unsupported else None
    facts = {
        "recording_matched": matched,
        "spikes_certified_share": statistics.fmean(verdict.spikes.certified for verdict in verdicts),
        "class_certified_share": statistics.fmean(verdict.class_certified for verdict in verdicts),
        "observed": {f"{key}_share": share for key, share in shares.items()},
        "samples": samples,
    }
    classes = "" if model.graph.class_rule.regression else f"the same class on {shares['same_class']:.1%}, "
    observed = (
        f"after running, against the float model: identical spikes on {shares['identical_spikes']:.1%}, "
        f"{classes}a flag on {shares['flagged']:.1%}"
    )
    lines = [("framework", RECORDING[matched]), *summary.certificate_lines(network, verdicts), ("observed", observed)]
    refuted = [index for index, sample in enumerate(samples) if _refuted(sample)]
    lines += [("FAILED", f"sample {index}: the run refutes its certificate, a fault in ntc") for index in refuted[:1]]
    return Result(not refuted and not contradicted, facts if classes else _without_classes(facts), lines)


def _without_classes(facts: Any) -> Any:
    """A regression has none, so each fact about them is null."""
    if isinstance(facts, dict):
        return {key: None if "class" in key else _without_classes(value) for key, value in facts.items()}
    return [_without_classes(each) for each in facts] if isinstance(facts, list) else facts


def _refuted(sample: dict[str, Any]) -> bool:
    run = sample["observed"]
    spikes = sample["spikes_certified"] and (run["flagged"] or not run["identical_spikes"])
    return bool(spikes or (sample["class_certified"] and not (run["same_class"] and run["class_confirmed"])))

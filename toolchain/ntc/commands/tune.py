import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ntc.certificates.network import Network
from ntc.certificates.samples import certify_samples, work
from ntc.commands.gates import agreement_link
from ntc.commands.hil import run_on_port
from ntc.commands.ports import set_up
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.sample_runner import SampleRunner
from ntc.data import Data
from ntc.errors import NtcError, require_at_least, suggest
from ntc.files import check_writable, write_stamped
from ntc.frontend.load import Model, load
from ntc.frontend.yaml_precision import with_precision
from ntc.frontend.yaml_writer import settings_yaml
from ntc.progress import progress
from ntc.verify.precision import Search, Widths, kept_share, most_trials, weight_counts, with_input_width
from ntc.verify.recording import require_recording

KEEPS = ("spikes", "class")
DEFAULT_SHARE = 0.98
PORT = "sim://cortex-m4"
TIMED_SAMPLES = 5


@dataclass(frozen=True)
class Cost:
    """On the Cortex-M4."""

    flash_bytes: int
    cycles: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.flash_bytes:,} B of flash, {self.cycles['max']:,} {self.cycles['source']} cycles a step at most"


def tune(
    net: PathName,
    *,
    keep: str,
    data: PathName | None = None,
    share: float | None = None,
    max_flash: int | None = None,
    max_cycles: int | None = None,
    output: PathName = "tuned.yaml",
) -> Result:
    """Choose the cheapest weight widths on one half of the samples, and report how they do on the other."""
    net, output, share = Path(net), Path(output), DEFAULT_SHARE if share is None else share
    _check_options(keep, share)
    require_at_least(1, max_flash=max_flash, max_cycles=max_cycles)
    check_writable(output, "tune")
    model = load(net, optional_path(data))
    tuning, held_out = _halves(net, model, model.samples(optional_path(data)), keep)

    def text(widths: Widths, folder: Path) -> bytes:
        keys = with_precision(net, model, with_input_width(model.graph, widths), folder)
        if keep == "class" and share < model.require.same_class:  # the user has accepted that loss
            keys["require"] = model.require.model_dump(exclude_unset=True) | {"same_class": share}
        return settings_yaml(keys, "tune")

    too_dear: list[tuple[Widths, Cost]] = []

    def may_fit(widths: Widths) -> bool:
        return not any(all(widths[name] >= bits for name, bits in dear.items()) for dear, _ in too_dear)

    with tempfile.TemporaryDirectory() as scratch, progress("tuning", most_trials(model.graph)) as advance:
        trial, timed = Path(scratch, "net.yaml"), Path(scratch, "timed.npz")
        np.savez(timed, inputs=tuning.inputs[:TIMED_SAMPLES], lengths=tuning.steps[:TIMED_SAMPLES])
        search = Search(model.graph, tuning, keep, advance)
        for widths in search.keeping(share, may_fit):
            trial.write_bytes(text(widths, trial.parent))
            cost = _cost(trial, timed)
            if cost.flash_bytes <= (max_flash or np.inf) and cost.cycles["max"] <= (max_cycles or np.inf):
                break
            too_dear.append((widths, cost))
        else:
            return _nothing_found(keep, share, search.best_share, too_dear)
        tuned = load(trial)
        trial.write_bytes(settings_yaml(with_precision(net, model, {}, trial.parent), "tune"))
        before = _cost_if_it_compiles(trial, timed)
    write_stamped(output, text(widths, output.parent), "tune")

    report = _held_out(tuned, held_out, keep)
    agreement = agreement_link(tuned, tuned.samples(optional_path(data)))
    facts = {
        "net": str(output),
        "keep": keep,
        "share": share,
        "weights": widths,
        **vars(cost),
        "before": before and vars(before),
        "tuning": {"samples": len(tuning), "kept_share": search.share(widths)},
        "held_out": report,
    }
    short = f", which is below the {share:.1%} asked for" if report["kept_share"] < share else ""
    lines = [
        ("weights", _describe(widths)),
        ("cost", str(cost)),
        (
            "before",
            f"{before}; flash changes by {cost.flash_bytes / before.flash_bytes - 1:+.1%}"
            if before
            else "it did not compile",
        ),
        ("chosen on", f"{len(tuning):,} samples: {search.share(widths):.1%} keep their {keep}"),
        ("held out", f"{len(held_out):,} samples: {report['kept_share']:.1%} keep their {keep}{short}"),
        ("certified", f"{report['certified_share']:.1%} of the held-out samples, against float32"),
        *([("but", f"`ntc compile` will refuse it: {agreement.detail}")] if agreement.ok is False else []),
        ("wrote", str(output)),
    ]
    return Result(True, facts, lines)


def _check_options(keep: str, share: float) -> None:
    if keep not in KEEPS:
        raise NtcError(f"--keep is {keep!r}; {suggest(keep, KEEPS)}")
    if not 0 < share <= 1:
        raise NtcError(f"--share is {share:g}; give a share above 0 and at most 1, such as {DEFAULT_SHARE}")


def _halves(net: Path, model: Model, samples: Data | None, keep: str) -> tuple[Data, Data]:
    """Shuffled, as data is often sorted by class; the same way every time."""
    if not weight_counts(model.graph):
        raise NtcError(f"{net}: no layer has weights whose width can be chosen, so there is nothing to tune")
    spiking = any(layer.spiking for layer in model.graph.layers)
    if model.graph.class_rule.regression and (keep == "class" or not spiking):
        remedy = "use --keep spikes" if spiking else "set `precision` yourself, and let `ntc check` judge the error"
        raise NtcError(f"{net}: a regression has no class to keep; {remedy}")
    if keep == "spikes" and not spiking:
        raise NtcError(f"{net}: no layer emits spikes; use --keep class")
    if samples is None or len(samples) < 2:
        raise NtcError(f"{net}: tuning needs at least 2 samples, to choose on and to hold out; give them with --data")
    require_recording(model.graph, samples)
    tuning, held_out = np.array_split(np.random.default_rng(0).permutation(len(samples)), 2)
    return samples[tuning], samples[held_out]


def _cost(net: Path, data: Path) -> Cost:
    setup = set_up(net, data, PORT, upload=False)
    samples = setup.subject.samples
    run = run_on_port(setup, PORT, SampleRunner.of(setup.subject.model, samples, None, None, None), samples)
    return Cost(run["flash_bytes"], run["cycles"])


def _cost_if_it_compiles(net: Path, data: Path) -> Cost | None:
    """The widths that the user began with may be too narrow, or too wide for the board."""
    try:
        return _cost(net, data)
    except NtcError:
        return None


def _held_out(tuned: Model, samples: Data, keep: str) -> dict[str, float]:
    with progress("certifying", work(samples)) as advance:
        verdicts = certify_samples(Network.of(tuned.graph, tuned.program), samples, advance)
    certified = (verdict.spikes.certified if keep == "spikes" else verdict.class_certified for verdict in verdicts)
    return {
        "samples": len(samples),
        "kept_share": kept_share(tuned.graph, tuned.program, samples, keep),
        "certified_share": statistics.fmean(certified),
    }


def _nothing_found(keep: str, share: float, best: float, too_dear: list[tuple[Widths, Cost]]) -> Result:
    goal = f"keep the {keep} of {share:.1%} of the samples"
    lines = [("FAILED", f"no widths {goal}; the best keep {best:.1%}. Lower --share")]
    if too_dear:
        lines = [("FAILED", f"no widths within the budget {goal}. Raise the budget, or lower --share")]
        lines += [("over budget", f"{_describe(widths)}: {cost}") for widths, cost in too_dear]
    over = [{"weights": widths, **vars(cost)} for widths, cost in too_dear]
    facts = {"net": None, "keep": keep, "share": share, "weights": None, "best_share": best, "over_budget": over}
    return Result(False, facts, lines)


def _describe(widths: Widths) -> str:
    return ", ".join(f"{bits} bits in layer {name!r}" for name, bits in widths.items())

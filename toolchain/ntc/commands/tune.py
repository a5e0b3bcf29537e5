import os
import statistics
import tempfile
from pathlib import Path

from ntc.board_files import load_board
from ntc.certificates.network import Network
from ntc.certificates.samples import certify_samples, work
from ntc.commands.gates import agreement_link
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.trials import Refusal, Trials, describe, has_cycles, width_facts
from ntc.data import Data
from ntc.errors import NtcError, require_at_least, suggest
from ntc.files import check_writable, write_stamped
from ntc.frontend.load import Model, load
from ntc.frontend.yaml_precision import with_precision
from ntc.frontend.yaml_writer import settings_yaml
from ntc.passes.rounding_data import halves, unseen
from ntc.passes.state_widths import StateWidths
from ntc.progress import progress
from ntc.verify.precision import (
    Search,
    Widths,
    by_layer,
    crossed,
    kept_share,
    most_trials,
    weight_counts,
    with_input_width,
)
from ntc.verify.recording import require_recording

KEEPS = ("spikes", "class")
DEFAULT_SHARE = 0.98
TIMED_SAMPLES = 5


def tune(
    net: PathName,
    *,
    keep: str = "class",
    data: PathName | None = None,
    share: float | None = None,
    board: PathName | None = None,
    max_flash: int | None = None,
    max_cycles: int | None = None,
    output: PathName = "tuned.yaml",
) -> Result:
    """Choose widths on one half of the samples, and report how they do on the other.

    They are the cheapest that keep `share`; or with a board or a budget and no share, those that fit and keep the most.
    """
    net, output = Path(net), Path(output)
    share = DEFAULT_SHARE if share is None and (board, max_flash, max_cycles) == (None,) * 3 else share
    _check_options(keep, share)
    require_at_least(1, max_flash=max_flash, max_cycles=max_cycles)
    named = None if board is None else load_board(os.fspath(board))
    if named and max_cycles and not has_cycles(named):
        raise NtcError(
            f"ntc cannot estimate the cycles of {named.name}'s {named.core}; "
            "leave out --max-cycles, and measure them with `ntc hil`"
        )
    check_writable(output, "tune")
    model = load(net, optional_path(data))
    samples = _checked_samples(net, model, model.samples(optional_path(data)), keep)
    first, second = halves(len(samples))
    tuning = samples[first]
    folds = crossed(model.graph, samples, first) if samples is model.data else [(model.graph, tuning)]

    def text(widths: Widths, folder: Path) -> bytes:
        """Without widths, the model as it was."""
        weights = with_input_width(model.graph, by_layer(widths, "weights")) if widths else {}
        keys = with_precision(net, model, weights, by_layer(widths, "state"), folder)
        if keep == "class" and share and share < model.require.same_class:  # the user has accepted that loss
            keys["require"] = model.require.model_dump(exclude_unset=True) | {"same_class": share}
        return settings_yaml(keys, "tune")

    most = most_trials(model.graph, 4 if named or max_flash else 8)
    with tempfile.TemporaryDirectory() as scratch, progress("tuning", most) as advance:
        trial = Path(scratch, "net.yaml")

        def write(widths: Widths) -> Path:
            trial.write_bytes(text(widths, trial.parent))
            return trial

        timed = Data(tuning.path, tuning.inputs, lengths=tuning.lengths)[:TIMED_SAMPLES]
        search = Search(folds, StateWidths(model.graph, model.data), keep, advance)
        trials = Trials(write, timed, named, max_flash, max_cycles)
        if not (widths := _chosen(search, trials, keep, share)):
            return _nothing_found(keep, share, search, trials.refused)
        chosen_share, cost, before = search.share(widths), trials.cost(widths), trials.cost_before()
        tuned = load(write(widths))
    write_stamped(output, text(widths, output.parent), "tune")

    fresh = second[unseen(tuned.graph, samples.inputs[second])]
    held_out = samples[fresh if len(fresh) else second]
    report = _held_out(tuned, held_out, keep)
    agreement = agreement_link(tuned, tuned.samples(optional_path(data)))
    facts = {
        "net": str(output),
        "keep": keep,
        "share": share,
        "board": named and named.name,
        **width_facts(widths),
        **vars(cost),
        "before": before and vars(before),
        "tuning": {"samples": len(tuning), "kept_share": chosen_share},
        "held_out": report,
        "meets_require": agreement.ok is not False,
    }
    short = f", which is below the {share:.1%} asked for" if share and report["kept_share"] < share else ""
    lines = [
        ("weights", describe(widths)),
        *([("fits", named.name)] if named else []),
        ("cost", str(cost)),
        (
            "before",
            f"{before}; flash changes by {cost.flash_bytes / before.flash_bytes - 1:+.1%}"
            if before
            else "it did not compile",
        ),
        ("chosen on", f"{len(tuning):,} samples: {chosen_share:.1%} keep their {keep}"),
        ("held out", f"{len(held_out):,} samples: {report['kept_share']:.1%} keep their {keep}{short}"),
        ("certified", f"{report['certified_share']:.1%} of the held-out samples, against float32"),
        *([("but", f"`ntc compile` will refuse it: {agreement.detail}")] if agreement.ok is False else []),
        ("wrote", str(output)),
    ]
    return Result(True, facts, lines)


def _check_options(keep: str, share: float | None) -> None:
    if keep not in KEEPS:
        raise NtcError(f"--keep is {keep!r}; {suggest(keep, KEEPS)}")
    if share is not None and not 0 < share <= 1:
        raise NtcError(f"--share is {share:g}; give a share above 0 and at most 1, such as {DEFAULT_SHARE}")


def _checked_samples(net: Path, model: Model, samples: Data | None, keep: str) -> Data:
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
    return samples


def _chosen(search: Search, trials: Trials, keep: str, share: float | None) -> Widths | None:
    """Only a board limits RAM, so without one the state stays as it is."""
    state = dict.fromkeys(search.stated_state, 32) if trials.board else search.stated_state
    if share is None:
        return search.fitting(32 if keep == "spikes" else 16, state, trials.lacking)

    def cheapest(state: Widths, narrowest: int) -> Widths | None:
        return next(filter(trials.fits, search.keeping(share, state, trials.may_fit, narrowest)), None)

    found = cheapest(state, 8)
    if not found and any("RAM" in each.lacking for each in trials.refused):
        if not (fitting := search.fitting(16, state, trials.lacking)):
            return None
        state = {width: fitting[width] for width in state}
        found = cheapest(state, 8)
    if not found and any(each.lacking != {"cycles"} for each in trials.refused):
        found = cheapest(state, 4)
    return found


def _held_out(tuned: Model, samples: Data, keep: str) -> dict[str, float]:
    with progress("certifying", work(samples)) as advance:
        verdicts = certify_samples(Network.of(tuned.graph, tuned.program), samples, advance)
    certified = (verdict.spikes.certified if keep == "spikes" else verdict.class_certified for verdict in verdicts)
    return {
        "samples": len(samples),
        "kept_share": kept_share(tuned.graph, tuned.program, samples, keep),
        "certified_share": statistics.fmean(certified),
    }


def _nothing_found(keep: str, share: float | None, search: Search, refused: list[Refusal]) -> Result:
    best = None if share is None else search.best_share
    if share is None:
        refused, failure = refused[-1:], "not even the narrowest widths fit. Use smaller layers, or more room"
    else:
        goal = f"keep the {keep} of {share:.1%} of the samples"
        failure = f"no widths {goal}; the best keep {best:.1%}. Lower --share"
        failure = f"no widths within the budget {goal}. Raise the budget, or lower --share" if refused else failure
    over = [each.facts() for each in refused]
    facts: dict[str, object] = {"net": None, "keep": keep, "share": share, "weights": None, "state": None}
    facts |= {"best_share": best, "over_budget": over}
    return Result(False, facts, [("FAILED", failure), *(("over budget", str(each)) for each in refused)])

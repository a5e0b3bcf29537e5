import dataclasses
from collections.abc import Collection
from pathlib import Path

import numpy as np

from ntc.build.folder import read_manifest
from ntc.commands.board_run import run_on_port
from ntc.commands.certify import certify_model
from ntc.commands.check import check_subject
from ntc.commands.detecting import against_events
from ntc.commands.gates import measure, model_links
from ntc.commands.ports import set_up
from ntc.commands.result import Lines, PathName, Result, optional_path
from ntc.commands.sample_runner import SampleRunner
from ntc.cost.bound import cycle_bound
from ntc.errors import require_at_least
from ntc.files import check_writable, write_stamped
from ntc.frontend.load import Model
from ntc.ir.protocols import spike_variable
from ntc.reporting.chain import chain, headline
from ntc.reporting.charts import margin_histogram, sweep_charts
from ntc.reporting.conventions import rules
from ntc.reporting.diagram import diagram
from ntc.reporting.hashes import hashes
from ntc.reporting.layers import layer_rows
from ntc.reporting.operations import OperationCounts
from ntc.reporting.page import render_page
from ntc.reporting.rasters import rasters
from ntc.reporting.scope import Scope
from ntc.reporting.survey import survey
from ntc.targets import DEFAULT_TARGET, load_target
from ntc.verify.selftest import selftest_file
from ntc_hil.virtual.machine import CORES

PROFILE_LABELS = ("by layer", "")  # of the lines of `hil` that the table of layers shows


def report(
    net: PathName,
    *,
    data: PathName | None = None,
    events: PathName | None = None,
    port: str | None = None,
    samples: int | None = None,
    output: PathName = "report.html",
) -> Result:
    """Check, certify and measure a model, and write the findings as one HTML page, whether or not a link fails."""
    require_at_least(1, samples=samples)
    net, output = Path(net), Path(output)
    check_writable(output, "report")
    port = port or _virtual_board(net)
    setup = set_up(net, optional_path(data), port, upload=False)
    subject, model = setup.subject, setup.subject.model
    scope = Scope.of(model, subject.samples, samples)
    scored = against_events(model, scope.given, optional_path(events))
    source = net / read_manifest(net).net if net.is_dir() else net
    selftest = selftest_file(subject.context)
    if net.is_dir():
        selftest = {name: (net / name).read_bytes() for name in selftest if (net / name).exists()}
    digests = hashes(source, model, scope.given, subject.library | selftest, setup.elf or subject.built_elf)

    # The board goes first, as it may not answer.
    board = run_on_port(setup, port, SampleRunner.of(model, scope.on_board), scope.on_board)
    agreement = None if scope.on_host is None else measure(model, scope.on_host)
    gates = model_links(model, scope.given, None if scope.partial else agreement)
    checked = check_subject(dataclasses.replace(subject, samples=scope.on_host), agreement, gates, scope.on_board)
    certified = certify_model(model, scope.on_host)
    bound = cycle_bound(subject.context, subject.library, compiler=subject.compiler)
    verdicts = chain(checked.facts, certified.facts, not certified.ok, board.facts)
    ok = all(verdict.outcome != "failed" for verdict in verdicts)
    summary = headline(verdicts, scope.partial)

    runner = SampleRunner.of(model, scope.shown)
    seen = survey(model, scope.shown, runner.play, runner.in_order)
    metrics = {name: counts.metrics(len(scope.shown)) for name, counts in seen.operations.items()}
    overall = OperationCounts.total(seen.operations.values()).metrics(len(scope.shown))
    ratios = np.array([sample["r_cert"] for sample in certified["samples"]])
    spiking = any(map(spike_variable, model.graph.layers))
    page = render_page(
        graph=model.graph,
        context=subject.context,
        edited=subject.edited,
        port=port,
        loaded_by_ntc=setup.elf is not None,
        scope=scope,
        ok=ok,
        headline=summary,
        verdicts=verdicts,
        diagram=diagram(model.graph),
        rules=model.conventions and rules(model.conventions),
        layers=layer_rows(model.graph, subject.context, seen),
        checked=checked.facts,
        agreement_lines=_details(checked),
        events=scored,
        event_charts=scored and sweep_charts(scored),
        seen=seen,
        spiking=spiking,
        rasters=rasters(model, scope.shown, runner.play, runner.in_order, seen.divergence or seen.largest_error),
        certified=certified.facts,
        certificate_lines=_certificate_lines(model, certified),
        margins=margin_histogram(ratios) if spiking and ratios.any() else None,
        metrics=metrics,
        overall=overall,
        board=board.facts,
        board_lines=_details(board, {*PROFILE_LABELS, *dict(checked.lines)}),
        bound=bound,
        hashes=digests,
    )
    write_stamped(output, page, "report")

    facts = {
        "file": str(output),
        "hash": checked["hash"],
        "links": [dataclasses.asdict(verdict) for verdict in verdicts],
        "scope": scope.facts(),
        "divergence": seen.divergence and dataclasses.asdict(seen.divergence),
        "neurobench": {**overall, "layers": metrics},
        "hashes": [dataclasses.asdict(digest) for digest in digests],
        "cycle_bound": bound.facts(),
        **({"events": scored.facts()} if scored else {}),
        "check": checked.facts,
        "certify": certified.facts,
        "hil": board.facts,
    }
    lines = [
        ("model", f"{subject.context.prefix}, hash {checked['hash']}"),
        *((verdict.name, f"{verdict.outcome}: {verdict.detail}") for verdict in verdicts),
        *(scored.score.lines() if scored else ()),
        ("on the host", scope.describe(scope.on_host)),
        ("on the board", f"{port}, {scope.describe(scope.on_board)}"),
        ("verdict", summary),
        ("wrote", str(output)),
    ]
    return Result(ok, facts, lines)


def _virtual_board(net: Path) -> str:
    target = load_target(read_manifest(net).target if net.is_dir() else DEFAULT_TARGET)
    core = target.name if target.firmware else DEFAULT_TARGET
    return f"{'sim' if core in CORES else 'qemu'}://{core}"


def _certificate_lines(model: Model, certified: Result) -> Lines:
    """A layer without a proof declines every sample alike, so the page says only which layer, and why."""
    return _details(certify_model(model, None), {"samples"}) if certified["unsupported"] else _details(certified)


def _details(result: Result, shown: Collection[str] = ()) -> Lines:
    """The lines of another command, without those that the page shows elsewhere."""
    known = {"model", *shown, *(link["name"] for link in result.facts.get("links", ()))}
    return [line for line in result.lines if line[0] not in known]

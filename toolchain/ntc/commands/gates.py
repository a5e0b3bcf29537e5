"""The links that concern the model alone. Every command that vouches for a model judges them on all its data."""

from collections.abc import Sequence

from ntc.commands.sample_runner import SampleRunner
from ntc.data import Data
from ntc.errors import amount
from ntc.frontend.load import Model
from ntc.passes.rounding_data import unseen
from ntc.passes.state_widths import StateWidths
from ntc.verify import gate
from ntc.verify.agreement import Agreement
from ntc.verify.link import Link
from ntc.verify.recording import lateness, match_recording
from ntc.verify.remedy import Diagnosis

FRAMEWORK = "framework == float"


def model_links(model: Model, samples: Data | None, measured: Agreement | None = None) -> list[Link]:
    """`measured` is the agreement on `samples`, if the caller has it."""
    return [framework_link(model, samples), agreement_link(model, samples, measured)]


def framework_link(model: Model, samples: Data | None) -> Link:
    link = Link(FRAMEWORK, None, "the data holds no recorded outputs")
    for data in (data for data in _files(model, samples) if data.recordings):
        match = match_recording(model.graph, data)
        if not match.ok:
            where = f"{match.where}{lateness(model.graph, data)}"
            return Link(FRAMEWORK, False, f"{_origin(data, samples)}first differs at {where}")
        rounded = f", {len(match.rounded)} of them up to float32 rounding" if match.rounded else ""
        link = Link(FRAMEWORK, True, f"{_origin(data, samples)}{amount(len(data), 'sample')}{rounded}")
    return link


def agreement_link(model: Model, samples: Data | None, measured: Agreement | None = None) -> Link:
    link = Link(gate.NAME, None, "there is no data")
    for data in _files(model, samples):
        agreement = measured if measured and data is samples else measure(model, data)
        if agreement.answers.active or not link.ok:  # other samples may well be quiet ones
            link = _judge(model, data, agreement, _origin(data, samples))
        if link.ok is False:
            break
    return link


def range_link(alerts: Sequence[str] | None) -> Link:
    name = "declared ranges"
    if alerts is None:
        return Link(name, None, "there is no data")
    return Link(name, not alerts, "; ".join(alerts) or "no input was clamped, and nothing saturated")


def measure(model: Model, data: Data) -> Agreement:
    agreement, _ = SampleRunner.of(model, data).agreement(data)
    assert agreement is not None  # as no checkpoint is loaded
    return agreement


def _judge(model: Model, data: Data, agreement: Agreement, origin: str) -> Link:
    graph, program, answers = model.graph, model.program, agreement.answers
    limits = gate.Gate.of(model.require, graph, program, data, answers)
    if not answers.active:
        return limits.on_silence(program, data, answers)
    # Samples that weights were rounded with can fail a model, but only the others can vouch for it.
    parts = [(data, answers, "")]
    if agreement.held_out and agreement.held_out.active:
        part = data[unseen(graph, data.inputs)], agreement.held_out, ", apart from those that it was rounded with"
        parts.insert(0, part)
    parts.sort(key=lambda part: not limits.failed(part[1]))
    _, answers, scope = parts[0]
    figures = origin + limits.figures(answers) + scope
    if not (failed := limits.failed(answers)):
        return Link(gate.NAME, True, figures)
    if agreement.alerts:
        advice = f"First mend the range that was left at {agreement.alerts[0]}"
    else:
        runs = [(samples, SampleRunner.of(model, samples).play) for samples, _, _ in parts]
        diagnosis = Diagnosis(graph, program, runs, limits, failed, StateWidths(graph, model.data))
        advice = diagnosis.advice(lambda layer: _place_of(model, layer))
    keys = ", ".join(f"{key}: ..." for key in failed)
    return Link(gate.NAME, False, f"{figures}. {advice}. To accept the loss, state `require: {{{keys}}}`")


def _place_of(model: Model, layer: str) -> str:
    if model.conventions and any(each.name == layer for each in model.conventions.graph().layers):
        return f"for {layer!r} under `nodes` in net.yaml"
    return f"in the entry of {layer.removesuffix('.in')!r} in net.yaml"


def _files(model: Model, samples: Data | None) -> list[Data]:
    """A few other samples do not vouch for a model that fails on its own."""
    return [data for data in dict.fromkeys((model.data, samples)) if data is not None]


def _origin(data: Data, samples: Data | None) -> str:
    return "" if data is samples else f"on {data.path}, "

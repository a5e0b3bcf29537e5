"""A net.yaml that --data has settled may later be compiled without it. So that other model is checked too."""

from dataclasses import replace

from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.commands.exact_links import exact_links
from ntc.commands.gates import agreement_link, measure, range_link
from ntc.commands.subject import Subject
from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.load import Model
from ntc.verify.link import Link

NAME = "built without --data"


def links_without_data(subject: Subject, emulated: Data | None = None) -> list[Link]:
    """None if it is the same model. Its kernels run the first few of the samples `emulated`."""
    if subject.other is None:
        return []
    try:
        fault = _fault(subject, subject.other, emulated)
    except NtcError as error:
        fault = str(error)
    other = f"`ntc compile` alone builds another model, hash {subject.other.program.hash_text}"
    remedy = f"To build the one above, add `{subject.data_line}` to net.yaml"
    return [Link(NAME, not fault, f"{other}, which {f'fails: {fault}' if fault else 'passes too'}. {remedy}")]


def _fault(subject: Subject, other: Model, emulated: Data | None) -> str | None:
    samples = subject.model.data
    assert samples is not None  # as they settled it
    agreement = measure(other, samples)
    for link in (range_link(agreement.alerts), agreement_link(other, samples, agreement)):
        if link.ok is False:
            return link.detail
    # Data also calibrates learners, so even in float the two may differ.
    if other.shape.learns and agreement.accuracy is not None:
        settled = measure(subject.model, samples).accuracy or 0
        if agreement.accuracy < other.require.same_class * settled - 1 / len(samples):
            return f"its accuracy is {agreement.accuracy:.1%}, against {settled:.1%}"
    context = Context.of(other.program, subject.context.target)
    built = replace(subject, model=other, context=context, library=render_library(context))
    return next((link.detail for link, _ in exact_links(built, samples, emulated) if link.ok is False), None)

import dataclasses
from pathlib import Path

from ntc.commands.detecting import against_events
from ntc.commands.exact_links import exact_links
from ntc.commands.gates import measure, model_links, range_link
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.subject import Subject, open_subject
from ntc.commands.without_data import links_without_data
from ntc.data import Data
from ntc.files import check_writable, write_stamped
from ntc.verify.agreement import Agreement, agreement_facts
from ntc.verify.junit import junit_xml
from ntc.verify.link import Link, none_failed


def check(
    net: PathName,
    *,
    data: PathName | None = None,
    events: PathName | None = None,
    target: str | None = None,
    junit: PathName | None = None,
) -> Result:
    """Check every link from the framework to the target's own kernels, with no board."""
    if junit is not None:
        check_writable(Path(junit), "check")
    subject = open_subject(Path(net), optional_path(data), target)
    model, samples = subject.model, subject.samples
    scored = against_events(model, samples, optional_path(events))
    agreement = None if samples is None else measure(model, samples)
    result = check_subject(subject, agreement, model_links(model, samples, agreement), samples, junit)
    if scored is None:
        return result
    return Result(result.ok, {**result.facts, "events": scored.facts()}, [*result.lines, *scored.lines()])


def check_subject(
    subject: Subject,
    agreement: Agreement | None,
    gates: list[Link],
    emulated: Data | None,
    junit: PathName | None = None,
) -> Result:
    """The target's kernels run the first few of the samples `emulated`."""
    program, samples = subject.context.program, subject.samples
    exact = exact_links(subject, samples, emulated)
    links = [
        *gates,
        range_link(agreement.alerts if agreement else None),
        *(link for link, _ in exact),
        *links_without_data(subject, emulated),
    ]
    if junit is not None:
        write_stamped(Path(junit), junit_xml(program.name, links), "check")

    difference = next((difference for _, difference in exact if difference), None)
    facts = {
        "hash": program.hash_text,
        "hash_without_data": subject.other and subject.other.program.hash_text,
        "bit_exact": none_failed(link for link, _ in exact),
        "difference": difference and dataclasses.asdict(difference),
        **agreement_facts(agreement),
        "links": [dataclasses.asdict(link) for link in links],
    }
    lines = [
        ("model", f"{subject.context.prefix}, hash {program.hash_text}"),
        *(link.line() for link in links),
    ]
    return Result(none_failed(links), facts, lines + (agreement.lines() if agreement else []))

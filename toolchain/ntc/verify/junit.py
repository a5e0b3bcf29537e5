"""The links of a check as JUnit XML."""

from collections.abc import Sequence
from xml.etree import ElementTree

from ntc.codegen.names import model_prefix
from ntc.files import stamp
from ntc.verify.link import Link


def junit_xml(model: str, links: Sequence[Link], verb: str = "check") -> bytes:
    name = f"ntc.{model_prefix(model)}"
    failures, skipped = (str(sum(link.ok is outcome for link in links)) for outcome in (False, None))
    suite = ElementTree.Element("testsuite", name=name, tests=str(len(links)), failures=failures, skipped=skipped)
    suite.append(ElementTree.Comment(f" {stamp(verb)} "))
    for link in links:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=link.name)
        if link.ok:
            ElementTree.SubElement(case, "system-out").text = link.detail
        else:
            # GitLab shows the text, and Jenkins the message.
            kind = "skipped" if link.ok is None else "failure"
            ElementTree.SubElement(case, kind, message=link.detail).text = link.detail
    ElementTree.indent(suite)
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))

"""The links of a check as JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from ntc.codegen.names import model_prefix
from ntc.files import stamp
from ntc.verify.link import Link

NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # a file's name may hold these


def junit_xml(model: str, links: Sequence[Link], verb: str = "check") -> bytes:
    name = f"ntc.{model_prefix(model)}"
    failures, skipped = (str(sum(link.ok is outcome for link in links)) for outcome in (False, None))
    suite = ElementTree.Element("testsuite", name=name, tests=str(len(links)), failures=failures, skipped=skipped)
    suite.append(ElementTree.Comment(f" {stamp(verb)} "))
    for link in links:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=link.name)
        detail = NOT_XML.sub(lambda found: ascii(found[0])[1:-1], link.detail)
        if link.ok:
            ElementTree.SubElement(case, "system-out").text = detail
        else:
            # GitLab shows the text, and Jenkins the message.
            kind = "skipped" if link.ok is None else "failure"
            ElementTree.SubElement(case, kind, message=detail).text = detail
    ElementTree.indent(suite)
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))

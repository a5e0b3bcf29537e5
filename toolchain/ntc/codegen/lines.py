"""Breaks the long lines of generated C. How long one gets depends on the user's names, so no template can tell."""

import re
import textwrap
from collections.abc import Iterator

from ntc.backend import limits

WIDTH = 120
CONTINUATION = " " * 4
LONG_LINE = re.compile(rf"(?m)^(?=.{{{WIDTH + 1}}})( *)(.*)")
LAST_COMMENT = re.compile(r"(.*?) */\* ((?:(?!\*/).)*) \*/")
# The spaces at which a statement may break, from the operator that binds least.
BREAKS = (r"(?<=;) ", r"(?<=,) ", r"(?<= =) ", r" (?=[?:] )", r" (?=\|\| )", r" (?=&& )", r" (?=[-+|] |== )")


def broken(source: str) -> str:
    """With the same tokens.

    A line that declares a limit stays whole, since `cost/` finds its code by that line. So do the lines of a comment
    that has several: they may hold text for users to copy.
    """

    def lines(found: re.Match[str]) -> str:
        (indent, text), start = found.groups(), found.start()
        in_comment = source.rfind("/*", 0, start) > source.rfind("*/", 0, start)
        in_macro = text.endswith("\\") or source.endswith("\\\n", 0, start)
        return found[0] if in_comment or in_macro or limits.in_comment(text) else "\n".join(_statement(text, indent))

    return LONG_LINE.sub(lines, source)


def _statement(text: str, indent: str) -> Iterator[str]:
    """A comment at its end goes above it."""
    if found := LAST_COMMENT.fullmatch(text):
        text, room = found[1], WIDTH - len(indent + "/*  */")
        words = textwrap.wrap(found[2], room, break_long_words=False, break_on_hyphens=False)
        yield indent + "/* " + f"\n{indent} * ".join(words) + " */"
    if any(mark in text for mark in ("#", '"', "'", "/*")):
        yield indent + text
    elif text:
        yield from _code(text, indent)


def _code(text: str, indent: str, further: str = "") -> Iterator[str]:
    """Breaks outside as many brackets as it can, and then as late as it can."""
    room = WIDTH - len(indent)
    places = [
        (text.count("(", 0, found.start()) - text.count(")", 0, found.start()), rank, -found.start())
        for rank, pattern in enumerate(BREAKS)
        for found in re.finditer(pattern, text)
        if found.start() <= room
    ]
    if len(text) <= room or not places:
        yield indent + text
        return
    at, further = -min(places)[-1], further or indent + CONTINUATION
    yield indent + text[:at]
    yield from _code(text[at + 1 :], further, further)

"""How generated code declares the limits of its loops, for the bound on cycles. No declaration changes the code.

A loop that counts to a constant, or goes over an event list, needs none: `cost/` counts its passes in the machine code.
C declares a limit with a comment, and assembly with a label. Templates reach these functions as `limits.NAME`.
"""

import itertools
import re
from dataclasses import dataclass
from typing import Any

SERIAL = "SERIAL"  # ends each label, until `numbered` makes the labels of a file distinct
COMMENT = re.compile(
    r"/\* (?:argument (?P<argument>\d) is )?at most (?P<most>\d+)(?: passes)?"
    r"(?: that each store (?P<stores>\d+) bytes)?(?:, and (?P<total>\d+) a step)? \*/"
)
EVENTS_COMMENT = re.compile(r"/\* each pass but the last takes (\d+) events \*/")
LABEL = re.compile(r"ntc\.(limit|jump|landing)\.(\d+)(?:\.(\d+))?\.\w+")


@dataclass(frozen=True)
class Declared:
    most: int = 0  # passes each time that the loop is entered, or the value of an argument
    total: int | None = None  # the same, summed over a step
    in_call: bool = False  # the total holds for each call of the function instead
    argument: int | None = None  # which one, from 1; None for a loop
    events: int | None = None  # in place of `most`: how many each pass takes
    stores: int | None = None
    tests: int = 1  # the most branches by which one pass can leave the loop from that line


def passes(most: int, total: int | None = None, stores: int | None = None) -> str:
    """For the line of C that holds a loop's test: how often its body can run.

    If a pass always `stores` so many bytes, that shows how far the compiler has unrolled the loop.
    """
    return f"/* at most {most} passes{f' that each store {stores} bytes' if stores else ''}{_in_a_step(total)} */"


def argument(position: int, most: int, total: int | None = None) -> str:
    """For the line of C that calls a kernel with part of an event list: how long that part can be."""
    return f"/* argument {position} is at most {most}{_in_a_step(total)} */"


def each_pass_takes(events: int) -> str:
    """For the line that holds the test of a kernel's loop, where its fourth argument is the count of events."""
    return f"/* each pass but the last takes {events} events */"


def label(most: int, total: int | None = None) -> str:
    """For the line before an instruction that each pass of a loop runs. `total` holds for one call of the kernel."""
    return f"ntc.limit.{most}{'' if total is None else f'.{total}'}.{SERIAL}:"


def jump(group: int = 0) -> str:
    """For the line before a jump to a computed address. It goes to a `landing` of that group in its function."""
    return f"ntc.jump.{group}.{SERIAL}:"


def landing(group: int = 0) -> str:
    return f"ntc.landing.{group}.{SERIAL}:"


def numbered(source: str) -> str:
    serials = itertools.count()
    return LABEL.sub(lambda found: found[0].replace(SERIAL, f"n{next(serials)}"), source)


def in_comment(line: str) -> Declared | None:
    tests = 1 + line.count("&&") + line.count("||")
    if found := EVENTS_COMMENT.search(line):
        return Declared(events=int(found[1]), tests=tests)
    found = COMMENT.search(line)
    numbers: dict[str, Any] = {key: _number(digits) for key, digits in found.groupdict().items()} if found else {}
    return Declared(**numbers, tests=tests) if found else None


def in_label(symbol: str) -> Declared | None:
    found = LABEL.fullmatch(symbol)
    return Declared(int(found[2]), _number(found[3]), in_call=True) if found and found[1] == "limit" else None


def jump_group(symbol: str, kind: str) -> int | None:
    """If the symbol is the label of a "jump" or a "landing", as asked."""
    found = LABEL.fullmatch(symbol)
    return int(found[2]) if found and found[1] == kind else None


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)


def _in_a_step(total: int | None) -> str:
    return "" if total is None else f", and {total} a step"

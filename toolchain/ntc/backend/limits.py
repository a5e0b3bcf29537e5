"""How generated code declares the limits of its loops, for the bound on cycles. No declaration changes the code.

A loop that counts to a constant, or goes over an event list, needs none: `cost/` counts its passes in the machine code.
C declares a limit with a comment, and assembly with a label. Templates reach these functions as `limits.NAME`.
"""

import itertools
import re
from dataclasses import dataclass

SERIAL = "SERIAL"  # ends each label, until `numbered` makes the labels of a file distinct
COMMENT = re.compile(r"/\* (?:argument (\d) is )?at most (\d+)(?: passes)?(?:, and (\d+) a step)? \*/")
LABEL = re.compile(r"ntc\.(limit|jump|landing)\.(\d+)(?:\.(\d+))?\.\w+")


@dataclass(frozen=True)
class Declared:
    most: int  # passes each time that the loop is entered, or the value of an argument
    total: int | None = None  # the same, summed over a step
    argument: int | None = None  # which one, from 1; None for a loop


def passes(most: int, total: int | None = None) -> str:
    """For the line of C that holds a loop's test: how often its body can run."""
    return f"/* at most {most} passes{_in_a_step(total)} */"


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


def _in_a_step(total: int | None) -> str:
    return "" if total is None else f", and {total} a step"

"""A cell's step as it was written: assignments in order, over real numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ntc.errors import NtcError

NAME, NUMBER = "name", "number"
COMPARISONS = (">", ">=", "<", "<=", "==", "!=")


class Position(NamedTuple):
    """In the text of a step. Both count from 0, and the column is in characters."""

    line: int
    column: int


class EquationError(NtcError):
    """A mistake at one place in a step. The front end turns the position into one in the user's file."""

    def __init__(self, message: str, position: Position) -> None:
        super().__init__(message)
        self.position = position


@dataclass(frozen=True)
class Expression:
    """`operator` is `NAME`, `NUMBER`, a symbol such as "+" or ">", "negate", "not", "and", "or", or a function."""

    operator: str
    position: Position
    operands: tuple["Expression", ...] = ()
    name: str = ""
    number: float = 0.0

    def reads(self) -> Iterator["Expression"]:
        """Each mention of a name, from left to right."""
        if self.operator == NAME:
            yield self
        for operand in self.operands:
            yield from operand.reads()


@dataclass(frozen=True)
class Assignment:
    name: str
    value: Expression
    position: Position
    text: str  # in a normal spelling, for comments


@dataclass(frozen=True)
class Equation:
    assignments: tuple[Assignment, ...]

    @cached_property
    def assigned(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(assignment.name for assignment in self.assignments))

    @cached_property
    def carried(self) -> tuple[str, ...]:
        """The names that are read before they are set, and so hold the previous step's value."""
        early: set[str] = set()
        known: set[str] = set()
        for assignment in self.assignments:
            early |= {read.name for read in assignment.value.reads()} - known
            known.add(assignment.name)
        return tuple(name for name in self.assigned if name in early)

    def __str__(self) -> str:
        return "; ".join(assignment.text for assignment in self.assignments)


def variable_name(name: str) -> str:
    """What a name of the step is called in a layer's state and in C, where it can be no keyword, macro or field."""
    if re.fullmatch(r"[a-z][0-9]*", name):
        return name
    return "var_" + re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)

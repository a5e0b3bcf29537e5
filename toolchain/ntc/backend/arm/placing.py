"""Settles what depends on where instructions lie: the reach of branches, even spacing, and the numbers of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ntc.backend.arm.code import OPPOSITE, AssemblyError, Condition, Entries, Label
from ntc.backend.arm.isa import Isa

# Bytes from 4 past a short branch to its target, in either direction.
CONDITIONAL_REACH, JUMP_REACH = 254, 2046
ALIGN = ".balign 4"
HOLE = "@"  # in an item's code, for each label that it names, or for a spacing


class OutOfReachError(AssemblyError):
    """A jump in Thumb-1 is so long that it must be a BL, which overwrites lr."""


@dataclass(frozen=True)
class Line:
    code: str  # empty for a remark alone
    remark: str = ""
    unwind: tuple[str, ...] = ()  # DWARF's directives for what it did to the stack


@dataclass(frozen=True)
class Item:
    """A line before it is placed."""

    code: str
    size: int = 0
    remark: str = ""
    label: Label | None = None  # that it is
    names: tuple[Label, ...] = ()
    spacing: Entries | None = None
    branches: bool = False
    condition: Condition | None = None  # of a branch
    times: int = 0  # that the items from here on are repeated
    unwind: tuple[str, ...] = ()


def branch(target: Label, condition: Condition | None = None, remark: str = "") -> Item:
    return Item(f"b{condition or ''} {HOLE}", 2, remark, names=(target,), branches=True, condition=condition)


def place(items: Sequence[Item], isa: Isa, long_jumps: bool) -> tuple[tuple[Line, ...], int]:
    """The lines, and the bytes that they assemble to. `long_jumps` says that no value is in lr."""
    for entries in dict.fromkeys(item.spacing for item in items if item.spacing):
        items = _evenly_spaced(items, entries)
    while (longer := _lengthened(items, isa, long_jumps)) != items:
        items = longer
    return tuple(_numbered(items)), _positions(items)[-1]


def _positions(items: Sequence[Item]) -> list[int]:
    """In bytes: of each item, and of the end."""
    positions, times = [0], 1
    for item in items:
        times = item.times or times
        positions.append(positions[-1] + (positions[-1] % 4 if item.code == ALIGN else item.size * times))
    return positions


def _places(items: Sequence[Item]) -> dict[Label | None, int]:
    return {item.label: position for item, position in zip(items, _positions(items), strict=False)}


def _evenly_spaced(items: Sequence[Item], entries: Entries) -> list[Item]:
    """Pads the shorter pieces. With `.org`, an assembler that made one longer would stop."""
    places = _places(items)
    sizes = {end: places[end] - places[start] for start, end in pairwise(entries.labels)}
    spacing, spaced = max(sizes.values()), list[Item]()
    for item in items:
        if item.label and item.label in sizes:
            spaced += [Item("nop", 2)] * ((spacing - sizes[item.label]) // 2)
            spaced.append(
                Item(f".org {HOLE} + {spacing * entries.labels.index(item.label)}", names=(entries.labels[0],))
            )
        if item.spacing is entries and spacing >= 256 ** (item.size // 2):
            raise AssemblyError(f"pieces of {spacing} bytes are too long to index")
        spaced.append(replace(item, code=item.code.replace(HOLE, str(spacing))) if item.spacing is entries else item)
    return spaced


def _lengthened(items: Sequence[Item], isa: Isa, long_jumps: bool) -> list[Item]:
    """With a longer form for each short branch that does not reach."""
    places, longer = _places(items), list[Item]()
    for item, position in zip(items, _positions(items), strict=False):
        reach = CONDITIONAL_REACH if item.condition else JUMP_REACH
        if not item.branches or item.size > 2 or abs(places[item.names[0]] - position - 4) <= reach:
            longer.append(item)
        elif isa.thumb2:
            longer.append(replace(item, code=item.code.replace(" ", ".w "), size=4))
        elif item.condition:
            past = Label()
            longer += [
                branch(past, OPPOSITE[item.condition]),
                branch(item.names[0], None, item.remark),
                Item("", label=past),
            ]
        elif long_jumps:
            longer.append(replace(item, code=f"bl {HOLE}", size=4))
        else:
            raise OutOfReachError
    return longer


def _numbered(items: Sequence[Item]) -> Iterator[Line]:
    """Labels are local, so that two functions can have the same."""
    named = {label for item in items for label in item.names}
    labels = [item.label for item in items if item.label and item.label in named]
    numbers, passed = {label: number for number, label in enumerate(labels, 1)}, set()
    for item in items:
        code = f"{numbers[item.label]}:" if item.label in numbers else item.code
        passed.add(item.label)
        for label in item.names:
            code = code.replace(HOLE, f"{numbers[label]}{'b' if label in passed else 'f'}", 1)
        if code or item.remark or item.unwind:
            yield Line(code, item.remark, item.unwind)

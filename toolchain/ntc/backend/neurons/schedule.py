"""Gives registers to a straight run of Thumb-2, and gathers its loads into bursts.

On the Cortex-M4 a load takes two cycles, or one behind another load. So when an instruction needs a value that is
not yet loaded, as many of the coming values follow it as there are free registers.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

OPERAND = re.compile(r"\{(\w+)\}")
ADDRESS = re.compile(r"<(\w+)>")


class OutOfRegistersError(Exception):
    pass


@dataclass(frozen=True)
class Place:
    """Where a value lies, in bytes from where `pointer` stood at the start of the run."""

    pointer: str
    offset: int
    load: str = "ldr"
    advance: int = 0  # bytes by which loading it moves the pointer, if that stands at it


@dataclass(frozen=True)
class Step:
    """Instructions that keep their registers throughout. `{x}` is the register of value x, and `<x>` its address."""

    code: str
    aside: str = ""  # out of line, for what seldom happens. It starts with a label, and loads what it alone needs
    advance: int = 0  # bytes by which its store moves the pointer


def schedule(
    steps: Sequence[Step], places: Mapping[str, Place | None], registers: Sequence[str]
) -> tuple[list[str], list[str], dict[str, int]]:
    """The code, the code out of line, and how far each pointer has moved. A value without a place starts undefined."""
    uses = [list(dict.fromkeys(OPERAND.findall(step.code + step.aside))) for step in steps]
    last_use = {value: index for index, values in enumerate(uses) for value in values}
    waiting = list(dict.fromkeys(value for values in uses for value in values))
    often = {value for step in steps for value in OPERAND.findall(step.code)}
    free, held = list(registers), dict[str, str]()
    moved = {place.pointer: 0 for place in places.values() if place}
    code, aside = list[str](), list[str]()

    def address(value: str, advance: int) -> str:
        place = places[value]
        assert place
        offset = place.offset - moved[place.pointer]
        if advance and not offset:
            moved[place.pointer] += advance
            return f"[{place.pointer}], #{advance}"
        return f"[{place.pointer}, #{offset}]" if offset else f"[{place.pointer}]"

    def lines(text: str, advance: int) -> list[str]:
        return ADDRESS.sub(lambda match: address(match[1], advance), text).format_map(held).splitlines()

    for index, (step, values) in enumerate(zip(steps, uses, strict=True)):
        if not held.keys() >= set(values):
            while waiting and free:
                value = waiting.pop(0)
                held[value] = free.pop(0)
                if value in often and (place := places[value]):
                    code.append(f"{place.load} {held[value]}, {address(value, place.advance)}")
        if not held.keys() >= set(values):
            raise OutOfRegistersError
        label, _, rest = step.aside.partition("\n")
        loads = [f"ldr {{{value}}}, <{value}>" for value in values if value not in often and places[value]]
        aside += lines("\n".join([label, *loads, rest]).strip(), 0)
        code += lines(step.code, step.advance)
        free += [held.pop(value) for value in values if last_use[value] == index]
        free.sort(key=registers.index)
    return code, aside, moved

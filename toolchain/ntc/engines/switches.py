"""Control inputs that are set in the course of a run or a trial."""

import re
from dataclasses import dataclass

from ntc.errors import NtcError, suggest
from ntc.ir.arrays import Array
from ntc.ir.program import Program

FORM = re.compile(r"(.+)=\s*(-?\d{1,9}|on|off)\s*(?:@\s*(\d{1,15}))?", re.IGNORECASE)
WORDS = {"on": 1, "off": 0}


@dataclass(frozen=True)
class Switch:
    tick: int  # how many steps the instance has taken before it
    layer: str
    control: str
    values: Array | int  # for all trials, or for each


def read_switch(text: str, program: Program) -> list[Switch]:
    """From [LAYER.]CONTROL=VALUE[@TICK]. Without a layer it is for all that have the control."""
    if not (parts := FORM.fullmatch(text.strip())):
        raise NtcError(f"--switch {text}: write CONTROL=VALUE@TICK, where the value is on, off or a whole number")
    name, value, tick = parts[1].strip(), parts[2].lower(), int(parts[3] or 0)
    named = [(layer, control) for layer, control in program.controls if name in (control, f"{layer}.{control}")]
    if not named:
        known = dict.fromkeys(control for _, control in program.controls)
        hint = suggest(name.rpartition(".")[2], known) if known else "it has none"
        raise NtcError(f"--switch {text}: the model has no control {name!r}; {hint}")
    return [Switch(tick, *pair, WORDS[value] if value in WORDS else int(value)) for pair in named]

"""Gathers loads into bursts. On the Cortex-M4 a load takes two cycles, or one behind another load."""

from collections import Counter
from dataclasses import replace

from ntc.backend.arm.code import Instruction, Operand, Slot
from ntc.backend.arm.isa import LABEL, LOADS, REPEAT, Isa
from ntc.backend.arm.liveness import Liveness


def gather_loads(live: Liveness, isa: Isa, room: int) -> list[Instruction]:
    """Moves each gathered load up behind the load before it, if then no more than `room` values are live on the way."""
    code: list[Instruction] = []
    pressures: list[int] = []
    end: int | None = None  # of the last burst, while every path from there leads here
    ways_in = Counter[Operand](target for instruction in live.code for target in instruction.targets)
    skipping = Counter[Operand]()  # the branches since then, by the labels still to come
    for at, instruction in enumerate(live.code):
        if not instruction.gathered or not isa.thumb2:
            end = None
        elif instruction.operation in (LABEL, REPEAT):
            end = end if skipping.pop(instruction.operands[0], 0) == ways_in[instruction.operands[0]] else None
        elif instruction.mnemonic in LOADS and (end is None or not skipping):
            if end is not None and max(pressures[end:], default=room) < room:
                moved = _moved_above(instruction, code[end:])
                if moved and isa.forms_of(moved):
                    code.insert(end, moved)
                    pressures[end:] = [pressures[end] + 1, *(pressure + 1 for pressure in pressures[end:])]
                    end += 1
                    continue
            end, skipping = len(code) + 1, Counter()
        skipping.update(instruction.targets)
        code.append(instruction)
        pressures.append(live.pressure(at, live.words))
    return code


def _moved_above(load: Instruction, passed: list[Instruction]) -> Instruction | None:
    """The load, as it must be to read the same word before those instructions."""
    address, skipping = load.address, set[Operand]()
    assert address
    for other in passed:
        skipping = (skipping | set(other.targets)) - set(other.operands[:1] if other.operation is LABEL else ())
        same_base = other.address and other.address.base is address.base
        if set(load.writes) & set(other.reads + other.writes):
            return None
        if same_base and isinstance(address.base, Slot) and other.mnemonic not in LOADS:
            return None
        if set(load.reads) & set(other.writes):
            if not (same_base and other.address and other.address.advance and isinstance(address.offset, int)):
                return None
            if skipping:
                return None
            address = replace(address, offset=address.offset + other.address.advance)
    return replace(load, operands=(load.operands[0], address))

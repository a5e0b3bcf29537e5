"""Estimated cycles at zero wait states, after Arm's manuals: DDI 0484 (M0+), DDI 0337 (M3) and DDI 0439 (M4)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import capstone
from capstone import arm_const

DIVIDE = 12  # the manual gives 2 to 12, by the operands


def _opcodes(names: str) -> frozenset[int]:
    return frozenset(getattr(arm_const, f"ARM_INS_{name}") for name in names.split())


LOADS = _opcodes("LDR LDRB LDRH LDRSB LDRSH TBB TBH")
STORES = _opcodes("STR STRB STRH")
PAIRS = _opcodes("LDRD STRD")
LISTS = _opcodes("LDM LDMDB STM STMDB")
STACK = _opcodes("PUSH POP")
DIVIDES = _opcodes("SDIV UDIV")
M3_MULTIPLIES = {"mla": 2, "mls": 2, "smull": 5, "umull": 5, "smlal": 7, "umlal": 7}  # the most that each takes
MEMORY = LOADS | STORES | PAIRS | LISTS | STACK


@functools.cache
def disassembler() -> Any:
    handle = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    handle.detail = True
    return handle


@dataclass(frozen=True)
class Timing:
    cycles: Callable[[Any, Any], int]  # of an instruction, given the one before
    refill: int  # after a taken branch

    def price(self, code: bytes, address: int) -> int:
        """The cycles of a straight run of code, without the refill after it."""
        total, previous = 0, None
        for instruction in disassembler().disasm(code, address):
            total += self.cycles(instruction, previous)
            previous = instruction
        return total


def _m0plus_cycles(instruction: Any, previous: Any) -> int:
    """With the one-cycle multiplier."""
    if instruction.id in LISTS | STACK:
        returns = instruction.id == arm_const.ARM_INS_POP and instruction.operands[-1].reg == arm_const.ARM_REG_PC
        return len(instruction.operands) + (instruction.id in STACK) + bool(returns)
    return 2 if instruction.id in MEMORY or instruction.id == arm_const.ARM_INS_BL else 1


def _m3_cycles(instruction: Any, previous: Any) -> int:
    return M3_MULTIPLIES.get(instruction.insn_name()) or _m4_cycles(instruction, previous)


def _m4_cycles(instruction: Any, previous: Any) -> int:
    opcode = instruction.id
    if opcode == arm_const.ARM_INS_IT:
        return 0 if previous is not None and previous.size == 2 else 1
    if opcode not in MEMORY:
        return DIVIDE if opcode in DIVIDES else 1

    address = _address_registers(instruction)
    after_load = previous is not None and previous.id in LOADS
    pipelined = after_load and previous.operands[0].reg not in address
    # There is no forwarding from the ALU to the address.
    stall = previous is not None and previous.id not in MEMORY and bool(address & set(previous.regs_access()[1]))
    if opcode in LOADS:
        return (1 if pipelined else 2) + stall
    if opcode in STORES:
        return (1 if pipelined or len(address) == 1 else 2) + stall
    if opcode in PAIRS:
        return 3 + stall
    return len(instruction.operands) + (opcode in STACK) + stall


def _address_registers(instruction: Any) -> set[int]:
    if instruction.id in STACK:
        return {arm_const.ARM_REG_SP}
    if instruction.id in LISTS:
        return {instruction.operands[0].reg}
    memory = next(operand.mem for operand in instruction.operands if operand.type == arm_const.ARM_OP_MEM)
    return {memory.base, memory.index} - {arm_const.ARM_REG_INVALID}


M0PLUS = Timing(_m0plus_cycles, refill=1)
M3 = Timing(_m3_cycles, refill=2)
M4 = Timing(_m4_cycles, refill=2)  # the manual gives 1 to 3
INSTRUCTIONS = Timing(lambda instruction, previous: 1, refill=0)  # for cores whose pipelines no table describes

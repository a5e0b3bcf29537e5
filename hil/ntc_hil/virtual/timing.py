"""Estimated Cortex-M4 cycles at zero wait states, after section 3.3 of Arm's DDI 0439."""

import functools
from typing import Any

import capstone
from capstone import arm_const

M4_REFILL = 2  # after a taken branch; the manual gives 1 to 3
DIVIDE = 12  # the manual gives 2 to 12, by the operands


def _opcodes(names: str) -> frozenset[int]:
    return frozenset(getattr(arm_const, f"ARM_INS_{name}") for name in names.split())


LOADS = _opcodes("LDR LDRB LDRH LDRSB LDRSH TBB TBH")
STORES = _opcodes("STR STRB STRH")
PAIRS = _opcodes("LDRD STRD")
LISTS = _opcodes("LDM LDMDB STM STMDB")
STACK = _opcodes("PUSH POP")
DIVIDES = _opcodes("SDIV UDIV")
MEMORY = LOADS | STORES | PAIRS | LISTS | STACK


@functools.cache
def _disassembler() -> Any:
    disassembler = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    disassembler.detail = True
    return disassembler


def m4_cycles(code: bytes, address: int) -> int:
    """The cycles of a straight run of code, without the refill after it."""
    instructions = list(_disassembler().disasm(code, address))
    return sum(map(_cycles, instructions, [None, *instructions]))


def _cycles(instruction: Any, previous: Any) -> int:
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

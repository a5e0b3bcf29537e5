"""Bounds the stack of linked Thumb functions, from their machine code.

A function's frame is at most the sum of all that it takes from SP, on whatever path. Its bound adds the deepest
function that it reaches by a call or a jump. This holds for compiled C without recursion or variable-length arrays.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from capstone import arm_const as arm

from ntc.build.image import Image
from ntc.errors import NtcError
from ntc_hil.symbols import Symbol
from ntc_hil.virtual.timing import disassembler

ALIGNMENT_SLACK = 16  # a function that sets SP from a register may have rounded it down
VENEER_FRAME = 8
BRANCHES = (arm.ARM_INS_B, arm.ARM_INS_BL, arm.ARM_INS_CBZ, arm.ARM_INS_CBNZ)


def stack_bounds(image: Image, functions: Sequence[Symbol]) -> list[int]:
    """In bytes. Calls through pointers are the caller's own code, and are not counted."""
    code = _Code(image)

    def bound(start: int, callers: frozenset[int]) -> int:
        frame, targets = code.scan(start)
        # Hand-written routines of the compiler's library jump to and fro between their symbols.
        return frame + max((bound(t, callers | {start}) for t in targets - callers - {start}), default=0)

    return [bound(function.address, frozenset()) for function in functions]


class _Code:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._scanned: dict[int, tuple[int, set[int]]] = {}

    def scan(self, start: int) -> tuple[int, set[int]]:
        """The function's own frame, and the functions that it reaches."""
        if (beyond := self._image.beyond_veneer(start)) is not None:
            return VENEER_FRAME, {beyond}
        if start not in self._scanned:
            frame, targets = 0, set()
            constants: dict[int, int] = {}
            for instruction in self._instructions(start):
                if instruction.id in BRANCHES:
                    targets.add(self._image.function_at(instruction.operands[-1].imm).address)
                frame += _taken(instruction, constants)
                constants = self._track(instruction, constants)
            self._scanned[start] = frame, targets
        return self._scanned[start]

    def _instructions(self, start: int) -> Iterator[Any]:
        """One at a time, to step over those of Helium, which capstone does not know and which leave SP alone."""
        for span in self._image.instructions(self._image.span_at(start)):
            yield from disassembler().disasm(self._image.read(span.start, len(span)), span.start)

    def _track(self, instruction: Any, constants: dict[int, int]) -> dict[int, int]:
        """The registers that hold a literal. ARMv6-M makes a large frame by adding one to SP."""
        known = {register: value for register, value in constants.items() if register not in _written(instruction)}
        if instruction.id == arm.ARM_INS_LDR and instruction.operands[1].mem.base == arm.ARM_REG_PC:
            at = (instruction.address + 4 & ~3) + instruction.operands[1].mem.disp
            known[instruction.operands[0].reg] = int.from_bytes(self._image.read(at, 4), "little", signed=True)
        return known


def _written(instruction: Any) -> list[int]:
    return list(instruction.regs_access()[1])


def _taken(instruction: Any, constants: dict[int, int]) -> int:
    """The most by which one instruction lowers SP."""
    operands, opcode = instruction.operands, instruction.id
    if opcode in (arm.ARM_INS_PUSH, arm.ARM_INS_VPUSH):
        return sum(8 if instruction.reg_name(operand.reg).startswith("d") else 4 for operand in operands)
    for operand in operands:
        if operand.type == arm.ARM_OP_MEM:
            moves_sp = instruction.writeback and operand.mem.base == arm.ARM_REG_SP
            return max(-int(operand.mem.disp), 0) if moves_sp else 0
    if not operands or operands[0].type != arm.ARM_OP_REG or operands[0].reg != arm.ARM_REG_SP:
        return 0
    if opcode == arm.ARM_INS_STMDB:
        return 4 * (len(operands) - 1) * bool(instruction.writeback)
    if opcode == arm.ARM_INS_MOV:
        return ALIGNMENT_SLACK
    if opcode in (arm.ARM_INS_LDM, arm.ARM_INS_STM, arm.ARM_INS_CMP, arm.ARM_INS_VLDMIA, arm.ARM_INS_VSTMIA):
        return 0
    last = operands[-1]
    amount = last.imm if last.type == arm.ARM_OP_IMM else constants.get(last.reg)
    if amount is not None and opcode in (arm.ARM_INS_SUB, arm.ARM_INS_SUBW):
        return max(int(amount), 0)
    if opcode in (arm.ARM_INS_ADD, arm.ARM_INS_ADDW):
        return max(-int(amount or 0), 0)  # an amount made by shifts is an epilogue's, and positive
    raise NtcError(f"the stack has no bound: `{instruction.mnemonic} {instruction.op_str}` at {instruction.address:#x}")

"""The paths through linked Thumb code, priced as the virtual board prices them."""

import itertools
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from capstone import arm_const as arm

from ntc.backend.limits import jump_group
from ntc.build.image import Image
from ntc.cost.knowledge import OPPOSITE
from ntc.cost.nesting import Loop, Successors, nest
from ntc.cost.walks import END
from ntc_hil.virtual.timing import Timing, disassembler

# The emulator cuts long runs of code at places of its own, never twice within so many bytes. A cut can cost a cycle.
CUT_BYTES = 64
VENEER_BYTES, VENEER_CYCLES = 16, 16  # at most, of any that either linker writes
BX_LR = b"\x70\x47"
DIRECT = (arm.ARM_INS_B, arm.ARM_INS_CBZ, arm.ARM_INS_CBNZ)
TABLES = {arm.ARM_INS_TBB: 1, arm.ARM_INS_TBH: 2}
TRAPS = (arm.ARM_INS_UDF, arm.ARM_INS_TRAP, arm.ARM_INS_BKPT)
ARGUMENTS = ("r0", "r1", "r2", "r3")
COPYING = re.compile(r"(\w+\.)*(__aeabi_)?mem(set|clr|cpy|move)\w*")

Kind = Literal["plain", "jump", "computed", "call", "return", "trap"]


class UnboundedError(Exception):
    """Says why there is no bound."""


@dataclass(frozen=True)
class Instruction:
    decoded: Any
    kind: Kind
    address: int
    end: int
    name: str
    operands: str
    condition: str = ""  # on which it runs, or on which CBZ or CBNZ finds its register so
    in_block: bool = False  # an IT instruction gave that condition

    @property
    def opens_block(self) -> bool:
        return self.name[:2] == "it"

    @property
    def short(self) -> bool:
        return self.end - self.address == 2


@dataclass(frozen=True)
class Block:
    """A straight run of code."""

    instructions: tuple[Instruction, ...]
    targets: tuple[int, ...]  # where it goes on if its last instruction runs
    falls: tuple[int, ...]  # and if that is skipped
    edges: tuple[tuple[int, int], ...]  # to all these, with the cycles up to the first instruction there, and of that
    callee: int | None = None
    veneer: tuple[range, ...] = ()  # that its last instruction passes through, if any

    @property
    def start(self) -> int:
        return self.instructions[0].address

    @property
    def stores(self) -> bool:
        """Whether it calls, or writes other than by the stack pointer."""
        return any(i.kind == "call" or (i.name[:2] == "st" and "sp" not in i.operands) for i in self.instructions)


@dataclass(frozen=True)
class Function:
    """With any that it ends by jumping to."""

    start: int
    blocks: dict[int, Block]
    arguments: tuple[str, ...]  # the registers that may hold one
    changed: frozenset[str]  # the registers that a call may change. A compiler may keep values in the others.

    @cached_property
    def successors(self) -> Successors:
        return {start: (*block.targets, *block.falls) for start, block in self.blocks.items()}

    @cached_property
    def parts(self) -> tuple[int | Loop, ...]:
        return nest(self.successors, self.start)


class Flow:
    def __init__(self, image: Image, timing: Timing) -> None:
        self.image, self._timing = image, timing
        self._copied = image.library()[1]
        self._instructions: dict[int, Instruction] = {}
        self._found: dict[int, Function | None] = {}

    def name_at(self, address: int) -> str:
        return self.image.function_at(address).name

    def constant_at(self, address: int, size: int) -> int | None:
        """None outside flash and the library's copies in RAM, which nothing writes to."""
        spans = (self.image.flash, self._copied)
        constant = any(address in span and address + size - 1 in span for span in spans)
        return int.from_bytes(self.image.read(address, size), "little") if constant else None

    def entering(self, address: int) -> int:
        """The cost of jumping to an instruction and running it."""
        return self._timing.refill + self._timing.cycles(self._at(address).decoded, None)

    def function(self, start: int) -> Function:
        if start not in self._found:
            self._found[start] = None
            self._found[start] = self._explore(start)
        if (function := self._found[start]) is None:
            raise UnboundedError(f"{self.name_at(start)} calls itself")
        return function

    def _explore(self, start: int) -> Function:
        leaders, pending, seen = {start}, [start], {END}
        while pending:
            if (address := pending.pop()) not in seen:
                seen.add(address)
                instruction = self._at(address)
                if instruction.opens_block:
                    self._give_conditions(instruction)
                following = [*self._targets(instruction), *[instruction.end] * bool(instruction.condition)]
                leaders.update(following if instruction.kind != "plain" else ())
                pending += following
        blocks = {leader: self._block(leader, leaders) for leader in sorted(leaders - {END})}
        instructions = [instruction for block in blocks.values() for instruction in block.instructions]
        named = {name for name in ARGUMENTS if any(name in i.operands for i in instructions)} | {"ip", "lr"}
        callees = [self.function(b.callee) for b in blocks.values() if b.callee is not None]
        arguments = ARGUMENTS[:3] if COPYING.fullmatch(self.name_at(start)) else ARGUMENTS
        return Function(start, blocks, arguments, frozenset(named).union(*(callee.changed for callee in callees)))

    def _give_conditions(self, opening: Instruction) -> None:
        address = opening.end
        for letter in opening.name[1:]:
            condition = opening.operands if letter == "t" else OPPOSITE[opening.operands]
            self._instructions[address] = replace(self._at(address), condition=condition, in_block=True)
            address = self._at(address).end

    def _block(self, start: int, leaders: set[int]) -> Block:
        run = [self._at(start)]
        while run[-1].kind == "plain" and run[-1].end not in leaders:
            run.append(self._at(run[-1].end))
        last, targets = run[-1], self._targets(run[-1])
        falls = (last.end,) if last.condition else ()
        callee, veneer = self._destination(last) if last.kind == "call" else None, self._veneer(last)
        if last.kind == "plain":
            leaving = [(last.end, self._going_on(last))]
        else:
            call = VENEER_CYCLES * len(veneer) + (0 if callee is None else self.entering(callee))
            leaving = [(target, 0 if target == END else call + self.entering(target)) for target in targets]
            leaving += [(target, self.entering(target) - self._timing.refill) for target in falls]
        within = sum(map(self._going_on, run[:-1]))
        return Block(
            tuple(run), targets, falls, tuple((target, within + cost) for target, cost in leaving), callee, veneer
        )

    def _going_on(self, instruction: Instruction) -> int:
        """The cost of the instruction that follows."""
        following = self._at(instruction.end)
        cut = following.address // CUT_BYTES != following.end // CUT_BYTES
        return self._timing.cycles(following.decoded, instruction.decoded) + cut

    def _targets(self, instruction: Instruction) -> tuple[int, ...]:
        decoded = instruction.decoded
        match instruction.kind:
            case "plain":
                return (instruction.end,)
            case "return":
                return (END,)
            case "trap":
                return ()
            case "call":
                callee = self.function(self._destination(instruction))
                return (instruction.end,) if END in itertools.chain(*callee.successors.values()) else ()
            case "jump":
                return tuple(self._table(instruction)) if decoded.id in TABLES else (self._destination(instruction),)
        return self._landings(instruction.address)

    def _landings(self, jump: int) -> tuple[int, ...]:
        function = self.image.function_at(jump)
        inside = [s for s in self.image.symbols if 0 <= s.address - function.address < function.size]
        groups = {jump_group(s.name, "jump") for s in inside if s.address == jump} - {None}
        if landings := {s.address for s in inside if jump_group(s.name, "landing") in groups}:
            return tuple(sorted(landings))
        raise UnboundedError(f"the jump at {jump:#x} in {function.name} has unknown targets")

    def _table(self, instruction: Instruction) -> list[int]:
        """The table follows the instruction, and ends where code begins again."""
        start, width = instruction.end, TABLES[instruction.decoded.id]
        stop = next(address for address, is_code in self.image.marks if is_code and address > start)
        offsets = {int.from_bytes(self.image.read(at, width), "little") for at in range(start, stop, width)}
        return [start + 2 * offset for offset in offsets if start + 2 * offset >= stop]

    def _destination(self, branch: Instruction) -> int:
        target = int(branch.decoded.operands[-1].imm)
        return self.image.beyond_veneer(target) or target

    def _veneer(self, last: Instruction) -> tuple[range, ...]:
        if last.kind not in ("call", "jump") or last.decoded.id in TABLES:
            return ()
        start = last.decoded.operands[-1].imm
        return () if self._destination(last) == start else (range(start, start + VENEER_BYTES),)

    def _at(self, address: int) -> Instruction:
        if address not in self._instructions:
            decoded = next(disassembler().disasm(self.image.read(address, 4), address, 1), None)
            if decoded is None or not self.image.is_code(address):
                raise UnboundedError(f"a path leads to {address:#x}, which holds no known instruction")
            name, end = decoded.mnemonic.removesuffix(".w"), address + decoded.size
            branches = {"cbz": "eq", "cbnz": "ne", **{f"b{condition}": condition for condition in OPPOSITE}}
            kind, condition = self._kind(decoded), branches.get(name, "")
            self._instructions[address] = Instruction(decoded, kind, address, end, name, decoded.op_str, condition)
        return self._instructions[address]

    def _kind(self, decoded: Any) -> Kind:
        opcode, text = decoded.id, decoded.op_str
        if opcode in DIRECT or (opcode in TABLES and text.startswith("[pc")):
            return "jump"
        if opcode == arm.ARM_INS_BL:
            return "jump" if self._is_far_jump(decoded) else "call"
        if opcode in TRAPS:
            return "trap"
        pops = text.endswith("pc}") and (opcode == arm.ARM_INS_POP or text.startswith("sp!"))
        if pops or text == "pc, [sp], #4" or (opcode, text) in ((arm.ARM_INS_BX, "lr"), (arm.ARM_INS_MOV, "pc, lr")):
            return "return"
        writes_pc = text.startswith("pc,") or text.endswith("pc}")
        return "computed" if writes_pc or opcode in (arm.ARM_INS_BX, arm.ARM_INS_BLX, *TABLES) else "plain"

    def _is_far_jump(self, decoded: Any) -> bool:
        """On ARMv6-M a compiler jumps far with BL, and so never returns from that function by BX LR."""
        function, target = self.image.function_at(decoded.address), decoded.operands[0].imm
        if not function.address < target < function.address + function.size:
            return False
        spans = self.image.instructions(range(function.address, function.address + function.size))
        return all(self.image.read(span.start, 2) != BX_LR for span in spans)

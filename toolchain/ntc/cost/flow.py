"""The paths through linked Thumb code, priced as the virtual board prices them."""

import bisect
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from capstone import arm_const as arm
from elftools.elf.elffile import ELFFile

from ntc.cost.walks import END, Graph
from ntc_hil.symbols import Symbol, read_symbols
from ntc_hil.virtual.timing import Timing, disassembler

# The emulator cuts long runs of code at places of its own, never twice within so many bytes. A cut can cost a cycle.
CUT_BYTES = 64
BX_LR = b"\x70\x47"
DIRECT = (arm.ARM_INS_B, arm.ARM_INS_CBZ, arm.ARM_INS_CBNZ)
TABLES = {arm.ARM_INS_TBB: 1, arm.ARM_INS_TBH: 2}
TRAPS = (arm.ARM_INS_UDF, arm.ARM_INS_TRAP, arm.ARM_INS_BKPT)

Kind = Literal["plain", "jump", "computed", "call", "return", "trap"]


class UnboundedError(Exception):
    """Says why there is no bound."""


@dataclass(frozen=True)
class Instruction:
    decoded: Any
    kind: Kind
    end: int


class Flow:
    """`landings` holds where each jump was seen to go, by the address that follows the jump."""

    def __init__(self, content: bytes, timing: Timing, landings: Mapping[int, set[int]]) -> None:
        elf = ELFFile(io.BytesIO(content))
        symbols, text = read_symbols(elf), elf.get_section_by_name(".text")
        assert text is not None
        self._base, self._bytes = text["sh_addr"], text.data()
        at = {symbol.name: symbol.address for symbol in symbols}
        self.library = range(at["ntc_model_start"], at["ntc_model_end"])
        self._timing, self._landings = timing, landings
        self._functions = sorted((s for s in symbols if s.is_function), key=lambda s: (s.address, s.size))
        # Arm's mapping symbols mark where code ($t) and data ($d) begin.
        self._marks = sorted((s.address, s.name[:2] == "$t") for s in symbols if s.name[:2] in ("$t", "$d"))
        self._instructions: dict[int, Instruction] = {}

    def function_at(self, address: int) -> Symbol:
        return self._functions[bisect.bisect(self._functions, address, key=lambda s: s.address) - 1]

    def entering(self, address: int) -> int:
        """The cost of jumping to an instruction and running it."""
        return self._timing.refill + self._timing.cycles(self._at(address).decoded, None)

    def graph(self, start: int, callee_cost: Callable[[int], int | None]) -> Graph:
        """Of the function at `start`. An edge costs what the instruction at its end does, with any call on the way."""
        graph: dict[int, list[tuple[int, int]]] = {}
        conditional: set[int] = set()
        pending = [start]
        while pending:
            address = pending.pop()
            if address != END and address not in graph:
                graph[address] = list(self._edges(address, conditional, callee_cost))
                pending += [target for target, _ in graph[address]]
        for address in [address for address in graph if self._at(address).kind == "computed"]:
            self._require_all_reached(self.function_at(address), graph)
        return _contracted(graph, start)

    def end_of(self, address: int) -> int:
        return self._at(address).end

    def _edges(
        self, address: int, conditional: set[int], callee_cost: Callable[[int], int | None]
    ) -> Iterator[tuple[int, int]]:
        instruction = self._at(address)
        decoded, kind, end = instruction.decoded, instruction.kind, instruction.end
        if decoded.id == arm.ARM_INS_IT:
            inside = end
            for _ in decoded.mnemonic[1:]:
                conditional.add(inside)
                inside = self._at(inside).end
        if kind == "plain":
            following = self._at(end)
            yield (
                end,
                self._timing.cycles(following.decoded, decoded) + (end // CUT_BYTES != following.end // CUT_BYTES),
            )
            return
        always = decoded.cc in (arm.ARM_CC_AL, arm.ARM_CC_INVALID) and decoded.id not in DIRECT[1:]
        falls = address in conditional or not always
        targets = self._targets(instruction)
        if falls:
            yield end, self.entering(end) - self._timing.refill
        if kind == "return":
            yield END, 0
        elif kind != "call":
            yield from ((target, self.entering(target)) for target in targets)
        elif (inner := callee_cost(targets[0])) is not None:
            yield end, self.entering(targets[0]) + inner + self.entering(end)
        # What the emulator did must be among these paths. A return goes to the end of some call.
        for seen in self._landings.get(end, set()) - {*targets, *[end] * falls}:
            if kind != "return" or not self._follows_a_call(seen):
                raise UnboundedError(f"the jump at {address:#x} in {self.function_at(address).name} is not understood")

    def _targets(self, instruction: Instruction) -> list[int]:
        decoded = instruction.decoded
        if instruction.kind in ("return", "trap"):
            return []
        if instruction.kind != "computed":
            return self._table(instruction) if decoded.id in TABLES else [decoded.operands[-1].imm]
        function, seen = self.function_at(decoded.address), self._landings.get(instruction.end, set())
        if not seen or decoded.id == arm.ARM_INS_BLX or any(self.function_at(target) != function for target in seen):
            raise UnboundedError(f"the jump at {decoded.address:#x} in {function.name} has unknown targets")
        # It enters unrolled code part-way. Wherever it was seen to, it may enter at the start, which is dearest.
        starts = [function.address, *(i.end for i in map(self._at, self._addresses(function)) if i.kind != "plain")]
        return sorted(seen | {starts[bisect.bisect(starts, target) - 1] for target in seen})

    def _table(self, instruction: Instruction) -> list[int]:
        """The table follows the instruction, and ends where code begins again."""
        start, width = instruction.end, TABLES[instruction.decoded.id]
        stop = next(address for address, is_code in self._marks if is_code and address > start)
        offsets = {int.from_bytes(self._read(at, width), "little") for at in range(start, stop, width)}
        return [start + 2 * offset for offset in offsets if start + 2 * offset >= stop]

    def _require_all_reached(self, function: Symbol, graph: Graph) -> None:
        """Code that no path reaches may be the target of a computed jump that was never seen."""
        for address in self._addresses(function):
            decoded = None if address in graph else self._at(address).decoded
            if decoded and decoded.mnemonic.removesuffix(".w") != "nop" and decoded.op_str != "r8, r8":
                raise UnboundedError(f"no known path leads to {address:#x} in {function.name}")

    def _follows_a_call(self, address: int) -> bool:
        first, second = self._read(address - 3, 1)[0], self._read(address - 1, 1)[0]
        return (first & 0xF8 == 0xF0 and second & 0xD0 == 0xD0) or second == 0x47  # BL or BLX

    def _addresses(self, function: Symbol) -> Iterator[int]:
        address = function.address
        while address < function.address + function.size:
            if is_code := self._is_code(address):
                yield address
            address += 4 if is_code and self._read(address + 1, 1)[0] >= 0xE8 else 2

    def _is_code(self, address: int) -> bool:
        return self._marks[bisect.bisect(self._marks, (address, True)) - 1][1]

    def _read(self, address: int, size: int) -> bytes:
        return bytes(self._bytes[address - self._base : address - self._base + size])

    def _at(self, address: int) -> Instruction:
        if address not in self._instructions:
            decoded = next(disassembler().disasm(self._read(address, 4), address, 1), None)
            if decoded is None or not self._is_code(address):
                raise UnboundedError(f"a path leads to {address:#x}, which holds no known instruction")
            self._instructions[address] = Instruction(decoded, self._kind(decoded), address + decoded.size)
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
        function, target = self.function_at(decoded.address), decoded.operands[0].imm
        if not function.address < target < function.address + function.size:
            return False
        return all(self._read(address, 2) != BX_LR for address in self._addresses(function))


def _contracted(graph: Graph, start: int) -> Graph:
    """Without the nodes that have one way in and one way out. An edge from a branch still ends at its target."""
    ways_in = dict.fromkeys([*graph, END], 0) | {start: 1}
    for edges in graph.values():
        for target, _ in edges:
            ways_in[target] += 1
    kept = {node for node in graph if node == start or ways_in[node] > 1 or len(graph[node]) != 1} | {END}
    kept |= {target for edges in graph.values() if len(edges) > 1 for target, _ in edges}

    def extended(target: int, cost: int) -> tuple[int, int]:
        while target not in kept:
            ((target, more),) = graph[target]
            cost += more
        return target, cost

    return {node: [extended(*edge) for edge in graph[node]] for node in graph if node in kept}

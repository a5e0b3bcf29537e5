"""Writes allocated code as lines of assembly: each instruction in its shortest form, with IT blocks."""

from collections.abc import Sequence

from ntc.backend import limits
from ntc.backend.arm.allocate import Allocation
from ntc.backend.arm.code import (
    OPPOSITE,
    Address,
    AssemblyError,
    Condition,
    Entries,
    Instruction,
    Label,
    Operand,
    Shifted,
    Slot,
    Value,
)
from ntc.backend.arm.frame import Frame, register_list, register_name
from ntc.backend.arm.isa import (
    BRANCH,
    COMPARISONS,
    COMPUTED_JUMP,
    DECLARATION,
    END_REPEAT,
    JUMP,
    LABEL,
    LOW_REGISTERS,
    LR,
    REMARK,
    REPEAT,
    RETURN,
    SAVE,
    Form,
    Isa,
    swapped,
)
from ntc.backend.arm.liveness import flag_mask, live_flags
from ntc.backend.arm.placing import ALIGN, HOLE, Item, Line, branch, place

IT_LENGTH = 4


def print_function(allocation: Allocation, isa: Isa, long_jumps: bool) -> tuple[tuple[Line, ...], int]:
    """The lines, and the bytes that they assemble to. `long_jumps` says that no value is in lr."""
    return place(_Printer(allocation, isa, long_jumps).items(), isa, long_jumps)


class _Printer:
    def __init__(self, allocation: Allocation, isa: Isa, long_jumps: bool) -> None:
        self.isa, self.registers, self.code = isa, allocation.registers, allocation.code
        self.frame = Frame(self.code, {*self.registers.values(), *[LR] * long_jumps}, isa)
        before, after = live_flags(self.code)
        if before[0]:
            raise AssemblyError("the flags may be read before they are set")
        self.flags_after = dict(zip(self.code, after, strict=True))
        self.out_of_line: list[Item] = []
        self.saved = False  # whether the prologue has been printed
        operands = [(i.mnemonic, operand) for i in self.code for operand in i.operands]
        self.aligned = set() if isa.thumb2 else {operand for mnemonic, operand in operands if mnemonic == "adr"}
        self.landings = list(dict.fromkeys(i.targets for i in self.code if i.operation is COMPUTED_JUMP))
        # Pieces that must be of one size take long forms, for those take any registers and offsets.
        places = {i.operands[0]: at for at, i in enumerate(self.code) if i.operation is LABEL}
        spans = [operand.labels for _, operand in operands if isinstance(operand, Entries)]
        self.long = {i for labels in spans for i in self.code[places[labels[0]] : places[labels[-1]]]}

    def items(self) -> list[Item]:
        in_line = self._block([i for i in self.code if not self._is_idle(i)])
        return in_line + self.out_of_line

    def _is_idle(self, i: Instruction) -> bool:
        return i.is_copy and self.registers[i.reads[0]] == self.registers[i.writes[0]]

    def _block(self, code: Sequence[Instruction]) -> list[Item]:
        items: list[Item] = []
        places = {i.operands[0]: at for at, i in enumerate(code) if i.operation is LABEL}
        at = 0
        while at < len(code):
            instruction, at = code[at], at + 1
            if instruction.condition and instruction.placement != "in line" and self.isa.thumb2:
                condition, end = OPPOSITE[instruction.condition], places[instruction.targets[0]]
                skipped, other, resume = code[at:end], code[:0], end
                if instruction.placement == "out of line":
                    items.append(self._move_out_of_line(instruction, condition, skipped))
                    at = end
                    continue
                if skipped and skipped[-1].placement == "predicated" and skipped[-1].operation is JUMP:
                    resume = places[skipped[-1].targets[0]]
                    skipped, other = skipped[:-1], code[end + 1 : resume]
                if self._can_predicate([*skipped, *other]):
                    items += self._predicated(condition, skipped, other)
                    at = resume
                    continue
            items += self._items_of(instruction)
        return items

    def _move_out_of_line(self, skip: Instruction, condition: Condition, body: Sequence[Instruction]) -> Item:
        start = Label()
        items = [Item("", remark=skip.remark, label=start), *self._block(body)]
        if not body or body[-1].operation.continues:
            items.append(branch(skip.targets[0]))
        self.out_of_line += items if self.saved else self.frame.before_prologue(items)
        return branch(start, condition)

    def _can_predicate(self, code: Sequence[Instruction]) -> bool:
        simple = all(self.isa.has(i.mnemonic) and not i.targets for i in code)
        return 0 < len(code) <= IT_LENGTH and simple and not any(i.sets_flags for i in code[:-1])

    def _predicated(
        self, condition: Condition, body: Sequence[Instruction], other: Sequence[Instruction]
    ) -> list[Item]:
        guarded = [(i, condition) for i in body] + [(i, OPPOSITE[condition]) for i in other]
        first = guarded[0][1]
        letters = "".join("t" if own == first else "e" for _, own in guarded)
        return [Item(f"i{letters} {first}", 2), *(self._encoded(i, own) for i, own in guarded)]

    def _items_of(self, i: Instruction) -> list[Item]:
        if i.address and isinstance(i.address.base, Slot) and not self.saved:
            raise AssemblyError("the stack is used before the function has its frame")
        if i.operation is LABEL:
            label = i.operands[0]
            assert isinstance(label, Label)
            landings = [Item(limits.landing(group)) for group, labels in enumerate(self.landings) if label in labels]
            return [*[Item(ALIGN)] * (label in self.aligned), Item("", remark=i.remark, label=label), *landings]
        if i.operation in (BRANCH, JUMP):
            return [branch(i.targets[0], i.condition, i.remark)]
        if i.operation is COMPUTED_JUMP:
            jump = Item(f"mov pc, {self._text(i.operands[0])}", 2, i.remark)
            return [Item(limits.jump(self.landings.index(i.targets))), jump]
        if i.operation is DECLARATION:
            return [Item(i.remark)]
        if i.operation is SAVE:
            self.saved = True
            return self.frame.prologue()
        if i.operation is RETURN:
            return self.frame.epilogue() if self.saved else [Item("bx lr", 2)]
        if i.operation is REPEAT:
            assert isinstance(i.operands[1], int)
            return [Item(f".rept {i.operands[1]}", remark=i.remark, times=i.operands[1])]
        if i.operation is END_REPEAT:
            return [Item(".endr", times=1)]
        return [Item("", remark=i.remark) if i.operation is REMARK else self._encoded(i)]

    def _encoded(self, instruction: Instruction, condition: str = "") -> Item:
        live, sets = self.flags_after[instruction], flag_mask(instruction.operation.sets)
        may_set = instruction.sets_flags or not live & sets
        compares = instruction.mnemonic in COMPARISONS

        def suits(i: Instruction, form: Form) -> bool:
            if form.tied and self._text(i.operands[0]) != self._text(i.operands[1]):
                return False
            if any(self.registers[value] >= LOW_REGISTERS for value in form.low_values(i.operands)):
                return False
            if i.mnemonic == "ldm" and form.size == 2 and i.address and not i.address.advance:
                return self.registers[i.reads[0]] in [self.registers[value] for value in i.writes]
            if i.sets_flags and form.size > 2 and live & ~sets & flag_mask("c"):  # its last operand may give a carry
                return False
            return form.flags != "sets" or compares or (not i.sets_flags if condition else may_set)

        orders = [instruction, swapped(instruction)] if instruction.operation.commutes else [instruction]
        suitable = [(i, form) for i in orders for form in self.isa.forms_of(i) if suits(i, form)]
        if not suitable:
            raise AssemblyError(f"{instruction.mnemonic} would overwrite flags that are still to be read")
        i, form = (max if instruction in self.long else min)(suitable, key=lambda pair: pair[1].size)
        widened = any(other.size < form.size for _, other in suitable) or (i.mnemonic == "adr" and form.size > 2)
        suffix = "s" if not compares and (i.sets_flags or (form.flags == "sets" and not condition)) else ""
        operands = [self._text(operand) for operand in i.operands]
        if form.tied:
            operands = [operands[0], operands[2], *operands[:1] * (i.mnemonic == "mul")]
        elif i.address and isinstance(i.operands[0], tuple):
            operands = [self._text(i.address.base) + "!" * bool(i.address.advance), operands[0]]
        code, last = f"{i.mnemonic}{suffix}{condition}{'.w' * widened} {', '.join(operands)}", i.operands[-1]
        names, spacing = (last,) if isinstance(last, Label) else (), last if isinstance(last, Entries) else None
        return Item(code, form.size, i.remark, names=names, spacing=spacing)

    def _text(self, operand: Operand | Slot) -> str:
        match operand:
            case Value():
                return register_name(self.registers[operand])
            case Shifted(value, shift, bits):
                return f"{self._text(value)}, {shift} #{bits}"
            case Address(Slot() as slot, int(offset)):
                return f"[sp, #{self.frame.offsets[slot] + offset}]"
            case Address(base, offset, advance):
                inside = self._text(base) + (f", {self._text(offset)}" if offset else "")
                return f"[{inside}], #{advance}" if advance else f"[{inside}]"
            case Label():
                return HOLE
            case Entries():
                return f"#{HOLE}"
            case tuple():
                return register_list(self.registers[value] for value in operand)
        assert isinstance(operand, int)
        return f"#{operand}" if -4096 < operand < 4096 else f"#{operand % 2**32:#x}"

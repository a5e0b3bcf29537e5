"""Writes allocated code as lines of assembly: it picks each instruction's shortest form, and places the branches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ntc.backend.arm.allocate import Allocation
from ntc.backend.arm.code import (
    OPPOSITE,
    Address,
    AssemblyError,
    Condition,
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
    END_REPEAT,
    JUMP,
    LABEL,
    LOW_REGISTERS,
    LR,
    REMARK,
    REPEAT,
    RETURN,
    Form,
    Isa,
    swapped,
)
from ntc.backend.arm.liveness import flag_mask, live_flags

IT_LENGTH = 4
# Bytes from 4 past a short branch to its target, in either direction.
CONDITIONAL_REACH, JUMP_REACH = 254, 2046


class OutOfReachError(AssemblyError):
    """A jump in Thumb-1 is so long that it must be a BL, which overwrites lr."""


@dataclass(frozen=True)
class Line:
    code: str  # empty for a remark alone
    remark: str = ""


@dataclass(frozen=True)
class _Item:
    """A line whose label, if it is or names one, has no number yet."""

    code: str
    size: int = 0
    remark: str = ""
    label: Label | None = None  # that it is
    target: Label | None = None  # that it branches to
    condition: Condition | None = None
    times: int = 0  # that the items from here on are repeated


def print_function(allocation: Allocation, isa: Isa, long_jumps: bool) -> tuple[tuple[Line, ...], int]:
    """The lines, and the bytes that they assemble to. `long_jumps` says that no value is in lr."""
    items = _Printer(allocation, isa, long_jumps).items()
    while (longer := _lengthened(items, isa, long_jumps)) is not None:
        items = longer
    return tuple(_numbered(items)), _positions(items)[-1]


class _Printer:
    def __init__(self, allocation: Allocation, isa: Isa, long_jumps: bool) -> None:
        self.isa, self.registers, self.code = isa, allocation.registers, allocation.code
        self.frame = Frame(self.code, {*self.registers.values(), *[LR] * long_jumps}, isa)
        before, after = live_flags(self.code)
        if before[0]:
            raise AssemblyError("the flags may be read before they are set")
        self.flags_after = dict(zip(self.code, after, strict=True))
        self.out_of_line: list[_Item] = []

    def items(self) -> list[_Item]:
        in_line = self._block([i for i in self.code if not self._is_idle(i)])
        return [*(_Item(*line) for line in self.frame.prologue()), *in_line, *self.out_of_line]

    def _is_idle(self, i: Instruction) -> bool:
        return i.is_copy and self.registers[i.reads[0]] == self.registers[i.writes[0]]

    def _block(self, code: Sequence[Instruction]) -> list[_Item]:
        items: list[_Item] = []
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

    def _move_out_of_line(self, branch: Instruction, condition: Condition, body: Sequence[Instruction]) -> _Item:
        start = Label()
        items = [_Item("", remark=branch.remark, label=start), *self._block(body)]
        if not body or body[-1].operation.continues:
            items.append(_Item("b", 2, target=branch.targets[0]))
        self.out_of_line += items
        return _Item("b", 2, target=start, condition=condition)

    def _can_predicate(self, code: Sequence[Instruction]) -> bool:
        simple = all(self.isa.has(i.mnemonic) for i in code)
        return 0 < len(code) <= IT_LENGTH and simple and not any(i.sets_flags for i in code[:-1])

    def _predicated(
        self, condition: Condition, body: Sequence[Instruction], other: Sequence[Instruction]
    ) -> list[_Item]:
        guarded = [(i, condition) for i in body] + [(i, OPPOSITE[condition]) for i in other]
        first = guarded[0][1]
        letters = "".join("t" if own == first else "e" for _, own in guarded)
        return [_Item(f"i{letters} {first}", 2), *(self._encoded(i, own) for i, own in guarded)]

    def _items_of(self, i: Instruction) -> list[_Item]:
        if i.operation is LABEL:
            assert isinstance(i.operands[0], Label)
            return [_Item("", remark=i.remark, label=i.operands[0])]
        if i.operation in (BRANCH, JUMP):
            return [_Item("b", 2, i.remark, target=i.targets[0], condition=i.condition)]
        if i.operation is RETURN:
            return [_Item(*line) for line in self.frame.epilogue()]
        if i.operation is REPEAT:
            assert isinstance(i.operands[1], int)
            return [_Item(f".rept {i.operands[1]}", remark=i.remark, times=i.operands[1])]
        if i.operation is END_REPEAT:
            return [_Item(".endr", times=1)]
        return [_Item("", remark=i.remark) if i.operation is REMARK else self._encoded(i)]

    def _encoded(self, instruction: Instruction, condition: str = "") -> _Item:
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
        i, form = min(suitable, key=lambda pair: pair[1].size)
        suffix = "s" if not compares and (i.sets_flags or (form.flags == "sets" and not condition)) else ""
        operands = [self._text(operand) for operand in i.operands]
        if form.tied:
            operands = [operands[0], operands[2], *operands[:1] * (i.mnemonic == "mul")]
        elif i.address and isinstance(i.operands[0], tuple):
            operands = [self._text(i.address.base) + "!" * bool(i.address.advance), operands[0]]
        return _Item(f"{i.mnemonic}{suffix}{condition} {', '.join(operands)}", form.size, i.remark)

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
            case tuple():
                return register_list(self.registers[value] for value in operand)
        assert isinstance(operand, int)
        return f"#{operand}" if -4096 < operand < 4096 else f"#{operand % 2**32:#x}"


def _positions(items: Sequence[_Item]) -> list[int]:
    """In bytes: of each item, and of the end."""
    positions, times = [0], 1
    for item in items:
        times = item.times or times
        positions.append(positions[-1] + item.size * times)
    return positions


def _lengthened(items: Sequence[_Item], isa: Isa, long_jumps: bool) -> list[_Item] | None:
    """With a longer form for each short branch that does not reach. None if all do."""
    positions = _positions(items)
    places = {item.label: position for item, position in zip(items, positions, strict=False)}
    longer: list[_Item] = []
    for item, position in zip(items, positions, strict=False):
        reach = CONDITIONAL_REACH if item.condition else JUMP_REACH
        if item.code != "b" or item.size > 2 or abs(places[item.target] - position - 4) <= reach:
            longer.append(item)
        elif isa.thumb2:
            longer.append(replace(item, size=4))
        elif item.condition:
            past = Label()
            skip = _Item("b", 2, target=past, condition=OPPOSITE[item.condition])
            longer += [skip, replace(item, condition=None), _Item("", label=past)]
        elif long_jumps:
            longer.append(replace(item, code="bl", size=4))
        else:
            raise OutOfReachError
    return None if longer == items else longer


def _numbered(items: Sequence[_Item]) -> Iterator[Line]:
    """Labels are local, so that two functions can have the same."""
    targets = {item.target for item in items}
    labels = [item.label for item in items if item.label and item.label in targets]
    numbers, passed = {label: number for number, label in enumerate(labels, 1)}, set()
    for item in items:
        if item.label in numbers:
            passed.add(item.label)
            yield Line(f"{numbers[item.label]}:", item.remark)
        elif item.target:
            mnemonic = item.code + (item.condition or "") + ".w" * (item.code == "b" and item.size == 4)
            yield Line(f"{mnemonic} {numbers[item.target]}{'b' if item.target in passed else 'f'}", item.remark)
        elif item.code or item.remark:
            yield Line(item.code, item.remark)

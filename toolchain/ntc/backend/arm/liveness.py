"""Which values and flags will still be read, at each instruction. Sets of values are bit masks, for speed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ntc.backend.arm.code import FLAGS_READ, Instruction, Value
from ntc.backend.arm.isa import LABEL, REPEAT


def members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def flag_mask(flags: str) -> int:
    return sum(1 << "ncv".index(flag) for flag in set(flags))


def _solve(code: Sequence[Instruction], reads: list[int], writes: list[int]) -> tuple[list[int], list[int]]:
    """What is live before each instruction, and after it."""
    places = {i.operands[0]: at for at, i in enumerate(code) if i.operation in (LABEL, REPEAT)}
    before, after = [0] * (len(code) + 1), [0] * len(code)
    changed = True
    while changed:
        changed = False
        for at in reversed(range(len(code))):
            live = before[at + 1] if code[at].operation.continues else 0
            for target in code[at].targets:
                live |= before[places[target]]
            changed |= live != after[at]
            after[at], before[at] = live, live & ~writes[at] | reads[at]
    return before[:-1], after


def live_flags(code: Sequence[Instruction]) -> tuple[list[int], list[int]]:
    """Before each instruction, and after it."""
    reads = [flag_mask(FLAGS_READ[i.condition] if i.condition else i.operation.reads) for i in code]
    return _solve(code, reads, [flag_mask(i.operation.sets) * i.sets_flags for i in code])


class Liveness:
    def __init__(self, code: Sequence[Instruction]) -> None:
        self.code = code
        self.values = list(dict.fromkeys(value for i in code for value in i.reads + i.writes))
        self.number = {value: number for number, value in enumerate(self.values)}
        self.words = self.mask(value for value in self.values if not value.vector)
        self.writes = [self.mask(i.writes) for i in code]
        self.before, self.after = _solve(code, [self.mask(i.reads) for i in code], self.writes)

    def mask(self, values: Iterable[Value]) -> int:
        return sum({1 << self.number[value] for value in values})

    def pressure(self, at: int, among: int) -> int:
        """The registers that an instruction needs, with those of the values that outlive it."""
        return max((self.before[at] & among).bit_count(), ((self.after[at] | self.writes[at]) & among).bit_count())

    @cached_property
    def conflicts(self) -> list[int]:
        """For each value, those that cannot share its register. A copy can share that of its source."""
        conflicts = [0] * len(self.values)
        for instruction, written, after in zip(self.code, self.writes, self.after, strict=True):
            others = (after | written) & ~(self.mask(instruction.reads) if instruction.is_copy else 0)
            apart = [operand for operand in instruction.operands if isinstance(operand, tuple)]
            if instruction.address and instruction.address.advance:
                apart.append(instruction.reads)
            for these, those in ((written, others), *((self.mask(group),) * 2 for group in apart)):
                for number in members(these):
                    conflicts[number] |= those & ~(1 << number)
        for number, others in enumerate(conflicts):
            for other in members(others):
                conflicts[other] |= 1 << number
        return conflicts

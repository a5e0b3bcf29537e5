"""Builds a function: its arguments, branches and loops, around the instructions that `Writer` takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ntc.backend import limits
from ntc.backend.arm.allocate import allocate
from ntc.backend.arm.code import (
    OPPOSITE,
    Address,
    Condition,
    Entries,
    Instruction,
    Label,
    Placement,
    Slot,
    Value,
)
from ntc.backend.arm.frame import ARGUMENT_REGISTERS
from ntc.backend.arm.isa import (
    BRANCH,
    COMPUTED_JUMP,
    DECLARATION,
    END_REPEAT,
    JUMP,
    LABEL,
    LR,
    OPERATIONS,
    REGISTERS,
    REMARK,
    REPEAT,
    RETURN,
    SAVE,
)
from ntc.backend.arm.placing import Line, OutOfReachError
from ntc.backend.arm.printer import print_function
from ntc.backend.arm.writer import Writer
from ntc.backend.tuning import InstructionSet

PASSES = 8  # that a loop is taken to make, and the rarity of seldom code, when values compete for registers


@dataclass(frozen=True)
class Function:
    lines: tuple[Line, ...]
    size: int  # bytes
    spilled: tuple[str, ...]  # the names of the values that the allocator moved to the stack


class Assembler(Writer):
    def __init__(self, instructions: InstructionSet) -> None:
        super().__init__(instructions)
        # The first four arguments, as they come. Code before `arguments` has no frame, and only r0-r3.
        self.incoming = [Value(pinned=register, spillable=False) for register in range(ARGUMENT_REGISTERS)]

    def arguments(self, *names: str) -> list[Value]:
        """Starts the function proper, and names up to four of its arguments."""
        self._append(SAVE)
        return [self.mov(self.incoming[position], to=name) for position, name in enumerate(names)]

    def stacked(self, value: Value, name: str = "") -> Address:
        """Stores a value in a new word of the stack."""
        address = Address(Slot(name or value.name))
        self.store(value, address, remark=name or value.name)
        return address

    def remark(self, text: str) -> None:
        self._append(REMARK, remark=text)

    def place(self, label: Label, remark: str = "") -> None:
        self._append(LABEL, label, remark=remark)

    def branch(self, label: Label, condition: Condition | None = None, remark: str = "") -> None:
        self._branch(label, condition, "in line", remark)

    def switch(self, index: Value, cases: Sequence[Label]) -> None:
        """Jumps to one of the cases, soonest to the first. It overwrites the flags.

        It compares, as a table among the instructions could not be read where code is execute-only.
        """
        for case in range(1, len(cases), 2):
            self.cmp(index, case)
            self.branch(cases[case - 1], "lo")
            if case < len(cases) - 1:
                self.branch(cases[case], "eq")
        self.branch(cases[-1])

    def entry(self, entries: Entries, skipped: Value) -> Value:
        """The address that lies so many pieces past the first."""
        spacing = self.emit("movw" if self.isa.thumb2 else "mov", entries, remark="the bytes of a piece")
        return self.mla(skipped, spacing, self.adr(entries.labels[0]), to="entry")

    def pieces(self, entries: Entries) -> Iterator[int]:
        """The caller writes a piece, without branches, for each number."""
        for number, label in enumerate(entries.labels[:-1]):
            self.place(label)
            yield number
        self.place(entries.labels[-1])

    def jump(self, address: Value, landings: Sequence[Label], remark: str = "") -> None:
        """To an address that is that of one of the labels."""
        self._add(Instruction(COMPUTED_JUMP, (address,), targets=tuple(landings), remark=remark))

    def ret(self, result: Value | None = None) -> None:
        returned = () if result is None else (self.mov(result, to=Value("result", 0, spillable=False)),)
        self._append(RETURN, returned)

    @contextmanager
    def when(self, condition: Condition, remark: str = "") -> Iterator[None]:
        """The body runs if the condition holds: as an IT block where it can be one, and else behind a branch."""
        with self._skipped_unless(condition, "predicated", remark):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Straight after a `when`."""
        start, end = self._code.pop(), Label()
        assert start.operation is LABEL
        self._branch(end, None, "predicated")
        self._code.append(start)
        yield
        self.place(end)

    @contextmanager
    def seldom(self, condition: Condition, remark: str = "") -> Iterator[Label]:
        """As `when`, but the body lies after the function if branches reach so far. Gives the label that follows it."""
        with self._skipped_unless(condition, "out of line", remark) as end, self._weighted(1 / PASSES):
            yield end

    def limit(self, most: int, total: int | None = None) -> None:
        """Where each pass of a loop runs: it makes at most so many each time it is entered, and `total` in a call.
        A loop that counts to a constant, or goes over the events, needs no limit: see `limits`."""
        self._append(DECLARATION, remark=limits.label(most, total))

    @contextmanager
    def loop(self, limit: int | None = None, remark: str = "", total: int | None = None) -> Iterator[Label]:
        """Gives the label of its head, to which the body branches back."""
        self.place(head := Label(), remark)
        if limit:
            self.limit(limit, total)
        with self._weighted(min(limit or PASSES, PASSES)):
            yield head

    @contextmanager
    def count_down(self, counter: Value, limit: int | None = None, remark: str = "") -> Iterator[None]:
        """A loop of `counter` passes, and at least one."""
        with self.loop(limit, remark) as head:
            yield
            self.subs(counter, 1, to=counter)
            self.branch(head, "ne")

    @contextmanager
    def until(
        self,
        moving: Value,
        end: Value | Address | int,
        limit: int | None = None,
        remark: str = "",
        *,
        maybe_none: bool = False,
    ) -> Iterator[None]:
        """A loop that ends when a pass leaves `moving` equal to `end`. With `maybe_none`, it may be so already."""
        test = Label()
        if maybe_none:
            self.branch(test)
        with self.loop(limit, remark) as head:
            yield
            self.place(test)
            self.cmp(moving, self.load(end) if isinstance(end, Address) else end)
            self.branch(head, "ne")

    @contextmanager
    def hardware_loop(self, passes: Value, remark: str = "") -> Iterator[None]:
        """Helium's loop of so many passes, or none."""
        left, end = Value(pinned=LR, spillable=False), Label()
        self._add(Instruction(OPERATIONS["wls"], (left, passes, end), targets=(end,)))
        with self.loop(remark=remark) as head:
            yield
            self._add(Instruction(OPERATIONS["le"], (left, head), targets=(head,)))
        self.place(end)

    @contextmanager
    def repeat(self, times: int, remark: str = "") -> Iterator[None]:
        """So many copies of a body without branches, written once."""
        assert times > 0
        if times > 1:
            self._append(REPEAT, head := Label(), times, remark=remark)
        with self._weighted(times):
            yield
        if times > 1:
            self._code.append(Instruction(END_REPEAT, targets=(head,)))

    @contextmanager
    def bursts(self) -> Iterator[None]:
        """In Thumb-2, loads move up to join earlier ones, as far as registers are free. Those under a condition stay.
        So none of the others may read what a store in the body has written, unless it is on the stack."""
        self._gathering = True
        yield
        self._gathering = False

    def finish(self, *, spill: bool = True) -> Function:
        """If values are too many, the least used go to the stack; or, without `spill`, `OutOfRegistersError`."""
        if not self._code or self._code[-1].operation.continues:
            self.ret()
        try:
            return self._finished(spill, long_jumps=False)
        except OutOfReachError:
            return self._finished(spill, long_jumps=True)

    def _finished(self, spill: bool, long_jumps: bool) -> Function:
        allocation = allocate(self._code, self.isa, [r for r in REGISTERS if r != LR or not long_jumps], spill)
        return Function(*print_function(allocation, self.isa, long_jumps), allocation.spilled)

    @contextmanager
    def _weighted(self, factor: float) -> Iterator[None]:
        outer, self._weight = self._weight, self._weight * factor
        yield
        self._weight = outer

    @contextmanager
    def _skipped_unless(self, condition: Condition, placement: Placement, remark: str) -> Iterator[Label]:
        self._branch(end := Label(), OPPOSITE[condition], placement, remark)
        yield end
        self.place(end)

    def _branch(self, label: Label, condition: Condition | None, placement: Placement, remark: str = "") -> None:
        self._add(Instruction(BRANCH if condition else JUMP, (), False, condition, placement, (label,), remark=remark))


def stack_argument(position: int) -> Address:
    """Where the caller left an argument after the fourth. Positions count from 0."""
    assert position >= ARGUMENT_REGISTERS
    return Address(Slot(argument=position))

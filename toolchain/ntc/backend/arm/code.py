"""Instructions and their operands, before and after values have registers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

Condition = Literal["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"]
Shift = Literal["lsl", "lsr", "asr", "ror"]
Placement = Literal["in line", "predicated", "out of line"]

# Each condition, its opposite, and the flags that they read. Z changes whenever N does, so `n` stands for both.
_CONDITIONS: tuple[tuple[Condition, Condition, str], ...] = (
    ("eq", "ne", "n"),
    ("hs", "lo", "c"),
    ("mi", "pl", "n"),
    ("vs", "vc", "v"),
    ("hi", "ls", "nc"),
    ("ge", "lt", "nv"),
    ("gt", "le", "nv"),
)
OPPOSITE = {a: b for one, other, _ in _CONDITIONS for a, b in ((one, other), (other, one))}
FLAGS_READ = {condition: flags for *both, flags in _CONDITIONS for condition in both}


class AssemblyError(Exception):
    """The code asks for what the instruction set cannot do."""


class OutOfRegistersError(AssemblyError):
    pass


@dataclass(frozen=True, eq=False)
class Value:
    """A word that the allocator gives a register. It may be written many times."""

    name: str = ""
    pinned: int | None = None  # the register that the calling convention gives it
    spillable: bool = True
    vector: bool = False  # four words, in one of Helium's registers


@dataclass(frozen=True)
class Shifted:
    value: Value
    shift: Shift
    bits: int


@dataclass(frozen=True, eq=False)
class Slot:
    """A word on the stack."""

    name: str = ""
    argument: int | None = None  # its place among the function's arguments, if it is one


@dataclass(frozen=True)
class Address:
    base: Value | Slot
    offset: int | Value | Shifted = 0  # bytes
    advance: int = 0  # bytes added to the base after the access


@dataclass(frozen=True, eq=False)
class Label:
    pass


class Entries:
    """The starts of pieces of code that all take as many bytes, and the end of the last. As an operand, those bytes."""

    def __init__(self, pieces: int) -> None:
        self.labels = [Label() for _ in range(pieces + 1)]


Operand = Value | Shifted | Address | Label | Entries | int | tuple[Value, ...]
"""A tuple is the list of a load or store of several words, whose registers must ascend."""


def lsl(value: Value, bits: int) -> Value | Shifted:
    return Shifted(value, "lsl", bits) if bits else value


def lsr(value: Value, bits: int) -> Value | Shifted:
    return Shifted(value, "lsr", bits) if bits else value


def asr(value: Value, bits: int) -> Value | Shifted:
    return Shifted(value, "asr", bits) if bits else value


def ror(value: Value, bits: int) -> Value | Shifted:
    return Shifted(value, "ror", bits) if bits else value


def values_in(operand: Operand | Slot) -> Iterator[Value]:
    match operand:
        case Value():
            yield operand
        case Shifted():
            yield operand.value
        case Address():
            yield from values_in(operand.base)
            yield from values_in(operand.offset)
        case tuple():
            yield from operand


@dataclass(frozen=True)
class Operation:
    """What a mnemonic does, on whichever core."""

    mnemonic: str
    roles: str = ""  # a letter for each operand: it is (w)ritten, (r)ead, or (m)odified
    sets: str = ""  # the flags that it can set
    reads: str = ""  # the flags that it reads
    commutes: bool = False  # its last two operands
    continues: bool = True  # to the next instruction


@dataclass(frozen=True, eq=False)
class Instruction:
    operation: Operation
    operands: tuple[Operand, ...] = ()
    sets_flags: bool = False  # because they are wanted. A short form may set them too, where nothing reads them
    condition: Condition | None = None  # of a branch
    placement: Placement = "in line"  # of the code that a branch skips
    targets: tuple[Label, ...] = ()  # where it may jump
    weight: float = 1  # how often it runs, roughly, beside the others of its function
    gathered: bool = False  # see `Assembler.bursts`
    remark: str = ""

    @property
    def mnemonic(self) -> str:
        return self.operation.mnemonic

    @property
    def is_copy(self) -> bool:
        return self.mnemonic == "mov" and isinstance(self.operands[1], Value) and not self.sets_flags

    @cached_property
    def address(self) -> Address | None:
        return next((operand for operand in self.operands if isinstance(operand, Address)), None)

    @cached_property
    def reads(self) -> tuple[Value, ...]:
        return self._with_role("rm")

    @cached_property
    def writes(self) -> tuple[Value, ...]:
        moved = values_in(self.address.base) if self.address and self.address.advance else ()
        return (*self._with_role("wm"), *moved)

    def _with_role(self, wanted: str) -> tuple[Value, ...]:
        operands = zip(self.operands, self.operation.roles, strict=True)
        return tuple(value for operand, role in operands if role in wanted for value in values_in(operand))

    def renamed(self, names: Mapping[Value, Value]) -> "Instruction":
        if names.keys().isdisjoint(self.reads + self.writes):
            return self
        return replace(self, operands=tuple(_mapped(operand, lambda v: names.get(v, v)) for operand in self.operands))


def _mapped(operand: Operand, new: Callable[[Value], Value]) -> Operand:
    def single(part: int | Value | Shifted) -> int | Value | Shifted:
        if isinstance(part, Shifted):
            return replace(part, value=new(part.value))
        return new(part) if isinstance(part, Value) else part

    match operand:
        case Address(base, offset, advance):
            return Address(new(base) if isinstance(base, Value) else base, single(offset), advance)
        case tuple():
            return tuple(map(new, operand))
        case Label() | Entries():
            return operand
    return single(operand)

"""A function's stack, from the top: its slots, the registers that it saves, and the arguments after the fourth."""

from collections.abc import Collection, Iterable, Sequence

from ntc.backend.arm.code import AssemblyError, Instruction, Slot
from ntc.backend.arm.isa import LOW_REGISTERS, LR, VECTOR_REGISTERS, Isa
from ntc.backend.arm.placing import Item

ARGUMENT_REGISTERS = 4
PRESERVED = (*range(4, 12), LR)
PRESERVED_VECTORS = VECTOR_REGISTERS[4:]
FRAME_MAX = 508  # bytes that one short instruction adds to sp


def register_name(register: int) -> str:
    if register in VECTOR_REGISTERS:
        return f"q{VECTOR_REGISTERS.index(register)}"
    return "lr" if register == LR else f"r{register}"


def register_list(registers: Iterable[int], last: str = "") -> str:
    runs: list[list[int]] = []
    for register in registers:
        if runs and runs[-1][-1] == register - 1:
            runs[-1].append(register)
        else:
            runs.append([register])
    names = [f"r{run[0]}-r{run[-1]}" if len(run) > 2 else ", ".join(map(register_name, run)) for run in runs]
    return "{" + ", ".join([*names, last] if last else names) + "}"


def _set_apart(items: list[Item]) -> list[Item]:
    """The code after these has the frame of the code before them."""
    return [Item("", unwind=(".cfi_remember_state",)), *items, Item("", unwind=(".cfi_restore_state",))]


class Frame:
    def __init__(self, code: Sequence[Instruction], used: Collection[int], isa: Isa) -> None:
        slots = dict.fromkeys(i.address.base for i in code if i.address and isinstance(i.address.base, Slot))
        own = [slot for slot in slots if slot.argument is None]
        self._bytes = 4 * len(own)
        if self._bytes > FRAME_MAX:
            raise AssemblyError(f"the function needs {self._bytes} bytes of stack")
        self._saves = any(register in used for register in PRESERVED)
        saved = [register for register in PRESERVED[:-1] if register in used]
        # Thumb-1 pushes only low registers, so the high ones pass through those.
        self._high = [] if isa.thumb2 else [register for register in saved if register >= LOW_REGISTERS]
        self._carriers = PRESERVED[: len(self._high)]
        self._pushed = sorted({*saved, *self._carriers} - set(self._high))
        self._vectors = max((n for n, register in enumerate(PRESERVED_VECTORS, 1) if register in used), default=0)
        above = len(own) + 4 * self._vectors + len(self._high) + len(self._pushed) + self._saves - ARGUMENT_REGISTERS
        self.offsets = {s: 4 * (own.index(s) if s.argument is None else above + s.argument) for s in slots}

    def prologue(self) -> list[Item]:
        items, depth = list[Item](), 0

        def take(code: str, size: int, taken: int, saved: Sequence[int] = ()) -> None:
            nonlocal depth
            depth += taken
            places = (f".cfi_offset {register}, {4 * at - depth}" for at, register in enumerate(saved))
            items.append(Item(code, size, unwind=(f".cfi_def_cfa_offset {depth}", *places)))

        if self._saves:
            saved = [*self._pushed, LR]
            take(f"push {register_list(self._pushed, 'lr')}", self._push_size, 4 * len(saved), saved)
        if self._high:
            items += [Item(f"mov r{low}, r{high}", 2) for low, high in self._carried]
            take(f"push {register_list(self._carriers)}", 2, 4 * len(self._high), self._high)
        if self._vectors:
            take(f"vpush {self._vector_list}", 4, 16 * self._vectors)
        if self._bytes:
            take(f"sub sp, #{self._bytes}", 2, self._bytes)
        return items

    def epilogue(self) -> list[Item]:
        def give(code: str, size: int, given: int, *more: str) -> Item:
            return Item(code, size, unwind=(f".cfi_adjust_cfa_offset -{given}", *more))

        items = [give(f"add sp, #{self._bytes}", 2, self._bytes)] * bool(self._bytes)
        items += [give(f"vpop {self._vector_list}", 4, 16 * self._vectors)] * bool(self._vectors)
        carried = (f".cfi_register {high}, {low}" for low, high in self._carried)
        items += [give(f"pop {register_list(self._carriers)}", 2, 4 * len(self._high), *carried)] * bool(self._high)
        items += [Item(f"mov r{high}, r{low}", 2) for low, high in self._carried]
        last = Item(f"pop {register_list(self._pushed, 'pc')}", self._push_size) if self._saves else Item("bx lr", 2)
        return _set_apart([*items, last]) if items else [last]

    def before_prologue(self, items: list[Item]) -> list[Item]:
        """For code that runs without the frame, but lies after the function."""
        restored = (f".cfi_restore {register}" for register in (*self._pushed, LR, *self._high))
        return _set_apart([Item("", unwind=(".cfi_def_cfa_offset 0", *restored)), *items])

    @property
    def _carried(self) -> list[tuple[int, int]]:
        return list(zip(self._carriers, self._high, strict=True))

    @property
    def _vector_list(self) -> str:
        """By their halves."""
        return f"{{d8-d{7 + 2 * self._vectors}}}"

    @property
    def _push_size(self) -> int:
        return 4 if any(register >= LOW_REGISTERS for register in self._pushed) else 2

"""A function's stack, from the top: its slots, the registers that it saves, and the arguments after the fourth."""

from collections.abc import Collection, Iterable, Sequence

from ntc.backend.arm.code import AssemblyError, Instruction, Slot
from ntc.backend.arm.isa import LOW_REGISTERS, LR, VECTOR_REGISTERS, Isa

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

    def prologue(self) -> list[tuple[str, int]]:
        """Instructions and their sizes."""
        lines = [(f"push {register_list(self._pushed, 'lr')}", self._push_size)] * self._saves
        lines += [(f"mov r{low}, r{high}", 2) for low, high in zip(self._carriers, self._high, strict=True)]
        lines += [(f"push {register_list(self._carriers)}", 2)] * bool(self._high)
        lines += [(f"vpush {self._vector_list}", 4)] * bool(self._vectors)
        return lines + [(f"sub sp, #{self._bytes}", 2)] * bool(self._bytes)

    def epilogue(self) -> list[tuple[str, int]]:
        lines = [(f"add sp, #{self._bytes}", 2)] * bool(self._bytes)
        lines += [(f"vpop {self._vector_list}", 4)] * bool(self._vectors)
        lines += [(f"pop {register_list(self._carriers)}", 2)] * bool(self._high)
        lines += [(f"mov r{high}, r{low}", 2) for low, high in zip(self._carriers, self._high, strict=True)]
        return [*lines, (f"pop {register_list(self._pushed, 'pc')}", self._push_size) if self._saves else ("bx lr", 2)]

    @property
    def _vector_list(self) -> str:
        """By their halves."""
        return f"{{d8-d{7 + 2 * self._vectors}}}"

    @property
    def _push_size(self) -> int:
        return 4 if any(register >= LOW_REGISTERS for register in self._pushed) else 2

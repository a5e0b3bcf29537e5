"""What start-up copies from slow flash to RAM. Even what fits a cache gains, as the caller's own code empties that."""

from collections.abc import Mapping
from dataclasses import dataclass

from ntc.backend.tuning import Tuning

LEFT_SHARE = 8  # one part in so many of the RAM is never filled with copies
LEFT_BYTES = 4096  # nor so much, which the test harness and its stack take
CODE_BYTES = 16_384  # allowed for the code, whose size is known only once it is linked


@dataclass(frozen=True)
class Placement:
    parameters: tuple[str, ...] = ()  # the structs in RAM, by symbol
    code_section: str | None = None  # of the step and the assembly, if they are in RAM


def place(tuning: Tuning, structs: Mapping[str, int], ram_bytes: int) -> Placement:
    """`structs` are the sizes of the parameters, and `ram_bytes` is what the model needs without copies.

    The smallest go first: a step reads all of a small struct, or of a filter, but only some rows of a large matrix.
    """
    memory = tuning.memory
    if tuning.small or not memory.copy_bytes:
        return Placement()
    free = memory.ram_bytes - ram_bytes - max(memory.ram_bytes // LEFT_SHARE, LEFT_BYTES)
    code_section = memory.code_section if free >= CODE_BYTES else None
    room, copied = min(free - CODE_BYTES * bool(code_section), memory.copy_bytes - ram_bytes), []
    for symbol in sorted(structs, key=structs.__getitem__):
        if (room := room - structs[symbol]) >= 0:
            copied.append(symbol)
    return Placement(tuple(copied), code_section)

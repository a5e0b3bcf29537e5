"""How slow a chip's flash is, and which caches hide that. flash.h holds the rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flash:
    wait_states: int  # the cycles for which a line that is not cached stalls its reader
    line_bytes: int  # what one read brings; a power of two
    code_lines: int  # in the cache of code
    data_lines: int | None = None  # in that of constants; None if they share the cache of code
    ways: int | None = None  # None if a line may lie anywhere in its cache
    prefetch: bool = False  # whether entering a line of code starts a read of the next

    @property
    def code_cache_bytes(self) -> int:
        return self.code_lines * self.line_bytes

    @property
    def read_cycles(self) -> int:
        """For which a read keeps the flash busy."""
        return self.wait_states + 1

"""What a board's counter counts. Behind a serial port an emulator looks like silicon, so the firmware times two
known loops, and the verdict rests on those."""

import enum
from dataclasses import dataclass
from typing import Literal

Source = Literal["measured", "estimated", "instructions"]

PASSES = 4096
SHORT_LOOP, LONG_LOOP = 2, 10  # instructions a pass; the last is a taken branch
TOLERANCE = 0.002
SLOT_TOLERANCE = 0.02  # for entering and leaving a loop
DUAL_ISSUE = (0xC27, 0xD22, 0xD23)  # the part numbers of the Cortex-M7, M55 and M85
UNKNOWN = 0xFFFF_FFFF


class Kind(enum.IntEnum):
    DWT = 1
    SYSTICK = 2  # the core has no DWT cycle counter
    DWT_IS_DEAD = 3


@dataclass(frozen=True)
class Counter:
    cpuid: int
    kind: int
    clock_hz: int
    short_ticks: tuple[int, ...]  # of several runs; the first warms the caches
    long_ticks: tuple[int, ...]

    @property
    def source(self) -> Source | None:
        """None if it does not move, or follows a PC's clock as that of QEMU without -icount does."""
        virtual = not self.cpuid >> 24  # ntc's own board has no implementer, whatever port leads to it
        short, long = self.short_ticks[-1], self.long_ticks[-1]
        steady = _close(self.short_ticks[-2], short) and _close(self.long_ticks[-2], long)
        if not (0 < short < long and (steady or virtual)):
            return None
        width = 2 if self.cpuid >> 4 & 0xFFF in DUAL_ISSUE and not virtual else 1
        # On silicon a taken branch costs more than an addition, unless all instructions go in pairs.
        in_pairs = width == 2 and _close(self._ticks_per_instruction, 1 / 2)
        if _close(short / SHORT_LOOP, long / LONG_LOOP) and not in_pairs:
            return "instructions"
        if virtual:
            return "estimated"
        # A pass takes whole issue slots, and no instruction takes less than one.
        slots = [ticks * width / PASSES for ticks in (short, long)]
        whole = all(abs(each - round(each)) <= SLOT_TOLERANCE for each in slots)
        slow_enough = round(slots[0]) >= SHORT_LOOP and round(slots[1]) >= LONG_LOOP
        return "measured" if self.kind != Kind.DWT_IS_DEAD and whole and slow_enough else None

    def count(self, ticks: int) -> int | None:
        """In cycles or instructions, as `source` says."""
        return None if self.source is None or ticks == UNKNOWN else self.scaled(ticks)

    def scaled(self, ticks: int) -> int:
        return round(ticks / self._ticks_per_instruction) if self.source == "instructions" else ticks

    @property
    def _ticks_per_instruction(self) -> float:
        return (self.long_ticks[-1] - self.short_ticks[-1]) / (PASSES * (LONG_LOOP - SHORT_LOOP))


def _close(one: float, other: float) -> bool:
    return abs(one - other) <= TOLERANCE * other

"""The most cycles that a step can wait for its flash, whatever the caches held before.

The core stalls only while the flash is busy, so each read that may be needed is charged its whole time. Code that fits
its cache is read once for each entry to its loop or function. Constants are taken to miss, unless their block has just
read the line. If code and constants share a cache and all fit, each line is read once in a step.
"""

import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ntc.cost.flow import TABLES, Block, Flow, Function
from ntc.cost.thumb import Load
from ntc.cost.values import UNSIGNED, Value, read_as
from ntc_hil.virtual.flash import Flash

RETURN_LINES = 2  # of the caller, which the step may have pushed out of the cache


@dataclass
class Waits:
    flow: Flow
    flash: Flash
    _lines: dict[int, frozenset[int]] = field(default_factory=dict)  # by function

    def of_step(self, step: Function, constants: range) -> tuple[int, bool]:
        """What a step pays once, and whether that covers all its reads. Its constants lie in that range of flash."""
        once = self._first_reads(RETURN_LINES)
        if self.flash.data_lines is not None:
            return once, False
        # A function's literals lie within it.
        functions = {self.flow.image.span_at(line * self.flash.line_bytes) for line in self.lines(step, step.blocks)}
        lines = self.lines(step, step.blocks).union(*map(self._lines_in, (constants, *functions)))
        return (once + self._first_reads(len(lines)), True) if self._fit(lines) else (once, False)

    def of_entry(self, function: Function, nodes: Iterable[int]) -> int | None:
        """For a loop or a whole function. None if its code may not stay in the cache while it runs."""
        lines = self.lines(function, nodes)
        return self._first_reads(len(lines)) if self.flash.data_lines is not None and self._fit(lines) else None

    def of_block(self, block: Block, loads: Sequence[Load], code_is_cached: bool) -> int:
        reads = self._constant_reads(loads) + (block.instructions[-1].decoded.id in TABLES)
        reads += 0 if code_is_cached else len(self._code_lines(block))
        reads += sum(len(self._lines_in(span)) for span in block.veneer) * 2  # and its literal
        # A prefetch in vain may be under way as the block begins, and another starts in its last line.
        return (reads + min(reads, 2) * self.flash.prefetch) * self.flash.read_cycles

    def lines(self, function: Function, nodes: Iterable[int]) -> frozenset[int]:
        """Of flash, that hold these blocks and all that they call."""
        found: set[int] = set()
        for block in (function.blocks[node] for node in nodes):
            found.update(self._code_lines(block), *map(self._lines_in, block.veneer))
            if block.callee is not None:
                if block.callee not in self._lines:
                    callee = self.flow.function(block.callee)
                    self._lines[block.callee] = self.lines(callee, callee.blocks)
                found |= self._lines[block.callee]
        return frozenset(found)

    def _first_reads(self, lines: int) -> int:
        return lines * (1 + self.flash.prefetch) * self.flash.read_cycles

    def _code_lines(self, block: Block) -> range:
        return self._lines_in(range(block.start, block.instructions[-1].end))

    def _lines_in(self, span: range) -> range:
        size = self.flash.line_bytes
        return (
            range(span.start // size, (span.stop - 1) // size + 1) if span.start in self.flow.image.flash else range(0)
        )

    def _fit(self, lines: frozenset[int]) -> bool:
        ways = min(self.flash.ways or self.flash.code_lines, self.flash.code_lines)
        sets = self.flash.code_lines // ways if ways else 1
        return all(count <= ways for count in collections.Counter(line % sets for line in lines).values())

    def _constant_reads(self, loads: Sequence[Load]) -> int:
        """An address is known only in part, so this follows aligned pieces, each of which lies within one line."""
        flash, reads = self.flash, 0
        lines = flash.code_lines if flash.data_lines is None else flash.data_lines
        kept = min(flash.ways or lines, lines) - (flash.data_lines is None)  # the block's own code may take a way
        recent: list[object] = []
        for load in filter(self._may_read_flash, loads):
            piece, moving = flash.line_bytes, Value(0, load.at.terms)
            while moving.over(piece) is None:
                piece //= 2
            pieces = range(load.at.constant // piece, (load.at.constant + load.size - 1) // piece + 1)
            missed = 0
            for key in ((moving, number) for number in pieces):
                missed += key not in recent
                recent = [key, *(other for other in recent if other != key)][: max(kept, 0)]
            reads += min(missed, 1 if load.aligned else 2)
        return reads

    def _may_read_flash(self, load: Load) -> bool:
        low, high = read_as(load.within, UNSIGNED) or UNSIGNED
        return low < self.flow.image.flash.stop and high >= self.flow.image.flash.start

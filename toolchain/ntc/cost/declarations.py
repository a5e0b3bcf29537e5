"""Finds in the machine code the limits that the C declares in comments, and the assembly in labels."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from ntc.backend.limits import Declared, in_comment, in_label
from ntc.codegen.render import Files
from ntc.cost.flow import Block, Function
from ntc.cost.nesting import Loop, Successors, reached
from ntc.cost.thumb import sets_flags
from ntc_hil.symbols import read_symbols

Line = tuple[str, int]  # a file's name, and the number of a line in it
NO_LINE: Line = ("", 0)


class Match(NamedTuple):
    declared: Declared
    line: Line | None  # None for a label
    spare: bool  # the head can be passed once more than the body runs, as where the test comes first
    unrolled: int  # the fewest passes of the source that one way round makes


class Declarations:
    def __init__(self, elf: ELFFile, library: Files) -> None:
        self._elf = elf
        self._labels = {s.address: found for s in read_symbols(elf) if (found := in_label(s.name))}
        self._sources = {PurePosixPath(path).name: text for path, text in library.items() if path.endswith(".c")}
        self._comments = {
            (file, number): found
            for file, text in self._sources.items()
            for number, line in enumerate(text.decode().split("\n"), 1)
            if "/*" in line and (found := in_comment(line))
        }

    def of_call(self, block: Block) -> tuple[Declared, Line] | None:
        line = self.line(block.instructions[-1].address)
        found = self._comments.get(line)
        return (found, line) if found and found.argument else None

    def of_loop(self, function: Function, loop: Loop) -> Iterator[Match]:
        """A label counts if every way round passes it. A comment counts if every way round passes a test of its
        line that can leave the loop, which the test of an inner loop cannot."""
        graph, blocks = function.successors, function.blocks
        marked: dict[tuple[Declared, Line | None], set[int]] = defaultdict(set)
        for node in loop.own_nodes:
            for instruction in blocks[node].instructions:
                if declared := self._labels.get(instruction.address):
                    marked[declared, None].add(node)
            declared = self._comments.get(tested := self.test_line(blocks[node]))
            if declared and not declared.argument and not loop.nodes.issuperset(graph[node]):
                marked[declared, tested].add(node)
        for (declared, line), nodes in marked.items():
            before = reached(graph, loop.head, loop.nodes - nodes)
            if loop.head not in before:
                # No compiler moves a store ahead of the test that guards it.
                stores = any(blocks[node].stores for node in before & loop.nodes | {loop.head})
                spare = not stores if line else not loop.nodes >= before
                yield Match(declared, line, spare, max(_fewest(graph, loop, nodes) // declared.tests, 1) if line else 1)

    def test_line(self, block: Block) -> Line:
        """That of its branch. One that was merged, made a return or added has none, and then its comparison tells."""
        last = block.instructions[-1]
        start, line = self._row(last.address)
        tests = [instruction for instruction in block.instructions if sets_flags(instruction)]
        if not tests or last.name.startswith("cb") or (start == last.address and line[1] and last.kind != "return"):
            return line
        return self.line(tests[-1].address)

    def line(self, address: int) -> Line:
        """The file and line of C that an instruction came from, where the compiler says."""
        return self._row(address)[1]

    def _row(self, address: int) -> tuple[int, Line]:
        at = bisect.bisect(self._lines, address, key=lambda row: row[0])
        return self._lines[at - 1] if at else (0, NO_LINE)

    @cached_property
    def _lines(self) -> list[tuple[int, Line]]:
        """Where each run of code begins. Of several rows for one address the last counts, and a start beats an end."""
        rows = []
        dwarf, wanted = self._elf.get_dwarf_info(), self._sources.keys()
        for unit in dwarf.iter_CUs() if dwarf.has_debug_info else ():
            if (program := dwarf.line_program_for_CU(unit)) is None:
                continue
            files = [PurePosixPath(entry.name.decode()).name for entry in program["file_entry"]]
            files = files if program["version"] >= 5 else ["", *files]
            for state in (entry.state for entry in program.get_entries() if entry.state) if wanted & {*files} else ():
                rows.append((state.address, NO_LINE if state.end_sequence else (files[state.file], state.line)))
        return sorted(rows, key=lambda row: (row[0], row[1][0] != ""))


def _fewest(graph: Successors, loop: Loop, marked: set[int]) -> int:
    """How many of these nodes every way round the loop passes."""
    starts, done, passed = {loop.head}, set[int](), 0
    while True:
        found = set().union(*(reached(graph, start, loop.nodes - marked) for start in starts))
        if passed and loop.head in found | starts:
            return passed
        stops = (found | starts) & marked - done
        starts, passed = {target for node in stops for target in graph[node]} & loop.nodes, passed + 1
        done |= stops

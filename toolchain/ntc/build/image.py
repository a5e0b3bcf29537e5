"""The code and constants of linked firmware, by the addresses at which they run."""

import bisect
import re
from collections.abc import Iterator

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ntc_hil.symbols import Symbol, read_symbols

# Code in RAM is too far from flash for one branch, so the linker adds these: LLVM's names, and GNU's.
VENEER = re.compile(r"__Thumb\w*?Thunk_(.+)|__(.+)_veneer")
WIDE = 0xE8  # an instruction whose second byte is at least this has four


class Image:
    def __init__(self, elf: ELFFile) -> None:
        self.symbols = read_symbols(elf)
        placed = {
            index: section
            for index, section in enumerate(elf.iter_sections())
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
        }
        self._parts = [(section["sh_addr"], section.data()) for section in placed.values()]
        text = next(section for section in placed.values() if section.name == ".text")
        self.flash = range(text["sh_addr"], text["sh_addr"] + text["sh_size"])
        self._functions = sorted((s for s in self.symbols if s.is_function), key=lambda s: (s.address, s.size))
        # Arm's mapping symbols mark where code ($t) and data ($d) begin.
        marks = [s for s in self.symbols if s.name[:2] in ("$t", "$d") and s.section in placed]
        self.marks = sorted((s.address, s.name[:2] == "$t") for s in marks)

    def address_of(self, name: str) -> int:
        return next(symbol.address for symbol in self.symbols if symbol.name == name)

    def library(self) -> tuple[range, range]:
        """Its part in flash, and the part that start-up copies to RAM."""
        at = {symbol.name: symbol.address for symbol in self.symbols}
        copied = range(at.get("ntc_model_copy_start", 0), at.get("ntc_model_copy_end", 0))
        return range(at["ntc_model_start"], at["ntc_model_end"]), copied

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes where the image ends."""
        parts = (data[address - start : address - start + size] for start, data in self._parts if address >= start)
        return next((bytes(part) for part in parts if part), b"")

    def is_code(self, address: int) -> bool:
        return self.marks[bisect.bisect(self.marks, (address, True)) - 1][1]

    def instructions(self, span: range) -> Iterator[range]:
        """The bytes of each instruction there, without the data between them."""
        address = span.start
        while address < span.stop:
            is_code = self.is_code(address)
            end = address + (4 if is_code and self.read(address + 1, 1)[0] >= WIDE else 2)
            if is_code:
                yield range(address, end)
            address = end

    def function_at(self, address: int) -> Symbol:
        return self._functions[self._position(address) - 1]

    def span_at(self, address: int) -> range:
        """Of the function there. One without a size reaches to the next."""
        function, later = self.function_at(address), self._functions[self._position(address) :]
        part_end = max(start + len(data) for start, data in self._parts if start <= function.address)
        end = later[0].address if later else part_end
        return range(function.address, function.address + function.size if function.size else min(end, part_end))

    def beyond_veneer(self, address: int) -> int | None:
        """The function that the veneer there leads to. None if there is no veneer."""
        function = self.function_at(address)
        if function.address != address or not VENEER.fullmatch(function.name):
            return None
        name = VENEER.sub(r"\1\2", function.name)
        return next((s.address for s in self._functions if s.name == name), None)

    def _position(self, address: int) -> int:
        return bisect.bisect(self._functions, address, key=lambda s: s.address)

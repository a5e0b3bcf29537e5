"""The symbol table of an ELF file."""

from dataclasses import dataclass

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int  # of a function, without the Thumb bit
    size: int
    is_function: bool
    section: int | str = 0  # its index, or a name such as SHN_ABS


def read_symbols(elf: ELFFile) -> list[Symbol]:
    table = elf.get_section_by_name(".symtab")
    if not isinstance(table, SymbolTableSection):
        raise ELFError("it has no symbol table")
    symbols = []
    for entry in table.iter_symbols():
        is_function = entry["st_info"]["type"] == "STT_FUNC"
        address = entry["st_value"] & ~is_function
        symbols.append(Symbol(entry.name, address, entry["st_size"], is_function, entry["st_shndx"]))
    return symbols

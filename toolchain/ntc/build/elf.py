"""Reads sizes from linked firmware, and audits it."""

import io
import re
from dataclasses import dataclass

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ntc.errors import NtcError

# Soft-float routines under the names of Arm's run-time ABI and of libgcc, and the heap.
FORBIDDEN = re.compile(r"__aeabi_(c?[fdh]|u?[il]2[fd])\w*|__[a-z]+[sdh]f(\d|[sd]i)?|_?(malloc|calloc|realloc|sbrk)")


@dataclass(frozen=True)
class Sizes:
    flash_bytes: int  # the library's code and parameters
    ram_bytes: int  # one state
    firmware_flash_bytes: int
    firmware_ram_bytes: int  # with the harness's buffers and its stack


def _symbols(elf: ELFFile) -> dict[str, int]:
    """Sizes by name."""
    table = elf.get_section_by_name(".symtab")
    if not isinstance(table, SymbolTableSection):
        raise ELFError("it has no symbol table")
    return {symbol.name: symbol["st_size"] for symbol in table.iter_symbols()}


def read_sizes(content: bytes) -> Sizes:
    elf = ELFFile(io.BytesIO(content))
    placed = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    return Sizes(
        flash_bytes=sum(s["sh_size"] for s in placed if s.name == ".model"),
        ram_bytes=_symbols(elf)["ntc_state"],
        firmware_flash_bytes=sum(s["sh_size"] for s in placed if s["sh_type"] != "SHT_NOBITS"),
        firmware_ram_bytes=sum(s["sh_size"] for s in placed if s.name in (".stack", ".data", ".bss")),
    )


def audit_elf(content: bytes, name: str) -> None:
    try:
        symbols = _symbols(ELFFile(io.BytesIO(content)))
    except ELFError as error:
        raise NtcError(f"{name}: not whole firmware ({error}); delete it and compile again") from None
    if found := sorted(filter(FORBIDDEN.fullmatch, symbols)):
        raise NtcError(f"{name} fails its audit: it links floating point or a heap: {', '.join(found)}")

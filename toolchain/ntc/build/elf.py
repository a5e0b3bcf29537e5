"""Reads sizes from linked firmware, and audits it."""

import functools
import io
import re
from dataclasses import dataclass

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ntc.build.image import Image
from ntc.build.stack import stack_bounds
from ntc.errors import NtcError
from ntc_hil.symbols import read_symbols

# Soft-float routines under the names of Arm's run-time ABI and of libgcc, and the heap.
FORBIDDEN = re.compile(r"__aeabi_(c?[fdh]|u?[il]2[fd])\w*|__[a-z]+[sdh]f(\d|[sd]i)?|_?(malloc|calloc|realloc|sbrk)")
MEASURED = "ntc_measured_"  # the harness's calls into the library


@dataclass(frozen=True)
class Sizes:
    flash_bytes: int  # the library's code and parameters
    ram_bytes: int  # one state, and the copies
    copied_bytes: int  # the code and parameters that start-up copies to RAM
    stack_bound_bytes: int  # of any call into the library, without the caller's callbacks
    firmware_flash_bytes: int | None
    firmware_ram_bytes: int | None  # with the harness's buffers and its stack


@functools.lru_cache(1)  # the link asks, and then its caller
def read_sizes(content: bytes) -> Sizes:
    elf = ELFFile(io.BytesIO(content))
    image = Image(elf)
    symbols, (model, copied) = {symbol.name: symbol for symbol in image.symbols}, image.library()
    placed = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    entries = [
        s
        for s in symbols.values()
        if s.is_function and (s.address in model or s.address in copied or s.name.startswith(MEASURED))
    ]
    return Sizes(
        flash_bytes=len(model) + len(copied),
        ram_bytes=symbols["ntc_state"].size + len(copied),
        copied_bytes=len(copied),
        stack_bound_bytes=max(stack_bounds(image, entries)),
        firmware_flash_bytes=sum(s["sh_size"] for s in placed if s["sh_type"] != "SHT_NOBITS"),
        firmware_ram_bytes=sum(s["sh_size"] for s in placed if s.name in (".stack", ".data", ".bss")),
    )


def audit_elf(content: bytes, name: str) -> None:
    try:
        names = [symbol.name for symbol in read_symbols(ELFFile(io.BytesIO(content)))]
    except ELFError as error:
        raise NtcError(f"{name}: not whole firmware ({error}); delete it and compile again") from None
    if found := sorted(filter(FORBIDDEN.fullmatch, names)):
        raise NtcError(f"{name} fails its audit: it links floating point or a heap: {', '.join(found)}")

"""Links the library with the serial harness, for a board without a framework."""

import re
import tempfile
from pathlib import Path

from ntc.board_files import Board, default_board
from ntc.build import platformio
from ntc.build.elf import audit_elf, read_sizes
from ntc.build.fit import MEMORIES, DoesNotFitError, check_worth_linking
from ntc.build.project import (
    OFFLINE_INI,
    STACK_BYTES,
    c_sources,
    defines,
    harness_files,
    harness_stack,
    package_files,
    platformio_files,
)
from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.errors import NtcError, suggest
from ntc.files import write_all
from ntc_hil import zig

ELF = "firmware.elf"
BUNDLED, GCC = COMPILERS = ("bundled", "gcc")
ZIG_TARGET = ("-target", "thumb-freestanding-eabi", "-mfloat-abi=soft")
C_FLAGS = ("-std=c99", "-O2", "-ffreestanding", "-fomit-frame-pointer")
REPRODUCIBLE = ("-fdebug-compilation-dir=.",)  # no scratch path in the ELF
MODEL_HEADER = "ntc_model.h"  # a part of the harness that does not include it serves any model
OVERFLOW = re.compile(r"region .(FLASH|RAM).:? overflowed by (\d+)")  # as both linkers put it


def choose_compiler(asked: str | None, board: Board | None) -> str:
    """By default, a real board gets what `ntc flash` will build with."""
    if asked is None:
        return GCC if board and board.platformio and board.bare_metal and platformio.has_gcc() else BUNDLED
    if asked.lower() not in COMPILERS:
        raise NtcError(f"unknown compiler {asked!r}; {suggest(asked, COMPILERS)}")
    if asked.lower() == GCC and (fault := platformio.gcc_fault()):
        raise NtcError(f"{fault}, or use --compiler bundled")
    return asked.lower()


def describe(compiler: str) -> str:
    if compiler == GCC:
        return f"{platformio.GCC} {platformio.gcc_version()} -O2, through PlatformIO"
    return f"zig cc {zig.version()} {' '.join(C_FLAGS)}"


def link(context: Context, library: Files, board: Board | None = None, compiler: str = BUNDLED) -> bytes:
    """The ELF, audited. It needs no network."""
    board = board or default_board(context.target)
    check_worth_linking(context, board)
    elf = _linked(context, library, board, compiler, STACK_BYTES)
    audit_elf(elf, "the firmware")
    stack_bytes = harness_stack(read_sizes(elf).stack_bound_bytes)
    return elf if stack_bytes == STACK_BYTES else _linked(context, library, board, compiler, stack_bytes)


def _linked(context: Context, library: Files, board: Board, compiler: str, stack_bytes: int) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_all(folder, library | harness_files(context, board, stack_bytes=stack_bytes))
        try:
            return (_with_gcc if compiler == GCC else _with_zig)(context, board, folder).read_bytes()
        except NtcError as error:
            if overflows := OVERFLOW.findall(str(error)):
                excesses = {m: [int(excess) for region, excess in overflows if region == m.upper()] for m in MEMORIES}
                shortfalls = {memory: max(each) for memory, each in excesses.items() if each}
                raise DoesNotFitError(context, board, shortfalls, exact=True) from None
            raise


def _with_zig(context: Context, board: Board, folder: Path) -> Path:
    flags = [*ZIG_TARGET, f"-mcpu={board.target.core.zig_cpu}", *C_FLAGS, *REPRODUCIBLE]
    # link.ld tells the library's objects from the harness by their names.
    objects = {source: source.removesuffix(".c") + ".o" for source in c_sources(context)}
    for source, target in objects.items():
        zig.cc(*flags, *defines(context, board), "-c", source, "-o", target, folder=folder)
    harness = [_source_or_cached(path.name, flags, folder) for path in sorted(folder.glob("harness/*.c"))]
    script = ["-T", "harness/link.ld", "-Wl,-e,ntc_reset"]
    zig.cc(*flags, "-Isrc", *harness, *objects.values(), *script, "-o", ELF, folder=folder)
    return folder / ELF


def _source_or_cached(name: str, flags: list[str], folder: Path) -> str:
    def build(scratch: Path) -> Path:
        zig.cc(*flags, "-c", f"harness/{name}", "-o", str(scratch / "harness.o"), folder=folder)
        return scratch / "harness.o"

    headers = [path for path in sorted(folder.glob("harness/*.h")) if path.name != MODEL_HEADER]
    texts = [path.read_bytes() for path in (folder / "harness" / name, *headers)]
    if {header.decode() for header in re.findall(rb'include\s*"(.*?)"', texts[0])} - {path.name for path in headers}:
        return f"harness/{name}"
    return str(zig.cached(repr((name, flags, texts)), ".o", build))


def _with_gcc(context: Context, board: Board, folder: Path) -> Path:
    write_all(folder, package_files(context) | platformio_files(context, board))
    platformio.run(folder, OFFLINE_INI)
    return platformio.built_elf(folder, OFFLINE_INI, board)

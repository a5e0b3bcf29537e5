"""The memory that a model takes on a board, found by linking it."""

import dataclasses

from ntc.board_files import Board
from ntc.build import firmware
from ntc.build.elf import Sizes, read_sizes
from ntc.build.fit import check_fit
from ntc.commands.result import Lines
from ntc.commands.subject import Subject


def linked(subject: Subject, board: Board, compiler: str) -> tuple[bytes, Sizes]:
    """Raises `DoesNotFitError`."""
    if board.bare_metal:
        elf = firmware.link(subject.context, subject.library, board, compiler)
        return elf, read_sizes(elf)
    # The Arduino core is a download, so the library is sized in firmware for the same processor.
    sizes = read_sizes(elf := firmware.link(subject.context, subject.library, None, compiler))
    check_fit(subject.context, board, {"flash": sizes.flash_bytes, "RAM": sizes.ram_bytes})
    return elf, dataclasses.replace(sizes, firmware_flash_bytes=None, firmware_ram_bytes=None)


def size_lines(sizes: Sizes) -> Lines:
    def line(model: int, whole: int | None) -> str:
        return f"{model:,} B for the model" + (f"; {whole:,} B with the test harness" if whole else "")

    return [
        ("RAM", line(sizes.ram_bytes, sizes.firmware_ram_bytes)),
        *[("", f"{sizes.copied_bytes:,} B of that are copies from flash, for speed; --copy-to-ram 0 makes none")]
        * bool(sizes.copied_bytes),
        ("flash", line(sizes.flash_bytes, sizes.firmware_flash_bytes)),
        ("stack bound", f"{sizes.stack_bound_bytes:,} B for any input, with this compiler"),
    ]

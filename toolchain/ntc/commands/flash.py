import dataclasses
import logging
import os
import re
from pathlib import Path

from ntc.atomic import locked
from ntc.build import destination, drives, platformio
from ntc.build.elf import read_sizes
from ntc.build.folder import last_build
from ntc.build.project import OFFLINE_INI, VENDOR_INI
from ntc.commands.result import PathName, Result
from ntc.commands.sizes import size_lines
from ntc.commands.subject import open_subject
from ntc.errors import NtcError

log = logging.getLogger("ntc")


def flash(build: PathName | None = None, *, upload_port: PathName | None = None, vendor: bool = False) -> Result:
    """Have PlatformIO build a compiled project as it is on disk, and upload it."""
    return upload(last_build() if build is None else Path(build), upload_port=upload_port, vendor=vendor)


def upload(
    folder: Path, *, upload_port: PathName | None = None, vendor: bool = False, serial_port: str | None = None
) -> Result:
    """With `serial_port`, only to the board that talks through it."""
    if folder.is_file():
        raise NtcError(f"{folder} is not a build folder; run `ntc compile {folder} --board BOARD`, then `ntc flash`")
    with locked(folder):
        return _upload(folder, None if upload_port is None else os.fspath(upload_port), vendor, serial_port)


def _upload(folder: Path, upload_port: str | None, vendor: bool, serial_port: str | None) -> Result:
    subject = open_subject(folder, None, None)  # refuses a build that its model has outdated
    board = subject.board
    if board is None or board.platformio is None:
        fault = f"{board.name} has no `platformio` entry" if board else "it was compiled for no board"
        raise NtcError(f"{folder} cannot be flashed: {fault}; compile it with --board, and one from `ntc boards`")

    offline = board.bare_metal and board.platformio.drive and platformio.has_gcc() and not vendor
    ini = OFFLINE_INI if offline else VENDOR_INI
    settings = platformio.upload_settings(folder, ini, board)
    pico = destination.bootsel_drive(board, settings, upload_port, serial_port)
    where = str(pico or destination.upload_port(board, offline, settings, upload_port, serial_port))
    uploading = [] if pico else ["-t", "upload", *([f"--upload-port={where}"] if where else [])]
    if not offline:
        log.warning(f"PlatformIO downloads the {board.platformio.platform} platform on first use, which takes minutes")
    try:
        platformio.run(folder, ini, "-e", board.name, *uploading)
    except NtcError as error:
        if not re.search(r"\[upload\]|upload_port", str(error)):  # it failed before the upload
            raise
        bootsel = " Hold BOOTSEL as you plug it in, mount its drive RPI-RP2, and try again."
        raise NtcError(f"{error}\nIs the board plugged in?{bootsel * destination.takes_bootsel(board)}") from None

    model_hash = subject.context.program.hash_text
    elf = platformio.built_elf(folder, ini, board)
    facts: dict[str, object] = {"board": board.name, "hash": model_hash, "project": str(folder / ini), "elf": str(elf)}
    lines = [("uploaded", f"{subject.context.prefix}, hash {model_hash}, to {board.name}"), ("from", str(elf))]
    facts["upload_port"] = where if where and where != destination.NO_DRIVE else None
    if facts["upload_port"]:
        lines.append(("to", where))
    copied = destination.copies(offline, settings) or (where and Path(where, drives.IMAGE).is_file())
    if pico:
        confirmed = drives.copy_to_pico(elf.with_suffix(".uf2"), pico)
    else:
        confirmed = not copied or drives.await_verdict(Path(where))
    if not confirmed:
        lines[0] = ("copied", f"{lines[0][1]}, which has not confirmed it; `ntc hil` tells what it runs")
    if not (board.bare_metal and elf.is_file()):
        return Result(True, facts, lines)
    sizes = read_sizes(elf.read_bytes())
    return Result(True, facts | dataclasses.asdict(sizes), lines + size_lines(sizes))

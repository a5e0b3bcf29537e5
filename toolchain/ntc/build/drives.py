"""The USB drives through which ST-LINK and DAPLink boards, and a Pico in BOOTSEL mode, take firmware."""

import contextlib
import os
import re
import time
from pathlib import Path

from platformio.device.list.util import list_logical_devices

from ntc.errors import NtcError

PAGES = ("mbed.htm", "mbed.html", "info_uf2.txt")  # that only a board's drive has
DETAILS = re.compile(r"^(Version: *(V\d+J|\d{4}\b)|Unique ID:|# DAPLink)", re.MULTILINE)
BOOTLOADER = re.compile(r"Mode: *Bootloader", re.IGNORECASE)  # a copy would replace the debugger's own firmware
NUCLEO_LABEL = re.compile(r"NODE?[_ ]([A-Z]\w{5})", re.IGNORECASE)  # as in NOD_F446RE
NOT_ST = re.compile(r"^Unique ID: *(?!0[78])\d", re.MULTILINE)  # Mbed numbers the Nucleos 07xx and 08xx
DISKS = Path("/dev/disk/by-id")  # on Linux, the name of a USB disk holds its serial number
BOOTSEL = re.compile(r"^Board-ID: *RPI-RP2", re.MULTILINE)
IMAGE = "firmware.bin"
REMOUNT_S = 10
POLL_S = 0.2


def is_board(drive: Path) -> bool:
    """By the files that its debugger puts there. A name proves nothing."""
    details = _text(drive, "details.txt")
    return bool(any(_file(drive, name) for name in PAGES) or DETAILS.search(details)) and not BOOTLOADER.search(details)


def mounted(board: str) -> list[Path]:
    """The boards' drives, without those that say they are another than this PlatformIO board."""
    drives = sorted({Path(device["path"]) for device in list_logical_devices()})
    return [drive for drive in drives if is_board(drive) and not _is_another(drive, board.lower())]


def in_bootsel(drive: Path) -> bool:
    """Such a Pico has no serial port. A new one starts so."""
    return bool(BOOTSEL.search(_text(drive, "info_uf2.txt")))


def picos_in_bootsel() -> list[Path]:
    return [drive for drive in mounted("pico") if in_bootsel(drive)]


def copy_to_pico(image: Path, drive: Path) -> bool:
    """Whether the drive then went away in time, as it does once the Pico runs the image."""
    with (drive / image.name).open("wb") as file:
        file.write(image.read_bytes())
        file.flush()
        with contextlib.suppress(OSError):  # it may restart before it has confirmed the last block
            os.fsync(file.fileno())
    deadline = time.monotonic() + REMOUNT_S
    while (waiting := in_bootsel(drive)) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return not waiting


def _is_another(drive: Path, board: str) -> bool:
    if label := NUCLEO_LABEL.match(drive.name):
        return label[1].lower() not in board
    not_st = _file(drive, "info_uf2.txt") or NOT_ST.search(_text(drive, "details.txt"))
    return board.startswith("nucleo_") and bool(not_st)


def has_serial(drive: Path, serial: str) -> bool:
    """Whether it belongs to the USB device with this serial number."""
    disks = [link.name for link in DISKS.glob("usb-*") if link.stat().st_rdev == drive.stat().st_dev]
    return serial.lower() in " ".join([*disks, _text(drive, "details.txt"), _text(drive, "mbed.htm")]).lower()


def await_verdict(drive: Path) -> bool:
    """After a copy the drive comes back without the image, and with FAIL.TXT if the board rejected it.

    False if it did not come back in time, so that nothing is known.
    """
    deadline = time.monotonic() + REMOUNT_S
    while not (back := not _file(drive, IMAGE) and is_board(drive)) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    if failure := _file(drive, "fail.txt"):
        raise NtcError(f"{failure}: the board rejected the firmware: {' '.join(_text(drive, 'fail.txt').split())}")
    return back


def _file(drive: Path, name: str) -> Path | None:
    """In any letter case. A drive may be unreadable, or vanish at any moment."""
    with contextlib.suppress(OSError):
        return next((path for path in drive.iterdir() if path.name.lower() == name), None)
    return None


def _text(drive: Path, name: str) -> str:
    with contextlib.suppress(OSError):
        if path := _file(drive, name):
            return path.read_text(encoding="ascii", errors="replace")
    return ""

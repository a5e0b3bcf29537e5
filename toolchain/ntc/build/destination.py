"""Chooses where an upload goes. It refuses to guess between boards, as a wrong guess erases one."""

import os
from collections.abc import Mapping
from pathlib import Path

from serial.tools import list_ports

from ntc.board_files import Board
from ntc.build import drives
from ntc.errors import NtcError

TWO_STEPS = "run `ntc flash --upload-port DRIVE`, and then this command without --flash"
NO_DRIVE = "no-board-drive"  # in place of a port, so that no vendor's platform goes looking for a drive by its name


def copies(offline: bool, settings: Mapping[str, str]) -> bool:
    """Whether the upload is a copy to a drive."""
    protocol = settings.get("upload_protocol")
    return protocol == "mbed" or (offline and protocol != "custom")


def bootsel_drive(board: Board, settings: Mapping[str, str], given: str | None, serial: str | None) -> Path | None:
    """The drive of a Pico that has no serial port yet. PlatformIO's uploader would look for that port, and fail."""
    if not takes_bootsel(board) or settings.get("upload_protocol") or (serial and port_exists(serial)):
        return None
    if given := given or settings.get("upload_port"):
        return Path(given).resolve() if drives.in_bootsel(Path(given)) else None
    found = drives.picos_in_bootsel()
    return _chosen(found, None) if found else None


def takes_bootsel(board: Board) -> bool:
    return board.platformio is not None and "raspberrypi" in board.platformio.platform


def port_exists(serial: str) -> bool:
    return "://" in serial or Path(serial).exists() or serial in (port.device for port in list_ports.comports())


def upload_port(board: Board, offline: bool, settings: Mapping[str, str], given: str | None, serial: str | None) -> str:
    """For PlatformIO; empty to let its uploader find the board.

    `settings` are those of user.ini. `serial` is the port that the board to be flashed talks through, if that is known.
    """
    assert board.platformio is not None
    protocol, given = settings.get("upload_protocol"), given or settings.get("upload_port")
    if copies(offline, settings):
        return str(_chosen([_checked(Path(given))] if given else drives.mounted(board.platformio.board), serial))
    if serial is not None:
        # A debugger's uploader, and the Teensy's, take the first board that they find.
        by_port = protocol is None and not board.bare_metal and board.platformio.platform != "teensy"
        if by_port or "UPLOAD_PORT" in settings.get("upload_command", ""):
            return serial
        _refuse_several([serial, *_twins(serial)])
    if given and protocol != "custom" and Path(given).is_dir():
        given = str(_checked(Path(given)).resolve())
    if protocol or not board.platformio.drive:
        return given or ""
    found = drives.mounted(board.platformio.board)
    _refuse_several(list(map(str, found)))
    return given or (str(_chosen(found, serial)) if found else NO_DRIVE)


def _refuse_several(boards: list[str]) -> None:
    if len(boards) > 1:
        raise NtcError(f"this uploader cannot choose among the boards at {', '.join(boards)}; unplug all but one")


def _checked(drive: Path) -> Path:
    if not drive.is_dir():
        raise NtcError(f"{drive} is not a folder; give the board's USB drive, or add --vendor to use its debugger")
    if not drives.is_board(drive):
        raise NtcError(
            f"{drive} is not a board's drive, which holds MBED.HTM or its debugger's DETAILS.TXT; nothing was written"
        )
    return drive


def _chosen(found: list[Path], serial: str | None) -> Path:
    if not found:
        raise NtcError(
            "no drive of this board is mounted. Is the board plugged in? Mount its USB drive and give it as "
            "--upload-port, or add --vendor to use its debugger"
        )
    names = ", ".join(map(str, found))
    if serial is None:
        if len(found) > 1:
            raise NtcError(f"several boards are mounted: {names}; give one of them as --upload-port")
        return found[0].resolve()
    numbers = {os.path.realpath(port.device): port.serial_number for port in list_ports.comports()}
    if not port_exists(serial):
        raise NtcError(f"there is no port {serial}, so nothing was flashed; plug the board in, or correct --port")
    own = numbers.get(os.path.realpath(serial))
    if own and len(matching := [drive for drive in found if drives.has_serial(drive, own)]) == 1:
        return matching[0].resolve()
    another_s = any(drives.has_serial(found[0], number) for number in numbers.values() if number and number != own)
    if len(found) > 1 or another_s or _twins(serial):
        raise NtcError(f"no drive is known to belong to the board at {serial} (found: {names}); {TWO_STEPS}")
    return found[0].resolve()


def _twins(serial: str) -> list[str]:
    """The ports of other USB devices of the same make."""
    ports = list_ports.comports()
    own = next((port for port in ports if os.path.realpath(port.device) == os.path.realpath(serial)), None)
    if own is None or own.vid is None:
        return []
    return sorted(port.device for port in ports if port.vid == own.vid and port.serial_number != own.serial_number)

"""Opens a serial port, and says what to do when that fails."""

import contextlib
import errno
from collections.abc import Iterator

import serial
from serial.tools import list_ports

from ntc_hil.errors import NtcError
from ntc_hil.link import BAUD, POLL_S

WRITE_S = 60  # twice what the largest input takes

serial.protocol_handler_packages.append("ntc_hil.virtual")


@contextlib.contextmanager
def open_port(url: str) -> Iterator[serial.SerialBase]:
    """`url` is a device, any pyserial URL, or `sim://CORE?elf=PATH`."""
    try:
        port = serial.serial_for_url(url, baudrate=BAUD, timeout=POLL_S, write_timeout=WRITE_S, exclusive=True)
    except (OSError, ValueError) as error:
        raise NtcError(f"cannot open {url}: {_remedy(error)}") from None
    try:
        with port:
            yield port
    except serial.SerialException as error:
        raise _broken(url, error) from None
    except OSError as error:
        if error.errno not in (errno.EIO, errno.ENXIO, errno.ENODEV):  # pyserial lets these through
            raise
        raise _broken(url, error) from None


def _remedy(error: Exception) -> str:
    match getattr(error, "errno", None):
        case errno.EACCES | errno.EPERM:
            return (
                "permission denied. Join the group that owns it, as in `sudo usermod -aG dialout $USER`, "
                "and log in again"
            )
        case errno.EBUSY | errno.EAGAIN:
            return "it is busy. Close the serial monitor, or the other ntc, that has it open"
        case errno.ENOENT:
            fault = "there is no such port"
        case _:
            fault = str(error)
    found = ", ".join(sorted(port.device for port in list_ports.comports()))
    others = f"These ports exist: {found}" if found else "No serial port was found; plug the board in, by a data cable"
    return f"{fault}. {others}. For a virtual board, use sim://cortex-m4"


def _broken(url: str, error: OSError) -> NtcError:
    return NtcError(f"{url}: the link broke ({error}); check the cable, and that no other program has the port open")

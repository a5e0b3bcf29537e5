"""pyserial's handler for `sim://CORE?elf=PATH[&count=instructions][&flash=JSON]`, found by this module's name."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import serial

from ntc_hil.virtual.flash import Flash
from ntc_hil.virtual.machine import Machine


class Serial(serial.SerialBase):
    """Each write runs the firmware until it waits for more, so a read never has to wait."""

    def open(self) -> None:
        url = urlsplit(self.port or "")
        options = parse_qs(url.query)
        elf = options.get("elf")
        if not elf:
            raise serial.SerialException("the URL names no firmware, as in sim://cortex-m4?elf=firmware.elf")
        flash = Flash(**json.loads(options["flash"][0])) if "flash" in options else None
        counts = options.get("count") == ["instructions"]
        self.machine = Machine(url.netloc, Path(elf[0]), count_instructions=counts, flash=flash)
        self._unread = b""
        self.is_open = True

    def close(self) -> None:
        self.is_open = False

    @property
    def in_waiting(self) -> int:
        return len(self._unread)

    def write(self, data: Any) -> int:
        self._unread += self.machine.exchange(bytes(data))
        return len(data)

    def read(self, size: int = 1) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def reset_input_buffer(self) -> None:
        self._unread = b""

    def _reconfigure_port(self) -> None:
        """Baud rate and timeouts mean nothing here."""

"""A conversation with the harness over any pyserial port."""

import contextlib
import struct
import time
from collections.abc import Iterator

import serial

from ntc_hil import protocol
from ntc_hil.errors import NtcError
from ntc_hil.protocol import Command, Hello, Report, Status

BAUD = 115_200
SILENCE_S = 2.0  # without a byte, before a request is sent again
REPLY_S = 60.0  # for a whole reply, however many bytes keep coming
ATTEMPTS = 3

REFUSALS = {
    Status.BAD_REQUEST: "the board did not understand a request; compile and flash the firmware again",
    Status.NOT_RESET: "the board restarted in the middle of a sample; check its power and its watchdog",
}

serial.protocol_handler_packages.append("ntc_hil.virtual")


class Board:
    def __init__(self, port: serial.SerialBase) -> None:
        self._port = port
        self._sequence = 0
        self._received = b""
        self.hello = Hello.parse(self._request(Command.HELLO))

    def reset(self) -> None:
        self._request(Command.RESET)

    def control(self, number: int, value: int) -> None:
        self._request(Command.CONTROL, struct.pack("<Ii", number, value))

    def step(self, packed_input: bytes) -> Report:
        body = self._request(Command.STEP, packed_input)
        return Report.parse(body, self.hello.outputs, self.hello.signal_words)

    def state(self) -> Report:
        return Report.parse(self._request(Command.STATE), self.hello.outputs, self.hello.state_words)

    def _request(self, command: Command, body: bytes = b"") -> bytes:
        """A repeat carries the same sequence number, by which the board knows not to step again."""
        self._sequence = (self._sequence + 1) % 256
        request = protocol.frame(bytes([protocol.VERSION, self._sequence, command, 0]) + body)
        for _ in range(ATTEMPTS):
            self._port.write(request)
            if (reply := self._reply()) is not None:
                return reply
        raise NtcError(
            f"{self._port.name}: no valid answer to {ATTEMPTS} requests; check the port, and that the board "
            f"runs the firmware from `ntc compile` at {BAUD} baud"
        )

    def _reply(self) -> bytes | None:
        """The body of the reply to the current request, or None if the request should go out again."""
        for data in self._frames():
            payload = protocol.unframe(data)
            if payload is None or len(payload) < 3:
                return None
            version, sequence, status = payload[:3]
            if version != protocol.VERSION:
                raise NtcError(
                    f"{self._port.name}: the firmware speaks protocol {version} and this ntc speaks "
                    f"{protocol.VERSION}; compile and flash the firmware again"
                )
            if status == Status.DAMAGED:
                return None
            if sequence == self._sequence:
                if status != Status.OK:
                    reason = REFUSALS.get(status, REFUSALS[Status.BAD_REQUEST])  # type: ignore[call-overload]
                    raise NtcError(f"{self._port.name}: {reason}")
                return payload[3:]
        return None

    def _frames(self) -> Iterator[bytes]:
        deadline = time.monotonic() + REPLY_S
        while time.monotonic() < deadline:
            data, delimiter, rest = self._received.partition(protocol.DELIMITER)
            if delimiter:
                self._received = rest
                yield data
            elif more := self._port.read(max(1, self._port.in_waiting)):  # type: ignore[attr-defined]
                self._received += more
            else:
                break
        self._received = b""


@contextlib.contextmanager
def connect(url: str) -> Iterator[Board]:
    """`url` is a device, any pyserial URL, or `sim://CORE?elf=PATH`."""
    try:
        port = serial.serial_for_url(url, baudrate=BAUD, timeout=SILENCE_S, write_timeout=REPLY_S)
    except (serial.SerialException, ValueError) as error:
        raise NtcError(f"cannot open {url}: {error}. For a virtual board, use sim://cortex-m4") from None
    try:
        with port:
            yield Board(port)
    except serial.SerialException as error:
        raise NtcError(f"{url}: the link broke: {error}; check the cable") from None

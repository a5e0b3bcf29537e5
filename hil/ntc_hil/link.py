"""Requests and replies over a line that may lose, damage, repeat or delay bytes."""

import secrets
import struct
import time

import serial

from ntc_hil import protocol
from ntc_hil.errors import NothingLearnedError, NtcError, UnknownRequestError
from ntc_hil.protocol import HEADER, STALE, Command, Status

BAUD = 115_200
POLL_S = 0.05  # the port's timeout
PATIENCE_S = (1, 1, 1, 1, 2, 4)  # for each attempt, beyond the time of the bytes themselves
BYTE_S = 0.001  # a tenth of the line's speed


class Link:
    def __init__(self, port: serial.SerialBase) -> None:
        self._port = port
        self._sequence = secrets.randbits(16)  # so that no reply left from an earlier session passes for ours
        self._received = bytearray()
        self._bytes_heard = 0
        self.retries = 0

    def request(self, command: Command, body: bytes = b"", *, reply_bytes: int = 128) -> bytes:
        """The reply's body, of at most `reply_bytes`.

        A repeat carries the same sequence number, by which the board knows not to act again.
        """
        self._sequence = (self._sequence + 1) % 2**16
        self._bytes_heard = 0
        request = protocol.frame(HEADER.pack(protocol.VERSION, command, self._sequence) + body)
        for attempt, patience in enumerate(PATIENCE_S):
            if attempt:
                # A board that answers damage is deaf meanwhile, and its UART keeps one byte, which damages the next
                # request in turn. So end whatever it holds, and let it answer that first.
                self._port.write(protocol.DELIMITER)
                if (reply := self._await(command, patience, reply_bytes, damaged=True)) is not None:
                    return reply
            self._port.write(request)
            if (reply := self._await(command, patience + BYTE_S * len(request), reply_bytes)) is not None:
                return reply
            self.retries += 1
        raise self._unanswered(command)

    def _await(self, command: Command, seconds: float, reply_bytes: int, damaged: bool = False) -> bytes | None:
        """None if the request should go out again. After damage, that waits for the board to finish talking."""
        while seconds > 0:
            while protocol.DELIMITER in self._received:
                data, _, self._received = self._received.partition(protocol.DELIMITER)
                payload = protocol.unframe(bytes(data)) or b""
                if len(payload) < HEADER.size or payload[:2] == bytes([protocol.VERSION, Status.DAMAGED]):
                    damaged = damaged or bool(data)
                elif (reply := self._accept(command, payload)) is not None:
                    return reply
            before = time.monotonic()
            more = self._port.read(max(1, self._port.in_waiting))  # type: ignore[attr-defined]
            if damaged and not more:
                return None
            self._received += more
            self._bytes_heard += len(more)
            # Only a reply's worth of bytes buys time, so endless chatter cannot hold the link.
            seconds += BYTE_S * min(len(more), reply_bytes) - (time.monotonic() - before if more else POLL_S)
            reply_bytes = max(reply_bytes - len(more), 0)
        return None

    def _accept(self, command: Command, payload: bytes) -> bytes | None:
        """None for a reply to some other request."""
        (version, status, sequence), body = HEADER.unpack_from(payload), payload[HEADER.size :]
        if version != protocol.VERSION:
            raise self._error(f"its firmware speaks protocol {version}, and this ntc {protocol.VERSION}; {STALE}")
        if sequence != self._sequence:
            return None
        if status == Status.OK:
            return body
        if status == Status.HARD_FAULT and len(body) == 4:
            raise self._error(hard_fault(*struct.unpack("<I", body)))
        if status == Status.NOT_RESET and command == Command.SAVE:
            nothing = "the board holds nothing learned since it last started; give it samples with --data"
            raise NothingLearnedError(*self._error(nothing).args)
        if status == Status.NOT_RESET:
            raise self._error("the board restarted in the middle of a sample; check its power and its watchdog")
        raise UnknownRequestError(*self._error(f"the board did not understand a request; {STALE}").args)

    def _unanswered(self, command: Command) -> NtcError:
        if command != Command.HELLO:
            return self._error(
                f"the board stopped answering, after {len(PATIENCE_S)} tries; check the cable, "
                "and that no other program has the port open"
            )
        heard = f"it sends bytes, but no answer from ntc's firmware at {BAUD} baud"
        return self._error(
            f"{heard if self._bytes_heard else 'the board is silent'}; check that this is its port, "
            "run `ntc flash`, and press its reset button"
        )

    def _error(self, message: str) -> NtcError:
        return NtcError(f"{self._port.name}: {message}")


def hard_fault(address: int) -> str:
    if not address:
        return "the firmware took a hard fault as its stack overflowed; build it with a larger -DNTC_STACK_BYTES"
    return (
        f"the firmware took a hard fault at {address:#010x}; `arm-none-eabi-addr2line -f -e firmware.elf {address:#x}` "
        "names the function. Check that it was compiled for this board"
    )

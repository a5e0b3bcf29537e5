"""A conversation with the harness."""

import contextlib
import struct
from collections.abc import Iterator

import serial

from ntc_hil.link import Link
from ntc_hil.ports import open_port
from ntc_hil.protocol import Command, Hello, Report

WORD_BYTES_MAX = 11  # two varints, and their framing


class Board:
    def __init__(self, port: serial.SerialBase) -> None:
        self.link = Link(port)
        self.hello = Hello.parse(self.link.request(Command.HELLO))

    def reset(self) -> None:
        self.link.request(Command.RESET)

    def control(self, number: int, value: int) -> None:
        self.link.request(Command.CONTROL, struct.pack("<Ii", number, value))

    def step(self, packed_input: bytes) -> Report:
        return self._report(Command.STEP, packed_input, self.hello.signal_words)

    def state(self) -> Report:
        return self._report(Command.STATE, b"", self.hello.state_words)

    def _report(self, command: Command, body: bytes, words: int) -> Report:
        reply = self.link.request(command, body, reply_bytes=WORD_BYTES_MAX * (self.hello.outputs + words + 3))
        return Report.parse(reply, self.hello.outputs, words)


@contextlib.contextmanager
def connect(url: str, wait_s: float = 0) -> Iterator[Board]:
    with open_port(url, wait_s) as port:
        yield Board(port)

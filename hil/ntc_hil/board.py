"""A conversation with the harness."""

import contextlib
import struct
from collections.abc import Iterator

import serial

from ntc_hil.errors import NtcError, UnknownRequestError
from ntc_hil.link import Link
from ntc_hil.ports import open_port
from ntc_hil.protocol import NOTHING_WANTED, PIECE, STALE, Build, Command, Hello, Report

WORD_BYTES_MAX = 11  # two varints, and their framing
LOAD_REQUESTS_MIN = 10_000  # a board returns to the head for each variable, and a model has at most 4,000


class Board:
    def __init__(self, port: serial.SerialBase) -> None:
        self.port = port
        self.link = Link(port)
        self.hello = Hello.parse(self.link.request(Command.HELLO))

    def build(self) -> Build:
        """Older firmware cannot say, and must still give up what it has learned."""
        try:
            return Build.parse(self.link.request(Command.BUILD, reply_bytes=8 * self.hello.signal_words))
        except UnknownRequestError:
            return Build()

    def reset(self) -> None:
        self.link.request(Command.RESET)

    def control(self, number: int, value: int) -> None:
        self.link.request(Command.CONTROL, struct.pack("<Ii", number, value))

    def step(self, packed_input: bytes) -> Report:
        return self._report(Command.STEP, packed_input, self.hello.signal_words)

    def state(self) -> Report:
        return self._report(Command.STATE, b"", self.hello.state_words)

    def clear(self) -> None:
        self.link.request(Command.CLEAR)

    def learn(self, label: int) -> Report:
        return self._report(Command.LEARN, struct.pack("<i", label), self.hello.signal_words)

    def save(self, size: int) -> bytes:
        """A checkpoint, which should have about this size."""
        return self.link.request(Command.SAVE, reply_bytes=2 * size)

    def load(self, checkpoint: bytes) -> tuple[int, Report]:
        """What `NAME_load` returned. The board asks for each piece as it reads it: most of them twice."""
        wanted, words = 0, self.hello.signal_words
        for _ in range(LOAD_REQUESTS_MIN + len(checkpoint) // 32):
            piece = PIECE.pack(len(checkpoint), wanted, checkpoint[wanted : wanted + PIECE.size])
            reply = self.link.request(Command.LOAD, piece, reply_bytes=self._report_bytes(words))
            if (wanted := int.from_bytes(reply[:4], "little")) == NOTHING_WANTED:
                return int.from_bytes(reply[4:8], "little"), Report.parse(reply[8:], self.hello.outputs, words)
        raise NtcError(f"the board does not finish loading the checkpoint; {STALE}")

    def _report(self, command: Command, body: bytes, words: int) -> Report:
        reply = self.link.request(command, body, reply_bytes=self._report_bytes(words))
        return Report.parse(reply, self.hello.outputs, words)

    def _report_bytes(self, words: int) -> int:
        return WORD_BYTES_MAX * (self.hello.outputs + words + 3)


@contextlib.contextmanager
def connect(url: str) -> Iterator[Board]:
    with open_port(url) as port:
        yield Board(port)

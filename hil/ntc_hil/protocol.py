"""The bytes of the serial protocol. docs/protocol.md defines it, and firmware/ holds the other side."""

import enum
import struct
import zlib
from dataclasses import dataclass

import numpy as np
from cobs import cobs
from numpy.typing import NDArray

from ntc_hil.counter import Counter
from ntc_hil.errors import NtcError

VERSION = 1
DELIMITER = b"\0"
HEADER = struct.Struct("<BBH")  # version, command or status, sequence
PIECE = struct.Struct("<II256s")  # a checkpoint's length, an offset, and its bytes from there
NOTHING_WANTED = 2**32 - 1
STALE = "flash the board again: `ntc flash`"


class Command(enum.IntEnum):
    HELLO = 1
    RESET = 2
    CONTROL = 3
    STEP = 4
    STATE = 5
    CLEAR = 6
    LEARN = 7
    SAVE = 8
    LOAD = 9
    BUILD = 10


class Status(enum.IntEnum):
    OK = 0
    DAMAGED = 1
    WRONG_VERSION = 2
    BAD_REQUEST = 3
    NOT_RESET = 4
    HARD_FAULT = 5


def frame(payload: bytes) -> bytes:
    """The delimiter in front ends any noise that came before."""
    return DELIMITER + bytes(cobs.encode(payload + struct.pack("<I", zlib.crc32(payload)))) + DELIMITER


def unframe(data: bytes) -> bytes | None:
    """The payload of a frame without its delimiter, or None if it is damaged."""
    try:
        decoded: bytes = cobs.decode(data)
    except cobs.DecodeError:
        return None
    payload = decoded[:-4]
    return payload if decoded[-4:] == struct.pack("<I", zlib.crc32(payload)) else None


def state_crc(words: NDArray[np.int64]) -> int:
    return zlib.crc32(words.astype("<i4").tobytes())


@dataclass(frozen=True)
class Hello:
    model_hash: int
    ram_bytes: int
    flash_bytes: int  # 0 if the firmware cannot tell
    outputs: int
    signal_words: int
    state_words: int
    counter: Counter

    @staticmethod
    def parse(body: bytes) -> "Hello":
        try:
            model_hash, ram, flash, outputs, signals, words, cpuid, kind, clock_hz, *ticks = struct.unpack(
                "<Q14I", body
            )
        except struct.error:
            raise NtcError(f"the board's firmware is from another release of ntc; {STALE}") from None
        counter = Counter(cpuid, kind, clock_hz, tuple(ticks[::2]), tuple(ticks[1::2]))
        return Hello(model_hash, ram, flash, outputs, signals, words, counter)


@dataclass(frozen=True)
class Build:
    """How the library was built."""

    portable: bool = False  # it has none of the assembly
    copied_bytes: int = 0  # to RAM
    layer_ticks: tuple[int, ...] = ()  # over all steps since the board started; empty unless it counts them

    @staticmethod
    def parse(body: bytes) -> "Build":
        portable, copied_bytes, *ticks = struct.unpack(f"<2I{len(body) // 8 - 1}Q", body)
        return Build(bool(portable), copied_bytes, tuple(ticks))


@dataclass(frozen=True, eq=False)
class Report:
    """A board's account of its last step or label."""

    ticks: int  # of the board's counter
    stack_bytes: int
    output: NDArray[np.int64]
    words: NDArray[np.int64]  # the leading words of the canonical state
    crc: int  # of the whole canonical state

    @staticmethod
    def parse(body: bytes, outputs: int, words: int) -> "Report":
        ticks, stack_bytes, crc = struct.unpack("<3I", body[:8] + body[-4:])
        values = _expand(body[8:-4], outputs + words)
        return Report(ticks, stack_bytes, values[:outputs], values[outputs:], crc)


def _expand(data: bytes, length: int) -> NDArray[np.int64]:
    """Words from pairs of varints: how many zeros to skip, then a zigzag-coded word."""
    numbers, number, shift = [], 0, 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    if shift or len(numbers) % 2 or sum(numbers[::2]) + len(numbers) // 2 > length:
        raise NtcError(f"the board's report does not fit its model; {STALE}")
    skips, zigzag = np.array(numbers, np.int64).reshape(-1, 2).T
    words = np.zeros(length, np.int64)
    words[np.cumsum(skips + 1) - 1] = (zigzag >> 1) ^ -(zigzag & 1)
    return words

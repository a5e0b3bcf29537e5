"""Writes and reads checkpoints: the specification that `library/checkpoint.c.j2` must match byte for byte.

Users keep these bytes for years. A change to what is written needs a new version, and every old one stays readable.
"""

import enum
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Ints
from ntc.ir.learned import Learned, Step
from ntc.ir.program import Program
from ntc.ops.fixed import rescale

MAGIC = b"NTCK"
VERSION = 1
FRAME = struct.Struct("<4sII")  # magic, version, length: these and the final CRC are the same in every version
IDENTITY = struct.Struct("<Q")
WORD = struct.Struct("<I")  # a text's length, or the CRC
FORMAT = struct.Struct("<BbH")  # bits, exponent, mantissa
RATIO_BITS = 15
SLACK_BITS = 8  # a converted value may pass its range by 2^-8 of the width, as two roundings of one range differ

Codes = Mapping[tuple[str, str], Ints]
"""Learned values by layer and variable."""
Formats = list[tuple[int, Step]]
"""The bits and step of each variable."""


class Status(enum.IntEnum):
    """What the library's calls return. The C header is generated from this list."""

    OK = 0
    DAMAGED = 1
    NEWER_VERSION = 2
    OTHER_MODEL = 3
    OTHER_LAYOUT = 4
    NOT_FOUND = 5
    FLASH_FAILED = 6
    BAD_LABEL = 7
    OUT_OF_RANGE = 8


STATUS_MEANINGS = {
    Status.OK: "done",
    Status.DAMAGED: "not a checkpoint, or one that is cut short or fails its checksum",
    Status.NEWER_VERSION: "a checkpoint in a later format than this release reads",
    Status.OTHER_MODEL: "a checkpoint of another model",
    Status.OTHER_LAYOUT: "a checkpoint of this model, saved with another realization or other axes",
    Status.NOT_FOUND: "neither slot holds a whole checkpoint",
    Status.FLASH_FAILED: "a callback failed, a save did not read back, or the slots are too small",
    Status.BAD_LABEL: "the label is not one of the classes",
    Status.OUT_OF_RANGE: "a checkpoint of this model, with values past this build's ranges",
}
REMEDIES = {
    Status.DAMAGED: "save or pull it again",
    Status.NEWER_VERSION: "upgrade ntc",
    Status.OTHER_MODEL: "use the weights, sizes and chain constants that it was saved with",
    Status.OTHER_LAYOUT: "state the `realization` that it was saved with, or the data that its `axes` were found on",
    Status.OUT_OF_RANGE: "state the `update_rms`, `deviations`, `bound`, `norm` and `span` that it was saved with",
}


class RefusedCheckpointError(NtcError):
    def __init__(self, status: Status, pins: str = "", detail: str = "") -> None:
        remedy = REMEDIES[status]
        if status == Status.OTHER_LAYOUT and "chosen:" in pins:
            remedy = "use `realization: auto`"
        if pins:
            remedy += ". It records these lines for net.yaml, in the order of the layers:\n    "
            remedy += pins.strip().replace("\n", "\n    ")
        super().__init__(f"this is {STATUS_MEANINGS[status]}{detail}; {remedy}")
        self.status = status


@dataclass(frozen=True)
class Entry:
    layer: str
    variable: str
    length: int
    format: Learned


@dataclass(frozen=True)
class Layout:
    """Everything in a program's checkpoints that does not depend on what it has learned."""

    identity: int
    contents: bytes  # a line for each learner: a checkpoint loads only where this is the same
    pins: bytes  # for people
    entries: tuple[Entry, ...]
    earlier: "Layout | None" = None  # of release 0.1, if that had fewer variables

    @staticmethod
    def of(program: Program) -> "Layout":
        own, earlier = (Layout._of(program, with_added) for with_added in (True, False))
        return own if own == earlier else replace(own, earlier=earlier)

    @staticmethod
    def _of(program: Program, with_added: bool) -> "Layout":
        entries = tuple(
            Entry(layer.name, name, layer.variables[name], learned)
            for layer in program.learners
            for name, learned in layer.learned.items()
            if with_added or not learned.added
        )
        contents = ""
        for layer in program.learners:
            contents += " ".join(f"{e.variable}[{e.length}]" for e in entries if e.layer == layer.name)
            contents += f"; {layer.basis}\n" if layer.basis else "\n"
        pins = "".join(f"{layer.pin}\n" for layer in program.learners if layer.pin)
        return Layout(program.identity, contents.encode("ascii"), pins.encode("ascii"), entries)

    def saved_in(self, checkpoint: bytes) -> "Layout":
        """The earlier layout if the checkpoint's contents are as long as that one's, or else this one."""
        length = checkpoint[self.contents_start : self.contents_start + WORD.size]
        return self.earlier if self.earlier and length == WORD.pack(len(self.earlier.contents)) else self

    @property
    def contents_start(self) -> int:
        """Where the identity ends, and the length of `contents` begins."""
        return FRAME.size + IDENTITY.size

    @property
    def pins_start(self) -> int:
        return self.contents_start + WORD.size + len(self.contents)

    @property
    def formats_start(self) -> int:
        return self.pins_start + WORD.size + len(self.pins)

    @property
    def size(self) -> int:
        bits = sum(entry.length * entry.format.bits for entry in self.entries)
        return self.formats_start + FORMAT.size * len(self.entries) + -(-bits // 8) + WORD.size

    @property
    def formats(self) -> Formats:
        return [(entry.format.bits, entry.format.step) for entry in self.entries]

    @property
    def head(self) -> bytes:
        """All that comes before the codes."""
        texts = b"".join(WORD.pack(len(text)) + text for text in (self.contents, self.pins))
        formats = b"".join(FORMAT.pack(bits, step.exponent, step.mantissa) for bits, step in self.formats)
        return FRAME.pack(MAGIC, VERSION, self.size) + IDENTITY.pack(self.identity) + texts + formats


def encode(layout: Layout, codes: Codes) -> bytes:
    planes = [(codes[e.layer, e.variable][:, None] >> np.arange(e.format.bits) & 1).ravel() for e in layout.entries]
    body = layout.head + np.packbits(np.concatenate(planes).astype(np.uint8), bitorder="little").tobytes()
    return body + WORD.pack(zlib.crc32(body))


def decode(layout: Layout, checkpoint: bytes) -> Codes:
    """The codes in this layout's formats. Bytes after the checkpoint's own end are ignored."""
    codes = {(entry.layer, entry.variable): np.zeros(entry.length, np.int64) for entry in layout.entries}
    layout = layout.saved_in(checkpoint)
    formats, pins, stream = _opened(layout, checkpoint)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), bitorder="little")
    for entry, (width, step) in zip(layout.entries, formats, strict=True):
        plane, bits = np.split(bits, [entry.length * width])
        places = np.append(2 ** np.arange(width - 1), -(2 ** (width - 1)))
        saved, own = plane.reshape(-1, width).astype(np.int64) @ places, entry.format
        free = _converted(saved, step, own.step)
        held = codes[entry.layer, entry.variable] = np.clip(free, own.low, own.high)
        if formats != layout.formats and abs(free - held).max() > (own.high - own.low) >> SLACK_BITS:
            worst = int(abs(free - held).argmax())
            value, end = saved[worst] * float(step), held[worst] * float(own.step)
            detail = f" ({entry.variable} of {entry.layer!r} would be clipped from {value:.4g} to {end:.4g})"
            raise RefusedCheckpointError(Status.OUT_OF_RANGE, pins, detail)
    return codes


def saved_formats(layout: Layout, checkpoint: bytes) -> Formats:
    """Refuses what `decode` does, except values that are out of range."""
    return _opened(layout.saved_in(checkpoint), checkpoint)[0]


def _opened(layout: Layout, checkpoint: bytes) -> tuple[Formats, str, bytes]:
    """The formats, the pins as text that is safe to print, and the stream of codes."""
    magic, version, size = FRAME.unpack_from(checkpoint.ljust(FRAME.size, b"\0"))
    end = size - WORD.size
    whole = magic == MAGIC and layout.contents_start <= end and size <= len(checkpoint)
    if not whole or checkpoint[end:size] != WORD.pack(zlib.crc32(checkpoint[:end])):
        raise RefusedCheckpointError(Status.DAMAGED)
    if version != VERSION:
        raise RefusedCheckpointError(Status.NEWER_VERSION)
    body, head = checkpoint[:end], layout.head
    if body[FRAME.size : layout.contents_start] != head[FRAME.size : layout.contents_start]:
        raise RefusedCheckpointError(Status.OTHER_MODEL)

    def text(start: int) -> tuple[bytes, int]:
        stop = start + WORD.size + int.from_bytes(body[start : start + WORD.size], "little")
        return body[start + WORD.size : stop], stop

    raw_pins, formats_start = text(text(layout.contents_start)[1])
    pins = ascii(raw_pins.decode("latin-1"))[1:-1].replace("\\n", "\n")
    if body[layout.contents_start : layout.pins_start] != head[layout.contents_start : layout.pins_start]:
        raise RefusedCheckpointError(Status.OTHER_LAYOUT, pins)
    codes_start = formats_start + FORMAT.size * len(layout.entries)
    if codes_start > end:
        raise RefusedCheckpointError(Status.DAMAGED)
    table = list(FORMAT.iter_unpack(body[formats_start:codes_start]))
    total = sum(entry.length * bits for entry, (bits, _, _) in zip(layout.entries, table, strict=True))
    if any(not 1 <= bits <= 32 or mantissa < 2**15 for bits, _, mantissa in table) or codes_start - -total // 8 != end:
        raise RefusedCheckpointError(Status.DAMAGED)
    return [(bits, Step(mantissa, exponent)) for bits, exponent, mantissa in table], pins, body[codes_start:]


def _converted(codes: Ints, saved: Step, own: Step) -> Ints:
    """To the nearest code. Equal steps change nothing; others are matched to one part in 2^15."""
    ratio = ((saved.mantissa << RATIO_BITS) + own.mantissa // 2) // own.mantissa
    shift = min(RATIO_BITS + own.exponent - saved.exponent, 62)
    # A product is 0 or at least 2^14, so these limits change only values that are far out of range anyway.
    scaled = codes * ratio if shift > 0 else np.clip(codes * ratio, -(2**32), 2**32)
    return rescale(scaled, min(-shift, 30))

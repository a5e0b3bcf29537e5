"""How an image's output lies in RAM. `templates/images/maps.j2` reads and writes it."""

import math
from dataclasses import dataclass

import numpy as np

from ntc.ir.c_layer import WORD_BITS, Buffer
from ntc.ir.formats import Format
from ntc.ir.image import Reading, Shape
from ntc.ir.program import Program

SHORT_INDEX_BITS = 15  # an index with no more is divided by one 32-bit multiplication


@dataclass(frozen=True)
class Map:
    """A bit for each value that is not zero, and unless those are spikes, the values.

    Both lie [row][channel][column], so that the rows which a window spans are one run of words.
    """

    owner: str  # the layer whose state or scratch holds it
    shape: Shape
    format: Format
    held: int  # rows; row r lies at r % held
    dense: bool  # every value is stored. If not, a value means something only where its bit is set
    has_bits: bool = True  # a dense map needs them only for a convolution
    in_scratch: bool = False
    passing: bool = False  # its owner computes a row only when asked for it
    suffix: str = ""  # of the names of its arrays

    @staticmethod
    def of(program: Program, name: str) -> "Map":
        image, output = program.images[name], program[name].format
        readings = [r for reader in program.images.values() for r in reader.readings if r.source == name]
        dense = output.kind == "analog" or (image.kept and bool(output.value_bits))
        in_scratch, held = image.passing and not image.kept, image.shape.rows
        if in_scratch:  # the rows that two windows share, up to a power of two
            held = min(1 << max(readings[0].overlap - 1, 0).bit_length(), held)
        has_bits = not dense or any(reading.convolves for reading in readings)
        return Map(name, image.shape, output, held, dense, has_bits, in_scratch, image.passing)

    @staticmethod
    def read_by(program: Program, reader: str, reading: Reading, tag: str) -> "Map":
        """The source's own map, or else a copy in the reader's scratch: of a list, or of the reader's last output."""
        assert reading.shape
        image = program.images.get(reading.source)
        if image and image.shape == reading.shape and reading.source != reader:
            return Map.of(program, reading.source)
        output = program[reading.source].format
        dense = image is not None and reading.source == reader and Map.of(program, reader).dense
        return Map(reader, reading.shape, output, reading.shape.rows, dense, in_scratch=True, suffix=f"_in{tag}")

    @property
    def whole(self) -> bool:
        return self.held == self.shape.rows

    @property
    def last_row(self) -> int:
        return self.shape.rows - 1

    @property
    def has_values(self) -> bool:
        return bool(self.format.value_bits)

    @property
    def pitch(self) -> int:
        """The bits of one channel in one row: a power of two, with which a row fills whole words."""
        return max(1 << (self.shape.columns - 1).bit_length(), WORD_BITS // math.gcd(self.shape.channels, WORD_BITS))

    @property
    def pitch_shift(self) -> int:
        return self.pitch.bit_length() - 1

    @property
    def folds(self) -> list[int]:
        """The shifts that lay all the channels of a word over one another."""
        return [shift for shift in (16, 8, 4, 2, 1) if shift >= self.pitch]

    @property
    def row_words(self) -> int:
        return self.shape.channels * self.pitch // WORD_BITS

    @property
    def words(self) -> int:
        return self.held * self.row_words

    @property
    def length(self) -> int:
        return self.held * self.shape.row_size

    @property
    def line_words(self) -> int:
        """That hold the columns of one channel in one row."""
        return -(-self.shape.columns // WORD_BITS)

    @property
    def line_mask(self) -> int:
        """Of the columns in the last of those words."""
        return (2 << (self.shape.columns - 1) % WORD_BITS) - 1

    def buffers(self) -> dict[str, Buffer]:
        rows = "[row]" if self.whole else f"[row % {self.held}]" * (self.held > 1)
        what = "a copy of the source, " * bool(self.suffix) + rows + f"[{self.shape.channels} channels]"
        bits = Buffer(
            np.dtype(np.uint32), self.words, f"a bit for each output that is not 0: {what}[{self.pitch} bits]"
        )
        valid = "" if self.dense else ", where its bit is set"
        values = Buffer(self.format.dtype, self.length, f"each output{valid}: {what}[{self.shape.columns} columns]")
        parts = (("bits", bits, self.has_bits), ("values", values, self.has_values))
        return {name + self.suffix: buffer for name, buffer, needed in parts if needed}


def reciprocal(divisor: int, size: int) -> tuple[int, int]:
    """A factor and a shift that divide any index below `size` exactly. The factor is 1 where they would not help."""
    bits = (divisor - 1).bit_length()
    if divisor == 2**bits or size > 2**SHORT_INDEX_BITS:
        return 1, 0
    return -(-(2 ** (SHORT_INDEX_BITS + bits)) // divisor), SHORT_INDEX_BITS + bits

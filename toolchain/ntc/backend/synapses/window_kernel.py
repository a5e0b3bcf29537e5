"""What the assembly of `backend/kernels/window.py` needs to add events to sums that lie position by position."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.c_layer import Kernel
from ntc.ops.window import Axis, Window

RECORD_WORDS = 4  # of the geometry, for each row and each column
WORDS_MAX = 96  # of the filters in one unrolled row, at up to 72 bytes of code each
OFFSET_MAX = 4095  # of a load
IMMEDIATE_MAX = 0xFFFF
THUMB1_IMMEDIATE_MAX = 0xFF
THUMB1_SOURCES_MAX = 2**15  # it divides an index by one short multiply
THUMB1_COLUMNS_MAX = 64  # a column takes at least 22 bytes, and a branch over them all spans 2 kB


@dataclass(frozen=True)
class WindowKernel(Kernel):
    window: Window
    value_bits: int
    lanes: bool  # a word of a filter holds four weights, for 16-bit sums; or else two, for 32-bit sums
    widened: bool  # for ARMv6-M: two weights in place of those four
    words: int  # of the filters, for one tap
    mark_shift: int | None  # None where no marks are kept

    @property
    def columns(self) -> int:
        """The most that one event reaches."""
        axis = self.window.columns
        return min(-(-axis.taps // axis.stride), axis.outputs)

    @property
    def one_row(self) -> bool:
        """Whether no event reaches a second."""
        return bool(_reach(self.window.rows)[1].max() <= 1)

    @property
    def tap_bytes(self) -> int:
        return 4 * self.words

    @property
    def position_bytes(self) -> int:
        return self.tap_bytes * (1 if self.widened else 2)

    @property
    def row_bytes(self) -> int:
        """Of the sums."""
        return self.position_bytes * self.window.columns.outputs

    @property
    def column_step(self) -> int:
        """Bytes by which the filter moves back, from one column of sums to the next."""
        return self.tap_bytes * self.window.columns.stride

    @property
    def row_step(self) -> int:
        """And from one row to the next."""
        return self.tap_bytes * self.window.columns.taps * self.window.rows.stride

    @property
    def channel_bytes(self) -> int:
        return self.tap_bytes * self.window.taps

    @property
    def fits(self) -> bool:
        if self.columns * self.words > WORDS_MAX or self.value_bits > 16:
            return False
        if self.widened:
            short = self.tap_bytes + self.column_step <= THUMB1_IMMEDIATE_MAX and self.columns <= THUMB1_COLUMNS_MAX
            return short and not self.mark_shift and self.window.sources <= THUMB1_SOURCES_MAX
        near = (
            max(self.columns * max(self.column_step, self.position_bytes), 16 * self.window.rows.size + 12)
            <= OFFSET_MAX
        )
        steps = (self.row_bytes, self.row_step, self.channel_bytes, self.window.rows.size, self.window.columns.size)
        return near and max(steps) <= IMMEDIATE_MAX

    def geometry(self) -> Array:
        """Four words for each source row, then for each source column. The template says what they are."""
        window = self.window
        first, count, tap = _reach(window.columns)
        shift = self.mark_shift or 0
        marks = (2 << ((first + count - 1).clip(0) >> shift)) - (1 << (first >> shift))
        columns = [
            tap * self.tap_bytes - (0 if self.widened else (self.columns - 1) * self.column_step),
            first * self.position_bytes,
            np.where((count > 0) & (self.mark_shift is not None), marks, 0),
            self.columns - count,
        ]
        first, count, tap = _reach(window.rows)
        after_sums = self.row_bytes * window.rows.outputs
        rows = [tap * self.tap_bytes * window.columns.taps, first * self.row_bytes, after_sums + 4 * first, count]
        return np.asarray(np.vstack([np.column_stack(rows), np.column_stack(columns)]).ravel() % 2**32, np.uint32)


def short_reciprocal(divisor: int) -> tuple[int, int]:
    """A factor and a shift that divide any value below `THUMB1_SOURCES_MAX` exactly, within 32 bits."""
    bits = (divisor - 1).bit_length()
    return (1, bits) if divisor == 2**bits else (2 ** (15 + bits) // divisor + 1, 15 + bits)


def _reach(axis: Axis) -> tuple[Array, Array, Array]:
    """For each source: the first output that reads it, how many do, and the tap by which the first does."""
    at = np.arange(axis.size) + axis.before
    first = np.maximum(-((axis.reach - at) // axis.stride), 0)
    count = (np.minimum(at // axis.stride + 1, axis.outputs) - first).clip(0)
    return first * (count > 0), count, (at - first * axis.stride) * (count > 0)

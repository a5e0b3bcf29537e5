"""What the assembly of `backend/kernels/window.py` needs to add events to sums that lie position by position."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.c_layer import Kernel
from ntc.ops.window import Axis, Window

RECORD_WORDS = 4  # of the geometry, for each row and each column
WORDS_MAX = 96  # of the filters in one unrolled row, at up to 72 bytes of code each
OFFSET_MAX = 4095  # of a load
THUMB1_STEP_MAX = 0xFF  # bytes that one instruction takes off a pointer; a column's code is then no longer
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
            short = self.tap_bytes + self.column_step <= THUMB1_STEP_MAX and self.columns <= THUMB1_COLUMNS_MAX
            return short and not self.mark_shift and self.window.short_indices
        return self.columns * max(self.column_step, self.position_bytes) <= OFFSET_MAX

    def geometry(self, marks_offset: int) -> Array:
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
        rows = [tap * self.tap_bytes * window.columns.taps, first * self.row_bytes, marks_offset + 4 * first, count]
        return np.asarray(np.vstack([np.column_stack(rows), np.column_stack(columns)]).ravel() % 2**32, np.uint32)


def _reach(axis: Axis) -> tuple[Array, Array, Array]:
    """For each source: the first output that reads it, how many do, and the tap by which the first does."""
    at = np.arange(axis.size) + axis.before
    first = np.maximum(-((axis.reach - at) // axis.stride), 0)
    count = (np.minimum(at // axis.stride + 1, axis.outputs) - first).clip(0)
    return first * (count > 0), count, (at - first * axis.stride) * (count > 0)

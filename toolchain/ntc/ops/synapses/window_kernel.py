"""What the assembly of `kernels/window.c.j2` needs to add events to sums that lie position by position."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.c_layer import Kernel
from ntc.ops.window import Axis, Window

WORDS_MAX = 256  # of the filters in one unrolled row, at 16 to 28 bytes of code each
OFFSET_MAX = 4095  # of a load
IMMEDIATE_MAX = 0xFFFF


@dataclass(frozen=True)
class WindowKernel(Kernel):
    window: Window
    value_bits: int
    lanes: bool  # or else a word of a filter holds two 16-bit weights, for two 32-bit sums
    words: int  # of the filters, for one tap
    mark_shift: int | None  # None where no marks are kept

    @property
    def columns(self) -> int:
        """The most that one event reaches."""
        axis = self.window.columns
        return min(-(-axis.taps // axis.stride), axis.outputs)

    @property
    def tap_bytes(self) -> int:
        return 4 * self.words

    @property
    def position_bytes(self) -> int:
        return self.tap_bytes * (1 if self.lanes else 2)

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
        near = self.columns * max(self.column_step, self.position_bytes) <= OFFSET_MAX
        steps = (self.row_bytes, self.row_step, self.channel_bytes, self.window.rows.size, self.window.columns.size)
        return near and max(steps) <= IMMEDIATE_MAX and self.columns * self.words <= WORDS_MAX and self.value_bits <= 16

    def geometry(self) -> Array:
        """Four words for each source column, then for each source row. The template says what they are."""
        window = self.window
        first, count, tap = _reach(window.columns)
        shift = self.mark_shift or 0
        marks = (2 << ((first + count - 1).clip(0) >> shift)) - (1 << (first >> shift))
        code_bytes = 4 * self.words * (4 if self.lanes else 7)  # for one column: each instruction takes 32 bits
        columns = [
            tap * self.tap_bytes - (self.columns - 1) * self.column_step,
            first * self.position_bytes,
            np.where((count > 0) & (self.mark_shift is not None), marks, 0),
            (self.columns - count) * code_bytes,
        ]
        first, count, tap = _reach(window.rows)
        rows = [tap * self.tap_bytes * window.columns.taps, first * self.row_bytes, 4 * first, count]
        return np.asarray(np.vstack([np.column_stack(columns), np.column_stack(rows)]).ravel() % 2**32, np.uint32)


def _reach(axis: Axis) -> tuple[Array, Array, Array]:
    """For each source: the first output that reads it, how many do, and the tap by which the first does."""
    at = np.arange(axis.size) + axis.before
    first = np.maximum(-((axis.reach - at) // axis.stride), 0)
    count = (np.minimum(at // axis.stride + 1, axis.outputs) - first).clip(0)
    return first * (count > 0), count, (at - first * axis.stride) * (count > 0)

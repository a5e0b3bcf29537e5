"""Convolutions: each event adds a slice of the filters to the sums at the positions that see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.backend.layout import scratch_struct
from ntc.backend.synapses.plan import LANE_MAX, SynapsesInC, named_by_content, signed
from ntc.backend.synapses.window_kernel import WindowKernel
from ntc.ir.c_layer import Buffer, Constant
from ntc.ops.window import Window


class Scatter(SynapsesInC):
    method = "convolution"

    @property
    def window(self) -> Window:
        assert self.synapses.window
        return self.synapses.window

    @property
    def shared(self) -> bool:
        """Whether all positions have the same filters."""
        return self.synapses.repeats == self.window.positions

    @property
    def group_outputs(self) -> int:
        """The channels that one source feeds."""
        return self.group_size // self.window.positions

    @property
    def group_size(self) -> int:
        return self.size // self.window.groups

    def constants(self) -> dict[str, Constant]:
        weights = self.synapses.weights
        filters = weights.reshape(self.window.groups, self.group_outputs, -1, weights.shape[1])
        layout = f"{'' if self.shared else '[position]'}[source channel][tap][{self.group_outputs} channels]"
        return self._plain_weights(filters.transpose(2, 0, 3, 1), layout)


@dataclass(frozen=True, eq=False)
class ByPosition(Scatter):
    """The sums of one position lie side by side, in `cells`, so that an event adds whole words of the filters.

    Where they are safe, two 16-bit lanes share a word. The low one starts at 2^15, so that it never borrows.
    """

    method = "by_position"

    touched_only: bool = False  # the layer updates only the positions that an event reached, straight from `cells`
    spills: bool = False  # events that the lanes cannot hold may go straight to the membranes

    @property
    def weight_bits(self) -> int:
        """Its kernels add whole bytes."""
        return max(self.synapses.bits, 8)

    @property
    def applies(self) -> bool:
        if self.tuning.small and self.synapses.bits < self.weight_bits:
            return False
        plain = self.window.groups == self.window.rows.dilation == self.window.columns.dilation == 1
        return plain and self.shared and super().sum_bits == 32 and (self.lanes or self.touched_only)

    @property
    def lanes(self) -> bool:
        narrow = self.synapses.bits <= 8 and self.group_outputs > 1
        return narrow and (self.peak <= LANE_MAX or (self.spills and self.synapses.source_format.kind != "analog"))

    @property
    def sum_bits(self) -> int:
        return 16 if self.lanes and not self.touched_only else 32

    @property
    def padded_size(self) -> int:
        return self.size + self.size % 2

    @property
    def load(self) -> int | None:
        """The summed magnitudes of the events that the lanes hold, if the sources can bring more."""
        return self.lane_load if self.lanes and self.peak > LANE_MAX else None

    @property
    def channels(self) -> int:
        """The cells of one position."""
        unit = (4 if self.tuning.dsp else 2) if self.lanes else 1
        return -(-self.group_outputs // unit) * unit

    @property
    def words(self) -> int:
        """Of one position."""
        return self.channels // 2 if self.lanes else self.channels

    @property
    def widened(self) -> bool:
        """Whether the filters are stored as wide as the lanes, for a core that cannot widen bytes as it adds them."""
        return self.lanes and (self.kernel is None or self.kernel.widened)

    @property
    def tap_length(self) -> int:
        """The elements of the stored filters for one tap."""
        return self.words if self.widened else self.channels

    @property
    def paired_channels(self) -> int:
        """All, or all but a last odd one."""
        return self.group_outputs // 2 * 2

    @property
    def mark_columns(self) -> int:
        return 1 << self.mark_shift

    @property
    def mark_shift(self) -> int:
        """A row has one word of marks, so each mark stands for 2^shift columns."""
        return ((self.window.columns.outputs - 1) // 32).bit_length()

    @property
    def marks_in_row(self) -> int:
        return ((self.window.columns.outputs - 1) >> self.mark_shift) + 1

    @property
    def marks(self) -> int:
        return self.marks_in_row * self.window.rows.outputs

    @cached_property
    def kernel(self) -> WindowKernel | None:
        thumb1 = self.tuning.thumb1 and self.lanes
        dsp = self.tuning.dsp and (self.lanes or (self.weight_bits == 16 and self.channels % 2 == 0))
        kernel = WindowKernel(
            name=f"add_c{self.channels}",
            template="kernels/window.c.j2",
            window=self.window,
            value_bits=self.value_bits,
            lanes=self.lanes,
            widened=thumb1,
            words=self.channels // (4 if dsp and self.lanes else 2),
            mark_shift=self.mark_shift if self.touched_only else None,
        )
        return named_by_content(kernel) if (dsp or thumb1) and kernel.fits and not self.tuning.small else None

    def constants(self) -> dict[str, Constant]:
        constants = self._filters()
        if kernel := self.kernel:
            marks = scratch_struct(self.scratch()).offset("marks") if self.touched_only else 0
            constants[f"geometry{self.tag}"] = Constant(kernel.geometry(marks), f"for {kernel.name}")
        if self.load:
            constants["load"] = Constant(np.array(self.load, np.uint32), "the lanes hold magnitudes of this total")
        return constants

    def _filters(self) -> dict[str, Constant]:
        if not self.lanes:
            return super().constants()
        filters = np.pad(self.synapses.weights, ((0, self.channels - self.group_outputs), (0, 0))).T
        if not self.widened:
            table = filters.reshape(-1, 2, 2).transpose(0, 2, 1).astype(np.int8)
            layout = f"[source channel][tap][{self.channels} channels, as 0, 2, 1, 3]"
            return self._weights(table, layout)
        words = (filters[:, ::2] + (filters[:, 1::2] << 16)) % 2**32
        layout = f"[source channel][tap][{self.words} words of w0 + w1 * 2^16]"
        return self._weights(words.astype(np.uint32), layout)

    def scratch(self) -> dict[str, Buffer]:
        window, half = self.window, np.dtype(np.uint16)
        cells = Buffer(
            half if self.lanes else signed(32), window.positions * self.channels, "sums, position by position"
        )
        if not self.touched_only:
            return super().scratch() | {f"cells{self.tag}": cells}
        return {
            "cells": cells,
            "marks": Buffer(np.dtype(np.uint32), window.rows.outputs, "for each row, the columns that were touched"),
            "ends": Buffer(np.dtype(np.uint32), self.group_outputs, "of each channel's spikes, among the events"),
        }

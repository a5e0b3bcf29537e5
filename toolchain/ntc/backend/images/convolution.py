"""One row of a convolution: each event in the rows that it spans adds a slice of the filters to its sums."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ntc.backend.images.maps import Map
from ntc.backend.images.sums import Feeder
from ntc.backend.synapses.plan import LANE_MAX, NIBBLE_START, signed, whole_words
from ntc.backend.tuning import Tuning
from ntc.ir.arrays import Array, Ints
from ntc.ir.c_layer import WORD_BITS, Buffer, Constant, per_neuron
from ntc.ir.image import Reading
from ntc.ops.window import Axis, Window

Packing = Literal["plain", "nibbles", "bytes", "pairs"]
"""How a tap's weights are stored. `bytes` are in the order 0, 2, 1, 3, and `pairs` are words of w0 + w1 * 2^16."""

UNROLLED_WORDS = 36  # of sums that one event adds to, at about 12 bytes of code each
WORD_CYCLES, COLUMN_CYCLES, LOOP_CYCLES = 4, 7, 10  # to add to a word; for each pass over the columns, and to start it
MARK_BITS = 31  # the last bit of a kernel's result says that its lanes may have overflowed
DE_BRUIJN = 0x077CB531  # its top five bits differ for each of its 32 shifts
ROW_CYCLES, CALL_CYCLES = 5, 100  # for each row that an event reaches; to call the kernel for a row, and clear that
FIND_CYCLES, FLIP_CYCLES = 12, 32  # to find a word or an event; to find a flip, and all its rows
RESTING_GAIN = 2  # that flips must give, if all neurons must then be updated in place of a few
EXCESS_MARGIN = 4  # times the data's mean, that the lanes must hold
COUNT_GUESS = 64  # without data, larger values than this are taken to overflow the lanes


@dataclass(frozen=True, eq=False)
class Convolution(Feeder):
    """The sums of a row lie [column][channel].

    The portable C has whole sums. Assembly keeps them in 16-bit lanes where it can, two to a word. The low lane
    starts at 2^15, so that it never borrows.
    """

    method = "convolution"

    window: Window
    source: Map
    tuning: Tuning
    assembled: bool  # assembly reads the sums
    alone: bool  # no other synapses enter the layer
    rests: bool  # the layer can leave out the columns that no event reached
    reading: Reading

    @property
    def kept(self) -> bool:
        return self.reading.kept or self.follows_flips

    @property
    def marks(self) -> bool:
        """Whether it tells the layer which columns were reached."""
        return self.rests and not self.kept

    @property
    def channels(self) -> int:
        return len(self.synapses.scales) // self.window.positions

    @property
    def group_outputs(self) -> int:
        """The channels that one source feeds."""
        return self.channels // self.window.groups

    @property
    def shared(self) -> bool:
        """Whether all positions have the same filters."""
        return self.synapses.repeats == self.window.positions

    @property
    def has_kernel(self) -> bool:
        plain = self.shared and self.window.groups == self.window.columns.dilation == 1
        return self.assembled and plain and not (self.tuning.thumb1 and self.sum_bits == 64)

    @cached_property
    def spare_load(self) -> int:
        """The lanes hold the sums of any events of magnitude 1, and so much more in all, in the rows of one window."""
        weights, signs = self.synapses.weights, self.source.format.low < 0
        up, down = (part(weights, 0).sum(axis=1) for part in (np.maximum, np.minimum))
        fullest = int((up - down if signs else np.maximum(up, -down)).max())
        return (LANE_MAX - fullest) // max(int(abs(weights).max()), 1)

    @cached_property
    def lanes(self) -> bool:
        if not self.has_kernel or self.synapses.bits > 8 or self.keeps_currents:
            return False
        return self.peak <= LANE_MAX or (self.alone and self.contiguous and not self.kept and self._seldom_overflows)

    @property
    def _seldom_overflows(self) -> bool:
        codes, rows = self.source.format, self.window.rows
        if codes.kind == "analog" or self.spare_load <= 0:
            return False
        if not self.synapses.traffic:
            return codes.peak <= min(COUNT_GUESS, self.spare_load)
        traffic = self.synapses.traffic()
        excess = float(np.mean(traffic.loads - traffic.events)) * min(rows.taps / rows.size, 1)
        return EXCESS_MARGIN * excess <= self.spare_load

    @property
    def guarded(self) -> bool:
        """Whether a row can overflow the lanes. The kernel then says so, and the portable C does that row."""
        return self.lanes and self.peak > LANE_MAX

    @cached_property
    def follows_flips(self) -> bool:
        """The kernel's sums of all rows are kept, and it adds or subtracts only the spikes that changed."""
        if not (self.has_kernel and self.contiguous) or self.source.has_values:
            return False
        if self.reading.kept or not (self.reading.has_room and self.synapses.traffic) or self.tuning.small:
            return self.reading.kept
        traffic, rows = self.synapses.traffic(), self.window.rows
        row = ROW_CYCLES + WORD_CYCLES * self.columns * self.channels // (2 if self.synapses.bits <= 8 else 1)
        reached = rows.visits / rows.size
        afresh = traffic.events.mean() * reached * (row + FIND_CYCLES) + rows.outputs * CALL_CYCLES
        by_flips = traffic.changes.mean() * (reached * row + FLIP_CYCLES) + self.source.words * FIND_CYCLES
        return bool(by_flips * (RESTING_GAIN if self.rests else 1) < afresh)

    @property
    def sparse(self) -> bool:
        """Whether most words of the source are 0, as far as the data tells."""
        return not self.synapses.traffic or bool(self.synapses.traffic().events.mean() < 2 * self.source.words)

    @property
    def keeps_currents(self) -> bool:
        """The scaled sums of all rows are kept, until the network's input changes."""
        return self.kept and not self.follows_flips

    @property
    def packing(self) -> Packing:
        if self.synapses.bits == 4:
            return "nibbles"
        return "plain" if not self.lanes else "bytes" if self.tuning.dsp else "pairs"

    @property
    def unit(self) -> int:
        """The weights that the kernel takes with one load."""
        if not self.has_kernel:
            return 1
        halves = self.tuning.dsp and self.synapses.bits == 16 and self.source.format.value_bits <= 16
        return {"plain": 2 if halves else 1, "nibbles": 4 if self.lanes else 2, "bytes": 4, "pairs": 2}[self.packing]

    @property
    def tap_length(self) -> int:
        """The weights of one tap and source channel, with their padding."""
        return -(-self.group_outputs // self.unit) * self.unit

    @property
    def unit_bytes(self) -> int:
        return self.unit * (16 if self.packing == "pairs" else self.synapses.bits) // 8

    @property
    def tap_bytes(self) -> int:
        return self.tap_length // self.unit * self.unit_bytes

    @property
    def row_weights(self) -> int:
        """Of one row of taps."""
        return self.window.channels * self.window.columns.taps * self.tap_length

    @property
    def row_bytes(self) -> int:
        return self.window.channels * self.window.columns.taps * self.tap_bytes

    @property
    def row_elements(self) -> int:
        """The same, in elements of their array."""
        return self.row_weights // {"plain": 1, "nibbles": 2, "bytes": 1, "pairs": 2}[self.packing]

    @property
    def pitch(self) -> int:
        """The sums of one position, with their padding."""
        return self.tap_length * self.window.groups

    @property
    def kernel_bytes(self) -> int:
        """Of one of the kernel's sums."""
        return 2 if self.lanes else self.sum_bits // 8

    @property
    def position_bytes(self) -> int:
        return self.pitch * self.kernel_bytes

    @property
    def columns(self) -> int:
        """The most that one event reaches, had the row no ends."""
        axis = self.window.columns
        return axis.reach // axis.stride + 1

    @cached_property
    def unrolled(self) -> bool:
        """Whether the kernel adds every event to that many columns. Those past the ends are margins, and never read."""
        axis, words = self.window.columns, self.position_bytes // 4
        if not self.has_kernel or self.tuning.small or axis.stride.bit_count() > 1:
            return False
        looped = LOOP_CYCLES + float(axis.spans.mean()) * (COLUMN_CYCLES + WORD_CYCLES * words)
        return self.columns * words <= UNROLLED_WORDS and WORD_CYCLES * words * axis.taps / axis.stride <= looped

    @property
    def unrolls_rows(self) -> bool:
        """Whether a flip's rows have code of their own too."""
        words = self.columns * self.position_bytes // 4 * int(self.window.rows.spans.max())
        return self.unrolled and not self.tuning.thumb1 and words <= UNROLLED_WORDS

    @property
    def last_column(self) -> int:
        """That an event reaches, had the row no end."""
        axis = self.window.columns
        return (axis.size - 1 + axis.before) // axis.stride

    @property
    def margin(self) -> int:
        """Positions before the first of a row."""
        axis = self.window.columns
        return max(self.columns - 1 - axis.before // axis.stride, 0) if self.unrolled else 0

    @property
    def row_length(self) -> int:
        """The sums of a row, with its margins."""
        outputs = self.window.columns.outputs
        return self.pitch * (self.margin + (max(self.last_column + 1, outputs) if self.unrolled else outputs))

    @property
    def contiguous(self) -> bool:
        """Whether one call of the kernel can take all the rows of a window."""
        return not self.source.passing and self.window.rows.dilation == 1 and self.window.rows.always_reads

    @property
    def words_spanned(self) -> int:
        """Of the source's bits, in one call of the kernel."""
        return self.source.row_words * (min(self.window.rows.taps, self.window.rows.size) if self.contiguous else 1)

    @property
    def events_spanned(self) -> int:
        return self.words_spanned // self.source.row_words * self.source.shape.row_size

    @property
    def mark_shift(self) -> int:
        """An event marks the last column that it reaches. Each mark stands for 2^shift columns."""
        return (max(self.last_column, self.window.columns.outputs - 1) // MARK_BITS).bit_length()

    @property
    def mark_columns(self) -> int:
        return 1 << self.mark_shift

    @property
    def mark_sources(self) -> int:
        """The source's columns to a mark."""
        return self.window.columns.stride << self.mark_shift

    @property
    def mark_spreads(self) -> list[int]:
        """The shifts to the right that spread each mark over all the columns of its event."""
        reach = min(math.ceil((self.columns - 1) / 2**self.mark_shift), MARK_BITS)
        return [min(1 << n, reach + 1 - (1 << n)) for n in range(reach.bit_length())]

    @property
    def mark_count(self) -> int:
        """Of those that stand for real columns."""
        return ((self.window.columns.outputs - 1) >> self.mark_shift) + 1

    @property
    def mark_mask(self) -> int:
        return (1 << self.mark_count) - 1

    @property
    def mark_runs(self) -> int:
        return (self.mark_count + 1) // 2

    @property
    def kernel_sums(self) -> str:
        """The array that the kernel adds to."""
        return ("kept" if self.follows_flips else "lanes" if self.lanes else "sums") + self.tag

    @property
    def kernel_row_length(self) -> int:
        """Of that array, for one row."""
        return self.row_length // 2 if self.lanes else self.row_length

    def scratch(self) -> dict[str, Buffer]:
        sums = self._row_of_sums(self.row_length)
        lanes = Buffer(np.dtype(np.uint32), self.kernel_row_length, "the same for the assembly, two to a word")
        return sums | ({f"lanes{self.tag}": lanes} if self.lanes and not self.kept else {})

    def lasting(self) -> dict[str, Buffer]:
        if self.keeps_currents:
            meaning = "what the synapses gave when the input last changed, [row][column][channel]"
            return {f"currents{self.tag}": Buffer(signed(32), len(self.synapses.scales), meaning)}
        if not self.follows_flips:
            return {}
        meaning = f"the assembly's sums of the last input, [row][column][channel]{', two to a word' * self.lanes}"
        dtype = np.dtype(np.uint32) if self.lanes else signed(self.sum_bits)
        return {
            self.kernel_sums: Buffer(dtype, self.kernel_row_length * self.window.rows.outputs, meaning),
            f"seen{self.tag}": Buffer(np.dtype(np.uint32), self.source.words, "the bits of that input"),
        }

    def constants(self) -> dict[str, Constant]:
        constants = {f"weights{self.tag}": self._weights()}
        if self.keeps_currents:
            constants[f"scales{self.tag}"] = per_neuron(self.synapses.scales, "of the sums", self.window.positions)
        if self.follows_flips:
            meaning = "by word of the source: the bytes to its first filters and sums, its rows, its first bit"
            constants[f"words{self.tag}"] = Constant(self._word_records().astype(np.uint32).ravel(), meaning)
        if self.has_kernel and not self.unrolled:
            meaning = "for each column of the source: the last column that it reaches, by which tap, and how many"
            constants[f"reach{self.tag}"] = Constant(whole_words(reach(self.window.columns).astype(np.uint16)), meaning)
        if self.has_kernel and self.tuning.thumb1:
            shifts = np.argsort([(DE_BRUIJN << bit) % 2**32 >> 27 for bit in range(WORD_BITS)])
            constants["lowest_bit"] = Constant(shifts.astype(np.uint8), "by the top of its product with 0x077CB531")
        return constants

    def _word_records(self) -> Ints:
        rows, words = np.divmod(np.arange(self.source.words), self.source.row_words)
        last, tap, count = reach(self.window.rows)[rows].T
        back = np.maximum(count - 1, 0)
        first, tap = last - back, tap + back * self.window.rows.stride
        return np.column_stack(
            [tap * self.row_bytes, first * self.row_length * self.kernel_bytes, count, words * WORD_BITS]
        )

    def _weights(self) -> Constant:
        window, weights = self.window, self.synapses.weights
        shape = window.groups, self.group_outputs, -1, window.group_channels, window.rows.taps, window.columns.taps
        filters = weights.reshape(shape).transpose(2, 4, 0, 3, 5, 1).reshape(-1, self.group_outputs)
        table, remark = self._packed(np.pad(filters, ((0, 0), (0, self.tap_length - self.group_outputs))).ravel())
        layout = f"{'' if self.shared else '[position]'}[row][source channel][column][{self.tap_length} channels]"
        return Constant(whole_words(table), f"from {self.synapses.source}, {layout}{remark}")

    def _packed(self, weights: Ints) -> tuple[Array, str]:
        match self.packing:
            case "nibbles":
                twos = np.pad(weights + NIBBLE_START, (0, len(weights) % 2)).reshape(-1, 2)
                return (twos << [0, 4]).sum(axis=1).astype(np.uint8), ", plus 8, two to a byte"
            case "bytes":
                return weights.reshape(-1, 2, 2).transpose(0, 2, 1).astype(np.int8), ", as 0, 2, 1, 3"
            case "pairs":
                return ((weights[::2] + (weights[1::2] << 16)) % 2**32).astype(np.uint32), ", as w0 + w1 * 2^16"
        return weights.astype(signed(self.synapses.bits)), ""


def reach(axis: Axis) -> Ints:
    """For each source: the last output that it reaches, by which tap, and how many it reaches."""
    at = np.arange(axis.size) + axis.before
    last = np.minimum(at // axis.stride, axis.outputs - 1)
    return np.where(axis.spans[:, None] > 0, np.column_stack([last, at - last * axis.stride, axis.spans]), 0)

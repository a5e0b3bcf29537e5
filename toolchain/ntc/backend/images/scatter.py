"""A convolution of resting cells, whose kernel takes each event once and adds it to all the rows that it reaches."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ntc.backend.cells.resting import Band
from ntc.backend.images.convolution import UNROLLED_WORDS, Convolution, Packing, reach
from ntc.backend.layout import UINT32, WORD_BYTES
from ntc.backend.synapses.plan import LANE_MAX
from ntc.ir.c_layer import WORD_BITS, Buffer, Constant

ROW_WORDS_MAX = 80  # that an event adds to in one row
WEIGHTS_MAX = 8192  # each takes two bytes
LANES_BYTES_MAX = 2048  # of the sums of all rows, in the scratch
REDONE_SHARE = 0.002  # of the data's steps, that may be left to the portable C
EXCESS_SHARE = 0.1  # of the events, that may be more than 1 where those take the slow way


@dataclass(frozen=True, eq=False)
class Scatter(Convolution):
    """With a `band`, the weights are scaled already, and are added straight to the 16-bit variable. Lanes add modulo
    2^16, so a step that may have overflowed them can be taken back. Without, they go to the lanes of all rows."""

    band: Band | None

    has_kernel = follows_flips = unrolled = False
    unit = 2

    @staticmethod
    def choose(rows: Convolution, band: Band | None) -> Convolution:
        """`rows`, unless this is faster."""
        if not _applies(rows):
            return rows
        group, whole = rows.synapses, Scatter(**{f.name: getattr(rows, f.name) for f in fields(rows)}, band=None)
        if band and not group.shift:
            weights = group.weights * group.scales[:: rows.window.positions, None]
            scaled = replace(group, weights=weights, bits=16, scales=np.ones_like(group.scales))
            direct = replace(whole, synapses=scaled, band=band)
            if direct.holds_the_data and direct.mostly_ones:
                return direct
        small = whole.lanes_length * WORD_BYTES <= LANES_BYTES_MAX and whole.event_words <= UNROLLED_WORDS
        return (
            whole if group.bits == 8 and small and rows.window.rows.spans.mean() > 2 and whole.holds_the_data else rows
        )

    @property
    def lanes(self) -> bool:
        return not self.band

    @property
    def packing(self) -> Packing:
        return "plain" if self.band else "pairs"

    @property
    def kernel_bytes(self) -> int:
        return 2

    @property
    def lanes_length(self) -> int:
        return self.window.rows.outputs * self.row_length // 2

    @property
    def event_words(self) -> int:
        """The most that one event adds to."""
        places = int(self.window.rows.spans.max() * self.window.columns.spans.max())
        return places * self.position_bytes // WORD_BYTES

    @cached_property
    def spare_load(self) -> int:
        """The lanes hold any events of 1, and so much more in a whole step. Negative if they do not."""
        low, high = (self.band.floor, self.band.threshold) if self.band else (0, 0)
        sides = (self.synapses.weights.clip(0), LANE_MAX - high), ((-self.synapses.weights).clip(0), LANE_MAX + low)
        return min(int(((room - w.sum(axis=1)) // w.max(axis=1).clip(1)).min()) for w, room in sides)

    @property
    def guarded(self) -> bool:
        low, high = (self.band.floor, self.band.threshold) if self.band else (0, 0)
        return self.peak > LANE_MAX - max(high, -low) and self.source.has_values

    @property
    def holds_the_data(self) -> bool:
        if self.spare_load < 0 or not self.guarded:
            return self.spare_load >= 0
        traffic = self.synapses.traffic and self.synapses.traffic()
        return bool(traffic and np.mean(traffic.loads - traffic.events > self.spare_load) <= REDONE_SHARE)

    @property
    def mostly_ones(self) -> bool:
        if not self.source.has_values:
            return True
        traffic = self.synapses.traffic and self.synapses.traffic()
        return bool(traffic and traffic.loads.sum() <= (1 + EXCESS_SHARE) * traffic.events.sum())

    def scratch(self) -> dict[str, Buffer]:
        own = {"marks": Buffer(UINT32, self.window.rows.outputs, "by row: a bit for each column that an event reached")}
        if self.lanes:
            own["lanes"] = Buffer(UINT32, self.lanes_length, "the assembly's sums of all rows, two to a word")
        return self._row_of_sums(self.row_length) | own

    def constants(self) -> dict[str, Constant]:
        last, tap, count = reach(self.window.columns).T
        first = last + 1 - count
        columns = np.column_stack([(1 << count) - 1 << first, last * self.position_bytes | tap << 16 | count << 24])
        last, tap, count = reach(self.window.rows).T
        rows = np.column_stack([tap * self.row_bytes, last * self.row_length * self.kernel_bytes, count, last])
        meaning = (
            "by column of the source: its marks; then the bytes to the last column that it reaches, its tap there, "
            "and how many it reaches. By row: the bytes to its filters and to its last row, how many, and that row"
        )
        records = np.concatenate([columns.ravel(), rows.ravel()]).astype(np.uint32)
        return super().constants() | {"reach": Constant(records, meaning)}


def _applies(rows: Convolution) -> bool:
    source, columns = rows.source, rows.window.columns
    if not (rows.marks and rows.has_kernel and rows.contiguous and rows.tuning.dsp) or rows.tuning.small:
        return False
    counts = source.format.low == 0 and not source.dense and source.format.value_bits <= 16
    filters = rows.synapses.bits >= 8 and rows.synapses.weights.size <= WEIGHTS_MAX and not rows.channels % 2
    narrow = (
        not rows.mark_shift and source.shape.channels <= WORD_BITS and columns.taps < 2**8 and bool(columns.spans.any())
    )
    return counts and filters and narrow and rows.columns * rows.channels // 2 <= ROW_WORDS_MAX

"""A pooling, as the template `images/pool.c.j2` needs it."""

from dataclasses import dataclass

from ntc.backend.images.maps import Map
from ntc.backend.images.place import Place
from ntc.ir.c_layer import WORD_BITS, CLayer
from ntc.ops.pool import IntPool

UNROLLED_TAPS = 9


@dataclass(frozen=True)
class PoolByRows:
    pool: IntPool
    place: Place

    @property
    def source(self) -> Map:
        assert self.place.sources[0]
        return self.place.sources[0]

    @property
    def by_events(self) -> bool:
        """Whether zeros can be left out, and no window's result can come back to zero."""
        return not self.source.dense and not self.place.output.dense and self.source.format.low == 0

    @property
    def by_windows(self) -> bool:
        """Whether the windows lie side by side within words, so that a few shifts find those that hold an event."""
        window, source = self.pool.window, self.source
        rows, columns = window.rows, window.columns
        side_by_side = columns.stride == columns.taps == columns.reach + 1 and not (rows.padded or columns.padded)
        in_words = source.line_words == 1 or (WORD_BITS % columns.taps == 0 and columns.size == columns.strides_end)
        plain = not (source.passing or rows.before or columns.before) and window.taps <= UNROLLED_TAPS
        return self.by_events and side_by_side and in_words and plain

    @property
    def only_lists(self) -> bool:
        """Nothing reads its map, so it has none."""
        readings = (reading for image in self.place.program.images.values() for reading in image.readings)
        unread = self.place.image.listed and all(reading.source != self.pool.name for reading in readings)
        return unread and self.by_windows and self.source.line_words == 1

    @property
    def line_starts(self) -> int:
        """A bit at the first column of each window, in one channel's part of a word."""
        columns = self.pool.window.columns
        return sum(1 << x for x in range(0, min(columns.strides_end, WORD_BITS), columns.stride))

    @property
    def word_starts(self) -> int:
        return sum(self.line_starts << at for at in range(0, WORD_BITS, self.source.pitch))

    @property
    def tap_rows(self) -> list[tuple[int, int]]:
        """How far each row of taps lies from the first: in words of bits, and in values."""
        rows, source = self.pool.window.rows, self.source
        return [(y * source.row_words, y * source.shape.row_size) for y in range(0, rows.reach + 1, rows.dilation)]


def pooled_by_spikes(source: Place) -> Map | None:
    """The map of the next layer, if that is a pooling to which each spike of this one can simply be added."""
    layers = source.program.layers
    after = layers[layers.index(source.program[source.name]) + 1 :]
    if not after or not isinstance(pool := after[0], IntPool) or pool.source != source.name:
        return None
    place, axes = Place(source.program, pool.name, 0), (pool.window.rows, pool.window.columns)
    if place.image.listed or place.image.passing or place.copies or not PoolByRows(pool, place).by_events:
        return None
    side_by_side = all(axis.stride == axis.taps == axis.reach + 1 and not axis.before for axis in axes)
    whole = all(axis.size == axis.outputs * axis.taps and axis.taps.bit_count() == 1 for axis in axes)
    adds = pool.reduction == "sum" or not place.output.has_values
    return place.output if side_by_side and whole and adds else None


def pool_by_rows(layer: IntPool, place: Place) -> CLayer:
    context = PoolByRows(layer, place)
    return place.in_c(CLayer("images/pool.c.j2", context), has_map=not context.only_lists)

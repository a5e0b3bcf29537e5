"""The assembly that updates one row of 16-bit neurons two channels at a time, and gathers their spikes as bits.

Along a channel the constants stay in registers, and no branch depends on a spike.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Value, lsl, lsr
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.cells.constants import numbers
from ntc.backend.cells.pairs import LANE_BITS, SIGNS, Pair, PairSums, Words, paired_step, takes
from ntc.backend.cells.statements import Block
from ntc.backend.images.maps import Map
from ntc.backend.images.order import goes_by_channel, of_neurons
from ntc.backend.images.row_loop import STORES, Start
from ntc.backend.images.sums import RowSums
from ntc.backend.layout import WORD_BYTES, Layout
from ntc.backend.synapses.plan import named_by_content
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Constant
from ntc.ops.cells.integer import IntCells

LANE_BYTES = LANE_BITS // 8
COLUMNS_MIN = 3  # from which on a channel repays loading its constants
COLUMNS_MAX = 64  # each 16 have code of their own
UNROLL = 6  # columns, at about 70 bytes each
WATCH_WORDS = 10  # that one load takes


@dataclass(frozen=True)
class PairKernels:
    update: AssemblyKernel
    watch: AssemblyKernel | None  # if there is one, `update` is only for the rows for which this gives 0
    table: Constant
    takes_all_rows: bool  # in one call, whose `row` is 0


def pair_kernels(
    layer: IntCells, sums: Sequence[RowSums], output: Map, layout: Layout, tuning: Tuning
) -> PairKernels | None:
    """None for the layers whose neurons go one at a time."""
    shape = output.shape
    if not tuning.dsp or tuning.small or shape.channels % 2 or not COLUMNS_MIN <= shape.columns <= COLUMNS_MAX:
        return None
    if not layer.variables or not all(map(takes, sums)) or not (step := paired_step(layer)):
        return None
    if not all(goes_by_channel(n.values, shape) for n in numbers(step.statements, [each.synapses for each in sums])):
        return None
    statements, words = of_neurons(step.statements, np.arange(shape.channels) * shape.positions, layer.size), Words()
    # Where all rows' sums are there, the constants of two channels are loaded only once.
    ready = output.whole and not output.passing and not step.watched and all(each.lasting for each in sums)
    all_rows = ready and all(each.bits == LANE_BITS for each in sums)
    for _ in range(2):  # the first finds the constants that the second loads
        loop = _PairLoop(Assembler(tuning.instructions), layer, sums, output, layout)
        loop.write(statements, words, shape.rows if all_rows else 1)
    purpose = f"Updates {'all rows' if all_rows else 'a row'} by pairs of channels. It knows the layer's structs."
    parameters = "void *self", "const uint32_t *pairs", "void *scratch", "uint32_t row"
    update = named_by_content(AssemblyKernel(f"update_pairs_c{shape.channels}", purpose, parameters, loop.a.finish()))
    meaning = "for each two channels, as the assembly holds them: " + "; ".join(v.name for v in words.values.values())
    table = Constant(np.column_stack(list(words.columns.values())).ravel().astype(np.uint32), meaning)
    offsets = [layout.state.offset(name) for name in step.watched]
    return PairKernels(update, _watch_kernel(offsets, shape.row_size, tuning) if offsets else None, table, all_rows)


def _watch_kernel(offsets: Sequence[int], row_size: int, tuning: Tuning) -> AssemblyKernel:
    """A value is within half its range if its two highest bits are equal."""
    a = Assembler(tuning.instructions)
    state, row = a.arguments("self", "row")
    found, (passes, rest) = a.constant(0, "bits that differ from the next"), divmod(row_size // 2, WATCH_WORDS)

    def look(pointer: Value, count: int) -> None:
        for word in a.load_words(pointer, count, advance=True):
            a.orr(found, a.eor(word, lsl(word, 1)), to=found)

    for offset in offsets:
        pointer = Start(a, row, None).pointer(state, offset, row_size * LANE_BYTES, 0, "the row")
        if passes:
            with a.count_down(a.constant(passes), passes):
                look(pointer, WATCH_WORDS)
        if rest:
            look(pointer, rest)
    a.ret(a.and_(found, SIGNS))
    purpose = "Not 0 if a variable of the row is past half its range, so that a sum might not fit 16 bits."
    parameters = "const void *self", "uint32_t row"
    return named_by_content(AssemblyKernel(f"past_half_n{row_size}", purpose, parameters, a.finish(), "uint32_t"))


class _PairLoop:
    def __init__(self, a: Assembler, layer: IntCells, sums: Sequence[RowSums], output: Map, layout: Layout) -> None:
        self.a, self._map, shape = a, output, output.shape
        state, self._table, scratch, row = a.arguments("self", "pairs", "scratch", "row")
        start, first = Start(a, row, None), layout.state.offset(next(iter(layer.variables)))
        self._offsets = {name: layout.state.offset(name) - first for name in layer.variables}
        self._variables = start.pointer(state, first, shape.row_size * LANE_BYTES, 0, "variables")
        self._sums = {each: start.sums(each, state, scratch, layout) for each in sums}
        self._empty = {each: a.constant(each.empty, "empty sums") for each in sums if not each.lasting}
        base, struct = (scratch, layout.scratch) if output.in_scratch else (state, layout.state)
        held = 0 if output.whole else output.held
        self._bits = start.pointer(base, struct.offset("bits"), output.row_words * WORD_BYTES, 0, "bits", held)

    def write(self, statements: Block, words: Words, rows: int) -> None:
        a, shape = self.a, self._map.shape
        with a.count_down(a.constant(shape.channels // 2, "pairs left"), shape.channels // 2, "for each two channels"):
            for value in words.values.values():
                a.load(Address(self._table, advance=WORD_BYTES), to=value, remark=value.name)
            with a.count_down(a.constant(rows, "rows left"), rows, "for each row") if rows > 1 else nullcontext():
                ahead = self._row(statements, words)
                self._move(-ahead, 2 * (rows == 1), rows > 1)
            if rows > 1:
                self._move(0, 2, -rows)

    def _row(self, statements: Block, words: Words) -> int:
        """Gives the columns by which it has moved the pointers."""
        a, shape = self.a, self._map.shape
        ahead = 0
        for first in range(0, shape.columns, LANE_BITS):
            columns, spikes = min(shape.columns - first, LANE_BITS), a.constant(0, "spikes")
            unroll = min(range(UNROLL, UNROLL // 2, -1), key=lambda count: columns % count)
            if (passes := columns // unroll) > 1:
                with a.count_down(a.constant(passes), passes, f"{unroll} columns at a time"):
                    self._columns(range(first - ahead, first - ahead + unroll), statements, words, spikes)
                    self._move(unroll, 0)
            done = passes * unroll * (passes > 1)
            ahead += done
            self._columns(range(first + done - ahead, first + columns - ahead), statements, words, spikes)
            self._put(a.lsr(spikes, LANE_BITS - columns), first)
        return ahead

    def _columns(self, columns: range, statements: Block, words: Words, spikes: Value) -> None:
        with self.a.bursts():
            for column in columns:
                self._pair(column, statements, words, spikes)

    def _pair(self, column: int, statements: Block, words: Words, spikes: Value) -> None:
        """Its spikes enter at the top of each lane."""
        a, shape = self.a, self._map.shape
        places = {
            name: Address(self._variables, offset + column * shape.channels * LANE_BYTES)
            for name, offset in self._offsets.items()
        }
        variables = {name: a.load(place, to=name) for name, place in places.items()}
        sums, cleared = [], []
        for each, pointer in self._sums.items():
            offsets = range(0, each.bits // 4, WORD_BYTES)
            addresses = [Address(pointer, column * each.pitch * each.bits // 8 + offset) for offset in offsets]
            loaded = [a.load(address, to="sums") for address in addresses]
            sums.append(PairSums(each.synapses.scales[:: shape.positions], each.synapses.shift, loaded))
            cleared += [(self._empty[each], address) for address in addresses if not each.lasting]
        for empty, address in cleared:
            a.store(empty, address)

        def store(name: str, value: Value) -> None:
            a.store(value, places[name], remark=name)

        def emit(signs: Value) -> None:
            a.orr(signs, lsr(spikes, 1), to=spikes)

        Pair(a, words, sums, variables).write(statements, store, emit)

    def _move(self, columns: int, channels: int, rows: int = 0) -> None:
        output = self._map
        if ahead := channels * output.pitch // 8 + rows * output.row_words * WORD_BYTES:
            self.a.add(self._bits, ahead, to=self._bits)
        distance = (rows * output.shape.row_size + columns * output.shape.channels + channels) * LANE_BYTES
        self.a.add(self._variables, distance, to=self._variables)
        for each, pointer in self._sums.items():
            self.a.add(pointer, (rows * each.row_length + columns * each.pitch + channels) * each.bits // 8, to=pointer)

    def _put(self, spikes: Value, first: int) -> None:
        """Each lane has the bits of one channel, from this column on."""
        a, pitch = self.a, self._map.pitch
        if pitch > LANE_BITS:
            a.store(spikes, Address(self._bits, first // 8), "strh")
            a.store(a.lsr(spikes, LANE_BITS), Address(self._bits, (pitch + first) // 8), "strh")
        else:
            both = a.orr(spikes, lsr(spikes, LANE_BITS - pitch)) if pitch < LANE_BITS else spikes
            a.store(both, Address(self._bits), STORES[pitch // 4], "the spikes of both")

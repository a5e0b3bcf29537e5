"""Dense synapses as one row of packed words per source, summed several weights to an addition.

A weight is stored with an offset that makes it unsigned, so that adding whole words borrows nothing from a
neighbour. The kernel sums the whole words, and apart from that their odd weights; the even ones follow by subtraction.
"""

from dataclasses import dataclass

import numpy as np

from ntc.backend.synapses.plan import LANE_LOAD, LANE_MAX, Dense, signed
from ntc.ir.arrays import Array
from ntc.ir.c_layer import Buffer, Constant, Kernel

VECTOR_WORDS = 4
TILE_WORDS = 3  # whose sums the registers hold
# By the least words in a row, `RowKernel.longest`. A short row does not repay the flash of long turns, and a very
# long one can spare them, as it spreads the fixed cost of a pass.
TURN_WORDS = {64: 72, 10: 96, 0: 36}
REFILL_CYCLES = 14  # for each neuron, of one more call of the kernel in a step
CODE_BYTES = 10  # that a turn takes for each of those words


@dataclass(frozen=True)
class Loop:
    """Covers a row in `turns` of `unroll` words, and leaves out the first `skip` of the first turn."""

    turns: int
    unroll: int
    skip: int


@dataclass(frozen=True)
class RowKernel(Kernel):
    value_bits: int  # of an event's value; 0 for a binary spike
    weight_bits: int
    signs: bool  # every value is 1 or -1
    words: int  # in a row
    longest: int  # the most words of rows that one turn of a loop reads
    vectors: bool  # the rows are laid out for Helium
    tile: int = 1  # words of a row that the portable C sums at once

    @property
    def whole_tiles(self) -> int:
        return self.words // self.tile

    @property
    def rest(self) -> int:
        """The words after the last whole tile."""
        return self.words % self.tile

    @property
    def multiplies(self) -> bool:
        return bool(self.value_bits) and not self.signs

    @property
    def per_word(self) -> int:
        """Weights."""
        return 32 // self.weight_bits

    @property
    def size(self) -> int:
        """Weights in a row."""
        return self.words * self.per_word

    @property
    def row_halves(self) -> int:
        return 2 * self.words

    @property
    def row_bytes(self) -> int:
        return 4 * self.words

    @property
    def event_shift(self) -> int:
        """log2 of an event's bytes."""
        return 2 if self.value_bits else 1

    @property
    def sum_bits(self) -> int:
        return 32 if self.weight_bits == 16 else 16

    def loop(self, rows: int, share: int = 1) -> Loop:
        """For a pass over so many rows, with 1 / share of the usual code."""
        turns = -(-self.words // max(self.longest // share // max(rows, 1), 1))
        unroll = -(-self.words // turns)
        return Loop(turns, unroll, turns * unroll - self.words)


class Rows(Dense):
    method = "rows"

    @property
    def applies(self) -> bool:
        source = self.synapses.source_format
        if self.synapses.bits == 32 or self.value_bits > 16 or super().sum_bits > 32:
            return False
        if self.synapses.bits == 16:
            return self.tuning.dsp or not self.value_bits
        return source.peak <= self.lane_load

    @property
    def vectors(self) -> bool:
        return self.tuning.vectors and not self.value_bits and self.synapses.bits > 4

    @property
    def words(self) -> int:
        unit = VECTOR_WORDS if self.vectors else 1
        return -(-self.size * self.synapses.bits // (32 * unit)) * unit

    @property
    def padded_size(self) -> int:
        return self.words * 32 // self.synapses.bits

    @property
    def kernel(self) -> RowKernel:
        bits = self.synapses.bits
        source = self.synapses.source_format
        signs = bits <= 8 and (source.low, source.high) == (-1, 1)
        name = f"sum_{'signs' if signs else 'x16' if self.value_bits else 'spikes'}_w{bits}_n{self.padded_size}"
        template = "vectors" if self.vectors else "nibbles" if bits == 4 else "rows"
        tile = (
            1 if self.tuning.small or (bits == 4 and self.value_bits) else 2 if bits == 4 and self.tuning.thumb1 else 4
        )
        return RowKernel(
            name,
            f"kernels/{template}.c.j2",
            self.value_bits,
            bits,
            signs,
            self.words,
            self._longest,
            self.vectors,
            tile,
        )

    @property
    def _longest(self) -> int:
        """A turn takes half of the code cache at most, and leaves the rest to the code around it."""
        longest = next(turn for least, turn in TURN_WORDS.items() if self.words >= least)
        if flash := self.tuning.flash:
            longest = min(longest, flash.code_cache_bytes // 2 // CODE_BYTES)
        return 1 if self.tuning.small else max(longest, 1)

    @property
    def sum_bits(self) -> int:
        return self.kernel.sum_bits if self.peak <= LANE_MAX else 32

    @property
    def call_bits(self) -> int:
        return self.kernel.sum_bits

    @property
    def events_in_a_call(self) -> int:
        source = self.synapses.source_format
        return self.chunk // source.peak if self.chunk else self.sources

    @property
    def chunk(self) -> int | None:
        """The most load in one call of the kernel, if the sources can bring more."""
        source = self.synapses.source_format
        if self.kernel.sum_bits == 32 or (self.value_bits and self.peak <= LANE_MAX):
            return None
        return self.lane_load if self.sources * source.peak > self.lane_load else None

    @property
    def chunk_events(self) -> int:
        """The most events in one such call. An input that was clamped to 0 is an event that brings no load."""
        return self.sources if self.value_bits else LANE_LOAD

    @property
    def chunks(self) -> int:
        """The most such calls in a step."""
        source = self.synapses.source_format
        return -(-self.sources // (self.lane_load // source.peak))

    @property
    def chunk_scans(self) -> tuple[int, int]:
        """The events that are looked at to find where a call ends, and in a step: each call's, and the one after."""
        return self.chunk_events + 1, self.sources + self.chunks

    @property
    def cycles(self) -> float:
        word = 1 if self.vectors else 3.7 if self.tuning.dsp else 8
        if self.synapses.bits == 4:
            word *= 2.1 if self.kernel.multiplies else 1.7
        return (6 if self.synapses.bits == 4 else 4) + self.words * word * (1.5 if self.value_bits else 1)

    @property
    def refill_cycles(self) -> float:
        """Estimated, for one event: its share of emptying the lanes, which the data's values may fill many times."""
        if not (self.value_bits and self.chunk and self.synapses.traffic):
            return 0
        traffic = self.synapses.traffic()
        refills = traffic.loads / float(self.synapses.source_format.step) // self.chunk
        each = self.padded_size * (REFILL_CYCLES if self.tuning.dsp else 2 * REFILL_CYCLES)
        return float(each * refills.sum() / max(traffic.events.sum(), 1))

    def constants(self) -> dict[str, Constant]:
        rows = np.pad(self.synapses.weights, ((0, self.padded_size - self.size), (0, 0))).T
        return self._weights(self._pack(rows), f"[source][{self.words} words], packed for {self.kernel.name}")

    def scratch(self) -> dict[str, Buffer]:
        lanes = Buffer(signed(16), self.padded_size, "the same, over some of the events")
        return super().scratch() | ({f"lanes{self.tag}": lanes} if self.chunk else {})

    def _pack(self, rows: Array) -> Array:
        """Each kernel's template describes its words."""
        if self.vectors and self.synapses.bits == 16:
            return rows.astype(np.int16)
        if self.vectors:
            halves = rows.reshape(-1, 2, 8)
            return np.asarray(halves[:, 0] + 128 + 256 * halves[:, 1], np.int16)
        offsets, shifts = {
            4: (8, (0, 16, 4, 20, 8, 24, 12, 28)),
            8: (128, (0, 16, 8, 24)),
            16: ((0 if self.value_bits else 0x8000, 0), (0, 16)),
        }[self.synapses.bits]
        fields = (rows.reshape(-1, 32 // self.synapses.bits) + offsets) % 2**self.synapses.bits
        return np.asarray((fields << np.array(shifts)).sum(axis=1), np.uint32)

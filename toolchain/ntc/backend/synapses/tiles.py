"""Dense synapses of any width, tile by tile: for a tile of neighbouring neurons, one short row per source.

The kernel walks the whole event list once per tile, with the tile's sums in registers.
"""

from dataclasses import dataclass

import numpy as np

from ntc.backend.synapses.plan import Dense, signed
from ntc.ir.c_layer import Buffer, Constant, Kernel
from ntc.ops.fixed import INT32_MAX

TILE_BITS = 256  # the sums of a tile fill eight registers


@dataclass(frozen=True)
class TileKernel(Kernel):
    value_bits: int  # of an event's value; 0 for a binary spike
    weight_bits: int
    sum_bits: int
    paired: bool = False  # an event is two neighbouring sources

    @property
    def multiplies_halves(self) -> bool:
        """Whether values and weights fit 16 bits, as the assembly needs."""
        return self.value_bits == 16 and (self.weight_bits, self.sum_bits) in ((4, 32), (8, 32), (16, 32), (16, 64))

    @property
    def tile(self) -> int:
        return TILE_BITS // self.sum_bits

    @property
    def row_length(self) -> int:
        """The elements of the stored array for one source. Two 4-bit weights share one."""
        return self.tile // 2 if self.weight_bits == 4 else self.tile

    @property
    def element_bits(self) -> int:
        """Of the array of weights, in which two of 4 bits share a byte."""
        return max(self.weight_bits, 8)

    @property
    def row_words(self) -> int:
        """Of one source."""
        return self.tile * self.weight_bits // 32

    @property
    def row_shift(self) -> int:
        """log2 of those words' bytes."""
        return self.row_words.bit_length() + 1


class Tiles(Dense):
    method = "tiles"

    @property
    def kernel(self) -> TileKernel:
        events = f"x{self.value_bits}" if self.value_bits else "spikes"
        name = f"sum_{events}_w{self.weight_bits}_s{self.sum_bits}"
        return TileKernel(name, "kernels/sum.c.j2", self.value_bits, self.weight_bits, self.sum_bits)

    @property
    def tiles(self) -> int:
        return -(-self.size // self.kernel.tile)

    @property
    def tile_stride(self) -> int:
        """Elements of the stored array from one tile to the next."""
        return self.sources * self.kernel.row_length

    @property
    def padded_size(self) -> int:
        return self.tiles * self.kernel.tile

    @property
    def cycles(self) -> float:
        unpacking = 0.4 if self.weight_bits == 4 else 0
        return self.padded_size * ((2.5 if self.tuning.dsp else 5) + unpacking) * self.sum_bits / 32

    def constants(self) -> dict[str, Constant]:
        padded = np.pad(self.synapses.weights, ((0, self.padded_size - self.size), (0, 0)))
        table = padded.reshape(self.tiles, self.kernel.tile, -1).transpose(0, 2, 1)
        return self._plain_weights(table, f"[tile][source][{self.kernel.tile} neurons]")


class PairedTiles(Tiles):
    """For analog values, of which few are zero: SMLAD takes two neighbouring sources at once."""

    method = "paired_tiles"

    @property
    def applies(self) -> bool:
        analog = self.synapses.source_format.kind == "analog"
        room = self.weight_bits > 4 or 16 * self.peak <= INT32_MAX  # a byte's high weight is summed where it lies
        return self.tuning.dsp and analog and room and self.kernel.multiplies_halves

    @property
    def kernel(self) -> TileKernel:
        name = f"sum_pairs_w{self.weight_bits}_s{self.sum_bits}"
        return TileKernel(name, "kernels/pairs.c.j2", self.value_bits, self.weight_bits, self.sum_bits, paired=True)

    @property
    def sources(self) -> int:
        return super().sources + super().sources % 2

    @property
    def pairs(self) -> int:
        return self.sources // 2

    @property
    def cycles(self) -> float:
        """Pairing an event takes the first term."""
        return 14 + self.padded_size * 1.8 * self.sum_bits / 32

    def constants(self) -> dict[str, Constant]:
        weights = self.synapses.weights.astype(signed(max(self.weight_bits, 8)))
        padded = np.pad(weights, ((0, self.padded_size - self.size), (0, self.sources - weights.shape[1])))
        together = 16 // self.weight_bits  # neurons in a word
        table = padded.reshape(self.tiles, -1, together, self.sources // 2, 2).transpose(0, 3, 1, 4, 2)
        layout = f"[tile][pair of sources][word][source][{together} neurons]"
        if self.weight_bits > 4:
            return self._weights(table, layout)
        return self._weights(16 * table[..., 1::2] + (table[..., ::2] + 8), f"{layout}, as 16 * odd + even + 8")

    def scratch(self) -> dict[str, Buffer]:
        pairs = Buffer(np.dtype(np.uint32), self.sources, "the number of a pair of sources, then both their values")
        return super().scratch() | {f"pairs{self.tag}": pairs}

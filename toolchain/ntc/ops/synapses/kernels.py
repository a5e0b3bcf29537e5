"""Chooses the C function that sums a set of synapses, and lays the weights out for it.

Weights are stored tile by tile: for a tile of neighbouring neurons, one short row per source. A kernel walks
the whole event list once per tile, with the tile's sums in registers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.c_layer import Buffer, Constant, Kernel, per_neuron
from ntc.ops.fixed import INT32_MAX
from ntc.ops.synapses.model import IntSynapses

TILE_BYTES = 32  # the sums of a tile fill eight 32-bit registers
LANE_MAX = 32_767
LANE_EVENTS = LANE_MAX // 127  # this many 8-bit weights cannot overflow a 16-bit sum


@dataclass(frozen=True)
class SumKernel(Kernel):
    value_bits: int  # of an event's value; 0 for a binary spike
    weight_bits: int
    sum_bits: int

    @property
    def tile(self) -> int:
        return TILE_BYTES * 8 // self.sum_bits

    @property
    def row_shift(self) -> int:
        """log2 of the bytes in one source's row."""
        return (self.tile * self.weight_bits // 8).bit_length() - 1


@dataclass(frozen=True, eq=False)
class SynapsesInC:
    """One set of synapses as the template `ops/synapses.c.j2` needs it."""

    tag: str  # tells apart the names of the sets that enter one layer
    synapses: IntSynapses
    sum_bits: int
    kernel: SumKernel | None  # None for one-to-one synapses and convolutions

    @property
    def tiles(self) -> int:
        return -(-len(self.synapses.weights) // self.kernel.tile) if self.kernel else 0

    @property
    def tile_stride(self) -> int:
        """Weights from one tile to the next."""
        return self.synapses.weights.shape[-1] * self.kernel.tile if self.kernel else 0

    @property
    def chunk(self) -> int | None:
        """The most events in one call, where the kernel's sums are narrower than the whole sum."""
        return LANE_EVENTS if self.kernel and self.kernel.sum_bits < self.sum_bits else None

    @property
    def padded_size(self) -> int:
        return self.tiles * self.kernel.tile if self.kernel else len(self.synapses.scales)

    @property
    def shared(self) -> bool:
        """Whether all positions of a convolution have the same filters."""
        return self.synapses.window is not None and self.synapses.repeats == self.synapses.window.positions

    @property
    def group_outputs(self) -> int:
        """The channels that one source of a convolution feeds."""
        window = self.synapses.window
        return len(self.synapses.scales) // (window.positions * window.groups) if window else 0

    def constants(self) -> dict[str, Constant]:
        unit = f" / 2^{self.synapses.shift}" if self.synapses.shift else ""
        layout = f"[tile][source][{self.kernel.tile} neurons]" if self.kernel else "one to one"
        if self.synapses.window:
            layout = f"{'' if self.shared else '[position]'}[source channel][tap][{self.group_outputs} channels]"
        return {
            f"scale{self.tag}": per_neuron(
                self.synapses.scales, f"state steps{unit} per unit of the sum", self.synapses.repeats
            ),
            f"weights{self.tag}": Constant(self._table(), f"from {self.synapses.source}, {layout}"),
        }

    def scratch(self) -> dict[str, Buffer]:
        buffers = {f"sums{self.tag}": Buffer(_int(self.sum_bits), self.padded_size, "sums of weights")}
        if self.chunk:
            buffers[f"lanes{self.tag}"] = Buffer(_int(16), self.padded_size, "the same, over some events")
        return buffers

    def _table(self) -> Array:
        weights = self.synapses.weights.astype(_int(self.synapses.bits))
        if window := self.synapses.window:
            filters = weights.reshape(window.groups, self.group_outputs, -1, weights.shape[1])
            weights = filters.transpose(2, 0, 3, 1).ravel()
        if not self.kernel:
            return np.pad(weights, (0, -len(weights) % 4))  # keeps the next table on a word boundary
        padded = np.pad(weights, ((0, self.padded_size - len(weights)), (0, 0)))
        return padded.reshape(self.tiles, self.kernel.tile, -1).transpose(0, 2, 1).ravel()


def plan(synapses: IntSynapses, tag: str) -> SynapsesInC:
    peak = int(synapses.sums.magnitude.max())
    sum_bits = 32 if peak <= INT32_MAX else 64
    if synapses.weights.ndim == 1 or synapses.window:
        return SynapsesInC(tag, synapses, sum_bits, None)
    value_bits = synapses.source_format.value_bits
    kernel_bits = sum_bits
    if value_bits == 0 and synapses.bits == 8:
        kernel_bits = 16
        sum_bits = 16 if peak <= LANE_MAX else 32
    events = f"x{value_bits}" if value_bits else "spikes"
    name = f"sum_{events}_w{synapses.bits}_s{kernel_bits}"
    kernel = SumKernel(name, "kernels/sum.c.j2", value_bits, synapses.bits, kernel_bits)
    return SynapsesInC(tag, synapses, sum_bits, kernel)


def _int(bits: int) -> np.dtype[Any]:
    return np.dtype(f"int{bits}")

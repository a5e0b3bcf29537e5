"""What every way of summing synapses gives to the template `ops/synapses.c.j2`."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from ntc.backend.tuning import Tuning
from ntc.ir.arrays import Array
from ntc.ir.c_layer import Buffer, Constant, Kernel
from ntc.ops.fixed import INT32_MAX
from ntc.ops.synapses.model import IntSynapses

LANE_MAX = 32_767
LANE_START = 0x8000  # of two 16-bit sums in a word, so that the low one never borrows
NIBBLE_START = 8  # is added to a 4-bit weight, so that it needs no sign
NIBBLE_LANES = 0x000F000F  # of a word of 4-bit weights, one in each lane
LANE_LOAD = 256  # the summed magnitudes of the events whose 8-bit weights a 16-bit lane holds, offset or not

K = TypeVar("K", bound=Kernel)


@dataclass(frozen=True, eq=False)
class SynapsesInC(ABC):
    """Leaves the exact sum for neuron j in `sums[j]`."""

    method: ClassVar[str]  # the template's macro

    tag: str  # tells apart the names of the sets that enter one layer
    synapses: IntSynapses
    tuning: Tuning

    @property
    def size(self) -> int:
        return len(self.synapses.scales)

    @property
    def sources(self) -> int:
        return int(self.synapses.weights.shape[-1])

    @property
    def value_bits(self) -> int:
        return self.synapses.source_format.value_bits

    @property
    def weight_bits(self) -> int:
        """That one weight takes in flash."""
        return self.synapses.bits

    @property
    def peak(self) -> int:
        """No partial sum passes it."""
        return self.synapses.peak

    @property
    def lane_load(self) -> int:
        """256 events of -1 on a weight of -128 would sum to one more than a lane holds."""
        return LANE_LOAD - bool(self.synapses.source_format.low < 0 and self.synapses.weights.min() == -128)

    @property
    def sum_bits(self) -> int:
        return bits_to_hold(self.peak)

    @property
    def padded_size(self) -> int:
        return self.size

    @property
    def kernel(self) -> Kernel | None:
        return None

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return (self.kernel,) if self.kernel else ()

    @property
    def from_bits(self) -> bool:
        """Whether it takes the caller's packed input, and calls the input's step only when it needs the events."""
        return False

    @property
    def from_array(self) -> bool:
        """Whether it takes the caller's array of values, which then is never listed."""
        return False

    @abstractmethod
    def constants(self) -> dict[str, Constant]:
        """Each fills whole words, so that the next is aligned."""

    @property
    def flash_bytes(self) -> int:
        return sum(constant.values.nbytes for constant in self.constants().values())

    def scratch(self) -> dict[str, Buffer]:
        """The sums come first."""
        return {f"sums{self.tag}": Buffer(signed(self.sum_bits), self.padded_size, "sums of weights")}

    def kept(self) -> dict[str, Buffer]:
        """What lasts from step to step. The sums lie here or in the scratch."""
        return {}

    def _plain_weights(self, weights: Array, layout: str) -> dict[str, Constant]:
        """In the order of `weights`, as `ops/weights.j2` reads them."""
        if self.weight_bits > 4:
            return self._weights(weights.astype(signed(self.weight_bits)), layout)
        halves = np.pad(weights.ravel() + NIBBLE_START, (0, weights.size % 2))
        return self._weights((halves[::2] | halves[1::2] << 4).astype(np.uint8), f"{layout}, plus 8, two to a byte")

    def _weights(self, table: Array, layout: str) -> dict[str, Constant]:
        meaning = f"from {self.synapses.source}, {layout}"
        line = self.tuning.flash.line_bytes if self.tuning.flash else 1
        return {f"weights{self.tag}": Constant(whole_words(table), meaning, align=line)}


class Dense(SynapsesInC):
    """Its kernel can sum any list of events."""

    @property
    @abstractmethod
    def cycles(self) -> float:
        """Estimated, for one event."""

    @property
    def call_bits(self) -> int:
        """Of the sums that one call gives."""
        return self.sum_bits

    @property
    def events_in_a_call(self) -> int:
        """That the kernel can take, whatever their values."""
        return self.sources


class OneToOne(SynapsesInC):
    method = "one_to_one"

    def constants(self) -> dict[str, Constant]:
        return self._plain_weights(self.synapses.weights, "one to one")


def named_by_content(kernel: K) -> K:
    """Layers with the same code get the same name, and so share it."""
    return replace(kernel, name=f"{kernel.name}_{zlib.crc32(repr(kernel).encode()):08x}")


def bits_to_hold(peak: int) -> int:
    return 32 if peak <= INT32_MAX else 64


def signed(bits: int) -> np.dtype[Any]:
    return np.dtype(f"int{bits}")


def whole_words(table: Array) -> Array:
    return np.pad(table.ravel(), (0, -table.nbytes % 4 // table.itemsize))

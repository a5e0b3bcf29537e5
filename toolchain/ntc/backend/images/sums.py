"""A row's sums as the cells see them, and the ways other than a convolution in which they get there."""

from dataclasses import dataclass

from ntc.backend.images.maps import Map
from ntc.backend.synapses.plan import LANE_START, SynapsesInC, bits_to_hold, signed
from ntc.ir.c_layer import Buffer, Constant, per_neuron
from ntc.ops.synapses.model import IntSynapses


@dataclass(frozen=True, eq=False)
class RowSums(SynapsesInC):
    """The sum of a channel at a column is element (margin + column) * pitch + channel of the array."""

    method = "row"

    array: str
    bits: int
    largest: int  # magnitude
    pitch: int
    margin: int = 0
    row_length: int = 0  # if the array holds all rows. Those that read it then do not clear it
    in_scratch: bool = False  # even so

    @property
    def sum_bits(self) -> int:
        return self.bits

    @property
    def peak(self) -> int:
        return self.largest

    @property
    def lanes(self) -> bool:
        return self.bits == 16

    @property
    def lasting(self) -> bool:
        return self.row_length > 0 and not self.in_scratch

    @property
    def empty(self) -> int:
        """A word of sums before any event."""
        return LANE_START if self.lanes else 0

    def constants(self) -> dict[str, Constant]:
        return {}


@dataclass(frozen=True, eq=False)
class Feeder:
    """A set of synapses that enters an image."""

    tag: str  # tells apart the names of the sets that enter one layer
    synapses: IntSynapses

    @property
    def peak(self) -> int:
        return self.synapses.peak

    @property
    def sum_bits(self) -> int:
        return bits_to_hold(self.peak)

    def _row_of_sums(self, length: int) -> dict[str, Buffer]:
        return {f"sums{self.tag}": Buffer(signed(self.sum_bits), length, "of one row, [column][channel]")}


@dataclass(frozen=True, eq=False)
class Gathered(Feeder):
    """Sums that a loop of C puts in the row's order."""

    row_length: int

    def scratch(self) -> dict[str, Buffer]:
        return self._row_of_sums(self.row_length)


@dataclass(frozen=True, eq=False)
class Scaled(Gathered):
    """One-to-one synapses from a map of the layer's own shape."""

    method = "scaled"

    source: Map

    @property
    def reads_row(self) -> bool:
        """Whether the number of the row matters: to find it in the source, or to find its weights."""
        (weights,) = self.constants().values()
        return self.source.held > 1 or self.source.passing or bool(weights.values.ndim and weights.run == 1)

    def constants(self) -> dict[str, Constant]:
        meaning = f"from {self.synapses.source}, one to one"
        return {f"weights{self.tag}": per_neuron(self.synapses.weights, meaning, self.source.shape.positions)}


@dataclass(frozen=True, eq=False)
class Whole(Gathered):
    """Synapses that are summed for all neurons before the first row, as in any other layer."""

    method = "whole"

    plan: SynapsesInC

    def scratch(self) -> dict[str, Buffer]:
        return super().scratch() | self.plan.scratch()

    def constants(self) -> dict[str, Constant]:
        return self.plan.constants()

"""Convolutions: each event adds a slice of the filters to the sums at the positions that see it."""

from ntc.ir.c_layer import Constant
from ntc.ops.synapses.layout import SynapsesInC, signed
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
        return self.size // (self.window.positions * self.window.groups)

    def constants(self) -> dict[str, Constant]:
        weights = self.synapses.weights.astype(signed(self.weight_bits))
        filters = weights.reshape(self.window.groups, self.group_outputs, -1, weights.shape[1])
        layout = f"{'' if self.shared else '[position]'}[source channel][tap][{self.group_outputs} channels]"
        return self._weights(filters.transpose(2, 0, 3, 1), layout)

"""Dense synapses from a few analog values, such as a sensor's. The values stay in registers, zeros too, while the
kernel goes through the neurons."""

from dataclasses import dataclass

import numpy as np

from ntc.backend.synapses.plan import SynapsesInC, signed
from ntc.ir.c_layer import Buffer, Constant, Kernel

SOURCES_MAX = 16  # two to a register
DENSITY_MIN = 0.4  # of the values, in the steps that have any


@dataclass(frozen=True)
class FewKernel(Kernel):
    weight_bits: int
    sum_bits: int
    pairs: int  # of sources
    size: int
    turn: int  # the neurons of one turn of the loop

    @property
    def together(self) -> int:
        """The neurons that share each word of weights."""
        return 16 // self.weight_bits


class Few(SynapsesInC):
    method = "few"

    @property
    def applies(self) -> bool:
        widths = (self.value_bits, self.weight_bits, self.sum_bits) in ((16, 8, 32), (16, 16, 32), (16, 16, 64))
        if not (self.tuning.dsp and widths and self.synapses.source_format.kind == "analog"):
            return False
        if self.sources > SOURCES_MAX or not self.synapses.traffic:
            return self.sources <= SOURCES_MAX
        events = self.synapses.traffic().events
        return bool(events.sum() >= DENSITY_MIN * self.sources * np.count_nonzero(events))

    @property
    def from_array(self) -> bool:
        return self.synapses.alone_on_input

    @property
    def padded_size(self) -> int:
        return self.size + self.size % 2

    @property
    def padded_sources(self) -> int:
        return self.sources + self.sources % 2

    @property
    def kernel(self) -> FewKernel:
        bits, size = self.weight_bits, self.padded_size
        turn = 2 if self.tuning.small or size % 4 else 4
        name = f"sum_{self.padded_sources}_values_w{bits}_s{self.sum_bits}_n{size}"
        return FewKernel(name, "kernels/few.c.j2", bits, self.sum_bits, self.padded_sources // 2, size, turn)

    def constants(self) -> dict[str, Constant]:
        padding = (0, self.padded_size - self.size), (0, self.padded_sources - self.sources)
        padded, together = np.pad(self.synapses.weights.astype(signed(self.weight_bits)), padding), self.kernel.together
        table = padded.reshape(-1, together, self.padded_sources).transpose(0, 2, 1)
        return self._weights(table, f"[group][source][{together} neurons]")

    def scratch(self) -> dict[str, Buffer]:
        return super().scratch() | {f"values{self.tag}": Buffer(signed(16), self.padded_sources, "of the sources")}

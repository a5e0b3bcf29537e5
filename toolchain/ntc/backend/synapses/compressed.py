"""Pruned synapses: for each source, only the weights that are not zero, each with its distance from the last."""

from functools import cached_property

import numpy as np

from ntc.backend.synapses.plan import SynapsesInC, whole_words
from ntc.ir.arrays import Array
from ntc.ir.c_layer import Constant

GAP_MAX = 255  # a gap takes a byte; weights of zero bridge a longer one


class Compressed(SynapsesInC):
    method = "compressed"

    def halves(self, dense_bytes: int) -> bool:
        """Whether it takes at most half that flash. The count comes first, as it spares dense layers the layout."""
        weights = int(np.count_nonzero(self.synapses.weights))
        return 0 < 2 * weights * (1 + self.weight_bits / 8) <= dense_bytes and 2 * self.flash_bytes <= dense_bytes

    @property
    def cycles(self) -> float:
        """Estimated, for one event."""
        return 12 + len(self._entries[0]) / self.sources * (8 if self.tuning.dsp else 14) * self.sum_bits / 32

    @property
    def sum_bytes(self) -> int:
        return self.sum_bits // 8

    @property
    def entries_reached(self) -> tuple[int, int]:
        """The most entries of one source, and those of all."""
        sources = self._entries[0]
        return int(np.bincount(sources).max()), len(sources)

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        """The source and the neuron of each."""
        kept = self.synapses.weights.T != 0
        neurons = np.arange(self.size)
        since = neurons - np.maximum.accumulate(kept * neurons, axis=1)
        followed = np.logical_or.accumulate(kept[:, ::-1], axis=1)[:, ::-1]
        sources, targets = np.nonzero(kept | (followed & (since > 0) & (since % GAP_MAX == 0)))
        return sources, targets

    def constants(self) -> dict[str, Constant]:
        sources, targets = self._entries
        starts = np.searchsorted(sources, np.arange(self.sources + 1))
        gaps = np.where(np.diff(sources, prepend=-1) > 0, targets, np.diff(targets, prepend=0))
        return {
            f"starts{self.tag}": Constant(
                whole_words(starts.astype(np.uint16 if len(sources) < 2**16 else np.uint32)),
                "where each source's weights begin, and where the last end",
            ),
            f"gaps{self.tag}": Constant(whole_words(gaps.astype(np.uint8)), "in neurons, since the weight before"),
            **self._plain_weights(self.synapses.weights[targets, sources], "source by source, without the zeros"),
        }

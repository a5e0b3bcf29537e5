"""How a chain is to run on the device: in which coordinates, on which schedule, and in how many bits."""

from dataclasses import dataclass, replace

import numpy as np

from ntc.ir.arrays import Floats, Ints
from ntc.ops.consolidation.chain import Chain, Dynamics

EXACT = 0


@dataclass(frozen=True, eq=False)
class Plan:
    """With `fast` at EXACT, every variable takes the exact step at every tick.

    Otherwise the first `fast` variables trade with their neighbours at every tick. The rest take turns: the next one
    every 2nd tick, the one after it every 4th, and so on, each trading for that many ticks at once. No two of them
    fall on the same tick, and the one that is due goes before the fast ones.
    """

    chain: Chain
    bits: tuple[int, ...]
    deviations: float  # the full scale of each variable, in its stationary deviations
    modal: bool = False
    fast: int = EXACT

    @property
    def periods(self) -> Ints:
        return 2 ** np.maximum(np.arange(len(self.chain)) + 1 - (self.fast or len(self.chain)), 0)

    @property
    def dynamics(self) -> Dynamics:
        """Each row of its `change` is what that variable does when its turn comes."""
        exact = self.chain.modal if self.modal else self.chain.physical
        return exact if self.fast == EXACT else replace(exact, change=self.chain.linked * self.periods[:, None])

    @property
    def ranges(self) -> Floats:
        """For updates with an RMS of 1."""
        return self.deviations * self.chain.deviations(self.modal)

    @property
    def steps(self) -> Floats:
        return np.asarray(self.ranges / [2 ** (bits - 1) - 1 for bits in self.bits], np.float64)


def is_due(period: int | Ints, clock: Ints) -> Ints:
    """For a period above 1, that is where the clock's lowest set bit is half the period."""
    return np.asarray(clock % period == period // 2)

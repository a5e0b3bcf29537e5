"""The class certificate: three-valued runs of each side, which branch on the first few unknown spikes."""

from collections.abc import Iterator

import numpy as np

from ntc.certificates.network import Advance, Network, unwatched
from ntc.certificates.totals import UNKNOWN, Totals
from ntc.ir.arrays import EXTERNAL, Array, Floats, Ints
from ntc.ir.proof import Ball, Decide, Side

DEPTH_MAX = 5  # 32 branches
HOPELESS = 8  # with more close calls than this on one path, the branches would not settle them


class Branches:
    """Decides the first `depths` unknown spikes of each instance by the bits of its pattern, and leaves the rest.

    Whatever a real run does at those calls, one of the 2^depth patterns does the same.
    """

    def __init__(self, patterns: Ints, depths: Ints) -> None:
        self._patterns, self._depths = patterns[:, None], depths[:, None]
        self.calls = np.zeros(len(patterns), np.int64)

    def __call__(self, least: Floats, most: Floats) -> tuple[Floats, Floats]:
        unknown = least < most
        if not unknown.any():
            return least, most
        number = self.calls[:, None] + unknown.cumsum(axis=1) - unknown
        self.calls += unknown.sum(axis=1)
        decided = unknown & (number < self._depths)
        more = (self._patterns >> np.minimum(number, DEPTH_MAX)) & 1 == 1
        return least + (decided & more), np.where(decided & ~more, least, most)


def enclose(
    network: Network, side: Side, inputs: Array, rows: Ints, decide: Decide
) -> Iterator[tuple[str, Ball, Array]]:
    """Plays these rows of the inputs. Yields, for each step and layer, its output and where that may be void."""
    enclosures = {name: prover.enclosure(side, len(rows)) for name, prover in network.provers.items()}
    signals = {name: enclosure.output for name, enclosure in enclosures.items()}
    for step in range(inputs.shape[1]):
        signals[EXTERNAL] = Ball(inputs[rows, step])
        for name, enclosure in enclosures.items():
            void = enclosure.step(signals, decide)
            signals[name] = enclosure.output
            yield name, enclosure.output, void


@np.errstate(all="ignore")  # an interval may grow without limit, which voids its instance
def certain_classes(network: Network, side: Side, inputs: Array, advance: Advance = unwatched) -> Ints:
    """For each sample of a batch, the class that every run of this side gives, or `UNKNOWN`."""
    rows = np.arange(len(inputs))
    # It decides every close call. If it meets none, it is the only path.
    one_path = Branches(np.zeros_like(rows), np.full_like(rows, np.iinfo(np.int64).max))
    classes = _winners(network, side, inputs, rows, one_path, advance)

    open_rows = rows[(one_path.calls > 0) & (classes != UNKNOWN)]
    depths = np.where(one_path.calls > HOPELESS, 0, np.minimum(one_path.calls + 1, DEPTH_MAX))
    branches = np.array([(row, pattern) for row in open_rows for pattern in range(2 ** depths[row])])
    for start in range(0, len(branches), network.batch):
        owners, patterns = branches[start : start + network.batch].T
        winners = _winners(network, side, inputs, owners, Branches(patterns, depths[owners]), unwatched)
        classes[owners[winners != classes[owners]]] = UNKNOWN
    return classes


def _winners(network: Network, side: Side, inputs: Array, rows: Ints, decide: Decide, advance: Advance) -> Ints:
    totals, valid = Totals(network, side, len(rows)), np.ones(len(rows), bool)
    for name, ball, void in enclose(network, side, inputs, rows, decide):
        valid &= ~void
        if name == network.graph.output:
            advance(len(rows))
            totals.add(ball)
    return np.where(valid, totals.winners(), UNKNOWN)

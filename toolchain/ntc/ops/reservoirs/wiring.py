"""Who connects to whom. Time and memory go with the number of connections, not with the square of the nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import RandomState  # unlike Generator's, its streams are the same in every release of NumPy

from ntc.ir.arrays import Array, Ints

SLOT_BITS = 4  # the leading bits that a count of slots may have


@dataclass(frozen=True, eq=False)
class Wiring:
    nodes: int
    sources: Ints  # of each edge, rising
    targets: Ints
    sensors: Ints  # [sensors, fan]: the nodes that each one feeds
    effectors: Ints  # [effectors, fan]: the nodes that each one reads

    @property
    def edges(self) -> int:
        return len(self.sources)

    @cached_property
    def slots(self) -> int:
        """The edges, rounded up by at most an eighth, so that networks drawn alike mostly share one build."""
        unit = 1 << max(self.edges.bit_length() - SLOT_BITS, 3)
        return max(-(-self.edges // unit), 1) * unit

    @cached_property
    def in_degree(self) -> int:
        """The largest."""
        return int(np.bincount(self.targets, minlength=1).max())

    def padded(self, values: Array) -> Array:
        """From a value for each edge to one for each slot."""
        return np.pad(values, (0, self.slots - self.edges))

    def starts(self, ends: Ints) -> Ints:
        """Where each node's run begins once the edges are sorted by `ends`, and where the last one stops."""
        return np.append(0, np.cumsum(np.bincount(ends, minlength=self.nodes)))

    def active(self, spikes: Array) -> tuple[Ints, Ints]:
        """The flat places of edges whose source spiked in [batch, slots], and of their targets in [batch, nodes]."""
        return self._where(_at(spikes, self.sources))

    def timing(self, weights: Array, before: Array, now: Array) -> tuple[Ints, Ints, Ints]:
        """The same of live edges whose ends spiked in turn; and 1 where the source was first, -1 where the target."""
        forward, backward = _at(before, self.sources) & _at(now, self.targets), _at(before, self.targets)
        chosen = (forward ^ (backward & _at(now, self.sources))).ravel().nonzero()[0]
        edges, nodes = self._all_places(len(weights))
        chosen = chosen[weights.take(edges.take(chosen)) > 0]
        return edges.take(chosen), nodes.take(chosen), 2 * forward.take(chosen) - 1

    def edges_to(self, nodes: Ints, batch: int) -> tuple[Ints, Ints]:
        """The same of all the edges to these flat places."""
        marked = np.zeros((batch, self.nodes), bool)
        marked.put(nodes, True)
        return self._where(_at(marked, self.targets))

    def _where(self, mask: Array) -> tuple[Ints, Ints]:
        chosen, (edges, nodes) = mask.ravel().nonzero()[0], self._all_places(mask.shape[1])
        return edges.take(chosen), nodes.take(chosen)

    def _all_places(self, batch: int) -> tuple[Ints, Ints]:
        """Each [edges, batch]."""
        if batch not in self._places:
            self._places.clear()
            edges = np.add.outer(np.arange(self.edges), self.slots * np.arange(batch))
            self._places[batch] = edges, np.add.outer(self.targets, self.nodes * np.arange(batch))
        return self._places[batch]

    @cached_property
    def _places(self) -> dict[int, tuple[Ints, Ints]]:
        return {}


def _at(spikes: Array, nodes: Ints) -> Array:
    """Whether each of these nodes spiked, [nodes, batch]: whole rows are far quicker to pick than columns."""
    return np.ascontiguousarray(spikes.T != 0).take(nodes, axis=0)


def draw_edges(random: RandomState, nodes: int, connectivity: float) -> tuple[Ints, Ints]:
    """Each ordered pair of two nodes with this probability, by the gaps between those that are chosen."""
    pairs, chosen, last = nodes * (nodes - 1), [np.zeros(0, np.int64)], -1
    while connectivity and last < pairs:
        chosen.append(last + np.cumsum(random.geometric(connectivity, int(pairs * connectivity) + 16), dtype=np.int64))
        last = int(chosen[-1][-1])
    places = np.concatenate(chosen)
    sources, others = np.divmod(places[places < pairs], nodes - 1)
    return sources, others + (others >= sources)


def with_an_edge_to_each(random: RandomState, nodes: int, sources: Ints, targets: Ints) -> tuple[Ints, Ints]:
    unfed = np.setdiff1d(np.arange(nodes), targets)
    others = random.randint(nodes - 1, size=len(unfed), dtype=np.int64)
    sources, targets = np.append(sources, others + (others >= unfed)), np.append(targets, unfed)
    order = np.lexsort((targets, sources))
    return sources[order], targets[order]


def draw_ports(random: RandomState, nodes: int, ports: int, fan: int) -> Ints:
    """`fan` distinct nodes for each port, by Floyd's method."""
    chosen = np.zeros((ports, fan), np.int64)
    for count, highest in enumerate(range(nodes - fan, nodes)):
        node = random.randint(highest + 1, size=ports, dtype=np.int64)
        chosen[:, count] = np.where((chosen[:, :count] == node[:, None]).any(axis=1), highest, node)
    return np.sort(chosen)

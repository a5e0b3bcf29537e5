"""A sparse graph in space. A link is an edge as one of its ends sees it; links are sorted by node, then neighbour."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.ir.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Peers:
    """The nodes of one degree, whose estimators NumPy steps as one array."""

    degree: int
    nodes: Ints  # [count]
    links: Ints  # [count, degree]
    moments: Ints  # [count, triangle(degree + 1)]: where each one's moments lie among those of all nodes


@dataclass(frozen=True, eq=False)
class Topology:
    """There is at least one edge. None is repeated or joins a node to itself."""

    nodes: int
    edges: Ints  # [edges, 2]

    @cached_property
    def degrees(self) -> Ints:
        return np.bincount(self.edges.ravel(), minlength=self.nodes)

    @cached_property
    def _order(self) -> Ints:
        """For each link, the place of its own end in `edges.ravel()`."""
        return np.lexsort((self.edges[:, ::-1].ravel(), self.edges.ravel()))

    @cached_property
    def owner(self) -> Ints:
        return self.edges.ravel()[self._order]

    @cached_property
    def neighbour(self) -> Ints:
        return self.edges[:, ::-1].ravel()[self._order]

    @cached_property
    def edge(self) -> Ints:
        """Of each link."""
        return self._order // 2

    @cached_property
    def links_of_edges(self) -> Ints:
        """[edges, 2]"""
        return np.argsort(self._order).reshape(-1, 2)

    @cached_property
    def first_link(self) -> Ints:
        return np.cumsum(self.degrees) - self.degrees

    @cached_property
    def moment_counts(self) -> Ints:
        """Of each node: the products of its regressors and its target with one another, if it has an edge."""
        return np.where(self.degrees > 0, (self.degrees + 1) * (self.degrees + 2) // 2, 0)

    @cached_property
    def peers(self) -> tuple[Peers, ...]:
        first_moment, groups = np.cumsum(self.moment_counts) - self.moment_counts, []
        for degree in np.unique(self.degrees[self.owner]).tolist():
            nodes = np.flatnonzero(self.degrees == degree)
            links = self.first_link[nodes, None] + np.arange(degree)
            moments = first_moment[nodes, None] + np.arange(self.moment_counts[nodes[0]])
            groups.append(Peers(degree, nodes, links, moments))
        return tuple(groups)

    @cached_property
    def places(self) -> list[tuple[int, slice, slice]]:
        """Each node that has an edge, with where its links lie, and its moments."""
        links, moments = ([0, *np.cumsum(counts).tolist()] for counts in (self.degrees, self.moment_counts))
        linked = np.flatnonzero(self.degrees).tolist()
        return [(i, slice(*links[i : i + 2]), slice(*moments[i : i + 2])) for i in linked]

    def total(self, by_link: Array) -> Array:
        """From [batch, links, ...] to the sum at each node, [batch, nodes, ...]."""
        sums, linked = np.zeros((len(by_link), self.nodes, *by_link.shape[2:]), by_link.dtype), self.degrees > 0
        sums[:, linked] = np.add.reduceat(by_link, self.first_link[linked], axis=1)
        return sums

    def along_edges(self, at_nodes: Floats) -> Floats:
        """The mean of each edge's ends."""
        return np.asarray(at_nodes[:, self.edges].mean(axis=2))

    def alignment(self, angles: Floats) -> Floats:
        """Of each edge's ends, from 0 for opposite to 1 for equal. `angles` is [batch, 3 nodes]."""
        ends = angles.reshape(len(angles), -1, 3)[:, self.edges]
        return np.asarray((1 + np.vecdot(ends[:, :, 0], ends[:, :, 1])) / 2)


def grid_edges(rows: int, columns: int) -> Ints:
    """Node `columns * p + q` is in row p and column q. Edges are sorted by their first end, then their second."""
    index = np.arange(rows * columns).reshape(rows, columns)
    across = np.stack([index[:, :-1].ravel(), index[:, 1:].ravel()], axis=1)
    down = np.stack([index[:-1].ravel(), index[1:].ravel()], axis=1)
    return np.unique(np.concatenate([across, down]), axis=0)


def grid_positions(rows: int, columns: int, relief: float) -> Floats:
    """(p, q, relief sin(pi p / (rows - 1)) cos(pi q / (columns - 1)))"""
    p, q = np.indices((rows, columns)).reshape(2, -1)
    height = relief * np.sin(np.pi * p / max(rows - 1, 1)) * np.cos(np.pi * q / max(columns - 1, 1))
    return np.stack([p, q, height], axis=1)


def unit(vectors: Floats) -> Floats:
    """Along the last axis. A zero vector stays zero."""
    lengths = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))

"""Bounds on errors of unknown sign, which stay tight in a cell that oscillates.

A magnitude alone grows at each step by |A|, which may expand where the step's own matrix A contracts. So where
variables subtract from one another, their errors are also kept in an ellipsoid, which turns with A.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Floats

WIDENING = 1 + 2.0**-30  # of each variance: it covers the float64 here, and keeps the ellipsoid from being flat
TINY = 2.0**-400  # `box` keeps an error of 0 at 0


@dataclass(frozen=True, eq=False, slots=True)
class Spread:
    """|error| <= box. With an ellipsoid, also error = shared . t + rest, where |t| <= 1 and |rest| <= local.

    The vector t is the same for all values of one neuron in one step.
    """

    box: Floats
    local: Floats | None = None
    shared: Floats | None = None  # [axes, batch, neurons]

    @property
    def bound(self) -> Floats:
        if self.shared is None or self.local is None:
            return self.box
        return np.asarray(np.minimum(self.box, self.local + np.sqrt(np.square(self.shared).sum(axis=0)) * WIDENING))

    def _parts(self) -> tuple[Floats, Floats | float]:
        return (self.box, 0.0) if self.shared is None or self.local is None else (self.local, self.shared)

    def __add__(self, other: "Spread") -> "Spread":
        if self.shared is None and other.shared is None:
            return Spread(self.box + other.box)
        (local, shared), (more, others) = self._parts(), other._parts()
        return Spread(self.box + other.box, local + more, np.asarray(shared + others))

    def times(self, factor: Floats) -> "Spread":
        size = abs(factor)
        if self.shared is None or self.local is None:
            return Spread(size * self.box)
        return Spread(size * self.box, size * self.local, factor * self.shared)

    def replaced(self, where: Array, other: "Spread") -> "Spread":
        box = np.where(where, other.box, self.box)
        if self.shared is None and other.shared is None:
            return Spread(box)
        return Spread(box, *(np.where(where, new, own) for new, own in zip(other._parts(), self._parts(), strict=True)))


def carried(spreads: Mapping[str, Spread], shape: tuple[int, ...]) -> dict[str, Spread]:
    """The variables' errors in one ellipsoid again, with an axis for each and nothing local.

    Sets with the matrices M_i add up to within the ellipsoid of sum(M_i / w_i), for any weights w_i that total 1.
    """
    count = len(spreads)
    parts = [spread._parts() for spread in spreads.values()]
    local = np.array([np.broadcast_to(part, shape) for part, _ in parts])
    shared = np.array([np.broadcast_to(part, (count, *shape)) for _, part in parts])
    matrix = np.einsum("ia...,ja...->ij...", shared, shared)
    variances = np.array([matrix[i, i] for i in range(count)])
    sizes = np.sqrt(variances + local**2) + TINY
    # Weights in proportion to each set's size, as a share of each variable's whole error.
    old, new = np.sqrt((variances / sizes**2).sum(axis=0)) + TINY, local / sizes
    total = old + new.sum(axis=0)
    matrix = matrix * (total / old)
    for i in range(count):
        matrix[i, i] = (matrix[i, i] + local[i] * sizes[i] * total) * WIDENING + TINY**2

    factor = np.zeros_like(matrix)  # Cholesky's, by hand, as NumPy's gives up all neurons if one has diverged
    for i in range(count):
        for j in range(i + 1):
            rest = matrix[i, j] - (factor[i, :j] * factor[j, :j]).sum(axis=0)
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
    return {name: Spread(spread.bound, np.zeros(()), factor[i]) for i, (name, spread) in enumerate(spreads.items())}

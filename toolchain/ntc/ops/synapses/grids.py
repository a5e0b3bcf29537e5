"""Finds weights that already are whole multiples of one number, as training with quantisation leaves them."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Floats, Ints

CODE_MAX = 128  # a finer grid could not be told from float32's own
TOLERANCE = 2.0**-21  # of a row's largest weight: a few roundings in float32
PROBES = 8  # weights of a row that rule out most grids, before all are looked at


@dataclass(frozen=True, eq=False)
class Grid:
    codes: Ints  # [rows, weights], without a common divisor in a row
    units: Floats  # [rows]: what a code of 1 stands for

    def suits(self, bits: int) -> bool:
        """Whether the codes fit, and are no accident: a few short decimals lie on a grid too, and lose ties by it."""
        end, sizes = 2 ** (bits - 1), np.sort(abs(self.codes))
        if bits == 16:  # which nearly holds any weights, so the evidence must be worth a slower scale
            return bool(sizes.size >= 64 and np.count_nonzero(np.diff(sizes), axis=1).max() >= 3)
        fits = -end <= self.codes.min() and self.codes.max() < end
        return bool(fits and (sizes.size >= 16 or sizes.max() >= end - 1))


def find_grid(rows: Floats) -> Grid | None:
    """None unless every row lies on a grid, each on its own or all on one."""
    sizes = np.sort(abs(rows))
    peaks = np.where(sizes[:, -1] > 0, sizes[:, -1], 1)
    places = np.linspace(-np.count_nonzero(sizes, axis=1), -1, PROBES, axis=1).astype(np.int64)
    shares, probes = rows / peaks[:, None], np.take_along_axis(sizes, places, axis=1) / peaks[:, None]

    def whole(values: Floats, top: int) -> Array:
        return np.asarray((abs(values * top - np.rint(values * top)) <= TOLERANCE * top).all(axis=1))

    tops, left = np.zeros(len(rows)), np.arange(len(rows))  # the code of each row's largest weight
    for top in range(1, CODE_MAX + 1):
        likely = left[whole(probes[left], top)]
        tops[likely[whole(shares[likely], top)]] = top
        left = left[tops[left] == 0]
    if len(left):
        return None
    codes = np.rint(shares * tops[:, None]).astype(np.int64)
    # A weight far below the others is not thereby a zero.
    return None if rows[codes == 0].any() else Grid(codes, sizes[:, -1] / tops)

"""The cubic B-splines that are not zero in one cell, and how that cell's sums enter the normal equations.

With u in 0..1 across the cell, its sums are the integrals over time of u^0..u^6, and then of y u^0..y u^3.
"""

import numpy as np

POWERS, TAUGHT_POWERS = 7, 4
SUMS = POWERS + TAUGHT_POWERS
LIVE = 4  # splines in a cell
DENOMINATOR = 6

POLYNOMIALS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]])
"""[spline, power of u], over DENOMINATOR."""

PRODUCTS = np.array([[np.convolve(first, second) for second in POLYNOMIALS] for first in POLYNOMIALS])
"""[spline, spline, power of u], over DENOMINATOR^2."""

SLOPE, BEND = (-1, 1), (1, -2, 1)
"""The differences of neighbouring coefficients that a fit penalises. Neither sees an offset."""


def coefficient_count(cells: int) -> int:
    return cells + LIVE - 1

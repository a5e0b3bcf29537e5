"""The tables and the terms that `kernels/spline.c.j2` lays out."""

from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

from ntc.ir.arrays import Ints
from ntc.ir.c_layer import Kernel
from ntc.ops.spline import arithmetic
from ntc.ops.spline.basis import DENOMINATOR, LIVE, POLYNOMIALS, POWERS, PRODUCTS

Terms = list[tuple[int, int]]
"""A sum of (weight, index of a value)."""


def _terms(weights: Ints, first: int = 0) -> Terms:
    return [(weight, index) for index, weight in enumerate(weights.tolist(), first) if weight]


def _band_terms(row: int) -> dict[int, Terms]:
    across = {column - row: _terms(PRODUCTS[row, column]) for column in range(row, LIVE)}
    return across | {LIVE: _terms(2 * DENOMINATOR * POLYNOMIALS[row], POWERS)}


@dataclass(frozen=True)
class SplineKernel(Kernel):
    name: str = "spline"
    template: str = "kernels/spline.c.j2"

    tables: ClassVar[ModuleType] = arithmetic

    @property
    def band(self) -> dict[int, Terms]:
        """What a cell's sums add to its four rows, by the entry's place among them."""
        return {(LIVE + 1) * row + column: terms for row in range(LIVE) for column, terms in _band_terms(row).items()}

    @property
    def polynomial(self) -> list[Terms]:
        """Each power of u, from a cell's four coefficients."""
        return [_terms(weights) for weights in POLYNOMIALS.T]

"""Solves (C + ridge) a = r directly, in integers. The C twin is `estimators/elimination.c.j2`.

Sweeps need a number of steps that grows with the condition number, and a level that varies little about its mean makes
that thousands. For a few unknowns, elimination costs little more than a sweep.
"""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ops.estimators.solver import ENTRY_MAX, HOLD, Solver, bit_length, reciprocal
from ntc.ops.estimators.triangles import whole_rows
from ntc.ops.fixed import round_shift


def quotient(numbers: Ints, divisor: Ints) -> Ints:
    """Within 2 and 2^-28 of its size, up to 2^30; a larger one stays larger. Needs a divisor in 1..2^32 - 1."""
    bits = bit_length(divisor)
    inverse = reciprocal(divisor << (32 - bits))
    return round_shift(np.clip(numbers >> (bits - 1), -(2**32), 2**32) * inverse, 31)


@dataclass(frozen=True)
class Elimination(Solver):
    """Gaussian elimination in order, which a positive definite matrix allows. Only held coefficients are read."""

    @staticmethod
    def of(fraction_bits: int, limit: int) -> "Elimination":
        name = f"eliminate_q{fraction_bits}_to{limit}"
        return Elimination(name, "estimators/elimination.c.j2", fraction_bits, limit)

    def _solve(self, coefficients: Ints, matrix: Ints, right: Ints, ridges: Ints) -> tuple[Ints, Ints]:
        size, held = coefficients.shape[-1], ridges == HOLD
        work = np.concatenate([matrix[..., whole_rows(size)], right[..., None]], axis=-1)
        rows = []
        for j in range(size):
            # But for rounding, a pivot is at least its ridge.
            pivot = np.maximum(work[..., j, j], 0) + np.maximum(ridges[..., j], 1)
            remaining = np.insert((np.arange(size) > j) | held, size, True, axis=-1)
            row = work[..., j, :] * (remaining & ~held[..., j, None])
            moves = quotient(row[..., :-1, None] * row[..., None, :], pivot[..., None, None])
            work = np.clip(work - moves, -ENTRY_MAX, ENTRY_MAX)
            rows.append((j, row, pivot))

        solved, free = coefficients.copy(), coefficients.copy()
        for j, row, pivot in reversed(rows):
            rest = (row[..., -1] << self.fraction_bits) - np.vecdot(row[..., :-1], solved)
            free[..., j] = np.where(held[..., j], solved[..., j], quotient(rest, pivot))
            solved[..., j] = np.clip(free[..., j], -self.limit, self.limit)
        return solved, free

"""Solves (C + ridge) a = r in integers, a Gauss-Seidel sweep at a time. Arrays may have any leading axes.

The C twins are in `templates/estimators`. A layer lists those that it calls in `CLayer.kernels`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ir.c_layer import Kernel
from ntc.ops.estimators.triangles import diagonal_of, whole_rows
from ntc.ops.fixed import INT32_MAX, round_shift

BIT_LENGTH = Kernel("bit_length", "estimators/bit_length.c.j2")
RIDGE_OF = Kernel("ridge_of", "estimators/ridge_of.c.j2")
ENTRY_MAX = 2**30  # of C and r
SHARE_BITS = 31
HOLD = 0  # as a coefficient's ridge: it stays as it is

Whole = TypeVar("Whole", int, Ints)


def bit_length(values: Ints) -> Ints:
    """Of values in 0..2^53."""
    return np.asarray(np.frexp(values)[1], np.int64)


def reciprocal(near_one: Whole) -> Whole:
    """2^62 / near_one, from below, for one in 2^31..2^32 - 1. A division gives 14 bits, and Newton's step the rest."""
    rough = (2**32 - 1) // ((near_one >> 16) + 1) << 14
    fine: Whole = rough + (rough * ((2**62 - near_one * rough) >> 31) >> 31)
    return fine


def ridge_of(diagonal: Ints, share: int) -> Ints:
    """A share, in Q31, of an entry of the diagonal or of their sum. It is at least 1, so never HOLD."""
    return np.maximum(round_shift(diagonal * share, SHARE_BITS), 1)


def widest_limit(size: int) -> int:
    """Of a coefficient, so that a residual fits 64 bits. The ridge counts as two entries; the rest is below 2^61."""
    return min((2**63 - 2**61) // ((size + 2) * ENTRY_MAX), INT32_MAX)


@dataclass(frozen=True)
class Solver(Kernel, ABC):
    """C is given as its lower triangle, by rows. C, r and the ridges share one format, of any step."""

    fraction_bits: int  # of a coefficient; at most 30
    limit: int  # where a coefficient's code is clamped

    @property
    def one(self) -> int:
        """As a coefficient's code."""
        return 1 << self.fraction_bits

    @property
    def limit_bits(self) -> int:
        """Of a limit that is a power of two."""
        return self.limit.bit_length() - 1

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """Itself, after what it calls."""
        return (BIT_LENGTH, self)

    def __call__(self, coefficients: Ints, matrix: Ints, right: Ints, ridges: Ints) -> tuple[Ints, Ints]:
        """The new coefficients, and how many were clamped, [..., 1].

        Needs coefficients within `limit`, entries of C and r within ENTRY_MAX, and ridges in 0..2^31 - 1.
        """
        if self.limit > widest_limit(coefficients.shape[-1]):
            raise ValueError("a residual could pass 64 bits")
        solved, free = self._solve(coefficients, matrix, right, ridges)
        return solved, (solved != free).sum(axis=-1, keepdims=True)

    @abstractmethod
    def _solve(self, coefficients: Ints, matrix: Ints, right: Ints, ridges: Ints) -> tuple[Ints, Ints]:
        """The new coefficients, and each as it was before its clamp."""


@dataclass(frozen=True)
class Sweep(Solver):
    """One sweep from the last coefficients, each moved in turn by its residual over its diagonal.

    The divisor is rounded up to a power of two. That relaxes each move by a factor in (1/2, 1], with which the sweeps
    converge for any positive definite matrix.
    """

    @staticmethod
    def of(fraction_bits: int, limit: int) -> "Sweep":
        return Sweep(f"sweep_q{fraction_bits}_to{limit}", "estimators/sweep.c.j2", fraction_bits, limit)

    def _solve(self, coefficients: Ints, matrix: Ints, right: Ints, ridges: Ints) -> tuple[Ints, Ints]:
        size = coefficients.shape[-1]
        shifts = bit_length(np.maximum(matrix[..., diagonal_of(size)] + ridges - 1, 0))
        known = (right << self.fraction_bits) - ridges * coefficients + (1 << shifts >> 1)
        moves = np.broadcast_to(ridges != HOLD, coefficients.shape)
        swept, free = coefficients.copy(), coefficients.copy()
        whole = matrix[..., whole_rows(size)]
        for j in range(size):
            residual = known[..., j] - np.vecdot(whole[..., j, :], swept)
            free[..., j] += (residual >> shifts[..., j]) * moves[..., j]
            swept[..., j] = np.minimum(np.maximum(free[..., j], -self.limit), self.limit)
        return swept, free

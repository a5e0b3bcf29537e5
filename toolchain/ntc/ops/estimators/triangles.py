"""Where the entries of a symmetric matrix lie, if it is stored as its lower triangle, by rows."""

import functools

import numpy as np

from ntc.ir.arrays import Ints


def triangle(size: int) -> int:
    """The entries in so many rows of a lower triangle."""
    return size * (size + 1) // 2


@functools.cache
def pairs(size: int) -> tuple[Ints, Ints]:
    """The row and the column of each entry of a lower triangle, by rows."""
    rows, columns = np.tril_indices(size)
    return rows, columns


def at(row: int, column: int) -> int:
    return triangle(row) + column


@functools.cache
def diagonal_of(size: int) -> Ints:
    """Where each row of a lower triangle ends."""
    return np.cumsum(np.arange(1, size + 1)) - 1


@functools.cache
def whole_rows(size: int) -> Ints:
    """Where each entry of a symmetric matrix lies in its lower triangle."""
    j, k = np.ogrid[:size, :size]
    return np.asarray(diagonal_of(size)[np.maximum(j, k)] - abs(j - k))

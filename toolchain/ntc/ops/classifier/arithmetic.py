"""The classifier's number formats, and its two matrix operations in integers."""

import math

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ops.fixed import INT32_MAX, divide, held, round_int, round_shift

# Fraction bits. The formats do not depend on the model, as every feature is measured in spreads.
FEATURE_BITS = 12
MEAN_BITS = 22
ROOT_BITS = 26
UNIT_BITS = 30  # of a factor within -1..1
SOLVE_BITS = 16  # of the weights, and of R while they are solved for
SCORE_BITS = 10

FEATURE_MAX = 2**26
CODE_MAX = 2**30 - 1  # of a mean, of an unknown while it is solved for, and of a score
ROOT_MAX = INT32_MAX
COARSE_SHIFT = ROOT_BITS - SOLVE_BITS
DIAGONAL_MIN = 2**COARSE_SHIFT  # so that no divisor is 0
WEIGHT_MAX = 2**14  # a class's weights give up low bits until they fit this
UNIT = 2**UNIT_BITS


def square_root(value: int) -> int:
    """To nearest."""
    root = math.isqrt(value)
    return root + (value - root * root > root)


def nearest_quotient(values: Ints, divisors: Ints | int) -> Ints:
    """Ties go away from zero. The divisors are positive."""
    return np.asarray(np.sign(values) * ((abs(values) + divisors // 2) // divisors))


def absorb(root: Ints, sample: Ints, keep: int, first: int) -> int:
    """Makes R'R into keep^2 R'R + sample sample', in place, by one Givens rotation a row. Returns how often it clipped.

    It skips the rows before `first`, so there the sample must be 0 and `keep` 1. Unlike an update of the covariance
    or of its inverse, rounding cannot make this one indefinite.
    """
    clipped = 0
    for i in range(first, len(sample)):
        old, new = max(round_int(int(root[i, i]) * keep, UNIT_BITS), DIAGONAL_MIN), int(sample[i])
        length = square_root(old * old + new * new)
        cos, sin = nearest_quotient(np.array([old, new]) * UNIT, length)
        root[i, i], clipped = min(length, ROOT_MAX), clipped + (length > ROOT_MAX)
        # With `keep` folded in there is one rounding, which the sample's part dithers.
        rotation = np.array([[round_shift(cos * keep, UNIT_BITS), sin], [-round_shift(sin * keep, UNIT_BITS), cos]])
        rest = np.array([root[i, i + 1 :], sample[i + 1 :]])
        (root[i, i + 1 :], sample[i + 1 :]), counts = held(round_shift(rotation @ rest, UNIT_BITS), -ROOT_MAX, ROOT_MAX)
        clipped += int(counts.sum())
    return clipped


def solve(roots: Ints, targets: Ints) -> Ints:
    """The w with R'R w = target, in Q16 as the targets are: [batch, classes, features]."""
    coarse, size = roots >> COARSE_SHIFT, roots.shape[1]
    unknowns = targets.copy()

    def substitute(i: int, known: slice, factors: Ints) -> None:
        rest = (unknowns[:, :, i] << SOLVE_BITS) - (unknowns[:, :, known] @ factors[:, :, None])[:, :, 0]
        unknowns[:, :, i] = held(divide(rest, coarse[:, i, i, None]), -CODE_MAX, CODE_MAX)[0]

    for i in range(size):
        substitute(i, slice(i), coarse[:, :i, i])
    for i in reversed(range(size)):
        substitute(i, slice(i + 1, size), coarse[:, i, i + 1 :])
    return unknowns

"""The spline's integer arithmetic, for one instance: the specification of `kernels/spline.c.j2`.

Products take up to 126 bits, so these are Python's integers. Time is in units of tau and the trace is in cells.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ops.fixed import round_int
from ntc.ops.spline.basis import (
    BEND,
    DENOMINATOR,
    LIVE,
    POLYNOMIALS,
    POWERS,
    PRODUCTS,
    SLOPE,
    TAUGHT_POWERS,
    coefficient_count,
)

TRACE_BITS = 24  # of fraction, as are the next three
SHORT_BITS = 32  # of a place in a cell, and of the teacher in units of twice its bound
SUM_BITS = 40  # of times and their sums
FINE_BITS = 46  # of exponentials and the solve
FINER = SUM_BITS - TRACE_BITS

CELL, ONE = 1 << SUM_BITS, 1 << FINE_BITS
PRODUCT_MAX = 1 << 59
HIGH_WORD_USED = 1 << 22  # twice the longest memory. An entry of 36 G or 36 b weights sums by at most 384 in all.
COEFFICIENT_MAX = 1 << 30
PIVOT_MIN = 1 << 16
PASS_SHIFT = 8  # the bits of a teacher that `Statistics.taught` drops

Table = Sequence[Sequence[int]]
"""A row for each cell."""


@dataclass
class Statistics:
    """By cell. Every fall through a whole cell has the same moments, so until the next solve these are only counted."""

    sums: list[list[int]]
    passes: list[int]
    taught: list[int]  # the total of their teachers
    crossings: Table  # the moments of one such fall

    def add(self, cell: int, moments: list[int], y: int) -> None:
        _add(self.sums[cell], moments + [share(moment, y) for moment in moments[:TAUGHT_POWERS]])


@dataclass(frozen=True)
class Fit:
    """The constants of a solve. The penalties are times 36, like the equations."""

    memory: int
    slope: int
    bend: int
    shift: int  # from the solution to a coefficient's code


def _exponentials(step: str) -> tuple[int, ...]:
    """In decimal, so that every computer gets the same bits."""
    context = Context(prec=30)
    return tuple(round(context.multiply(context.exp(-k * Decimal(step)), ONE)) for k in range(32))


WHOLE_DECAYS, PART_DECAYS = _exponentials("1"), _exponentials("0.03125")
TAYLOR = tuple(round(ONE / math.factorial(k)) for k in range(6, -1, -1))
INVERSES = tuple(round(ONE / k) for k in range(1, POWERS))
GAUSS = tuple(
    (round((node + 1) * 2 ** (SHORT_BITS - 1)), round(weight * 2 ** (SHORT_BITS - 1)))
    for node, weight in zip(*np.polynomial.legendre.leggauss(5), strict=True)
)
SIXTH = 2**SHORT_BITS // DENOMINATOR


def share(value: int, fraction: int) -> int:
    return round_int(value * fraction, SHORT_BITS)


def _add(sums: list[int], more: Sequence[int]) -> None:
    sums[:] = [old + new for old, new in zip(sums, more, strict=True)]


def gauss_moments(cell: int, start: int, width: int) -> list[int]:
    """Of a fall through start..start + width, in a cell above the first.

    Its errors move a node or a weight for all powers alike. The result is still the moments of some nearby path, so
    G stays positive where the data leave it nearly singular.
    """
    moments = [0] * POWERS
    for node, weight in GAUSS:
        u = min((start + share(width, node)) >> (SUM_BITS - SHORT_BITS), 2**SHORT_BITS - 1)
        x = (cell << TRACE_BITS) + (u >> (SHORT_BITS - TRACE_BITS))
        inverse = (2**32 - 1) // (2 * cell + 1)  # in Q31
        for _ in range(4):  # Newton's steps, each squaring an error of at most 1/3
            inverse = inverse * (2**32 - (x * inverse >> TRACE_BITS)) >> 31
        term = share(share(width, weight), 2 * inverse)
        for power in range(POWERS):
            moments[power] += term
            term = share(term, u)
    return moments


def add_point(known: Statistics, place: int, y: int) -> None:
    """With a weight of 1. The place has TRACE_BITS."""
    cell, u = divmod(place, 1 << TRACE_BITS)
    moments = [CELL]
    while len(moments) < POWERS:
        moments.append(share(moments[-1], u << (SHORT_BITS - TRACE_BITS)))
    known.add(cell, moments, y)


def value(coefficients: Ints, trace: int) -> int:
    cell, u = divmod(trace, 1 << TRACE_BITS)
    total = 0
    for term in (coefficients[cell : cell + LIVE] @ POLYNOMIALS).tolist()[::-1]:
        total = share(total, u << (SHORT_BITS - TRACE_BITS)) + term
    return share(total, SIXTH)


@dataclass
class Arithmetic:
    """The operations that can saturate, and whether one has."""

    saturated: bool = False

    def limit(self, number: int, low: int, high: int) -> int:
        if low <= number <= high:
            return number
        self.saturated = True
        return low if number < low else high

    def product(self, first: int, second: int) -> int:
        return self.limit(round_int(first * second, FINE_BITS), -PRODUCT_MAX, PRODUCT_MAX - 1)

    def decayed(self, level: int, time: int) -> int:
        """level * exp(-time). The last 4 bits of the time are ignored."""
        whole, rest = divmod(time >> 4, 1 << 36)
        if whole >= len(WHOLE_DECAYS):
            return 0
        part, rest = divmod(rest, 1 << 31)
        series = 0
        for coefficient in TAYLOR:
            series = coefficient - (share(series, rest) >> 4)
        return self.product(level, self.product(self.product(series, PART_DECAYS[part]), WHOLE_DECAYS[whole]))

    def integrate(self, known: Statistics, top: int, bottom: int, gap: int, y: int) -> None:
        """Adds the fall of the trace from `top` to `bottom`, which have SUM_BITS."""
        for cell in range(top // CELL, max(bottom // CELL, 1) - 1, -1):
            low, high = max(bottom - cell * CELL, 0), min(top - cell * CELL, CELL)
            if bottom // CELL < cell < top // CELL:
                known.passes[cell] += 1
                known.taught[cell] += round_int(y, PASS_SHIFT)
                gap -= known.crossings[cell][0]
            else:
                known.add(cell, moments := gauss_moments(cell, low, high - low), y)
                gap -= moments[0]
        if bottom < CELL:
            known.add(0, self._first_cell_moments(min(top, CELL), max(gap, 0)), y)

    def _first_cell_moments(self, top: int, time: int) -> list[int]:
        """Exact. The lower end follows from this very time, for the reason given at `gauss_moments`."""
        high = top << (FINE_BITS - SUM_BITS)
        low = self.decayed(high, time)
        moments, high_power, low_power = [time >> 4 << 4], ONE, ONE
        for inverse in INVERSES:
            high_power, low_power = self.product(high_power, high), self.product(low_power, low)
            moments.append(round_int(self.product(high_power - low_power, inverse), FINE_BITS - SUM_BITS))
        return moments

    def quotients(self, numbers: Sequence[int], divisor: int) -> list[int]:
        """With FINE_BITS of fraction. The divisor is positive."""
        excess = divisor.bit_length() - FINE_BITS

        def aligned(number: int) -> int:
            if excess >= 0:
                return number >> excess
            return self.limit(number, -(1 << (61 + excess)), 1 << (61 + excess)) << -excess

        near_one = aligned(divisor)
        inverse = (2**32 - 1) // ((near_one >> 30) + 1) << 30
        for _ in range(2):  # Newton's steps, from 15 bits
            inverse += self.product(inverse, ONE - self.product(near_one, inverse))
        return [self.product(aligned(number), inverse) for number in numbers]

    def settle(self, known: Statistics, memory: int) -> None:
        """Moves the passes into the sums, and scales each cell down to `memory`."""
        for cell, sums in enumerate(known.sums):
            if passes := known.passes[cell]:
                moments, y = known.crossings[cell], known.taught[cell] << (FINE_BITS - SHORT_BITS + PASS_SHIFT)
                _add(sums, [passes * m for m in moments] + [self.product(m, y) for m in moments[:TAUGHT_POWERS]])
            known.passes[cell] = known.taught[cell] = 0
            if sums[0] > memory:
                (kept,) = self.quotients([memory], sums[0])
                sums[:] = [self.product(number, kept) for number in sums]

    def solve(self, sums: Table, fit: Fit) -> list[int]:
        """By L D L^T within the band. Both sides are multiplied by 36, which makes them exact."""
        cells, count = len(sums), coefficient_count(len(sums))
        visited = np.array([held if held[0] else [0] * len(held) for held in sums])
        # Only a made-up checkpoint can pass this limit.
        excess = (visited >> 32) - np.clip(visited >> 32, -HIGH_WORD_USED, HIGH_WORD_USED)
        self.saturated |= bool(excess.any())
        visited -= excess << 32
        blocks, parts = PRODUCTS @ visited[:, :POWERS].T, 2 * DENOMINATOR * POLYNOMIALS @ visited[:, POWERS:].T
        band = np.zeros((count + LIVE - 1, LIVE + 1), np.int64)  # a row: from the diagonal rightward, then b
        for first in range(LIVE):
            band[first : first + cells, : LIVE - first] += blocks[first, first:].T
            band[first : first + cells, LIVE] += parts[first]

        # With a penalty on slopes alone, the curve is level past the highest cell that holds any time.
        used = count if fit.bend else int(np.flatnonzero(visited[:, 0]).max(initial=0)) + LIVE
        for weight, difference in ((fit.slope, SLOPE), (fit.bend, BEND)):
            for first, factor in enumerate(difference):
                products = weight * factor * np.array(difference[first:])
                band[first : first + used + 1 - len(difference), : len(products)] += products

        rows, ratios = band.tolist(), []
        for index, row in enumerate(rows[:used]):
            ratios.append(self.quotients(row[1:], max(row[0], PIVOT_MIN)))
            for down in range(1, LIVE):
                below, ratio = rows[index + down], ratios[-1][down - 1]
                for column in range(down, LIVE):
                    below[column - down] -= self.product(ratio, row[column])
                below[LIVE] -= self.product(ratio, row[LIVE])

        solution = [0] * (count + LIVE - 1)
        for index in reversed(range(used)):
            *across, right = ratios[index]
            solution[index] = right - sum(map(self.product, across, solution[index + 1 : index + LIVE]))
        codes = (round_int(solution[min(index, used - 1)], fit.shift) for index in range(count))
        return [self.limit(code, -COEFFICIENT_MAX, COEFFICIENT_MAX) for code in codes]

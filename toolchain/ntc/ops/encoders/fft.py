"""The integer Fourier transform of real samples: 32-bit values, and 16-bit sines and cosines.

Neighbouring samples form one complex point. A first pass of radix 2 or 4 needs no products. Each later pass has radix 4
and halves its values, and a last step untangles the even samples from the odd ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.ir.arrays import Array, Ints

SIZE_MIN = 16
VALUE_MAX = 2**30  # of any value on the way, before rounding
PRODUCT_SHIFT = 16  # of a value times a factor in Q15, which so is halved
HALF = 1 << 15  # as a factor

# A point times cos - i sin takes four products, re cos, im sin, im cos and re sin, which count so:
PARTS, FACTORS, WORTH = np.array([0, 1, 1, 0]), np.array([0, 1, 0, 1]), np.array([1, 1, 1j, -1j])
# From a = Z[k] and b = Z[points - k]: the two parts of even = a + conj b, then the four of odd = (a - conj b) / i.
UNTANGLE = np.array([[1, 0, 1, 0], [0, 1, 0, -1], *np.array([[0, 1, 0, 1], [-1, 0, 1, 0]])[PARTS]]).T


def _as_parts(matrix: Array) -> Ints:
    """Each column of whole complex numbers as two."""
    parts = np.stack([matrix.real, matrix.imag], axis=-1).reshape(len(matrix), -1)
    return np.asarray(np.rint(parts), np.int64)


def _butterfly(radix: int, worth: Array) -> Ints:
    """From the terms of each of its points to the parts of each of its results."""
    turns = np.exp(-2j * np.pi * np.outer(range(radix), range(radix)) / radix)
    return _as_parts((turns[:, None] * worth[:, None]).reshape(-1, radix))


def _twiddles(turns: Array) -> Ints:
    return np.minimum(_as_parts(HALF * np.exp(2j * np.pi * turns.reshape(-1, 1))), HALF - 1).reshape(*turns.shape, 2)


RADIX_4 = _butterfly(4, WORTH)
JOIN = _as_parts(np.array([[1, 1], [1j, -1j], *zip(WORTH, -WORTH.conj(), strict=True)]))  # to X[k] and X[points - k]


@dataclass(frozen=True)
class Fft:
    size: int  # samples: a power of two

    @property
    def points(self) -> int:
        return self.size // 2

    @property
    def first_radix(self) -> int:
        return 4 if self.points.bit_length() % 2 else 2

    @property
    def first_count(self) -> int:
        """The butterflies of the first pass. Butterfly n takes points n, n + first_count, and so on."""
        return self.points // self.first_radix

    @property
    def first_samples(self) -> list[tuple[int, int]]:
        """Those of each point of butterfly 0."""
        return [(sample, sample + 1) for sample in range(0, self.size, 2 * self.first_count)]

    @property
    def spans(self) -> list[int]:
        """For each later pass, the length of the transforms that it joins in fours."""
        return [self.first_radix << bits for bits in range(0, self.first_count.bit_length() - 1, 2)]

    @property
    def gain(self) -> float:
        return 0.5 ** len(self.spans)

    @property
    def sample_max(self) -> int:
        """Each value is a sum of samples with factors up to `gain`, or of fewer samples with larger factors."""
        return (VALUE_MAX << len(self.spans)) // self.size

    @cached_property
    def places(self) -> Ints:
        """The first point that each butterfly of the first pass writes: its number, with the digits reversed."""
        digits = np.arange(self.first_count).reshape((4,) * len(self.spans))
        return digits.T.ravel() * self.first_radix

    @cached_property
    def pass_twiddles(self) -> list[Ints]:
        """For each pass, [span, 3, 2]: the cosine and the sine for a butterfly's second to fourth point."""
        return [_twiddles(np.outer(range(span), [1, 2, 3]) / (4 * span)) for span in self.spans]

    @cached_property
    def last_twiddles(self) -> Ints:
        return _twiddles(np.arange(self.points // 2 + 1) / self.size)

    @cached_property
    def _plan(self) -> "_Plan":
        """The C works in place. Here each step leaves its results in a row, and `held` says where each point went."""
        radix, parts = self.first_radix, np.arange(2)
        first = np.arange(self.points).reshape(radix, -1).T
        held = np.argsort((self.places[:, None] + np.arange(radix)).ravel())
        passes = []
        for span, twiddles in zip(self.spans, self.pass_twiddles, strict=True):
            points = np.arange(self.points).reshape(-1, 4, span).transpose(0, 2, 1)
            factors = np.insert(twiddles, 0, [HALF, 0], axis=1)[..., FACTORS].reshape(span, -1)
            sources = (2 * held[points][..., None] + PARTS).reshape(-1, len(RADIX_4))
            passes.append((sources, np.tile(factors, (len(points), 1))))
            held = np.argsort(points.ravel())
        k = np.arange(self.points // 2 + 1)
        pairs = (2 * held[np.column_stack([k, -k])][..., None] + parts).reshape(-1, 4)
        factors = np.column_stack([np.full((len(k), 2), HALF), self.last_twiddles[:, FACTORS]])
        bins = 2 * np.concatenate([2 * k, 2 * k[-2::-1] + 1])[:, None] + parts
        sources = (2 * first[..., None] + parts).reshape(len(first), -1)
        return _Plan(sources, _butterfly(radix, np.array([1, 1j])), passes, pairs, factors, bins.ravel())

    def __call__(self, samples: Ints) -> Ints:
        """From [frames, size] to [frames, size + 2]: the real and the imaginary part of each bin, times `gain`."""
        plan, row = self._plan, (len(samples), -1)
        values = samples.take(plan.first, axis=1) @ plan.first_butterfly
        for sources, factors in plan.passes:
            values = (values.reshape(row).take(sources, axis=1) * factors >> PRODUCT_SHIFT) @ RADIX_4
        terms = values.reshape(row).take(plan.pairs, axis=1) @ UNTANGLE * plan.last_factors >> PRODUCT_SHIFT
        return np.asarray((terms @ JOIN).reshape(row).take(plan.bins, axis=1))


@dataclass(frozen=True, eq=False)
class _Plan:
    """Indices and factors, so that a pass is four calls of NumPy."""

    first: Ints
    first_butterfly: Ints
    passes: list[tuple[Ints, Ints]]
    pairs: Ints
    last_factors: Ints
    bins: Ints

"""Seeded random words, the same in every engine. `library/arithmetic.c.j2` has the twins in C.

A learner keeps only a clock. Each tick of it is hashed with the seed, and that starts a linear congruential
stream. So a draw costs one multiply-add, and ticks are independent however many words each of them takes.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from ntc.ir.arrays import Ints

CLOCK = "clock"
CLOCK_MASK = 2**31 - 1  # the clock is an angle: streams and schedules repeat after a turn, and nothing else happens
MULTIPLIER = 0x915F77F5

Words = NDArray[np.uint32]


def ticked(clock: Ints) -> Ints:
    return (clock + 1) & CLOCK_MASK


def draws(seed: int, ticks: Ints, count: int) -> Ints:
    """The first `count` words of the stream of each tick: [batch, count] from [batch, 1]."""
    start = _mixed(_mixed(ticks.astype(np.uint32)) + np.uint32(seed))
    factors, offsets = _jumps(count)
    return (start * factors + offsets).astype(np.int64)


def _mixed(words: Words) -> Words:
    """The finaliser of MurmurHash3."""
    words = (words ^ words >> 16) * np.uint32(0x85EBCA6B)
    words = (words ^ words >> 13) * np.uint32(0xC2B2AE35)
    return np.asarray(words ^ words >> 16, np.uint32)


@functools.lru_cache(maxsize=16)
def _jumps(count: int) -> tuple[Words, Words]:
    """n rounds of word = (word + 1) * MULTIPLIER are one multiplication and one addition."""
    factors = np.cumprod(np.full(count, MULTIPLIER, np.uint32), dtype=np.uint32)
    return factors, np.cumsum(factors, dtype=np.uint32)

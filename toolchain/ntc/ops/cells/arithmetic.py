"""The integer operations of a cell's step, on codes. `ir/step.py` defines them, and the C must match bit for bit."""

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ir.step import FACTOR_BITS, Quotient, Round
from ntc.ops.fixed import rescale, round_shift

ONE = 1 << FACTOR_BITS


class Scaling:
    """Multiplies by a term's factor. Its parts are taken apart, as their product with a word may pass 64 bits."""

    def __init__(self, factor: Ints) -> None:
        self.whole, self.fraction = factor >> FACTOR_BITS, factor & (ONE - 1)
        self.rounds, self._scales, self._keeps = self.fraction.any(), self.whole.any(), (factor == ONE).all()
        self._falls = (factor < 0).any()

    def __call__(self, codes: Ints) -> Ints:
        if self._keeps:
            return codes
        if not self.rounds:
            return codes * self.whole
        part = round_shift(codes * self.fraction, FACTOR_BITS)
        return part + codes * self.whole if self._scales else part

    def ends(self, low: Ints, high: Ints) -> tuple[Ints, Ints]:
        """The product never falls as a code grows, or else never rises."""
        low, high = self(low), self(high)
        return (np.minimum(low, high), np.maximum(low, high)) if self._falls else (low, high)


def rounded(operation: Round, codes: Ints) -> Ints:
    bits = operation.bits
    if bits <= 0 or not operation.nearest:
        return codes >> bits if bits > 0 else codes << -bits
    return (codes + (1 << bits - 1) - 1 + (codes >> bits & 1)) >> bits


def divided(operation: Quotient, left: Ints, right: Ints) -> Ints:
    """The divisor is never 0."""
    left = rescale(left, operation.exponent)
    return np.asarray(np.sign(left) * np.sign(right) * (abs(left) // abs(right)))

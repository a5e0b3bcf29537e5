"""Numbers as people read them."""

import numpy as np

from ntc.ir.arrays import Array


def describe(values: Array) -> str:
    """One number, or the range of many."""
    low, high = values.min(), values.max()
    return f"{low:.6g}" if low == high else f"{low:.6g}..{high:.6g}"


def round_gap(least: float) -> float:
    """Between values that people read: the next that is 1, 2 or 5 times a power of ten."""
    decade = float(10 ** np.floor(np.log10(least)))
    return next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)

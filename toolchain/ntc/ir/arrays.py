"""Array types. Whatever an engine steps has the batch as its first axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

State = dict[str, Array]
"""One layer's variables by name, each [batch, n]. `OUT` is what the layer emitted last."""

Signals = Mapping[str, Array]
"""The latest output of each layer by name, and this step's input under `EXTERNAL`."""

OUT = "out"
FLAGS = "flags"
EXTERNAL = ""  # no layer has an empty name


def describe(values: Array) -> str:
    """One number, or the range of many."""
    low, high = values.min(), values.max()
    return f"{low:.6g}" if low == high else f"{low:.6g}..{high:.6g}"


def round_gap(least: float) -> float:
    """Between values that people read: the next that is 1, 2 or 5 times a power of ten."""
    decade = float(10 ** np.floor(np.log10(least)))
    return next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)

"""Array types. Whatever an engine steps has the batch as its first axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

State = dict[str, Array]
"""One layer's variables by name, each [batch, n]. `OUT` is what the layer emitted last."""

Signals = Mapping[str, Array]
"""The latest output of each layer by name, and this step's input under `EXTERNAL`."""

OUT = "out"
FLAGS = "flags"
ENDED = "ended"  # a control, which is 1 in the steps of latency that follow a sample's last input
EXTERNAL = ""  # no layer has an empty name


def zero_state(batch: int, sizes: Mapping[str, int], dtype: DTypeLike = np.float64) -> State:
    return {name: np.zeros((batch, size), dtype) for name, size in sizes.items()}

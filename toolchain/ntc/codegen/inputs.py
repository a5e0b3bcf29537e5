"""The array that `NAME_step` takes as its input."""

from typing import Any

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.program import IntLayer

WORD_BITS = 32


def input_array(layer: IntLayer) -> tuple[np.dtype[Any], int]:
    """The type of its elements, and their number."""
    if layer.format.kind == "binary":
        return np.dtype("<u4"), -(-layer.size // WORD_BITS)
    return layer.format.dtype.newbyteorder("<"), layer.size


def pack_inputs(layer: IntLayer, values: Array) -> Array:
    """One array for each row of `values`, which are in the model's units."""
    dtype, length = input_array(layer)
    codes = layer.format.encode(values)
    if layer.format.kind != "binary":
        return np.ascontiguousarray(codes, dtype)
    bits = np.zeros((len(codes), length * WORD_BITS), np.uint8)
    bits[:, : layer.size] = codes
    return np.packbits(bits, axis=1, bitorder="little").view(dtype)

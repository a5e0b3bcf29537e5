"""The array that `NAME_step` takes as its input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.c_layer import WORD_BITS
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer
from ntc.ops.input import IntInput

WORD = np.dtype("<u4")


@dataclass(frozen=True)
class InputRun:
    """Neighbouring inputs that have one format."""

    indices: range
    format: Format


def input_runs(layer: IntLayer) -> list[InputRun]:
    assert isinstance(layer, IntInput)
    length = layer.run if layer.format.each else layer.size
    return [InputRun(range(first, first + length), layer.format.of(first)) for first in range(0, layer.size, length)]


def input_array(layer: IntLayer) -> tuple[np.dtype[Any], int]:
    """The type of its elements, and their number."""
    if layer.format.kind == "binary":
        return WORD, -(-layer.size // WORD_BITS)
    return layer.format.dtype.newbyteorder("<"), layer.size


def pack_inputs(layer: IntLayer, values: Array) -> Array:
    """One array for each row of `values`, which are in the model's units."""
    dtype, length = input_array(layer)
    if layer.format.kind != "binary":
        return np.ascontiguousarray(layer.format.encode(values), dtype)
    packed = np.zeros((len(values), length * dtype.itemsize), np.uint8)
    packed[:, : -(-layer.size // 8)] = np.packbits(values > 0.5, axis=1, bitorder="little")  # as `encode` rounds
    return packed.view(dtype)

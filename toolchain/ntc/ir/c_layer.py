"""What an integer layer hands to the code generator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ntc.ir.arrays import Array


@dataclass(frozen=True, eq=False)
class Constant:
    """A table in flash, or one number if `values` has no axes. Its dtype is its C type."""

    values: Array
    meaning: str


@dataclass(frozen=True)
class Buffer:
    """An array in RAM."""

    dtype: np.dtype[Any]
    length: int
    meaning: str


@dataclass(frozen=True)
class Kernel:
    """A function that layers share, rendered once from the macros `declare` and `define` of its template."""

    name: str
    template: str


@dataclass(frozen=True, eq=False)
class CLayer:
    """Numbers belong in `constants`, never in the template, so that networks of one shape share their code.

    The generator gives every layer its flags, its controls and the event list that holds its output.
    """

    template: str  # has a macro `step(layer)`, and `initial(layer, variable)` unless all start at zero
    context: object = None  # for the template, as `layer.op`
    constants: Mapping[str, Constant] = field(default_factory=dict)
    variables: Mapping[str, Buffer] = field(default_factory=dict)  # the keys of `IntLayer.variables`
    scratch: Mapping[str, Buffer] = field(default_factory=dict)  # valid only during the layer's own step
    kernels: tuple[Kernel, ...] = ()


def per_neuron(values: Array, meaning: str) -> Constant:
    """An int32 table, or a single number where all neurons share it."""
    shared = bool((values == values[0]).all())
    return Constant(np.asarray(values[0] if shared else values, np.int32), meaning)

"""Chooses each layer's C for a tuning, by the layer's type."""

from dataclasses import replace
from functools import singledispatch

from ntc.backend.cells.emit import emit
from ntc.backend.kernels.choice import tuned
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import CLayer
from ntc.ir.program import IntLayer
from ntc.ops.cells.integer import IntCells


def select(layer: IntLayer, tuning: Tuning) -> CLayer:
    c = _by_type(layer, tuning)
    return replace(c, kernels=tuple(tuned(kernel, tuning) for kernel in c.kernels))


@singledispatch
def _by_type(layer: IntLayer, tuning: Tuning) -> CLayer:
    """A type that is not registered below has the same C on every core."""
    return layer.in_c()


@_by_type.register
def _cells(layer: IntCells, tuning: Tuning) -> CLayer:
    return emit(layer, tuning)

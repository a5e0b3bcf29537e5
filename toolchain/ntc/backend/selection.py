"""Chooses each layer's C for a tuning, by the layer's type."""

from functools import singledispatch

from ntc.backend.neurons.emit import emit
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import CLayer
from ntc.ir.program import IntLayer
from ntc.ops.neurons.integer import IntNeurons


@singledispatch
def select(layer: IntLayer, tuning: Tuning) -> CLayer:
    """A type that is not registered below has the same C on every core."""
    return layer.in_c()


@select.register
def _neurons(layer: IntNeurons, tuning: Tuning) -> CLayer:
    return emit(layer, tuning)

"""Puts the numbers of a cell's step in the order in which a row's loop meets the neurons."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ntc.ir.arrays import Array, Ints
from ntc.ir.image import Shape
from ntc.ir.step import Table

Part = TypeVar("Part")


def by_position(shape: Shape) -> Ints:
    """The layer's neurons as [row][column][channel]."""
    return np.arange(shape.size).reshape(shape.channels, -1).T.ravel()


def goes_by_channel(values: Array | int, shape: Shape) -> bool:
    planes = np.broadcast_to(values, shape.size).reshape(shape.channels, -1)
    return bool((planes == planes[:, :1]).all())


def of_neurons(part: Part, neurons: Ints, size: int) -> Part:
    """A statement, or anything made of statements, with the numbers of just these of the layer's neurons."""
    done: dict[int, Any] = {}  # statements are told apart by identity

    def taken(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.broadcast_to(value, size)[neurons]
        if isinstance(value, tuple):
            return tuple(map(taken, value))
        if not is_dataclass(value) or isinstance(value, type | Table):
            return value
        if id(value) not in done:
            done[id(value)] = replace(value, **{f.name: taken(getattr(value, f.name)) for f in fields(value)})
        return done[id(value)]

    result: Part = taken(part)
    return result

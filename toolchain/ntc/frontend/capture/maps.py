"""Linear maps between flat vectors. They compare by content, since a module may compute its weights at each step."""

import hashlib
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ntc.frontend.capture.tensors import floats, torch
from ntc.ir.arrays import Array, Floats

Pair = tuple[int, int]
Image = tuple[int, int, int]
"""Channels, height and width. A sequence has a height of 1."""


class Window(NamedTuple):
    image: Image
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)

    @property
    def positions(self) -> Pair:
        height, width = (
            (length + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
            for length, kernel, stride, padding, dilation in zip(self.image[1:], *self[1:], strict=True)
        )
        return height, width


@dataclass(frozen=True, eq=False)
class Map(ABC):
    @property
    @abstractmethod
    def size(self) -> int:
        """Of the result."""

    @abstractmethod
    def __call__(self, vector: Floats) -> Floats: ...

    @cached_property
    def _content(self) -> tuple[Any, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        return type(self), *(digest(value) if isinstance(value, np.ndarray) else value for value in values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Map) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)


def digest(values: Array) -> tuple[tuple[int, ...], bytes]:
    return values.shape, hashlib.sha256(np.ascontiguousarray(values).data).digest()


@dataclass(frozen=True, eq=False)
class Dense(Map):
    weight: Array  # [outputs, inputs]

    @property
    def size(self) -> int:
        return len(self.weight)

    def __call__(self, vector: Floats) -> Floats:
        return self.weight @ vector


@dataclass(frozen=True, eq=False)
class Scale(Map):
    factors: Floats

    @property
    def size(self) -> int:
        return len(self.factors)

    def __call__(self, vector: Floats) -> Floats:
        return self.factors * vector


@dataclass(frozen=True, eq=False)
class Route(Map):
    """Adds each input in `origins` to the output in `targets`: a slice, a permutation, padding or a sum."""

    targets: Array
    origins: Array
    shape: Pair  # outputs, inputs

    @property
    def size(self) -> int:
        return self.shape[0]

    @property
    def matrix(self) -> Any:
        return sparse.csr_array((np.ones(len(self.targets)), (self.targets, self.origins)), self.shape)

    @property
    def is_identity(self) -> bool:
        return len(self.targets) == self.shape[0] == self.shape[1] and bool((self.matrix.diagonal() == 1).all())

    def after(self, first: "Route") -> "Route":
        product = (self.matrix @ first.matrix).sorted_indices().tocoo()
        targets, origins = (np.repeat(index, product.data.astype(int)).astype(np.int64) for index in product.coords)
        return Route(targets, origins, product.shape)

    def __call__(self, vector: Floats) -> Floats:
        return np.asarray(self.matrix @ vector)


@dataclass(frozen=True, eq=False)
class Convolution(Map):
    window: Window
    weight: Array  # [outputs, inputs of a group, height, width]
    groups: int
    padding_after: Pair | None = None  # below and to the right, if that is not the window's

    @property
    def after(self) -> Pair:
        return self.padding_after or self.window.padding

    @property
    def _sides(self) -> tuple[Pair, Pair]:
        """The padding at both ends of the rows, and of the columns."""
        return (self.window.padding[0], self.after[0]), (self.window.padding[1], self.after[1])

    @property
    def size(self) -> int:
        (channels, height, width), (rows, columns) = self.window.image, self._sides
        padded = self.window._replace(image=(channels, height + sum(rows), width + sum(columns)), padding=(0, 0))
        return len(self.weight) * math.prod(padded.positions)

    def __call__(self, vector: Floats) -> Floats:
        image, _, stride, _, dilation = self.window
        inputs = torch.tensor(np.pad(vector.reshape(image), ((0, 0), *self._sides)))
        return floats(
            torch.conv2d(inputs, torch.tensor(floats(self.weight)), None, stride, 0, dilation, self.groups)
        ).ravel()


@dataclass(frozen=True, eq=False)
class Pool(Map):
    window: Window
    average: bool  # or else a sum; padding counts in the divisor

    @property
    def size(self) -> int:
        return self.window.image[0] * math.prod(self.window.positions)

    def __call__(self, vector: Floats) -> Floats:
        image, kernel, stride, padding, _ = self.window
        inputs, divisor = torch.tensor(vector.reshape(image)), None if self.average else 1
        return floats(torch.nn.functional.avg_pool2d(inputs, kernel, stride, padding, divisor_override=divisor)).ravel()

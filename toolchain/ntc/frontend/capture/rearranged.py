"""Turns zero padding and permutations of axes into convolutions. As matrices they would take a weight for each pair."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ntc.frontend.capture.maps import Convolution, Dense, Map, Route, Scale, Window
from ntc.ir.arrays import Array

MATRIX_SIZE_MAX = 64  # values, up to which a permutation may as well be a matrix


class Axis(NamedTuple):
    length: int
    stride: int  # in the source


def as_convolutions(maps: Sequence[Map]) -> list[Map]:
    """The same function, with as few routes as can be."""
    joined: list[Map] = []
    for linear in maps:
        start = len(joined)
        while start and isinstance(joined[start - 1], Route | Scale):
            start -= 1
        fewer = _joined(joined[start:], linear) if isinstance(linear, Convolution) else None
        joined[start:] = fewer or [*joined[start:], linear]
    return [part for place in range(len(joined)) for part in _without_permutation(joined, place)]


def _joined(before: Sequence[Map], convolution: Convolution) -> list[Map] | None:
    """None unless the maps before it only pad the image and put its values in another order."""
    routes = [linear for linear in before if isinstance(linear, Route)]
    if not routes or any(len(np.unique(route.targets)) < len(route.targets) for route in routes):
        return None
    size, window = routes[0].shape[1], convolution.window
    numbers, gains = np.arange(1.0, size + 1), np.ones(size)
    for linear in before:
        numbers, gains = linear(numbers) if isinstance(linear, Route) else numbers, linear(gains)
    origins = numbers.astype(np.int64).reshape(window.image) - 1  # -1 on the padding
    rows, columns = (np.flatnonzero((origins >= 0).any(axis=others)) for others in ((0, 2), (0, 1)))
    if not len(rows):
        return None
    inside = np.s_[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    origins, gains = origins[inside], gains.reshape(window.image)[inside]
    if not np.array_equal(np.sort(origins, axis=None), np.arange(size)):
        return None

    (above, left), (_, height, width) = window.padding, window.image
    padded = Convolution(
        window._replace(image=origins.shape, padding=(above + int(rows[0]), left + int(columns[0]))),
        convolution.weight,
        convolution.groups,
        (above + height - 1 - int(rows[-1]), left + width - 1 - int(columns[-1])),
    )
    if (gains != gains[:, :1, :1]).any():
        return [*_route(origins), Scale(gains.ravel()), padded]
    of_filters = np.repeat(gains[:, 0, 0].reshape(padded.groups, -1), len(padded.weight) // padded.groups, axis=0)
    padded = replace(padded, weight=padded.weight * of_filters[:, :, None, None])
    route = _route(origins)
    return [wide] if route and (wide := _over_interleaved(origins, padded)) else [*route, padded]


def _route(origins: Array) -> list[Map]:
    route = Route(np.arange(origins.size), origins.ravel(), (origins.size, origins.size))
    return [] if route.is_identity else [route]


def _over_interleaved(origins: Array, convolution: Convolution) -> Convolution | None:
    """Where the channels lie within the rows or the columns, they are more taps of one channel along that axis."""
    window, channels = convolution.window, len(origins)
    for axis, order in ((0, (1, 0, 2)), (1, (1, 2, 0))):
        in_order = np.array_equal(origins.transpose(order).ravel(), np.arange(origins.size))
        if in_order and convolution.groups == window.dilation[axis] == 1:
            factors = (1, channels) if axis else (channels, 1)
            sides, kernel, stride, padding, after = (
                (pair[0] * factors[0], pair[1] * factors[1])
                for pair in (window.image[1:], window.kernel, window.stride, window.padding, convolution.after)
            )
            filters = convolution.weight.transpose(0, *(1 + index for index in order)).reshape(-1, 1, *kernel)
            return Convolution(Window((1, *sides), kernel, stride, padding, window.dilation), filters, 1, after)
    return None


def _without_permutation(maps: Sequence[Map], place: int) -> list[Map]:
    """A route beside a matrix will be joined with that."""
    route, sides = maps[place], (maps[:place][::-1], maps[place + 1 :])
    beside = (next((linear for linear in side if not isinstance(linear, Scale)), None) for side in sides)
    if not isinstance(route, Route) or route.size <= MATRIX_SIZE_MAX or any(isinstance(m, Dense) for m in beside):
        return [route]
    axes = _permuted_axes(route)
    return list(_moves(axes)) if axes else [route]


def _permuted_axes(route: Route) -> list[Axis] | None:
    """Those of the result, if it is the source with its axes in another order."""
    each = np.arange(route.size)
    if route.shape[1] != route.size or not all(
        np.array_equal(np.sort(x), each) for x in (route.targets, route.origins)
    ):
        return None
    origins, axes = route.origins[np.argsort(route.targets)], list[Axis]()
    while len(origins) > 1:
        stride = int(origins[1] - origins[0])
        length = int(np.argmax(np.append(np.diff(origins), 0) != stride)) + 1
        if stride < 0 or len(origins) % length or (np.diff(origins.reshape(-1, length)) != stride).any():
            return None
        origins, axes = origins[::length], [Axis(length, stride), *axes]
    return axes


def _moves(wanted: list[Axis]) -> Iterator[Convolution]:
    """Each brings one axis forward past others, with a filter for each of its indices that picks that index."""
    axes = sorted(wanted, key=lambda axis: -axis.stride)
    for place, axis in enumerate(wanted):
        if (found := axes.index(axis)) > place:
            parts = axes[:place], axes[place:found], axes[found + 1 :]
            outer, passed, inner = (math.prod(each.length for each in part) for part in parts)
            window = Window((outer, passed, axis.length * inner), (1, axis.length), (1, 1), (0, 0), (1, inner))
            yield Convolution(window, np.tile(np.eye(axis.length), (outer, 1))[:, None, None], outer)
            axes.insert(place, axes.pop(found))

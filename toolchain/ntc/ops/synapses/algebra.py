"""Joins sets of synapses, or scales and offsets, where that is exact and leaves no more weights than it should."""

from dataclasses import replace

import numpy as np

from ntc import limits
from ntc.ir.arrays import Floats
from ntc.ops.synapses.model import Folding, Synapses, SynapticSum
from ntc.ops.window import Axis

POOLED_GROWTH_MAX = 4  # of a kernel's weights; a wide pooling is cheaper as a layer


def added(one: Synapses, other: Synapses) -> Synapses | None:
    """Both read one source."""
    if (one.window, one.repeats) != (other.window, other.repeats):
        return None
    if one.weights.ndim == other.weights.ndim:
        return replace(one, weights=one.weights + other.weights)
    return replace(one, weights=np.add(*(w if w.ndim == 2 else np.diag(w) for w in (one.weights, other.weights))))


def composed(outer: Synapses, inner: Synapses) -> Synapses | None:
    """`outer` reads the currents of `inner`."""
    if outer.weights.ndim == 1:
        return inner.scaled(outer.weights)
    if inner.weights.ndim == 1:
        return replace(_on_scaled_sources(outer, inner.weights), source=inner.source)
    if inner.window or outer.size * inner.fan_in > limits.WEIGHTS:
        return None
    return replace(inner, weights=outer.current(inner.weights.T).T)


def on_normalised(total: SynapticSum, old: str, new: str, mean: Floats, std: Floats) -> SynapticSum:
    """The same sum, from `new` = (`old` - mean) / std."""
    if all(group.source != old for group in total.synapses):
        return total

    def moved(groups: tuple[Synapses, ...]) -> tuple[Synapses, ...]:
        return tuple(replace(_on_scaled_sources(g, std), source=new) if g.source == old else g for g in groups)

    def currents(groups: tuple[Synapses, ...], values: Floats) -> Floats:
        return np.asarray(sum(group.current(values[None])[0] for group in groups if group.source == old))

    # The framework still adds up the large terms that cancel here, and a certificate must allow for their rounding.
    folding = total.folding or Folding(abs(total.bias)[:, None])
    cancelled = currents(folding.weights or tuple(map(abs, total.synapses)), abs(mean))
    folding = Folding(np.column_stack([folding.biases, cancelled]), moved(folding.weights), folding.roundings)
    return SynapticSum(moved(total.synapses), total.bias + currents(total.synapses, mean), folding)


def _on_scaled_sources(synapses: Synapses, scales: Floats) -> Synapses:
    window = synapses.window
    if window is None:
        return replace(synapses, weights=synapses.weights * scales)
    planes = scales.reshape(window.channels, -1)
    if (planes == planes[:, :1]).all():
        factors = np.repeat(planes[:, 0], window.taps).reshape(window.groups, 1, -1)
        filters = synapses.weights.reshape(window.groups, -1, synapses.fan_in) * factors
        return replace(synapses, weights=filters.reshape(synapses.weights.shape))
    factors = next(window.patches(scales[None]))[0].swapaxes(2, 3).reshape(window.groups, 1, window.positions, -1)
    own = synapses.unshared()
    filters = own.weights.reshape(window.groups, -1, window.positions, own.fan_in) * factors
    return replace(own, weights=filters.reshape(own.weights.shape))


def pooled(pool: Synapses, inner: Synapses) -> Synapses | None:
    """A sum pooling of a convolution is a convolution with a wider kernel, unless the pooling pads."""
    outer, window = pool.window, inner.window
    assert outer is not None
    if window is None or inner.repeats != window.positions or outer.rows.padded or outer.columns.padded:
        return None
    if (outer.rows.size, outer.columns.size) != (window.rows.outputs, window.columns.outputs):
        return None
    (rows, by_row), (columns, by_column) = _widened(outer.rows, window.rows), _widened(outer.columns, window.columns)
    if rows.taps * columns.taps > POOLED_GROWTH_MAX * max(window.taps, 4):
        return None
    filters = by_row.T @ inner.weights.reshape(-1, window.rows.taps, window.columns.taps) @ by_column
    wider = replace(window, rows=rows, columns=columns)
    return Synapses(inner.source, filters.reshape(len(inner.weights), -1), wider, wider.positions)


def _widened(pool: Axis, inner: Axis) -> tuple[Axis, Floats]:
    """The axis, and [old taps, new taps]: where each old tap lands."""
    lands = np.arange(inner.taps)[:, None] * inner.dilation + np.arange(pool.taps) * pool.dilation * inner.stride
    taps = int(lands.max()) + 1
    spread = (lands[:, :, None] == np.arange(taps)).sum(axis=1)
    return Axis(inner.size, pool.outputs, taps, inner.stride * pool.stride, 1, inner.before), spread * 1.0

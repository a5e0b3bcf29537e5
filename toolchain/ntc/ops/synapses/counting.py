"""Integer synapses as the connections that a report counts."""

from collections.abc import Iterable

import numpy as np

from ntc.ir.connection import Connection
from ntc.ops.synapses.model import IntSynapses
from ntc.ops.window import Window


def as_connections(groups: Iterable[IntSynapses]) -> tuple[Connection, ...]:
    return tuple(
        _convolution(group, group.window) if group.window else Connection.of(group.source, group.weights)
        for group in groups
        if group.weights.ndim == 2
    )


def _convolution(group: IntSynapses, window: Window) -> Connection:
    """A tap that lies on padding is no operation."""
    positions = window.positions // group.repeats  # that have filters of their own
    filters = group.weights.reshape(window.groups, -1, positions, window.group_channels, window.taps)
    by_tap = np.count_nonzero(filters, axis=1).swapaxes(1, 2).reshape(window.channels, positions, window.taps)
    fan_out = np.zeros((window.channels, window.plane + 1), np.int64)
    for channel, taps in zip(fan_out, by_tap, strict=True):
        np.add.at(channel, window.reads, np.broadcast_to(taps, window.reads.shape))
    dense = int(np.count_nonzero(window.reads < window.plane)) * window.channels * filters.shape[1]
    zeros = filters.size - int(np.count_nonzero(filters))
    return Connection(group.source, filters.size, zeros, dense, fan_out[:, :-1].ravel())

"""How the tuned C packs weights, so that one addition serves two 16-bit sums: the two lanes of a word."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ops.window import Axis, Window
from speed.layout import Group, Layer

LANE_MAX = 32_767
LOAD_MAX = 255  # the summed magnitudes of the events whose 8-bit weights a lane is sure to hold
OFFSET = 128  # makes an 8-bit weight unsigned


@dataclass(frozen=True)
class Tuning:
    """What a person would try by hand. The benchmark takes the fastest for each workload and chip."""

    tile: int  # words of a row whose sums stay in registers
    events: int  # in a turn of the loop over them
    neurons: int  # in a turn of theirs
    rows: int  # that a pass adds to sums in memory, in place of tiles; or 0
    intrinsics: bool = False  # UXTAB16 and SMLAD, from <arm_acle.h>

    def __str__(self) -> str:
        return f"{self.tile}/{self.events}/{self.neurons}/{self.rows}" + ", intrinsics" * self.intrinsics


def packs(layer: Layer, group: Group) -> bool:
    """Whether the group's sums lie in lanes, in the steps in which they fit."""
    narrow = abs(group.weights).max() <= OFFSET and group.source.format.kind != "analog"
    return bool(narrow and (not group.window or layer.channels % 2 == 0))


def largest_safe_value(group: Group) -> int | None:
    """Events of at most this magnitude cannot overflow a lane, however many. None if the source has no larger."""
    source, weights = group.source.format, group.weights
    sums = abs(weights).sum(axis=1) if source.low < 0 else [(weights * (weights * s > 0) * s).sum(1) for s in (1, -1)]
    safe = LANE_MAX // max(int(np.max(sums)), 1)
    return None if safe >= max(source.high, -source.low) else safe


def byte_tiles(group: Group, words: int) -> Ints:
    """[tile][source][word], each word with weights 0, 2, 1 and 3 of four. The last tile may have fewer words."""
    rows = np.pad(group.weights.T, ((0, 0), (0, -len(group.weights) % 4))) + OFFSET
    packed = (rows.reshape(len(rows), -1, 4) << np.array([0, 16, 8, 24])).sum(axis=2)
    return np.concatenate([packed[:, first : first + words].ravel() for first in range(0, packed.shape[1], words)])


def filter_pairs(group: Group) -> Ints:
    """[tap][channel][word], each word the sum of one weight and 2^16 times the next."""
    pairs = group.weights.T.reshape(-1, 2)
    return np.asarray((pairs[:, 0] + (pairs[:, 1] << 16)) % 2**32)


def even_columns(group: Group) -> Ints:
    return np.pad(group.weights, ((0, 0), (0, group.weights.shape[1] % 2)))


def fed_outputs(axis: Axis) -> Ints:
    """For each source: the first output that reads it, how many do, and which tap of the first one it is."""
    rows = []
    for source in range(axis.size):
        outputs, taps = np.nonzero(axis.reads == source)
        rows.append((outputs[0], len(outputs), taps[0], 0) if len(outputs) else (0, 0, 0, 0))
    return np.array(rows)


def only_outputs(window: Window) -> Ints:
    """For each pixel, the one position that reads it, or -1."""
    down, across = fed_outputs(window.rows), fed_outputs(window.columns)
    return np.where(np.outer(down[:, 1], across[:, 1]), down[:, :1] * window.columns.outputs + across[:, 0], -1)


def quotient(value: str, divisor: int, limit: int) -> str:
    """C for value / divisor, exact below `limit`, that needs no divide instruction."""
    values = np.arange(limit)
    for shift in range(32):
        factor = -(-(1 << shift) // divisor)
        if limit * factor < 2**32 and np.array_equal(values * factor >> shift, values // divisor):
            return f"({value} * {factor}u >> {shift})"
    return f"({value} / {divisor}u)"

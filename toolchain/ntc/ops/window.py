"""The geometry of a convolution or a pooling: which sources each output position reads.

Signals are flat, in the order [channel][row][column]. One dimension is a single row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Array, Ints
from ntc.ir.image import Shape

PATCH_VALUES = 2**21  # gathered at once, which bounds the memory

Padding = Sequence[int] | Literal["same", "valid"]


@dataclass(frozen=True)
class Axis:
    """Tap k of output o reads source o * stride + k * dilation - before. Outside 0..size there is padding."""

    size: int = 1
    outputs: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def reach(self) -> int:
        """From the first tap to the last."""
        return (self.taps - 1) * self.dilation

    @property
    def reads(self) -> Ints:
        """[outputs, taps]"""
        return np.arange(self.outputs)[:, None] * self.stride + np.arange(self.taps) * self.dilation - self.before

    @property
    def spans(self) -> Ints:
        """For each source: how many outputs have it between their first tap and their last."""
        at = np.arange(self.size) + self.before
        first = np.maximum(-((self.reach - at) // self.stride), 0)
        return np.asarray((np.minimum(at // self.stride + 1, self.outputs) - first).clip(0))

    @property
    def overlap(self) -> int:
        """The places that two neighbouring outputs both span. Negative if some lie between them."""
        return self.reach + 1 - self.stride

    @property
    def strides_end(self) -> int:
        """The place, counting the padding, at which an output after the last would start."""
        return self.outputs * self.stride

    @property
    def within_strides(self) -> bool:
        """Whether every source lies from the start of the first output to that end."""
        return 0 <= self.before <= self.strides_end - self.size

    @property
    def end(self) -> int:
        """The place, counting the padding, that follows the last source."""
        return self.before + self.size

    @property
    def after(self) -> int:
        """Padding at the end that gives as many outputs: the same as at the start, if that does."""
        least = (self.outputs - 1) * self.stride + self.reach + 1 - self.end
        return self.before if least <= self.before < least + self.stride else max(least, 0)

    @property
    def visits(self) -> int:
        """The taps, of all outputs, that lie on a source."""
        return int(((self.reads >= 0) & (self.reads < self.size)).sum())

    @property
    def always_reads(self) -> bool:
        """Whether every output has a tap that lies on a source."""
        return bool(((self.reads >= 0) & (self.reads < self.size)).any(axis=1).all())

    @property
    def padded(self) -> bool:
        return self.before > 0 or (self.outputs - 1) * self.stride + self.reach - self.before >= self.size


@dataclass(frozen=True)
class Window:
    channels: int  # of the source
    groups: int  # an output channel reads only the source channels of its own group
    rows: Axis
    columns: Axis

    @staticmethod
    def of(
        shape: Sequence[int],
        kernel: Sequence[int],
        stride: Sequence[int] = (1,),
        padding: Padding = (0,),
        dilation: Sequence[int] = (1,),
        groups: int = 1,
        padding_after: Sequence[int] | None = None,
    ) -> "Window":
        """`shape` is [channels, length] or [channels, height, width]. One number stands for both axes."""
        axes, count = [], len(shape) - 1
        given = {"kernel": kernel, "stride": stride, "dilation": dilation}
        before = (0,) if isinstance(padding, str) else padding
        paddings = {"padding": before, "padding_after": before if padding_after is None else padding_after}
        for name, values in (given | paddings).items():
            least = name in given
            if len(values) not in (1, count) or not all(least <= value <= limits.LAYER_SIZE for value in values):
                raise NtcError(f"its {name} is {list(values)}; give a number from {least:d} up, or one for each axis")
        for index, size in enumerate(shape[1:]):
            taps, step, gap = (int(values[index % len(values)]) for values in given.values())
            reach = (taps - 1) * gap
            if padding == "same" and step > 1:
                raise NtcError("padding 'same' means different things with a stride; give it as numbers")
            start, end = (int(values[index % len(values)]) for values in paddings.values())
            start, total = (reach // 2, reach) if padding == "same" else (start, start + end)
            if size + total <= reach:
                raise NtcError(f"its kernel spans {reach + 1} values, and its source only {size}; pad it, or shrink it")
            axes.append(Axis(size, (size + total - reach - 1) // step + 1, taps, step, gap, start))
        if groups < 1 or shape[0] % groups:
            raise NtcError(f"{groups} groups do not divide its {shape[0]} source channels; correct them")
        window = Window(shape[0], groups, *[Axis(), *axes][-2:])
        if window.positions * window.taps * window.channels > limits.WEIGHTS:
            raise NtcError(f"it reads more than {limits.WEIGHTS:,} values a step; make it smaller")
        if max(window.sources, window.positions) > limits.POOLED_SIZE:
            raise NtcError(f"it is {max(window.sources, window.positions):,} wide; {limits.OF_WIDTH}")
        return window

    @staticmethod
    def over(source: Shape) -> "Window":
        """One that spans a whole image. Its filters are the rows of a dense matrix."""
        return Window(source.channels, 1, *(Axis(size, 1, size) for size in source[1:]))

    @property
    def plane(self) -> int:
        return self.rows.size * self.columns.size

    @property
    def sources(self) -> int:
        return self.channels * self.plane

    @property
    def positions(self) -> int:
        return self.rows.outputs * self.columns.outputs

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def group_channels(self) -> int:
        return self.channels // self.groups

    @property
    def source(self) -> Shape:
        return Shape(self.channels, self.rows.size, self.columns.size)

    def output(self, size: int) -> Shape:
        """Of a layer with so many values."""
        return Shape(size // self.positions, self.rows.outputs, self.columns.outputs)

    @property
    def row_visits(self) -> int:
        """The pairs of a source and an output row that reads it."""
        return self.source.row_size * self.rows.visits

    @property
    def column_visits(self) -> tuple[int, int]:
        """The most columns that one source spans, and their total over all those pairs."""
        return int(self.columns.spans.max()), self.channels * self.rows.visits * int(self.columns.spans.sum())

    @cached_property
    def reads(self) -> Ints:
        """[positions, taps]: an index into a channel's plane, or the plane's size for padding."""
        y, x = self.rows.reads[:, None, :, None], self.columns.reads[None, :, None, :]
        inside = (y >= 0) & (y < self.rows.size) & (x >= 0) & (x < self.columns.size)
        return np.where(inside, y * self.columns.size + x, self.plane).reshape(self.positions, self.taps)

    def patches(self, values: Array, padding: float = 0) -> Iterator[Array]:
        """values [batch, sources] as [part of the batch, groups, positions, taps, channels of the group]."""
        rows = max(PATCH_VALUES // (self.positions * self.taps * self.channels), 1)
        for start in range(0, len(values), rows):
            part = values[start : start + rows].reshape(-1, self.groups, self.group_channels, self.plane)
            planes = np.full((len(part), self.groups, self.plane + 1, self.group_channels), padding, values.dtype)
            planes[:, :, :-1] = part.transpose(0, 1, 3, 2)
            yield np.take(planes, self.reads, axis=2)

    def convolve(self, filters: Array, values: Array, shared: bool) -> Array:
        """A filter is [channel of the group][tap]. Each output channel has one, or unless `shared`, each output."""
        positions = 1 if shared else self.positions
        fan_in = filters.shape[1]
        shaped = filters.reshape(self.groups, -1, positions, self.group_channels, self.taps).swapaxes(3, 4)
        shaped = shaped.reshape(self.groups, -1, positions, fan_in)
        parts = []
        for patch in self.patches(values):
            flat = patch.reshape(len(patch), self.groups, self.positions, fan_in)
            sums = shaped[:, :, 0] @ flat.swapaxes(2, 3) if shared else np.einsum("gopk,bgpk->bgop", shaped, flat)
            parts.append(sums.reshape(len(patch), -1))
        return np.concatenate(parts)

    def __str__(self) -> str:
        return f"{self.rows.taps}x{self.columns.taps} windows of {self.channels}x{self.rows.size}x{self.columns.size}"

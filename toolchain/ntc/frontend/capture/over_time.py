"""The operations that may run along the time axis. Each step of the result is then a sum over steps of the operand."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ntc.frontend.capture import values
from ntc.frontend.capture.axes import rows_of_a_step, time_axis
from ntc.frontend.capture.maps import Convolution, Dense, Map, Scale, Window
from ntc.frontend.capture.marks import Marked
from ntc.frontend.capture.operations import Operation, as_rows, from_rows, pair
from ntc.frontend.capture.padding import Slice, require_followed_end, with_zeros
from ntc.frontend.capture.signals import NOT_CAUSAL, WRAPS, Misfit, Signal
from ntc.ir.arrays import Array, Floats

GEOMETRIC_TOLERANCE = 1e-5  # of a kernel's first tap


class TimeOperation(Operation):
    def _slices(self, x: Marked, axis: int) -> tuple[list[Slice], Callable[[Array], Array]]:
        """Also what arranges marks of [samples, features] as the tensor has them, without its time axis."""
        x = Marked(*(np.moveaxis(part, axis, 0) for part in x))
        (x,), outer = self._arranged([x])
        outer = [other for other in outer if other]
        inner = [other for other in range(1, x.marks.ndim) if other not in outer]
        rows = as_rows(x, math.prod(x.marks.shape[other] for other in inner), [0, *outer, *inner])
        slices = []
        for step in zip(*(np.split(part, len(x.marks)) for part in rows), strict=True):
            (signal,), places = self._marks.read(self._where, Marked(*step))
            slices.append((signal, places))
        order = [other - 1 for other in outer + inner]
        return slices, lambda marks: from_rows(marks, x.marks.shape[1:], order)

    def _filtered(self, taps: Sequence[tuple[Slice, Map]], offset: Array, rows: int) -> Array:
        """The marks of a sum of maps of some steps, [rows, features]."""
        places = np.max([np.zeros(rows, np.int64), *(own for (signal, own), _ in taps if signal.terms)], axis=0)
        total = Signal((), offset)
        for (signal, own), linear in taps:
            behind = int(self._marks.step(places[0]) - max(self._marks.step(own[0]), 0)) if signal.terms else 0
            total = total.plus(signal.earlier(max(behind, 0)).through(linear))
        return self._marks.write(total, places)

    def padded(self, x: Marked) -> Array:
        """The marks of what has been joined or padded, perhaps along time."""
        axis = time_axis(self._marks, x, range(x.marks.ndim))
        if axis is None or self._marks.fault_in(x.marks) or 2 * x.marks.shape[axis] <= (self._steps or 0):
            return x.marks
        steps = np.moveaxis(x.marks, axis, 0).reshape(x.marks.shape[axis], -1)
        if not (zeros := int(steps[::-1].any(axis=1).argmax())):
            repeats = (steps[:-1] == steps[-1]).all(axis=1).any()
            self._require(not repeats, "pads the end of a sample with its earlier steps, and not with zeros")
            return x.marks
        is_zero = not x.values.take(range(-zeros, 0), axis).any()
        self._require(is_zero, "pads the end of a sample with other values than 0")
        slices, arrange = self._slices(x, axis)
        marks = [arrange(self._marks.write(*own)) for own in self._padded(slices[:-zeros], zeros)]
        return np.moveaxis(np.reshape(marks, (-1, *np.delete(x.marks.shape, axis))), 0, axis)

    def _padded(self, slices: list[Slice], zeros: int) -> list[Slice]:
        """With so many steps of 0 after them, which `_filtered` may also go without."""
        self._trace.pads |= zeros > 0
        if self._trace.padding == "ignored" or not (zeros and self._steps):
            return slices
        site = self._site._replace(operator=values.CUTOFF)
        return with_zeros(slices, zeros, self._steps, site, self._marks, self._trace)

    def _integrated(self, slices: Sequence[Slice], gain: Floats, decay: Floats) -> list[Slice]:
        """A kernel that decays geometrically over the whole sample is a leaky integrator."""
        steps: list[Slice] = []
        state = Signal((), np.zeros(len(gain)))
        for signal, places in slices:
            step = int(self._marks.step(places[0]))
            make = self._maker(step < 0, len(gain))
            state = make("+", make("*", state.earlier(1), Signal((), decay)), signal.times(gain))
            if isinstance(value := state.source, values.Value):
                self._trace.runs[self._site].append((step, value))
            steps.append((state, places))
        return steps

    def _mixed(self, x: Marked, axis: int, matrix: Array) -> Array:
        """[steps of the result, the other axes], where `matrix` is [steps of the result, steps]."""
        if not np.allclose(matrix[2:, 1:], matrix[1:-1, :-1], atol=0):  # found here, as following it is slow
            if np.triu(matrix, matrix.shape[1] // 2).any():
                raise Misfit(
                    f"{self._where} {NOT_CAUSAL.format(step=0, later=np.flatnonzero(matrix[0]).max(initial=0))}"
                )
            raise Misfit(f"{self._where} has other weights for each step; ntc needs the same at every step")
        slices, arrange = self._slices(x, axis)
        if len(matrix) == len(slices) and np.triu(matrix, 1).any():  # a band that ends with the sample
            slices = self._padded(slices, 1)[: len(matrix)]
        size, rows = slices[0][0].size, len(slices[0][1])
        lags = np.arange(len(matrix))[:, None] - np.arange(matrix.shape[1])
        is_kernel = matrix.shape == (self._steps,) * 2 and np.allclose(matrix, np.tril(matrix[:, 0][abs(lags)]), atol=0)
        if is_kernel and (found := _geometric(matrix[:, :1] + np.zeros(size))):
            slices, matrix = self._integrated(slices, *found), np.eye(len(matrix))
        steps = ([(slices[k], Scale(np.full(size, float(row[k])))) for k in np.flatnonzero(row)] for row in matrix)
        marks = np.array([arrange(self._filtered(taps, np.zeros(size), rows)) for taps in steps])
        return marks.reshape(len(matrix), *np.delete(x.marks.shape, axis))

    def _reduced(self, x: Marked, axis: int, operator: str) -> Array:
        slices, arrange = self._slices(x, axis)
        # A first step that is still constant, or that is static, is told by its position.
        steps = [int(self._marks.step(own[0])) if signal.terms else -1 for signal, own in slices]
        count = len(steps) if max(steps) < 0 else steps.index(max(steps)) + 1
        if 2 * count <= len(steps):
            raise Misfit(f"what {self._where} takes {NOT_CAUSAL.format(step=count - 1, later=max(steps))}")
        if any(0 <= 2 * step < max(steps) for step in steps[count:]):
            raise Misfit(f"what {self._where} takes {WRAPS}")
        in_turn = all(step in (-1, max(steps) - behind) for behind, step in enumerate(steps[:count][::-1]))
        self._require(in_turn, "skips or repeats steps")
        places, signals = slices[count - 1][1], [signal for signal, _ in slices[:count]]
        usual = signals[-1].earlier((self._steps or 0) - 1 - max(steps))
        require_followed_end(self._where, usual, enumerate((signal for signal, _ in slices[count:]), 1), self._trace)
        total = self._trace.value(self._site, False, operator, *signals, detail=len(steps) - count)
        return arrange(self._marks.write(total, places)).reshape(np.delete(x.marks.shape, axis))

    def _reduce(self, x: Marked, dim: list[int] | None, average: bool) -> Array:
        if not x.marks.size:
            return np.zeros(self._shape, np.int64)
        summed = [axis % x.marks.ndim for axis in dim] if dim else list(range(x.marks.ndim))
        if (axis := time_axis(self._marks, x, summed)) is None:
            return super()._reduce(x, dim, average)
        length, sliding = x.marks.shape[axis], [other for other in range(x.marks.ndim) if other not in summed]
        if (along := time_axis(self._marks, x, sliding)) is not None:  # a window for each step, as from `unfold`
            windows = map(Marked, *(np.moveaxis(part, along, 0) for part in x))
            row = np.full((1, length), 1 / length if average else 1)
            marks = np.stack(
                [self._mixed(own, axis - (along < axis), row)[0] for own in windows], along - (axis < along)
            )
        elif self._steps is None or 2 * length > self._steps:
            marks = self._reduced(x, axis, values.MEAN if average else values.SUM)
        else:  # one window
            marks = self._mixed(x, axis, np.full((1, length), 1 / length if average else 1))[0]
        if others := [other - (other > axis) for other in summed if other != axis]:
            return super()._reduce(Marked(np.zeros(marks.shape), marks), others, average)
        return marks.reshape(self._shape)

    def amax(self, x: Marked, dim: Sequence[int] | int = (), keepdim: bool = False) -> Array:
        axes = [axis % x.marks.ndim for axis in np.atleast_1d(dim).tolist()]
        if time_axis(self._marks, x, axes) is None:
            return super().amax(x, dim)
        self._require(len(axes) == 1, "is not over the steps alone")
        return self._reduced(x, axes[0], values.PEAK).reshape(self._shape)

    def max_pool2d(self, x: Marked, kernel: Sequence[int], *more: Any, **named: Any) -> Array:
        axis = time_axis(self._marks, x, range(x.marks.ndim - 2, x.marks.ndim))
        if axis is not None and x.marks.shape[axis] == math.prod(kernel) == math.prod(x.marks.shape[-2:]):
            return self.amax(x, axis)
        return super().max_pool2d(x, kernel, *more, **named)

    def mm(self, a: Marked, b: Marked) -> Array:
        if a.marks.any() and time_axis(self._marks, a, [1]) is not None:
            return self._mixed(a, 1, self._constant(b).T).T
        if b.marks.any() and time_axis(self._marks, b, [0]) is not None:
            return self._mixed(b, 0, self._constant(a))
        return super().mm(a, b)

    def cumsum(self, x: Marked, dim: int, dtype: Any = None) -> Array:
        self._require(time_axis(self._marks, x, [dim % x.marks.ndim]) is not None, "is not over the steps")
        return np.moveaxis(self._mixed(x, dim, np.tri(x.marks.shape[dim])), 0, dim)

    def avg_pool2d(
        self, x: Marked, kernel: Sequence[int], stride: Sequence[int] = (), padding: Sequence[int] = (0,), *more: Any
    ) -> Array:
        """Over time it is a moving average."""
        if (
            x.marks.ndim != 4
            or time_axis(self._marks, x, [2, 3]) is None
            or more[1:] not in ((), (True,), (True, None))
        ):
            return super().avg_pool2d(x, kernel, stride, padding, *more)
        channels, taps = x.marks.shape[1], pair(kernel)
        weight = self._marks.get(np.full((channels, 1, *taps), 1 / math.prod(taps)))
        return self.convolution(
            x, weight, None, list(pair(stride or kernel)), list(pair(padding)), [1, 1], False, [], channels
        )

    def _grouped(self, rows: int, x: Marked, weight: Marked, bias: Marked | None, *geometry: Any) -> Array:
        """Neurons that are folded into the batch of a convolution, so many for each sample, become its groups."""
        self._trace.shares_rows = True
        shapes = [(len(x.marks) // rows, -1, *shape[2:]) for shape in (x.marks.shape, self._shape)]
        whole = TimeOperation(self._marks, self._trace, self._site, self._result.reshape(shapes[1]), self._steps)
        filters, biases = (
            own and self._marks.get(np.concatenate([self._constant(own)] * rows)) for own in (weight, bias)
        )
        assert filters
        joined = Marked(*(part.reshape(shapes[0]) for part in x))
        return whole.convolution(joined, filters, biases, *geometry[:-1], rows * geometry[-1]).reshape(self._shape)

    def convolution(self, x: Marked, weight: Marked, bias: Marked | None, *geometry: Any) -> Array:
        stride, padding, dilation, transposed, _, groups = geometry
        if not transposed and (rows := rows_of_a_step(as_rows(x, x.marks[0].size))) > 1:
            return self._grouped(rows, x, weight, bias, *geometry)
        axis = time_axis(self._marks, x, range(2, x.marks.ndim))
        if axis is None or transposed:
            return super().convolution(x, weight, bias, *geometry)
        spatial, kernel = (
            [k for k in range(x.marks.ndim - 2) if k != axis - 2],
            self._constant(weight).astype(np.float64),
        )
        stride, padding, dilation = (
            np.broadcast_to(given, len(spatial) + 1).tolist() for given in (stride, padding, dilation)
        )
        self._require(len(spatial) <= 2 and stride[axis - 2] == 1, "strides over time, or has too many axes")

        def across(given: Sequence[int], neutral: int) -> tuple[int, int]:
            return pair([neutral, neutral, *(given[k] for k in spatial)][-2:])

        image = (x.marks.shape[1], *across(x.marks.shape[2:], 1))
        window = Window(image, across(kernel.shape[2:], 1), across(stride, 1), across(padding, 0), across(dilation, 1))
        filters = np.moveaxis(kernel, axis, 0).reshape(-1, *kernel.shape[:2], *window.kernel)
        maps = {tap: _as_map(window, own, groups) for tap, own in enumerate(filters) if own.any()}
        offset = np.repeat(self._constant(bias) if bias else np.zeros(len(kernel)), math.prod(window.positions)) * 1.0
        slices = []
        for frame in zip(*(np.moveaxis(part, axis, 0) for part in x), strict=True):
            (signal,), places = self._marks.read(self._where, as_rows(Marked(*frame), math.prod(image)))
            slices.append((signal, places))
        slices = self._padded(slices, padding[axis - 2])
        one_to_one = groups == len(kernel) == math.prod(image) and kernel[0].size == len(filters) == self._steps
        if one_to_one and dilation[axis - 2] == 1 and (found := _geometric(filters[::-1].reshape(len(filters), -1))):
            slices, maps = self._integrated(slices, *found), {len(filters) - 1: Scale(np.ones(groups))}
        marks = []
        for step in range(self._shape[axis]):
            reads = ((step + tap * dilation[axis - 2] - padding[axis - 2], linear) for tap, linear in maps.items())
            marks.append(
                self._filtered(
                    [(slices[k], linear) for k, linear in reads if 0 <= k < len(slices)], offset, len(x.marks)
                )
            )
        return np.moveaxis(np.reshape(marks, (-1, *np.delete(self._shape, axis))), 0, axis)


def _as_map(window: Window, filters: Array, groups: int) -> Map:
    if window.image[1:] == window.kernel == (1, 1) and window.padding == (0, 0):
        if groups == 1:
            return Dense(filters[:, :, 0, 0].copy())
        if groups == len(filters) == window.image[0]:
            return Scale(filters.ravel().copy())
    return Convolution(window, filters.copy(), groups)


def _geometric(taps: Array) -> tuple[Floats, Floats] | None:
    """The gain and the decay of each channel, from its taps as [lags, channels]."""
    gain, decay = taps[0] * 1.0, (taps[1] / taps[0]).astype(np.float32).astype(np.float64)
    fits = abs(taps - gain * decay ** np.arange(len(taps))[:, None]) <= GEOMETRIC_TOLERANCE * abs(gain)
    return (gain, decay) if fits.all() and decay.any() else None

"""The marks of each operation's result, where cells are looked into. A tensor may hold other values at each step."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ntc.frontend.capture.maps import Convolution, Dense, Map, Scale, Window
from ntc.frontend.capture.marks import PLACE, Marked, Marks
from ntc.frontend.capture.operations import Operation, as_rows, pair
from ntc.frontend.capture.signals import Signal
from ntc.frontend.capture.tensors import Tensor, array, torch
from ntc.frontend.capture.unrolled import values
from ntc.frontend.capture.unrolled.axes import sample_and_step_axes, time_axis, unflattened
from ntc.frontend.capture.unrolled.elementwise import ON_BOOLEANS, RULES, Make, Rule, truncate
from ntc.frontend.capture.unrolled.values import Site, Trace, Value, content
from ntc.ir.arrays import Array
from ntc.ops.cells.floats import FUNCTIONS

Slice = tuple[Signal, Array]
"""One step of a tensor, and its place in each sample; 0 for a constant."""


class UnrolledOperation(Operation):
    """`steps` is the sample's length, or None for an input that is the same at every step."""

    def __init__(self, marks: Marks, trace: Trace, site: Site, result: Tensor, steps: int | None) -> None:
        super().__init__(marks, {}, str(site), tuple(result.shape))
        self._trace, self._site, self._result, self._steps = trace, site, result, steps

    def rule(self, name: str) -> Callable[..., Array] | None:
        on_booleans = self._result.dtype == torch.bool and name in ON_BOOLEANS
        if rule := ON_BOOLEANS[name] if on_booleans else RULES.get(name):
            return lambda *args, **kwargs: self._by_rule(rule, args, kwargs, on_booleans)
        if (known := super().rule(name)) is None and _is_elementwise(name):
            return lambda *args, **kwargs: self._by_rule(lambda *given, **named: None, args, kwargs)
        return known

    def _by_rule(self, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any], on_booleans: bool = False) -> Array:
        given = [*args, *(self._marks.get(x) if torch.is_tensor(x) else x for x in kwargs.values())]
        tensors = [x for x in given if isinstance(x, Marked)]

        def compute(make: Make, *signals: Signal) -> Signal:
            if on_booleans:
                pairs = zip(signals, tensors, strict=True)
                signals = tuple(signal if x.values.dtype == bool else make("!=", signal, 0) for signal, x in pairs)
            remaining = iter(signals)
            arguments = [next(remaining) if isinstance(x, Marked) else x for x in given]
            result = rule(make, *arguments[: len(args)], **dict(zip(kwargs, arguments[len(args) :], strict=True)))
            others = self._site.operator, *(repr(x) for x in given if not isinstance(x, Marked))
            return make(values.OPAQUE, *signals, detail=others) if result is None else result

        return self._over_rows(functools.partial(self._values, compute), tensors, array(self._result))

    def _values(self, compute: Callable[..., Signal], rows: Sequence[Marked], results: Array) -> Array:
        """Makes the values of each step, and keeps what torch computed for them."""
        marks, groups = np.zeros(results.shape, np.int64), list(self._by_step(rows))
        for group in groups:
            signals, places = self._marks.read(self._where, *(Marked(x.values[group], x.marks[group]) for x in rows))
            step = int(self._marks.step(places[0]))
            if self._steps is None and len(groups) == 1 and (later := self._counted(signals, step)) > step:
                signals = [signal.earlier(later - max(step, 0)) for signal in signals]
                places, step = self._marks.places([later])[0, self._marks.sample(places)], later
            signal = compute(self._maker(step < 0, signals[0].size), *signals)
            if isinstance(value := signal.source, Value):
                self._trace.runs[self._site].append((step, value))
                if step not in value.seen:
                    value.seen[step] = np.zeros((self._marks.samples, value.size), results.dtype)
                    value.seen[step][self._marks.sample(places)] = results[group]
            marks[group] = self._marks.write(signal, places)
        return marks

    def _counted(self, signals: list[Signal], step: int) -> int:
        """A static input has no steps, so a site's runs are counted, once its operands are no longer the first ones."""
        runs = self._trace.runs[self._site]
        first = self._trace.first_operands.setdefault(self._site, tuple(map(content, signals)))
        return step if step < 0 and first == tuple(map(content, signals)) else len(runs)

    def _maker(self, static: bool, width: int) -> Make:
        def make(operator: str, *operands: Signal | float, size: int = 0, detail: Hashable = None) -> Signal:
            signals = [x if isinstance(x, Signal) else Signal((), np.full(width, float(x))) for x in operands]
            if not any(signal.terms for signal in signals):
                return Signal((), FUNCTIONS[operator](*(signal.offset for signal in signals)) * 1.0)
            return self._trace.value(self._site, static, operator, *signals, size=size, detail=detail)

        return make

    def _by_step(self, rows: Sequence[Marked]) -> Iterator[Array]:
        """The rows of each step. Those that hold only constants are left out."""
        latest = np.max([np.where(x.marks > 0, x.marks & PLACE, -1).max(axis=1) for x in rows], axis=0)
        steps = np.where(latest < 0, -2, self._marks.step(latest))
        return (np.flatnonzero(steps == step) for step in np.unique(steps[steps > -2]))

    def _mapped(self, combine: Callable[..., Signal], *rows: Marked) -> Array:
        marks = None
        for group in self._by_step(rows):
            part = super()._mapped(combine, *(Marked(x.values[group], x.marks[group]) for x in rows))
            marks = np.zeros((len(rows[0].marks), part.shape[1]), np.int64) if marks is None else marks
            marks[group] = part
        assert marks is not None
        return marks

    def _arranged(self, operands: list[Marked]) -> tuple[list[Marked], list[int]]:
        shape = unflattened(self._marks, operands)
        operands = [Marked(x.values.reshape(shape), x.marks.reshape(shape)) for x in operands]
        return operands, sample_and_step_axes(self._marks, operands)

    def _outer_axes(self, x: Marked) -> list[int]:
        return sample_and_step_axes(self._marks, [x])

    def to_copy(self, x: Marked, **options: Any) -> Array:
        """To a type that holds no fractions."""
        rule: Rule = (lambda make, x: make("!=", x, 0)) if self._result.dtype == torch.bool else truncate
        return self._by_rule(rule, [x], {})

    def softmax(self, x: Marked, dim: int, half_to_float: bool, operator: str = values.SOFTMAX) -> Array:
        others = [axis for axis in range(x.marks.ndim) if axis != dim % x.marks.ndim and x.marks.shape[axis] > 1]
        outer = self._outer_axes(x)
        self._require(
            set(others) <= set(outer) and dim % x.marks.ndim not in outer, "is not over all of a layer's outputs"
        )
        return self._by_rule(lambda make, x: make(operator, x), [x], {})

    def log_softmax(self, x: Marked, dim: int, half_to_float: bool) -> Array:
        return self.softmax(x, dim, half_to_float, values.LOG_SOFTMAX)

    def _maximum(self, window: Window, rows: Marked) -> Array:
        size = window.image[0] * math.prod(window.positions)
        results = array(self._result).reshape(-1, size)
        return self._values(lambda make, x: make(values.MAX_POOL, x, size=size, detail=window), [rows], results)

    def _window(self, x: Marked, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> Window:
        spatial = range(x.marks.ndim - 3, x.marks.ndim)
        self._require(time_axis(self._marks, x, spatial) is None, "pools over time")
        return super()._window(x, kernel, stride, padding)

    # Operations over time. Each step of the result is a sum over the steps of its operand.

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
        shape = [x.marks.shape[other + 1] for other in order]
        return slices, lambda marks: marks.reshape(shape).transpose(np.argsort(order).tolist())

    def _filtered(self, taps: Sequence[tuple[Slice, Map]], offset: Array, rows: int) -> Array:
        """The marks of a sum of maps of some steps, [rows, features]."""
        places = np.max([np.zeros(rows, np.int64), *(own for (signal, own), _ in taps if signal.terms)], axis=0)
        total = Signal((), offset)
        for (signal, own), linear in taps:
            behind = int(self._marks.step(places[0]) - max(self._marks.step(own[0]), 0)) if signal.terms else 0
            total = total.plus(signal.earlier(max(behind, 0)).through(linear))
        return self._marks.write(total, places)

    def _mixed(self, x: Marked, axis: int, matrix: Array) -> Array:
        """[steps of the result, the other axes], where `matrix` is [steps of the result, steps]."""
        slices, arrange = self._slices(x, axis)
        size, rows = slices[0][0].size, len(slices[0][1])
        steps = ([(slices[k], Scale(np.full(size, float(row[k])))) for k in np.flatnonzero(row)] for row in matrix)
        marks = np.array([arrange(self._filtered(taps, np.zeros(size), rows)) for taps in steps])
        return marks.reshape(len(matrix), *np.delete(x.marks.shape, axis))

    def _reduced(self, x: Marked, axis: int, operator: str) -> Array:
        slices, arrange = self._slices(x, axis)
        places = np.max([own for _, own in slices], axis=0)
        # A first step that is still constant, or that is static, is told by its position.
        last = int(self._marks.step(places[0]))
        steps = tuple(int(self._marks.step(own[0])) if signal.terms else -1 for signal, own in slices)
        self._require(
            all(step in (-1, last - behind) for behind, step in enumerate(steps[::-1])), "skips or repeats steps"
        )
        total = self._trace.value(self._site, False, operator, *(signal for signal, _ in slices))
        return arrange(self._marks.write(total, places)).reshape(np.delete(x.marks.shape, axis))

    def _reduce(self, x: Marked, dim: list[int] | None, average: bool) -> Array:
        if not x.marks.size:
            return np.zeros(self._shape, np.int64)
        summed = [axis % x.marks.ndim for axis in dim] if dim else list(range(x.marks.ndim))
        if (axis := time_axis(self._marks, x, summed)) is None:
            return super()._reduce(x, dim, average)
        length = x.marks.shape[axis]
        if self._steps is None or 2 * length > self._steps:
            marks = self._reduced(x, axis, values.MEAN if average else values.SUM)
        else:  # a window
            marks = self._mixed(x, axis, np.full((1, length), 1 / length if average else 1))[0]
        if others := [other - (other > axis) for other in summed if other != axis]:
            return super()._reduce(Marked(np.zeros(marks.shape), marks), others, average)
        return marks.reshape(self._shape)

    def amax(self, x: Marked, dim: Sequence[int] | int = (), keepdim: bool = False) -> Array:
        axes = [axis % x.marks.ndim for axis in np.atleast_1d(dim).tolist()]
        self._require(len(axes) == 1 and time_axis(self._marks, x, axes) is not None, "is not over the steps alone")
        return self._reduced(x, axes[0], values.PEAK).reshape(self._shape)

    max = amax

    def mm(self, a: Marked, b: Marked) -> Array:
        if a.marks.any() and time_axis(self._marks, a, [1]) is not None:
            return self._mixed(a, 1, self._constant(b).T).T
        if b.marks.any() and time_axis(self._marks, b, [0]) is not None:
            return self._mixed(b, 0, self._constant(a))
        return super().mm(a, b)

    def addmm(self, bias: Marked, a: Marked, b: Marked, beta: float = 1, alpha: float = 1) -> Array:
        if not (bias.marks.any() and (a.marks.any() or b.marks.any())):
            return super().addmm(bias, a, b, beta, alpha)
        product = Marked(alpha * (a.values @ b.values), super().addmm(self._marks.get(0.0), a, b, 1, alpha))
        return self._by_rule(RULES["add"], [product, bias, beta], {})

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

    def convolution(
        self,
        x: Marked,
        weight: Marked,
        bias: Marked | None,
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        transposed: bool,
        output_padding: list[int],
        groups: int,
    ) -> Array:
        axis = time_axis(self._marks, x, range(2, x.marks.ndim))
        if axis is None or transposed:
            return super().convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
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
        marks = []
        for step in range(self._shape[axis]):
            reads = ((step + tap * dilation[axis - 2] - padding[axis - 2], linear) for tap, linear in maps.items())
            marks.append(
                self._filtered(
                    [(slices[k], linear) for k, linear in reads if 0 <= k < len(slices)], offset, len(x.marks)
                )
            )
        return np.moveaxis(np.reshape(marks, (-1, *np.delete(self._shape, axis))), 0, axis)


def _is_elementwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    return packet is not None and any(torch.Tag.pointwise in getattr(packet, own).tags for own in packet.overloads())


def _as_map(window: Window, filters: Array, groups: int) -> Map:
    if window.image[1:] == window.kernel == (1, 1) and window.padding == (0, 0):
        if groups == 1:
            return Dense(filters[:, :, 0, 0].copy())
        if groups == len(filters) == window.image[0]:
            return Scale(filters.ravel().copy())
    return Convolution(window, filters.copy(), groups)

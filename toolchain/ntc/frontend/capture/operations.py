"""The marks of each supported operation's result. Names and arguments are those of torch's `aten` operators."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Convolution, Dense, Map, Pair, Pool, Route, Window, digest
from ntc.frontend.capture.marks import PLACE_BITS, Marked, Marks
from ntc.frontend.capture.signals import Maximum, Signal
from ntc.ir.arrays import Array

TERMS_MAX = 256  # a running sum gains a term at each step


class Operation:
    """One call. Each public method takes the operator's arguments, with tensors as `Marked`."""

    def __init__(self, marks: Marks, maxima: dict[object, Maximum], where: str, shape: tuple[int, ...]) -> None:
        self._marks, self._maxima, self._where = marks, maxima, where
        self._shape = shape  # of the result

    def rule(self, name: str) -> Callable[..., Array] | None:
        return getattr(self, name, None)

    def add(self, a: Marked, b: Marked | float, alpha: float = 1) -> Array:
        return self._elementwise(lambda x, y: x.plus(y.times(alpha)), a, b)

    def sub(self, a: Marked, b: Marked | float, alpha: float = 1) -> Array:
        return self.add(a, b, -alpha)

    def rsub(self, a: Marked, b: Marked | float, alpha: float = 1) -> Array:
        return self._elementwise(lambda x, y: y.plus(x.times(-alpha)), a, b)

    def neg(self, a: Marked) -> Array:
        return self.mul(a, -1)

    def mul(self, a: Marked, b: Marked | float) -> Array:
        def product(x: Signal, y: Signal) -> Signal:
            self._require(not (x.terms and y.terms), "multiplies two values that both depend on the input")
            return x.times(y.offset) if x.terms else y.times(x.offset)

        return self._elementwise(product, a, b)

    def div(self, a: Marked, b: Marked | float, rounding_mode: str | None = None) -> Array:
        def quotient(x: Signal, y: Signal) -> Signal:
            self._require(not y.terms, "divides by a value that depends on the input")
            self._require(rounding_mode is None and bool(y.offset.all()), "rounds, or divides by 0")
            return x.times(1 / y.offset)

        return self._elementwise(quotient, a, b)

    def relu(self, a: Marked) -> Array:
        """Norse's examples apply it to spikes, where it changes nothing."""

        def unchanged(x: Signal) -> Signal:
            if not (x.source and x.source.never_negative):
                raise unsupported(self._where)
            return x

        return self._elementwise(unchanged, a)

    def native_batch_norm(
        self,
        x: Marked,
        weight: Marked | None,
        bias: Marked | None,
        mean: Marked,
        variance: Marked,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Array:
        self._require(not training, "uses the statistics of the batch, not running ones")
        scale = (self._constant(weight) if weight else 1) / np.sqrt(self._constant(variance).astype(np.float64) + eps)
        shift = (self._constant(bias) if bias else 0) - self._constant(mean) * scale
        scale, shift = (values.reshape(-1, *[1] * (x.values.ndim - 2)) for values in (scale, shift))
        return self._elementwise(lambda value, a, b: value.times(a.offset).plus(b), x, scale, shift)

    cudnn_batch_norm = native_batch_norm

    def mm(self, a: Marked, b: Marked) -> Array:
        if a.marks.any():
            return self._apply(a, Dense(self._constant(b).T.copy()))
        return self._apply(Marked(b.values.T, b.marks.T), Dense(self._constant(a).copy())).T

    def addmm(self, bias: Marked, a: Marked, b: Marked, beta: float = 1, alpha: float = 1) -> Array:
        traced = a.marks.any() or b.marks.any()
        product = Marked(np.zeros(self._shape), self.mm(a, b)) if traced else a.values @ b.values
        return self._elementwise(lambda x, y: x.times(alpha).plus(y.times(beta)), product, bias)

    def bmm(self, a: Marked, b: Marked) -> Array:
        if not a.marks.any():
            return self.bmm(*(Marked(*(part.swapaxes(1, 2) for part in x)) for x in (b, a))).swapaxes(1, 2)
        weights = self._constant(b)
        self._require(bool((weights == weights[0]).all()), "has other weights for each sample or step")
        return self._apply(a, Dense(weights[0].T.copy()), a.values.shape[-1]).reshape(*a.values.shape[:2], -1)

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
        kernel, dimensions = self._constant(weight).copy(), x.values.ndim - 2
        self._require(not transposed and dimensions <= 2, "is transposed or three-dimensional")
        channels, *extent = x.values.shape[1:]
        if dimensions == 1:
            kernel, extent = kernel[:, :, None], [1, *extent]
            stride, padding, dilation = [1, *stride], [0, *padding], [1, *dilation]
        image = (channels, extent[0], extent[1])
        window = Window(image, pair(kernel.shape[2:]), pair(stride), pair(padding), pair(dilation))
        offset = np.repeat(self._constant(bias), math.prod(window.positions)) if bias else 0
        return self._apply(x, Convolution(window, kernel, groups), math.prod(image), offset).reshape(self._shape)

    def avg_pool2d(
        self,
        x: Marked,
        kernel: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Array:
        window = self._window(x, kernel, stride, padding)
        size, pool = math.prod(window.image), Pool(window, average=count_include_pad and divisor_override is None)
        scale = 1 if pool.average else 1 / (divisor_override or pool(np.ones(size)))
        return self._mapped(lambda signal: signal.through(pool).times(scale), as_rows(x, size)).reshape(self._shape)

    def adaptive_avg_pool2d(self, x: Marked, output_size: list[int]) -> Array:
        kernel, left = np.divmod(x.values.shape[-2:], output_size)
        self._require(not left.any(), "has windows of unequal size")
        return self.avg_pool2d(x, kernel.tolist())

    def max_pool2d(
        self,
        x: Marked,
        kernel: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        dilation: Sequence[int] = (1,),
        ceil_mode: bool = False,
    ) -> Array:
        self._require(pair(dilation) == (1, 1), "is dilated")
        window = self._window(x, kernel, stride, padding)
        return self._maximum(window, as_rows(x, math.prod(window.image))).reshape(self._shape)

    def _maximum(self, window: Window, rows: Marked) -> Array:
        (signal,), places = self._marks.read(self._where, rows)
        shape = (window.image[0], *window.positions)
        maximum = Maximum("max_pool", shape, signal.static, window, signal)
        maximum = self._maxima.setdefault((window, signal.terms, digest(signal.offset)), maximum)
        return self._marks.write(Signal.of(maximum), places)

    max_pool2d_with_indices = max_pool2d

    def adaptive_max_pool2d(self, x: Marked, output_size: list[int]) -> Array:
        kernel, left = np.divmod(x.values.shape[-2:], output_size)
        self._require(not left.any(), "has windows of unequal size")
        return self.max_pool2d(x, kernel.tolist())

    def sum(self, x: Marked, dim: list[int] | None = None, keepdim: bool = False, dtype: Any = None) -> Array:
        return self._reduce(x, dim, average=False)

    def mean(self, x: Marked, dim: list[int] | None = None, keepdim: bool = False, dtype: Any = None) -> Array:
        return self._reduce(x, dim, average=True)

    def _reduce(self, x: Marked, dim: list[int] | None, average: bool) -> Array:
        shape = x.values.shape
        summed = [axis % len(shape) for axis in dim] if dim else list(range(len(shape)))
        same_value = all(_is_uniform(x.marks >> PLACE_BITS, axis) for axis in summed)
        over_time = same_value and not all(_is_uniform(self._marks.step(x.marks), axis) for axis in summed)
        self._require(not over_time, "adds up steps, and that total is then used further")
        outer = [axis for axis in self._outer_axes(x) if axis not in summed]
        inner = [axis for axis in range(len(shape)) if axis not in outer]
        kept = [1 if axis in summed else length for axis, length in enumerate(shape)]
        outputs, inputs = (math.prod(lengths[axis] for axis in inner) for lengths in (kept, shape))
        targets = np.arange(outputs).reshape([kept[axis] for axis in inner])
        targets = np.broadcast_to(targets, [shape[axis] for axis in inner]).ravel()

        route, scale = Route(targets, np.arange(inputs), (outputs, inputs)), outputs / inputs if average else 1
        marks = self._mapped(lambda signal: signal.through(route).times(scale), as_rows(x, inputs, outer + inner))
        return _from_rows(marks, kept, outer + inner).reshape(self._shape)

    def _elementwise(self, combine: Callable[..., Signal], *values: Marked | Array | float) -> Array:
        return self._over_rows(lambda rows, _: self._mapped(combine, *rows), values)

    def _over_rows(
        self,
        marks_of: Callable[[list[Marked], Array], Array],
        values: Sequence[Marked | Array | float],
        result: Array | float = 0,
    ) -> Array:
        """`marks_of` gets the operands and `result` with a row for each sample and step."""
        marked = (x if isinstance(x, Marked) else Marked(np.asarray(x), np.zeros((), np.int64)) for x in values)
        operands = [Marked(*(np.broadcast_to(part, self._shape) for part in x)) for x in marked]
        for operand in operands:
            self._require_finite(operand.values[operand.marks == 0])
        operands, outer = self._arranged(operands)
        shape = operands[0].marks.shape
        order = outer + [axis for axis in range(len(shape)) if axis not in outer]
        width = math.prod(shape[axis] for axis in order[len(outer) :])
        results = np.broadcast_to(result, self._shape).reshape(shape).transpose(order).reshape(-1, width)
        marks = marks_of([as_rows(x, width, order) for x in operands], results)
        return _from_rows(marks, shape, order).reshape(self._shape)

    def _arranged(self, operands: list[Marked]) -> tuple[list[Marked], list[int]]:
        """In a shape whose axes each hold either features or samples and steps, and the axes of the latter."""
        return operands, outer_axes(operands)

    def _outer_axes(self, x: Marked) -> list[int]:
        return outer_axes([x])

    def _mapped(self, combine: Callable[..., Signal], *rows: Marked) -> Array:
        signals, places = self._marks.read(self._where, *rows)
        result = combine(*signals)
        self._require(len(result.terms) <= TERMS_MAX, "keeps a running value outside a cell")
        return self._marks.write(result, places)

    def _apply(self, x: Marked, linear: Map, width: int | None = None, offset: Any = 0) -> Array:
        return self._mapped(lambda signal: signal.through(linear).plus(offset), as_rows(x, width or x.values.shape[-1]))

    def _window(self, x: Marked, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> Window:
        channels, height, width = x.values.shape[-3:]
        if x.values.ndim == 3 and _is_uniform(x.marks >> PLACE_BITS, 0):
            channels = 1  # what torch takes for channels is the batch
        window = Window((channels, height, width), pair(kernel), pair(stride or kernel), pair(padding))
        self._require(window.positions == self._shape[-2:], "has windows past the edge (ceil_mode)")
        return window

    def _constant(self, x: Marked) -> Array:
        self._require(not x.marks.any(), "has weights that depend on the input")
        self._require_finite(x.values)
        return x.values

    def _require_finite(self, values: Array) -> None:
        if not np.isfinite(values).all():
            raise NtcError(f"{self._where} has a weight that is NaN or infinite; check the training")

    def _require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise unsupported(f"{self._where} {otherwise}, which")


def unsupported(what: str) -> NtcError:
    return NtcError(
        f"{what} is not something ntc compiles; replace this, or move it out of the module. "
        "docs/capture.md lists what it takes"
    )


def pair(values: Sequence[int]) -> Pair:
    return values[0], values[-1]


def _is_uniform(values: Array, axis: int) -> bool:
    return bool((values == values.take([0], axis)).all())


def outer_axes(operands: Sequence[Marked]) -> list[int]:
    """The axes of samples and steps: those along which an operand repeats the same values of a signal."""
    numbers = [x.marks >> PLACE_BITS for x in operands]
    constants = [np.where(x.marks == 0, x.values, 0) for x in operands if not x.marks.all()]

    def is_outer(axis: int) -> bool:
        if not all(_is_uniform(part, axis) for part in numbers):
            return False
        # One value that is broadcast against several constants becomes several values.
        return all(_is_uniform(part, axis) for part in constants) or not all(
            _is_uniform(x.marks, axis) for x in operands
        )

    return list(filter(is_outer, range(numbers[0].ndim)))


def as_rows(x: Marked, width: int, order: Sequence[int] | None = None) -> Marked:
    return Marked(*(part.transpose(order or range(part.ndim)).reshape(-1, width) for part in x))


def _from_rows(marks: Array, shape: Sequence[int], order: Sequence[int]) -> Array:
    return marks.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())

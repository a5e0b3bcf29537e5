"""The marks of each supported operation's result. Names and arguments are those of torch's `aten` operators."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.capture import values
from ntc.frontend.capture.axes import rows_of_a_step, sample_and_step_axes, time_axis, unflattened
from ntc.frontend.capture.elementwise import ON_BOOLEANS, RULES, Make, Rule, truncate
from ntc.frontend.capture.maps import Convolution, Dense, Map, Pair, Pool, Route, Window
from ntc.frontend.capture.marks import PLACE, Marked, Marks
from ntc.frontend.capture.signals import Signal
from ntc.frontend.capture.tensors import Tensor, array, torch
from ntc.frontend.capture.values import Site, Trace, Value
from ntc.ir.arrays import Array
from ntc.ir.equation import COMPARISONS
from ntc.ops.cells.floats import FUNCTIONS

Compute = Callable[..., Signal]
"""Takes `Make`, and the signal of each tensor among an operator's arguments."""


class Operation:
    """One call. Each public method takes the operator's arguments, with tensors as `Marked`."""

    def __init__(self, marks: Marks, trace: Trace, site: Site, result: Tensor, steps: int | None) -> None:
        """`steps` is the sample's length, or None for an input that is the same at every step."""
        self._marks, self._trace, self._site, self._result, self._steps = marks, trace, site, result, steps
        self._where, self._shape = str(site), tuple(result.shape)

    def rule(self, name: str) -> Callable[..., Array] | None:
        on_booleans = self._result.dtype == torch.bool and name in ON_BOOLEANS
        if rule := ON_BOOLEANS[name] if on_booleans else RULES.get(name):
            return lambda *args, **kwargs: self._by_rule(rule, args, kwargs, on_booleans)
        if (known := getattr(self, name, None)) is None and _is_elementwise(name):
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

        if whole := self._marks.read_step(tensors, self._shape):
            results = array(self._result).reshape(self._marks.samples, -1)
            return self._value(compute, *whole, results, alone=True).reshape(self._shape)
        return self._over_rows(functools.partial(self._values, compute), tensors, array(self._result))

    def _values(self, compute: Compute, rows: Sequence[Marked], results: Array) -> Array:
        marks, groups = np.zeros(results.shape, np.int64), list(self._by_step(rows))
        for group in groups:
            signals, places = self._marks.read(self._where, *(Marked(x.values[group], x.marks[group]) for x in rows))
            marks[group] = self._value(compute, signals, places, results[group], alone=len(groups) == 1)
        return marks

    def _value(self, compute: Compute, signals: list[Signal], places: Array, results: Array, alone: bool) -> Array:
        """Makes the value of one step, and keeps what torch computed for it. `alone` if the call has no other step."""
        step = int(self._marks.step(places[0]))
        if self._steps is None and alone and (later := self._counted(signals, step)) > step:
            signals = [signal.earlier(later - max(step, 0)) for signal in signals]
            places, step = self._marks.places([later])[0, self._marks.sample(places)], later
        signal = compute(self._maker(step < 0, signals[0].size), *signals)
        if isinstance(value := signal.source, Value) and value.operator != values.NOTHING:
            self._trace.runs[self._site].append((step, value))
            if step not in value.seen:
                value.seen[step] = np.zeros((self._marks.samples, value.size), results.dtype)
                value.seen[step][self._marks.sample(places)] = results
        return self._marks.write(signal, places)

    def _counted(self, signals: list[Signal], step: int) -> int:
        """A static input has no steps, so a site's runs are counted, once its operands are no longer the first ones."""
        contents = tuple(signal.content for signal in signals)
        first = self._trace.first_operands.setdefault(self._site, contents)
        return step if step < 0 and first == contents else len(self._trace.runs[self._site])

    def _maker(self, static: bool, width: int) -> Make:
        def make(operator: str, *operands: Signal | float, size: int = 0, detail: Hashable = None) -> Signal:
            signals = [x if isinstance(x, Signal) else Signal.constant(float(x), width) for x in operands]
            constants = [signal for signal in signals if not signal.terms]
            # A threshold of infinity turns a neuron into an integrator.
            decided = operator in ("+", "-", *COMPARISONS) and any(np.isinf(x.offset).all() for x in constants)
            if decided or len(constants) == len(signals):
                return Signal((), FUNCTIONS[operator](*(signal.offset for signal in signals)) * 1.0)
            if operator == "max" and any((x.offset == -np.inf).all() for x in constants):  # a running maximum starts so
                return next(signal for signal in signals if signal.terms)
            for constant in constants:
                self._require_finite(constant.offset)
            return self._trace.value(self._site, static, operator, *signals, size=size, detail=detail)

        return make

    def _by_step(self, rows: Sequence[Marked]) -> Iterator[Array]:
        """The rows of each step. Those that hold only constants are left out.

        Where a window hangs over the end of the sample, several different signals have the last step.
        """
        latest = np.max([np.where(x.marks > 0, x.marks & PLACE, -1).max(axis=1) for x in rows], axis=0)
        steps = np.where(latest < 0, -2, self._marks.step(latest))
        for step in np.unique(steps[steps > -2]):
            group = np.flatnonzero(steps == step)
            if len(group) <= self._marks.samples or step + 1 != self._steps:
                yield group
                continue
            marks = np.concatenate([x.marks[group] for x in rows], axis=1)
            kinds: dict[bytes, list[int]] = {}
            for row, own in zip(group, marks - self._marks.sample(marks) * (marks > 0), strict=True):
                kinds.setdefault(own.tobytes(), []).append(int(row))
            yield from map(np.array, kinds.values())

    def to_copy(self, x: Marked, **options: Any) -> Array:
        """To a type that holds no fractions, or only 0 and 1."""
        rule: Rule = (lambda make, x: make("!=", x, 0)) if self._result.dtype == torch.bool else truncate
        return self._by_rule(rule, [x], {})

    def softmax(self, x: Marked, dim: int, half_to_float: bool, operator: str = values.SOFTMAX) -> Array:
        others = [axis for axis in range(x.marks.ndim) if axis != dim % x.marks.ndim and x.marks.shape[axis] > 1]
        outer = sample_and_step_axes(self._marks, [x])
        self._require(
            set(others) <= set(outer) and dim % x.marks.ndim not in outer, "is not over all of a layer's outputs"
        )
        return self._by_rule(lambda make, x: make(operator, x), [x], {})

    def log_softmax(self, x: Marked, dim: int, half_to_float: bool) -> Array:
        return self.softmax(x, dim, half_to_float, values.LOG_SOFTMAX)

    def copy(self, target: Marked, x: Marked, non_blocking: bool = False) -> Array:
        return self.to_copy(x)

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
            weights, rows = self._constant(b).T, rows_of_a_step(a)
            self._require(rows == 1 or rows**2 * weights.size <= limits.WEIGHTS, f"shares weights among {rows} rows")
            self._trace.shares_rows |= rows > 1
            blocks = np.kron(np.eye(rows, dtype=weights.dtype), weights) if rows > 1 else weights.copy()
            return self._apply(a, Dense(blocks), blocks.shape[1]).reshape(len(a.marks), -1)
        return self._apply(Marked(b.values.T, b.marks.T), Dense(self._constant(a).copy())).T

    def mv(self, a: Marked, b: Marked) -> Array:
        return self.mm(a, Marked(*(part[:, None] for part in b)))[:, 0]

    def addmm(self, bias: Marked, a: Marked, b: Marked, beta: float = 1, alpha: float = 1) -> Array:
        if a.marks.any() and not b.marks.any() and (decays := _diagonal(b.values)) is not None:
            # As in an nn.RNN that stands for leaky neurons. Such weights belong inside the cell.
            factors = self._marks.get(alpha * decays)
            return self._by_rule(
                lambda make, x, k, c: make("+", make("*", x, k), c.times(beta)), [a, factors, bias], {}
            )
        marks = self.mm(a, b) if a.marks.any() or b.marks.any() else np.zeros(self._shape, np.int64)
        product = Marked(np.zeros(self._shape) if marks.all() else a.values @ b.values, marks)
        if bias.marks.any() and product.marks.any():
            return self._by_rule(lambda make, x, y: make("+", x.times(alpha), y.times(beta)), [product, bias], {})
        return self._elementwise(lambda x, y: x.times(alpha).plus(y.times(beta)), product, bias)

    def bmm(self, a: Marked, b: Marked) -> Array:
        if not a.marks.any():
            return self.bmm(*(Marked(*(part.swapaxes(1, 2) for part in x)) for x in (b, a))).swapaxes(1, 2)
        weights = self._constant(b)
        if (weights != weights[0]).any() and not np.ptp(a.marks & PLACE, axis=0).any():  # a matrix for each branch
            self._require(len(weights) * weights.size <= limits.WEIGHTS, f"has {len(weights)} matrices")
            rows = as_rows(a, weights[..., 0].size, (1, 0, 2))
            marks = self.mm(rows, self._marks.get(block_diag(*weights)))
            return marks.reshape(len(marks), len(weights), -1).swapaxes(0, 1)
        self._require(bool((weights == weights[0]).all()), "has other weights for each sample or step")
        return self.mm(as_rows(a, a.values.shape[-1]), self._marks.get(weights[0])).reshape(*a.values.shape[:2], -1)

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
        return self.avg_pool2d(x, self._equal_windows(x, output_size))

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
        size, rows = window.image[0] * math.prod(window.positions), as_rows(x, math.prod(window.image))
        results = array(self._result).reshape(-1, size)
        marks = self._values(lambda make, x: make(values.MAX_POOL, x, size=size, detail=window), [rows], results)
        return marks.reshape(self._shape)

    def max_pool2d_with_indices(self, *args: Any) -> Array:
        return self.max_pool2d(*args)

    def adaptive_max_pool2d(self, x: Marked, output_size: list[int]) -> Array:
        return self.max_pool2d(x, self._equal_windows(x, output_size))

    def amax(self, x: Marked, dim: Sequence[int] | int = (), keepdim: bool = False) -> Array:
        """Over a layer's features, it is a pooling."""
        axes = sorted(axis % x.marks.ndim for axis in np.atleast_1d(dim).tolist())
        outer = sample_and_step_axes(self._marks, [x])
        self._require(bool(axes) and not set(axes) & set(outer), "is neither over the steps nor within one step")
        kept = [axis for axis in range(x.marks.ndim) if axis not in outer + axes]
        size, width = (math.prod(x.marks.shape[axis] for axis in own) for own in (kept, axes))
        window, order = Window((size, 1, width), (1, width), (1, width), (0, 0)), outer + kept + axes
        shape = [1 if axis in axes else length for axis, length in enumerate(x.marks.shape)]
        results = array(self._result).reshape(shape).transpose(order).reshape(-1, size)
        rows = as_rows(x, size * width, order)
        marks = self._values(lambda make, x: make(values.MAX_POOL, x, size=size, detail=window), [rows], results)
        return from_rows(marks, shape, order).reshape(self._shape)

    def max(self, x: Marked, dim: Sequence[int] | int = (), keepdim: bool = False) -> Array:
        return self.amax(x, dim)

    def sum(self, x: Marked, dim: list[int] | None = None, keepdim: bool = False, dtype: Any = None) -> Array:
        return self._reduce(x, dim, average=False)

    def mean(self, x: Marked, dim: list[int] | None = None, keepdim: bool = False, dtype: Any = None) -> Array:
        return self._reduce(x, dim, average=True)

    def _reduce(self, x: Marked, dim: list[int] | None, average: bool) -> Array:
        shape = x.values.shape
        summed = [axis % len(shape) for axis in dim] if dim else list(range(len(shape)))
        outer = [axis for axis in sample_and_step_axes(self._marks, [x]) if axis not in summed]
        inner = [axis for axis in range(len(shape)) if axis not in outer]
        kept = [1 if axis in summed else length for axis, length in enumerate(shape)]
        outputs, inputs = (math.prod(lengths[axis] for axis in inner) for lengths in (kept, shape))
        targets = np.arange(outputs).reshape([kept[axis] for axis in inner])
        targets = np.broadcast_to(targets, [shape[axis] for axis in inner]).ravel()

        route, scale = Route(targets, np.arange(inputs), (outputs, inputs)), outputs / inputs if average else 1
        marks = self._mapped(lambda signal: signal.through(route).times(scale), as_rows(x, inputs, outer + inner))
        return from_rows(marks, kept, outer + inner).reshape(self._shape)

    def _elementwise(self, combine: Callable[..., Signal], *given: Marked | Array) -> Array:
        operands = [x if isinstance(x, Marked) else self._marks.get(x) for x in given]
        if whole := self._marks.read_step(operands, self._shape):
            return self._written(combine(*whole[0]), whole[1]).reshape(self._shape)
        return self._over_rows(lambda rows, _: self._mapped(combine, *rows), operands)

    def _over_rows(
        self,
        marks_of: Callable[[list[Marked], Array], Array],
        marked: Sequence[Marked],
        result: Array | float = 0,
    ) -> Array:
        """`marks_of` gets the operands and `result` with a row for each sample and step."""
        operands = [Marked(*(np.broadcast_to(part, self._shape) for part in x)) for x in marked]
        operands, outer = self._arranged(operands)
        shape = operands[0].marks.shape
        order = outer + [axis for axis in range(len(shape)) if axis not in outer]
        width = math.prod(shape[axis] for axis in order[len(outer) :])
        results = np.broadcast_to(result, self._shape).reshape(shape).transpose(order).reshape(-1, width)
        marks = marks_of([as_rows(x, width, order) for x in operands], results)
        return from_rows(marks, shape, order).reshape(self._shape)

    def _arranged(self, operands: list[Marked]) -> tuple[list[Marked], list[int]]:
        """In a shape whose axes each hold either features or samples and steps, and the axes of the latter."""
        shape = unflattened(self._marks, operands)
        operands = [Marked(x.values.reshape(shape), x.marks.reshape(shape)) for x in operands]
        return operands, sample_and_step_axes(self._marks, operands)

    def _mapped(self, combine: Callable[..., Signal], *rows: Marked) -> Array:
        """Of a linear operation."""
        marks = None
        for group in self._by_step(rows):
            signals, places = self._marks.read(self._where, *(Marked(x.values[group], x.marks[group]) for x in rows))
            signal = combine(*signals)
            marks = np.zeros((len(rows[0].marks), signal.size), np.int64) if marks is None else marks
            marks[group] = self._written(signal, places)
        assert marks is not None
        return marks

    def _written(self, signal: Signal, places: Array) -> Array:
        self._require_finite(signal.offset)
        for term in (term for term in signal.terms if term.maps):
            self._trace.makers.setdefault(term.maps[-1], self._site)
        return self._marks.write(signal, places)

    def _apply(self, x: Marked, linear: Map, width: int | None = None, offset: Any = 0) -> Array:
        return self._mapped(lambda signal: signal.through(linear).plus(offset), as_rows(x, width or x.values.shape[-1]))

    def _equal_windows(self, x: Marked, output_size: list[int]) -> list[int]:
        """The kernel of an adaptive pooling."""
        kernel, left = np.divmod(x.values.shape[-2:], output_size)
        self._require(not left.any(), "has windows of unequal size")
        return list(map(int, kernel))

    def _window(self, x: Marked, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> Window:
        channels, height, width = x.values.shape[-3:]
        self._require(time_axis(self._marks, x, range(x.marks.ndim - 2, x.marks.ndim)) is None, "pools over time")
        if x.values.ndim == 3 and not np.ptp(self._marks.position(x.marks), 0).any():
            channels = 1  # what torch takes for channels is the batch
        window = Window((channels, height, width), pair(kernel), pair(stride or kernel), pair(padding))
        self._require(window.positions == self._shape[-2:], "has windows past the edge (ceil_mode)")
        return window

    def _constant(self, x: Marked) -> Array:
        self._require(not x.marks.any(), "has weights that depend on the input")
        self._require_finite(x.values)
        return x.values

    def _require_finite(self, numbers: Array) -> None:
        if not np.isfinite(numbers).all():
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


def _diagonal(matrix: Array) -> Array | None:
    if matrix.shape[0] != matrix.shape[1] or len(matrix) == 1 or matrix[0, 1:].any():
        return None
    return matrix.diagonal().copy() if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()) > 0 else None


@functools.cache
def _is_elementwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    return packet is not None and any(torch.Tag.pointwise in getattr(packet, own).tags for own in packet.overloads())


def as_rows(x: Marked, width: int, order: Sequence[int] | None = None) -> Marked:
    return Marked(*(part.transpose(order or range(part.ndim)).reshape(-1, width) for part in x))


def from_rows(marks: Array, shape: Sequence[int], order: Sequence[int]) -> Array:
    return marks.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())

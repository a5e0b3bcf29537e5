"""Sees each operator that torch runs outside the cells, and marks its result."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.marks import PLACE_BITS, Marked, Marks, by_storage
from ntc.frontend.capture.operations import Operation, unsupported
from ntc.frontend.capture.signals import Maximum
from ntc.frontend.capture.tensors import Tensor, tensors_in, torch
from ntc.ir.arrays import Array

# Operators that only move the elements of their first argument, and so can move its marks.
MOVES = ("cat", "stack", "repeat", "flip", "roll", "index", "index_select", "gather", "pixel_unshuffle")
READS_ONLY_SHAPE = ("new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided", "fill", "zero")
# These hand a tensor's values to Python without running an operator.
EXPORTS = ("numpy", "tolist", "__array__", "__dlpack__")

_FunctionMode: Any = torch.overrides.TorchFunctionMode
_DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode


class Total(NamedTuple):
    summands: list[Marked]
    size: int
    scaled: bool  # then a further summand would weigh differently from the others


NO_TOTAL = Total([], 0, scaled=False)


class Watcher(_DispatchMode):  # type: ignore[misc]
    def __init__(self, marks: Marks) -> None:
        super().__init__()
        self.marks = marks
        self.modules = ["the module"]  # those that are running, the innermost last
        self.escapes: dict[str, None] = {}  # the modules that turned a marked value into a Python number
        self._maxima: dict[object, Maximum] = {}
        self._totals = by_storage()
        self._paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch spends seconds importing its compiler

    @property
    def is_paused(self) -> bool:
        return self._paused

    @contextmanager
    def paused(self, paused: bool = True) -> Iterator[None]:
        before, self._paused = self._paused, paused
        try:
            yield
        finally:
            self._paused = before

    def summands(self, tensor: Tensor) -> list[Marked]:
        """If the tensor is a sum or mean of one signal over steps, what went into it."""
        return self._total(tensor).summands

    def _total(self, tensor: Tensor) -> Total:
        total: Total = self._totals.get(tensor.untyped_storage(), NO_TOTAL)
        return total if total.size == tensor.numel() else NO_TOTAL

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__.strip("_")
        if not self._paused and torch.Tag.nondeterministic_seeded in func.tags:
            raise NtcError(
                f"`{name}` in {self.modules[-1]} draws random numbers in eval mode, and ntc would freeze one draw of "
                "that noise; remove it, or give F.dropout `training=self.training`"
            )
        operands = [] if self._paused else tensors_in([args, list(kwargs.values())])
        if not any(map(self.marks.has, operands)):
            return for_module(func, *args, **kwargs)

        in_place = func._schema.is_mutable
        overwritten = self.marks.get(args[0]).copy() if in_place and torch.is_tensor(args[0]) else None
        result = for_module(func, *args, **kwargs)
        outputs = tensors_in(result)
        if name in ("local_scalar_dense", "equal", "allclose"):
            self.escapes[self.modules[-1]] = None
        is_view = torch.Tag.inplace_view in func.tags or (not in_place and all(map(self.marks.has, outputs)))
        if is_view or not outputs or not outputs[0].numel():
            return result

        def marked(value: Any) -> Any:
            if overwritten is not None and value is args[0]:
                return overwritten
            return self.marks.get(value) if torch.is_tensor(value) else value

        where = f"`{name}` in {self.modules[-1]}"
        try:
            marks = self._move(name, func, args, kwargs, outputs[0])
            if marks is None:
                marks = self._compute(name, where, [marked(value) for value in args], kwargs, operands, outputs[0])
        except NtcError as error:
            marks = self.marks.fault(error)
        self._follow_sum(name, args, [marked(value) for value in args[:2]], kwargs, outputs[0])
        self.marks.set(outputs[0], marks)
        for other in outputs[1:]:
            self.marks.set(other, self.marks.fault(unsupported(f"the second result of {where}")))
        return result

    def _move(self, name: str, func: Any, args: Any, kwargs: Any, output: Tensor) -> Array | int | None:
        def marks(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [marks(item) for item in value]
            return torch.tensor(self.marks.get(value).marks, device=value.device)

        def constant(values: Any) -> bool:
            return not any(self.marks.get(tensor).marks.any() for tensor in tensors_in(values))

        if name.endswith("_like") or (name in READS_ONLY_SHAPE and constant(args[1:])):
            return 0
        if name in ("clone", "to_copy", "copy"):
            origin = args[1 if name == "copy" else 0]
            rounds = origin.is_floating_point() and not output.is_floating_point()
            return None if rounds else self.marks.get(origin).marks
        if name == "constant_pad_nd":
            return self.marks.get(func(marks(args[0]), args[1])).values
        if name == "index_put" and constant(args[1]) and not any(args[3:]):
            return self.marks.get(func(marks(args[0]), args[1], marks(args[2]))).values
        if name in MOVES and constant(args[1:]) and "out" not in kwargs:
            return self.marks.get(func(marks(args[0]), *args[1:], **kwargs)).values
        return None

    def _compute(
        self, name: str, where: str, args: list[Any], kwargs: Any, operands: list[Tensor], output: Tensor
    ) -> Array | int:
        marks = [self.marks.get(operand).marks for operand in operands]
        if not any(part.any() for part in marks):
            return 0
        for part in marks:
            if fault := self.marks.fault_in(part):
                raise fault
        rule = self.operation(name, output).rule(name)
        if rule is None or "out" in kwargs:
            raise unsupported(where)
        with np.errstate(all="ignore"):
            return np.asarray(rule(*args, **kwargs))

    def operation(self, name: str, output: Tensor) -> Operation:
        return Operation(self.marks, self._maxima, f"`{name}` in {self.modules[-1]}", tuple(output.shape))

    def _follow_sum(self, name: str, args: Any, operands: list[Any], kwargs: Any, output: Tensor) -> None:
        """A module often returns its spike count or rate. ntc compiles what is counted, so that is kept."""
        summands: list[Marked] = []
        scaled = name in ("mean", "mul", "div") or any(self._total(x).scaled for x in tensors_in(args[:2]))
        if name in ("sum", "mean") and len(args) > 1 and args[1] is not None and len(args[1]) == 1:
            values = operands[0].marks >> PLACE_BITS
            if (values == values.take([0], args[1][0])).all():
                summands = [operands[0].copy()]
        elif name == "add" and not (kwargs or scaled) and torch.is_tensor(args[1]):
            parts = [self.summands(tensor) or [own] for tensor, own in zip(args, operands, strict=False)]
            if np.array_equal(parts[0][0].marks >> PLACE_BITS, parts[1][0].marks >> PLACE_BITS):
                summands = [x.copy() if any(x is own for own in operands) else x for x in parts[0] + parts[1]]
        elif name in ("clone", "to_copy") or (name in ("mul", "div") and not kwargs and _is_positive(operands[1])):
            summands = self.summands(args[0])
        self._totals[output.untyped_storage()] = Total(summands, output.numel(), scaled) if summands else NO_TOTAL


class ExportWatcher(_FunctionMode):  # type: ignore[misc]
    """Tells the watcher of values that leave torch, which it cannot see by itself."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        watcher = self._watcher
        if getattr(func, "__name__", "") in EXPORTS and not watcher.is_paused:
            with watcher.paused():
                if watcher.marks.get(args[0]).marks.any():
                    watcher.escapes[watcher.modules[-1]] = None
        return for_module(func, *args, **(kwargs or {}))


def _is_positive(factor: Marked | float) -> bool:
    if isinstance(factor, Marked):
        return bool(factor.values.size == 1 and not factor.marks.any() and (factor.values > 0).all())
    return factor > 0

"""Sees each operator that torch runs, and marks its result."""

import importlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.marks import Marked, Marks
from ntc.frontend.capture.operations import unsupported
from ntc.frontend.capture.over_time import TimeOperation
from ntc.frontend.capture.selections import Selections
from ntc.frontend.capture.signals import Misfit
from ntc.frontend.capture.tensors import Tensor, array, tensors_in, torch
from ntc.frontend.capture.values import Site, Trace
from ntc.ir.arrays import Array

# Operators that only move the elements of their first argument, and so can move its marks.
PADS = "replication_pad1d", "replication_pad2d", "reflection_pad1d", "reflection_pad2d"
MOVES = ("cat", "stack", "repeat", "flip", "roll", "index", "index_select", "gather", "pixel_unshuffle", *PADS)
JOINS = ("cat", "stack", "constant_pad_nd", *PADS)  # which may pad a signal's end
READS_ONLY_SHAPE = ("new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided", "fill", "zero")
FIRST_STATES = ("rand", "randn", "rand_like", "randn_like", "uniform", "normal")
NOISE = "remove that noise, or give F.dropout `training=self.training`"
NOISE_OR_START = "if that is the first state, pass random_start='zero' to start from 0; remove any other noise"

_DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode


class Watcher(_DispatchMode):  # type: ignore[misc]
    def __init__(self, marks: Marks, steps: int | None, zero_draws: bool) -> None:
        """`steps` is None for an input that is the same at every step. `zero_draws` makes a random first state 0."""
        super().__init__()
        self.marks, self.trace, self._steps, self._zero_draws = marks, Trace(), steps, zero_draws
        self.modules = ["the module"]  # those that are running, the innermost last
        self.selections = Selections(marks, self._run)
        self.is_paused = False
        self._draws = Counter[Site]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch spends seconds importing its compiler

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def require_no_noise(self, steps: int) -> None:
        for site, count in self._draws.items():
            if count >= steps:
                raise Misfit(f"{site} draws random numbers at every step, which is no first state; remove the noise")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.is_paused:
            return for_module(func, *args, **(kwargs or {}))
        if torch.is_inference_mode_enabled() and _is_composite(func):  # only there does `linear` arrive whole
            with self:
                return for_module(func.decompose, *args, **(kwargs or {}))
        if torch.Tag.nondeterministic_seeded in func.tags:
            return self._draw(func, args, kwargs or {})
        return self.selections.run(_name(func), func, args, kwargs or {})

    def _draw(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Noise is a fault only where the output depends on it: Rockpool draws it always, and multiplies it by 0."""
        name, result = _name(func), for_module(func, *args, **kwargs)
        site, tensor = Site.here(self.modules, name), tensors_in(result)[0]
        for_all_steps = tensor.ndim == 3 and self._steps in tensor.shape and self.marks.samples != self._steps
        may_be_start = name in FIRST_STATES and not for_all_steps
        if may_be_start and self._zero_draws:
            self._draws[site] += 1
            return result.zero_()
        remedy = NOISE_OR_START if may_be_start else NOISE
        error = NtcError(f"{site} draws random numbers in eval mode, and ntc would freeze one draw; {remedy}")
        for tensor in tensors_in(result):
            self.marks.set(tensor, self.marks.fault(error))
        return result

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        operands = tensors_in([args, list(kwargs.values())])
        if not any(map(self.marks.has, operands)):
            return for_module(func, *args, **kwargs)

        name, in_place = _name(func), func._schema.is_mutable
        overwritten = self.marks.get(args[0]).copy() if in_place and torch.is_tensor(args[0]) else None
        result = for_module(func, *args, **kwargs)
        outputs = tensors_in(result)
        if name in ("local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "unique2"):
            self._require_constant(name, operands)
        is_view = torch.Tag.inplace_view in func.tags or (not in_place and all(map(self.marks.has, outputs)))
        if is_view or not outputs or not outputs[0].numel():
            return result

        def marked(value: Any) -> Any:
            if overwritten is not None and value is args[0]:
                return overwritten
            return self.marks.get(value) if torch.is_tensor(value) else value

        try:
            if any(x.is_complex() for x in (*operands, *outputs)):
                faults = (self.marks.fault_in(self.marks.get(x).marks) for x in operands)
                what = f"`{name}` in {self.modules[-1]} computes with complex numbers, which"
                raise next(filter(None, faults), unsupported(what))
            marks = self._move(name, func, args, kwargs, outputs[0])
            if marks is None:
                marks = self._compute(name, list(map(marked, args)), kwargs, operands, outputs[0])
            elif name in JOINS and self.trace.padding != "ignored":
                operation = TimeOperation(
                    self.marks, self.trace, Site.here(self.modules, name), outputs[0], self._steps
                )
                marks = operation.padded(Marked(array(outputs[0]), np.asarray(marks)))
            else:
                self.trace.pads |= name in JOINS and not np.all(marks)
        except NtcError as error:
            marks = self.marks.fault(error)
        self.marks.set(outputs[0], marks)
        for other in outputs[1:]:
            what = f"the second result of `{name}` in {self.modules[-1]}"
            self.marks.set(other, self.marks.fault(unsupported(what)) if np.any(marks) else 0)
        return result

    def _require_constant(self, name: str, operands: list[Tensor]) -> None:
        """These operators hand Python a number, or a length, that nothing follows further."""
        if any(self.marks.get(operand).marks.any() for operand in operands):
            raise read_from_data(self.modules[-1], "a Python number" if "scalar" in name else f"`{name}`")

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
            narrows = origin.is_floating_point() > output.is_floating_point() or (
                output.dtype == torch.bool != origin.dtype
            )
            return None if narrows else self.marks.get(origin).marks
        if name == "constant_pad_nd":
            return self.marks.get(func(marks(args[0]), args[1])).values
        if name == "index_put" and constant(args[1]) and not any(args[3:]):
            return self.marks.get(func(marks(args[0]), args[1], marks(args[2]))).values
        if name in MOVES and constant(args[1:]) and "out" not in kwargs:
            return self.marks.get(func(marks(args[0]), *args[1:], **kwargs)).values
        return None

    def _compute(self, name: str, args: list[Any], kwargs: Any, operands: list[Tensor], output: Tensor) -> Array | int:
        given = [x for x in args if isinstance(x, Marked)]
        marks = [x.marks for x in (given if len(given) == len(operands) else map(self.marks.get, operands))]
        if not any(part.any() for part in marks):
            return 0
        for part in marks:
            if fault := self.marks.fault_in(part):
                if name == "mul" and any(map(_is_zero, args)):
                    return 0
                raise fault
        site = Site.here(self.modules, name)
        rule = TimeOperation(self.marks, self.trace, site, output, self._steps).rule(name)
        if rule is None or "out" in kwargs:
            raise unsupported(str(site))
        with np.errstate(all="ignore"):
            return np.asarray(rule(*args, **kwargs))


def read_from_data(where: str, how: str) -> NtcError:
    return NtcError(
        f"{where} reads a number from the data, as {how}, and ntc would freeze whatever that decides; do that outside "
        "the module. To log a value, take it with `item()` or `numpy()`"
    )


def _name(func: Any) -> str:
    return str(func.overloadpacket.__name__.strip("_"))


def _is_composite(func: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"))


def _is_zero(operand: Marked | float) -> bool:
    return not (operand.marks.any() or operand.values.any()) if isinstance(operand, Marked) else operand == 0

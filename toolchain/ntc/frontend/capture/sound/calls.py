"""Follows the sound through a module, and stops at each call that belongs to a front end."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.exports import CONVERSIONS, EXPORTS
from ntc.frontend.capture.marks import by_storage
from ntc.frontend.capture.tensors import Tensor, tensors_in, torch
from ntc.nn import FrontEnd

STFT = "stft"
LOGARITHMS = {"log": "ln", "log1p": "ln", "log2": "log2", "log10": "db"}  # with the `log` of an encoder
WEIGHTED = ("mm", "addmm", "bmm", "convolution")
READS_ONLY_SHAPE = ("new_", "_like")

_FunctionMode: Any = torch.overrides.TorchFunctionMode
_DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode


@dataclass(frozen=True, eq=False)
class Call:
    name: str  # of an encoder's type or a logarithm, or `STFT`
    given: Tensor
    result: Tensor  # what is written into it goes on through the module
    keys: dict[str, Any]  # of the encoder, with its `sample_rate`, or of torch.stft

    @property
    def is_last(self) -> bool:
        return self.name not in ("decimate", STFT)


class Descendants(_DispatchMode):  # type: ignore[misc]
    """The storages whose values stem from the sound."""

    def __init__(self, sound: Tensor) -> None:
        super().__init__()
        self.storages, self.is_following = by_storage(), True
        self.storages[sound.untyped_storage()] = True
        self.gave_number = False
        self.on_weights: Callable[[Tensor], None] = lambda operand: None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch spends seconds importing its compiler

    def has(self, tensor: Tensor) -> bool:
        return bool(tensor.layout == torch.strided and tensor.untyped_storage() in self.storages)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = for_module(func, *args, **(kwargs or {})), func.overloadpacket.__name__
        if not self.is_following or any(part in name for part in READS_ONLY_SHAPE):
            return result
        if operands := list(filter(self.has, tensors_in([args, list((kwargs or {}).values())]))):
            self.gave_number |= name == "_local_scalar_dense"
            self.storages.update((x.untyped_storage(), True) for x in tensors_in(result) if x.layout == torch.strided)
            if name in WEIGHTED:
                self.on_weights(operands[0])
        return result


class Calls(_FunctionMode):  # type: ignore[misc]
    def __init__(self, descendants: Descendants, on_call: Callable[[list[Call]], None]) -> None:
        """`on_call` gets the calls so far, right after each."""
        super().__init__()
        self._descendants, self._on_call = descendants, on_call
        self.seen: list[Call] = []
        self.has_begun = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found = self._recognised(func, args, kwargs or {}) if self._descendants.is_following else None
        self.has_begun |= found is not None
        given = found and found[1].clone()  # the call may work in place
        result = for_module(func, *args, **(kwargs or {}))
        if found:
            self.seen.append(Call(found[0], given, result, found[2]))
            self._on_call(self.seen)
        return result

    def _recognised(self, func: Any, args: Any, kwargs: Any) -> tuple[str, Tensor, dict[str, Any]] | None:
        name = getattr(func, "__name__", "")
        tensors = tensors_in([args, list(kwargs.values())])
        if (self.seen and self.seen[-1].is_last) or not (tensors and self._descendants.has(tensors[0])):
            return None
        self._descendants.gave_number |= name in (*EXPORTS, *CONVERSIONS)
        if self.seen and self.seen[-1].name == STFT:
            return (name.rstrip("_"), tensors[0], {}) if name.rstrip("_") in LOGARITHMS else None
        if func is FrontEnd.forward:
            return args[0].entry["type"], tensors[0], {**args[0].entry, "sample_rate": args[0].sample_rate}
        if func is torch.stft:
            return STFT, tensors[0], dict(inspect.signature(func).bind(*args, **kwargs).arguments)
        return None

"""Follows values of the data that leave torch. They may be logged or checked, but must not change the network.

A branch on them is noted, so that the module can be run down its other side too. Any other use is refused.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.tensors import tensors_in, torch
from ntc.frontend.capture.values import Site
from ntc.frontend.capture.watcher import Watcher, read_from_data

DECISIONS = ("__bool__", "is_nonzero", "equal", "allclose")
EXPORTS = ("item", "tolist", "numpy")
TEXTS = ("__repr__", "__format__")
CONVERSIONS = {"__float__": "`float()`", "__int__": "`int()`", "__index__": "an index", "__array__": "a NumPy array"}
LENGTHS = ("__len__", "numel", "size")
TURNS_MAX = 20_000  # of one branch, where a loop is made to go on

_FunctionMode: Any = torch.overrides.TorchFunctionMode


class ExportWatcher(_FunctionMode):  # type: ignore[misc]
    def __init__(self, watcher: Watcher, turned: frozenset[Site]) -> None:
        """The branches in `turned` go the other way than the data says."""
        super().__init__()
        self._watcher, self._turned = watcher, turned
        self.branches = Counter[Site]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, watcher = getattr(func, "__name__", ""), self._watcher
        if watcher.is_paused:
            return for_module(func, *args, **(kwargs or {}))
        if any(isinstance(x, Exported) for x in args):
            raise self.misuse("an operand of torch")
        if (name in LENGTHS or func == torch.Tensor.shape.__get__) and watcher.selections.of(args[0]):
            raise self.misuse("the length of a selection")
        if name not in (*DECISIONS, *EXPORTS, *TEXTS, *CONVERSIONS, "__dlpack__"):
            return for_module(func, *args, **(kwargs or {}))
        with watcher.paused():
            result = for_module(func, *args, **(kwargs or {}))
            if name in TEXTS or not any(watcher.marks.get(tensor).marks.any() for tensor in tensors_in(args)):
                return result
        if name in DECISIONS:
            return self.decided(result)
        if name in EXPORTS:
            return Exported(result, self)
        raise self.misuse(CONVERSIONS.get(name, "an array"))

    def decided(self, outcome: bool) -> bool:
        site = Site.here(self._watcher.modules, "if")
        site = site._replace(modules=next((s.modules for s in self.branches if s.frames == site.frames), site.modules))
        self.branches[site] += 1
        if site in self._turned and self.branches[site] > TURNS_MAX:
            raise self.misuse("the end of a loop")
        return outcome != (site in self._turned)

    def misuse(self, how: str) -> NtcError:
        return read_from_data(self._watcher.modules[-1], how)


class Exported:
    """Stands for a number, list or array that came from the data, and for whatever is computed from it."""

    def __init__(self, value: Any, exports: ExportWatcher) -> None:
        self._value, self._exports = value, exports

    def _result(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "Exported":
        if tensors_in(args):
            raise self._exports.misuse("an operand of torch")
        return Exported(for_module(function, *_plain(args), **kwargs), self._exports)

    def __bool__(self) -> bool:
        return self._exports.decided(bool(self._value))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._value, name)
        return value if name in ("shape", "ndim", "size", "dtype") else Exported(value, self._exports)

    def __call__(self, *args: Any, **kwargs: Any) -> "Exported":
        return self._result(self._value, *args, **kwargs)

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator["Exported"]:
        return (Exported(item, self._exports) for item in self._value)

    def __format__(self, spec: str) -> str:
        return format(self._value, spec)

    def __repr__(self) -> str:
        return str(self._value)

    def __array_ufunc__(self, function: np.ufunc, method: str, *args: Any, **kwargs: Any) -> "Exported":
        return self._result(getattr(function, method), *args, **kwargs) if "out" not in kwargs else self._refuse()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Exported":
        return self._result(function, *args, **kwargs)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return next(x for x in (*args, *(kwargs or {}).values()) if isinstance(x, cls))._refuse()

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise self._exports.misuse("a value that it computes with")

    __float__ = __int__ = __index__ = __array__ = __hash__ = _refuse


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value._value if isinstance(value, Exported) else value


def _delegate(name: str, function: Callable[..., Any]) -> None:
    setattr(Exported, f"__{name}__", lambda self, *others: self._result(function, self, *others))
    setattr(Exported, f"__r{name}__", lambda self, other: self._result(function, other, self))


for _name in "add sub mul truediv floordiv mod pow and or neg abs lt le gt ge eq ne getitem".split():  # noqa: SIM905
    _delegate(_name, getattr(operator, f"__{_name}__"))
_delegate("round", round)

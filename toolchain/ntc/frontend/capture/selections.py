"""Follows x[mask], whose length depends on the data.

What is done to it is followed on all of x, and x[mask] = y becomes where(mask, y, x).
"""

from collections.abc import Callable
from typing import Any

from ntc.frontend.capture.elementwise import RULES
from ntc.frontend.capture.marks import Marks, by_storage
from ntc.frontend.capture.tensors import Tensor, tensors_in, torch


class Selections:
    def __init__(self, marks: Marks, run: Callable[[Any, Any, Any], Any]) -> None:
        """`run` takes an operator, its arguments and its keywords, and marks the result."""
        self._marks, self._run = marks, run
        self._known = by_storage()  # for x[mask]: the mask, and the whole tensor from which it picks

    def of(self, tensor: Any) -> tuple[Tensor, Tensor] | None:
        return self._known.get(tensor.untyped_storage()) if self._known and torch.is_tensor(tensor) else None

    def run(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        if name in ("index", "index_put") and (mask := self._mask(args[1])) is not None:
            return self._masked(func, mask, args, kwargs)
        if name in RULES and self._known and (mask := self._shared_mask(args)) is not None:
            wholes = [selection[1] if (selection := self.of(x)) else x for x in args]
            whole, result = self._run(func, wholes, kwargs), self._run(func, args, kwargs)
            self._known[result.untyped_storage()] = mask, whole
            return result
        return self._run(func, args, kwargs)

    def _mask(self, indices: list[Tensor | None]) -> Tensor | None:
        masks = (index for index in indices if index is not None and index.dtype == torch.bool)
        return next((mask for mask in masks if self._marks.get(mask).marks.any()), None)

    def _is_same(self, mask: Tensor, other: Tensor) -> bool:
        return mask.shape == other.shape and bool((self._marks.get(mask).marks == self._marks.get(other).marks).all())

    def _shared_mask(self, args: Any) -> Tensor | None:
        masks = [selection[0] for x in tensors_in(args) if (selection := self.of(x))]
        plain = all(self.of(x) or x.numel() == 1 for x in tensors_in(args))
        return masks[0] if masks and plain and all(self._is_same(mask, masks[0]) for mask in masks) else None

    def _masked(self, func: Any, mask: Tensor, args: Any, kwargs: Any) -> Any:
        aten, (x, _, *rest) = torch.ops.aten, args
        if not rest:
            result = self._run(func, args, kwargs)
            self._known[result.untyped_storage()] = tuple(self._run(aten.clone.default, (t,), {}) for t in (mask, x))
            return result
        selection = self.of(rest[0])
        fits = self._is_same(selection[0], mask) if selection else rest[0].ndim == 0
        if any(rest[1:]) or not fits or mask.shape != x.shape:
            return self._run(func, args, kwargs)
        chosen = self._run(aten.where.self, (mask, selection[1] if selection else rest[0], x), {})
        return self._run(aten.copy_.default, (x, chosen), {}) if func._schema.is_mutable else chosen

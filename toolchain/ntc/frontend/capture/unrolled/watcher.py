"""Sees every operator that torch runs, those inside the cells too."""

from collections import Counter
from typing import Any

from ntc.errors import NtcError
from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.marks import Marks, by_storage
from ntc.frontend.capture.operations import Operation
from ntc.frontend.capture.tensors import Tensor, tensors_in, torch
from ntc.frontend.capture.unrolled.elementwise import RULES
from ntc.frontend.capture.unrolled.operations import UnrolledOperation
from ntc.frontend.capture.unrolled.values import Site, Trace
from ntc.frontend.capture.watcher import Watcher

DRAWS = ("rand", "randn", "rand_like", "randn_like", "uniform", "normal")


class UnrolledWatcher(Watcher):
    def __init__(self, marks: Marks, steps: int | None, zero_draws: bool) -> None:
        """With `zero_draws`, a random first state is taken to be 0."""
        super().__init__(marks)
        self.trace, self._steps, self._zero_draws = Trace(), steps, zero_draws
        self.draws = Counter[Site]()
        self._selections = by_storage()  # for x[mask]: the mask, and the whole tensor from which it picks

    def operation(self, name: str, output: Tensor) -> Operation:
        return UnrolledOperation(self.marks, self.trace, Site.here(self.modules, name), output, self._steps)

    def _follow_sum(self, *arguments: Any) -> None:
        """A total is a value like any other."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__.strip("_"), kwargs or {}
        if self.is_paused:
            return super().__torch_dispatch__(func, types, args, kwargs)
        if name in DRAWS:
            site = Site.here(self.modules, name)
            if not self._zero_draws:
                raise NtcError(
                    f"{site} draws random numbers in eval mode, and ntc would freeze one draw. If that is the first "
                    "state, pass random_start='zero' to start from 0; remove any other noise"
                )
            self.draws[site] += 1
            return for_module(func, *args, **kwargs).zero_()
        if name in ("index", "index_put") and (mask := self._mask(args[0], args[1])) is not None:
            return self._masked(func, types, mask, args, kwargs)
        if name in RULES and (picked := self._selections_in(args)):
            return self._on_selections(func, types, picked, args, kwargs)
        return super().__torch_dispatch__(func, types, args, kwargs)

    # The length of x[mask] depends on the data. So what is done to it is followed on all of x, and
    # x[mask] = y becomes where(mask, y, x).

    def _mask(self, x: Tensor, indices: list[Tensor | None]) -> Tensor | None:
        mask = indices[0]
        whole = len(indices) == 1 and mask is not None and mask.dtype == torch.bool and mask.shape == x.shape
        return mask if whole and self.marks.get(mask).marks.any() else None

    def _copy(self, tensor: Tensor) -> Tensor:
        return super().__torch_dispatch__(torch.ops.aten.clone.default, (), (tensor,))

    def _selection(self, tensor: Any) -> tuple[Tensor, Tensor] | None:
        return self._selections.get(tensor.untyped_storage()) if torch.is_tensor(tensor) else None

    def _is_same(self, mask: Tensor, other: Tensor) -> bool:
        return mask.shape == other.shape and bool((self.marks.get(mask).marks == self.marks.get(other).marks).all())

    def _selections_in(self, args: Any) -> list[Tensor] | None:
        picked = [selection[0] for x in tensors_in(args) if (selection := self._selection(x))]
        plain = all(self._selection(x) or x.numel() == 1 for x in tensors_in(args))
        return picked if picked and plain and all(self._is_same(mask, picked[0]) for mask in picked) else None

    def _on_selections(self, func: Any, types: Any, masks: list[Tensor], args: Any, kwargs: Any) -> Any:
        wholes = [selection[1] if (selection := self._selection(x)) else x for x in args]
        whole = super().__torch_dispatch__(func, types, wholes, kwargs)
        result = super().__torch_dispatch__(func, types, args, kwargs)
        self._selections[result.untyped_storage()] = masks[0], whole
        return result

    def _masked(self, func: Any, types: Any, mask: Tensor, args: Any, kwargs: Any) -> Any:
        x, _, *rest = args
        if not rest:
            result = super().__torch_dispatch__(func, types, args, kwargs)
            self._selections[result.untyped_storage()] = self._copy(mask), self._copy(x)
            return result
        selection = self._selection(rest[0])
        if any(rest[1:]) or not (self._is_same(selection[0], mask) if selection else rest[0].ndim == 0):
            return super().__torch_dispatch__(func, types, args, kwargs)
        value = selection[1] if selection else rest[0]
        chosen = super().__torch_dispatch__(torch.ops.aten.where.self, types, (mask, value, x))
        return (
            super().__torch_dispatch__(torch.ops.aten.copy_.default, types, (x, chosen))
            if func._schema.is_mutable
            else chosen
        )

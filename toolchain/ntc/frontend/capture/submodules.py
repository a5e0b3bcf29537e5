"""Stands around the `forward` of each part of a borrowed module, so that each operation is known by its submodule."""

import functools
from collections.abc import Callable
from typing import Any

from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.borrow import named_modules
from ntc.frontend.capture.frameworks import clear_state
from ntc.frontend.capture.marks import Marked
from ntc.frontend.capture.tensors import Module, Tensor, tensors_in, torch
from ntc.frontend.capture.watcher import Watcher

Forward = Callable[..., Any]


def label(path: str, module: Module) -> str:
    kind = getattr(module, "class_name", type(module).__name__)  # Rockpool patches the classes that it wraps
    return f"{path!r} ({kind})" if path else f"{kind}.forward"


def watch_submodules(module: Module, watcher: Watcher, recorded: str | None) -> list[Marked]:
    """The list fills with the first result of each call of the submodule at the path `recorded`."""
    results: list[Marked] = []

    def labelled(path: str, part: Module, original: Forward) -> Forward:
        is_sum_pool = isinstance(part, torch.nn.LPPool2d) and part.norm_type == 1
        forward = functools.partial(_run_sum_pool, watcher, part, original) if is_sum_pool else original
        name = label(path, part)

        @functools.wraps(original)
        def run(*args: Any, **kwargs: Any) -> Any:
            watcher.modules.append(name)
            try:
                result = for_module(forward, *args, **kwargs)
            finally:
                watcher.modules.pop()
            if path == recorded:
                with watcher.paused():
                    results.extend(watcher.marks.get(tensor).copy() for tensor in tensors_in(result)[:1])
            return result

        return run

    for path, part in named_modules(module):
        clear_state(part)
        part.__dict__["forward"] = labelled(path, part, part.forward)
    return results


def _run_sum_pool(watcher: Watcher, pool: Module, forward: Forward, inputs: Tensor) -> Tensor:
    """Sinabs's SumPool2d is torch's 1-norm pool, which gets a plain sum by way of powers and signs."""
    summed = torch.nn.functional.avg_pool2d(inputs, pool.kernel_size, pool.stride, 0, pool.ceil_mode, True, 1)
    with watcher.paused():
        result = for_module(forward, inputs)
        watcher.marks.set(result, watcher.marks.get(summed).marks)
    return result

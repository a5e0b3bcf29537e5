"""Runs a user's module without changing it. A deep copy will not do: it fails on state that has gradients."""

import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from ntc.frontend.capture.tensors import Module, torch


def named_modules(module: Module) -> list[tuple[str, Module]]:
    return list(torch.nn.Module.named_modules(module))  # Rockpool gives its own methods other meanings


@contextmanager
def borrowed(module: Module) -> Iterator[None]:
    """Inside, the module is in eval mode and works on copies of its tensors. Afterwards, all is as it was."""
    originals = [(part, dict(vars(part))) for _, part in named_modules(module)]
    copies: dict[int, Any] = {}
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]), _uncompiled():
        try:
            for part, attributes in originals:
                part.__dict__.update({name: _copy(value, copies) for name, value in attributes.items()})
            module.eval()
            with torch.backends.mkldnn.flags(False, allow_tf32=None):  # whose LSTM is one operator
                yield
        finally:
            for part, attributes in originals:
                part.__dict__.clear()
                part.__dict__.update(attributes)


def _uncompiled() -> Any:
    """Compiled code shows no operators. The compiler takes seconds to import, so this is only where it is in use."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """What two modules share, they still share."""
    if id(value) in copies:
        return copies[id(value)]
    if torch.nn.parameter.is_lazy(value):
        return value
    if torch.is_tensor(value):
        clone = value.detach().clone()
        is_parameter = isinstance(value, torch.nn.Parameter)
        copies[id(value)] = torch.nn.Parameter(clone, value.requires_grad) if is_parameter else clone
    elif type(value) in (dict, OrderedDict):
        copies[id(value)] = mapping = type(value)()
        mapping.update((key, _copy(item, copies)) for key, item in value.items())
    elif type(value) is list:
        copies[id(value)] = items = type(value)()
        items.extend(_copy(item, copies) for item in value)
    return copies.get(id(value), value)

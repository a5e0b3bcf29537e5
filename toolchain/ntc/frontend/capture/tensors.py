"""torch, and its tensors as NumPy arrays."""

import importlib
from typing import Any

import numpy as np

from ntc.ir.arrays import Array, Floats

# Imported by name, so that type checks say the same with and without torch.
torch: Any = importlib.import_module("torch")

Tensor = Any
Module = Any


def array(value: Any) -> Array:
    """It may share the tensor's memory."""
    if not torch.is_tensor(value):
        return np.asarray(value)
    value = value.detach().cpu()
    return np.asarray((value.float() if value.dtype == torch.bfloat16 else value).numpy())


def floats(value: Tensor | float) -> Floats:
    return array(value).astype(np.float64)


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []

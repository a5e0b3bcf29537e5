"""Identifies the user's model, for checkpoints.

It rests on the numbers and wiring that the user supplied, and on nothing that ntc derives from them, so a new
release, target, precision or data set leaves it as it is. Stored checkpoints depend on every byte hashed here.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ntc.frontend.nir_file import Edge, NirFile
from ntc.ir.arrays import Array

Part = tuple[str, Mapping[str, Array]]
"""A description of one node or layer, and its arrays by name."""

# Fixed here, so that a release which reads a further field does not orphan checkpoints.
NIR_FIELDS: tuple[str, ...] = (
    "weight",
    "bias",
    "scale",
    "tau",
    "tau_syn",
    "tau_mem",
    "r",
    "v_threshold",
    "v_leak",
    "v_reset",
    "w_in",
)
NIR_FIELDS += ("v_start", "delay", "kernel_size", "stride", "padding", "dilation", "groups", "shape", "input_shape")


def nir_parts(file: NirFile, late: Collection[Edge]) -> Iterator[Part]:
    """`late` are the edges that carry the step before, whether net.yaml states them or the graph leaves no choice."""
    for name, node in sorted(file.nodes.items()):
        arrays = {field: node.fields[field] for field in NIR_FIELDS if field in node.fields}
        yield f"{name} {node.type} {node.padding or ''}", arrays
    for source, target in sorted(file.edges):
        yield json.dumps([source, target, (source, target) in late]), {}


def identity(parts: list[Part]) -> int:
    digest = hashlib.sha256()
    for description, arrays in parts:
        digest.update(f"{description}\n".encode())
        for name in sorted(arrays):
            # As float32, so that the same weights saved at another width are the same model. Adding 0 turns -0 into 0.
            with np.errstate(over="ignore"):
                values = np.asarray(arrays[name], "<f4") + np.float32(0)
            digest.update(f"{name} {values.size}\n".encode() + values.astype("<f4").tobytes())
    return int.from_bytes(digest.digest()[:8], "little")

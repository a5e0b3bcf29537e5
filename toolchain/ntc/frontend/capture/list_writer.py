"""Writes captured layers as the list in net.yaml, with their arrays in a file beside it."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import LiteralScalarString

from ntc.frontend.capture.divergence import Bounds
from ntc.frontend.capture.unrolled.entries import entries_of
from ntc.frontend.capture.unrolled.layers import Layers
from ntc.frontend.capture.values import CUTOFF
from ntc.frontend.layer_list import INPUT
from ntc.frontend.schema import FORMAT
from ntc.ir.arrays import Array

SMALL_KEYS = ("convolution", "parameters", "start", "class")  # whose mappings go on one line


class ListWriter:
    def __init__(self, layers: Layers, file: str, waited: int = 0) -> None:
        """`file` is the name of the .npz that is to hold `arrays`."""
        self._output, self._file = layers.output.name, file
        self.arrays: dict[str, Array] = {}
        self._entries = [self._plain(entry, entry["name"], "") for entry in entries_of(layers, waited)]
        cuts_input = any(entry["type"] == CUTOFF and entry["from"] == INPUT for entry in self._entries)
        self._input = {"input": {"size": layers.source.size}} if cuts_input else {}  # which no weights tell then

    def _plain(self, value: Any, path: str, key: str) -> Any:
        """With a number for an array of one number, and a reference for any other."""
        if isinstance(value, dict):
            mapping = CommentedMap((own, self._plain(item, f"{path}.{own}", own)) for own, item in value.items())
            return _on_one_line(mapping) if key in SMALL_KEYS else mapping
        if isinstance(value, list):
            items = CommentedSeq(self._plain(item, f"{path}.{index}", "") for index, item in enumerate(value))
            return items if key in ("inputs", "encoder") else _on_one_line(items)
        if not isinstance(value, np.ndarray):
            return LiteralScalarString(value) if key == "step" else value
        single = value.astype(np.float32)
        if key not in ("weights", "recurrent", "steps") and not np.ptp(value):
            return float(str(single[0])) if single[0] == value[0] else float(value[0])
        self.arrays[path] = single if value.dtype == float and (single == value).all() else value
        return f"{self._file}:{path}"

    def writes_same(self, other: object) -> bool:
        if not isinstance(other, ListWriter) or self.net_yaml({}, "") != other.net_yaml({}, ""):
            return False
        return all(np.array_equal(values, other.arrays[key]) for key, values in self.arrays.items())

    def net_yaml(self, stated: Mapping[str, Any], banner: str, bounds: Bounds | None = None) -> bytes:
        entries = [_bounded(entry, (bounds or {}).get(entry["name"], {})) for entry in self._entries]
        keys = {"format": FORMAT, **self._input, **stated}
        head = {
            key: self._plain(list(value) if isinstance(value, tuple) else value, "", key) for key, value in keys.items()
        }
        dumper, text = YAML(pure=True), io.BytesIO()
        dumper.width = 4096
        dumper.indent(sequence=4, offset=2)
        dumper.dump({**head, "layers": entries, "output": self._output}, text)
        return f"# {banner}\n".encode() + text.getvalue()


def _bounded(entry: CommentedMap, limits: Mapping[str, float]) -> CommentedMap:
    if not limits:
        return entry
    lines = "".join(f"{name} = min(max({name}, {-limit!r}), {limit!r})\n" for name, limit in limits.items())
    return CommentedMap({**entry, "step": LiteralScalarString(entry["step"] + lines)})


def _on_one_line(collection: CommentedMap | CommentedSeq) -> CommentedMap | CommentedSeq:
    collection.fa.set_flow_style()
    return collection

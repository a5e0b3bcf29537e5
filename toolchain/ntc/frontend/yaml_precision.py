"""Copies a net.yaml to another folder, with other weight widths."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ntc.files import relative_path
from ntc.frontend.load import NIR_SUFFIXES, Model
from ntc.frontend.yaml_source import YamlSource
from ntc.ops.input import Input

NAMES = ("name", "type", "from")  # keys of a layer whose values are never files


def with_precision(net: Path, model: Model, widths: Mapping[str, int], folder: Path) -> dict[str, Any]:
    """`widths` is by layer. The input's entry, if there is one, is the top-level precision."""
    content = {"model": net.name} if net.suffix.lower() in NIR_SUFFIXES else YamlSource.read(net).content
    assert isinstance(content, dict)
    keys: dict[str, Any] = {**content, "name": model.graph.name}
    if model.data is not None:
        keys["data"] = relative_path(model.data.path, folder)
    first = model.graph.layers[0]
    assert isinstance(first, Input)
    if first.name in widths:
        keys["precision"] = {"weights": widths[first.name]}
    precisions = {name: {"precision": {"weights": bits}} for name, bits in widths.items() if name != first.name}

    keys |= {key: _moved(keys[key], net.parent, folder) for key in ("encoder", "layers") if key in keys}
    listed = {str(entry["name"]): entry for entry in keys.get("layers") or ()}
    for name in list(precisions):
        # `NAME.in` holds the weights of an entry that has its currents in a layer of their own.
        if entry := listed.get(name) or listed.get(name.removesuffix(".in")):
            entry |= precisions.pop(name)
    if keys.get("model"):
        keys["model"] = relative_path(net.parent / str(keys["model"]), folder)
        nodes = {str(name): node for name, node in (keys.get("nodes") or {}).items()}
        keys["nodes"] = nodes | {name: nodes.get(name, {}) | precision for name, precision in precisions.items()}
    return keys


def _moved(value: Any, old: Path, new: Path) -> Any:
    """With each path to an array made relative to the new folder."""
    if isinstance(value, dict):
        return {key: item if key in NAMES else _moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    if isinstance(value, str) and "." in value:
        stem, keyed, key = value.partition(".npz:")
        file = old / (f"{stem}.npz" if keyed else value)
        if file.is_file():
            return relative_path(file, new) + (f":{key}" if keyed else "")
    return value

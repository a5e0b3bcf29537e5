"""Copies a net.yaml to another folder, with other widths of weights and state."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ntc.files import relative_path
from ntc.frontend.load import NIR_SUFFIXES, Model
from ntc.frontend.numpy_files import split_reference
from ntc.frontend.yaml_source import YamlSource
from ntc.ops.input import Input
from ntc.passes.state_widths import loses_span, with_state

NAMES = ("name", "type", "from", "step")  # keys of a layer whose values are never files


def with_precision(
    net: Path, model: Model, weights: Mapping[str, int], state: Mapping[str, int], folder: Path
) -> dict[str, Any]:
    """The widths are by layer. The input's entry in `weights`, if there is one, is the top-level precision."""
    content = {"model": net.name} if net.suffix.lower() in NIR_SUFFIXES else YamlSource.read(net).content
    assert isinstance(content, dict)
    keys: dict[str, Any] = {**content, "name": model.graph.name}
    if model.data is not None:
        keys["data"] = relative_path(model.data.path, folder)
    first = model.graph.layers[0]
    assert isinstance(first, Input)
    if first.name in weights:
        keys["precision"] = (keys.get("precision") or {}) | {"weights": weights[first.name]}

    keys |= {key: _moved(keys[key], net.parent, folder) for key in ("encoder", "layers") if key in keys}
    listed = {str(entry["name"]): entry for entry in keys.get("layers") or ()}
    if keys.get("model"):
        keys["model"] = relative_path(net.parent / str(keys["model"]), folder)
        keys["nodes"] = {str(name): dict(node) for name, node in (keys.get("nodes") or {}).items()}
    cells = with_state(model.graph)
    for name in (name for name in weights if name != first.name):
        # `NAME.in` holds the weights of an entry that has its currents in a layer of their own.
        entry = listed.get(name) or listed.get(name.removesuffix(".in")) or keys["nodes"].setdefault(name, {})
        entry["precision"] = (entry.get("precision") or {}) | {"weights": weights[name]}
        if name in state and state[name] != cells[name].state_bits:
            entry["precision"]["state"] = state[name]
            if loses_span(cells[name], state[name]):
                entry.pop("span", None)
    return keys


def _moved(value: Any, old: Path, new: Path) -> Any:
    """With each path to an array made relative to the new folder."""
    if isinstance(value, dict):
        return {key: item if key in NAMES else _moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    if isinstance(value, str) and "." in value:
        name, key = split_reference(value)
        if (old / name).is_file():
            return relative_path(old / name, new) + ("" if key is None else f":{key}")
    return value

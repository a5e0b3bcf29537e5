"""Reads a NIR file into nodes and edges, with nested graphs opened.

It reads the HDF5 itself, because `nir.read` rejects many real exports over shapes that the weights settle.
"""

import dataclasses
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from ntc import limits
from ntc.data import Data
from ntc.errors import NtcError, require_file, suggest
from ntc.frontend.file_types import HDF5, file_type
from ntc.frontend.numpy_files import checked_numbers
from ntc.ir.arrays import OUT, Floats
from ntc.ops.window import Window

PASS = "Pass"  # what the Input and Output of a nested graph become
NEURON_FIELDS = {
    "LIF": ("tau", "r", "v_threshold"),
    "CubaLIF": ("tau_syn", "tau_mem", "r", "v_threshold"),
    "IF": ("r", "v_threshold"),
    "LI": ("tau", "r"),
    "CubaLI": ("tau_syn", "tau_mem", "r"),
    "I": ("r",),
}
CONVOLUTIONS = {"Conv1d": 1, "Conv2d": 2}
POOLINGS = ("SumPool2d", "AvgPool2d", "MaxPool2d")
REQUIRED_FIELDS = {
    **NEURON_FIELDS,
    **{"Linear": ("weight",), "Affine": ("weight", "bias"), "Scale": ("scale",)},
    **dict.fromkeys(CONVOLUTIONS, ("weight",)),
    **dict.fromkeys(POOLINGS, ("kernel_size",)),
    **{"Delay": ("delay",), "Threshold": ("threshold",), "Flatten": (), "Input": (), "Output": ()},
}
GEOMETRY = ("shape", "input_shape", "kernel_size", "stride", "padding", "dilation", "groups")
OPTIONAL_FIELDS = ("v_leak", "v_reset", "v_start", "w_in", "bias", *GEOMETRY)
MAY_BE_INFINITE = ("tau", "tau_mem", "tau_syn", "r", "w_in", "v_threshold")  # no leak; never firing
METADATA_LENGTH = 60
CAPTURE = "read the PyTorch module with ntc.capture"
INCOMPLETE = (
    "the graph is incomplete, as nir.write leaves it when it stops with an error; "
    f"mend that error and export again, or {CAPTURE}"
)

Edge = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    type: str
    fields: dict[str, Floats]
    padding: Literal["same", "valid"] | None = None
    window: Window | None = None
    metadata: dict[str, str] = dataclasses.field(default_factory=dict)  # of the graphs around it, then its own

    @property
    def is_linear(self) -> bool:
        """Whether its output follows from this step's input by weights and a bias."""
        return not (self.is_neuron or self.type in ("Input", "Threshold", "Delay", "MaxPool2d"))

    @property
    def is_neuron(self) -> bool:
        return self.type in NEURON_FIELDS

    @property
    def fires(self) -> bool:
        return "v_threshold" in self.fields

    @property
    def tau(self) -> Floats | None:
        """Of the membrane."""
        return self.fields.get("tau", self.fields.get("tau_mem"))

    def get(self, field: str, default: float) -> Floats:
        return self.fields.get(field, np.array([default]))


@dataclass(frozen=True, eq=False)
class NirFile:
    path: Path
    nodes: dict[str, Node]
    edges: list[Edge]
    senders: dict[str, str] = dataclasses.field(default_factory=dict)  # the Delay that hands on a node's spikes

    def as_sent(self, data: Data) -> Data:
        """A framework records the spikes that a layer hands on."""
        keys = [(self.senders.get(name, name) if kind == OUT else name, kind) for name, kind in data.recordings]
        return replace(data, recordings=dict(zip(keys, data.recordings.values(), strict=True)))

    def error(self, message: str) -> NtcError:
        return NtcError(f"{self.path}: {message}")


def read_nir(path: Path) -> NirFile:
    require_file(path)
    file = NirFile(path, {}, [])
    if (kind := file_type(path)) != HDF5:
        raise file.error(f"not a NIR graph, but {kind}; export the model with nir.write, or {CAPTURE}")
    try:
        # As a stream, so that it does not matter who else has the file open, or how.
        with path.open("rb") as stream, h5py.File(stream, "r") as hdf5:
            _check_contents(file, hdf5)
            if "node" not in hdf5 and "version" not in hdf5:
                held = ", ".join(list(hdf5)[:5]) or "nothing"
                raise file.error(f"not a NIR graph, but an HDF5 file that holds {held}; export it with nir.write")
            _read_graph(file, hdf5["node"], prefix="", outer={})
    except KeyError:
        raise file.error(INCOMPLETE) from None
    except (OSError, ValueError, TypeError, AttributeError, RuntimeError, OverflowError) as error:
        raise file.error(f"the file is damaged or cut short ({error}); copy or export it again") from None
    return file


def _check_contents(file: NirFile, hdf5: Any) -> None:
    """Before any array is read: nothing points outside the file, and nothing is past the limits."""
    pending, entries, size = [(hdf5, 0)], 0, 0
    while pending:
        group, depth = pending.pop()
        for name in group:
            item = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
            if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
                raise file.error(f"{group.name}/{name} is a link; export a self-contained file")
            if isinstance(item, h5py.Group):
                pending.append((item, depth + 1))
            else:
                size += (item.size or 0) * -(-item.dtype.itemsize // 8)
            entries += 1
            if entries > limits.NIR_ENTRIES or size > limits.WEIGHTS or depth > limits.NESTING:
                raise file.error(
                    f"at {item.name}, it is past the limits of {limits.WEIGHTS:,} values, "
                    f"{limits.NIR_ENTRIES:,} entries and {limits.NESTING} levels; export a smaller model"
                )


def _read_graph(file: NirFile, graph: Any, prefix: str, outer: dict[str, str]) -> tuple[list[str], list[str]]:
    """Adds the graph's nodes and edges to `file`. Returns the names of its Input and of its Output nodes."""
    entries: dict[str, list[str]] = {}  # where an edge into each name arrives
    exits: dict[str, list[str]] = {}
    ports: dict[str, list[str]] = {"Input": [], "Output": []}
    edges, metadata = graph["edges"], outer | _metadata(graph)
    for name, group in graph["nodes"].items():
        kind, full = group["type"].asstr()[()], prefix + name
        if kind == "NIRGraph":
            entries[name], exits[name] = _read_graph(file, group, f"{full}.", metadata)
            continue
        if full in file.nodes:
            raise file.error(f"two nodes are named {full!r} once nested graphs are opened; rename one")
        if kind in ports:
            ports[kind].append(full)
        nested_port = prefix and kind in ports
        node = Node(full, PASS, {}) if nested_port else _read_node(file, group, full, kind)
        file.nodes[full] = replace(node, metadata=metadata | _metadata(group))
        entries[name] = exits[name] = [full]

    for pair in edges.asstr("utf-8")[()] if edges.size else ():
        source, target = pair
        edge = f"the edge {prefix}{source} -> {prefix}{target}"
        file.edges.append((_end(file, edge, source, exits, prefix), _end(file, edge, target, entries, prefix)))
    return ports["Input"], ports["Output"]


def _metadata(group: Any) -> dict[str, str]:
    """As short texts. An array or a nested mapping is known only to be there."""

    def text(item: Any) -> str:
        value = item[()] if isinstance(item, h5py.Dataset) and item.shape == () else "..."
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:METADATA_LENGTH]

    entries = group.get("metadata")
    return {key: text(item) for key, item in entries.items()} if isinstance(entries, h5py.Group) else {}


def _end(file: NirFile, edge: str, name: str, known: dict[str, list[str]], prefix: str) -> str:
    if name not in known:
        if prefix + name in file.nodes:  # such as `block.input`, inside a nested graph
            return prefix + name
        # An exporter that opens a block names its parts `block.part`.
        parts = " or ".join(repr(other) for other in known if other.startswith(f"{name}."))
        hint = f"did you mean {parts}?" if parts else suggest(name, known)
        raise file.error(f"{edge} names {name!r}, which is not a node; {hint}")
    if len(known[name]) != 1:
        raise file.error(f"{edge}: the nested graph {name!r} needs exactly one Input and one Output")
    return known[name][0]


def _read_node(file: NirFile, group: Any, name: str, kind: str) -> Node:
    if kind not in REQUIRED_FIELDS:
        raise file.error(
            f"node {name!r} is a {kind}, which ntc does not compile; it takes {', '.join(REQUIRED_FIELDS)}"
        )
    fields, padding = {}, None
    for field in (*REQUIRED_FIELDS[kind], *(optional for optional in OPTIONAL_FIELDS if optional in group)):
        if field not in group:
            raise file.error(f"node {name!r} ({kind}) has no {field}; export the model again")
        value = group[field][()]
        if field == "padding" and isinstance(value, bytes) and value in (b"same", b"valid"):
            padding = value.decode()
        elif field in REQUIRED_FIELDS[kind] or group[field].size:
            where = f"{file.path}: node {name!r}, {field}"
            values = checked_numbers(np.asarray(value), where, infinite=field in MAY_BE_INFINITE)
            fields["v_threshold" if field == "threshold" else field] = values.astype(np.float64)
    if "weight" in fields and kind not in CONVOLUTIONS:
        weight = fields["weight"]
        if weight.ndim < 2 or weight.size != weight.shape[-2] * weight.shape[-1]:
            raise file.error(f"node {name!r}: its weight has the shape {list(weight.shape)}, not [outputs, inputs]")
        fields["weight"] = weight.reshape(weight.shape[-2:])
    geometry = {field: fields[field].ravel() for field in GEOMETRY if field in fields}
    return Node(name, kind, fields | geometry, padding)  # type: ignore[arg-type]

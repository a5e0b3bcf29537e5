"""Works out each node's width from weights and parameters. Declared shapes often hold batch or time axes."""

import contextlib
import math

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.nir_edits import transposed
from ntc.frontend.nir_file import GEOMETRY, POOLINGS, NirFile, Node

TRANSPOSES_TRIED = 20  # one at a time, each over the whole graph


def output_sizes(file: NirFile, inputs: list[Node]) -> dict[str, int]:
    try:
        sizes = _sizes(file, inputs)
    except NtcError as error:
        if names := _fit_transposed(file, inputs):
            raise file.error(
                f"its widths fit only with the weights of {', '.join(map(repr, names))} transposed. NIR holds them as "
                "[outputs, inputs]; export them so, or state `framework: spyx` if Spyx 0.1 wrote the file"
            ) from error
        raise
    pooled = _before_poolings(file)
    for name in sorted(sizes, key=lambda name: file.nodes[name].is_linear):  # users know their layers by name
        if not 1 <= sizes[name] <= (limits.POOLED_SIZE if name in pooled else limits.LAYER_SIZE):
            raise file.error(f"node {name!r} is {sizes[name]:,} wide; {limits.OF_WIDTH}")
    return sizes


def _before_poolings(file: NirFile) -> set[str]:
    """The nodes whose values reach only poolings, through nodes that keep their width."""
    passing = {name for name, node in file.nodes.items() if not (node.window or "weight" in node.fields)}
    found = {name for name, node in file.nodes.items() if node.type not in ("Input", "Output", "Delay", *POOLINGS)}
    poolings = {name for name, node in file.nodes.items() if node.type in POOLINGS}
    while lost := {a for a, b in file.edges if a in found and b not in poolings and not (b in found and b in passing)}:
        found -= lost
    return found


def _fit_transposed(file: NirFile, inputs: list[Node]) -> list[str]:
    """All matrices, or else one, if the graph is sound once they are transposed."""
    matrices = [name for name, node in file.nodes.items() if node.type in ("Linear", "Affine")]
    for names in (matrices, *([name] for name in matrices[:TRANSPOSES_TRIED])):
        with contextlib.suppress(NtcError):
            _sizes(transposed(file, names), inputs)
            return names
    return []


def _sizes(file: NirFile, inputs: list[Node]) -> dict[str, int]:
    ins, outs = {}, {}
    for node in file.nodes.values():
        if (sizes := _own_sizes(file, node)) is not None:
            ins[node.name], outs[node.name] = sizes
    _spread(file, ins, outs)

    for node in inputs:
        shape = [int(axis) for axis in node.get("shape", outs.get(node.name, 1))]
        size = outs.setdefault(node.name, math.prod(shape))
        if size not in [math.prod(shape[axis:]) for axis in range(len(shape))]:
            raise file.error(f"node {node.name!r} has the shape {shape}, and feeds {size} values; export it again")
        _spread(file, ins, outs)
    return outs


def _own_sizes(file: NirFile, node: Node) -> tuple[int, int] | None:
    """(in, out), where the node's own arrays tell. A single value stands for any width."""
    if window := node.window:
        channels = len(node.fields["weight"]) if "weight" in node.fields else window.channels
        return window.sources, channels * window.positions
    lengths = {field: len(values) for field, values in node.fields.items() if field not in GEOMETRY}
    widths = {length for field, length in lengths.items() if length > 1 or field == "weight"}
    if len(widths) > 1:
        listed = ", ".join(f"{field} {length}" for field, length in lengths.items())
        raise file.error(f"node {node.name!r} has parameters of different widths ({listed}); export it again")
    if not widths:
        return None
    width = widths.pop()
    return node.fields["weight"].shape[1] if "weight" in node.fields else width, width


def _spread(file: NirFile, ins: dict[str, int], outs: dict[str, int]) -> None:
    """Only a node with weights or a window changes the width, and its widths are known from the start."""
    known = -1
    while known != len(outs):
        known = len(outs)
        for source, target in file.edges:
            size = outs.get(source, ins.get(target))
            if size is None:
                continue
            if ins.setdefault(target, size) != size:
                raise file.error(
                    f"the edge {source} -> {target} carries {size} values, and {target!r} takes {ins[target]}; "
                    "export the model again"
                )
            ins.setdefault(source, size)
            outs.setdefault(source, size)
            outs.setdefault(target, size)

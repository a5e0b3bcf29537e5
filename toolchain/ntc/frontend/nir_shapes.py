"""Follows tensor shapes from the inputs, to give convolutions and poolings their windows. Then all is made flat."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.nir_file import CONVOLUTIONS, GEOMETRY, POOLINGS, NirFile, Node
from ntc.ir.arrays import Floats
from ntc.ops.window import Window

Axes = tuple[int, ...]
"""Leading batch or time axes may be among them. Empty for a vector."""


def flattened(file: NirFile) -> NirFile:
    nodes: dict[str, Node] = {}
    waiting = deque((node.name, _wholes(node, "shape", ())) for node in file.nodes.values() if node.type == "Input")
    while waiting:
        name, axes = waiting.popleft()
        if name not in nodes:
            try:
                nodes[name], axes = _shaped(file.nodes[name], axes)
            except NtcError as error:
                raise file.error(f"node {name!r}: {error}") from None
            waiting += [(target, axes) for source, target in sorted(file.edges) if source == name]
    return replace(file, nodes={name: nodes.get(name, node) for name, node in file.nodes.items()})


def _wholes(node: Node, field: str, default: Axes) -> Axes:
    values = node.fields.get(field, np.array(default)).ravel()
    if (values != np.rint(values)).any():
        raise NtcError(f"the {field} of {node.name!r} must be whole numbers; export the model again")
    return tuple(int(value) for value in values)


def _shaped(node: Node, axes: Axes) -> tuple[Node, Axes]:
    if node.type in CONVOLUTIONS:
        return _convolution(node, axes)
    if node.type in POOLINGS:
        if len(axes) < 2:
            raise NtcError(
                "it pools a vector; give the neurons before it parameters of the shape [channels, height, width]"
            )
        kernel = _wholes(node, "kernel_size", ())
        padding = node.padding or _wholes(node, "padding", (0,))
        window = Window.of((1, *axes)[-3:], kernel, _wholes(node, "stride", kernel), padding)
        return replace(node, window=window), (*axes[-3:-2], window.rows.outputs, window.columns.outputs)

    per_value = {name: values for name, values in node.fields.items() if name not in ("weight", *GEOMETRY)}
    if "weight" in node.fields or node.type == "Flatten":
        axes = ()
    elif len(axes) < 2 and node.type != "Input":
        axes = max((values.shape for values in per_value.values()), key=math.prod, default=axes)
    fields = {name: _spread(values, axes) for name, values in per_value.items()}
    return replace(node, fields=node.fields | fields), axes


def _spread(values: Floats, axes: Axes) -> Floats:
    """A parameter such as [channels, 1, 1] is repeated over the axes that it lacks."""
    rank = values.ndim
    while values.ndim and values.shape[0] == 1:
        values = values[0]
    # Axes before [channels, height, width] are batch or time, and so may be those that the parameter lacks.
    own = axes[-max(min(rank, 3), values.ndim, 1) :]
    pairs = zip(values.shape[::-1], own[::-1], strict=False)
    fits = 1 < values.ndim <= len(own) and all(size in (1, full) for size, full in pairs)
    return (np.broadcast_to(values, own) if fits else values).ravel()


def _convolution(node: Node, axes: Axes) -> tuple[Node, Axes]:
    weight, rank = node.fields["weight"], CONVOLUTIONS[node.type]
    if weight.ndim != rank + 2:
        raise NtcError(f"its weight has the shape {list(weight.shape)}, not {rank + 2} axes; export the model again")
    groups = _wholes(node, "groups", (1,))[0]
    arriving = axes[-rank:] if len(axes) >= rank + (weight.shape[1] * groups > 1) else ()
    extent = _wholes(node, "input_shape", arriving)[-rank:]
    if len(extent) != rank:
        raise NtcError("it has no input_shape, and reads a vector; export the model again with that shape")
    if len(axes) > rank and extent != arriving and math.prod(extent) == math.prod(arriving):
        raise NtcError(f"its input_shape is {list(extent)}, and it is fed {list(axes)}; export the model again")
    if groups < 1 or len(weight) % groups:
        raise NtcError(f"{groups} groups do not divide its {len(weight)} channels; export the model again")
    window = Window.of(
        (weight.shape[1] * groups, *extent),
        weight.shape[2:],
        _wholes(node, "stride", (1,)),
        node.padding or _wholes(node, "padding", (0,)),
        _wholes(node, "dilation", (1,)),
        groups,
    )
    bias = node.get("bias", 0).ravel()
    if len(bias) not in (1, len(weight)):
        raise NtcError(f"it has {len(weight)} channels and {len(bias)} biases; export the model again")
    fields = {"weight": weight.reshape(len(weight), -1), "bias": np.broadcast_to(bias, len(weight))}
    outputs = (window.rows.outputs, window.columns.outputs)[-rank:]
    return replace(node, fields=node.fields | fields, window=window), (len(weight), *outputs)

"""Builds the layers that net.yaml lists under `layers:`."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ntc import limits
from ntc.errors import NtcError, suggest
from ntc.frontend.data.layout import Shape
from ntc.frontend.identity import Part
from ntc.frontend.numpy_files import NumpyFile, checked_numbers, split_reference
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.arrays import Array, Floats
from ntc.ir.graph import Layer
from ntc.ir.learner import Learner
from ntc.ops.pool import Pool
from ntc.ops.spec import LayerSpec, Numbers, Place, StateBits, WeightBits, layer_specs, unquoted

INPUT = "input"


@dataclass
class ListBuilder:
    source: YamlSource
    weight_bits: WeightBits
    state_bits: StateBits = 32
    section: str = "layers"  # the key of the list in net.yaml
    previous: str = INPUT
    index: int = 0
    followed: bool = False
    values_read: int = 0
    sizes: dict[str, int] = field(default_factory=dict)  # of the layers so far, and of the input if it is known
    arrays: dict[Place, Array] = field(default_factory=dict)  # those of the current layer
    added: list[Layer] = field(default_factory=list)  # by the current layer, to step before it
    expectations: list[tuple[str, int, Place, str]] = field(default_factory=list)
    axes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # in which a window first reads each source

    def array(self, value: Numbers, *place: str | int) -> Floats:
        value = unquoted(value)
        try:
            values = self._from_file(value) if isinstance(value, str) else _inline(value, str(place[-1]))
        except NtcError as error:
            raise self.error(str(error), *place) from None
        self.values_read += values.size
        longest = limits.LAYER_SIZE if place[-1] == "weights" else limits.POOLED_SIZE
        if self.values_read > limits.WEIGHTS or max(values.shape, default=1) > longest:
            message = f"past the limits of {limits.WEIGHTS:,} weights, and {limits.LAYER_SIZE:,} neurons a layer"
            raise self.error(message, *place)
        self.arrays[place] = values
        return values.astype(np.float64)

    def file(self, name: str, *place: str | int) -> Path:
        path = self.source.path.parent / name
        if not path.is_file():
            raise self.error(f"there is no file {path} (paths are relative to {self.source.path.name})", *place)
        return path

    def expect_source(self, name: str, size: int, *place: str | int, remedy: str = "") -> None:
        self.expectations.append((name, size, (self.section, self.index, *place), remedy))

    def expect_axes(self, name: str, axes: tuple[int, ...], *place: str | int, remedy: str) -> None:
        self.axes.setdefault(name, axes)
        self.expect_source(name, math.prod(axes), *place, remedy=remedy)

    def size_of(self, name: str, *place: str | int) -> int:
        expected = {source: size for source, size, _, _ in self.expectations if source == INPUT}
        if name in (known := expected | self.sizes):
            return known[name]
        if name == INPUT:
            raise self.error("the size of the input is not known here; state it, as in `input: {size: 16}`", *place)
        raise self.error(f"no layer before this one is named {name!r}; {suggest(name, self.sizes or [INPUT])}", *place)

    def add(self, layer: Layer) -> None:
        self.added.append(layer)

    def error(self, message: str, *place: str | int) -> NtcError:
        return self.source.error(message, self.section, self.index, *place)

    def error_in_text(self, message: str, position: tuple[int, int], *place: str | int) -> NtcError:
        return self.source.error_in_text(message, position, self.section, self.index, *place)

    def _from_file(self, reference: str) -> Array:
        name, key = split_reference(reference)
        path = self.source.path.parent / name
        if not (path.suffix[1:].isalpha() or path.exists()):
            raise NtcError(f"{reference!r} is neither a number, such as 0.5, nor a .npy or .npz file")
        file = NumpyFile(path)
        if key is None and len(file.names) == 1:
            return file.read(file.names[0])
        if key is None or key not in file.names:
            raise NtcError(f"{reference} names no array; write FILE.npz:KEY, and {suggest(key or '', file.names)}")
        return file.read(key)


def _inline(value: object, key: str) -> Array:
    try:
        return checked_numbers(np.array(value), key)
    except ValueError:
        raise NtcError(f"{key}: its rows must all have one length") from None


@dataclass(frozen=True)
class Listed:
    shape: Shape
    layers: tuple[Layer, ...]
    output: str
    parts: list[Part]  # of the model's identity
    input_axes: tuple[int, ...]  # if a window reads the input


@dataclass(frozen=True)
class _Entry:
    kind: str
    layers: list[Layer]  # any that it added, then its own
    arrays: dict[str, Array]  # those that it states
    dt: float | None  # if it states one


def redrawn(source: YamlSource, spec: NetSpec, draw: int) -> NetSpec:
    if not (draw and spec.layers):
        return spec
    specs, entries = layer_specs(), []
    for index, entry in enumerate(spec.layers):
        kind = specs.get(str(entry.get("type", "")).lower())
        seed = getattr(source.validate(kind, entry, "layers", index), "seed", None) if kind else None
        entries.append(entry if seed is None else {**entry, "seed": (seed + draw) % 2**32})
    return spec.model_copy(update={"layers": entries})


def build_layers(source: YamlSource, spec: NetSpec, before: Shape | None = None, input_name: str = INPUT) -> Listed:
    """`before` is the shape of the NIR model that the layers follow, if there is one."""
    specs = layer_specs() if spec.layers else {}  # importing every operator takes a sixth of a warm compile
    builder = ListBuilder(source, spec.precision.weights, spec.precision.state)
    if before:
        builder.sizes, builder.previous = {input_name: before.inputs, **before.layers}, before.output
    elif spec.input.size:
        builder.sizes[INPUT] = spec.input.size
    entries = []
    for builder.index, entry in enumerate(spec.layers or []):
        builder.followed = entry is not (spec.layers or [])[-1]
        entries.append(_build_entry(builder, specs, entry, input_name))
        if len(builder.sizes.keys() - {input_name}) > limits.LAYERS:
            raise builder.error(f"the model has too many layers; the limit is {limits.LAYERS}")
    layers = tuple(layer for entry in entries for layer in entry.layers)

    sizes = _checked_sizes(builder, input_name)
    output = spec.output or builder.previous
    inputs = sizes.pop(input_name)
    if output not in sizes:
        raise source.error(f"no layer is named {output!r}; {suggest(output, sizes)}", "output")

    _check_widths(source, entries, inputs, output)
    plain = frozenset(layer.name for layer in layers if "v" not in layer.initial(1))
    recorded = before or Shape(inputs, sizes, output, sizes[output])
    classes = _classes(source, [entry.layers[-1] for entry in entries])
    shape = replace(recorded, classes=classes, without_membrane=recorded.without_membrane | plain)
    shape = replace(shape, outputs=sizes[output], dt=tuple(entry.dt for entry in entries if entry.dt))
    return Listed(shape, layers, output, _parts(entries, input_name), builder.axes.get(input_name, ()))


def _build_entry(
    builder: ListBuilder, specs: dict[str, type[LayerSpec]], entry: dict[str, Any], input_name: str
) -> _Entry:
    kind = str(entry.get("type", "")).lower()
    if kind not in specs:
        fault = f"unknown layer type {entry['type']!r}" if "type" in entry else "the layer has no `type`"
        raise builder.error(f"{fault}; {suggest(kind, specs)}", "type")
    spec = builder.source.validate(specs[kind], entry, "layers", builder.index)
    builder.arrays, builder.added = {}, []
    builder.add(spec.build(builder))
    for layer in builder.added:
        if layer.name in (input_name, *builder.sizes):
            raise builder.error(f"the name {layer.name!r} is taken; choose another", "name")
        builder.previous, builder.sizes[layer.name] = layer.name, layer.size
    # A value that is the default counts as absent, so a later release may add keys.
    stated = spec.model_dump(exclude_defaults=True)
    arrays = {".".join(map(str, at)): values for at, values in builder.arrays.items() if at[0] in stated}
    return _Entry(kind, builder.added, arrays, stated.get("dt"))


def _check_widths(source: YamlSource, entries: list[_Entry], inputs: int, output: str) -> None:
    if inputs > limits.LAYER_SIZE:
        raise source.error(f"the layers read {inputs:,} inputs; the limit is {limits.LAYER_SIZE:,}", "layers")
    others = (layer for entry in entries for layer in entry.layers if not isinstance(layer, Pool))
    listed = {output, *(name for layer in others for name in layer.sources)}
    for index, entry in enumerate(entries):
        for layer in (layer for layer in entry.layers if layer.size > limits.LAYER_SIZE and layer.name in listed):
            raise source.error(f"layer {layer.name!r} is {layer.size:,} wide; {limits.OF_WIDTH}", "layers", index)


def _parts(entries: list[_Entry], input_name: str) -> list[Part]:
    """An entry is known by its position, so that it can be renamed."""
    marks = {layer.name: f"#{index}" for index, entry in enumerate(entries) for layer in entry.layers}
    marks[input_name] = INPUT
    parts: list[Part] = []
    for entry in entries:
        last = entry.layers[-1]
        sources = [marks.get(name, name) for layer in entry.layers for name in layer.sources]
        if entry.kind == "alif":  # checkpoint format 1 lists it among its own sources
            sources.append(marks[last.name])
        values = last.identity if isinstance(last, Learner) else entry.arrays
        parts.append((" ".join([entry.kind, str(last.size), *sources]), values))
    return parts


def _checked_sizes(builder: ListBuilder, input_name: str) -> dict[str, int]:
    source, sizes = builder.source, dict(builder.sizes)
    for name, size, place, remedy in builder.expectations:
        if name != input_name and name not in sizes:
            known = dict.fromkeys([input_name, *sizes])
            raise source.error(f"no layer is named {name!r}; {suggest(name, known)}", *place[:-1], "from")
        if sizes.setdefault(name, size) != size:
            if remedy:
                raise source.error(f"this layer takes {size} values and {name!r} gives {sizes[name]}; {remedy}", *place)
            message = f"these weights take {size} values and {name!r} gives {sizes[name]}"
            raise source.error(f"{message}; their shape must be [neurons, {sizes[name]}]", *place)
    if input_name not in sizes:
        raise source.error(f"no layer reads the input; give one `from: {INPUT}`", "layers")
    return sizes


def _classes(source: YamlSource, layers: list[Layer]) -> int:
    classes = 0
    for index, layer in enumerate(layers):
        if isinstance(layer, Learner) and layer.classes:
            if classes not in (0, layer.classes):
                message = f"one label teaches every layer, so this one needs {classes} classes, like the one before it"
                raise source.error(message, "layers", index)
            classes = layer.classes
    return classes

"""Builds the layers that net.yaml lists under `layers:`."""

from dataclasses import dataclass, field

import numpy as np

from ntc import limits
from ntc.errors import NtcError, suggest
from ntc.frontend.numpy_files import NumpyFile, checked_numbers
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.arrays import Array, Floats
from ntc.ir.graph import Layer
from ntc.ops.spec import Numbers, Place, WeightBits, layer_specs

INPUT = "input"


@dataclass
class _Builder:
    source: YamlSource
    weight_bits: WeightBits
    previous: str = INPUT
    index: int = 0
    values_read: int = 0
    expectations: list[tuple[str, int, Place]] = field(default_factory=list)

    def array(self, value: Numbers, *place: str | int) -> Floats:
        try:
            values = self._from_file(value) if isinstance(value, str) else _inline(value, str(place[-1]))
        except NtcError as error:
            raise self.error(str(error), *place) from None
        self.values_read += values.size
        if self.values_read > limits.WEIGHTS or max(values.shape, default=1) > limits.LAYER_SIZE:
            message = f"past the limits of {limits.WEIGHTS:,} weights, and {limits.LAYER_SIZE:,} neurons a layer"
            raise self.error(message, *place)
        return values.astype(np.float64)

    def expect_source(self, name: str, size: int, *place: str | int) -> None:
        self.expectations.append((name, size, ("layers", self.index, *place)))

    def error(self, message: str, *place: str | int) -> NtcError:
        return self.source.error(message, "layers", self.index, *place)

    def _from_file(self, reference: str) -> Array:
        stem, keyed, key = reference.partition(".npz:")
        file = NumpyFile(self.source.path.parent / (f"{stem}.npz" if keyed else reference))
        if not keyed and len(file.names) == 1:
            return file.read(file.names[0])
        if key not in file.names:
            raise NtcError(f"{reference} names no array; write FILE.npz:KEY, and {suggest(key, file.names)}")
        return file.read(key)


def _inline(value: object, key: str) -> Array:
    try:
        return checked_numbers(np.array(value), key)
    except ValueError:
        raise NtcError(f"{key}: its rows must all have one length") from None


def build_layers(source: YamlSource, spec: NetSpec) -> tuple[int, list[Layer], str]:
    """The size of the input, the layers, and the name of the output."""
    specs, builder = layer_specs(), _Builder(source, spec.precision.weights)
    layers: dict[str, Layer] = {}
    for builder.index, entry in enumerate(spec.layers or []):
        kind = str(entry.get("type", "")).lower()
        if kind not in specs:
            fault = f"unknown layer type {entry['type']!r}" if "type" in entry else "the layer has no `type`"
            raise builder.error(f"{fault}; {suggest(kind, specs)}", "type")
        layer_spec = source.validate(specs[kind], entry, "layers", builder.index)
        if layer_spec.name in (INPUT, *layers):
            raise builder.error(f"the name {layer_spec.name!r} is taken; choose another", "name")
        layers[layer_spec.name] = layer_spec.build(builder)
        builder.previous = layer_spec.name

    sizes = {name: layer.size for name, layer in layers.items()}
    if spec.input.size:
        sizes[INPUT] = spec.input.size
    for name, size, place in builder.expectations:
        if name != INPUT and name not in sizes:
            raise source.error(f"no layer is named {name!r}; {suggest(name, [INPUT, *layers])}", *place[:-1], "from")
        if sizes.setdefault(name, size) != size:
            message = f"these weights take {size} values and {name!r} gives {sizes[name]}"
            raise source.error(f"{message}; their shape must be [neurons, {sizes[name]}]", *place)
    if INPUT not in sizes:
        raise source.error(f"no layer reads the input; give one `from: {INPUT}`", "layers")
    output = spec.output or builder.previous
    if output not in layers:
        raise source.error(f"no layer is named {output!r}; {suggest(output, layers)}", "output")
    return sizes[INPUT], list(layers.values()), output

"""Builds the operators that net.yaml lists under `encoder:`. They stand between the raw input and the network."""

import math

from ntc.errors import suggest
from ntc.frontend.identity import Part
from ntc.frontend.layer_list import ListBuilder
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.graph import Layer
from ntc.ops.encoders.base import EncoderSpec
from ntc.ops.encoders.delta import DeltaSpec
from ntc.ops.encoders.normalise import NormaliseSpec
from ntc.ops.encoders.rate import RateSpec

SPECS: dict[str, type[EncoderSpec]] = {spec.kind: spec for spec in (NormaliseSpec, DeltaSpec, RateSpec)}


class Encoders:
    def __init__(self, source: YamlSource, spec: NetSpec) -> None:
        self._builder = ListBuilder(source, spec.precision.weights, section="encoder")
        self._specs = []
        for index, entry in enumerate(spec.encoder):
            kind = str(entry.get("type", "")).lower().replace("normalize", "normalise")
            if kind not in SPECS:
                raise source.error(f"unknown encoder type {kind!r}; {suggest(kind, SPECS)}", "encoder", index, "type")
            self._specs.append(source.validate(SPECS[kind], entry, "encoder", index))
        self.outputs_per_input = math.prod(each.outputs_per_input for each in self._specs)

    def raw_size(self, encoded: int) -> int:
        if encoded % self.outputs_per_input:
            message = f"it makes {self.outputs_per_input} values of each, and the model takes {encoded}; change `emit`"
            raise self._builder.source.error(message, "encoder")
        return encoded // self.outputs_per_input

    def build(self, input_name: str, size: int, taken: set[str]) -> tuple[str, list[Layer], list[Part]]:
        """The raw input's name, the layers, and their parts of the identity. The last layer is the network's input."""
        names: list[str] = []
        for wish in ["raw", *(each.kind for each in self._specs)][:-1]:
            while wish in {input_name, *taken, *names}:
                wish += "_"
            names.append(wish)
        names.append(input_name)
        layers: list[Layer] = []
        parts: list[Part] = []
        for index, each in enumerate(self._specs):
            self._builder.index, self._builder.arrays = index, {}
            source, name = names[index : index + 2]
            layers.append(each.build(self._builder, name, source, layers[-1].size if layers else size))
            # A default counts as absent, so a later release may add keys. Another seed gives the same statistics.
            stated = each.model_dump(exclude_defaults=True, exclude={"type", "seed"})
            arrays = {str(at[0]): values for at, values in self._builder.arrays.items() if at[0] in stated}
            rules = [f"{key}={value}" for key, value in sorted(stated.items()) if key not in arrays]
            parts.append((" ".join(["encoder", each.kind, *rules]), arrays))
        return names[0], layers, parts

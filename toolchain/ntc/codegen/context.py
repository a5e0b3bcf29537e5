"""Everything that the templates know."""

import importlib.metadata
import math
from collections.abc import Mapping
from dataclasses import dataclass

from ntc.codegen.inputs import input_array
from ntc.codegen.names import layer_identifiers, model_prefix
from ntc.ir.c_layer import Buffer, Constant, Kernel
from ntc.ir.formats import Format
from ntc.ir.program import FLAG_MEANINGS, IntLayer, Program
from ntc.targets import Target


@dataclass(frozen=True, eq=False)
class LayerContext:
    name: str
    id: str
    position: int
    size: int
    summary: str
    format: Format
    event_type: str
    controls: tuple[str, ...]
    template: str
    op: object
    constants: Mapping[str, Constant]
    variables: Mapping[str, Buffer]
    scratch: Mapping[str, Buffer]
    kernels: tuple[Kernel, ...]

    @property
    def flash_bytes(self) -> int:
        return sum(constant.values.nbytes for constant in self.constants.values())

    @property
    def ram_bytes(self) -> int:
        """Its struct in the state, before padding. Scratch is shared between layers and not counted."""
        events = (self.size + 1) * (self.format.value_bits // 4 or 2)
        variables = sum(buffer.dtype.itemsize * buffer.length for buffer in self.variables.values())
        return 4 * (2 + len(self.controls)) + variables + events

    def constant(self, name: str, owner: str = "p->") -> str:
        """A constant's value for neuron `j`, whether the neurons share it or not."""
        return f"{owner}{name}[j]" if self.constants[name].values.ndim else f"{owner}{name}"


@dataclass(frozen=True, eq=False)
class Context:
    program: Program
    target: Target
    prefix: str
    layers: tuple[LayerContext, ...]

    @staticmethod
    def of(program: Program, target: Target) -> "Context":
        prefix = model_prefix(program.name)
        identifiers = layer_identifiers(layer.name for layer in program.layers)
        layers = tuple(
            _layer_context(layer, position, identifiers[layer.name], prefix)
            for position, layer in enumerate(program.layers)
        )
        return Context(program, target, prefix, layers)

    def params_symbol(self, layer: LayerContext) -> str:
        return f"{self.prefix}_{layer.id}_params"

    def variables(self) -> dict[str, object]:
        named = {layer.name: layer for layer in self.layers}
        output = named[self.program.output]
        input_dtype, input_length = input_array(self.program.input)
        return {
            "version": importlib.metadata.version("ntc"),
            "target": self.target.name,
            "dsp": self.target.dsp,
            "program": self.program,
            "name": self.prefix,
            "NAME": self.prefix.upper(),
            "flags": FLAG_MEANINGS,
            "layers": self.layers,
            "layer_named": named,
            "input": self.layers[0],
            "input_dtype": input_dtype,
            "input_length": input_length,
            "output": output,
            "output_exponent": round(math.log2(output.format.step)),
            "event_value_bits": sorted({layer.format.value_bits for layer in self.layers} - {0}),
            "kernels": list(dict.fromkeys(kernel for layer in self.layers for kernel in layer.kernels)),
        }


def _layer_context(layer: IntLayer, position: int, identifier: str, prefix: str) -> LayerContext:
    c = layer.in_c()
    bits = layer.format.value_bits
    return LayerContext(
        name=layer.name,
        id=identifier,
        position=position,
        size=layer.size,
        summary=str(layer),
        format=layer.format,
        event_type=f"{prefix}_event{bits}_t" if bits else "uint16_t",
        controls=layer.controls,
        template=c.template,
        op=c.context,
        # Small constants first, within reach of a load's immediate offset.
        constants=dict(sorted(c.constants.items(), key=lambda item: item[1].values.size)),
        variables=c.variables,
        scratch=c.scratch,
        kernels=c.kernels,
    )

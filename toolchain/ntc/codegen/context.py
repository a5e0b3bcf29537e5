"""Everything that the templates know."""

import importlib.metadata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ntc.backend import layout
from ntc.backend.images.emit import emit_images
from ntc.backend.placement import Placement, place
from ntc.backend.selection import select
from ntc.backend.tuning import Memory, Optimize, Tuning
from ntc.checkpoints.format import STATUS_MEANINGS, Layout
from ntc.codegen.checkpoints import CheckpointContext
from ntc.codegen.inputs import input_array, input_runs
from ntc.codegen.names import layer_identifiers, model_prefix
from ntc.ir.c_layer import Buffer, CLayer, Constant, Kernel, Offset, Records, TemplateContext, shared
from ntc.ir.formats import Format
from ntc.ir.learned import CLIPPED, NO_LABEL
from ntc.ir.program import FLAG_MEANINGS, IntLayer, Program
from ntc.ir.softmax import TERMS, IntSoftmax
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
    op: TemplateContext | None
    constants: Mapping[str, Constant]
    variables: Mapping[str, Buffer]
    scratch: Mapping[str, Buffer]
    kernels: tuple[Kernel, ...]
    records: Records | None
    caches: Mapping[str, Buffer]
    kept: Mapping[str, Buffer]
    layout: layout.Layout
    offsets: tuple[Offset, ...]
    lengths: Mapping[str, int]  # of all variables, packed or not
    learned: tuple[str, ...]
    classes: int
    reads_input: bool  # it takes the caller's input array, and NAME_step does not call the input layer
    lists_events: bool  # if not, its output is one of the caller's arrays, or only a map
    is_image: bool  # its output is a map

    @property
    def ordinal(self) -> int:
        """Its position, counted from 1."""
        return self.position + 1

    @property
    def flash_bytes(self) -> int:
        return self.layout.params.size

    @property
    def ram_bytes(self) -> int:
        """Scratch is shared between layers, and not counted."""
        return self.layout.state.size

    def elements_to_start(self, variable: str) -> int:
        """An array may be shorter than its variable, if it packs it, or longer, if it is padded."""
        length = self.lengths[variable]
        return min(length, self.variables[variable].length) if variable in self.variables else length

    def constant(self, name: str, owner: str = "p->") -> str:
        """A constant's value for neuron `j`, whether the neurons share it or not."""
        constant = self.constants[name]
        index = f"[j / {constant.run}]" if constant.run > 1 else "[j]"
        return f"{owner}{name}{index if constant.values.ndim else ''}"


@dataclass(frozen=True, eq=False)
class Context:
    program: Program
    target: Target
    prefix: str
    layers: tuple[LayerContext, ...]
    tuning: Tuning

    @staticmethod
    def of(
        program: Program, target: Target, *, optimize: Optimize = "speed", memory: Memory | None = None
    ) -> "Context":
        tuning = Tuning(target.instructions, optimize, memory or Memory())
        prefix = model_prefix(program.name)
        identifiers = layer_identifiers(layer.name for layer in program.layers)
        images = emit_images(program, tuning)
        in_c = {layer.name: images.get(layer.name) or select(layer, tuning) for layer in program.layers}
        unlisted = _without_events(program, in_c)
        layers = tuple(
            _layer_context(program, layer, in_c[layer.name], identifiers[layer.name], prefix, unlisted)
            for layer in program.layers
        )
        return Context(program, target, prefix, layers, tuning)

    def params_symbol(self, layer: LayerContext) -> str:
        return f"{self.prefix}_{layer.id}_params"

    @cached_property
    def checkpoint(self) -> CheckpointContext | None:
        return CheckpointContext(Layout.of(self.program)) if self.program.learners else None

    @property
    def parameters(self) -> dict[str, Mapping[str, Constant]]:
        """Each struct of constants, by its symbol."""
        structs = {self.params_symbol(layer): layer.constants for layer in self.layers if layer.constants}
        return structs | ({f"{self.prefix}_checkpoint_params": self.checkpoint.constants} if self.checkpoint else {})

    @cached_property
    def placement(self) -> Placement:
        structs = {self.params_symbol(layer): layer.flash_bytes for layer in self.layers if layer.constants}
        state = sum(layer.ram_bytes for layer in self.layers) + max(layer.layout.scratch.size for layer in self.layers)
        dtype, length = input_array(self.program.input)
        return place(self.tuning, structs, state + dtype.itemsize * length + 4 * self.program[self.program.output].size)

    def variables(self) -> dict[str, object]:
        named = {layer.name: layer for layer in self.layers}
        output = named[self.program.output]
        input_dtype, input_length = input_array(self.program.input)
        return {
            "version": importlib.metadata.version("ntc"),
            "target": self.target.name,
            "tuning": self.tuning,
            "placement": self.placement,
            "dsp": self.tuning.dsp,
            "program": self.program,
            "name": self.prefix,
            "NAME": self.prefix.upper(),
            "flags": FLAG_MEANINGS,
            "layers": self.layers,
            "parameters": self.parameters,
            "params_structs": {symbol: layout.params_struct(each) for symbol, each in self.parameters.items()},
            "checkpoint": self.checkpoint,
            "statuses": STATUS_MEANINGS,
            "no_label": NO_LABEL,
            "clipping_layers": [layer for layer in self.layers if CLIPPED in layer.lengths],
            "layer_named": named,
            "input": self.layers[0],
            "listed_on_demand": self.layers[0].lists_events and any(layer.reads_input for layer in self.layers),
            "input_dtype": input_dtype,
            "input_runs": input_runs(self.program.input),
            "input_length": input_length,
            "output": output,
            "output_exponent": output.format.exponent,
            "softmax": output.format.shared_step and IntSoftmax.of(output.format.shared_step),
            "softmax_terms": TERMS,
            "event_value_bits": sorted({layer.format.value_bits for layer in self.layers if layer.lists_events} - {0}),
            "kernels": (kernels := shared([kernel for layer in self.layers for kernel in layer.kernels])),
            "kernel_helpers": sorted({helper for kernel in kernels for helper in kernel.helpers}),
        }


def _array_source(c: CLayer) -> str | None:
    return c.reads_array or c.elementwise


def _without_events(program: Program, in_c: Mapping[str, CLayer]) -> set[str]:
    """The input if one layer alone reads it, as an array, and an output that no layer reads and that needs no list."""
    unlisted, source, output = set(), program.input, program.output
    readers = program.readers.get(source.name, ())
    if len(readers) == 1 and _array_source(in_c[readers[0]]) == source.name and source.format.kind != "binary":
        unlisted.add(source.name)
    if (in_c[output].elementwise or in_c[output].writes_output) and program.readers.get(output) == ():
        unlisted.add(output)
    return unlisted


def _layer_context(
    program: Program, layer: IntLayer, c: CLayer, identifier: str, prefix: str, unlisted: set[str]
) -> LayerContext:
    bits, image = layer.format.value_bits, program.images.get(layer.name)
    listed = image.listed if image else layer.name not in unlisted
    buffers = {**c.caches, **c.variables, **({c.records.name: c.records.buffer} if c.records else {}), **c.kept}
    steps = listed or (layer is not program.input and not image)
    return LayerContext(
        name=layer.name,
        id=identifier,
        position=program.layers.index(layer),
        size=layer.size,
        summary=str(layer),
        format=layer.format,
        event_type=f"{prefix}_event{bits}_t" if bits else "uint16_t",
        controls=layer.controls,
        template=c.template,
        op=c.context,
        constants=c.constants,
        variables=c.variables,
        scratch=c.scratch,
        kernels=c.kernels,
        records=c.records,
        caches=c.caches,
        kept=c.kept,
        layout=layout.Layout.of(layer, buffers, c.constants, c.scratch, lists_events=listed, steps=steps),
        offsets=c.offsets,
        lengths={} if image and image.forgets else layer.variables,
        learned=tuple(layer.learned),
        classes=layer.classes,
        reads_input=c.lists_input or (_array_source(c) == program.input.name and program.input.name in unlisted),
        lists_events=listed,
        is_image=image is not None,
    )

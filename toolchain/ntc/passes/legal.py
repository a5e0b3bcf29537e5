"""What every `Graph` and `Program` must satisfy. A breach is a fault of a step or of an operator."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import FLAGS, OUT
from ntc.ir.formats import Format
from ntc.ir.graph import Graph, Layer
from ntc.ir.learner import Learner
from ntc.ir.program import IntLayer, Program

INT32 = range(-(2**31), 2**31)


def check_graph(graph: Graph, after: str) -> None:
    _refuse(_graph_faults(graph), after)


def check_program(program: Program, graph: Graph, after: str) -> None:
    """`graph` is the one that it came from."""
    _refuse(_program_faults(program, graph), after)


def _refuse(faults: Iterator[str], after: str) -> None:
    if fault := next(faults, None):
        raise NtcError(f"after {after}, {fault}. This is a fault in ntc or in an operator; see docs/operators.md")


def _graph_faults(graph: Graph) -> Iterator[str]:
    names = Counter(layer.name for layer in graph.layers)
    yield from (f"{count} layers are named {name!r}" for name, count in names.items() if count > 1)
    if graph.output not in names:
        yield f"the output, {graph.output!r}, is no layer"
    if graph.layers[0].sources:
        yield f"the first layer, {graph.layers[0].name!r}, is no input"
    for layer in graph.layers:
        yield from (
            f"layer {layer.name!r} reads {name!r}, which is no layer" for name in layer.sources if name not in names
        )
        yield from (f"layer {layer.name!r} {fault}" for fault in _layer_faults(layer))


def _layer_faults(layer: Layer) -> Iterator[str]:
    if not 1 <= layer.size <= limits.POOLED_SIZE:
        yield f"has {layer.size:,} values; the least is 1, and {limits.OF_WIDTH}"
    state = layer.initial(1)
    if OUT not in state or state[OUT].shape != (1, layer.size):
        yield f"does not start with an output of its size, {layer.size}"
    if isinstance(layer, Learner):
        yield from (f"has no {name!r} in its state" for name in (*layer.learned, *layer.controls) if name not in state)


def _program_faults(program: Program, graph: Graph) -> Iterator[str]:
    if [(layer.name, layer.size) for layer in program.layers] != [(layer.name, layer.size) for layer in graph.layers]:
        yield "the integer layers differ from the float ones in name, size or order"
    for layer, in_float in zip(program.layers, graph.layers, strict=True):
        # The caller scales the input, so its step is free.
        faults = *_format_faults(layer.format, any_step=layer is program.input), *_state_faults(layer)
        yield from (f"layer {layer.name!r} {fault}" for fault in (*faults, *_learning_faults(layer, in_float)))


def _format_faults(output: Format, any_step: bool) -> Iterator[str]:
    if not output.low <= 0 <= output.high:
        yield f"emits {output.low}..{output.high}, which does not hold the 0 that an absent event stands for"
    if output.low not in INT32[2:] or output.high not in INT32[:-1]:
        yield f"emits {output.low}..{output.high}, which leaves no code to spare in 32 bits"
    if output.kind == "binary" and (output.low, output.high) != (0, 1):
        yield f"emits spikes of {output.low}..{output.high}, and a binary event holds no value"
    for value in output.each or (output,):
        if not any_step and (value.step <= 0 or value.step != Fraction(2) ** value.exponent):
            yield f"emits steps of {value.step}, which is no power of two"


def _state_faults(layer: IntLayer) -> Iterator[str]:
    names = Counter([FLAGS, OUT, *layer.controls, *layer.variables])
    yield from (f"has {count} parts of its state named {name!r}" for name, count in names.items() if count > 1)
    state = layer.initial(1)
    for name, length in {FLAGS: 1, OUT: layer.size, **dict.fromkeys(layer.controls, 1), **layer.variables}.items():
        if name not in state or state[name].shape != (1, length) or state[name].dtype.kind != "i":
            yield f"does not start with {length} integers in {name!r}"
        elif length and not (int(state[name].min()) in INT32 and int(state[name].max()) in INT32):
            yield f"starts with more than 32 bits in {name!r}"
    for name, codes in layer.learned.items():
        if name not in layer.variables:
            yield f"learns {name!r}, which is not among its variables"
        elif ((state[name] < codes.low) | (state[name] > codes.high)).any():
            yield f"starts with {name!r} outside {codes.low}..{codes.high}, so its first checkpoint would not load"


def _learning_faults(layer: IntLayer, in_float: Layer) -> Iterator[str]:
    learner = in_float if isinstance(in_float, Learner) else None
    if bool(layer.learned) != bool(learner):
        yield "learns in only one of its two models"
    if layer.classes != (learner.classes if learner else 0):
        yield "takes other labels in integers than in float"

"""What the page says of each layer. It knows operators only through their interface."""

from dataclasses import dataclass

from ntc.codegen.context import Context, LayerContext
from ntc.ir.arrays import OUT
from ntc.ir.graph import Graph, Layer
from ntc.ir.program import IntLayer
from ntc.ir.protocols import is_refitted
from ntc.reporting.survey import Survey

Span = tuple[float, float]


@dataclass(frozen=True)
class Variable:
    name: str
    length: int
    limits: Span | None  # of its codes; other variables than outputs and learned ones have theirs in the layer's text
    step: float | None
    codes_seen: Span | None
    float_seen: Span | None


@dataclass(frozen=True, eq=False)
class LayerRow:
    in_float: Layer
    in_integers: IntLayer
    in_c: LayerContext
    variables: list[Variable]

    @property
    def name(self) -> str:
        return self.in_float.name

    @property
    def descriptions(self) -> dict[str, str]:
        sides = {"float": self.in_float, "integer": self.in_integers}
        return {side: str(layer).removeprefix(f"{self.name}: ") for side, layer in sides.items()}


def layer_rows(graph: Graph, context: Context, seen: Survey) -> list[LayerRow]:
    return [
        LayerRow(in_float, layer, in_c, _variables(layer, seen))
        for in_float, layer, in_c in zip(graph.layers, context.program.layers, context.layers, strict=True)
    ]


def _variables(layer: IntLayer, seen: Survey) -> list[Variable]:
    output = layer.format
    step_of_all, *other_steps = {float(value.step) for value in output.each or (output,)}
    formats: dict[str, tuple[Span, float | None]] = {
        OUT: ((output.low, output.high), None if other_steps else step_of_all),
        **{name: ((held.low, held.high), float(held.step)) for name, held in layer.learned.items()},
    }
    rows = []
    for name, length in {OUT: layer.size, **layer.variables}.items():
        (limits, step), key = formats.get(name, (None, None)), (layer.name, name)
        in_float = None if is_refitted(layer) and name != OUT else seen.float_extremes.get(key)
        rows.append(
            Variable("output" if name == OUT else name, length, limits, step, seen.code_extremes.get(key), in_float)
        )
    return rows

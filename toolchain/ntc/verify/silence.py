"""Finds a layer that is active in float and never in integers."""

from ntc.data import Data
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import silenced
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.ir.program import Program


def check_not_silenced(graph: Graph, program: Program, data: Data) -> None:
    names = [layer.name for layer in graph.layers]
    silent = _never_active(IntEngine(program), names, data.inputs)
    if silent:
        silent_anyway = _never_active(FloatEngine(graph), silent, data.inputs)
        for name in (name for name in silent if name not in silent_anyway):
            raise silenced(name, f"on {data.path} it is active in float, and never in integers")


def _never_active(engine: Engine, names: list[str], inputs: Array) -> list[str]:
    for _ in engine.steps(inputs):
        state = engine.state()
        names = [name for name in names if not state[name][OUT].any()]
        if not names:
            break
    return names

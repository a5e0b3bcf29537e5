"""Refuses a program whose signals do not survive quantisation on real inputs, which no range analysis can see."""

import numpy as np

from ntc.data import Data
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import NtcError, silenced
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ops.cells.integer import IntCells
from ntc.verify.probes import stress_inputs

INPUT_ERROR_MAX = 0.02  # of the input's effect on a layer; 16 bits ordinarily cost 1e-4
FRAMES = 1024
PROBE_VALUES = 2**23
PEAK_CODES_MIN = {32: 2**13, 16: 2**7}  # that a membrane which is read must reach, by the width of its state
PROBE_STEPS = 32


def check_signals_survive(graph: Graph, program: Program, data: Data | None) -> None:
    inputs = stress_inputs(graph, PROBE_STEPS) if data is None else data.inputs
    cells = (layer for layer in program.layers if isinstance(layer, IntCells))
    membranes = {layer.name: PEAK_CODES_MIN[layer.state_bits] for layer in cells if layer.format.kind == "analog"}
    if data is not None:
        # A layer that is taught may well be silent until then.
        levels = {layer.name: 0 for layer in program.layers if not layer.classes}
        if silent := _never_reaching(IntEngine(program), levels, inputs):
            for name in _reaching(FloatEngine(graph), dict.fromkeys(silent, 0), inputs):
                raise silenced(name, f"on {data.path} it is active in float, and never in integers")
        _check_input_step(graph, program, data)

    # A membrane that stays near 0 in float too, as on inputs of all zeros, has nothing to lose.
    if coarse := _never_reaching(IntEngine(program), membranes, inputs):
        for name in _reaching(FloatEngine(graph), dict.fromkeys(coarse, 0), inputs):
            raise NtcError(
                f"layer {name!r}: its membrane uses under {membranes[name]:,} of its state steps, as its range is "
                "far wider than its values; state a narrower `span` for it and for any membrane that feeds it"
            )


def _never_reaching(engine: Engine, levels: dict[str, int], inputs: Array) -> list[str]:
    """The layers whose output never passes their level."""
    names = list(levels)
    for _ in engine.steps(inputs):
        state = engine.state()
        names = [name for name in names if abs(state[name][OUT]).max() <= levels[name]]
        if not names:
            break
    return names


def _reaching(engine: Engine, levels: dict[str, int], inputs: Array) -> list[str]:
    below = _never_reaching(engine, levels, inputs)
    return [name for name in levels if name not in below]


def _check_input_step(graph: Graph, program: Program, data: Data) -> None:
    """All inputs share one step, which can be too coarse for small ones that have large weights."""
    source, step = program.input, float(program.input.format.step)
    if source.format.kind != "analog" or source.format.each:
        return
    frames = data.inputs.reshape(-1, source.size)
    frames = frames[np.random.default_rng(0).integers(len(frames), size=FRAMES)].astype(np.float64)
    for layer in (layer for layer in graph.layers if source.name in layer.sources):
        # A learner's state can be far larger than its output.
        count = min(FRAMES, max(PROBE_VALUES // sum(values.size for values in layer.initial(1).values()), 1))
        silence = {name: np.zeros((count, graph[name].size)) for name in layer.sources}
        exact, rounded, idle = (
            np.hstack(list(layer.step(layer.initial(count), {**silence, source.name: values[:count]}).values()))
            for values in (frames, np.rint(frames / step) * step, 0 * frames)
        )
        if abs(rounded - exact).sum() > INPUT_ERROR_MAX * abs(exact - idle).sum():
            peaks = abs(frames).max(axis=0)
            smallest = int(np.where(peaks > 0, peaks, np.inf).argmin())
            raise NtcError(
                f"{data.path}: input steps of {step:.3g} are too coarse for layer {layer.name!r}: input {smallest} "
                f"reaches only {peaks[smallest]:.3g}. Narrow the input's `range`, bring the inputs to one scale, "
                "or use `precision: {weights: 32}`, which has 24-bit inputs"
            )

"""The float and the integer run of one sample, around the place where they part."""

import itertools
from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import Model
from ntc.ir.arrays import OUT, Array, Floats
from ntc.reporting.charts import SIDES, WIDTH, Axis, Chart, line_chart
from ntc.reporting.survey import whole_layers
from ntc.verify.agreement import Play
from ntc.verify.difference import Difference

STEPS, NEURONS, LAYERS = 80, 48, 5  # shown at most, which bounds the page's size
SHADES = 5
CROSSES = 150
ROW_HEIGHT, LEAST_HEIGHT, MOST_HEIGHT = 9, 36, 168


@dataclass(frozen=True)
class Raster:
    layer: str
    size: int
    whole: bool  # whether its values are whole numbers, as spikes are
    steps: range
    neurons: range
    low: float  # drawn white
    high: float  # drawn black
    shades: dict[str, list[tuple[float, str]]]  # for each side: an opacity and a path, in cells
    differing: int  # cells, of whole numbers
    crosses: dict[str, list[tuple[float, float]]]  # where each side has less than the other
    mark: tuple[float, float] | None
    x_ticks: list[tuple[float, str]]
    height: int
    width: int = WIDTH


@dataclass(frozen=True)
class Rasters:
    layers: list[Raster]
    trace: Chart | None  # of the marked value, unless it is a spike


def rasters(model: Model, data: Data, play: Play, in_order: bool, mark: Difference) -> Rasters:
    graph, program, whole = model.graph, model.program, whole_layers(model)
    steps = _around(mark.step, STEPS, data.inputs.shape[1])
    by_interest = sorted(
        graph.layers, key=lambda layer: (layer.name not in (mark.layer, graph.output), not layer.spiking)
    )
    shown = [layer for layer in graph.layers if layer in by_interest[:LAYERS]]
    runs = {layer.name: np.zeros((2, len(steps), layer.size)) for layer in shown}

    replayed = data[0 if in_order else mark.sample : mark.sample + 1]
    in_float, in_int = FloatEngine(graph, program), IntEngine(program)
    before = (len(replayed) - 1) * data.inputs.shape[1]
    both = zip(play(in_float, replayed), play(in_int, replayed), strict=True)
    for row, _ in enumerate(itertools.islice(both, before + steps.start, before + steps.stop)):
        floats, codes = in_float.state(), in_int.state()
        for name, run in runs.items():
            run[:, row] = floats[name][OUT][0], program[name].format.decode(codes[name][OUT][0])

    marked = mark if mark.expected != mark.got else None
    trace = None
    if marked and mark.layer not in whole:
        series = dict(zip(SIDES, runs[mark.layer][:, :, mark.neuron], strict=True))
        trace = line_chart(f"{mark.layer}, output {mark.neuron}", "step", np.array(steps), series, mark.step)
    return Rasters([_raster(name, name in whole, run, steps, marked) for name, run in runs.items()], trace)


def _around(centre: int, count: int, length: int) -> range:
    start = max(min(centre - count // 2, length - count), 0)
    return range(start, min(start + count, length))


def _raster(name: str, whole: bool, run: Floats, steps: range, mark: Difference | None) -> Raster:
    """`run` is [side, steps, neurons]. Without a mark in this layer, its busiest run of neurons is shown."""
    size, mark = run.shape[2], mark if mark and mark.layer == name else None
    busiest = int(np.convolve(np.count_nonzero(run, axis=(0, 1)), np.ones(NEURONS, int), "valid").argmax())
    neurons = _around(mark.neuron if mark else busiest + NEURONS // 2, NEURONS, size)
    cells = run[:, :, neurons.start : neurons.stop].swapaxes(1, 2)
    scale = Axis.over(np.append(cells, 0), SHADES)
    levels = np.ceil(np.clip(np.nan_to_num((cells - scale.low) / (scale.high - scale.low)), 0, 1) * SHADES)
    height = int(np.clip(ROW_HEIGHT * len(neurons), LEAST_HEIGHT, MOST_HEIGHT))

    def centre(step: int, row: int) -> tuple[float, float]:
        return round((step + 0.5) * WIDTH / len(steps), 1), round((row + 0.5) * height / len(neurons), 1)

    fewer = {side: np.argwhere((cells[i] < cells[1 - i]).T & whole).tolist() for i, side in enumerate(SIDES)}
    return Raster(
        name,
        size,
        whole,
        steps,
        neurons,
        scale.low,
        scale.high,
        shades=dict(zip(SIDES, map(_shades, levels), strict=True)),
        differing=sum(map(len, fewer.values())),
        crosses={side: [centre(*cell) for cell in places[:CROSSES]] for side, places in fewer.items()},
        mark=centre(mark.step - steps.start, mark.neuron - neurons.start) if mark else None,
        x_ticks=Axis(steps.start - 0.5, steps.stop - 0.5, WIDTH, whole=True).ticks,
        height=height,
    )


def _shades(levels: Array) -> list[tuple[float, str]]:
    """A stroke for each run of cells in a row. The template dashes those of spikes, so that each stands apart."""
    shades = []
    for level in range(1, SHADES + 1):
        edges = np.argwhere(np.diff(levels == level, prepend=False, append=False)).reshape(-1, 4).tolist()
        shades += [(level / SHADES, "".join(f"M{start} {row}H{stop}" for row, start, _, stop in edges))] * bool(edges)
    return shades

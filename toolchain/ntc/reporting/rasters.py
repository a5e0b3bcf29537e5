"""The float and the integer run of one sample, around the place where they part."""

import itertools
from dataclasses import dataclass

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import Model
from ntc.ir.arrays import OUT, Array, Floats
from ntc.reporting.charts import SIDES, WIDTH, Axis, Chart, line_chart
from ntc.reporting.signals import Signal, signals
from ntc.verify.agreement import Play
from ntc.verify.difference import Difference

STEPS, NEURONS, LAYERS = 80, 48, 5  # shown at most, which bounds the page's size
SHADES = 5
CROSSES = 150
NARROW = 3  # an analog layer of so few values reads better as curves than as shades
ROW_HEIGHT, LEAST_HEIGHT, MOST_HEIGHT = 9, 36, 168


@dataclass(frozen=True)
class Raster:
    title: str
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
    left_out: int
    traces: list[Chart]  # of narrow analog layers, and of the marked value unless it is a spike


def rasters(model: Model, data: Data, play: Play, in_order: bool, mark: Difference) -> Rasters:
    steps, watched = _around(mark.step, STEPS, data.inputs.shape[1]), signals(model)
    (marked,) = (signal for signal in watched if (signal.layer, signal.variable) == (mark.layer, mark.variable))
    by_interest = sorted(watched, key=lambda s: (s is not marked, s.layer != model.graph.output, not s.spikes))
    runs: dict[Signal, list[Floats]] = {signal: [] for signal in watched if signal in by_interest[:LAYERS]}

    replayed = data[0 if in_order else mark.sample : mark.sample + 1]
    in_float, in_int = FloatEngine(model.graph, model.program), IntEngine(model.program)
    before = (len(replayed) - 1) * data.inputs.shape[1]
    both = zip(play(in_float, replayed), play(in_int, replayed), strict=True)
    for _ in itertools.islice(both, before + steps.start, before + steps.stop):
        for signal, rows in runs.items():
            rows.append(np.concatenate(signal.values(in_float.state(), in_int.state())))

    marks = {marked: mark} if mark.expected != mark.got else {}
    drawn, traces = [], []
    for signal, rows in runs.items():
        run, own_mark = np.stack(rows, axis=1), marks.get(signal)
        curved = not signal.whole and len(steps) > 1
        if curved and run.shape[2] <= NARROW:
            traces += [_trace(signal, run, steps, index, own_mark) for index in range(run.shape[2])]
            continue
        drawn.append(_raster(signal, run, steps, own_mark))
        if curved and own_mark:
            traces.append(_trace(signal, run, steps, own_mark.neuron, own_mark))
    return Rasters(drawn, len(watched) - len(runs), traces)


def _trace(signal: Signal, run: Floats, steps: range, index: int, mark: Difference | None) -> Chart:
    series = dict(zip(SIDES, run[:, :, index], strict=True))
    marked = mark.step if mark and mark.neuron == index else None
    return line_chart(f"{signal.layer}, value {index}", "step", np.array(steps), series, marked)


def _around(centre: int, count: int, length: int) -> range:
    start = max(min(centre - count // 2, length - count), 0)
    return range(start, min(start + count, length))


def _raster(signal: Signal, run: Floats, steps: range, mark: Difference | None) -> Raster:
    """`run` is [side, steps, neurons]. Without a mark, its busiest run of neurons is shown."""
    size, whole = run.shape[2], signal.whole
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
        signal.layer if signal.variable == OUT else f"{signal.layer}, {signal.variable}",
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

"""The geometry of line charts and histograms. Templates only place it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.readable import round_gap
from ntc.verify.events import Sweep

SIDES = ("float", "integer")
WIDTH, HEIGHT = 320, 140  # of the area within the axes
TICKS = 5
DECADES = (-3, 4)  # of a margin over its bound; what lies beyond falls into the outer bars
BARS_PER_DECADE = 4


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    length: float
    whole: bool = False  # whether it counts things

    @staticmethod
    def over(values: Array, length: float, whole: bool = False) -> "Axis":
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        flat = high - low <= 1e-4 * abs(high)  # the labels of its ticks would all read the same
        return Axis(low, high + (abs(high) or 1) * flat, length, whole)

    def place(self, values: Array) -> Floats:
        return np.round((values - self.low) / (self.high - self.low) * self.length, 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as a position and a label each."""
        gap = round_gap(max((self.high - self.low) / TICKS, self.whole))
        values = np.arange(np.ceil(self.low / gap), np.floor(self.high / gap + 1e-9) + 1) * gap + 0.0
        return [(at, f"{value:,.6g}") for at, value in zip(self.place(values).tolist(), values, strict=True)]


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float
    passes: bool


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]  # from the bottom up
    lines: Mapping[str, str]  # the points of each, by its name
    bars: tuple[Bar, ...] = ()
    mark: float | None = None  # the position of a vertical line
    width: int = WIDTH
    height: int = HEIGHT


def line_chart(title: str, x_label: str, x: Array, series: Mapping[str, Array], mark: float | None = None) -> Chart:
    """A value that is not finite is left out."""
    across, up = (
        Axis.over(x, WIDTH, whole=x.dtype.kind != "f"),
        Axis.over(np.concatenate(list(series.values())), HEIGHT),
    )

    def points(y: Array) -> str:
        finite = np.isfinite(y)
        pairs = zip(across.place(x[finite]), HEIGHT - up.place(y[finite]), strict=True)
        return " ".join(f"{left:g},{top:g}" for left, top in pairs)

    marked = None if mark is None else float(across.place(np.array(mark)))
    return Chart(title, x_label, across.ticks, up.ticks, {name: points(y) for name, y in series.items()}, mark=marked)


def sweep_charts(sweep: Sweep) -> list[Chart]:
    levels, rows = np.array(sweep.levels, np.float64), sweep.scores
    series = {
        "Missed events, %": [100 * row.misses / max(row.events, 1) for row in rows],
        "False alarms an hour": [row.false_alarms_per_hour for row in rows],
    }
    return [line_chart(title, sweep.key, levels, {"sweep": np.array(y)}, sweep.stated) for title, y in series.items()]


def margin_histogram(ratios: Floats) -> Chart:
    """Of each sample's least threshold margin over its error bound, which certifies it if above 1."""
    low, high = DECADES
    edges = np.linspace(low, high, (high - low) * BARS_PER_DECADE + 1)
    exponents = np.log10(np.maximum(ratios, 10.0**low))
    counts = np.bincount(np.searchsorted(edges[1:-1], exponents), minlength=len(edges) - 1)
    across, up = Axis(low, high, WIDTH), Axis(0, counts.max(), HEIGHT, whole=True)
    heights = np.maximum(up.place(counts), 3)  # one sample among thousands still shows
    bars = tuple(
        Bar(float(across.place(edges[index])), round(WIDTH / len(counts) - 1, 1), heights[index], edges[index] >= 0)
        for index in counts.nonzero()[0]
    )
    ends = {low: "≤", high: "≥"}
    ticks = [(float(across.place(np.array(e))), f"{ends.get(e, '')}{10.0**e:g}") for e in range(low, high + 1)]
    label = "least margin ÷ error bound"
    return Chart("Samples by their margin", label, ticks, up.ticks, {}, bars, float(across.place(np.array(0))))

"""Contrasts against scale, with a panel for each model and task."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reservoirs.blocks import SCALES, Estimate, Pair

NAMES = {"falandays": "Falandays", "sorn": "SORN", "tracking": "Tracking", "pong": "Pong"}


def title(pair: Pair) -> str:
    return " ".join(NAMES[word] for word in pair)


def panels(rows: int, columns: int, meaning: str) -> tuple[Figure, np.ndarray]:
    figure = Figure((3.1 * columns, 2.5 * rows + 0.5), layout="constrained")
    figure.supxlabel("scale", fontsize=10)
    figure.supylabel(meaning, fontsize=10)
    grid = figure.subplots(rows, columns, sharex=True, sharey="col", squeeze=False)
    for axes in grid.flat:
        axes.axhline(0, color="0.7", linewidth=0.8)
        axes.set_xticks(range(len(SCALES)), [f"{scale:g}" for scale in SCALES])
    return figure, grid


def draw(axes: Axes, series: Mapping[str, Sequence[Estimate]]) -> None:
    for number, (label, estimates) in enumerate(series.items()):
        mean, low, high = np.array([(each.mean, each.low, each.high) for each in estimates]).T
        places = np.arange(len(SCALES)) + 0.1 * (number - (len(series) - 1) / 2)
        axes.errorbar(places, mean, np.abs([mean - low, high - mean]), fmt="o-", ms=3, linewidth=1, label=label)


def save(figure: Figure, path: Path) -> None:
    handles = {label: one for axes in figure.axes for one, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=len(handles), frameon=False)
    figure.savefig(path, dpi=80)
    print(f"\nwrote {path}")

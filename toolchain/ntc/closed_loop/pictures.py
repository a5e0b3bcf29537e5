"""The plot of a run and the animation of a trial. This is the only module that needs matplotlib."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image

from ntc.closed_loop.agents import Agents
from ntc.closed_loop.recording import ACTIONS, REWARDS, Recording
from ntc.closed_loop.world_batch import WorldBatch
from ntc.files import stamp
from ntc.ir.arrays import Array, State
from ntc.worlds.find import blamed

FRAMES_MAX = 500
FRAME_MS = 50
COLUMNS_MAX = 2000  # of a picture over time
STAMP = f"<!-- {stamp('loop')} -->".encode()  # readers of PNG and GIF ignore what follows the picture
SETTINGS: Any = {"text.parse_math": False, "svg.hashsalt": "ntc", "font.size": 9}  # users' names stay text


def _draw_world(axes: Axes, worlds: WorldBatch, state: dict[str, State]) -> None:
    with blamed(worlds.name):
        if hasattr(worlds.world, "draw"):
            worlds.world.draw(axes, state)
            return
        image = worlds.world.render() if getattr(worlds.world, "render_mode", None) == "rgb_array" else None
        if image is None:
            axes.bar(range(worlds.observations.shape[1]), worlds.observations[0])
            axes.set_xlabel("observation")
        else:
            axes.imshow(image)
            axes.set_axis_off()


class Animation:
    """Frames at even intervals. Whenever there are too many, every other one is dropped."""

    def __init__(self, agents: Agents, worlds: WorldBatch, ticks: int | None) -> None:
        self._agents, self._worlds = agents, worlds
        self._every = -(-(ticks or 1) // FRAMES_MAX)
        self._figure = Figure((4.8, 3.2), dpi=100)
        self._canvas = FigureCanvasAgg(self._figure)
        self._frames: list[Image.Image] = []

    def note(self, tick: int, actions: Array) -> None:
        if (tick - 1) % self._every:
            return
        with matplotlib.rc_context(SETTINGS):
            self._figure.clear()
            _draw_world(self._figure.add_subplot(), self._worlds, self._agents.states()[0])
            self._figure.suptitle(f"tick {tick:,}")
            self._canvas.draw()  # type: ignore[no-untyped-call]
        pixels = np.asarray(self._canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        self._frames.append(Image.fromarray(pixels[..., :3]).quantize(64, Image.Quantize.FASTOCTREE))
        if len(self._frames) > FRAMES_MAX:
            self._frames, self._every = self._frames[::2], 2 * self._every

    def gif(self) -> bytes:
        file = io.BytesIO()
        self._frames[0].save(file, "GIF", save_all=True, append_images=self._frames[1:], duration=FRAME_MS, loop=0)
        return file.getvalue() + STAMP


def plot(
    title: str, recording: Recording, worlds: WorldBatch, state: dict[str, State], marks: Sequence[int], kind: str
) -> bytes:
    """The first trial's world as it ended, and all that was recorded over time. `marks` are ticks to point out."""
    first, traces = recording.first_trial(), recording.traces()
    first.pop(ACTIONS)
    rewards = traces.pop(REWARDS)
    traces["rewards so far"] = np.cumsum(rewards, axis=2, dtype=np.float64)
    rows = len(first) + len(traces)
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((8, 3.4 + 1.35 * rows), dpi=100, layout="constrained")
        grid = figure.add_gridspec(2, height_ratios=[3.2, 1.35 * rows + 0.2])
        above, below = map(figure.add_subfigure, (grid[0], grid[1]))
        above.suptitle(title)
        _draw_world(above.add_subplot(), worlds, state)
        panels = below.subplots(rows, sharex=True, squeeze=False)[:, 0]
        for axes, (name, values) in zip(panels, first.items(), strict=False):
            _by_neuron(axes, values)
            shades = f"white is {values.min():.3g}, black {values.max():.3g}"
            axes.set_title(f"{name}, by neuron, in the first trial; {shades}", loc="left", fontsize=9)
        for axes, (name, values) in zip(panels[len(first) :], traces.items(), strict=True):
            _over_trials(axes, values.reshape(-1, values.shape[2]))
            axes.set_title(name + ": mean and range of the trials" * (values[..., 0].size > 1), loc="left", fontsize=9)
        for axes in panels:
            for tick in marks:
                axes.axvline(tick, color="tab:red", linewidth=1)
        panels[-1].set(xlabel="tick", xlim=(0, rewards.shape[2]))
        file = io.BytesIO()
        figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue() + STAMP


def _binned(values: Array) -> tuple[Array, Array]:
    """The first tick of each column, and the means over the columns, which are along the last axis."""
    starts = np.arange(0, values.shape[-1], -(-values.shape[-1] // COLUMNS_MAX))
    return starts, np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=values.shape[-1])


def _by_neuron(axes: Axes, values: Array) -> None:
    extent = (0, len(values), -0.5, values.shape[1] - 0.5)
    shades = Normalize(values.min(), values.max())
    axes.imshow(_binned(values.T)[1], "Greys", shades, aspect="auto", origin="lower", extent=extent)


def _over_trials(axes: Axes, values: Array) -> None:
    starts, (low, mean, high) = _binned(np.array([each(values, axis=0) for each in (np.nanmin, np.nanmean, np.nanmax)]))
    axes.fill_between(starts, low, high, alpha=0.25, linewidth=0)
    axes.plot(starts, mean, linewidth=0.8)

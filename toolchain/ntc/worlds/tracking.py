"""An agent that can only turn, and a stimulus that circles it. After Falandays et al., as BrainlessLab sets it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ntc.ir.arrays import Floats, State
from ntc.worlds.base import Info, Transition
from ntc.worlds.steering import EFFECTORS, Steered

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Angles are in degrees.
EYES = (30, -30)
RECEPTORS = np.arange(-60.0, 61, 4)
PLATEAU = 4  # within this of a receptor, it reads 1
FALL_OFF = 10
REACH = 20  # beyond this it would read under 5e-18, and is left at 0
TURN = 10  # a tick, at full command
REVERSAL = 720  # ticks


class Tracking(Steered):
    """The score is the mean cosine of the angle between the heading and the stimulus."""

    name, score_name = "tracking", "track_score"
    directions = np.add.outer(EYES, RECEPTORS).ravel()

    def __init__(self, inputs: int | None = None, outputs: int = EFFECTORS, ticks: int = 2000) -> None:
        super().__init__(inputs, outputs, ticks)

    def reset(self, *, seed: Any = None) -> tuple[Floats, Info]:
        draws = np.array([np.random.default_rng(each).random(3) for each in np.ravel(seed)])
        heading, stimulus, direction = draws.T.reshape(3, *np.shape(seed))
        self.heading, self.stimulus = 360 * heading - 180, 360 * stimulus - 180
        self.direction = np.where(direction < 0.5, 1, -1)
        self.tick, self._total = 0, np.zeros(np.shape(seed))
        return self._sensed(), {}

    def step(self, action: Floats) -> Transition:
        self.tick += 1
        self.heading = _wrapped(self.heading + TURN * self.command(action))
        self.stimulus = _wrapped(self.stimulus + self.direction)
        if self.tick % REVERSAL == 0:
            self.direction = -self.direction
        reward = np.cos(np.radians(self.heading - self.stimulus))
        self._total += reward
        return self._sensed(), reward, False, self.tick >= self.ticks, {}

    def score(self) -> Any:
        return self._total / max(self.tick, 1)

    def _sensed(self) -> Floats:
        # No receptor points further back than 90, so a second wrap could bring none within reach.
        distances = np.add.outer(_wrapped(self.heading - self.stimulus), self.directions)
        near = np.flatnonzero(abs(distances) < REACH)
        close, readings = distances.take(near), np.zeros(distances.shape)
        readings.put(near, np.where(abs(close) <= PLATEAU, 1, np.exp(close * close / -FALL_OFF)))
        return readings

    def draw(self, axes: "Axes", state: dict[str, State]) -> None:
        def at(degrees: Any, radius: float) -> Floats:
            return np.array([radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees))])

        axes.plot(*at(np.arange(0, 361, 4), 1), color="0.8", linewidth=1)
        x, y = at(self.heading + self.directions, 0.55)
        axes.scatter(x, y, c=self._sensed(), cmap="Reds", s=12, vmin=-0.2, vmax=1)
        axes.arrow(0, 0, *at(self.heading, 0.75), width=0.025, color="tab:blue")
        axes.plot(*at(self.stimulus, 1), "o", color="tab:orange", markersize=11)
        axes.text(0, -1.25, f"{self.score_name} {self.score():.2f}", ha="center")
        axes.set(xlim=(-1.15, 1.15), ylim=(-1.3, 1.15), aspect="equal")
        axes.set_axis_off()


def _wrapped(degrees: Floats) -> Floats:
    return (degrees + 180) % 360 - 180

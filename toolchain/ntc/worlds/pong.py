"""A paddle that senses only the bearing of the ball. After Falandays et al., as BrainlessLab sets it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ntc.ir.arrays import Floats, State
from ntc.worlds.base import Info, Transition
from ntc.worlds.steering import EFFECTORS, Steered

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH, HEIGHT = 1000, 500
MARGIN = 5  # from a wall, at which the ball turns
SPEED = 5  # along each axis, a tick
RADIUS = 15
PADDLE_X, PADDLE_HALF = 100, 50
PADDLE_SPEED = 100  # a tick, at full command
HALF_FIELD = 2  # of a receptor, in degrees


class Pong(Steered):
    """The score is the share of balls that are hit. The reward is 1 for a hit and -1 for a miss."""

    name, score_name = "pong", "hit_rate"
    directions = np.arange(-90.0, 91, 2 * HALF_FIELD)

    def __init__(self, inputs: int | None = None, outputs: int = EFFECTORS, ticks: int = 7200) -> None:
        super().__init__(inputs, outputs, ticks)

    def reset(self, *, seed: Any = None) -> tuple[Floats, Info]:
        self._shape, self._randoms = np.shape(seed), [np.random.default_rng(each) for each in np.ravel(seed)]
        trials = len(self._randoms)
        self.x, self.y, self.vx, self.vy, self.hits, self.misses = np.zeros((6, trials))
        self.paddle, self.passed, self.tick = np.full(trials, HEIGHT / 2), np.zeros(trials, bool), 0
        for trial in range(trials):
            self._serve(trial)
        return self._sensed(), {}

    def step(self, action: Floats) -> Transition:
        self.tick += 1
        self.paddle = _between(self.paddle + PADDLE_SPEED * self.command(action), PADDLE_HALF, HEIGHT - PADDLE_HALF)
        self.x = np.minimum(self.x + self.vx, WIDTH - MARGIN)
        self.y = _between(self.y + self.vy, MARGIN, HEIGHT - MARGIN)
        self.vy[self.y == MARGIN] = SPEED
        self.vy[self.y == HEIGHT - MARGIN] = -SPEED
        self.vx[self.x == WIDTH - MARGIN] = -SPEED

        arrived = (self.vx < 0) & ~self.passed & (self.x <= PADDLE_X + RADIUS)
        hit, missed = arrived & (abs(self.y - self.paddle) <= PADDLE_HALF + RADIUS), self.x < 0
        self.x[hit], self.vx[hit] = PADDLE_X + RADIUS, SPEED
        self.passed |= arrived & ~hit
        self.hits += hit
        self.misses += missed
        for trial in np.flatnonzero(missed).tolist():
            self._serve(trial)
        return self._sensed(), self._shaped(hit - 1.0 * missed), False, self.tick >= self.ticks, {}

    def score(self) -> Any:
        return self._shaped(self.hits / np.maximum(self.hits + self.misses, 1))

    def figures(self) -> dict[str, Any]:
        return {"hits": self._shaped(self.hits), "misses": self._shaped(self.misses)}

    def _serve(self, trial: int) -> None:
        random = self._randoms[trial]
        self.x[trial], self.y[trial] = WIDTH - MARGIN, random.uniform(1, HEIGHT - 1)
        self.vx[trial], self.vy[trial] = -SPEED, SPEED if random.random() < 0.5 else -SPEED
        self.passed[trial] = False

    def _sensed(self) -> Floats:
        bearing = np.degrees(np.arctan2(self.y - self.paddle, self.x - PADDLE_X))
        bearing[abs(bearing) > 90] = np.inf
        lit = abs(np.subtract.outer(bearing, self.directions)) <= HALF_FIELD
        return np.asarray(lit, np.float64).reshape(*self._shape, -1)

    def _shaped(self, values: Floats) -> Any:
        return values.reshape(self._shape)[()]

    def draw(self, axes: "Axes", state: dict[str, State]) -> None:
        paddle = self.paddle[0]
        for angle in np.radians(self.directions[self._sensed() > 0]):
            ray = [PADDLE_X, PADDLE_X + WIDTH * np.cos(angle)], [paddle, paddle + WIDTH * np.sin(angle)]
            axes.plot(*ray, color="0.85", linewidth=1)
        axes.plot([PADDLE_X] * 2, [paddle - PADDLE_HALF, paddle + PADDLE_HALF], color="tab:blue", linewidth=4)
        axes.plot(self.x, self.y, "o", color="tab:orange", markersize=8)
        axes.set(xlim=(0, WIDTH), ylim=(0, HEIGHT), xticks=[], yticks=[], aspect="equal")
        axes.set_xlabel(f"{self.hits[0]:.0f} hit, {self.misses[0]:.0f} missed")


def _between(values: Floats, low: float, high: float) -> Floats:
    return np.minimum(np.maximum(values, low), high)

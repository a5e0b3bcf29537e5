"""A diffusive medium whose conductances switch with time, and follow the lattice's chemical and angles."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ntc.ir.arrays import Floats, State
from ntc.ir.graph import Graph
from ntc.ops.lattice.topology import unit
from ntc.worlds.base import Info, Transition, World
from ntc.worlds.medium import diffuse, draw_edges, lattice_of, lorenz_step, plan_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAK = 0.1
SCORED_SHARE = 0.4  # of the ticks, at the end
FIRST_TICKS, LAST_TICKS = 50, 200  # over which alignment is averaged
NOISE = 0.0122  # 5% of the field's standard deviation on the 7 x 7 grid


class Plant(World):
    """du/dt = -L u - 0.1 u + I, by implicit Euler. A Lorenz system drives the four corners.

    An edge conducts k0(t) (1 + 0.8 c) (1 + 2 q), for the mean chemical c and the alignment q of its ends, which are
    the learner's outputs. The learner sees u with noise, and I.
    """

    name, score_name, lower_is_better, batched = "plant", "law NMSE", True, True

    def __init__(self, graph: Graph, ticks: int = 4000, noise: float | Floats = NOISE) -> None:
        if not np.all(np.isfinite(noise) & (np.asarray(noise) >= 0)):
            raise ValueError("noise is a standard deviation, 0 or more")
        self.lattice = lattice_of(graph, self.name, ("target", "prediction", "chemical", "angles"))
        self.ticks, self._noise, self._places = ticks, np.reshape(noise, (-1, 1)), self.lattice.output_places
        diagonals = plan_of(self.lattice) @ [[1, 1], [1, -1]]
        self._corners = np.append(diagonals.argmin(axis=0), diagonals.argmax(axis=0))

    def reset(self, *, seed: Any) -> tuple[Floats, Info]:
        """Until the learner's first output, the medium has no chemical and random angles."""
        nodes, self._shape = self.lattice.topology.nodes, np.shape(seed)
        self._randoms = [np.random.default_rng(each) for each in np.ravel(seed)]
        self.field = 0.05 * self._normal(nodes)
        self.angles = unit(self._normal(nodes, 3)).reshape(len(self.field), -1)
        self._lorenz = self._normal(3).T
        self._phases = np.array([random.uniform(0, 2 * np.pi, 2) for random in self._randoms]).T[..., None]
        self.chemical, self._last_target = np.zeros((2, *self.field.shape))
        self._history: list[Floats] = []
        return self._advance(), {}

    def step(self, action: Floats) -> Transition:
        parts = {part: np.atleast_2d(action)[:, place] for part, place in self._places.items()}
        target, self.chemical, self.angles = parts["target"], parts["chemical"], parts["angles"]
        error, held, power = (
            np.square(target - guess).mean(axis=1) for guess in (parts["prediction"], self._last_target, 0)
        )
        self._history.append(np.stack([error, held, power, self.aligned.mean(axis=1)]))
        self._last_target = target
        return self._advance(), self._each(-error), False, len(self._history) >= self.ticks, {}

    def score(self) -> Any:
        return self._scored()[0]

    def figures(self) -> dict[str, Any]:
        aligned = np.array(self._history)[:, 3]
        first, last = self._each(aligned[:FIRST_TICKS].mean(axis=0)), self._each(aligned[-LAST_TICKS:].mean(axis=0))
        return {"nmse_of_last_target": self._scored()[1], "alignment_first": first, "alignment_last": last}

    def draw(self, axes: "Axes", state: dict[str, State]) -> None:
        plan, angles, nodes = plan_of(self.lattice), self.angles[0].reshape(-1, 3), self.lattice.topology.nodes
        x, y = plan.T
        draw_edges(axes, self.lattice, self.aligned[0] ** 2, "0.7")
        axes.scatter(x, y, 16_000 / nodes, self.chemical[0], cmap="YlOrRd", vmin=0, edgecolors="0.6", zorder=2)
        length = 1.4 * np.sqrt(nodes) / np.ptp(plan, axis=0).max()
        axes.quiver(x, y, angles[:, 1], -angles[:, 0], pivot="middle", scale=length, scale_units="x", zorder=3)
        axes.set_title("arrows: angles, from above; colour: chemical; width: alignment", fontsize="small")

    @property
    def aligned(self) -> Floats:
        return self.lattice.topology.alignment(self.angles)

    def conductances(self, tick: int) -> tuple[Floats, Floats]:
        """Without and with the factor of alignment."""
        regime = 4 * (1 + 0.6 * np.sign(np.sin(2 * np.pi * tick * self.lattice.dt / 15 + self._phases[0])))
        physical = regime * (1 + 0.8 * self.lattice.topology.along_edges(self.chemical))
        return physical, physical * (1 + 2 * self.aligned)

    def _advance(self) -> Floats:
        tick, dt = len(self._history), self.lattice.dt
        self._lorenz = lorenz_step(self._lorenz, dt)
        drive = np.zeros_like(self.field)
        swell = 1 + 0.35 * np.sin(2 * np.pi * tick * dt / 8 + self._phases[1])
        drive[:, self._corners] = 5 * swell * self._lorenz[0, :, None] / 20
        conductances = self.conductances(tick)[1]
        self.field = diffuse(self.lattice.topology, dt * conductances, 1 + LEAK * dt, self.field + dt * drive)
        observed = self.field + self._noise * self._normal(self.field.shape[1])
        return np.hstack([observed, drive]).reshape(*self._shape, -1)

    def _normal(self, *shape: int) -> Floats:
        return np.array([random.standard_normal(shape) for random in self._randoms])

    def _scored(self) -> tuple[Floats, Floats]:
        """The NMSE of the learner's prediction, and of predicting that the target stays as it was."""
        error, held, power, _ = np.sum(self._history[int((1 - SCORED_SHARE) * len(self._history)) :], axis=0)
        power = np.maximum(power, np.finfo(float).tiny)
        return self._each(error / power), self._each(held / power)

    def _each(self, values: Floats) -> Floats:
        return values.reshape(self._shape)

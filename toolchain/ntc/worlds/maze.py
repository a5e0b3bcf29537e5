"""A field that spreads through a maze. The lattice watches it, and tokens then follow what the lattice has learned."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints, State
from ntc.ir.graph import Graph
from ntc.ops.lattice.topology import grid_edges
from ntc.worlds.base import Info, Transition, World
from ntc.worlds.medium import diffuse, draw_edges, lattice_of, lorenz_step, plan_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PATH, DETOUR, WALL = 4.0, 2.0, 0.05  # conductances
CORRIDOR = 2  # how far a passage reaches from its line
BEYOND = -5  # the path's offset from the middle row past its ends, which bends them upward
SIDE_MIN = 7
STRENGTHS = np.array([4.2, 6, 4.2, 6, 4.2])  # of the sources, from the entry to the goal
LEAK, NOISE = 0.02, 0.05
ROUTING_LEAK, PINNED = 0.1, 1e12  # a leak of PINNED holds a node at its potential
TOKENS, WANDERING, BUDGET = 30, 0.1, 1.9


class Maze(World):
    """A grid with a winding path from its first column to its last, a detour, and walls. Sources lie on the path.

    The score is the share of tokens that reach the goal. A token follows the current that the learned conductances
    would carry from the entry to the goal. It is told where the walls are, so it often arrives with no learning at all:
    `no_learning` is its share with equal conductances.
    """

    name, score_name = "maze", "share of tokens that arrive"

    def __init__(self, graph: Graph, ticks: int = 2500) -> None:
        self.ticks, self._lattice = ticks, lattice_of(graph, self.name, ("chemical", "angles", "weights"))
        self._links, self._places = self._lattice.topology, self._lattice.output_places
        self._columns = int(np.ptp(self._links.edges, axis=1).max())
        self._rows = self._links.nodes // self._columns
        is_grid = np.array_equal(self._links.edges, grid_edges(self._rows, self._columns))
        if not is_grid or min(self._rows, self._columns) < SIDE_MIN:
            raise NtcError(f"the maze needs a lattice with a `grid` of at least [{SIDE_MIN}, {SIDE_MIN}]")

    def reset(self, *, seed: Any) -> tuple[Floats, Info]:
        self._seed, self._random = seed, np.random.default_rng(seed)
        self.conductances, self.sources = self._lay_out()
        self._lorenz, self._phases = self._random.standard_normal(3), self._random.uniform(0, 2 * np.pi, len(STRENGTHS))
        self._field, self._action, self._tick = np.zeros((1, self._links.nodes)), np.zeros((1, self._lattice.size)), 0
        return self._advance(), {}

    def step(self, action: Floats) -> Transition:
        self._action, self._tick = action[None], self._tick + 1
        return self._advance(), 0.0, False, self._tick >= self.ticks, {}

    def score(self) -> float:
        return self._arrivals(self._guides()["learned"])

    def figures(self) -> dict[str, Any]:
        return {name: self._arrivals(guide) for name, guide in self._guides().items() if name != "learned"}

    def draw(self, axes: "Axes", state: dict[str, State]) -> None:
        plan, learned = plan_of(self._lattice), self._guides()["learned"]
        draw_edges(axes, self._lattice, 2.5 * self.conductances / PATH, "0.88")
        draw_edges(axes, self._lattice, np.sqrt(learned / learned.max()), "tab:blue")
        axes.plot(*plan[self.walks(learned)[0]].T, color="tab:red", linewidth=1)
        axes.plot(*plan[self.sources].T, "o", color="black", markersize=4)
        axes.set_title("grey: passages; blue: learned conductance; dots: sources; red: a token", fontsize="small")

    def walks(self, guide: Floats) -> list[list[int]]:
        """The nodes that each token visits. Every guide gets the same random numbers."""
        links, ends = self._links, self.sources[[0, -1]]
        leak, load = np.full((1, links.nodes), ROUTING_LEAK), np.zeros((1, links.nodes))
        leak[0, ends], load[0, ends] = PINNED, [PINNED, -PINNED]
        potential = diffuse(self._links, guide[None], leak, load)[0]
        is_open = self.conductances > WALL
        outflow = (guide * is_open)[links.edge] * (potential[links.owner] - potential[links.neighbour])
        passages = coo_array((is_open[is_open], links.edges[is_open].T), (links.nodes, links.nodes)).tocsr()
        shortest = shortest_path(passages, directed=False, unweighted=True, indices=ends[0])[ends[1]]
        randoms = np.random.default_rng([self._seed, 1]).spawn(TOKENS)
        return [self._walk(outflow, int(BUDGET * shortest), random) for random in randoms]

    def _walk(self, outflow: Floats, moves: int, random: np.random.Generator) -> list[int]:
        """The potential falls at every move, so a token never returns to a node."""
        links, walk = self._links, [int(self.sources[0])]
        while len(walk) <= moves and walk[-1] != self.sources[-1]:
            ways = links.first_link[walk[-1]] + np.arange(links.degrees[walk[-1]])
            if not len(ways := ways[outflow[ways] > 0]):
                break
            way = random.choice(ways) if random.random() < WANDERING else ways[outflow[ways].argmax()]
            walk.append(int(links.neighbour[way]))
        return walk

    def _arrivals(self, guide: Floats) -> float:
        return float(np.mean([walk[-1] == self.sources[-1] for walk in self.walks(guide)]))

    def _guides(self) -> dict[str, Floats]:
        """Conductances to route by."""
        parts = {part: self._action[:, place] for part, place in self._places.items()}
        weights, angles = np.maximum(parts["weights"][0], 0.02), 1 + 3 * self._links.alignment(parts["angles"])[0]
        return {
            "learned": weights * (1 + 0.15 * self._links.along_edges(parts["chemical"])[0]) * angles,
            "no_learning": np.ones_like(weights),
            "angles_alone": angles,
            "weights_alone": weights,
            "true_conductances": self.conductances,
        }

    def _lay_out(self) -> tuple[Floats, Ints]:
        """Each edge's conductance, and the sources' nodes."""
        rows, columns, random = self._rows, self._columns, self._random
        offsets = np.append(0, np.cumsum(random.uniform(-0.7, 0.7, columns - 1)))
        smoothed = np.convolve([BEYOND, *offsets, BEYOND], np.ones(3) / 3, "valid")
        path = np.clip(rows // 2 + smoothed, 1, rows - 2)
        fork, detour = random.integers(2, columns - 3), path.copy()
        detour[fork:] = np.clip(path[fork:] + (3 if path[fork] < rows - 3 else -3), 0, rows - 1)

        middle_row, middle_column = (ends.mean(axis=1, keepdims=True) for ends in np.divmod(self._links.edges, columns))
        near = [np.hypot(middle_row - line, middle_column - np.arange(columns)).min(axis=1) for line in (path, detour)]
        at = np.linspace(0, columns - 1, len(STRENGTHS)).astype(np.int64)
        sources = np.rint(path[at]).astype(np.int64) * columns + at
        return np.select([distance < CORRIDOR for distance in near], [PATH, DETOUR], WALL), sources

    def _advance(self) -> Floats:
        dt, drive = self._lattice.dt, np.zeros_like(self._field)
        swells = STRENGTHS * (1 + 0.5 * np.sin(2 * np.pi * self._tick * dt / 5 + self._phases))
        for source, swell in zip(self.sources, swells, strict=True):
            self._lorenz = lorenz_step(self._lorenz, dt)
            drive[0, source] = max(swell * self._lorenz[0] / 20, 0)
        self._field = diffuse(self._links, dt * self.conductances[None], 1 + LEAK * dt, self._field + dt * drive)
        return np.append(self._field + self._random.normal(0, NOISE, self._links.nodes), drive)

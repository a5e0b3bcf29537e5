"""What the lattice's worlds share: a field that diffuses on a graph, its chaotic drive, and the learner's outputs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import solveh_banded
from scipy.sparse import csc_array, diags_array
from scipy.sparse.linalg import spsolve

from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.ir.graph import Graph
from ntc.ops.lattice.model import Lattice
from ntc.ops.lattice.parameters import Output
from ntc.ops.lattice.topology import Topology

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LORENZ_STEP_MAX = 0.05  # RK4 leaves the attractor at about 0.13
BAND_MAX = 128  # between the numbers of neighbours, up to which a banded solver is the faster


def lattice_of(graph: Graph, world: str, outputs: Sequence[Output]) -> Lattice:
    """The model's output layer, which must emit these parts."""
    layer = graph[graph.output]
    if not isinstance(layer, Lattice) or graph.layers[0].size != 2 * layer.topology.nodes:
        raise NtcError(f"the {world} needs a model whose output is a `lattice` on its input; see `ntc example lattice`")
    if missing := [part for part in outputs if part not in layer.outputs]:
        listed = ", ".join([*layer.outputs, *missing])
        raise NtcError(f"the {world} reads the lattice's {missing[0]}; give {layer.name!r} `outputs: [{listed}]`")
    if layer.dt > LORENZ_STEP_MAX:
        raise NtcError(f"the {world}'s drive needs a `dt` of at most {LORENZ_STEP_MAX}, not {layer.dt:g}")
    return layer


def lorenz_step(state: Floats, dt: float) -> Floats:
    """One RK4 step of Lorenz-63, for states [3, ...]."""

    def slope(point: Floats) -> Floats:
        x, y, z = point
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    first = slope(state)
    second = slope(state + dt / 2 * first)
    third = slope(state + dt / 2 * second)
    return state + dt / 6 * (first + 2 * second + 2 * third + slope(state + dt * third))


def diffuse(topology: Topology, conductances: Floats, leak: Floats | float, load: Floats) -> Floats:
    """Solves (diag(leak) + L) u = load for a batch of weighted copies of one graph, as one system."""
    diagonal = (leak + topology.total(conductances[:, topology.edge])).ravel()
    low, high = np.sort(topology.edges).T
    columns, below = (low + topology.nodes * np.arange(len(load))[:, None]), high - low
    if below.max() <= BAND_MAX:
        bands = np.zeros((below.max() + 1, load.size))
        bands[0], bands[below, columns] = diagonal, -conductances
        return np.reshape(solveh_banded(bands, load.ravel(), lower=True, check_finite=False), load.shape)
    lower = csc_array((-conductances.ravel(), ((columns + below).ravel(), columns.ravel())), (load.size, load.size))
    return np.reshape(spsolve(lower + lower.T + diags_array(diagonal), load.ravel(), "MMD_AT_PLUS_A"), load.shape)


def plan_of(lattice: Lattice) -> Floats:
    """Where to draw each node, [nodes, 2]: a grid's rows run downward. Nodes without positions go on a circle."""
    if not np.ptp(lattice.positions[:, :2], axis=0).any():
        turns = np.linspace(0, 2 * np.pi, lattice.topology.nodes, endpoint=False)
        return np.stack([np.cos(turns), np.sin(turns)], axis=1)
    return lattice.positions[:, [1, 0]] * [1, -1]


def draw_edges(axes: "Axes", lattice: Lattice, strengths: Floats, colour: str) -> None:
    """Each as wide as its strength, in 0..1."""
    from matplotlib.collections import LineCollection

    widest = 28 / np.sqrt(lattice.topology.nodes)
    segments = list(plan_of(lattice)[lattice.topology.edges])
    axes.add_collection(LineCollection(segments, linewidths=widest * (0.05 + strengths), colors=colour, zorder=1))
    axes.set_aspect("equal")
    axes.margins(0.08)
    axes.set_axis_off()

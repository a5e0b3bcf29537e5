"""What defines a lattice, and the names and limits that its float and integer forms share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ops.estimators.holding import DETERMINED
from ntc.ops.fixed import power_of_two_above
from ntc.ops.generator import CLOCK, CLOCK_MASK
from ntc.ops.lattice.conductances import leaks_of
from ntc.ops.lattice.topology import Topology, unit

Output = Literal["target", "prediction", "chemical", "angles", "weights", "determined"]

ESTIMATORS = ("fast", "slow")
DEGREE_MAX = 32  # so that the solver's residual fits 64 bits
RIDGE_ROWS_MIN = 4  # the ridge is a share of the mean diagonal over at least so many rows, as in a square grid
CHEMICAL_MAX = 3
COEFFICIENT_MAX = 64  # in units of `target_unit`
FIRST_SAMPLES = 32  # of the slow estimator are too few to judge a fit, unless they fill half its memory
SCALE_MAX = 127  # of the exponent under a node's moments


def output_sizes(topology: Topology) -> dict[Output, int]:
    nodes = topology.nodes
    return {
        "target": nodes,
        "prediction": nodes,
        "chemical": nodes,
        "angles": 3 * nodes,
        "weights": len(topology.edges),
        "determined": len(topology.edges),
    }


def learned_sizes(topology: Topology) -> dict[str, int]:
    """Checkpoints depend on these names and their order."""
    nodes, edges = topology.nodes, len(topology.edges)
    parts = {"moments": int(topology.moment_counts.sum()), "scale": nodes, "coefficients": 2 * edges}
    estimators = {f"{estimator}_{part}": size for estimator in ESTIMATORS for part, size in parts.items()}
    rest = {"weights": edges, "chemical": nodes, "angles": 3 * nodes, CLOCK: 1, "age": 1}
    return estimators | rest | leaks_of(topology).variables | {DETERMINED: edges}


@dataclass(frozen=True, eq=False, kw_only=True)
class LatticeSettings:
    """Rates are per unit of time, except `pull` and `drift`, which are per step."""

    source: str
    topology: Topology
    positions: Floats  # [nodes, 3]
    outputs: tuple[Output, ...]
    dt: float

    rate: float
    derivative: Literal["exact", "weak"]
    slow_rate: float
    slow_every: int
    ridge: float
    slow_ridge: float
    floor: float
    sweeps: int

    diffusion: float
    decay: float
    release: float
    threshold: float
    wind: Floats  # [3]

    start_angles: Floats  # [nodes, 3]
    pull: float
    drift: float
    gate: float
    wait: int  # steps
    ramp: int  # steps

    @property
    def shares(self) -> dict[str, float]:
        """Of the newest sample in each estimator's moments. The window's is the fast one."""
        rates = {"fast": self.rate, "slow": self.slow_rate * self.slow_every}
        return {estimator: -math.expm1(-rate * self.dt) for estimator, rate in rates.items()}

    @property
    def ridges(self) -> dict[str, float]:
        return {"fast": self.ridge, "slow": self.slow_ridge}

    @property
    def noise_gain(self) -> float:
        """White noise's mean square in a regressor, over that in the target, in its unit."""
        return self.shares["fast"] * (self.target_unit / self.slope_gain) ** 2

    @property
    def first_weight(self) -> float:
        """The share of the slow estimator's memory that must be filled before it judges a fit."""
        return min(FIRST_SAMPLES * self.shares["slow"], 0.5)

    @property
    def slope_gain(self) -> float:
        """From an observation's lead over the last window to the window's derivative."""
        share = self.shares["fast"]
        return share / self.dt if self.derivative == "exact" else self.rate * (1 - share)

    @property
    def target_unit(self) -> float:
        """A power of two, by which moments hold the target, so that it is about as large as the regressors."""
        return power_of_two_above(max(2 * self.rate, 1 / (16 * self.dt)))

    @property
    def clock_period(self) -> int:
        """A whole number of the slow estimator's turns."""
        return CLOCK_MASK // self.slow_every * self.slow_every

    @cached_property
    def wind_along_links(self) -> Floats:
        links = self.topology
        return unit(self.positions[links.neighbour] - self.positions[links.owner]) @ self.wind

    @property
    def output_places(self) -> dict[Output, slice]:
        """Where each part lies in the layer's output."""
        sizes = [output_sizes(self.topology)[part] for part in self.outputs]
        ends = np.cumsum(sizes).tolist()
        return {part: slice(end - size, end) for part, size, end in zip(self.outputs, sizes, ends, strict=True)}

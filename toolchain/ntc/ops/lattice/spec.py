"""The entry of a lattice under `layers:` in net.yaml."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from ntc import limits
from ntc.ir.arrays import Floats
from ntc.ops.lattice.model import Lattice
from ntc.ops.lattice.parameters import DEGREE_MAX, Output, output_sizes
from ntc.ops.lattice.topology import Topology, grid_edges, grid_positions, unit
from ntc.ops.spec import (
    ANY_CASE,
    AS_NUMBER,
    Builder,
    NotNegative,
    Number,
    Numbers,
    OneSourceSpec,
    Positive,
    Seed,
    Size,
    Spec,
    listed,
)

NODES_MAX = limits.LAYER_SIZE // 2  # each has two inputs
STEPS_MAX = 2**20
# A rate that is left out is this much per step, so the defaults suit any dt.
PER_STEP = {"rate": 0.03, "slow_rate": 0.004, "diffusion": 0.003, "decay": 0.002, "release": 0.006}

Share = Annotated[Number, Field(ge=0, le=1)]
Steps = Annotated[int, Field(ge=0, le=STEPS_MAX, strict=True), AS_NUMBER]
Outputs = Annotated[
    tuple[Annotated[Output, ANY_CASE], ...], BeforeValidator(listed, json_schema_input_type=Output | list[Output])
]


class ChemicalSpec(Spec):
    diffusion: NotNegative | None = None
    decay: NotNegative | None = None
    release: NotNegative | None = None
    threshold: NotNegative = 0.1
    wind: Annotated[tuple[Number, ...], Field(min_length=2, max_length=3)] = (0, 0, 0)


class AnglesSpec(Spec):
    start: Numbers = None
    pull: Share = 0.3
    drift: Share = 0.05
    gate: Annotated[Number, Field(ge=0, le=0.99)] = 0.6
    wait: Steps = 200
    ramp: Annotated[Steps, Field(ge=1)] = 100


class LatticeSpec(OneSourceSpec):
    types: ClassVar[tuple[str, ...]] = ("lattice",)

    grid: tuple[Size, Size] | None = None
    relief: Number = 0
    edges: Numbers = None
    nodes: Annotated[Size, Field(le=NODES_MAX)] | None = None
    positions: Numbers = None
    outputs: Outputs = ("target", "prediction", "chemical", "angles")
    dt: Annotated[Positive, Field(ge=1e-9, le=1e9)]
    rate: Positive | None = None
    derivative: Annotated[Literal["exact", "weak"], ANY_CASE] = "exact"
    slow_rate: Positive | None = None
    slow_every: Size = 5
    ridge: Annotated[Number, Field(ge=1e-4, le=1)] = 0.01
    slow_ridge: Annotated[Number, Field(ge=1e-6, le=1)] = 1e-4
    floor: NotNegative = 0
    sweeps: Annotated[Size, Field(le=64)] = 4
    chemical: ChemicalSpec = ChemicalSpec()
    angles: AnglesSpec = AnglesSpec()
    seed: Seed = 0

    def build(self, builder: Builder) -> Lattice:
        source, topology = self.other_source(builder), self._topology(builder)
        remedy = f"give an observation for each of the {topology.nodes} nodes, then a drive for each"
        builder.expect_source(source, 2 * topology.nodes, "grid" if self.grid else "edges", remedy=remedy)
        stated = self.model_dump(include=set(PER_STEP)) | self.chemical.model_dump()
        rates: dict[str, Any] = {
            key: usual / self.dt if stated[key] is None else stated[key] for key, usual in PER_STEP.items()
        }
        lattice = Lattice(
            self.name,
            self._size(builder, topology),
            source=source,
            topology=topology,
            positions=self._positions(builder, topology),
            start_angles=self._start_angles(builder, topology.nodes),
            threshold=self.chemical.threshold,
            wind=np.array([*self.chemical.wind, 0][:3], np.float64),
            **rates,
            **self.model_dump(
                include={"outputs", "dt", "derivative", "slow_every", "ridge", "slow_ridge", "floor", "sweeps"}
            ),
            **self.angles.model_dump(exclude={"start"}),
        )
        _check_rates(builder, lattice)
        return lattice

    def _topology(self, builder: Builder) -> Topology:
        if (self.grid is None) == (self.edges is None):
            raise builder.error("give either `grid: [rows, columns]`, or `edges:` as a list of pairs of nodes")
        if self.grid is None:
            return _checked_topology(builder, builder.array(self.edges, "edges"), self.nodes)
        if not 2 <= (nodes := math.prod(self.grid)) <= NODES_MAX:
            raise builder.error(f"a lattice has 2 to {NODES_MAX:,} nodes, not {nodes:,}", "grid")
        if self.nodes not in (None, nodes):
            raise builder.error(f"the grid has {nodes:,} nodes; remove `nodes`", "nodes")
        return Topology(nodes, grid_edges(*self.grid))

    def _size(self, builder: Builder, topology: Topology) -> int:
        if not self.outputs or len(set(self.outputs)) < len(self.outputs):
            raise builder.error("list at least one output, and none twice", "outputs")
        size = sum(output_sizes(topology)[part] for part in self.outputs)
        if size > limits.LAYER_SIZE:
            message = f"the outputs are {size:,} values, past the limit of {limits.LAYER_SIZE:,}"
            raise builder.error(f"{message}; list fewer, as in `outputs: [target, prediction]`", "outputs")
        return size

    def _positions(self, builder: Builder, topology: Topology) -> Floats:
        if self.relief and (self.grid is None or self.positions is not None):
            raise builder.error("relief applies only to a `grid` without `positions`; remove it", "relief")
        if self.positions is None:
            if self.grid:
                return grid_positions(*self.grid, self.relief)
            if any(self.chemical.wind):
                raise builder.error("a wind needs the nodes' `positions`; give them, or remove it", "chemical", "wind")
            return np.zeros((topology.nodes, 3))
        positions = builder.array(self.positions, "positions")
        if positions.shape not in ((topology.nodes, 2), (topology.nodes, 3)):
            message = (
                f"the shape is {list(positions.shape)}; give 2 or 3 coordinates for each of {topology.nodes} nodes"
            )
            raise builder.error(message, "positions")
        return np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))

    def _start_angles(self, builder: Builder, nodes: int) -> Floats:
        if self.angles.start is None:
            return unit(np.random.default_rng(self.seed).standard_normal((nodes, 3)))
        angles = builder.array(self.angles.start, "angles", "start")
        if angles.shape != (nodes, 3) or not unit(angles).any(axis=1).all():
            raise builder.error(f"give a 3-vector other than zero for each of the {nodes} nodes", "angles", "start")
        return unit(angles)


def _checked_topology(builder: Builder, edges: Floats, nodes: int | None) -> Topology:
    limit = nodes or NODES_MAX
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise builder.error(f"the shape is {list(edges.shape)}; give a pair of nodes for each edge", "edges")
    repeats = np.ones(len(edges), bool)
    repeats[np.unique(np.sort(edges), axis=0, return_index=True)[1]] = False
    faults = {
        f"must join nodes numbered 0 to {limit - 1:,}": ~np.isin(edges, np.arange(limit)).all(axis=1),
        "joins a node to itself; remove it": edges[:, 0] == edges[:, 1],
        "is listed twice; edges have no direction, so remove one": repeats,
    }
    for fault, found in faults.items():
        for index in np.flatnonzero(found):
            raise builder.error(f"edge {index}, [{edges[index, 0]:g}, {edges[index, 1]:g}], {fault}", "edges")
    topology = Topology(nodes or int(edges.max()) + 1, edges.astype(np.int64))
    if nodes is None and not topology.degrees.all():  # most often they were numbered from 1
        remedy = f"number the nodes from 0, or if that is meant, state their number, as in `nodes: {topology.nodes}`"
        raise builder.error(f"node {topology.degrees.argmin()} has no edge; {remedy}", "edges")
    for node in np.flatnonzero(topology.degrees > DEGREE_MAX):
        message = f"node {node} has {topology.degrees[node]:,} edges, past the limit of {DEGREE_MAX}; remove some"
        raise builder.error(message, "edges")
    return topology


def _check_rates(builder: Builder, lattice: Lattice) -> None:
    for key, steps in (("rate", 1), ("slow_rate", lattice.slow_every)):
        if getattr(lattice, key) > (most := 0.5 / (steps * lattice.dt)):
            raise builder.error(f"the estimator would remember under two samples; lower {key} to {most:g} or less", key)
    links = lattice.topology
    outflow = links.total(lattice.diffusion + abs(lattice.wind_along_links)[None])[0] + lattice.decay
    if (moved := lattice.dt * outflow.max()) > 1:
        message = f"node {outflow.argmax()} would move {moved:.3g} times its chemical in one step, which is unstable"
        raise builder.error(f"{message}; lower `diffusion`, `decay` or `wind`", "chemical")

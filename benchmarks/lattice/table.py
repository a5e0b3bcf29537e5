"""Prints the published table of the lattice beside the float model under the published protocol. Exits 1 on a miss.

python benchmarks/lattice table
"""

from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np
from compiled import print_head, print_row

from ntc.frontend.load import load
from ntc.ir.arrays import OUT, Floats, Ints, State
from ntc.ir.graph import Graph
from ntc.ops.lattice.model import Lattice
from ntc.resources import EXAMPLES
from ntc.worlds.plant import SCORED_SHARE, Plant

PILOT_STEPS, PILOT_SEED, NOISE_SHARE = 600, 24301, 0.05
PUBLISHED = {
    "law NMSE, scored after the update": ("0.038", "0.009"),
    "law NMSE, scored before the update": ("0.0415", "0.010"),
    "alignment, first 50 steps": ("0.502", "0.024"),
    "alignment, last 200 steps": ("0.817", "0.106"),
    "corr(q, kappa)": ("0.64", "0.10"),
    "corr(w, kappa)": ("0.35", "0.17"),
    "corr(q, kphys)": ("0.33", "0.10"),
    "corr(w, kphys)": ("0.39", "0.18"),
}


class ExactLattice(Lattice):
    """The published learner solves exactly at every sample, fits no leak, and smooths its weights over nearby edges."""

    def solved(self, matrix: Floats, right: Floats, last: Floats) -> Floats:
        return np.asarray(np.linalg.solve(matrix, right[..., None])[..., 0], np.float64)

    def slow_turn(self, state: State, regressors: Floats, target: Floats) -> State:
        links, new = self.topology, self.swept("slow", state, regressors, target)
        weights = new["slow_coefficients"][:, links.links_of_edges].mean(axis=2)
        at_nodes = links.total(weights[:, links.edge]) / np.maximum(links.degrees, 1)
        return new | {"weights": (weights + links.along_edges(at_nodes)) / 2}


def published_graph(turning: bool = True) -> Graph:
    graph = load(EXAMPLES / "lattice/net.yaml").graph
    source, lattice = graph.layers
    keys = {field.name: getattr(lattice, field.name) for field in fields(lattice)}
    lattice = replace(ExactLattice(**keys), derivative="weak", floor=1e-6)
    return replace(graph, layers=(source, lattice if turning else replace(lattice, pull=0, drift=0)))


def closed_loop(plant: Plant, seeds: Ints, steps: int) -> Iterator[tuple[Floats, State]]:
    """Yields the true field and the learner's state.

    Unlike on a device, the jump to the first sample is learned from, and the true field releases the chemical.
    """
    inputs, _ = plant.reset(seed=seeds)
    state = plant.lattice.initial(len(seeds)) | {"angles": plant.angles, "filled": np.ones((len(seeds), 1))}
    for _ in range(steps):
        field = plant.field
        state = plant.lattice.advance(state, inputs, field)
        inputs = plant.step(state[OUT])[0]
        yield field, state


def measure(graph: Graph, runs: int = 15, steps: int = 4000) -> dict[str, Floats]:
    """Each row of the table, for each run."""
    seeds = np.arange(runs)
    pilot = np.array([field for field, _ in closed_loop(Plant(graph, noise=0), seeds ^ PILOT_SEED, PILOT_STEPS)])
    plant = Plant(graph, steps, NOISE_SHARE * pilot.std(axis=(0, 2)))
    links, sums = plant.lattice.topology, np.zeros((2, runs))
    for step, (_, state) in enumerate(closed_loop(plant, seeds, steps)):
        if step >= (1 - SCORED_SHARE) * steps:
            target = state[OUT][:, plant.lattice.output_places["target"]]
            regressors = state["windows"][:, links.neighbour] - state["windows"][:, links.owner]
            sums += np.square([target - links.total(state["fast_coefficients"] * regressors), target]).sum(axis=2)
    figures, (physical, whole) = plant.figures(), plant.conductances(steps - 1)
    correlations = [
        np.array([np.corrcoef(one, other)[0, 1] for one, other in zip(learned, true, strict=True)])
        for true in (whole, physical)
        for learned in (plant.aligned, state["weights"])
    ]
    rows = [sums[0] / sums[1], plant.score(), figures["alignment_first"], figures["alignment_last"], *correlations]
    return dict(zip(PUBLISHED, rows, strict=True))


def as_printed(value: float, published: str) -> str:
    return f"{value:.{len(published) - 2}f}"


def main() -> None:
    turning, still = measure(published_graph()), measure(published_graph(turning=False))
    print_head("Mean (sd) of 15 runs", "Published", "Float model", "With angles that never move")
    missed = False
    for name, published in PUBLISHED.items():
        ours, control = (
            tuple(map(as_printed, (table[name].mean(), table[name].std()), published)) for table in (turning, still)
        )
        print_row(name, *("{} ({})".format(*cell) for cell in (published, ours, control)))
        missed |= ours != published
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()

"""Prints the figures of the lattice in generated C. Exits 1 on a miss.

python benchmarks/lattice device [plant] [maze] [scale] [cycles] [soak]
"""

import math
import sys
import time
from collections.abc import Callable

import numpy as np
from compiled import model_of, print_head, print_row
from estimators.running import Device

import ntc
from ntc.frontend.load import Model
from ntc.ir.arrays import Floats
from ntc.ops.lattice.topology import Topology, grid_edges
from ntc.resources import EXAMPLES
from ntc.worlds.medium import diffuse

EXAMPLE = EXAMPLES / "lattice/net.yaml"
NMSE_MAX, RISE_MIN, COST_RATIO_MAX = 0.05, 0.2, 2
DT, RANGE = 0.01, 10
WARM_STEPS = 300  # after which the gate is open
NODE_STEPS = 200_000
BLOCK = 6000  # steps: 24 time constants of the slow estimator
ERROR_MAX = 0.05


def _spread(values: Floats) -> str:
    return f"{np.mean(values):.4f} ({np.std(values):.4f})"


def plant(runs: int = 15, ticks: int = 4000) -> bool:
    print_head(f"Mean (sd) of {runs} runs", "Law NMSE", "NMSE of the last target", "Alignment, first", "Last")
    for engine in ("float", "c"):
        result = ntc.loop(EXAMPLE, world="plant", trials=runs, ticks=ticks, engine=engine)
        figures = {name: np.array(values) for name, values in result["figures"].items()}
        print_row(engine, _spread(result["scores"]), *map(_spread, figures.values()))
    rise = np.mean(figures["alignment_last"] - figures["alignment_first"])
    return bool(result.ok and np.mean(result["scores"]) <= NMSE_MAX and rise >= RISE_MIN)


def maze(mazes: int = 40, ticks: int = 2500) -> bool:
    result = ntc.loop(EXAMPLE.with_name("maze.yaml"), world="maze", trials=mazes, ticks=ticks)
    shares = {name: np.ravel(values) for name, values in {"learned": result["scores"], **result["figures"]}.items()}
    print_head(f"{mazes} mazes", "Tokens that arrive", "Gain on no learning, with its standard error")
    for name, share in shares.items():
        gain = 100 * (share - shares["no_learning"])
        print_row(name, f"{share.mean():.0%}", f"{gain.mean():+.1f} ({gain.std(ddof=1) / np.sqrt(mazes):.1f}) points")
    return result.ok


def square(side: int, **keys: object) -> Model:
    layer = {"name": "lattice", "type": "lattice", "grid": [side, side], "dt": DT, **keys}
    return model_of(name="net", input={"range": [-RANGE, RANGE]}, layers=[layer])


def waves(inputs: int, steps: int) -> Floats:
    """[steps, inputs]: noisy, and alike at every node, so that every size of graph has the same work for each."""
    random = np.random.default_rng(0)
    turns = np.outer(np.arange(steps), random.uniform(0.01, 0.05, inputs)) + random.uniform(0, 2 * np.pi, inputs)
    return np.sin(turns) + random.normal(0, 0.02, turns.shape)


def _cost_of_a_node(side: int) -> float:
    """CPU seconds for a step: the least of five timings, each of at least NODE_STEPS."""
    device, nodes = Device(square(side)), side**2
    device.play(waves(2 * nodes, WARM_STEPS))
    frames, times = waves(2 * nodes, 5 * math.ceil(NODE_STEPS / nodes / 5)), []  # whole turns of the slow estimator
    for _ in range(5):
        start = time.process_time()
        device.play(frames)
        times.append(time.process_time() - start)
    return min(times) / len(frames) / nodes


def scale(sides: tuple[int, ...] = (7, 20, 50, 100)) -> bool:
    costs = [_cost_of_a_node(side) for side in sides]
    print_head("Nodes", *(f"{side**2:,}" for side in sides))
    print_row("Host step, ns a node", *(f"{1e9 * cost:.0f}" for cost in costs))
    return max(costs) <= COST_RATIO_MAX * min(costs)


def cycles(cores: tuple[str, ...] = ("cortex-m4", "cortex-m0plus")) -> bool:
    print_head("Core", "Estimated cycles, mean", "Max", "RAM", "Flash", "Stack")
    results = {core: ntc.hil(EXAMPLE, port=f"sim://{core}") for core in cores}
    for core, result in results.items():
        sizes = (result[f"{kind}_bytes"] for kind in ("ram", "flash", "stack"))
        print_row(core, *(f"{count:,.0f}" for count in (result["cycles"]["mean"], result["cycles"]["max"], *sizes)))
    return all(result.ok for result in results.values())


def driven(links: Topology, conductance: float) -> Floats:
    """BLOCK frames of a medium with noise of 0.001, in which every node's drive jumps every 10 steps."""
    random, field, frames = np.random.default_rng(0), np.zeros((1, links.nodes)), []
    for drive in np.repeat(random.uniform(-3, 3, (BLOCK // 10, links.nodes)), 10, axis=0):
        drive = drive - drive.mean()
        field = diffuse(links, np.full((1, len(links.edges)), DT * conductance), 1, field + DT * drive)
        frames.append(np.append(field + random.normal(0, 0.001, links.nodes), drive))
    return np.array(frames)


def soak(steps: int = 10**7) -> bool:
    """Each instance learns a medium, goes through an ordeal, and must keep that and then learn another medium."""
    model = square(3, outputs=["angles", "weights"])
    links, random = Topology(9, grid_edges(3, 3)), np.random.default_rng(0)
    first, second = driven(links, 2), driven(links, 5)
    ordeals = {
        "nothing (no steps)": first[:0],
        "a live signal": first,
        "silence": 0 * first,
        "a constant": 0 * first + random.uniform(-RANGE, RANGE, first.shape[1]),
        "the range's ends at random": random.choice([-RANGE, RANGE], first.shape),
    }
    print_head(f"{steps:,} steps of", "Mean weight after", "Largest error on the new medium", "Flags")
    met = True
    for name, block in ordeals.items():
        device = Device(model)
        last = device.play(first)[-1]
        for _ in range(math.ceil(steps / BLOCK) if len(block) else 0):
            last = device.play(block)[-1]
        angles, weights = np.split(last, [3 * links.nodes])
        error = abs(device.play(second)[-1, len(angles) :] / 5 - 1).max()
        print_row(name, f"{weights.mean():.2f}", f"{error:.1%}", device.flags)
        met &= max(error, abs(weights / 2 - 1).max()) <= ERROR_MAX
        met &= not device.flags and np.allclose(np.square(angles).reshape(-1, 3).sum(axis=1), 1)
    return met


def main() -> None:
    parts: dict[str, Callable[[], bool]] = {
        "plant": plant,
        "maze": maze,
        "scale": scale,
        "cycles": cycles,
        "soak": soak,
    }
    missed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    raise SystemExit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()

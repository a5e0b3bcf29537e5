"""Whether the weights of the generated C find a medium's conductances, and keep them through a rest. Exits 1 on a miss.

python benchmarks/lattice upkeep [RUNS]
"""

import sys
from collections.abc import Iterator

import numpy as np
from compiled import model_of, print_head, print_row
from estimators.running import Device
from scipy.signal import lfilter

from ntc.ir.arrays import Floats

EDGES = [[0, 1], [1, 2], [0, 2], [2, 3]]
SLOW = np.array([2, 0.5, 1, 0.3]) / 100  # conductances, per step
QUICK = 50 * SLOW  # the field settles in two or three samples
INDOORS, OUTDOORS = 293, 278
LIVE, REST = 4000, 20_000  # steps: 16 and 80 memories of the slow estimator
FIRST_SEED = 500  # lower ones were in view when the constants were chosen


def medium(conductances: Floats, drives: Floats, leak: float = 0) -> Floats:
    """[steps, (observations, drives)], by implicit Euler steps. The drives also make up for the leak at the start."""
    ends = np.eye(4)[np.array(EDGES)]
    incidence = ends[:, 0] - ends[:, 1]
    rates, modes = np.linalg.eigh(incidence.T * conductances @ incidence + leak * np.eye(4))
    moves = [lfilter([1], [1 + rate, -1], drive) for rate, drive in zip(rates, (drives @ modes).T, strict=True)]
    return np.hstack([INDOORS + (modes @ moves).T, drives + leak * (INDOORS - OUTDOORS)])


def trials(random: np.random.Generator) -> Iterator[tuple[str, Floats, Floats, float]]:
    """Each one's name, its frames, its last conductances, and the largest error that passes."""

    def drives(steps: int = LIVE, hold: int = 40, size: float = 0.05, balanced: bool = True) -> Floats:
        jumps = np.repeat(random.uniform(-size, size, (steps // hold, 4)), hold, axis=0)
        return np.asarray(jumps - balanced * jumps.mean(axis=1, keepdims=True))

    def noisy(frames: Floats, deviation: float) -> Floats:
        return frames + np.pad(random.normal(0, deviation, (len(frames), 4)), ((0, 0), (0, 4)))

    def then(first: Floats, row: Floats) -> Floats:
        return np.vstack([first, np.tile(row, (REST, 1))])

    first = drives()
    live, held = medium(SLOW, first), medium(SLOW, then(first, first[-1]))
    yield "Driven", live, SLOW, 0.01
    yield "Driven, noise 0.1", noisy(live, 0.1), SLOW, 0.4
    yield "A signal below its noise of 0.5", noisy(live, 0.5), SLOW, 2
    for leak in (2e-4, 1e-2):
        yield f"A leak of {leak:g} a step", medium(SLOW, drives(balanced=False), leak), SLOW, 0.05
    yield "Settles in 2 or 3 steps, and jumps every 500", medium(QUICK, drives(8000, 500, 1)), QUICK, 0.3
    for name, scale in (("A new medium", 1), ("A new medium, with a twentieth of the drive", 20)):
        after = medium(SLOW[::-1], drives(2 * LIVE) / scale)
        yield f"{name}, noise 0.001", noisy(np.vstack([live, after]), 0.001), SLOW[::-1], 0.1
    yield "Rest: the drives are held", held, SLOW, 0.02
    yield "Rest: the same, noise 0.01", noisy(held, 0.01), SLOW, 0.1
    coarse = np.rint(noisy(held, 0.005)[:, :4] * 32) / 32
    yield "Rest: the same, read in steps of 1/32", np.hstack([coarse, held[:, 4:]]), SLOW, 0.1
    yield "Rest: no drive, noise 0.01", noisy(medium(SLOW, then(first, 0 * first[-1])), 0.01), SLOW, 0.1
    leaky = drives(balanced=False)
    yield "Rest: a leak of 0.002, noise 0.01", noisy(medium(SLOW, then(leaky, leaky[-1]), 0.002), 0.01), SLOW, 0.1
    yield "Rest: the inputs stick", then(live, live[-1]), SLOW, 0.05
    yield "Rest: they stick, noise 0.01", noisy(then(live, live[-1]), 0.01), SLOW, 0.5
    jump = random.normal(0, np.repeat([5, 0.03], 4))
    yield "Rest: they jump to other constants", then(live, live[-1] + jump), SLOW, 0.2


def main(runs: int = 20) -> int:
    layer = {"name": "heat", "type": "lattice", "edges": EDGES, "dt": 1, "outputs": ["weights", "determined"]}
    device = Device(model_of(input={"ranges": [[0, 400], [-20, 20]]}, layers=[layer]))
    rows: dict[tuple[str, float], list[tuple[float, float]]] = {}
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        for name, frames, conductances, limit in trials(np.random.default_rng(seed)):
            weights, determined = np.split(device.init().play(frames)[-1], 2)
            rows.setdefault((name, limit), []).append((abs(weights / conductances - 1).max(), determined.mean()))

    print_head("Trial", "Worst edge's error: median", "Largest", "Edges determined")
    missed = []
    for (name, limit), figures in rows.items():
        errors, determined = np.transpose(figures)
        print_row(name, f"{np.median(errors):.1%}", f"{errors.max():.1%}", f"{determined.mean():.0%}")
        missed.append(errors.max() > limit or (name.startswith("Rest") and determined.any()))
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""The generated C on two of NIST's Statistical Reference Datasets, which are not part of the project.

python benchmarks/spline pairs FOLDER

FOLDER holds Hahn1.dat and Chwirut1.dat. Each split learns from 70% of the points, and is scored on the rest.
"""

import sys
from pathlib import Path

import numpy as np
from compiled import in_c, model_of, print_head, print_row

from ntc.engines.base import Engine
from ntc.ir.arrays import Floats

SPLITS, OFFSETS, HEADER_LINES = 20, (0, 1000, 10**6), 60
RMS_MAX = {"Hahn1.dat": 0.15, "Chwirut1.dat": 3.6}  # NIST's own fit of all of Chwirut1 leaves 3.36


def held_out_errors(engine: Engine, pairs: Floats, splits: int) -> Floats:
    """The RMS of each split."""
    random = np.random.default_rng(0)
    shuffled, taught = np.stack([random.permutation(pairs) for _ in range(splits)], axis=1), int(0.7 * len(pairs))
    engine.reset(splits)
    for pair in shuffled[:taught]:
        engine.step(pair)
    engine.control("f", "freeze", np.ones(splits, int))
    errors = [engine.step(pair * [1, 0])[:, 0] - pair[:, 1] for pair in shuffled[taught:]]
    return np.asarray(np.sqrt(np.mean(np.square(errors), axis=0)))


def main(folder: Path, splits: int = SPLITS) -> int:
    print_head("Set", "Added to y", "Mean RMS", "Worst split")
    met = True
    for name, limit in RMS_MAX.items():
        pairs = np.loadtxt(folder / name, skiprows=HEADER_LINES)[:, ::-1]
        for offset in OFFSETS:
            span, moved = [pairs[:, 0].min(), pairs[:, 0].max()], pairs + np.array([0, offset])
            ranges = [span, [0, 2 * moved[:, 1].max()]]
            engine = in_c(model_of(input={"ranges": ranges}, layers=[{"name": "f", "type": "spline", "span": span}]))
            errors = held_out_errors(engine, moved, splits)
            print_row(f"`{name}`", f"{offset:,}", f"{errors.mean():.3f}", f"{errors.max():.3f}")
            met &= errors.mean() <= limit and not engine.flags().any()
    return int(not met)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

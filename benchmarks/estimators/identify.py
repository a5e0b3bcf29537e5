"""examples/identify on the plant du/dt = -a u + b I, beside a fit to finite differences."""

import numpy as np
from compiled import in_c, model_of, print_head, print_row

from estimators.running import IDENTIFY, PLAIN, example, outputs
from ntc.frontend.load import Model
from ntc.ir.arrays import Floats

DT, HOLD = 0.01, 50  # the drive is drawn anew every HOLD steps
ERROR_MAX = 0.05  # of the mean over runs
CASES = [  # a, b, the noise as a share of the deviation of u, the size of I, and u at the start
    (2, 3, 0.05, 1, 0),
    (2, 3, 0.2, 1, 0),
    (2, 3, 0.5, 1, 0),
    (2, 3, 0.5, 1, 30),
    (0.5, 3, 0.5, 1, 0),
    (10, -3, 0.5, 1, 0),
    (2, 3, 0.2, 0.001, 0),
    (2, 0.003, 0.2, 1000, 0),
    (2, 3000, 0.2, 0.001, 0),
]


def plant(a: float, b: float, noise: float, size: float, start: float, runs: int, steps: int) -> Floats:
    """[runs, steps, (u, I)], by implicit Euler."""
    random = np.random.default_rng(0)
    drive = np.repeat(random.choice([-size, size], (runs, steps // HOLD)), HOLD, axis=1)
    u = np.full((runs, steps + 1), float(start))
    for step in range(steps):
        u[:, step + 1] = (u[:, step] + b * DT * drive[:, step]) / (1 + a * DT)
    return np.stack([u[:, 1:] + noise * u[:, steps // 2 :].std() * random.normal(size=drive.shape), drive], axis=-1)


def finite_differences() -> Model:
    """The same regression with no window: one that lasts a tenth of a step keeps 5e-5 of the past."""
    slope = {"name": "slope", "type": "smooth", "channels": 0, "rate": 10 / DT, "dt": DT, "emit": "derivative"}
    regressors = [{"from": "input", "channels": 0, "scale": -1}, {"from": "input", "channels": 1}]
    law = {"name": "law", "type": "ridge", "target": "slope", "regressors": regressors, "memory": 1000, "span": 16384}
    return model_of(input={"size": 2, "range": [-8000, 8000]}, layers=[slope, law])


def report(runs: int = 10, steps: int = 6000) -> bool:
    inputs = np.concatenate([plant(*case, runs, steps) for case in CASES])
    engines = [in_c(model) for model in (example(IDENTIFY), example(PLAIN), finite_differences())]
    found = np.stack([outputs(engine, inputs)[:, -1].reshape(-1, runs, 2) for engine in engines], axis=1)
    errors = found[:, 0] / np.array(CASES)[:, None, :2] - 1
    print_head(
        "a, b", "Noise", "Size of I", "First u", "`net.yaml`", "Its scatter", "`plain.yaml`", "Finite differences"
    )
    for (a, b, noise, size, start), means, error in zip(CASES, found.mean(axis=2), errors, strict=True):
        ours, *others = (f"{mean[0]:.3g}, {mean[1]:.4g}" for mean in means)
        print_row(f"{a}, {b}", f"{noise:.0%}", size, start, ours, f"{error.std(axis=0).max():.1%}", *others)
    return bool(abs(errors.mean(axis=1)).max() <= ERROR_MAX and not engines[0].flags().any())

"""What a ridge regression keeps of its law when its regressors stop teaching it, and what it then says of that law."""

from collections.abc import Iterator

import numpy as np
from compiled import model_of, print_head, print_row

from estimators.running import Device
from ntc.ir.arrays import Floats

MEMORY = 100
START, STEPS = 6 * MEMORY, 46 * MEMORY  # of the trial, and in all
LAW = np.array([2.0, -1])
NOISE_HELD = 0.15  # up to this share of the movement, the law must be kept; a lost one is never determined
ERROR_MAX = 0.15
FIRST_SEED = 100  # lower ones were in view when the constants were chosen


def trials(random: np.random.Generator) -> Iterator[tuple[str, float, Floats, Floats]]:
    """Each one's name, its noise, its clean samples [steps, (z, y)] and its last law."""
    since = np.maximum(np.arange(STEPS) - START + 1, 0)[:, None]
    moving, before = random.normal(size=(STEPS, 2)), since == 0
    one_rests = np.where(before, moving, moving * [1, 0])

    def sampled(regressors: Floats, later: Floats = LAW) -> tuple[Floats, Floats]:
        return np.column_stack([regressors, (regressors * np.where(before, LAW, later)).sum(axis=1)]), later

    for noise in (0.05, 0.15, 0.25, 0.5):
        yield "One regressor rests", noise, *sampled(one_rests)
        yield "Both rest, at 1", noise, *sampled(np.where(before, moving, 1))
    yield (
        "One fades, with a time constant of 8 memories",
        0.05,
        *sampled(moving * np.exp(-since / [np.inf, 8 * MEMORY])),
    )
    yield "Both move as one", 0.05, *sampled(np.where(before, moving, moving[:, :1]))
    for count, size in ((40, 1), (4, 100)):
        samples, _ = sampled(one_rests)
        samples[random.integers(START + MEMORY, STEPS, count), 1] += size
        yield f"One rests, with {count} glitches of {size}", 0.05, samples, LAW
    yield "One rests, and the other's coefficient changes", 0.05, *sampled(one_rests, np.array([3.0, -1]))
    yield (
        "One moves a twentieth as much, in a new law",
        0.002,
        *sampled(np.where(before, moving, moving / [1, 20]), -LAW),
    )
    yield "Both rest, at 0.3", 0.05, *sampled(np.where(before, moving, 0.3))


def report(runs: int = 20) -> bool:
    terms = {"regressors": {"channels": "0..1"}, "target": {"channels": 2}}
    layer = {"name": "law", "type": "ridge", "memory": MEMORY, "determined": True, **terms}
    device = Device(model_of(input={"size": 3, "range": [-400, 400]}, layers=[layer]))
    rows: dict[tuple[str, float], list[tuple[float, float, float]]] = {}
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        random = np.random.default_rng(seed)
        for name, noise, samples, law in trials(random):
            outputs = device.init().play(samples + random.normal(0, noise, samples.shape))
            first, last = abs(outputs[START - 1, :2] - LAW).max(), abs(outputs[-1, :2] - law).max()
            rows.setdefault((name, noise), []).append((first, last, outputs[-1, 2]))

    print_head("For 40 memories", "Noise", "Error before", "After: median", "Worst", "Determined")
    met = True
    for (name, noise), figures in rows.items():
        first, last, determined = np.transpose(figures)
        errors = np.median(first), np.median(last), last.max()
        print_row(name, f"{noise:.1%}", *(f"{error:.3f}" for error in errors), f"{determined.mean():.0%}")
        met &= not (determined * last > 2 * ERROR_MAX).any() and bool(noise > NOISE_HELD or errors[1] < ERROR_MAX)
    return met

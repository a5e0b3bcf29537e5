"""examples/identify on simulated plants, and through idle time."""

from dataclasses import dataclass

import numpy as np
from compiled import print_head, print_row
from scipy.signal import lfilter

from estimators.running import IDENTIFY, Device, example
from ntc.ir.arrays import Floats

DT, HOLD = 0.01, 50  # the drive is drawn anew every HOLD steps
STEPS, IDLE_STEPS = 6000, 30_000
SEED = 2027  # not one that the layer's constants were chosen on
IDLE_MOVE_MAX = 0.01


@dataclass(frozen=True)
class Plant:
    """du/dt = -a (u - offset) + b I, with I held between samples."""

    a: float
    b: float
    noise: float = 0  # as a share of the deviation of u
    offset: float = 0
    size: float = 1  # of the drive
    start: float = 0  # from rest
    reads_first: bool = False  # whether a row's u is read before its I is applied

    def log(self, drive: Floats, random: np.random.Generator) -> Floats:
        """[steps, (u, I)]"""
        kept, drive = np.exp(-self.a * DT), self.size * drive
        u = lfilter([0] * self.reads_first + [(1 - kept) * self.b / self.a], [1, -kept], drive)
        u += self.noise * u[:STEPS].std() * random.normal(size=len(u)) + self.start * kept ** np.arange(len(u))
        return np.column_stack([self.offset + u, drive])


PLANTS = [
    Plant(2, 3, 0.05),
    Plant(2, 3, 0.5, offset=293, reads_first=True),
    Plant(2, 3, 0.5, start=30),
    Plant(0.5, 3, 0.5),
    Plant(10, -3, 0.5),
    Plant(50, 3, 0.5),
    Plant(50, 3, 0.5, offset=293, reads_first=True),
    Plant(2, 0.003, 0.2, size=1000),
    Plant(2, 3000, 0.2, size=0.001),
]


def steps_of(random: np.random.Generator, steps: int) -> Floats:
    return np.repeat(random.choice([-1.0, 1.0], steps // HOLD), HOLD)


def report(runs: int = 200, error_max: float = 0.02) -> bool:
    device, random = Device(example(IDENTIFY)), np.random.default_rng(SEED)
    return _plants(device, random, runs, error_max) & _idle(device, random, max(runs // 10, 1))


def _plants(device: Device, random: np.random.Generator, runs: int, error_max: float) -> bool:
    met = True
    print_head("a, b", "Noise", "Also", "Bias of a, b", "Scatter", "Determined")
    for plant in PLANTS:
        found = []
        for _ in range(runs):
            found.append(device.init().play(plant.log(steps_of(random, STEPS), random))[-1])
            met &= not device.flags
        errors = np.array(found)[:, :2] / (plant.a, plant.b) - 1
        notes = {
            f"offset {plant.offset:g}": plant.offset,
            f"starts {plant.start:g} from rest": plant.start,
            f"drive of {plant.size:g}": plant.size != 1,
            "reads first": plant.reads_first,
        }
        print_row(
            f"{plant.a:g}, {plant.b:g}",
            f"{plant.noise:.0%}",
            ", ".join(note for note, holds in notes.items() if holds),
            ", ".join(f"{bias:+.1%}" for bias in errors.mean(axis=0)),
            f"{errors.std(axis=0).max():.1%}",
            f"{np.array(found)[:, 3].mean():.0%}",
        )
        met &= bool(abs(errors.mean(axis=0)).max() <= error_max)
    return met


def _idle(device: Device, random: np.random.Generator, runs: int) -> bool:
    met, old, new = True, Plant(2, 3, 0.05, offset=20), Plant(4, -1, 0.05, offset=20)
    print_head(f"{IDLE_STEPS:,} steps with the drive at", "Largest move of a or b", "Largest error on a new plant")
    for level, drive_noise in ((0, 0), (1, 0), (1, 0.02)):
        moves, errors = [], []
        for _ in range(runs):
            log = old.log(np.append(steps_of(random, STEPS), np.full(IDLE_STEPS, level)), random)
            log[:, 1] += drive_noise * random.normal(size=len(log))
            laws = device.init().play(log)[STEPS - 1 :, :2]
            moves.append(abs(laws / laws[0] - 1).max())
            errors.append(abs(device.play(new.log(steps_of(random, STEPS), random))[-1, :2] / (new.a, new.b) - 1).max())
        drive = f"{level}, read with noise of {drive_noise}" if drive_noise else level
        print_row(drive, f"{max(moves):.2%}", f"{max(errors):.1%}")
        met &= bool(max(moves) < IDLE_MOVE_MAX and max(errors) < 0.05)
    return met

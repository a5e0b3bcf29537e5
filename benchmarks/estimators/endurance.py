"""Runs the examples' generated C through long trials, and then asks each for a new law."""

from collections.abc import Callable

import numpy as np
from compiled import print_head, print_row

from estimators.identify import Plant, steps_of
from estimators.running import FORECAST, IDENTIFY, Device, example
from ntc.ir.arrays import Floats

BLOCK = 20_000  # steps; a trial repeats them
ERROR_MAX = 0.05
GROWTH_MAX = 10  # of the largest output, over that with a live signal
NEW_PLANT = (4, -1)


def _cycles(period: float) -> Floats:
    return np.sin(2 * np.pi * np.arange(BLOCK) / period)[:, None]


def _log(a: float, b: float, noise: float) -> Floats:
    random = np.random.default_rng(0)
    return Plant(a, b, noise).log(steps_of(random, BLOCK), random)


def _plant_error(device: Device) -> float:
    return float(abs(device.play(_log(*NEW_PLANT, noise=0.05))[-1, :2] / NEW_PLANT - 1).max())


def _forecast_error(device: Device) -> float:
    x = _cycles(7.3)
    return float(abs(device.play(x)[-101:-1] - x[-100:]).max())


def report(samples: int = 10**7) -> bool:
    noise = 0.3 * np.random.default_rng(0).normal(size=(BLOCK, 1))
    subjects: list[tuple[str, Floats, Floats, Callable[[Device], float]]] = [
        (IDENTIFY, _log(2, 3, noise=0.2), np.array([1.5, 1]), _plant_error),
        (FORECAST, _cycles(11) + noise, np.array([1.5]), _forecast_error),
    ]
    met = True
    print_head("Example", f"{samples:,} steps of", "Largest output", "Flags", "Error on a new law afterwards")
    for name, live, constant, error_afterwards in subjects:
        device = Device(example(name))
        for trial, block in {"a live signal": live, "silence": 0 * live, "a constant": 0 * live + constant}.items():
            device.init()
            usual = abs(device.play(live)).max()
            largest = max(abs(device.play(block)).max() for _ in range(samples // BLOCK))
            error = error_afterwards(device)
            print_row(name, trial, f"{largest:.3g}", device.flags, f"{error:.2%}")
            met &= bool(largest <= GROWTH_MAX * usual) and not device.flags and error <= ERROR_MAX
    return met

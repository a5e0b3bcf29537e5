"""Writes the example's synthetic data: pulses charge a leaky sensor, which is read with noise at each pulse.

python make_events.py [EVENTS.csv]
"""

import sys

import numpy as np
from numpy.typing import NDArray

EVENTS, TAU_MS, NOISE = 1025, 50.0, 0.15


def response(trace: NDArray[np.float64]) -> NDArray[np.float64]:
    """It switches on near 1, and sags beyond 2."""
    return np.asarray(4 * trace**4 / (1 + trace**4) - 1.5 * np.tanh(np.maximum(trace - 2, 0) ** 2))


def traces_of(gaps: NDArray[np.float64], jumps: NDArray[np.float64]) -> NDArray[np.float64]:
    """Just after each event."""
    traces = [0.0]
    for gap, jump in zip(gaps, jumps, strict=True):
        traces.append(traces[-1] * np.exp(-gap / TAU_MS) + jump)
    return np.array(traces[1:])


def events() -> NDArray[np.float64]:
    random = np.random.default_rng(0)
    rate = 0.02 + 1.5 * np.sin(np.pi * np.arange(EVENTS) / (EVENTS / 2)) ** 2  # per ms
    gaps, jumps = np.round(random.exponential(1 / rate) + 0.01, 2), np.round(random.uniform(0.02, 0.07, EVENTS), 3)
    readings = response(traces_of(gaps, jumps)) + random.normal(0, NOISE, EVENTS)
    return np.stack([gaps, jumps, np.round(readings, 3)], axis=1)


if __name__ == "__main__":
    path = sys.argv[1] if sys.argv[1:] else "my-events.csv"
    np.savetxt(path, events(), fmt="%g", delimiter=",", header="gap,jump,teacher", comments="")
    print(f"wrote {path}")

"""Holds the float spline to adaptive quadrature, and its generated C to the float spline, on 48 cases.

python benchmarks/spline panel [SEEDS]
"""

import itertools
import math
import sys
from dataclasses import dataclass

import numpy as np
from compiled import in_c, model_of, print_head, print_row
from scipy.integrate import quad_vec
from scipy.interpolate import BSpline

from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Floats
from ntc.ops.spline.model import Spline

SEEDS, MEAN_GAPS, CELLS = 6, (0.02, 0.2, 2, 20), (16, 32)
INTERVALS, SPAN, START = 256, 4.0, 1.9
GRAM_ERROR_MAX, PREDICTION_ERROR_MAX = 1e-10, 1e-3


def net(cells: int, **keys: object) -> dict[str, object]:
    layer = {"name": "f", "type": "spline", "tau": 1, "span": SPAN, "cells": cells, **keys}
    return {"name": "curve", "input": {"ranges": [[0, 1000], [0, SPAN], [-3, 3]]}, "layers": [layer]}


def events(seed: int, mean_gap: float, intervals: int = INTERVALS) -> Floats:
    """Poisson events, with jumps that keep the trace near 1.5 and within the span. The first starts the trace."""
    random = np.random.default_rng(seed)
    gaps = random.exponential(mean_gap, intervals + 1)
    jumps = random.uniform(0, 3 * mean_gap / (1 + mean_gap), intervals + 1)
    jumps[0], traces, x = START, np.empty_like(gaps), 0.0
    for k, gap in enumerate(gaps):
        x *= math.exp(-gap)
        jumps[k] = min(jumps[k], 0.99 * SPAN - x)
        traces[k] = x = x + jumps[k]
    return np.stack([gaps, jumps, np.sin(2 * traces) + 0.3 * traces + random.normal(0, 0.1, len(gaps))], axis=1)


def by_quadrature(layer: Spline, stream: Floats) -> tuple[Floats, Floats]:
    """G and b, integrated over time between knots with SciPy's own B-splines."""
    count = layer.cells + 3
    splines = BSpline(layer.spacing * np.arange(-3, count + 1), np.eye(count), 3)
    knots, total, x = layer.spacing * np.arange(1, layer.cells), np.zeros((count, count + 1)), stream[0, 1]

    def products(time: float, start: float, y: float) -> Floats:
        phi = splines(start * math.exp(-time / layer.tau))
        return np.outer(phi, np.append(phi, y))

    for (gap, jump, _), y in zip(stream[1:], stream[:, 2], strict=False):
        crossings = layer.tau * np.log(x / knots[knots < x])
        total += quad_vec(products, 0, gap, epsrel=1e-13, points=crossings[crossings < gap], args=(x, y))[0]
        x = x * math.exp(-gap / layer.tau) + jump
    return total[:, :-1], total[:, -1]


def outputs(engine: Engine, stream: Floats) -> Floats:
    return np.array([values[0, 0] for _, _, values in engine.steps(stream[None])])


def curve(engine: Engine, span: float, points: int = 100) -> Floats:
    """What it has learned, from 0 to nearly the span: frozen, it is raised by jumps that take no time."""
    engine.clear()
    engine.control("f", "freeze", np.array([1]))
    return np.array([engine.step(np.array([[0, span / points * bool(k), 0]]))[0, 0] for k in range(points)])


@dataclass(frozen=True)
class Errors:
    gram: float  # the largest in G or b, over the largest entry
    online: float  # the largest, over the RMS of the teacher
    curve: float

    @property
    def ok(self) -> bool:
        return self.gram <= GRAM_ERROR_MAX and max(self.online, self.curve) <= PREDICTION_ERROR_MAX


def measure(cells: int, streams: list[Floats]) -> list[Errors]:
    model = model_of(**net(cells))
    layer, in_float, device, errors = model.graph["f"], FloatEngine(model.graph), in_c(model), []
    assert isinstance(layer, Spline)
    for stream in streams:
        rms = math.sqrt(np.mean(stream[:, 2] ** 2))
        online = abs(outputs(device, stream) - outputs(in_float, stream)).max() / rms
        if device.flags().any():
            raise SystemExit("a value left its declared range")
        pairs = zip(layer.equations(in_float.state()["f"]["sums"]), by_quadrature(layer, stream), strict=True)
        gram = max(abs(ours[0] - true).max() / abs(true).max() for ours, true in pairs)
        errors.append(Errors(gram, online, abs(curve(device, SPAN) - curve(in_float, SPAN)).max() / rms))
    return errors


def main(seeds: int = SEEDS, intervals: int = INTERVALS) -> int:
    print_head("Mean gap / tau", "Spacing", "G and b", "Predictions at events", "Final curve", "Passed")
    missed = 0
    for mean_gap, cells in itertools.product(MEAN_GAPS, CELLS):
        errors = measure(cells, [events(seed, mean_gap, intervals) for seed in range(seeds)])
        worst = (f"{max(getattr(case, key) for case in errors):.0e}" for key in ("gram", "online", "curve"))
        print_row(mean_gap, SPAN / cells, *worst, f"{sum(case.ok for case in errors)} of {seeds}")
        missed += sum(not case.ok for case in errors)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""Layers of `type: cell` side by side on one input, for the tests that compare the C and the assembly with NumPy."""

import contextlib
import functools
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
from soak.equations import RandomCell

from ntc.errors import NtcError
from ntc.frontend.load import load

SOURCES = 6
AWKWARD = {
    "stateless": ("y = max(x, 0)", "y"),
    "only_a_test": ("z = x > 0.3", "z"),
    "no_spike": ("z = not x > 0.3", "z"),
    "swapped": ("t = a; a = b; b = t; z = a * x > 0.1", "z", {"start": {"a": 1}}),
    "delayed_bit": ("y = z; v = 0.5 * v + x; z = v > 0.4; v = v - z", "y"),
    "set_to_a_constant": ("z = x + c > 0.6; c = 0.25", "z"),
    "vanishing_factor": ("v = 0.8 * v + x + 1e-13 * w; w = 0.5 * w + 1; z = v > 0.5", "z"),
    "ties": ("n = round(0.5 * k) + floor(x); k = where(k > 6, -7, k + 1)", "n"),
    "signed": ("v = 0.7 * v + x; y = (v > 0.5) - (v < -0.5)", "y"),
    "large_factors": ("w = 0.3 * w + x; v = -0.6 * v + 2.7 * w - 1.3 * x; z = v > 1", "z"),
    "halves": ("w = 0.5 * w + x; v = 0.25 * v - 0.125 * w + 0.3; z = v > 0.3", "z"),
    "after_a_spike": (
        "w = 0.9 * w + 0.1 * u + b * z; u = 0.8 * (u - z) + 0.6 * (x - w); z = u > 0.3",
        "z",
        {"parameters": {"b": [0.1, 0.2, 0.3, 0.4, 0.5]}},
    ),
    "both_sides": ("v = v + x; w = w - x; z = v >= 0.5; v = min(v - 0.25 * z, 3)", "z", {"span": 1.5}),
    "stored_count": ("v = 0.9 * v + 4 * x; n = max(floor(v / 0.3), 0); v -= 0.3 * n", "v", {"max_spikes": 2}),
    "both_flags": ("v += 4 * x; n = max(floor(v / 0.3), 0); v -= 0.3 * n", "n", {"max_spikes": 2, "span": 2}),
    "two_levels": ("z = x > c; c = where(z, 0.5, 0.125)", "z"),
    "counted_aside": ("n = max(floor(x / 0.2), 0); v = 0.5 * v + 0.1 * n; z = v > 0.3", "z"),
    "products": ("v = 0.5 * v + x - 0.3 * v * w; w = 0.9 * w + 0.2 * x * x; z = v > 0.4", "z", {"span": 4}),
    "functions": ("y = tanh(x) + sigmoid(v) / (1 + abs(x)) + exp(min(x, 1)); v = 0.5 * y", "y"),
    "names": (
        "j = 0.5 * j + x; p = int * p + j; self = p > EOF; next = where(self, 0, 0.5 * next + p); e = next > 0.2",
        "e",
        {"parameters": {"int": [0.1, 0.2, 0.3, 0.4, 0.5], "EOF": 0.7}},
    ),
}


def _program(layers, state):
    with tempfile.TemporaryDirectory() as folder:
        net = Path(folder, "net.yaml")
        net.write_text(json.dumps({"input": {"kind": "signed"}, "precision": {"state": state}, "layers": layers}))
        return load(net).program


def _layer(random, name, size, step, emit, keys=None):
    weights = random.normal(0.1, 0.5, (size, SOURCES)).tolist()
    precision = {"weights": int(random.choice([8, 16, 32]))}
    shape = {"name": name, "type": "cell", "from": "input", "weights": weights, "precision": precision}
    return shape | {"step": step, "emit": emit} | (keys or {})


def _inputs(random):
    """Random, with pauses, and then long at each end of the range."""
    noise = random.integers(-1, 2, (24, SOURCES)) * (random.random((24, 1)) < 0.8)
    return np.concatenate([noise, np.ones((8, SOURCES)), -np.ones((8, SOURCES))])[None]


@functools.cache
def awkward_cells(state=32):
    random = np.random.default_rng(0)
    return _program([_layer(random, name, 5, *cell) for name, cell in AWKWARD.items()], state), _inputs(random)


@functools.cache
def random_cells(seed, count=4, state=32):
    """The first equations that ntc accepts."""
    random = np.random.default_rng(seed)

    def accepted():
        for number in itertools.count():
            size = int(random.choice([1, 3, 9, 18]))
            cell = RandomCell(random, size, affine=number % 3 > 0)
            step, emit = cell.step()
            parameters = {name: values.tolist() for name, values in cell.parameters.items()}
            layer = _layer(random, f"c{number}", size, step, emit, {"parameters": parameters, "span": 4})
            with contextlib.suppress(NtcError):
                yield _program([layer], state) and layer

    return _program(list(itertools.islice(accepted(), count)), state), _inputs(random)

"""Made-up inputs that reach what recorded ones do not. The same model always gets the same ones."""

from collections.abc import Iterator

import numpy as np

from ntc.checkpoints.format import Layout, encode
from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import OUT, Floats, Ints
from ntc.ir.graph import Graph
from ntc.ir.learned import NO_LABEL
from ntc.ir.program import Program
from ntc.ops.generator import CLOCK, CLOCK_MASK
from ntc.ops.input import Input

LONG_STEPS = 400
STREAMS = 4
LATE_CLOCKS = (64, 128, 256, 512, 1024, CLOCK_MASK)


def stress_inputs(graph: Graph, steps: int) -> Floats:
    """[samples, steps, n] within the declared range: sparse, dense, both extremes, and a mix of the two."""
    layer = graph.layers[0]
    assert isinstance(layer, Input)
    random, shape = np.random.default_rng(0), (steps, layer.size)
    low, high = np.transpose(layer.ranges or [(layer.low, layer.high)])
    if layer.kind == "analog":
        values = random.uniform(low, high, shape)
    else:
        values = random.integers(int(layer.low), int(layer.high), shape, endpoint=True).astype(np.float64)
    swing = np.where(np.arange(steps)[:, None] < steps / 2, np.full(shape, high), low)
    corners = np.where(random.choice([False, True], shape), high, low)
    sparse = np.clip(values * (random.random(shape) < 0.2), low, high)
    return np.stack([sparse, values, swing, corners], dtype=np.float64)


def made_up_labels(classes: int, samples: int) -> Ints:
    """Every third sample has none, so that time also passes untaught."""
    return np.where(np.arange(samples) % 3 == 2, NO_LABEL, np.random.default_rng(0).integers(classes, size=samples))


def made_up_checkpoints(program: Program) -> Iterator[bytes]:
    """Codes from all over their ranges, at clocks that a short run never reaches."""
    layout, random = Layout.of(program), np.random.default_rng(0)
    for clock in LATE_CLOCKS:
        codes = {
            (e.layer, e.variable): random.integers(e.format.low, e.format.high, e.length, endpoint=True)
            for e in layout.entries
        }
        yield encode(layout, codes | {key: np.array([clock]) for key in codes if key[1] == CLOCK})


def behave_alike(one: Graph, other: Graph, data: Data) -> bool:
    """Whether all layers emit the same on long and dense inputs, and on the data's samples end to end."""
    frames = data.inputs.reshape(-1, data.inputs.shape[-1])
    streams = frames[np.arange(STREAMS * LONG_STEPS) % len(frames)].reshape(STREAMS, LONG_STEPS, -1)
    inputs = np.concatenate([stress_inputs(one, LONG_STEPS), streams])
    first, second = FloatEngine(one), FloatEngine(other)
    with np.errstate(all="ignore"):
        return all(
            np.allclose(state[OUT], second.state()[name][OUT], rtol=1e-5, atol=1e-7)
            for _ in zip(first.steps(inputs), second.steps(inputs), strict=True)
            for name, state in first.state().items()
        )

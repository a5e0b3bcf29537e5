"""Loads the examples, and plays inputs through an engine."""

import numpy as np

from ntc.engines.base import Engine
from ntc.frontend.load import Model, load
from ntc.ir.arrays import Floats
from ntc.resources import EXAMPLES

IDENTIFY, PLAIN, FORECAST = "identify/net.yaml", "identify/plain.yaml", "forecast/net.yaml"


def example(name: str) -> Model:
    return load(EXAMPLES / name)


def outputs(engine: Engine, inputs: Floats) -> Floats:
    """From [samples, steps, n] to [samples, steps, m], each sample from the start."""
    engine.reset(len(inputs))
    return np.stack([engine.step(inputs[:, step]) for step in range(inputs.shape[1])], axis=1)

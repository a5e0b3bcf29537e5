"""Loads the examples, and plays inputs through an engine."""

import numpy as np

from ntc.build.host import load_shared
from ntc.codegen.context import Context
from ntc.codegen.inputs import pack_inputs
from ntc.engines.base import Engine
from ntc.frontend.load import Model, load
from ntc.ir.arrays import Floats
from ntc.resources import EXAMPLES
from ntc.targets import load_target

IDENTIFY, FORECAST = "identify/net.yaml", "forecast/net.yaml"


def example(name: str) -> Model:
    return load(EXAMPLES / name)


def outputs(engine: Engine, inputs: Floats) -> Floats:
    """From [samples, steps, n] to [samples, steps, m], each sample from the start."""
    engine.reset(len(inputs))
    return np.stack([engine.step(inputs[:, step]) for step in range(inputs.shape[1])], axis=1)


class Device:
    """One instance of the generated C, stepped with less overhead than an engine has."""

    def __init__(self, model: Model) -> None:
        self._program = model.program
        library = load_shared(Context.of(model.program, load_target("host")))
        self._ffi, self._c, self._prefix = library.ffi, library.functions, library.context.prefix
        self._state = self._ffi.new(f"{self._prefix}_state_t *")
        self.init()

    def init(self) -> "Device":
        getattr(self._c, f"{self._prefix}_init")(self._state)
        return self

    def play(self, inputs: Floats) -> Floats:
        last, step = self._program[self._program.output], getattr(self._c, f"{self._prefix}_step")
        codes, results = pack_inputs(self._program.input, inputs), np.empty((len(inputs), last.size), np.int32)
        source, sink = (self._ffi.from_buffer("int32_t[]", array.data) for array in (codes, results))
        for t in range(len(inputs)):
            step(self._state, source + t * inputs.shape[1], sink + t * last.size)
        return last.format.decode(results)

    @property
    def flags(self) -> int:
        return int(getattr(self._c, f"{self._prefix}_flags")(self._state))

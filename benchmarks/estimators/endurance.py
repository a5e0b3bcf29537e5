"""Runs the examples' generated C through long trials, and then asks each for a new law."""

from collections.abc import Callable

import numpy as np
from compiled import print_head, print_row

from estimators.identify import plant
from estimators.running import FORECAST, IDENTIFY, example
from ntc.build.host import load_shared
from ntc.codegen.context import Context
from ntc.codegen.inputs import pack_inputs
from ntc.frontend.load import Model
from ntc.ir.arrays import Floats
from ntc.targets import load_target

BLOCK = 20_000  # steps; a trial repeats them
ERROR_MAX = 0.05
GROWTH_MAX = 10  # of the largest output, over that with a live signal
NEW_PLANT = (4, -1)


class Device:
    """One instance, stepped with less overhead than an engine has."""

    def __init__(self, model: Model) -> None:
        self._program = model.program
        library = load_shared(Context.of(model.program, load_target("host")))
        self._ffi, self._c, self._prefix = library.ffi, library.functions, library.context.prefix
        self._state = self._ffi.new(f"{self._prefix}_state_t *")
        getattr(self._c, f"{self._prefix}_init")(self._state)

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


def _cycles(period: float) -> Floats:
    return np.sin(2 * np.pi * np.arange(BLOCK) / period)[:, None]


def _plant_error(device: Device) -> float:
    return float(abs(device.play(plant(*NEW_PLANT, 0.05, 1, 0, 1, BLOCK)[0])[-1] / NEW_PLANT - 1).max())


def _forecast_error(device: Device) -> float:
    x = _cycles(7.3)
    return float(abs(device.play(x)[-101:-1] - x[-100:]).max())


def report(samples: int = 10**7) -> bool:
    noise = 0.3 * np.random.default_rng(0).normal(size=(BLOCK, 1))
    subjects: list[tuple[str, Floats, Floats, Callable[[Device], float]]] = [
        (IDENTIFY, plant(2, 3, 0.2, 1, 0, 1, BLOCK)[0], np.array([1.5, 1]), _plant_error),
        (FORECAST, _cycles(11) + noise, np.array([1.5]), _forecast_error),
    ]
    met = True
    print_head("Example", f"{samples:,} steps of", "Largest output", "Flags", "Error on a new law afterwards")
    for name, live, constant, error_afterwards in subjects:
        model = example(name)
        for trial, block in {"a live signal": live, "silence": 0 * live, "a constant": 0 * live + constant}.items():
            device = Device(model)
            usual = abs(device.play(live)).max()
            largest = max(abs(device.play(block)).max() for _ in range(samples // BLOCK))
            error = error_afterwards(device)
            print_row(name, trial, f"{largest:.3g}", device.flags, f"{error:.2%}")
            met &= bool(largest <= GROWTH_MAX * usual) and not device.flags and error <= ERROR_MAX
    return met

"""Runs the firmware with its event lists forced full, empty and in between, and records the paths that it takes.

No input fills every list, so the membranes are set by hand before each step. The code is not changed.
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cffi
import numpy as np

from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.cost.flow import UnboundedError
from ntc.engines.board import BoardEngine
from ntc.ir.arrays import OUT, Array, Ints
from ntc.ops.fixed import INT32_MAX, STATE_MAX
from ntc.ops.input import IntInput
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.pool import IntPool
from ntc_hil.virtual.machine import Machine

OPERATORS = (IntInput, IntNeurons, IntPool)  # those whose lists can be forced, and whose work follows no clock
RESIDUES = 8  # of the number of events, which decide where an unrolled loop is entered or what it leaves over
# By the kind of output: spikes should fire even after a reset, and a membrane should not be reset at all.
THRESHOLDS = {"binary": {"threshold": -(2**29)}, "analog": {"threshold": INT32_MAX}}
LAYOUT = re.compile(r"^typedef struct \{.*?^\} \w+;|^#define \w+ \d+u?\b", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Probe:
    extreme: bool  # all lists are full or all are as empty as can be, and all inputs are alike
    cycles: int
    passages: Ints  # a row for each `Passage`: after, start, size, count

    def visits(self, address: int) -> int:
        _, start, size, count = self.passages.T
        return int(count[(start <= address) & (address < start + size)].sum())


def run_probes(context: Context, library: Files, engine: BoardEngine, machine: Machine) -> Iterator[Probe]:
    program, random = context.program, np.random.default_rng(0)
    for layer in program.layers:
        if type(layer) not in OPERATORS:
            raise UnboundedError(f"ntc cannot bound the loops of layer {layer.name!r}")
    memory = _Memory(context, library, machine)
    signal, inputs = program.input.format, program.input.size

    def probe(codes: Array, extreme: bool = False) -> Probe:
        machine.trace()
        engine.step(signal.decode(codes)[None])
        if (cycles := engine.cycles[-1]) is None:
            raise UnboundedError("a step is too long for the core's counter")
        return Probe(extreme, cycles, np.array([(p.after, p.start, p.size, p.count) for p in machine.trace()]))

    def any_codes() -> Array:
        codes = random.integers(signal.low, signal.high, inputs, endpoint=True)
        return np.where(codes == 0, signal.high or signal.low, codes)

    def a_few(residue: int, size: int) -> Array:
        return random.permutation(size) <= residue

    def all_but_a_few(residue: int, size: int) -> Array:
        return random.permutation(size) >= (size - residue) % RESIDUES

    engine.reset()
    for share in (0.1, 0.5, 1.0):  # as the network really runs
        yield probe(any_codes() * (random.random(inputs) < share))
    for step in range(2):  # a layer may read the lists of the step before
        memory.set_membranes(lambda size: np.zeros(size, bool))
        yield probe(np.zeros(inputs), extreme=step > 0)
    memory.let_membranes_decide()
    for choose, residue in itertools.product((a_few, all_but_a_few), range(RESIDUES)):
        memory.set_membranes(active := functools.partial(choose, residue))
        yield probe(any_codes() * active(inputs))
    alike = sorted({signal.low, signal.high, min(signal.high, 1)} - {0})
    for step, codes in enumerate([any_codes(), *(np.full(inputs, code) for code in alike), any_codes()]):
        memory.set_membranes(lambda size: np.ones(size, bool))
        yield probe(codes, extreme=0 < step <= len(alike))
        _require_full(engine)


def _require_full(engine: BoardEngine) -> None:
    signals = engine.signals()[0]
    for field in (field for field in engine.program.fields if field.variable == OUT):
        layer, possible = engine.program[field.layer], np.ones(field.size, bool)
        if isinstance(layer, IntPool):
            possible = np.tile((layer.window.reads < layer.window.plane).any(axis=1), layer.window.channels)
        if not signals[field.words][possible].all():
            raise UnboundedError(f"ntc cannot make all of layer {layer.name!r} active at once")


class _Memory:
    """The neurons' membranes and thresholds on the virtual board, found through the library's headers."""

    def __init__(self, context: Context, library: Files, machine: Machine) -> None:
        self._context, self._machine, self._ffi = context, machine, cffi.FFI()
        headers = (library[f"src/{context.prefix}{ending}.h"].decode() for ending in ("", "_internal"))
        self._ffi.cdef("\n".join(part for header in headers for part in LAYOUT.findall(header)))
        self._layers = [layer for layer in context.layers if isinstance(context.program[layer.name], IntNeurons)]
        if self._ffi.sizeof(f"{context.prefix}_state_t") != machine.symbols["ntc_state"].size:
            raise UnboundedError("this computer lays out the state in another way than the core does")

    def set_membranes(self, active: Callable[[int], Array]) -> None:
        """`active(size)` says which neurons get the highest membrane. The others get the lowest."""
        for layer in self._layers:
            buffer = layer.variables["v"]
            highest = min(STATE_MAX, np.iinfo(buffer.dtype).max // 2)
            # Without a threshold, only zero is silent.
            lowest = -highest if self._context.program[layer.name].format.kind in ("binary", "count") else 0
            values = np.where(active(buffer.length), highest, lowest).astype(buffer.dtype)
            self._write("ntc_state", f"{self._context.prefix}_state_t", (layer.id, "v"), values)

    def let_membranes_decide(self) -> None:
        """A high membrane is not enough where a step forgets it or resets it, so the constants change too."""
        for layer in self._layers:
            symbol, kind = self._context.params_symbol(layer), self._context.program[layer.name].format.kind
            for name, value in ({"loss": 0} | THRESHOLDS.get(kind, {})).items():
                if name in layer.constants:
                    self._write(symbol, f"{symbol}_t", (name,), np.full_like(layer.constants[name].values, value))

    def _write(self, symbol: str, c_type: str, member: tuple[str, ...], values: Array) -> None:
        address = self._machine.symbols[symbol].address + self._ffi.offsetof(c_type, *member)
        self._machine.write(address, values.tobytes())

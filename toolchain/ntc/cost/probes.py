"""Runs the firmware with its event lists full, empty and in between, and records the paths that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.cost.flow import UnboundedError
from ntc.cost.forcing import Puppet
from ntc.engines.board import BoardEngine
from ntc.ir.arrays import OUT, Array, Ints
from ntc.ir.program import IntLayer
from ntc.ops.input import IntInput
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.pool import IntPool

OPERATORS = (IntInput, IntNeurons, IntPool)  # those whose lists can be forced, and whose work follows no clock
UNROLL = 8  # no loop takes more events a pass, so that many lengths of a list show all that a pass can leave over
ATTEMPTS = 24  # to give one list the lengths that it has not yet had


@dataclass(frozen=True, eq=False)
class Probe:
    extreme: bool  # all lists are full and their values alike, or all are empty
    cycles: int | None  # None if the core's counter wrapped
    passages: Ints  # a row for each `Passage`: after, start, size, count

    def visits(self, address: int) -> int:
        _, start, size, count = self.passages.T
        return int(count[(start <= address) & (address < start + size)].sum())

    def jumps(self, end: int, target: int) -> int:
        """From the branch that ends at `end`."""
        after, start, _, count = self.passages.T
        return int(count[(after == end) & (start == target)].sum())


class Probes:
    def __init__(self, context: Context, library: Files, engine: BoardEngine) -> None:
        assert engine.machine is not None
        self._engine, self._machine, self._program = engine, engine.machine, context.program
        self._random = np.random.default_rng(0)
        self.all: list[Probe] = []
        # The short lengths that each list has yet to have.
        self._untried = {layer.name: set(range(min(_reach(layer), UNROLL) + 1)) for layer in self._program.layers}

        source = self._program.input
        engine.reset()
        for share in (0.1, 0.5, 1.0):  # as the network really runs
            self._step(self._any_codes() * (self._random.random(source.size) < share))
        self._puppet = Puppet(context, library, self._machine)
        engine.reset()
        self._run_partly_full()
        self._run_full()

    @property
    def thorough(self) -> bool:
        """Whether each list has had every short length, so that code which none of them ran is dead."""
        return not any(self._untried.values())

    def _run_partly_full(self) -> None:
        sizes = {layer.name: layer.size for layer in self._program.layers}
        for length in range(UNROLL + 1):
            self._force(dict.fromkeys(sizes, length), extreme=not length)
        self._force(sizes)
        for missing in range(1, UNROLL):
            self._force({name: size - missing for name, size in sizes.items()})
        # A pool is steered through its source, and a convolution may update only what its source touches.
        for layer in self._program.layers:
            steered = layer
            while isinstance(steered, IntPool):
                steered = self._program[steered.source]
            for attempt in range(ATTEMPTS):
                if untried := sorted(self._untried[layer.name]):
                    self._force(sizes | {steered.name: untried[attempt % len(untried)] + attempt // UNROLL})

    def _run_full(self) -> None:
        sizes, signal = {layer.name: layer.size for layer in self._program.layers}, self._program.input.format
        for code, least in [(signal.low, False), (signal.high, False), (1 if signal.high else -1, True)]:
            # A step may read the lists of the step before, and do more once a flag is set.
            self._force(dict.fromkeys(sizes, 0), extreme=True)
            for flagged in (False, True) if code else ():
                self._puppet.set_flags(flagged)
                self._force(sizes, code, least=least, extreme=True)
                if short := [layer for layer in self._program.layers if self._lengths[layer.name] < _reach(layer)]:
                    raise UnboundedError(f"ntc cannot make all of layer {short[0].name!r} active at once")
        # A pool's values are least with one active source in each window. Membranes may lie in either order.
        for pool in (layer for layer in self._program.layers if isinstance(layer, IntPool)):
            plane = np.isin(np.arange(pool.window.plane), pool.window.reads.min(axis=1))
            for spread in (np.tile, np.repeat):
                active = {name: np.ones(size, bool) for name, size in sizes.items()}
                active[pool.source] = spread(plane, pool.window.channels)
                self._puppet.set_membranes(active, least=True)
                self._step(code * active[self._program.input.name], extreme=True)

    def _force(
        self, lengths: Mapping[str, int], code: int | None = None, *, least: bool = False, extreme: bool = False
    ) -> None:
        """So many values of each layer are not zero. The input's are `code`, or else random."""
        layers = self._program.layers
        active = {layer.name: self._random.permutation(layer.size) < lengths[layer.name] for layer in layers}
        self._puppet.set_membranes(active, least=least)
        self._step((self._any_codes() if code is None else code) * active[layers[0].name], extreme)

    def _step(self, codes: Array, extreme: bool = False) -> None:
        program, engine = self._program, self._engine
        self._machine.trace()
        engine.step(program.input.format.decode(codes)[None])
        passages = np.array([(p.after, p.start, p.size, p.count) for p in self._machine.trace()])
        self.all.append(Probe(extreme, engine.cycles[-1], passages))
        signals = {field.layer: engine.signals()[0, field.words] for field in program.fields if field.variable == OUT}
        self._lengths = {
            name: np.count_nonzero(values) for name, values in (signals | {program.input.name: codes}).items()
        }
        for name, length in self._lengths.items():
            self._untried[name].discard(length)

    def _any_codes(self) -> Array:
        signal = self._program.input.format
        codes = self._random.integers(signal.low, signal.high, self._program.input.size, endpoint=True)
        return np.where(codes == 0, signal.high or signal.low, codes)


def _reach(layer: IntLayer) -> int:
    """The most events that its list can hold."""
    if isinstance(layer, IntPool):
        return int((layer.window.reads < layer.window.plane).any(axis=1).sum()) * layer.window.channels
    return layer.size

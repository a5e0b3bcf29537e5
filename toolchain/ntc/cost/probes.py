"""Runs the firmware with its event lists full, empty and in between, and records the paths that it takes."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ntc.codegen.context import Context, LayerContext
from ntc.codegen.render import Files
from ntc.cost.flow import UnboundedError
from ntc.cost.forcing import Puppet
from ntc.engines.board import BoardEngine
from ntc.ir.arrays import OUT, Array, Ints
from ntc.ir.forcing import Forcing

UNROLL = 8  # no loop takes more events a pass, so that many lengths of a list show all that a pass can leave over
ATTEMPTS = 24  # to give one list the lengths that it has not yet had

Values = Literal["any", "lowest", "least", "highest"]  # the least is the nearest to zero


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
        self._layers, self._random = context.layers, np.random.default_rng(0)
        self._sizes = {layer.name: layer.size for layer in context.layers}
        self._forcings = {layer.name: layer.forcing or Forcing() for layer in context.layers}
        self._reach = self._longest_lists()
        self.all: list[Probe] = []
        # The short lengths that each list has yet to have.
        self._untried = {name: set(range(min(reach, UNROLL) + 1)) for name, reach in self._reach.items()}

        source = self._layers[0]
        engine.reset()
        for share in (0.1, 0.5, 1.0):  # as the network really runs
            self._step(self._codes(source, "any") * (self._random.random(source.size) < share))
        self._puppet = Puppet(context, library, self._machine)
        engine.reset()
        self._run_partly_full()
        self._run_full()
        self._run_rare()

    @property
    def thorough(self) -> bool:
        """Whether each list has had every short length, so that code which none of them ran is dead."""
        return not any(self._untried.values())

    def _longest_lists(self) -> dict[str, int]:
        ones = {name: np.ones(size, np.int64) for name, size in self._sizes.items()}
        # A pool may drop low bits of what it sums.
        loud = {layer.name: self._codes(layer, "highest") for layer in self._layers}
        listed = [layer.name for layer in self._layers if layer.lists_events]
        return {name: int(np.count_nonzero(self._forcings[name].output(ones[name], loud))) for name in listed}

    def _run_partly_full(self) -> None:
        for length in range(UNROLL + 1):
            self._force(dict.fromkeys(self._sizes, length), extreme=not length)
        for missing in range(UNROLL):
            self._force({name: size - missing for name, size in self._sizes.items()})
        # Some layers are steered through their source, and a convolution may update only what its source touches.
        for name in self._reach:
            steered = name
            while source := self._forcings[steered].follows:
                steered = source
            for attempt in range(ATTEMPTS):
                if untried := sorted(self._untried[name]):
                    self._force(self._sizes | {steered: untried[attempt % len(untried)] + attempt // UNROLL}, "highest")

    def _run_full(self) -> None:
        for values in ("lowest", "least", "highest"):
            # A step may read the lists of the step before, and do more once a flag is set.
            self._force(dict.fromkeys(self._sizes, 0), extreme=True)
            for flagged in (False, True):
                self._puppet.set_flags(flagged)
                self._force(self._sizes, values, extreme=True)
        if short := [name for name, reach in self._reach.items() if self._lengths[name] < reach]:
            raise UnboundedError(f"ntc cannot make all of layer {short[0]!r} active at once")
        for layer in self._layers:
            forcing = self._forcings[layer.name]
            if forcing.follows and forcing.thinnest:
                wanted = self._wanted(self._sizes, "least")
                wanted[forcing.follows] *= forcing.thinnest()
                self._puppet.force(wanted)
                self._step(wanted[self._layers[0].name], extreme=True)

    def _run_rare(self) -> None:
        """All layers at once, for they may share a kernel."""
        for turn in itertools.zip_longest(*(forcing.rare for forcing in self._forcings.values())):
            self._force(dict.fromkeys(self._sizes, 0))
            self._puppet.force(wanted := self._wanted(self._sizes, "highest"))
            for layer, data in zip(self._layers, turn, strict=True):
                self._puppet.set(layer, data or {})
            self._step(wanted[self._layers[0].name], extreme=True)

    def _force(self, lengths: Mapping[str, int], values: Values = "any", *, extreme: bool = False) -> None:
        self._puppet.force(wanted := self._wanted(lengths, values))
        self._step(wanted[self._layers[0].name], extreme)

    def _wanted(self, lengths: Mapping[str, int], values: Values) -> dict[str, Ints]:
        """So many values of each layer are not zero."""
        return {
            layer.name: self._codes(layer, values) * (self._random.permutation(layer.size) < lengths[layer.name])
            for layer in self._layers
        }

    def _codes(self, layer: LayerContext, values: Values) -> Ints:
        """None is zero. Where the range ends there, its other end serves."""
        low, high = (np.broadcast_to(end, layer.size) for end in layer.format.ends)
        highest = np.where(high != 0, high, low)
        if values == "any":
            codes = self._random.integers(low, high, endpoint=True)
        else:
            codes = {"lowest": low, "least": np.sign(highest), "highest": highest}[values]
        return np.where(codes != 0, codes, highest)

    def _step(self, codes: Array, extreme: bool = False) -> None:
        program, engine = self._program, self._engine
        self._machine.trace()
        engine.step(program.input.format.decode(codes)[None])
        passages = np.array([(p.after, p.start, p.size, p.count) for p in self._machine.trace()])
        self.all.append(Probe(extreme, engine.cycles[-1], passages))
        signals = {field.layer: engine.signals()[0, field.words] for field in program.fields if field.variable == OUT}
        signals[program.input.name] = codes
        self._lengths = {name: np.count_nonzero(signals[name]) for name in self._reach}
        for name, length in self._lengths.items():
            self._untried[name].discard(length)

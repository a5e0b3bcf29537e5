"""For a model that fails the gate, finds by trial the layer that loses most and the setting that mends it."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntc.data import Data
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import NtcError
from ntc.ir.arrays import EXTERNAL, OUT, Array, Floats, Ints, Signals, State
from ntc.ir.graph import Graph, Layer
from ntc.ir.program import Program
from ntc.passes.lower import lower
from ntc.passes.state_widths import StateWidths, with_state
from ntc.verify.agreement import Play
from ntc.verify.answers import Answers
from ntc.verify.gate import Gate
from ntc.verify.precision import ALL_WIDTHS, WIDTHS

BLAME_SAMPLES = 256  # on which each layer is tried; a setting is tried on all


class OneIntegerLayer(FloatEngine):
    """The float model, in which one layer takes its integer step."""

    def __init__(self, graph: Graph, program: Program, name: str) -> None:
        super().__init__(graph)
        self._integers, self._layer = program, program[name]

    def reset(self, batch: int = 1) -> None:
        super().reset(batch)
        self._codes = self._layer.initial(batch)

    def clear(self) -> None:
        kept = {name: self._codes[name] for name in self._layer.learned}
        super().clear()
        self._codes |= kept

    def _learn(self, labels: Ints) -> None:
        super()._learn(labels)
        self._codes = self._layer.learn(self._codes, np.broadcast_to(labels, self._batch)[:, None])

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        if layer.name != self._layer.name:
            return super()._step_layer(layer, signals)
        codes = {name: self._encode(name, signals[name]) for name in layer.sources}
        if layer is self.graph.layers[0]:
            codes[EXTERNAL] = self._layer.format.encode(signals[EXTERNAL])
        self._codes = self._layer.step(self._codes, codes)
        return {**self._states[layer.name], OUT: self._layer.format.decode(self._codes[OUT])}

    def _encode(self, source: str, values: Array) -> Ints:
        format = self._integers[source].format
        return np.asarray(np.clip(format.encode(values), *format.ends), np.int64)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    graph: Graph
    program: Program
    runs: Sequence[tuple[Data, Play]]  # that a setting must pass; the first has failed
    gate: Gate
    failed: Collection[str]
    states: StateWidths

    def advice(self, place_of: Callable[[str], str]) -> str:
        """`place_of` says where in net.yaml a layer's options go."""
        worst = self._worst_layer()
        blame = f"Layer {worst!r} loses most"
        for names, place in self._candidates(worst, place_of):
            for widths, program in self._wider(names):
                answers, *others = (self._answers(IntEngine(program), *run) for run in self.runs)
                if not any(map(self.gate.failed, (answers, *others))):
                    setting = f"`precision: {{{widths}}}` {place}"
                    return f"{blame}. Set {setting}, which gives {self.gate.figures(answers)}"
        own = "the input's `range`" if worst == self.program.input.name else "its ranges and its `bits`, if it has any"
        return f"{blame}, and wider weights{' and state' * bool(self._short)} do not mend it; look at {own}"

    def _candidates(self, worst: str, place_of: Callable[[str], str]) -> Iterator[tuple[list[str], str]]:
        if self.graph[worst].weight_count:
            yield [worst], place_of(worst)
        yield [layer.name for layer in self.graph.layers], "at the top of net.yaml, in place of every other `precision`"

    @property
    def _short(self) -> set[str]:
        return {name for name, layer in with_state(self.graph).items() if layer.state_bits == 16}

    def _wider(self, names: Collection[str]) -> Iterator[tuple[str, Program]]:
        """Each `precision` that gives these layers more bits than now, the narrowest first, and its program."""
        cells = {name: layer for name, layer in with_state(self.graph).items() if name in names}
        narrowest = min((layer.weight_bits for layer in cells.values()), default=WIDTHS[0])
        states = (16, 32) if cells and self._short >= cells.keys() else (32,)
        for bits, state in itertools.product((bits for bits in ALL_WIDTHS if bits >= narrowest), states):
            layers = tuple(each.with_weight_bits(bits) if each.name in names else each for each in self.graph.layers)
            try:
                program = lower(self.states.applied(replace(self.graph, layers=layers), dict.fromkeys(cells, state)))
            except NtcError:
                continue
            if program.hash != self.program.hash:
                yield f"weights: {bits}" + f", state: {state}" * bool(self._short and cells), program

    def _worst_layer(self) -> str:
        part, first = self.runs[0][0][:BLAME_SAMPLES], self.graph.layers[0].name
        losses = {each.name: self._loss(each.name, part) for each in self.graph.layers}
        # A layer that reads the input gets it rounded, which is the input's doing; so is what ntc adds to scale it.
        inputs = [name for name in losses if name == first or name.startswith(f"{first}.scaled")]
        own = dict(losses)
        for each in (each for each in self.graph.layers if each.name not in inputs):
            own[each.name] = own[each.name] - sum(losses[name] for name in inputs if name in each.sources)
        worst = max(own, key=lambda name: tuple(own[name]))
        return first if worst in inputs else worst

    def _loss(self, name: str, part: Data) -> Floats:
        answers = self._answers(OneIntegerLayer(self.graph, self.program, name), part, self.runs[0][1])
        return np.array([answers.changed * ("same_class" in self.failed), answers.relative_error])

    def _answers(self, engine: Engine, data: Data, play: Play) -> Answers:
        answers = Answers.of(self.program, data, in_integers=isinstance(engine, IntEngine))
        runs = zip(play(FloatEngine(self.graph), data), play(engine, data), strict=True)
        for (batch, step, floats), (_, _, outputs) in runs:
            answers.observe(batch, step, floats, outputs)
        return answers

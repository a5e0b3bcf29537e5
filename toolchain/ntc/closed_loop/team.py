"""Several networks behind one step. Each runs the same number of trials: row = network * trials + trial."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntc.closed_loop.fleet import fleet_engine, shape_of
from ntc.codegen.context import Context
from ntc.engines.base import Engine, IntegerEngine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import NtcError
from ntc.frontend.load import Model
from ntc.ir.arrays import OUT, Array, Floats, Ints, State
from ntc.ir.learned import CLIPPED
from ntc.ir.program import Flag, Program
from ntc.targets import load_target


@dataclass(frozen=True)
class Crew:
    """An engine, and the networks whose trials are its batch."""

    engine: Engine
    networks: Sequence[int]


def crews(models: Sequence[Model], engine: str) -> list[Crew]:
    if engine == "float":
        return [Crew(FloatEngine(model.graph, model.program), [index]) for index, model in enumerate(models)]
    if engine == "int":
        return [Crew(IntEngine(model.program), [index]) for index, model in enumerate(models)]
    host, alike = load_target("host"), defaultdict(list)
    contexts = [Context.of(model.program, host) for model in models]
    for index, context in enumerate(contexts):
        alike[shape_of(context)].append(index)
    return [Crew(fleet_engine([contexts[index] for index in group]), group) for group in alike.values()]


class Team:
    def __init__(self, models: Sequence[Model], crews: Sequence[Crew], trials: int, start: bytes | None = None) -> None:
        """Every trial starts as after `NAME_init`, and then from the checkpoint `start`."""
        self.models, self.crews, self.trials, self.size = models, crews, trials, len(models) * trials
        self.program = models[0].program
        self._rows = [_as_index(np.add.outer(np.multiply(crew.networks, trials), range(trials))) for crew in crews]
        self._excess = np.zeros(self.size, bool)
        for crew in crews:
            crew.engine.reset(len(crew.networks) * trials)
            if start is not None:
                crew.engine.load(start)

    def control(self, layer: str, name: str, values: Array | int) -> None:
        for crew, rows in zip(self.crews, self._rows, strict=True):
            crew.engine.control(layer, name, np.broadcast_to(values, self.size)[rows])

    def step(self, inputs: Floats) -> Floats:
        if (source := self.program.input.format).kind != "analog":
            if (fractional := inputs != np.rint(inputs)).any():
                raise NtcError(
                    f"the world gives {inputs[fractional][0]:g}, and the model takes {source.kind} input; "
                    "set `input: {range: [low, high]}` in net.yaml"
                )
            self._excess |= source.excludes(inputs).any(axis=1)  # which the input's C type may not hold
        outputs = np.empty((self.size, self.program[self.program.output].size))
        for crew, rows in zip(self.crews, self._rows, strict=True):
            outputs[rows] = crew.engine.step(inputs[rows])
        return outputs

    def saturations(self) -> tuple[Ints, Ints]:
        """The flags [rows, layers], and the count of clipped stores [rows]. The float model has neither."""
        flags, clipped = np.zeros((self.size, len(self.program.layers)), np.int64), np.zeros(self.size, np.int64)
        for crew, rows in zip(self.crews, self._rows, strict=True):
            if isinstance(crew.engine, IntegerEngine):
                flags[rows] = crew.engine.flags()
                clipped[rows] = sum(state[CLIPPED][:, 0] for state in crew.engine.state().values() if CLIPPED in state)
        flags[:, 0] |= self._excess * Flag.INPUT_RANGE.value
        return flags, clipped

    def states(self) -> list[dict[str, State]]:
        """Of each network. Outputs and learned variables are in the model's units."""
        states = {}
        for crew in self.crews:
            whole = crew.engine.state()
            for place, network in enumerate(crew.networks):
                rows = slice(place * self.trials, (place + 1) * self.trials)
                own = {layer: {name: values[rows] for name, values in state.items()} for layer, state in whole.items()}
                integer = isinstance(crew.engine, IntegerEngine)
                states[network] = _decoded(self.models[network].program, own) if integer else own
        return [states[network] for network in range(len(self.models))]


def _as_index(rows: Ints) -> Ints | slice:
    """A slice where it can be one, as that copies nothing."""
    flat = rows.ravel()
    return slice(flat[0], flat[-1] + 1) if flat[-1] - flat[0] == len(flat) - 1 else flat


def _decoded(program: Program, states: dict[str, State]) -> dict[str, State]:
    for layer in program.layers:
        state = states[layer.name]
        state |= {name: state[name] * float(each.step) for name, each in layer.learned.items() if name in state}
        if OUT in state:
            state[OUT] = layer.format.decode(state[OUT])
    return states

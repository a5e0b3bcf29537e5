"""Several networks behind one step. Each runs the same number of trials: row = network * trials + trial."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntc.closed_loop.shared_build import shape_of, shared_engine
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
class EngineGroup:
    """An engine, and the networks whose trials are its batch."""

    engine: Engine
    networks: Sequence[int]


def engine_groups(models: Sequence[Model], engine: str) -> list[EngineGroup]:
    if engine == "float":
        return [EngineGroup(FloatEngine(model.graph, model.program), [index]) for index, model in enumerate(models)]
    if engine == "int":
        return [EngineGroup(IntEngine(model.program), [index]) for index, model in enumerate(models)]
    host, alike = load_target("host"), defaultdict(list)
    contexts = [Context.of(model.program, host) for model in models]
    for index, context in enumerate(contexts):
        alike[shape_of(context)].append(index)
    return [EngineGroup(shared_engine([contexts[index] for index in same]), same) for same in alike.values()]


class Agents:
    def __init__(
        self, models: Sequence[Model], groups: Sequence[EngineGroup], trials: int, start: bytes | None = None
    ) -> None:
        """Every trial starts as after `NAME_init`, and then from the checkpoint `start`."""
        self.models, self.groups, self.trials, self.size = models, groups, trials, len(models) * trials
        self.program = models[0].program
        self._rows = [_as_index(np.add.outer(np.multiply(group.networks, trials), range(trials))) for group in groups]
        self._excess = np.zeros(self.size, bool)
        for group in groups:
            group.engine.reset(len(group.networks) * trials)
            if start is not None:
                group.engine.load(start)

    def control(self, layer: str, name: str, values: Array | int) -> None:
        for group, rows in zip(self.groups, self._rows, strict=True):
            group.engine.control(layer, name, np.broadcast_to(values, self.size)[rows])

    def step(self, inputs: Floats) -> Floats:
        if (source := self.program.input.format).kind != "analog":
            if (fractional := inputs != np.rint(inputs)).any():
                raise NtcError(
                    f"the world gives {inputs[fractional][0]:g}, and the model takes {source.kind} input; "
                    "set `input: {range: [low, high]}` in net.yaml"
                )
            self._excess |= source.excludes(inputs).any(axis=1)  # which the input's C type may not hold
        outputs = np.empty((self.size, self.program[self.program.output].size))
        for group, rows in zip(self.groups, self._rows, strict=True):
            outputs[rows] = group.engine.step(inputs[rows])
        return outputs

    def saturations(self) -> tuple[Ints, Ints]:
        """The flags [rows, layers], and the count of clipped stores [rows]. The float model has neither."""
        flags, clipped = np.zeros((self.size, len(self.program.layers)), np.int64), np.zeros(self.size, np.int64)
        for group, rows in zip(self.groups, self._rows, strict=True):
            if isinstance(group.engine, IntegerEngine):
                flags[rows] = group.engine.flags()
                clipped[rows] = sum(state[CLIPPED][:, 0] for state in group.engine.state().values() if CLIPPED in state)
        flags[:, 0] |= self._excess * Flag.INPUT_RANGE.value
        return flags, clipped

    def states(self) -> list[dict[str, State]]:
        """Of each network. Outputs and learned variables are in the model's units."""
        states = {}
        for group in self.groups:
            whole = group.engine.state()
            for place, network in enumerate(group.networks):
                rows = slice(place * self.trials, (place + 1) * self.trials)
                own = {layer: {name: values[rows] for name, values in state.items()} for layer, state in whole.items()}
                integer = isinstance(group.engine, IntegerEngine)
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

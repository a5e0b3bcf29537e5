"""Many trials of one world behind one step, whether or not the world can batch them itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Array, Floats
from ntc.ir.graph import Graph
from ntc.worlds.find import Maker, blamed


def world_seed(seed: int, network: int, trial: int) -> int:
    """It does not depend on how many networks or trials are run."""
    return int(np.random.SeedSequence([seed, network, trial]).generate_state(1)[0] >> 1)


class WorldBatch(ABC):
    """Trials from their start. One that is over keeps its last observation, and earns nothing."""

    def __init__(self, maker: Maker, graph: Graph, trials: int) -> None:
        self.name, self._make = maker.name, maker.bound(graph)
        self.observations: Floats = np.zeros((trials, graph.layers[0].size))
        self.rewards: Floats = np.zeros(trials)
        self.over = np.zeros(trials, bool)
        self._returns = np.zeros(trials)
        self.world = self._make()  # that of the first trial
        ticks = getattr(self.world, "ticks", 0)
        stated = isinstance(ticks, int | np.integer) and ticks > 0  # at 0 it is a count of the ticks so far
        self.length = int(ticks) if stated else None  # of a trial at most

    @staticmethod
    def of(maker: Maker, graph: Graph, seeds: Sequence[int]) -> "WorldBatch":
        batched = len(seeds) > 1 and getattr(maker.factory, "batched", False)
        with blamed(maker.name):
            return _Batched(maker, graph, seeds) if batched else _OneByOne(maker, graph, seeds)

    def step(self, actions: Floats) -> None:
        with blamed(self.name):
            self._step(actions)
        self._returns += self.rewards

    def results(self) -> tuple[Floats, dict[str, Floats]]:
        """The scores and the figures so far."""
        with blamed(self.name):
            return self._results()

    @abstractmethod
    def _step(self, actions: Floats) -> None: ...

    @abstractmethod
    def _results(self) -> tuple[Floats, dict[str, Floats]]: ...

    def _answer(self, method: str, answer: Any, *parts: str) -> tuple[Any, ...]:
        if not isinstance(answer, tuple) or len(answer) != len(parts):
            raise NtcError(f"{self.name}: {method} must return ({', '.join(parts)}), as in Gymnasium")
        return answer

    def _started(self, world: Any, seed: object) -> Any:
        return self._answer("reset", world.reset(seed=seed), "observation", "info")[0]

    def _moved(self, world: Any, action: object) -> tuple[Any, Any, bool]:
        parts = ("observation", "reward", "terminated", "truncated", "info")
        observation, reward, terminated, truncated, _ = self._answer("step", world.step(action), *parts)
        ended = np.logical_or(terminated, truncated)
        if ended.any() != ended.all():
            raise NtcError(f"{self.name}: the trials of a batched world must end together; make `batched` False")
        return observation, reward, bool(ended.all())

    def _inputs(self, observation: Any, rows: int) -> Floats:
        """A copy, as an engine's state may hold them while the world reuses its array."""
        if choices := _choices(self.world, "observation_space"):
            if not np.isin(observation, choices).all():
                raise NtcError(
                    f"{self.name}: an observation is not from {choices[0]} to {choices[-1]}, as its space is"
                )
            observation = np.equal.outer(observation, choices)
        values, inputs = np.array(observation, np.float64).reshape(rows, -1), self.observations.shape[1]
        if values.shape[1] != inputs:
            raise NtcError(
                f"{self.name} gives {values.shape[1]} values a tick and the model takes {inputs}; "
                "change one of them to suit the other"
            )
        if not np.isfinite(values).all():
            raise NtcError(f"{self.name}: an observation is not finite; keep the world's state bounded")
        return values

    def _action(self, outputs: Floats) -> Array | int:
        """From the outputs of one trial, or from a row for each."""
        choices, (*rows, size) = _choices(self.world, "action_space"), outputs.shape
        shape = getattr(getattr(self.world, "action_space", None), "shape", None) or (size,)
        if (count := len(choices) or math.prod(shape)) != size:
            what = f"has {count} actions" if choices else f"takes actions of size {count}"
            raise NtcError(f"{self.name} {what}; give the model as many outputs, not {size}")
        if not choices:
            return outputs.reshape(*rows, *shape).copy()
        chosen = choices.start + outputs.argmax(axis=-1)
        return chosen if rows else int(chosen)


class _Batched(WorldBatch):
    def __init__(self, maker: Maker, graph: Graph, seeds: Sequence[int]) -> None:
        super().__init__(maker, graph, len(seeds))
        self.observations = self._inputs(self._started(self.world, np.array(seeds)), len(seeds))

    def _step(self, actions: Floats) -> None:
        observations, self.rewards[:], self.over[:] = self._moved(self.world, self._action(actions))
        self.observations = self._inputs(observations, len(actions))

    def _results(self) -> tuple[Floats, dict[str, Floats]]:
        figures = {name: self._each(name, values) for name, values in _figures(self.world).items()}
        return self._each("score", _score(self.world, self._returns)), figures

    def _each(self, name: str, values: Any) -> Floats:
        if np.shape(values) not in ((), self.over.shape):
            raise NtcError(f"{self.name}: its {name} has the shape {np.shape(values)}; give a number for each trial")
        return np.full(self.over.shape, values, np.float64)


class _OneByOne(WorldBatch):
    def __init__(self, maker: Maker, graph: Graph, seeds: Sequence[int]) -> None:
        super().__init__(maker, graph, len(seeds))
        self._worlds = [self.world, *(self._make() for _ in seeds[1:])]
        if len({id(world) for world in self._worlds}) < len(seeds):
            raise NtcError(f"{self.name} gives the same world each time; make a new one for each call")
        for row, (world, seed) in enumerate(zip(self._worlds, seeds, strict=True)):
            self.observations[row] = self._inputs(self._started(world, seed), 1)

    def _step(self, actions: Floats) -> None:
        self.observations = self.observations.copy()  # an engine's state may hold the old ones
        self.rewards[:] = 0
        for row in np.flatnonzero(~self.over).tolist():
            world = self._worlds[row]
            observation, self.rewards[row], self.over[row] = self._moved(world, self._action(actions[row]))
            self.observations[row] = self._inputs(observation, 1)

    def _results(self) -> tuple[Floats, dict[str, Floats]]:
        each = [_figures(world) for world in self._worlds]
        names = dict.fromkeys(name for figures in each for name in figures)
        scores = [float(_score(world, total)) for world, total in zip(self._worlds, self._returns, strict=True)]
        return np.array(scores), {name: np.array([float(one.get(name, np.nan)) for one in each]) for name in names}


def _choices(world: Any, name: str) -> range:
    """The values of a space like Gymnasium's `Discrete`; none for any other."""
    space = getattr(world, name, None)
    if getattr(space, "shape", None):
        return range(0)
    start = int(getattr(space, "start", 0))
    return range(start, start + int(getattr(space, "n", 0)))


def _score(world: Any, rewards: Any) -> Any:
    score = world.score() if callable(getattr(world, "score", None)) else None
    return rewards if score is None else score


def _figures(world: Any) -> dict[str, Any]:
    return dict(world.figures()) if callable(getattr(world, "figures", None)) else {}

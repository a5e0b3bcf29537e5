"""What happened in each tick of each trial."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from ntc import limits
from ntc.closed_loop.agents import Agents
from ntc.closed_loop.world_batch import WorldBatch
from ntc.errors import NtcError
from ntc.ir.arrays import Array, Floats, Ints, State

ACTIONS, REWARDS = "actions", "rewards"


@runtime_checkable
class Gauged(Protocol):
    """A float layer that has something to show over time."""

    def gauges(self, state: State) -> dict[str, Array]:
        """Each is [batch], or [batch, n] with a value for each neuron. `state` is as `Agents.states` gives it."""


class Recording:
    """One number a tick is kept for all trials, and longer values for the very first trial."""

    def __init__(self, networks: int, trials: int) -> None:
        self._shape = (networks, trials)
        self._blocks: list[tuple[Ints, dict[str, Array]]] = []
        self._current: dict[str, bytearray] = defaultdict(bytearray)
        self._first: dict[str, bytearray] = defaultdict(bytearray)
        self._first_ticks = self._bytes = 0

    def note(self, agents: Agents, worlds: WorldBatch, actions: Floats) -> None:
        channels: dict[str, list[Array]] = defaultdict(list, {REWARDS: [worlds.rewards], ACTIONS: [actions]})
        if any(isinstance(layer, Gauged) for layer in agents.models[0].graph.layers):
            for model, state in zip(agents.models, agents.states(), strict=True):
                for layer in (layer for layer in model.graph.layers if isinstance(layer, Gauged)):
                    for name, values in layer.gauges(state[layer.name]).items():
                        channels[f"{layer.name}.{name}"].append(values)
        for name, parts in channels.items():
            if parts[0].ndim == 1:
                self._add(self._current[name], np.concatenate(parts))
            elif not self._blocks:
                self._add(self._first[name], parts[0][0])

    def close(self, places: Sequence[tuple[int, int]], lengths: Ints) -> None:
        """Ends a batch, whose rows were these (network, trial). The first batch is the first trial alone."""
        block = {name: _values(raw).reshape(-1, len(places)).T for name, raw in self._current.items()}
        running = np.arange(lengths.max()) < lengths[:, None]
        self._first_ticks = self._first_ticks or int(lengths[0])
        self._blocks.append((np.array(places), {name: np.where(running, block[name], np.nan) for name in block}))
        self._current.clear()

    def traces(self) -> dict[str, Array]:
        """Each [networks, trials, ticks], with NaN after a trial's end."""
        longest = max(block[REWARDS].shape[1] for _, block in self._blocks)
        traces = {name: np.full((*self._shape, longest), np.nan, np.float32) for name in self._blocks[0][1]}
        for places, block in self._blocks:
            for name, values in block.items():
                traces[name][*places.T, : values.shape[1]] = values
        return traces

    def first_trial(self) -> dict[str, Array]:
        """Each [ticks, n]."""
        return {name: _values(raw).reshape(self._first_ticks, -1) for name, raw in self._first.items()}

    def _add(self, channel: bytearray, values: Array) -> None:
        channel += values.astype(np.float32).tobytes()
        self._bytes += 4 * values.size
        if self._bytes > limits.FRAME_BYTES:
            raise NtcError(f"the record is past the limit of {limits.FRAME_BYTES:,} bytes; run fewer trials or ticks")


def _values(raw: bytearray) -> Array:
    return np.frombuffer(raw, np.float32)

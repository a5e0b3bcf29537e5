"""The loop itself: the world is sensed, the network steps, the world moves."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ntc.closed_loop.agents import Agents
from ntc.closed_loop.world_batch import WorldBatch
from ntc.engines.switches import Switch
from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints

ENDLESS = 1_000_000  # ticks after which a world that states no length is taken to have no end

Watcher = Callable[[int, Floats], None]
"""Is told after each tick how many have passed, and the actions."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """Every array has a row for each trial."""

    scores: Floats
    figures: dict[str, Floats]
    ticks: Ints
    flags: Ints  # [trials, layers]
    clipped: Ints


def play(
    agents: Agents,
    worlds: WorldBatch,
    switches: Sequence[Switch] = (),
    ticks: int | None = None,
    watchers: Sequence[Watcher] = (),
) -> Outcome:
    """Until every trial is over, or for `ticks`, or else for as long as the world states."""
    ticks = ticks or worlds.length
    due = defaultdict(list)
    for switch in switches:
        due[switch.tick].append(switch)
    lengths, clipped = np.zeros((2, agents.size), np.int64)
    flags = np.zeros((agents.size, len(agents.program.layers)), np.int64)
    tick, running = 0, agents.size
    while running:
        for switch in due.get(tick, ()):
            agents.control(switch.layer, switch.control, switch.values)
        actions = agents.step(worlds.observations)
        worlds.step(actions)
        tick += 1
        for watcher in watchers:
            watcher(tick, actions)
        if tick == ticks or agents.size - np.count_nonzero(worlds.over) < running:
            # A network steps on beside the others once its trial is over, and that must not count.
            ended = (lengths == 0) & (worlds.over | (tick == ticks))
            now = agents.saturations()
            lengths[ended], flags[ended], clipped[ended] = tick, now[0][ended], now[1][ended]
            running -= int(ended.sum())
        elif tick == ENDLESS and not ticks:
            raise NtcError(
                f"{worlds.name}: a trial has not ended after {ENDLESS:,} ticks; give its length with --ticks"
            )
    return Outcome(*worlds.results(), lengths, flags, clipped)

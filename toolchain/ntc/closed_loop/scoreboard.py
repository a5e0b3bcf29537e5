"""The outcomes of all trials, as facts and in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ntc.closed_loop.trials import Outcome
from ntc.ir.arrays import Array, Floats
from ntc.ir.program import Flag, Program

NETWORKS_SHOWN = 8


class Scoreboard:
    """Every array is [networks, trials]. A trial that has not run has NaN."""

    def __init__(self, program: Program, networks: int, trials: int) -> None:
        self._program = program
        self.scores = np.full((networks, trials), np.nan)
        self.ticks, self._clipped = np.zeros((2, networks, trials), np.int64)
        self._figures: dict[str, Floats] = {}
        self._flagged: dict[tuple[str, Flag], tuple[int, int]] = {}
        self._score_name, self._lower_is_better = "return", False

    def add(self, places: Sequence[tuple[int, int]], outcome: Outcome, world: object) -> None:
        at = tuple(np.transpose(places))
        self.scores[at], self.ticks[at], self._clipped[at] = outcome.scores, outcome.ticks, outcome.clipped
        for name, values in outcome.figures.items():
            self._figures.setdefault(str(name), np.full_like(self.scores, np.nan))[at] = values
        for row, layer in np.argwhere(outcome.flags):
            for flag in Flag(int(outcome.flags[row, layer])):
                self._flagged.setdefault((self._program.layers[layer].name, flag), places[row])
        self._score_name = str(getattr(world, "score_name", self._score_name))
        self._lower_is_better = bool(getattr(world, "lower_is_better", False))

    @property
    def alerts(self) -> list[str]:
        return [
            f"network {network}, trial {trial}, layer {layer!r}: {self._program[layer].explain(flag)}"
            for (layer, flag), (network, trial) in self._flagged.items()
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "scores": _listed(self.scores),
            "mean": _listed(self.scores.mean()),
            "score_name": self._score_name,
            "lower_is_better": self._lower_is_better,
            "figures": {name: _listed(values) for name, values in self._figures.items()},
            "ticks": self.ticks.tolist(),
            "clipped": int(self._clipped.sum()),
            "alerts": self.alerts,
        }

    def lines(self, integer: bool) -> list[tuple[str, str]]:
        networks, trials = self.scores.shape
        ran = f"{networks:,} x {trials:,} (networks x trials), {self.ticks.sum():,} ticks in all"
        lines = [("ran", ran), (self._score_name, _spread(self.scores) + "; lower is better" * self._lower_is_better)]
        if 1 < networks <= NETWORKS_SHOWN:
            lines.append(("by network", ", ".join(f"{mean:.4g}" for mean in self.scores.mean(axis=1))))
        lines += [(name, _spread(values)) for name, values in self._figures.items()]
        if integer and self._program.learners:
            lines.append(("clipped", f"{self._clipped.sum():,} stores"))
        return lines + [("OUT OF RANGE", alert) for alert in self.alerts]


def _listed(values: Array) -> Any:
    """JSON has no NaN."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _spread(values: Floats) -> str:
    known = values[~np.isnan(values)]
    if len(known) < 2:
        return f"{known[0]:.4g}" if len(known) else "none"
    some = f", in the {len(known):,} trials that have one" * (len(known) < values.size)
    return f"{known.mean():.4g} mean, from {known.min():.4g} to {known.max():.4g}{some}"

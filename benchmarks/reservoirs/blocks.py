"""Runs blocks of the reservoir study on all cores, and keeps each finished part so that a run can resume.

A block is one drawn network in four worlds, which serve every scale and every condition.
"""

import argparse
import functools
import hashlib
import io
import itertools
import os
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from compiled import model_of

import ntc
from ntc.atomic import replace_all
from ntc.closed_loop.agents import Agents, engine_groups
from ntc.closed_loop.trials import play
from ntc.closed_loop.world_batch import WorldBatch, world_seed
from ntc.engines.switches import Switch
from ntc.ir.arrays import Floats
from ntc.ops.reservoirs.model import CONTROLS
from ntc.resources import TEMPLATES
from ntc.worlds.find import Maker

TICKS = {"tracking": 2000, "pong": 7200}
PAIRS = tuple(itertools.product(("falandays", "sorn"), TICKS))
SCALES = (0.03, 0.1, 0.3, 1, 3)
TRIALS = 4
BLOCKS_AT_ONCE = 4  # some hundreds of trials a step: Python's share is then small, and their states fit the cache
RESAMPLES = 5000

Pair = tuple[str, str]
"""A model and a task."""


@dataclass(frozen=True)
class Condition:
    """Both rules adapt for this share of a trial. After that, only those that are kept do."""

    share: float
    keeps_synapses: bool
    keeps_thresholds: bool


@dataclass(frozen=True)
class Scores:
    """Each is [blocks, scales, conditions], a mean over the block's trials."""

    whole: Floats
    late: Floats  # over the second half of each trial
    clipped: int


@dataclass(frozen=True)
class Part:
    model: str
    task: str
    engine: str
    blocks: range
    conditions: tuple[Condition, ...]
    ticks: int

    @property
    def file(self) -> str:
        digest = hashlib.sha256(f"{self!r} {_sources()}".encode()).hexdigest()[:16]
        return f"{self.model}-{self.task}-{self.engine}-{self.blocks.start}-{digest}.npz"

    def run(self, folder: Path) -> None:
        started = time.process_time()
        layer = {"name": "brain", "type": self.model, "preset": self.task}
        models = [model_of(layers=[{**layer, "seed": b, "scale": g}]) for b in self.blocks for g in SCALES]
        shape = (len(self.blocks), len(SCALES), len(self.conditions), TRIALS)
        agents = Agents(models, engine_groups(models, self.engine), len(self.conditions) * TRIALS)
        seeds = np.array([[world_seed(0, block, trial) for trial in range(TRIALS)] for block in self.blocks])
        maker = Maker.of(self.task, {}, self.ticks)
        worlds = WorldBatch.of(maker, models[0].graph, np.broadcast_to(seeds[:, None, None], shape).ravel().tolist())
        late = np.zeros((2, agents.size))

        def watch(tick: int, _: Floats) -> None:
            if tick > self.ticks // 2:  # Pong's reward is 1 for a hit and -1 for a miss
                late[0] += worlds.rewards > 0 if self.task == "pong" else worlds.rewards
                late[1] += worlds.rewards != 0 if self.task == "pong" else 1

        outcome = play(agents, worlds, self._switches(shape), watchers=[watch])
        scores = np.reshape([outcome.scores, late[0] / np.maximum(late[1], 1)], (2, *shape)).mean(axis=-1)
        content = io.BytesIO()
        np.savez(content, scores=scores, clipped=outcome.clipped.sum(), seconds=time.process_time() - started)
        replace_all(folder, {self.file: content.getvalue()})

    def _switches(self, shape: tuple[int, ...]) -> list[Switch]:
        kept = np.array([(each.keeps_synapses, each.keeps_thresholds) for each in self.conditions])
        ticks = np.array([round(each.share * self.ticks) for each in self.conditions])
        return [
            Switch(tick, "brain", control, np.broadcast_to((keeps | (ticks > tick))[:, None], shape).ravel())
            for tick in sorted(set(ticks.tolist()))
            for control, keeps in zip(CONTROLS, kept.T, strict=True)
        ]


@functools.cache
def _sources() -> str:
    """So that a part from other code is never taken up."""
    paths = [*Path(ntc.__file__).parent.rglob("*.py"), *TEMPLATES.rglob("*.j2"), Path(__file__)]
    return hashlib.sha256(b"".join(sorted(path.read_bytes() for path in paths))).hexdigest()


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--blocks", type=int, default=32)
    options.add_argument("--folder", type=Path, default=Path("build/reservoirs"), help="for finished parts and plots")
    options.add_argument("--jobs", type=int, default=os.cpu_count())
    options.add_argument("--ticks", type=int, help="cut each trial short, to try the script; no figure then means much")
    return options


def run(options: argparse.Namespace, conditions: Sequence[Condition], engine: str, blocks: int) -> dict[Pair, Scores]:
    groups = [range(start, min(start + BLOCKS_AT_ONCE, blocks)) for start in range(0, blocks, BLOCKS_AT_ONCE)]
    parts = {
        (model, task): [Part(model, task, engine, g, tuple(conditions), options.ticks or TICKS[task]) for g in groups]
        for model, task in PAIRS
    }
    every = [part for some in parts.values() for part in some]
    missing, started = [part for part in every if not (options.folder / part.file).exists()], time.monotonic()
    with ProcessPoolExecutor(options.jobs) as pool:
        longest_first = sorted(missing, key=lambda part: -part.ticks)
        for done, _ in enumerate(pool.map(functools.partial(Part.run, folder=options.folder), longest_first), 1):
            print(f"{engine}: part {done} of {len(missing)}", end="\r", file=sys.stderr)

    saved = {part: dict(np.load(options.folder / part.file)) for part in every}
    trials, seconds = (
        len(PAIRS) * blocks * len(SCALES) * len(conditions) * TRIALS,
        [s["seconds"] for s in saved.values()],
    )
    print(
        f"{trials:,} trials on the {engine} engine took {sum(seconds):,.0f} CPU seconds. This run did {len(missing)} "
        f"of their {len(every)} parts, in {time.monotonic() - started:,.0f} s with {options.jobs} jobs."
    )
    return {pair: _joined([saved[part] for part in some]) for pair, some in parts.items()}


def _joined(parts: Sequence[Mapping[str, Floats]]) -> Scores:
    whole, late = np.concatenate([part["scores"] for part in parts], axis=1)
    return Scores(whole, late, sum(int(part["clipped"]) for part in parts))


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    @staticmethod
    def of(differences: Floats) -> "Estimate":
        """From one for each block, with the 95% percentile interval of resampled blocks."""
        means = np.random.default_rng(0).choice(differences, (RESAMPLES, len(differences))).mean(axis=1)
        return Estimate(float(differences.mean()), *np.percentile(means, [2.5, 97.5]).tolist())

    def __str__(self) -> str:
        return f"{self.mean:+.3f} [{self.low:+.3f}, {self.high:+.3f}]"

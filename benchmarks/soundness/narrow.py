"""Families with the narrow formats: 16-bit state, and weights that are rounded with data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntc.data import Data
from ntc.ops.cells.layer import Cells
from ntc.passes.assumptions import with_assumptions
from ntc.passes.rounding_data import SAMPLES_MIN, rounding_with
from soundness.families import TRAPS, Case, Random, random_case, random_equations


def _with(case: Case, **fields: int) -> Case:
    layers = (replace(each, **fields) if isinstance(each, Cells) else each for each in case.graph.layers)  # type: ignore[arg-type]
    return replace(case, graph=replace(case.graph, layers=tuple(layers)))


def _measured(case: Case) -> Case:
    return replace(case, graph=with_assumptions(case.graph, Data(Path("inputs"), case.inputs)))


def _either(random: Random) -> Case:
    return random_equations(random) if random.random() < 0.3 else random_case(random)


def short_state(random: Random) -> Case:
    return _measured(_with(_either(random), state_bits=16))


def traps_in_short_state(random: Random) -> Case:
    """With the default spans, which many runs leave."""
    return _with(TRAPS[random.integers(len(TRAPS))](random), state_bits=16)


def rounded_with_data(random: Random) -> Case:
    """The rounding sees the inputs with their steps shuffled. Half of the networks have 16-bit state too."""
    case = _with(_either(random), weight_bits=int(random.choice([4, 8])), state_bits=int(random.choice([16, 32])))
    case = _measured(case)
    shuffled = np.concatenate([random.permutation(case.inputs, axis=1) for _ in range(SAMPLES_MIN)])
    seen, others = np.array_split(np.arange(len(shuffled)), 2)
    return replace(case, graph=rounding_with(case.graph, Data(Path("shuffled"), shuffled), seen, others))


NARROW: list[Callable[[Random], Case]] = [short_state, traps_in_short_state, rounded_with_data]

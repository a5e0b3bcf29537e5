"""Runs the families and totals their counts."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from soundness.families import TRAPS, Case, Random, random_case, random_equations
from soundness.judge import draw, judge
from soundness.narrow import NARROW

RANDOM, EQUATIONS = "random", "random equations"


def sweep(
    networks: int,
    traps: int,
    equations: int,
    narrow: int = 0,
    *,
    in_c: int,
    depth_every: int,
    seed: int,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, Counter[str]]:
    """Counts by family. Every trap is judged in depth, and `in_c` networks are spread evenly over the whole."""
    plan: list[tuple[str, Callable[[Random], Case], bool]] = [
        (RANDOM, random_case, index % depth_every == 0) for index in range(networks)
    ]
    plan += [(trap.__name__.replace("_", " "), trap, True) for trap in (TRAPS[k % len(TRAPS)] for k in range(traps))]
    plan += [(EQUATIONS, random_equations, index % depth_every == 0) for index in range(equations)]
    for index in range(narrow):
        drawn = NARROW[index % len(NARROW)]
        plan.append((drawn.__name__.replace("_", " "), drawn, index // len(NARROW) % depth_every == 0))
    compiled = set(np.linspace(0, len(plan) - 1, in_c).astype(int).tolist())
    totals: dict[str, Counter[str]] = {}
    for index, (name, family, in_depth) in enumerate(plan):
        case, program = draw(family, np.random.default_rng([seed, index]))
        totals.setdefault(name, Counter()).update(judge(case, program, in_c=index in compiled, in_depth=in_depth))
        advance(1)
    return totals

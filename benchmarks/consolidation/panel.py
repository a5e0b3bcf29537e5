"""Runs the published panel through the generated C, and `realization: auto` beside it. See README.md.

python benchmarks/consolidation panel
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from compiled import bank, in_c, print_head, print_row

from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Floats, Ints
from ntc.ops.consolidation.chain import Chain
from ntc.ops.consolidation.integer import Variable
from ntc.ops.consolidation.integer_bank import IntBank

SYNAPSES, STEPS, SCORED, SEEDS = 2048, 2048, 512, 6
PUBLISHED = {(6, "physical"): 0.767, (6, "modal"): 1.084, (8, "physical"): 0.257, (8, "modal"): 0.453}
AUTO_TARGETS = {64: (0.05, 0.10), 32: (0.26, 0.16)}  # the most distortion and impulse error, by bits per synapse
TOLERANCE, CLIPPING_MAX = 0.10, 0.001
AGES = np.arange(1, 300_001)


@dataclass(frozen=True)
class Outcome:
    distortions: Floats  # by seed
    clipped_share: float
    facts: dict[str, Any]


def run_panel(synapses: int = SYNAPSES, seeds: int = SEEDS, **keys: object) -> Outcome:
    """Each seed has its own updates and its own rounding. The reference is the eight-state chain in float."""
    distortions, clipped = [], 0
    for seed in range(seeds):
        model = bank(synapses, states=8, seed=seed, **keys)
        ideal, engine = FloatEngine(model.graph), in_c(model)
        updates = np.random.default_rng(seed).choice([-1.0, 1.0], (1, STEPS, synapses))
        wanted, got = (np.stack([y for _, t, y in e.steps(updates) if t >= STEPS - SCORED]) for e in (ideal, engine))
        distortions.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
        clipped += engine.clipped()
    # Per step of a synapse, not per store, which would be several times less.
    return Outcome(np.array(distortions), clipped / (seeds * synapses * STEPS), dict(model.program["bank"].facts))


def impulse_error(bits_per_synapse: int, ages: Ints = AGES) -> float:
    """The worst relative error of the mean response, from the integer coefficients and schedule that the C runs.

    Rounding has no bias, so the mean follows them exactly. A run could not show it: at the oldest age an impulse has
    faded to a thousandth of its size, far under the rounding noise.
    """
    layer = bank(1, realization="auto", bits_per_synapse=bits_per_synapse).program["bank"]
    assert isinstance(layer, IntBank)
    synapses, names = layer.synapses, [variable.name for variable in layer.synapses.variables]

    def turn(moving: Iterable[Variable]) -> Floats:
        matrix = np.eye(len(names))
        for variable in moving:
            for term in variable.terms:
                matrix[names.index(variable.name), names.index(term.source)] += term.coefficient * 2.0 ** (
                    term.lift - 32
                )
        return matrix

    cycle = synapses.variables[-1].period
    ticks = [
        turn(synapses.fast) @ turn(v for v in synapses.slow if t % v.period == v.period // 2) for t in range(cycle)
    ]
    codes, response = np.tile(np.eye(len(names))[:, :1], (cycle, 1, 1)), []  # an impulse at each phase of the schedule
    doubled = np.array(ticks * 2)
    for age in range(ages[-1]):
        codes = doubled[age % cycle : age % cycle + cycle] @ codes
        response.append(codes[:, 0, 0])
    return float(abs(np.array(response)[ages - 1].T / Chain.geometric(8).response(ages) - 1).max())


def main() -> None:
    failures = []
    print_head("Realization", "Schedule", "Published", "Measured", "Range over seeds", "Predicted", "Clipped")
    for bits in (6, 8):
        outcomes = {}
        for realization, schedule in (("physical", "exact"), ("physical", "auto"), ("modal", "exact")):
            outcome = outcomes[realization, schedule] = run_panel(realization=realization, schedule=schedule, bits=bits)
            published, name = PUBLISHED[bits, realization], f"{realization}, 8 x {bits} bits"
            _print(name, published, outcome)
            if abs(outcome.distortions.mean() / published - 1) > TOLERANCE or outcome.clipped_share >= CLIPPING_MAX:
                failures.append(name)
        modal = outcomes.pop(("modal", "exact")).distortions
        if not all((modal > physical.distortions).all() for physical in outcomes.values()):
            failures.append(f"modal is not worse in every seed at {bits} bits")

    errors = {}
    for budget, (most_distortion, most_error) in AUTO_TARGETS.items():
        outcome = run_panel(realization="auto", bits_per_synapse=budget)
        _print(f"auto, {budget} bits: {'+'.join(map(str, outcome.facts['bits']))}", "", outcome)
        errors[budget] = impulse_error(budget)
        if outcome.distortions.mean() > most_distortion or errors[budget] > most_error:
            failures.append(f"auto at {budget} bits")
    print()
    for budget, error in errors.items():
        print(f"auto, {budget} bits: the impulse response is within {error:.1%}")
    if failures:
        raise SystemExit("missed: " + "; ".join(failures))
    print("Modal is worse than physical in every seed.")


def _print(name: str, published: object, outcome: Outcome) -> None:
    seen = outcome.distortions
    measured = f"{seen.mean():.3f}", f"{seen.min():.3f} to {seen.max():.3f}"
    predicted = f"{outcome.facts['predicted_distortion']:.3f}"
    print_row(name, outcome.facts["schedule"], published, *measured, predicted, f"{outcome.clipped_share:.4%}")


if __name__ == "__main__":
    main()

"""How strongly a stored pattern is remembered as others follow it, in generated C. See README.md.

python benchmarks/consolidation memory
"""

import numpy as np
from compiled import bank, in_c, model_of, print_head, print_row

from ntc.frontend.load import Model
from ntc.ir.arrays import Floats

SYNAPSES = 40_000
SETTLING, TRACKED = 4000, 500  # patterns stored first, and patterns whose memory is then averaged
AGES = np.array([1, 10, 20, 30, 50, 100, 200, 300, 500, 1000])
FITTED = AGES >= 10
SLOPES = -0.6, -0.4


def bounded(synapses: int, bound: float) -> Model:
    return model_of(layers=[{"name": "bank", "type": "bounded", "synapses": synapses, "bound": bound, "bits": 16}])


def memory(model: Model, settling: int = SETTLING, tracked: int = TRACKED) -> Floats:
    """(weights . pattern) / |weights| at each of AGES, as a mean over the tracked patterns."""
    engine, random = in_c(model), np.random.default_rng(0)
    synapses, patterns, sums = model.graph["bank"].size, {}, np.zeros(len(AGES))
    engine.reset()
    for step in range(-settling, tracked + AGES[-1]):
        pattern = 2 * random.integers(2, size=synapses, dtype=np.int8) - 1
        if 0 <= step < tracked:
            patterns[step] = pattern
        weights = engine.step(pattern[None])[0]
        for k, age in enumerate(AGES):
            if step - age in patterns:
                sums[k] += weights @ patterns[step - age] / np.linalg.norm(weights)
    return sums / tracked


def slope(ratios: Floats) -> float:
    return float(np.polyfit(np.log(AGES[FITTED]), np.log(ratios[FITTED]), 1)[0])


def main() -> None:
    chains = {
        "physical, 8 x 8 bits": bank(SYNAPSES, bits=8),
        "auto, 64 bits": bank(SYNAPSES, realization="auto", bits_per_synapse=64),
        "auto, 32 bits": bank(SYNAPSES, realization="auto", bits_per_synapse=32),
    }
    singles = {f"one variable within ±{bound}": bounded(SYNAPSES, bound) for bound in (5, 20, 60)}
    shown = np.isin(AGES, (1, 10, 30, 100, 300, 1000))
    print(f"Signal-to-noise ratio by age, for {SYNAPSES:,} synapses. Chance is 0 ± {TRACKED**-0.5:.2f}.")
    print_head("Synapse", *map(str, AGES[shown]), "Slope, 10 to 1000")
    slopes = {}
    for name, model in (chains | singles).items():
        ratios = memory(model)
        if name in chains:
            slopes[name] = slope(ratios)
        print_row(name, *(f"{ratio:.1f}" for ratio in ratios[shown]), f"{slopes[name]:.2f}" if name in chains else "")
    if missed := [name for name, value in slopes.items() if not SLOPES[0] <= value <= SLOPES[1]]:
        raise SystemExit(f"no power law: {', '.join(missed)}")


if __name__ == "__main__":
    main()

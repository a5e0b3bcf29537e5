"""Stores one random pattern after another in the generated C, and plots how each fades.

python memory.py [PLOT.png]
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import ntc

HERE = Path(__file__).parent
NETS = {"chain, 64 bits": "net.yaml", "one bounded variable": "bounded.yaml"}
SYNAPSES, STEPS, SETTLING = 2048, 6000, 2000
AGES = np.unique(np.geomspace(1, 1000, 22).astype(int))


def memory(net: Path) -> NDArray[np.float64]:
    """(weights . pattern) / |weights| at each age, as a mean over the patterns."""
    patterns = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (STEPS, SYNAPSES))
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(data := Path(scratch, "patterns.npz"), inputs=patterns[None])
        weights = ntc.run(net, data=data, engine="c")["outputs"][0]
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    stored = np.arange(SETTLING, STEPS - AGES[-1])
    return np.array([np.sum(weights[stored + age] * patterns[stored], axis=1).mean() for age in AGES])


def main() -> None:
    ratios = {name: memory(HERE / net) for name, net in NETS.items()}
    chain, old = ratios["chain, 64 bits"], AGES >= 10
    print(f"the chain's memory falls with a slope of {np.polyfit(np.log(AGES[old]), np.log(chain[old]), 1)[0]:.2f}")

    figure, axes = plt.subplots(figsize=(6, 3.8), layout="constrained")
    for name, values in ratios.items():
        axes.loglog(AGES, np.maximum(values, 1e-3), "o-", markersize=3, label=name)
    axes.loglog(
        AGES[old], 1.5 * chain[old][0] * (AGES[old] / AGES[old][0]) ** -0.5, ":", color="grey", label="slope -1/2"
    )
    axes.set(xlabel="Patterns stored since", ylabel="Signal-to-noise ratio", ylim=(0.1, 20))
    axes.set_title(f"Memory of one pattern in {SYNAPSES:,} synapses, in integer C")
    axes.legend(frameon=False)
    figure.savefig(plot := Path(sys.argv[1] if sys.argv[1:] else "my-memory.png"), dpi=100)
    print(f"wrote {plot}")


if __name__ == "__main__":
    main()

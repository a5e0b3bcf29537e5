"""Teaches the generated C who is who, then misleads it for a while, then leaves it alone."""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import ntc

HERE = Path(__file__).parent
NETS = {"Consolidated synapses": "chains.yaml", "Plain synapses": "plain.yaml"}
SPEAKERS, TAUGHT = 9, 250  # the other 120 utterances are never taught
TRUE, SHIFTED, SILENT = 1500, 100, 400  # rounds with the true label, the next speaker's, and none
NO_LABEL, WINDOW = -1, 10


def answers(net: Path, seed: int) -> NDArray[np.int64]:
    """Each round teaches one utterance and asks about an untaught one: 0 is the true answer, and 1 the shifted."""
    data, rounds, random = np.load(HERE / "data.npz"), TRUE + SHIFTED + SILENT, np.random.default_rng(seed)
    taught, asked = random.integers(TAUGHT, size=rounds), random.integers(TAUGHT, len(data["labels"]), size=rounds)
    labels = data["labels"][taught]
    labels[TRUE:] = (labels[TRUE:] + 1) % SPEAKERS
    labels[TRUE + SHIFTED :] = NO_LABEL
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            lessons := Path(scratch, "lessons.npz"),
            inputs=data["inputs"][np.column_stack([taught, asked]).ravel()],
            labels=np.column_stack([labels, np.full(rounds, NO_LABEL)]).ravel(),
        )
        outputs = ntc.run(net, data=lessons, engine="c")["outputs"]
    return np.asarray((outputs[1::2].sum(axis=1).argmax(axis=1) - data["labels"][asked]) % SPEAKERS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="my-adapt.png")
    parser.add_argument("--runs", type=int, default=4, help="to average over")
    options = parser.parse_args()
    figure, panels = plt.subplots(2, figsize=(7, 4.6), sharex=True, layout="constrained")
    for axes, (name, net) in zip(panels, NETS.items(), strict=True):
        given = np.array([answers(HERE / net, seed) for seed in range(options.runs)]).reshape(options.runs, -1, WINDOW)
        old, new = ((given == shift).mean(axis=(0, 2)) for shift in (0, 1))
        start, end = TRUE // WINDOW, (TRUE + SHIFTED) // WINDOW
        before, adapted, after = old[start - 10 : start].mean(), new[end - 2 : end].mean(), old[-10:].mean()
        print(f"{name}: {before:.0%} before, {adapted:.0%} on the shifted labels, {after:.0%} after the rest")

        rounds = WINDOW * (np.arange(len(old)) + 0.5)
        axes.axvspan(TRUE, TRUE + SHIFTED, color="0.9")
        axes.plot(rounds, old, label="true labels")
        axes.plot(rounds, new, label="shifted labels")
        axes.set(title=name, ylabel="Accuracy", xlim=(TRUE - 300, rounds[-1]), ylim=(0, 1.03))
    panels[0].legend(frameon=False, loc="center left")
    panels[1].set_xlabel("Round: taught true labels, then shifted ones (grey), then none")
    figure.savefig(options.plot, dpi=100)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()

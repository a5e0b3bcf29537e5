"""Teaches a spiking MNIST network in generated C: a classifier, and readouts with consolidated and plain synapses.

python benchmarks/continual.py

All but the default chain have 32 bits a synapse. continual.md describes the two protocols.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from compiled import in_c, model_of, print_head, print_row

from ntc.ir.arrays import Floats, Ints
from ntc.ir.learned import NO_LABEL

MODEL = Path(__file__).parents[1] / "tests/models/snntorch_mnist_rate"
CLASSES, SPLITS, TAUGHT = 10, 4, 140  # the other 60 samples are scored
LABELS, BURST, REST = 3000, 100, 300

PLAIN = {"synapses": "plain", "bits": 32}
CHAIN = {"synapses": "consolidated", "states": 4, "bits": 8, "bound": 1}
LONGER_CHAIN = {"synapses": "consolidated", "states": 5, "bits": [7, 7, 6, 6, 6], "bound": 1}
CLASSIFIER = {"type": "classifier"}
PANEL: list[tuple[str, Mapping[str, object], tuple[float | None, ...]]] = [
    ("classifier", CLASSIFIER, (None,)),
    ("classifier, 24 axes", {**CLASSIFIER, "axes": 24}, (None,)),
    ("classifier, memory 10", {**CLASSIFIER, "memory": 10}, (None,)),
    ("plain, 32 bits", PLAIN, (0.003, 0.01, 0.05, 0.1, 0.2, 0.3, 0.8)),
    ("chain, 4 x 8 bits", CHAIN, (0.01, 0.05, 0.2, 0.5, 0.8)),
    ("chain, 7+7+6+6+6 bits", LONGER_CHAIN, (0.5, 0.8)),
    ("chain, 5 x 16 bits: the default", {}, (0.003, 0.01, 0.5, 0.8)),
]


class Pupils:
    """One instance of the network for each split of the data."""

    def __init__(self, keys: dict[str, object], rate: float | None = None) -> None:
        head = {"name": "head", "type": "readout", "from": "1", "classes": CLASSES, **keys}
        files = {"model": str(MODEL / "model.nir"), "data": str(MODEL / "data.npz")}
        model = model_of(
            **files, framework="snntorch", reset="subtract_next", layers=[head | {"rate": rate} if rate else head]
        )
        assert model.data is not None and model.data.labels is not None
        self.inputs, self.labels = model.data.inputs, model.data.labels
        orders = np.array([np.random.default_rng(split).permutation(len(self.inputs)) for split in range(SPLITS)])
        self.taught, self.scored = orders[:, :TAUGHT], orders[:, TAUGHT:]
        self.engine, self._scorer = in_c(model), in_c(model)
        self.restart()

    def restart(self) -> None:
        self.engine.reset(SPLITS)
        self._random = np.random.default_rng(0)

    def teach(self, count: int, shift: int = 0, classes: Ints | range = range(CLASSES)) -> None:
        pools = [samples[np.isin(self.labels[samples], classes)] for samples in self.taught]
        for samples in np.transpose([self._random.choice(pool, count) for pool in pools]):
            self.engine.clear()
            for frames in self.inputs[samples].swapaxes(0, 1):
                self.engine.step(frames)
            self.engine.learn((self.labels[samples] + shift) % CLASSES)

    def accuracy(self, shift: int = 0) -> Floats:
        """By split."""
        shares = []
        for split, samples in enumerate(self.scored):
            self._scorer.reset(len(samples))
            self._scorer.load(self.engine.save(split))
            scores = np.sum([self._scorer.step(frames) for frames in self.inputs[samples].swapaxes(0, 1)], axis=0)
            shares.append(np.mean(scores.argmax(axis=1) == (self.labels[samples] + shift) % CLASSES))
        return np.array(shares)


def burst(pupils: Pupils) -> tuple[Floats, Floats, Floats]:
    """Accuracy on the old task, on the new one after a burst of it, and on the old one after a rest."""
    pupils.restart()
    pupils.teach(LABELS)
    before = pupils.accuracy()
    pupils.teach(BURST, shift=1)
    adapted = pupils.accuracy(shift=1)
    for _ in range(REST):
        pupils.engine.learn(NO_LABEL)
    return before, adapted, pupils.accuracy()


def class_by_class(pupils: Pupils) -> Floats:
    """Accuracy on all classes, after five pairs of them were taught in turn."""
    pupils.restart()
    for pair in np.arange(CLASSES).reshape(-1, 2):
        pupils.teach(LABELS * 2 // CLASSES, classes=pair)
    return pupils.accuracy()


def main() -> None:
    print(f"Accuracy: the mean of {SPLITS} splits.")
    print_head("Learner", "Rate", "Old task", "New task, after the burst", "Old task, after the rest", "Class by class")
    for name, keys, rates in PANEL:
        for rate in rates:
            pupils = Pupils(dict(keys), rate)
            print_row(
                name, rate or "", *(f"{shares.mean():.2f}" for shares in (*burst(pupils), class_by_class(pupils)))
            )


if __name__ == "__main__":
    main()

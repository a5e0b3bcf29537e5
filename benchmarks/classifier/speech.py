"""A new speaker and new classes, taught to the generated C at default settings."""

import tempfile
from pathlib import Path

import numpy as np
from compiled import in_c, print_head, print_row

from classifier.digits import CLASSES, SPEAKERS, Digits
from ntc.frontend.load import Model, load
from ntc.ir.arrays import Array, Floats

DRAWS = 5
LABELS_A_CLASS = (0, 1, 5, 20)
ADDED, LABELS_OF_ADDED, LATER_LABELS = (7, 8, 9), 20, 1000
CLASSIFIER: dict[str, object] = {"type": "classifier", "known": "known.npz"}
HEADS = {"All 96 neurons": CLASSIFIER, "32 axes": CLASSIFIER | {"axes": 32}}
NEW_SPEAKER_MIN, OLD_SPEAKERS_MIN, ALL_CLASSES_MIN, AXES_LOSS_MAX = 0.92, 0.95, 0.88, 0.08


class Device:
    def __init__(self, digits: Digits, model: Model) -> None:
        self._digits, self._scorer, self.engine = digits, in_c(model), in_c(model)

    def teach(self, samples: Array) -> None:
        for _ in self.engine.steps_in_order(self._digits.inputs[samples], self._digits.labels[samples]):
            pass

    def right(self, samples: Array) -> Array:
        self._scorer.reset()
        self._scorer.load(self.engine.save())
        scores = np.zeros((len(self._digits.labels[samples]), CLASSES))
        for sample, _, outputs in self._scorer.steps_in_order(self._digits.inputs[samples], None):
            scores[sample] += outputs
        return np.asarray(scores.argmax(axis=1) == self._digits.labels[samples])


def _device(digits: Digits, network: str, known: Array, head: dict[str, object]) -> Device:
    with tempfile.TemporaryDirectory() as scratch:
        return Device(digits, load(digits.write_net(Path(scratch), network, known, head)))


def new_speaker(digits: Digits, head: dict[str, object]) -> Floats:
    """[draws, LABELS_A_CLASS, (the new speaker, the old ones)], as means over the speakers."""
    shares = np.zeros((SPEAKERS, DRAWS, len(LABELS_A_CLASS), 2))
    for speaker in range(SPEAKERS):
        new = digits.speaker == speaker
        device = _device(digits, f"without_speaker_{speaker}", ~new & (digits.take >= 5), head)
        scored = new & (digits.take < 25), ~new & (digits.take < 5)
        for draw in range(DRAWS):
            random, among = np.random.default_rng([speaker, draw]), new & (digits.take >= 25)
            rounds = np.transpose([digits.draw(random, among, c, LABELS_A_CLASS[-1]) for c in range(CLASSES)])
            device.engine.reset()
            for k, more in enumerate(np.split(rounds, LABELS_A_CLASS[:-1])):
                device.teach(more.ravel())
                untaught = draw and not len(more)
                shares[speaker, draw, k] = (
                    shares[speaker, 0, k] if untaught else [device.right(s).mean() for s in scored]
                )
    return np.asarray(shares.mean(axis=0))


def new_classes(digits: Digits, head: dict[str, object]) -> Floats:
    """[draws, (all ten, the old, the added, the added after many labels of the old)]"""
    late, old = digits.take >= 15, digits.labels < ADDED[0]
    device, shares = _device(digits, "digits_0_to_6", late & old, head), []
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        device.engine.reset()
        device.teach(np.concatenate([digits.draw(random, late, digit, LABELS_OF_ADDED) for digit in ADDED]))
        right = device.right(~late)
        device.teach(random.choice(np.flatnonzero(late & old), LATER_LABELS))
        later = device.right(~late & ~old)
        shares.append([right.mean(), right[old[~late]].mean(), right[~old[~late]].mean(), later.mean()])
    return np.array(shares)


def _percent(shares: Floats) -> str:
    return f"{100 * shares.mean():.1f} ± {100 * shares.std(ddof=1):.1f}"


def report(digits: Digits) -> bool:
    speakers, classes = [], []
    print_head("Features", "Speakers", *(f"{count} labels a class" for count in LABELS_A_CLASS))
    for name, head in HEADS.items():
        shares = new_speaker(digits, head)
        speakers.append(shares[:, LABELS_A_CLASS.index(5)].mean(axis=0))
        for who, table in zip(("New", "Old"), shares.T, strict=True):
            print_row(name, who, *map(_percent, table))
    print_head("Features", "All ten", "The old seven", "The added three", f"Those, {LATER_LABELS:,} labels later")
    for name, head in HEADS.items():
        shares = new_classes(digits, head)
        classes.append(shares[:, 0].mean())
        print_row(name, *map(_percent, shares.T))
    reached = speakers[0][0] >= NEW_SPEAKER_MIN and speakers[0][1] >= OLD_SPEAKERS_MIN and classes[0] >= ALL_CLASSES_MIN
    return bool(reached and max(*(speakers[0] - speakers[1]), classes[0] - classes[1]) <= AXES_LOSS_MAX)

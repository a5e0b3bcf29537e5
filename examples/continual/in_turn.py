"""Teaches the generated C nine speakers one after another, and then asks about all of them."""

import tempfile
from pathlib import Path

import numpy as np

import ntc

HERE = Path(__file__).parent
NETS = {"Classifier": "net.yaml", "Readout with chains": "chains.yaml", "Plain readout": "plain.yaml"}
TAUGHT = 250  # the other 120 utterances are never taught
NO_LABEL = -1


def main() -> None:
    data = np.load(HERE / "data.npz")
    inputs, labels = data["inputs"], data["labels"].astype(int)
    order = np.append(np.argsort(labels[:TAUGHT], kind="stable"), np.arange(TAUGHT, len(labels)))
    given = np.where(order < TAUGHT, labels[order], NO_LABEL)
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(lessons := Path(scratch, "lessons.npz"), inputs=inputs[order], labels=given)
        for name, net in NETS.items():
            answers = ntc.run(HERE / net, data=lessons, engine="c")["outputs"][TAUGHT:].sum(axis=1).argmax(axis=1)
            print(f"{name}: {np.mean(answers == labels[TAUGHT:]):.0%}")


if __name__ == "__main__":
    main()

"""The spoken digits and the layers trained on them, which README.md describes. They are not part of the project."""

import json
from pathlib import Path

import numpy as np

from ntc.ir.arrays import Array

CLASSES, SPEAKERS = 10, 6


class Digits:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        with np.load(folder / "frames.npz") as file:
            self.inputs, self.labels = file["inputs"], file["labels"].astype(np.int64)
            self.speaker, self.take = file["speaker"], file["take"]

    def write_net(self, scratch: Path, network: str, known: Array, head: dict[str, object] | None) -> Path:
        """A trained layer, then any `head`. The samples `known` are its data, as known.npz."""
        labels = {"labels": self.labels[known]} if head else {}
        np.savez(scratch / "known.npz", allow_pickle=False, inputs=self.inputs[known], **labels)
        arrays = {"weights": "w1", "bias": "b1", "recurrent": "r1"}
        hidden = {key: f"{self._folder}/networks/{network}.npz:{array}" for key, array in arrays.items()}
        layers = [
            {"name": "hidden", "type": "lif", "decay": 0.8, "reset": "subtract", **hidden},
            *([{"name": "head", "classes": CLASSES, **head}] if head else []),
        ]
        (scratch / "net.yaml").write_text(json.dumps({"data": "known.npz", "layers": layers}))
        return scratch / "net.yaml"

    def draw(self, random: np.random.Generator, among: Array, digit: int, count: int) -> Array:
        return random.choice(np.flatnonzero(among & (self.labels == digit)), count, replace=False)

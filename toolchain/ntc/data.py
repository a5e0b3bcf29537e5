"""Samples to run a model on, with whatever the framework recorded for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ntc.ir.arrays import OUT, Array, Ints
from ntc.ir.learned import NO_LABEL


def class_scores(totals: Array) -> Array:
    """From outputs summed over a sample, [..., outputs]. A single output is class 1, against a 0 for class 0."""
    return np.concatenate([np.zeros_like(totals), totals], axis=-1) if totals.shape[-1] == 1 else totals


def classes_of(totals: Array) -> Ints:
    """As `NAME_class` decides: the highest score, and the lowest index in a tie."""
    return np.asarray(class_scores(totals).argmax(axis=-1), np.int64)


@dataclass(frozen=True, eq=False)
class Data:
    path: Path
    inputs: Array  # [samples, steps, inputs]
    labels: Array | None = None  # [samples]
    recordings: Mapping[tuple[str, str], Array] = field(default_factory=dict)
    """[samples, steps, neurons] by (layer, variable). `expected` is the output layer's `OUT`."""
    columns: tuple[str, ...] = ()  # the inputs' names, in a table that has them

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, samples: slice | Array) -> "Data":
        labels = None if self.labels is None else self.labels[samples]
        recordings = {key: values[samples] for key, values in self.recordings.items()}
        return Data(self.path, self.inputs[samples], labels, recordings)

    def first_steps(self, steps: int) -> "Data":
        recordings = {key: values[:, :steps] for key, values in self.recordings.items()}
        return Data(self.path, self.inputs[:, :steps], self.labels, recordings)

    def output_of(self, layer: str) -> Array | None:
        return self.recordings.get((layer, OUT))

    def accuracy(self, totals: Array) -> float | None:
        """Of the class of each sample's summed outputs, over the samples that have a label."""
        if self.labels is None or not (labelled := self.labels != NO_LABEL).any():
            return None
        return float((classes_of(totals) == self.labels)[labelled].mean())

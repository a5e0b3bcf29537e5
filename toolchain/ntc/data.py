"""Samples to run a model on, with whatever the framework recorded for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ntc.ir.arrays import OUT, Array
from ntc.ir.learned import NO_LABEL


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

    def accuracy(self, scores: Array) -> float | None:
        """Of the highest of each sample's scores, over the samples that have a label."""
        if self.labels is None or not (labelled := self.labels != NO_LABEL).any():
            return None
        return float((scores.argmax(axis=1) == self.labels)[labelled].mean())

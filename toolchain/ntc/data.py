"""Samples to run a model on, with whatever the framework recorded for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ntc.ir.arrays import OUT, Array, Ints


def class_scores(scores: Array) -> Array:
    """From the scores of a `Tally`, [..., outputs]. A single output is class 1, against a 0 for class 0."""
    return np.concatenate([np.zeros_like(scores), scores], axis=-1) if scores.shape[-1] == 1 else scores


def classes_of(scores: Array) -> Ints:
    """As `NAME_class` decides: the highest score, and the lowest index in a tie."""
    return np.asarray(class_scores(scores).argmax(axis=-1), np.int64)


@dataclass(frozen=True, eq=False)
class Data:
    path: Path
    inputs: Array  # [samples, steps, inputs]
    labels: Array | None = None  # [samples]
    recordings: Mapping[tuple[str, str], Array] = field(default_factory=dict)
    """[samples, steps, neurons] by (layer, variable). `expected` is the output layer's `OUT`."""
    columns: tuple[str, ...] = ()  # the inputs' names, in a table that has them
    lengths: Ints | None = None  # [samples]: the steps that each has, if they differ. The rest is padding.
    step_labels: Array | None = None  # [samples, steps]
    targets: Array | None = None  # of a regression: [samples, steps, outputs], or [samples, outputs] for the last step
    files: tuple[str, ...] = ()  # the name of each sample, if they are sound files

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, samples: slice | Array) -> "Data":
        names = ("inputs", "labels", "lengths", "step_labels", "targets")
        arrays = {name: held[samples] for name in names if (held := getattr(self, name)) is not None}
        recordings = {key: values[samples] for key, values in self.recordings.items()}
        files = tuple(np.array(self.files)[samples].tolist()) if self.files else ()
        return Data(self.path, recordings=recordings, files=files, **arrays)

    def first_steps(self, steps: int) -> "Data":
        return replace(
            self,
            inputs=self.inputs[:, :steps],
            recordings={key: values[:, :steps] for key, values in self.recordings.items()},
            lengths=None if self.lengths is None else np.minimum(self.lengths, steps),
            step_labels=None if self.step_labels is None else self.step_labels[:, :steps],
            targets=self.targets if self.targets is None or self.targets.ndim == 2 else self.targets[:, :steps],
        )

    @property
    def steps(self) -> Ints:
        """Of each sample."""
        return np.full(len(self), self.inputs.shape[1]) if self.lengths is None else self.lengths

    @property
    def unpadded(self) -> Array:
        """[samples, steps]: which steps each sample has."""
        return np.arange(self.inputs.shape[1]) < self.steps[:, None]

    def running(self, batch: slice | Ints, step: int) -> Array:
        """Which samples of a batch have this step. Engines play the padding too, and nothing may be made of it."""
        return step < self.steps[batch]

    def by_length(self) -> Iterator[tuple[Ints, "Data"]]:
        """The samples of each length, by their positions and without padding."""
        for length in np.unique(self.steps).tolist():
            rows = np.flatnonzero(self.steps == length)
            yield rows, self if self.lengths is None else self[rows].first_steps(length)

    def output_of(self, layer: str) -> Array | None:
        return self.recordings.get((layer, OUT))

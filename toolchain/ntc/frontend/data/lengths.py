"""Samples of different lengths, which are held padded to the longest."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.ir.arrays import Array, Ints
from ntc.ir.learned import NO_LABEL


def checked_lengths(path: Path, lengths: Array, samples: int, steps: int) -> Ints:
    if lengths.size != samples:
        raise NtcError(
            f"{path}: lengths has the shape {list(lengths.shape)}, and needs [{samples}]: each sample's steps"
        )
    lengths = lengths.ravel()
    if (wrong := (lengths < 1) | (lengths > steps) | (lengths != np.rint(lengths))).any():
        raise NtcError(
            f"{path}: lengths[{wrong.argmax()}] is {lengths[wrong.argmax()]}; give a whole number of steps, 1..{steps}"
        )
    return lengths.astype(np.int64)


def with_lengths(data: Data, lengths: Ints) -> Data:
    """Whatever the file was padded with, each input gets its value nearest to 0, which widens no range."""
    data = data.first_steps(int(lengths.max()))
    if not np.ptp(lengths):
        return data
    real = (np.arange(data.inputs.shape[1]) < lengths[:, None])[..., None]
    inputs = np.where(real, data.inputs, data.inputs[:, :1])
    np.copyto(inputs, np.clip(0, inputs.min(axis=(0, 1)), inputs.max(axis=(0, 1))).astype(inputs.dtype), where=~real)
    recordings = {key: values * real for key, values in data.recordings.items()}
    return replace(data, inputs=inputs, recordings=recordings, lengths=lengths)


def with_latency(data: Data, steps: int) -> Data:
    """For a model that answers late. Each sample ends in more steps of 0, and each step's label comes as much later."""
    if not steps:
        return data
    if data.recordings:
        raise NtcError(
            f"{data.path}: a model with a `latency` has other steps than the framework, so it cannot be held against "
            "a recording; keep only the inputs and the labels"
        )
    before, after = ((0, 0), (steps, 0), (0, 0)), ((0, 0), (0, steps), (0, 0))
    inputs, labels, targets = np.pad(data.inputs, after), data.step_labels, data.targets
    inputs[np.arange(inputs.shape[1]) >= data.steps[:, None]] = 0
    return replace(
        data,
        inputs=inputs,
        lengths=None if data.lengths is None else data.lengths + steps,
        step_labels=None if labels is None else np.pad(labels, before[:2], constant_values=NO_LABEL),
        targets=targets if targets is None or targets.ndim == 2 else np.pad(targets, before),
    )

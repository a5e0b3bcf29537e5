"""Samples of different lengths, which are held padded to the longest."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.ir.arrays import Array, Ints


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

"""Finds arrays that have their steps first. Where nothing can be scored, only the inputs themselves show it."""

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError

SPAN = 64  # samples and steps that are compared with their neighbours
SAMPLES_MIN = 8
CHANGE_MAX = 0.7  # from sample to sample, as a share of that from step to step. Swapped recordings give 0.2 to 0.6.
DEVIATIONS = 5  # by which the two must differ, so that chance refuses no file
IMAGE_VALUES = 8


def check_samples_come_first(data: Data, learns: bool) -> None:
    if data.labels is not None or data.recordings or len(data) < SAMPLES_MIN:
        return
    part = data.inputs[:SPAN, :SPAN].astype(np.float32)
    to_next_sample = np.diff(part, axis=0)
    if part.shape[1] > 1:
        to_next_sample, to_other = to_next_sample[:, :-1], np.diff(part[:-1], axis=1)
    elif learns or ((to_next_sample >= 0).all(axis=0) | (to_next_sample <= 0).all(axis=0)).all():
        return  # a learner's stream, or a sweep
    else:  # a batch of one has no neighbouring steps
        to_other = (part - np.roll(part, len(part) // 2, axis=0))[:-1]
    near, far = (abs(change).sum(axis=2).ravel() for change in (to_next_sample, to_other))
    certain = (far - near).mean() > DEVIATIONS * (far - near).std() / np.sqrt(len(near))
    # An image may be held for all steps, but a few values that never change are copies of one sample.
    if certain and near.mean() < CHANGE_MAX * far.mean() and (near.any() or part.shape[2] >= IMAGE_VALUES):
        raise NtcError(
            f"{data.path}: it has the shape of {len(data):,} samples of {data.inputs.shape[1]:,} steps, but "
            "neighbouring samples are as alike as steps would be. If the steps come first, add "
            "`data_format: {time_first: true}` to net.yaml, and otherwise `false`; `ntc init` takes --time-first "
            "or --no-time-first"
        )

"""Finds arrays with their axes in another order. Where nothing can be scored, only the inputs themselves show it."""

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.data.layout import Shape

SPAN = 64  # samples and steps that are compared with their neighbours
SAMPLES_MIN = 8
CHANGE_MAX = 0.7  # from sample to sample, as a share of that from step to step. Swapped recordings give 0.2 to 0.6.
DEVIATIONS = 5  # by which the two must differ, so that chance refuses no file
IMAGE_VALUES = 8
STATE_THE_ORDER = "If the steps come first, add `data_format: {time_first: true}` to net.yaml, and otherwise `false`"


def wrong_shape(where: str, held: tuple[int, ...], size: int, swapped: bool) -> NtcError:
    """`held` has the samples first. The message has the file's own order."""
    saved = [*held[1::-1], *held[2:]] if swapped else list(held)
    remedy = ""
    if len(saved) == 2 and saved[1] == size:
        remedy = f"; if it is one sample, save it as x[{':, ' * swapped}None]"
    elif len(saved) == 3 and saved[1] == size:
        remedy = f"; if the steps come last, save x.transpose({'2, 0' if swapped else '0, 2'}, 1)"
    needs = "steps, samples" if swapped else "samples, steps"
    return NtcError(f"{where} has the shape {saved}, and this model needs [{needs}, {size}]{remedy}")


def check_samples_come_first(data: Data, shape: Shape) -> None:
    if data.labels is not None or data.recordings:
        return
    read_as = f"{data.path}: it has the shape of {len(data):,} samples of {data.inputs.shape[1]:,} steps"
    if 1 < len(data) == shape.captured_steps != data.inputs.shape[1]:
        raise NtcError(f"{read_as}, but the model was captured on samples of {len(data):,} steps. {STATE_THE_ORDER}")
    if len(data) < SAMPLES_MIN:
        return
    part = data.inputs[:SPAN, :SPAN].astype(np.float32)
    to_next_sample = np.diff(part, axis=0)
    if part.shape[1] > 1:
        to_next_sample, to_other = to_next_sample[:, :-1], np.diff(part[:-1], axis=1)
    elif shape.learns or ((to_next_sample >= 0).all(axis=0) | (to_next_sample <= 0).all(axis=0)).all():
        return  # a learner's stream, or a sweep
    else:  # a batch of one has no neighbouring steps
        to_other = (part - np.roll(part, len(part) // 2, axis=0))[:-1]
    near, far = (abs(change).sum(axis=2).ravel() for change in (to_next_sample, to_other))
    certain = (far - near).mean() > DEVIATIONS * (far - near).std() / np.sqrt(len(near))
    # An image may be held for all steps, but a few values that never change are copies of one sample.
    if certain and near.mean() < CHANGE_MAX * far.mean() and (near.any() or part.shape[2] >= IMAGE_VALUES):
        raise NtcError(
            f"{read_as}, but neighbouring samples are as alike as steps would be. {STATE_THE_ORDER}; "
            "`ntc init` takes --time-first or --no-time-first"
        )

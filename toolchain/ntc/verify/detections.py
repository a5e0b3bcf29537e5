"""What a detector reported, and how that compares with another run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ir.learned import NO_LABEL


class Detection(NamedTuple):
    sample: int
    step: int
    label: int


def paired(ours: Sequence[Detection], theirs: Sequence[Detection], slack: int) -> Ints:
    """[2, n]: the classes of detections that lie within `slack` steps, side by side; NO_LABEL beside a lone one."""
    left, right, pairs = sorted(ours, reverse=True), sorted(theirs, reverse=True), []
    while left or right:
        if left and right and left[-1].sample == right[-1].sample and abs(left[-1].step - right[-1].step) <= slack:
            pairs.append((left.pop().label, right.pop().label))
        elif not right or (left and left[-1] < right[-1]):
            pairs.append((left.pop().label, NO_LABEL))
        else:
            pairs.append((NO_LABEL, right.pop().label))
    return np.array(pairs, np.int64).reshape(-1, 2).T

"""What defines a classifier, and the limits that its float and integer forms share.

A feature is measured in spreads: its source's value, less a centre, over how much that varies between samples.
"""

import math
from dataclasses import dataclass

from ntc.ir.arrays import Floats

FEATURES_MAX = 512  # their covariance then takes 0.5 MB, and a sum over them fits 64 bits
MEMORY_MAX = 2**16  # labels of a class; a later one would move its mean by too few codes
POOL_MIN, POOL_MAX = 2**10, 2**20  # labels that the covariance may average over
RENEWAL_PERIOD = 128  # labels, at most, between two renewals of a feature's ridge
WINDOW_MAX = 2**16  # steps
WINDOW_TEST = 8  # steps from one test for a full window to the next: even, and too few to overflow a total
TOTAL_MAX = 2**18  # spreads, summed over a window
MEAN_MAX = 256  # spreads, of a sample's mean
AXIS_BITS = 12  # fraction bits, in float too


@dataclass(frozen=True, eq=False)
class Projection:
    """features = axes @ ((x - centre) / spread)"""

    centre: Floats
    spread: Floats
    axes: Floats | None = None  # [features, sources]; None for a feature from each source

    def __call__(self, values: Floats) -> Floats:
        scaled = (values - self.centre) / self.spread
        return scaled if self.axes is None else scaled @ self.axes.T


@dataclass(frozen=True, eq=False)
class Statistics:
    counts: Floats  # [classes]: the labels that each mean stands for
    means: Floats  # [classes, features]
    covariance: Floats  # about each sample's class mean, with the ridge
    labels: int  # that the covariance stands for


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifierSettings:
    source: str
    inputs: int
    axes: int | None
    ridge: float
    memory: int  # labels of a class
    known_weight: int  # likewise
    spread: float | None  # as net.yaml states it
    projection: Projection | None = None  # None, here and below, until data has given one
    start: Statistics | None = None

    @property
    def features(self) -> int:
        return self.axes or self.inputs

    @property
    def renewals(self) -> int:
        """How many features get their share of the ridge with each label.

        Adding to the whole diagonal of a factored covariance would cost as much as a label for each feature.
        """
        return math.ceil(self.features / RENEWAL_PERIOD)

    @property
    def renewal(self) -> float:
        """The length of the made-up deviation that does so."""
        return math.sqrt(self.ridge * self.features / self.renewals)

    def pool(self, classes: int) -> int:
        """The labels that the covariance averages over."""
        return min(max(self.memory * classes, POOL_MIN), POOL_MAX)

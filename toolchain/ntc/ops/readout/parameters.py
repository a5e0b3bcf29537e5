"""What defines a readout, and the limits that its float and integer forms share."""

import math
from dataclasses import dataclass

from ntc.ir.arrays import Floats
from ntc.ops.consolidation.chain import PLAIN, Dynamics
from ntc.ops.consolidation.plan import Plan

WINDOW_MAX = 65_535  # steps, so that a total of 15-bit features fits 32 bits
SCORE_MAX = 2**14  # in Q16, two of these still fit 32 bits
PREDICTION_RANGES = {"delta": (-1, 2), "hinge": (0, 1)}


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadoutSettings:
    source: str
    features: int
    trained: Floats | None  # [classes, features]
    bias: Floats
    prior: str | None  # a layer whose output is added to the scores
    rate: float
    rule: str
    centre: Floats | None  # None, here and below, where neither net.yaml nor data has given one
    norm: float | None  # the RMS length of a sample's centred means
    span: float | None  # where an analog source saturates
    bound: float  # of the plastic weights, for features of norm 1
    bits: tuple[int, ...]
    plan: Plan | None  # None for plain synapses
    seed: int

    @property
    def exact_dynamics(self) -> Dynamics:
        return PLAIN if self.plan is None else self.plan.chain.physical

    @property
    def length(self) -> float:
        """The norm, or failing that one of features that are all 1/2: slow for sparse spikes, but stable."""
        return self.norm or math.sqrt(self.features) / 2

"""Bounds on each output's score under the model's class rule, and the class that they leave."""

import numpy as np

from ntc.certificates.network import Network
from ntc.data import class_scores
from ntc.ir import softmax
from ntc.ir.arrays import Floats, Ints
from ntc.ir.class_rule import Tally
from ntc.ir.proof import Ball, Side

UNKNOWN = -1
OWN_ROUNDOFF = 2.0**-52  # of these bounds themselves


class Totals:
    """No score falls if a step's term rises, so the terms' bounds give the scores' under every rule."""

    def __init__(self, network: Network, side: Side, batch: int) -> None:
        self._output, self._rule = network.graph[network.graph.output], network.graph.class_rule
        self._roundoff = network.roundoff if side == "reference" else 0.0
        self._share_error = _share_error(self._output.size, self._roundoff, side)
        self._low, self._high, self._size = (Tally(self._rule, batch, self._output.size) for _ in range(3))
        self._steps = 0

    def add(self, output: Ball) -> None:
        least, most = output.ends
        if self._rule.by == "softmax":
            peak = np.maximum(most, -least).max(axis=1, keepdims=True)
            error = self._share_error + (self._output.size + 2) * OWN_ROUNDOFF * peak
            least, most = _share(least, most) - error, _share(most, least) + error
        for tally, terms in ((self._low, least), (self._high, most), (self._size, np.maximum(most, -least))):
            tally.add_terms(slice(None), self._steps, terms)
        self._steps += 1

    def winners(self) -> Ints:
        """For each instance, the class of every run within the bounds, or `UNKNOWN`."""
        # Adding up the steps rounds too, in any order, unless the terms are whole and few.
        adds, size = self._rule.by in ("sum", "softmax"), self._size.scores
        rounding = np.expm1((self._steps + 2) * (self._roundoff + OWN_ROUNDOFF) if adds else 2 * OWN_ROUNDOFF) * size
        if self._output.spiking and self._rule.by != "softmax":
            rounding *= size * max(self._roundoff, 2.0**-53) >= 1
        low, high = class_scores(self._low.scores - rounding), class_scores(self._high.scores + rounding)

        best = low.argmax(axis=1)[:, None]
        lead, index = np.take_along_axis(low, best, axis=1), np.arange(low.shape[1])
        beaten = (index == best) | np.where(index < best, lead > high, lead >= high)  # the lowest index wins a tie
        return np.where(beaten.all(axis=1) & (not self._rule.regression), best[:, 0], UNKNOWN)


def _share(own: Floats, others: Floats) -> Floats:
    """Each output's softmax, if it has its value in `own` while all the rest have theirs in `others`."""
    # In logarithms, and from both ends, so that nothing overflows and no sum is subtracted from.
    nothing = np.full((len(own), 1), -np.inf)
    others, own = (values - others.max(axis=1, keepdims=True) for values in (others, own))
    before = np.logaddexp.accumulate(np.hstack([nothing, others[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([nothing, others[:, :0:-1]]), axis=1)[:, ::-1]
    return np.asarray(1 / (1 + np.exp(np.logaddexp(before, after) - own)))


def _share_error(size: int, roundoff: float, side: Side) -> float:
    """How far one computed share may lie from the true softmax.

    A power errs by `each` at most, and their sum is at least 1. The reference's `exp` is taken to err by 4 ulps.
    """
    each = softmax.ERROR if side == "integer" else 10 * roundoff
    return (size + 2) * (each + roundoff + softmax.GRID)

"""Bounds on each output's total over the steps, and the class that they leave."""

import numpy as np

from ntc.certificates.network import Network
from ntc.data import class_scores
from ntc.ir.arrays import Ints
from ntc.ir.proof import Ball, Side

UNKNOWN = -1


class Totals:
    def __init__(self, network: Network, side: Side, batch: int) -> None:
        self._output = network.graph[network.graph.output]
        self._roundoff = network.roundoff if side == "reference" else 0.0
        self._low, self._high, self._size = np.zeros((3, batch, self._output.size))
        self._steps = 0

    def add(self, output: Ball) -> None:
        least, most = output.ends
        self._low += least
        self._high += most
        self._size += np.maximum(most, -least)
        self._steps += 1

    def winners(self) -> Ints:
        """For each instance, the class of every run within the bounds, or `UNKNOWN`."""
        # Adding up the steps rounds too, in any order, unless the terms are whole and few.
        rounding = np.expm1((self._steps + 2) * (self._roundoff + 2.0**-52)) * self._size
        if self._output.spiking:
            rounding *= self._size * max(self._roundoff, 2.0**-53) >= 1
        low, high = class_scores(self._low - rounding), class_scores(self._high + rounding)

        best = low.argmax(axis=1)[:, None]
        lead, index = np.take_along_axis(low, best, axis=1), np.arange(low.shape[1])
        beaten = (index == best) | np.where(index < best, lead > high, lead >= high)  # the lowest index wins a tie
        return np.where(beaten.all(axis=1), best[:, 0], UNKNOWN)

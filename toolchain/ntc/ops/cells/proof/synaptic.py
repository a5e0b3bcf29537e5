"""What the reference may round in a sum of synapses, whatever its order of summation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ir.formats import Format
from ntc.ir.proof import Ball
from ntc.ops.synapses.model import SynapticSum

EXPONENT_BITS = np.int64(0x7FF << 52)


def uniform(values: Floats) -> Floats:
    """One number if all are equal, with which NumPy computes about twice as fast as with a row."""
    return np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values


class Summed(NamedTuple):
    """One sum in one step, before any gain."""

    currents: list[Floats]  # of each set of synapses, from the centres of its source
    radii: list[Floats | None]  # that each inherits from its source
    terms: Floats  # the summed magnitudes of all terms and of the bias
    noise: Floats


class SynapticRounding:
    def __init__(self, total: SynapticSum, formats: Mapping[str, Format], scaled: bool) -> None:
        """`scaled` is whether the sum meets a gain, which a framework may apply to each term."""
        self.total, folding = total, total.folding
        self._weights = tuple(map(abs, total.synapses))
        self._unfolded = folding.weights if folding and folding.roundings else self._weights
        self.bias = uniform(abs(total.bias) if folding is None else folding.biases.sum(axis=1))
        self._chain, self._scaled = folding.roundings if folding else 0, scaled
        self._formats = {group.source: formats[group.source] for group in total.synapses}

        # Of one term: storing its weight, storing an analog value, their product, and the gain.
        given = [total.bias if folding is None else folding.biases, *(group.weights for group in total.synapses)]
        with np.errstate(over="ignore"):
            stored = all(np.array_equal(values.astype(np.float32), values) for values in given)
        kinds = {form.kind for form in self._formats.values()}
        roundings = [not stored, "analog" in kinds, bool(kinds - {"binary", "signed"}), scaled]
        self._products = sum(roundings) + len(total.synapses) - 1
        self.only_adds = "analog" not in kinds and not self._chain

    @property
    def longest(self) -> int:
        """The most roundings in a row."""
        return sum(group.fan_in + 1 for group in self._weights) + self._chain + self._products

    @property
    def largest(self) -> float:
        """A bound on the sum, and on any factor that one of its terms meets."""
        source = max(form.peak * float(form.step) for form in self._formats.values())
        weights = sum(float(group.weights.max() + 1) * group.fan_in for group in self._unfolded)
        return float(weights * (source + 1) + self.bias.max())

    def summed(self, signals: Mapping[str, Ball], unit: float, growth: float) -> Summed:
        """`unit` is the reference's roundoff, widened by `growth` to cover errors of errors."""
        terms, additions = self.bias, float(len(self._unfolded))
        for group in self._unfolded:
            centre, radius = signals[group.source]
            size = centre if self._formats[group.source].kind in ("binary", "count") else abs(centre)
            size = size if radius is None else size + radius
            terms = terms + group.current(size)
            # Adding a zero is exact.
            additions = additions + np.minimum((size != 0).sum(axis=1, keepdims=True), group.fan_in)
        currents = [group.current(signals[group.source].centre) for group in self.total.synapses]
        radii = [None if (r := signals[group.source].radius) is None else group.current(r) for group in self._weights]
        if self._chain:
            return Summed(currents, radii, terms, terms * ((self._chain + 1 + self._products) * unit))
        # The larger of the positive and the negative terms' totals bounds every partial sum.
        size = sum((radius for radius in radii if radius is not None), abs(sum(currents, self.total.bias)))
        partial = (terms + size) * (growth / 2)
        if not self._scaled:  # half a unit in the last place is the same throughout a binade
            partial = (partial.view(np.int64) & EXPONENT_BITS).view(np.float64)
        return Summed(currents, radii, terms, partial * (additions * unit) + terms * (self._products * unit))

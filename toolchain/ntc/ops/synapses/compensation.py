"""Rounds weights so that their errors cancel on the values that the sources really take.

The method is GPTQ (Frantar et al. 2022): round one source's weights, and let those not yet rounded make up for it.
"""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.linalg

from ntc.ir.arrays import Floats, Ints
from ntc.ops.synapses.model import IntSynapses, Synapses

# Scales to try, as shares of the one that holds the largest weight. A smaller one clips a few to serve the rest.
CLIPS = {4: (1, 0.9, 0.8, 0.7, 0.6, 0.5), 8: (1,)}
DAMPING = 0.1  # of the sources' mean power, added to each: what the samples do not show still counts
SOURCES_TOGETHER = 1024  # that make up for each other, which keeps the time linear in the weights
STRIPE = 32  # sources whose errors reach the later ones in one matrix product


def compensates(synapses: Synapses, bits: int) -> bool:
    """Whether data could improve on rounding to nearest."""
    return bits in CLIPS and synapses.fan_in > 1 and not synapses.grid(bits)


@dataclass(frozen=True, eq=False)
class Compensation:
    """For one set of synapses."""

    frames: Floats  # [frames, sources]: the source on data, filtered as the cells filter it
    _done: dict[bytes, tuple[Ints, Ints]] = field(default_factory=dict)  # as `tune` lowers a layer many times

    def rounded(self, synapses: Synapses, nearest: IntSynapses, state_step: float) -> IntSynapses:
        """Only the codes and the scales differ from `nearest`, and a weight of 0 stays 0."""
        ideal = synapses.weights * (float(nearest.source_format.step) / state_step * 2.0**nearest.shift)
        key = hashlib.sha256(ideal.tobytes() + bytes([nearest.bits])).digest()
        if key not in self._done:
            vectors = self._vectors(synapses)
            scales = nearest.scales[:: nearest.repeats]
            groups = zip(vectors, np.split(ideal, len(vectors)), np.split(scales, len(vectors)), strict=True)
            codes, chosen = zip(*(_best_scales(*group, nearest.bits) for group in groups), strict=True)
            self._done[key] = np.concatenate(codes), np.repeat(np.concatenate(chosen), nearest.repeats)
        weights, scales = self._done[key]
        return replace(nearest, weights=weights, scales=scales)

    def _vectors(self, synapses: Synapses) -> Floats:
        """[groups, vectors, weights of a row]: what the rows of each group of a convolution are multiplied by."""
        if synapses.window is None:
            return self.frames[None]
        patches = np.concatenate(list(synapses.window.patches(self.frames)))
        return patches.transpose(1, 0, 2, 4, 3).reshape(synapses.window.groups, -1, synapses.fan_in)


def _best_scales(vectors: Floats, ideal: Floats, widest: Ints, bits: int) -> tuple[Ints, Ints]:
    """Each row's codes, and the scale with which they err least."""
    scales = np.ceil(np.outer(CLIPS[bits], widest))
    # -128 would gain little, and shorten the runs of events that a kernel sums at once.
    high, low = 2 ** (bits - 1) - 1, max(-(2 ** (bits - 1)), -127)
    parts, losses = [], np.zeros(scales.shape)
    count = -(-ideal.shape[1] // SOURCES_TOGETHER)
    for values, weights in zip(*(np.array_split(each, count, axis=1) for each in (vectors, ideal)), strict=True):
        wanted = (weights.T[:, None] / scales).reshape(weights.shape[1], -1)
        codes, loss = _in_turn(values.T @ values, wanted, low, high)
        parts.append(codes.astype(np.int8).reshape(-1, *scales.shape))
        losses += loss.reshape(scales.shape) * scales**2
    best, rows = _coarsely(losses).argmin(axis=0), np.arange(len(ideal))
    return np.concatenate(parts)[:, best, rows].T.astype(np.int64), scales[best, rows].astype(np.int64)


def _in_turn(moments: Floats, wanted: Floats, low: int, high: int) -> tuple[Floats, Floats]:
    """Rounds `wanted` [sources, rows], the strongest source first. Also gives each row's squared error."""
    power = moments.diagonal()
    order = np.argsort(-_coarsely(power), kind="stable")
    damped = moments[np.ix_(order, order)] + np.eye(len(order)) * (DAMPING * power.mean() or 1)
    # damped = factor @ factor.T with an upper triangle, so each term of the error holds only earlier roundings.
    factor = scipy.linalg.cholesky(damped[::-1, ::-1], lower=True)[::-1, ::-1]
    passed_on = np.ascontiguousarray((factor / factor.diagonal()).T)
    wanted = wanted[order]
    codes, errors, loss = np.zeros_like(wanted), np.zeros_like(wanted), np.zeros(wanted.shape[1])
    for first in range(0, len(order), STRIPE):
        targets = wanted[first : first + STRIPE] + passed_on[first : first + STRIPE, :first] @ errors[:first]
        for k, target in enumerate(targets, first):
            target += passed_on[k, first:k] @ errors[first:k]
            codes[k] = np.rint(target).clip(low, high) * (wanted[k] != 0)
            errors[k] = wanted[k] - codes[k]
            loss += (factor[k, k] * (target - codes[k])) ** 2
    return codes[np.argsort(order)], loss


def _coarsely(values: Floats) -> Floats:
    """To 20 bits, so that equal values tie in whatever order a machine's matrix products add."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fractions * 2**20), exponents))

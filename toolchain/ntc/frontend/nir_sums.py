"""The value of a linear node, as a sum over layers, and the algebra that folds further nodes into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ops.synapses.algebra import added
from ntc.ops.synapses.model import Folding, Synapses


class Tap(NamedTuple):
    source: str
    late: int  # steps


class Summand(NamedTuple):
    late: int
    synapses: Synapses
    magnitudes: Synapses  # the same, had every weight been positive

    @property
    def tap(self) -> Tap:
        return Tap(self.synapses.source, self.late)

    def reading(self, tap: Tap) -> "Summand":
        return Summand(tap.late, *(replace(group, source=tap.source) for group in self[1:]))


@dataclass(frozen=True, eq=False)
class Sum:
    terms: tuple[Summand, ...]
    bias: Floats
    # The rest describes how a framework computes it, node by node, which decides how it is rounded.
    biases: tuple[Floats, ...] = ()  # the magnitude of each node's part in `bias`
    roundings: int = 0  # on the longest path
    folded: bool = False  # whether some term is a product or a sum of several nodes' weights

    @staticmethod
    def of(source: str, size: int) -> "Sum":
        unchanged = Synapses(source, np.ones(size))
        return Sum((Summand(0, unchanged, unchanged),), np.zeros(size))

    @property
    def folding(self) -> Folding:
        biases = np.column_stack(self.biases or [np.zeros_like(self.bias)])
        if not self.folded:
            return Folding(biases)
        return Folding(biases, tuple(term.magnitudes for term in self.terms), self.roundings)

    @property
    def plain(self) -> Tap | None:
        """The layer whose output this is, unchanged."""
        weights = self.terms[0].synapses.weights
        unchanged = len(self.terms) == 1 and not self.bias.any() and weights.ndim == 1 and (weights == 1).all()
        return self.terms[0].tap if unchanged else None

    def a_step_late(self) -> "Sum":
        """Only spikes are late: the bias of a recurrent Affine already acts in the first step."""
        return replace(self, terms=tuple(term._replace(late=term.late + 1) for term in self.terms))

    def through(
        self, node: Synapses, bias: Floats | float, fold: Callable[[Synapses, Synapses], Synapses | None]
    ) -> "Sum | None":
        """None unless `fold` can put the node after every term."""
        size, terms = abs(node), []
        for term in self.terms:
            synapses, magnitudes = fold(node, term.synapses), fold(size, term.magnitudes)
            if synapses is None or magnitudes is None:
                return None
            terms.append(Summand(term.late, synapses, magnitudes))
        total = node.current(self.bias[None])[0] + bias
        # A product with a power of two is exact. Otherwise: a weight, its product, and a sum for each term.
        exact = node.weights.ndim == 1 and not np.any(bias) and (np.frexp(size.weights)[0] == 0.5).all()
        biases = [size.current(each[None])[0] for each in self.biases]
        if exact:
            return replace(self, terms=tuple(terms), bias=total, biases=tuple(biases))
        biases.append(np.abs(bias) + np.zeros_like(total))
        return Sum(tuple(terms), total, tuple(biases), self.roundings + node.fan_in + 2, self.roundings > 0)


def total(values: Sequence[Sum]) -> Sum:
    # Sorted, because exporters list edges in an order that changes from run to run.
    given = sorted((term for value in values for term in value.terms), key=lambda t: (t.tap, repr(t.synapses.window)))
    terms = given[:1]
    for term in given[1:]:
        last = terms[-1]
        synapses, magnitudes = (
            added(*pair) if last.tap == term.tap else None for pair in zip(last[1:], term[1:], strict=True)
        )
        if synapses and magnitudes:
            terms[-1] = Summand(term.late, synapses, magnitudes)
        else:
            terms.append(term)
    biases = [bias for value in values for bias in value.biases]
    return Sum(
        tuple(terms),
        np.sum([value.bias for value in values], axis=0),
        # With more biases than terms the sum is folded, and only their total matters. Paths can double at each node.
        tuple(biases) if len(biases) <= len(terms) else (np.sum(biases, axis=0),),
        max(value.roundings for value in values) + len(values) - 1,
        any(value.folded for value in values) or len(terms) < len(given),
    )

"""Searches the layers' weight widths for those that keep the spikes or the class."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ops.input import Input
from ntc.passes.lower import lower
from ntc.verify.outcomes import observe
from ntc.verify.survival import check_signals_survive

Widths = dict[str, int]

WIDTHS = (8, 16, 32)
EXHAUSTIVE_LAYERS = 4  # 81 combinations


def kept_share(graph: Graph, program: Program, data: Data, keep: str) -> float:
    """Against the float model. A sample that sets a flag keeps nothing."""
    seen = observe(graph, program, data)
    kept = seen.identical if keep == "spikes" else seen.integer_class == seen.float_class
    return float(np.mean(kept & ~seen.flagged))


def with_input_width(graph: Graph, widths: Mapping[str, int]) -> Widths:
    """An analog input is as wide as its widest reader needs."""
    first = graph.layers[0]
    if not (isinstance(first, Input) and first.kind == "analog"):
        return dict(widths)
    readers = [widths.get(layer.name, 16) for layer in graph.layers if first.name in layer.sources]
    return {first.name: max([16, *readers]), **widths}


class Search:
    def __init__(self, graph: Graph, samples: Data, keep: str, advance: Callable[[int], None]) -> None:
        self._graph, self._samples, self._keep, self._advance = graph, samples, keep, advance
        self._counts = weight_counts(graph)
        self._shares: dict[tuple[int, ...], float] = {}

    @property
    def best_share(self) -> float:
        return max(self._shares.values())

    def share(self, widths: Widths) -> float:
        key = tuple(widths[name] for name in self._counts)
        if key not in self._shares:
            self._shares[key] = self._measure(with_input_width(self._graph, widths))
            self._advance(1)
        return self._shares[key]

    def keeping(self, share: float, worth_trying: Callable[[Widths], bool]) -> Iterator[Widths]:
        """Widths that keep this share, from the fewest bits of weights upward."""
        if len(self._counts) > EXHAUSTIVE_LAYERS:
            candidates = [self._narrowed_greedily(share)]
        else:
            combinations = itertools.product(WIDTHS, repeat=len(self._counts))
            candidates = [dict(zip(self._counts, widths, strict=True)) for widths in combinations]
            candidates.sort(key=lambda widths: sum(self._counts[name] * bits for name, bits in widths.items()))
        return (widths for widths in candidates if worth_trying(widths) and self.share(widths) >= share)

    def _narrowed_greedily(self, share: float) -> Widths:
        """From the largest layer down, each takes the narrowest width that still keeps the share."""
        widths = dict.fromkeys(self._counts, WIDTHS[-1])
        for name in sorted(self._counts, key=lambda name: -self._counts[name]):
            options = (widths | {name: bits} for bits in WIDTHS[:-1])
            widths = next((option for option in options if self.share(option) >= share), widths)
        return widths

    def _measure(self, widths: Widths) -> float:
        layers = tuple(
            each.with_weight_bits(widths[each.name]) if each.name in widths else each for each in self._graph.layers
        )
        graph = dataclasses.replace(self._graph, layers=layers)
        try:
            program = lower(graph)
            check_signals_survive(graph, program, self._samples)
        except NtcError:  # too narrow to compile
            return 0.0
        return kept_share(graph, program, self._samples, self._keep)


def weight_counts(graph: Graph) -> dict[str, int]:
    return {layer.name: layer.weight_count for layer in graph.layers if layer.weight_count}


def most_trials(graph: Graph) -> int:
    layers = len(weight_counts(graph))
    return int(len(WIDTHS) ** layers) if layers <= EXHAUSTIVE_LAYERS else (len(WIDTHS) - 1) * layers + 1

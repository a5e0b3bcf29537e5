"""Searches the layers' weight widths for those that keep the spikes or the class."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ops.input import Input
from ntc.passes.lower import lower
from ntc.passes.rounding_data import rounding_with
from ntc.verify.outcomes import observe
from ntc.verify.survival import check_signals_survive

Widths = dict[str, int]
Fold = tuple[Graph, Data]  # a model, and samples that its weights are not rounded with

ALL_WIDTHS = (4, 8, 16, 32)
WIDTHS = ALL_WIDTHS[1:]  # 4 bits are slower than 8, so they serve only to fit
EXHAUSTIVE_LAYERS = 4  # 81 combinations, or 256 with 4 bits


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


def crossed(graph: Graph, data: Data, tuning: Array) -> list[Fold]:
    """For the model's own data: each half of the samples `tuning`, with weights that are rounded with the other."""
    one, other = np.array_split(tuning, 2)
    pairs = (one, other), (other, one)
    return [(rounding_with(graph, data, seen, judged), data[judged]) for seen, judged in pairs if len(judged)]


class Search:
    def __init__(self, folds: Sequence[Fold], keep: str, advance: Callable[[int], None]) -> None:
        self._folds, self._keep, self._advance = folds, keep, advance
        self._counts = weight_counts(folds[0][0])
        self._samples = sum(len(samples) for _, samples in folds)
        self._shares: dict[tuple[int, ...], float] = {}

    @property
    def best_share(self) -> float:
        return max(self._shares.values())

    def share(self, widths: Widths) -> float:
        key = tuple(widths[name] for name in self._counts)
        if key not in self._shares:
            kept = (round(len(samples) * self._measure(graph, samples, widths)) for graph, samples in self._folds)
            self._shares[key] = sum(kept) / self._samples
            self._advance(1)
        return self._shares[key]

    def keeping(self, share: float, worth_trying: Callable[[Widths], bool], narrowest: int = 8) -> Iterator[Widths]:
        """Widths that keep this share, from the fewest bits of weights upward."""
        options = ALL_WIDTHS[ALL_WIDTHS.index(narrowest) :]
        if len(self._counts) > EXHAUSTIVE_LAYERS:
            candidates = [self._narrowed_greedily(share, options)]
        else:
            combinations = itertools.product(options, repeat=len(self._counts))
            candidates = [dict(zip(self._counts, widths, strict=True)) for widths in combinations]
            candidates.sort(key=self._bits)
        return (widths for widths in candidates if worth_trying(widths) and self.share(widths) >= share)

    def fitting(self, widest: int, fits: Callable[[Widths], bool]) -> Widths | None:
        """Halves the layer that loses least per bit saved, until the model fits; then widens what room allows."""
        widths = dict.fromkeys(self._counts, widest)
        if fits(widths):
            return widths
        if not fits(dict.fromkeys(self._counts, ALL_WIDTHS[0])):
            return None

        def loss_per_bit(narrower: Widths) -> float:
            loss = max(self.share(widths) - self.share(narrower), 0) + 1 / self._samples  # which they cannot show
            return loss / (self._bits(widths) - self._bits(narrower))

        while not fits(widths):
            halved = (widths | {name: bits // 2} for name, bits in widths.items() if bits > ALL_WIDTHS[0])
            widths = min(halved, key=loss_per_bit)
        for name in sorted(self._counts, key=lambda name: self._counts[name]):
            while widths[name] < widest and fits(wider := widths | {name: 2 * widths[name]}):
                widths = wider
        return widths

    def _bits(self, widths: Widths) -> int:
        return sum(self._counts[name] * bits for name, bits in widths.items())

    def _narrowed_greedily(self, share: float, options: Sequence[int]) -> Widths:
        """From the largest layer down, each takes the narrowest width that still keeps the share."""
        widths = dict.fromkeys(self._counts, options[-1])
        for name in sorted(self._counts, key=lambda name: -self._counts[name]):
            narrower = (widths | {name: bits} for bits in options[:-1])
            widths = next((option for option in narrower if self.share(option) >= share), widths)
        return widths

    def _measure(self, graph: Graph, samples: Data, widths: Widths) -> float:
        widths = with_input_width(graph, widths)
        layers = (each.with_weight_bits(widths[each.name]) if each.name in widths else each for each in graph.layers)
        graph = dataclasses.replace(graph, layers=tuple(layers))
        try:
            program = lower(graph)
            check_signals_survive(graph, program, samples)
        except NtcError:  # too narrow to compile
            return 0.0
        return kept_share(graph, program, samples, self._keep)


def weight_counts(graph: Graph) -> dict[str, int]:
    return {layer.name: layer.weight_count for layer in graph.layers if layer.weight_count}


def most_trials(graph: Graph, narrowest: int) -> int:
    layers, options = len(weight_counts(graph)), sum(bits >= narrowest for bits in ALL_WIDTHS)
    return int(options**layers) if layers <= EXHAUSTIVE_LAYERS else (options - 1) * layers + 1

"""Searches the widths of the layers' weights and state for those that keep the spikes or the class."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ops.input import Input
from ntc.passes.lower import lower
from ntc.passes.rounding_data import rounding_with
from ntc.passes.state_widths import StateWidths, with_state
from ntc.verify.outcomes import observe
from ntc.verify.survival import check_signals_survive

Part = Literal["weights", "state"]  # as under `precision` in net.yaml


class Width(NamedTuple):
    layer: str
    part: Part


Widths = dict[Width, int]
Fold = tuple[Graph, Data]  # a model, and samples that its weights are not rounded with
Lacking = Callable[[Widths], Collection[str]]
"""What a model with these widths has too little of: RAM, flash or cycles. Nothing, if it fits."""

ALL_WIDTHS = (4, 8, 16, 32)
WIDTHS = ALL_WIDTHS[1:]  # 4 bits are no faster than 8, so they serve only to fit
EXHAUSTIVE_LAYERS = 4  # 81 combinations, or 256 with 4 bits


def by_layer(widths: Widths, part: Part) -> dict[str, int]:
    return {width.layer: bits for width, bits in widths.items() if width.part == part}


def kept_share(graph: Graph, program: Program, data: Data, keep: str) -> float:
    """Against the float model. A sample that sets a flag keeps nothing."""
    seen = observe(graph, program, data)
    kept = seen.identical if keep == "spikes" else seen.same_class
    return float(np.mean(kept & ~seen.flagged))


def with_input_width(graph: Graph, weights: Mapping[str, int]) -> dict[str, int]:
    """An analog input is as wide as its widest reader needs."""
    first = graph.layers[0]
    if not (isinstance(first, Input) and first.kind == "analog"):
        return dict(weights)
    readers = [weights.get(layer.name, 16) for layer in graph.layers if first.name in layer.sources]
    return {first.name: max([16, *readers]), **weights}


def crossed(graph: Graph, data: Data, tuning: Array) -> list[Fold]:
    """For the model's own data: each half of the samples `tuning`, with weights that are rounded with the other."""
    one, other = np.array_split(tuning, 2)
    pairs = (one, other), (other, one)
    return [(rounding_with(graph, data, seen, judged), data[judged]) for seen, judged in pairs if len(judged)]


class Search:
    def __init__(self, folds: Sequence[Fold], states: StateWidths, keep: str, advance: Callable[[int], None]) -> None:
        self._folds, self._states, self._keep, self._advance = folds, states, keep, advance
        cells = with_state(states.graph)
        self._weights = {Width(name, "weights"): count for name, count in weight_counts(states.graph).items()}
        self._counts = self._weights | {
            Width(name, "state"): layer.size * len(layer.form.step.variables) for name, layer in cells.items()
        }
        self.stated_state = {Width(name, "state"): layer.state_bits for name, layer in cells.items()}
        self._samples = sum(len(samples) for _, samples in folds)
        self._shares: dict[frozenset[tuple[Width, int]], float | None] = {}

    @property
    def best_share(self) -> float:
        return max(share or 0 for share in self._shares.values())

    def share(self, widths: Widths) -> float:
        return self._share(widths) or 0

    def keeping(
        self, share: float, state: Widths, worth_trying: Callable[[Widths], bool], narrowest: int = 8
    ) -> Iterator[Widths]:
        """Widths that keep this share with this state, from the fewest bits of weights upward."""
        options = ALL_WIDTHS[ALL_WIDTHS.index(narrowest) :]
        if len(self._weights) > EXHAUSTIVE_LAYERS:
            candidates = [self._narrowed_greedily(share, state, options)]
        else:
            combinations = itertools.product(options, repeat=len(self._weights))
            candidates = [dict(zip(self._weights, widths, strict=True)) | state for widths in combinations]
            candidates.sort(key=self._bits)
        return (widths for widths in candidates if worth_trying(widths) and self.share(widths) >= share)

    def fitting(self, widest: int, state: Widths, lacking: Lacking) -> Widths | None:
        """Halves what loses least per bit saved, until the model fits; then widens what room allows.

        It starts from `state`, and narrows that only for want of RAM.
        """
        widths = start = dict.fromkeys(self._weights, widest) | state
        lacks = lacking(widths)
        if lacks and {"RAM", "flash"} & set(lacking(self._narrowest(start, "RAM" in lacks))):
            return None

        def loss_per_bit(narrower: Widths) -> float:
            loss = max(self.share(widths) - self.share(narrower), 0) + 1 / self._samples  # which they cannot show
            return loss / (self._bits(widths) - self._bits(narrower))

        while lacks:
            options = self._halved(widths, "state", 16) if "RAM" in lacks else []
            if not (options := options or self._halved(widths, "weights", 8 if set(lacks) == {"cycles"} else 4)):
                return None
            widths = min(options, key=loss_per_bit)
            lacks = lacking(widths)
        for width in sorted(start, key=lambda width: self._counts[width]):
            while widths[width] < start[width] and not lacking(wider := widths | {width: 2 * widths[width]}):
                widths = wider
        return widths

    def _halved(self, widths: Widths, part: Part, least: int) -> list[Widths]:
        halved = (widths | {width: bits // 2} for width, bits in widths.items() if width.part == part and bits > least)
        return [narrower for narrower in halved if self._share(narrower) is not None]

    def _narrowest(self, widths: Widths, state_too: bool) -> Widths:
        """That compile. Nothing is scored, so a model that cannot fit is told so soon."""
        graph, samples = self._folds[0]
        for width in (width for width in widths if state_too or width.part == "weights"):
            options = (widths | {width: bits} for bits in ((4, 8) if width.part == "weights" else (16,)))
            widths = next((option for option in options if self._lowered(graph, samples, option)), widths)
        return widths

    def _bits(self, widths: Widths) -> int:
        return sum(self._counts[width] * bits for width, bits in widths.items())

    def _narrowed_greedily(self, share: float, state: Widths, options: Sequence[int]) -> Widths:
        """From the largest layer down, each takes the narrowest width that still keeps the share."""
        widths = dict.fromkeys(self._weights, options[-1]) | state
        for width in sorted(self._weights, key=lambda width: -self._weights[width]):
            narrower = (widths | {width: bits} for bits in options[:-1])
            widths = next((option for option in narrower if self.share(option) >= share), widths)
        return widths

    def _share(self, widths: Widths) -> float | None:
        """None if they are too narrow to compile."""
        if (key := frozenset(widths.items())) not in self._shares:
            kept = [self._kept(graph, samples, widths) for graph, samples in self._folds]
            self._shares[key] = None if None in kept else sum(filter(None, kept)) / self._samples
            self._advance(1)
        return self._shares[key]

    def _kept(self, graph: Graph, samples: Data, widths: Widths) -> int | None:
        lowered = self._lowered(graph, samples, widths)
        return None if lowered is None else round(len(samples) * kept_share(*lowered, samples, self._keep))

    def _lowered(self, graph: Graph, samples: Data, widths: Widths) -> tuple[Graph, Program] | None:
        bits = with_input_width(graph, by_layer(widths, "weights"))
        layers = (each.with_weight_bits(bits[each.name]) if each.name in bits else each for each in graph.layers)
        graph = self._states.applied(dataclasses.replace(graph, layers=tuple(layers)), by_layer(widths, "state"))
        try:
            program = lower(graph)
            check_signals_survive(graph, program, samples)
        except NtcError:
            return None
        return graph, program


def weight_counts(graph: Graph) -> dict[str, int]:
    return {layer.name: layer.weight_count for layer in graph.layers if layer.weight_count}


def most_trials(graph: Graph, narrowest: int) -> int:
    layers, options = len(weight_counts(graph)), sum(bits >= narrowest for bits in ALL_WIDTHS)
    return int(options**layers) if layers <= EXHAUSTIVE_LAYERS else (options - 1) * layers + 1

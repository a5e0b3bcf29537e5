"""Steps many variants of one float model as a single batch, since each differs from it in only a few layers."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Array, Signals, State
from ntc.ir.graph import Graph, Layer


class VariantsEngine(FloatEngine):
    """Variant k has the k-th run of `samples` instances. A changed layer keeps its variables and first state."""

    def __init__(self, graph: Graph, variants: Sequence[Graph], samples: int) -> None:
        super().__init__(graph)
        self._variants, self._samples = variants, samples
        self._find_changes()
        self.reset(len(variants) * samples)

    def keep_variants(self, kept: Array) -> None:
        """Go on with only those that are marked."""
        self.keep(np.flatnonzero(np.repeat(kept, self._samples)))
        self._variants = list(compress(self._variants, kept))
        self._find_changes()

    def _find_changes(self) -> None:
        self._changed: dict[str, list[tuple[slice, Layer]]] = {layer.name: [] for layer in self.graph.layers}
        for index, variant in enumerate(self._variants):
            for shared, own in zip(self.graph.layers, variant.layers, strict=True):
                if own is not shared:
                    self._changed[own.name].append((slice(index * self._samples, (index + 1) * self._samples), own))

    def _step_layer(self, layer: Layer, signals: Signals) -> State:
        before, after = self._states[layer.name], super()._step_layer(layer, signals)
        if self._changed[layer.name]:
            after = {name: values.copy() for name, values in after.items()}  # two variables may share an array
        for rows, own in self._changed[layer.name]:
            state = {name: values[rows] for name, values in before.items()}
            for name, values in own.step(state, {name: signals[name][rows] for name in own.sources}).items():
                after[name][rows] = values
        return after

"""Gives inputs offsets and scales of their own, where one 16-bit step around zero would lose them.

The input then arrives in 32-bit codes, and a `Normalise` brings each value near zero and to one scale. The synapses
that read it take the offsets into their bias and the scales into their weights, so the float model stays what it was.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ntc.data import Data
from ntc.ir.arrays import Floats
from ntc.ir.graph import Graph, Layer
from ntc.ir.names import unused_name
from ntc.ops.cells.layer import Cells
from ntc.ops.encoders.base import Encoder
from ntc.ops.encoders.blocks import BlockEncoder
from ntc.ops.encoders.normalise import Normalise
from ntc.ops.input import COUNT_MAX, FINE_BITS, INTEGER_MAX, Input, measured_range
from ntc.ops.synapses.algebra import on_normalised
from ntc.ops.synapses.model import Synapses
from ntc.passes.given import Given

LOSS_MAX = 1 / 256  # rounding error of a neuron's current, as a share of its deviation; it is ordinarily 3e-4
WEIGHT_STEP = 2.0**-15  # of a row's largest weight. Any precision is judged as 16 bits, so `tune` keeps the input.
STATE_STEP = 2.0**-20  # of the input's range: about the finest that a state which holds that range resolves
DEVIATIONS = 3  # from the middle of an input's usual values to their end
HEADROOM = 4  # a measured range is so many times as wide as the usual values
LOOSE = 16  # a range so many times as wide as a measured one says little about where the values lie
REACH = 8  # a normalised value stays within this, or up to twice it
TOLERANCE = 2.0**-10  # the step that serves a normalised value
SHARED_STEPS_MIN = 2**11  # over the usual values of each input, or else the inputs get their own steps
FRAMES = 4096
WHOLE_LIMITS = {"count": (0, COUNT_MAX), "integer": (-INTEGER_MAX, INTEGER_MAX)}


class Spread(NamedTuple):
    """Values within centre +- half. There is one entry for each run of inputs that are one quantity."""

    centre: Floats
    half: Floats

    @staticmethod
    def between(low: Floats, high: Floats) -> "Spread":
        return Spread((low + high) / 2, (high - low) / 2)


def scale_inputs(graph: Graph, given: Given) -> Graph:
    first = graph.layers[0]
    assert isinstance(first, Input)
    if first.kind in ("binary", "signed") or first.ranges:
        return graph
    if any(isinstance(layer, BlockEncoder) for layer in _readers(graph, first.name)):
        return graph
    inputs = _Inputs(graph, first, given)
    if given.input_ranges is not None and not inputs.may_have_ranges:
        message = "this model's input cannot have a range for each value; give one `range` for all"
        raise given.error(message, "input", "ranges")
    fine = replace(first, bits=FINE_BITS) if first.kind == "analog" else first
    # An encoder takes 32 bits as fast as 16.
    plain = fine if inputs.encoded else replace(first, keeps_ties=inputs.may_be_exact)
    if given.input_ranges is None and inputs.loss(plain) <= LOSS_MAX:
        return graph.with_layers(plain, *inputs.tolerant())

    ranges = inputs.ranges()
    focus = inputs.focus(ranges)
    if inputs.may_have_ranges:
        each = tuple((low, high) for low, high in np.repeat(ranges, inputs.run, axis=0).tolist())
        low, high = min(float(ranges.min()), 0), max(float(ranges.max()), 0)
        fine = replace(fine, low=low, high=high, ranges=each, run=inputs.run if len(set(each)) > 1 else first.size)
        too_coarse = float(fine.code_step) * SHARED_STEPS_MIN > focus.half.min()
        fine = replace(fine, own_steps=fine.kind == "analog" and bool(too_coarse))
    graph = inputs.normalised(graph.with_layers(fine), focus, bits=30 if first.bits > 16 else 16)
    return graph if inputs.may_have_ranges else _with_wide_weights(graph)


def added_scaling(graph: Graph) -> Normalise | None:
    return next((layer for layer in graph.layers if isinstance(layer, Normalise) and layer.added), None)


def without_added_scaling(graph: Graph) -> Graph:
    """The same float model, with the offsets and scales back in the weights."""
    if (added := added_scaling(graph)) is None:
        return graph
    readers = [layer for layer in _readers(graph, added.name) if isinstance(layer, Cells)]
    graph = graph.with_layers(*_reading(readers, added.name, added.source, -added.mean / added.std, 1 / added.std))
    return replace(graph, layers=tuple(layer for layer in graph.layers if layer is not added))


def _reading(layers: list[Cells], old: str, new: str, mean: Floats, std: Floats) -> list[Cells]:
    """The same layers, from `new` = (`old` - mean) / std."""
    return [
        layer.with_sums({k: on_normalised(s, old, new, mean, std) for k, s in layer.dynamics.sums.items()})
        for layer in layers
    ]


def _with_wide_weights(graph: Graph) -> Graph:
    """A delay or a pooling passes the offsets on, and 16-bit weights behind it would drown the signal."""
    uncentred, wide = {graph.layers[0].name}, []
    for layer in graph.layers[1:]:
        if uncentred.isdisjoint(layer.sources):
            continue
        if isinstance(layer, Cells):
            wide += [layer.with_weight_bits(32)] if layer.weight_bits == 16 else []
        elif not isinstance(layer, Encoder):
            uncentred.add(layer.name)
    return graph.with_layers(*wide)


def _readers(graph: Graph, name: str) -> list[Layer]:
    return [layer for layer in graph.layers if name in layer.sources]


class _Inputs:
    """Where the inputs lie, and how the layers that read them weigh them."""

    def __init__(self, graph: Graph, first: Input, given: Given) -> None:
        self._first, self._given, self._data = first, given, given.data
        data = given.data
        readers = _readers(graph, first.name)
        self.encoded = any(isinstance(layer, Encoder) for layer in readers)
        self.may_have_ranges = graph.output != first.name and all(isinstance(r, Encoder | Cells) for r in readers)
        # A `normalise` of the user's can do the work, if only synapses see its values.
        self._normalise = None
        if self.encoded and isinstance(readers[0], Normalise) and graph.output != readers[0].name:
            later = _readers(graph, readers[0].name)
            if later and all(isinstance(layer, Cells) for layer in later):
                self._normalise, readers = readers[0], later
        self._name = (self._normalise or first).name
        self._weighted = [layer for layer in readers if isinstance(layer, Cells)]
        self._unweighted = len(self._weighted) < len(readers)
        self._groups = [
            group for layer in self._weighted for group in layer.dynamics.synapses if group.source == self._name
        ]
        self._mean = self._normalise.mean if self._normalise else np.zeros(first.size)
        self._std = self._normalise.std if self._normalise else np.ones(first.size)

        # A convolution shares its weights within a channel, so a channel has one scale.
        self.run = math.lcm(*(first.size // group.window.channels for group in self._groups if group.window))
        if self._normalise and any(np.ptp(v.reshape(-1, self.run), axis=1).any() for v in (self._mean, self._std)):
            self._normalise, self._weighted, self._groups, self._unweighted = None, [], [], True
            self._mean, self._std, self.run = np.zeros(first.size), np.ones(first.size), 1
        self._declared = self._by_run(given.input_ranges or [given.input_range or (first.low, first.high)])
        self._seen = self._declared if data is None else self._extremes(data)
        self._usual = Spread.between(*self._seen.T) if data is None else self._usual_values(data)

    @property
    def may_be_exact(self) -> bool:
        """Unless each neuron that reads the input has weights with more digits than 16 bits keep."""
        digits = (np.ldexp(np.frexp(group.weights)[0], 16).reshape(len(group.weights), -1) for group in self._groups)
        rows = (row.shape[1] == 1 or ((row == np.rint(row)).all(axis=1) & row.any(axis=1)).any() for row in digits)
        return self._unweighted or any(rows)

    def _by_run(self, ranges: Sequence[tuple[float, float]]) -> Floats:
        each = np.repeat(np.array(ranges, np.float64), self._first.size // len(ranges), axis=0).reshape(-1, self.run, 2)
        return np.column_stack([each[..., 0].min(axis=1), each[..., 1].max(axis=1)])

    def _extremes(self, data: Data) -> Floats:
        return self._by_run(list(zip(data.inputs.min(axis=(0, 1)), data.inputs.max(axis=(0, 1)), strict=True)))

    def _usual_values(self, data: Data) -> Spread:
        """Without the rare ones, such as a sensor's dropouts to 0. Where all but those are equal, they count too."""
        samples, steps, size = data.inputs.shape
        chosen = np.random.default_rng(0).permutation(samples * steps)[: max(FRAMES // self.run, 16)]
        frames = data.inputs[chosen // steps, chosen % steps].astype(np.float64).reshape(-1, size // self.run, self.run)
        low, high = np.quantile(frames, [0.02, 0.98], axis=(0, 2))
        return Spread.between(*np.where(high > low, [low, high], self._seen.T))

    def _squares(self) -> list[Synapses]:
        """For each reader, the squared weights of each run of inputs. A layer without weights takes each alone."""
        alone = [Synapses(self._name, np.ones(len(self._seen)))] if self._unweighted else []
        return [_summed_by_run(group, group.weights**2, self.run) for group in self._groups] + alone

    def loss(self, plain: Input) -> float:
        """The worst reader's mean rounding error, as a share of each neuron's signal, if the input is left plain."""
        mean, std = self._mean[:: self.run], self._std[:: self.run]
        deviation = self._usual.half / DEVIATIONS / std
        step = float(plain.code_step) if plain.kind == "analog" else 0
        step = max(step, STATE_STEP * max(plain.high, -plain.low)) if self._groups else step
        magnitude = np.hypot((self._usual.centre - mean) / std, deviation)
        losses = [0.0]
        for index, squares in enumerate(self._squares()):
            signal, noise = squares.current(deviation**2), squares.current((step / std) ** 2)
            if index < len(self._groups) and (group := self._groups[index]).fan_in > 1:
                met = _summed_by_run(group, 1.0 * (group.weights != 0), self.run).current(magnitude**2)
                noise = noise + (WEIGHT_STEP * abs(group.weights).max(axis=1)) ** 2 * met
            if (active := signal > 0).any():
                losses.append(float(np.sqrt(np.minimum(noise[active] / 12 / signal[active], 1)).mean()))
        return max(losses)

    def _widths(self) -> Floats:
        """Half the width of each input's usual values, or what it takes to matter as much as the others do.

        So an input that hardly moves on the data gets room to move.
        """
        std, half = self._std[:: self.run], self._usual.half
        effect, count = np.zeros(len(half)), np.zeros(len(half))
        for squares in self._squares():
            signal, used = squares.current((half / std) ** 2), replace(squares, weights=np.sign(squares.weights))
            share = np.divide(used.current(np.ones(len(half))), signal, out=np.zeros_like(signal), where=signal > 0)
            effect += replace(squares, weights=squares.weights.T).current(share)
            count += replace(used, weights=used.weights.T).current(1.0 * (signal > 0))
        mattering = std * np.sqrt(np.divide(count, effect, out=np.zeros_like(effect), where=effect > 0))
        widest = max(self._first.high, -self._first.low) / HEADROOM
        widths = np.maximum(half, np.minimum(mattering, widest))
        return np.where(widths > 0, widths, widest)

    def ranges(self) -> Floats:
        """[runs, 2]. A stated range stands, unless it is only the assumption that `init` wrote down."""
        if self._data is None or self._given.input_ranges or not _as_measured(self._first, self._data):
            return self._declared
        seen = Spread.between(*self._seen.T)
        half = np.maximum(seen.half + (HEADROOM - 1) * self._widths(), 2 * seen.half)
        whole = self._first.kind in WHOLE_LIMITS
        ends = [_rounded(centre, width, whole) for centre, width in zip(seen.centre, half, strict=True)]
        return np.asarray(np.clip(ends, *WHOLE_LIMITS.get(self._first.kind, (-np.inf, np.inf))), np.float64)

    def focus(self, ranges: Floats) -> Spread:
        """The values that need the precision. They follow from the ranges alone, unless those are loose."""
        whole, half = Spread.between(*ranges.T), HEADROOM * self._widths()
        loose = whole.half > LOOSE * half
        return Spread(np.where(loose, self._usual.centre, whole.centre), np.where(loose, half, whole.half))

    def tolerant(self) -> list[Layer]:
        """The user's `normalise` need not pass on all of an analog input's 31 bits."""
        analog = self._first.kind == "analog"
        return [replace(self._normalise, tolerance=TOLERANCE)] if self._normalise and analog else []

    def normalised(self, graph: Graph, focus: Spread, bits: int) -> Graph:
        if not self._weighted:
            return graph
        # Powers of two and their multiples keep exact values exact.
        std = 2.0 ** np.floor(np.log2(focus.half / REACH))
        mean, std = np.repeat(np.rint(focus.centre / std) * std, self.run), np.repeat(std, self.run)
        if self._normalise:
            name, earlier = self._name, self._normalise
            graph = graph.with_layers(
                replace(earlier, mean=mean, std=std, tolerance=TOLERANCE, reference_mean=earlier.mean)
            )
        else:
            name = unused_name(f"{self._name}.scaled", {layer.name for layer in graph.layers})
            added = Normalise(name, self._first.size, self._name, mean, std, bits, TOLERANCE, added=True)
            graph = replace(graph, layers=(graph.layers[0], added, *graph.layers[1:]))
        offsets, scales = (mean - self._mean) / self._std, std / self._std
        return graph.with_layers(*_reading(self._weighted, self._name, name, offsets, scales))


def _as_measured(first: Input, data: Data) -> bool:
    low, high = measured_range(data.inputs)
    return (first.low, first.high) == (min(low, 0), max(high, 0))


def _summed_by_run(group: Synapses, values: Floats, run: int) -> Synapses:
    """Synapses from each run of sources. `values` has the shape of the group's weights."""
    if window := group.window:
        taps = values.reshape(window.groups, -1, window.channels // window.groups, window.taps).sum(axis=3)
        by_channel = np.einsum("gh,grc->grhc", np.eye(window.groups), taps).reshape(len(values), -1)
        return Synapses(group.source, by_channel.reshape(len(values), window.sources // run, -1).sum(axis=2))
    return Synapses(group.source, values.reshape(*values.shape[:-1], -1, run).sum(axis=-1))


def _rounded(centre: float, half: float, whole: bool) -> tuple[float, float]:
    """Outward, to two digits of the width, so that net.yaml can hold it."""
    digits = 1 - math.floor(math.log10(half))
    digits = min(digits, 0) if whole else digits
    low, high = math.floor((centre - half) * 10.0**digits), math.ceil((centre + half) * 10.0**digits)
    return float(f"{low}e{-digits}"), float(f"{high}e{-digits}")

"""Turns the linear maps between layers into weights, with pools, sums and delays as layers where they must be."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.capture.maps import Convolution, Dense, Map, Pool, Route, Scale, Window
from ntc.frontend.capture.rearranged import as_convolutions
from ntc.frontend.capture.signals import Signal, Source
from ntc.ir.arrays import Array
from ntc.ops import window as windows
from ntc.ops.synapses.algebra import added, composed
from ntc.ops.synapses.model import Synapses

Entry = dict[str, Any]
"""A layer as net.yaml lists it, with arrays in place of their files."""


@dataclass(frozen=True, eq=False)
class DelayedSynapses(Synapses):
    delays: Array = field(kw_only=True)  # the steps of each weight


class Wiring:
    """`after` holds the layers that this adds, each of which steps right after the layer that it stems from."""

    def __init__(self, names: dict[Source, str], fresh: Callable[[str], str]) -> None:
        """`names` are in the order in which the layers step."""
        self._names, self._fresh = names, fresh
        self.after: dict[Source, list[Entry]] = {source: [] for source in names}

    def synapses(self, signal: Signal, reader: Source | None) -> list[Synapses]:
        """For the layer of `reader`, or else for one that steps last."""
        order = list(self._names)
        by_layer: dict[tuple[Source, str], dict[int, list[Synapses]]] = {}
        for source, delay, maps in signal.terms:
            group = Synapses(self._names[source], np.ones(source.size))
            for linear in as_convolutions(maps):
                group = self._through(source, group, linear)
            late = reader is not None and order.index(source) >= order.index(reader)
            _join(by_layer.setdefault((source, group.source), {}).setdefault(delay - late, []), group)
        return [group for (source, _), groups in by_layer.items() for group in self._delayed(source, groups)]

    def _layer(self, origin: Source, stem: str, entry: Entry) -> str:
        for known in self.after[origin]:
            if _is_same({**known, "name": None}, {"name": None, **entry}):
                return str(known["name"])
        self.after[origin].append({"name": self._fresh(f"{self._names[origin]}_{stem}"), **entry})
        return str(self.after[origin][-1]["name"])

    def _through(self, origin: Source, group: Synapses, linear: Map) -> Synapses:
        if isinstance(linear, Pool):
            if group.weights.ndim > 1 or np.ptp(group.weights):
                group = self._summed(origin, group)
            pool = self._layer(origin, "pool", {"type": "sumpool", "from": group.source, **window_keys(linear.window)})
            scale = group.weights[0] / (math.prod(linear.window.kernel) if linear.average else 1)
            return Synapses(pool, np.full(linear.size, scale))
        outer = _as_synapses(linear)
        joined = composed(outer, group)
        if joined is None or (joined.window and joined.repeats != joined.window.positions):
            return replace(outer, source=self._summed(origin, group).source)
        return joined

    def _summed(self, origin: Source, group: Synapses) -> Synapses:
        entry = {"type": "cell", **synapse_keys([group], None), "step": "y = x", "emit": "y"}
        return Synapses(self._layer(origin, "sum", entry), np.ones(group.size))

    def _delayed(self, origin: Source, by_delay: dict[int, list[Synapses]]) -> list[Synapses]:
        """Where each value is read with one delay, as on an axon, one layer delays them all.

        Where each synapse has one delay, that is stored beside its weight.
        """
        groups = [(delay, group) for delay, own in sorted(by_delay.items()) for group in own]
        source = groups[0][1].source
        if len(groups) > 1 and not any(group.window for _, group in groups):
            reads = np.array([np.atleast_2d(group.weights).any(axis=0) for _, group in groups])
            if reads.sum(axis=0).max() <= 1:
                steps = np.array([delay for delay, _ in groups]) @ reads
                joined = functools.reduce(lambda one, other: added(one, other) or one, (group for _, group in groups))
                return [replace(joined, source=self._delay(origin, source, steps))]
            if all(group.weights.ndim == 2 for _, group in groups):
                used = np.array([group.weights != 0 for _, group in groups])
                if used.sum(axis=0).max() <= 1:
                    delays = np.tensordot([delay for delay, _ in groups], used, 1)
                    return [
                        DelayedSynapses(source, np.sum([group.weights for _, group in groups], axis=0), delays=delays)
                    ]
        sizes = {id(group): group.window.sources if group.window else group.weights.shape[-1] for _, group in groups}
        return [
            replace(group, source=self._delay(origin, source, np.full(sizes[id(group)], delay)))
            for delay, group in groups
        ]

    def _delay(self, origin: Source, source: str, steps: Array) -> str:
        if not steps.any():
            return source
        return self._layer(
            origin,
            f"delay{steps.max()}",
            {"type": "delay", "from": source, "steps": steps if np.ptp(steps) or source == "input" else int(steps[0])},
        )


def _join(groups: list[Synapses], group: Synapses) -> None:
    for index, known in enumerate(groups):
        if joined := added(known, group):
            groups[index] = joined
            return
    groups.append(group)


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    return bool(np.array_equal(one, other))  # type: ignore[arg-type]


def _as_synapses(linear: Map) -> Synapses:
    if isinstance(linear, Convolution):
        window = windows.Window.of(*linear.window, linear.groups, linear.after)
        return Synapses("", linear.weight.reshape(len(linear.weight), -1).astype(np.float64), window, window.positions)
    if isinstance(linear, Route):
        if math.prod(linear.shape) > limits.WEIGHTS:
            raise NtcError(
                f"the module rearranges {linear.shape[1]:,} values between two layers, which would take more than "
                f"{limits.WEIGHTS:,} weights; keep them in their order, or rearrange the sample outside the module"
            )
        return Synapses("", linear.matrix.toarray()).simplified()
    assert isinstance(linear, Dense | Scale)
    return Synapses("", (linear.weight if isinstance(linear, Dense) else linear.factors).astype(np.float64))


def window_keys(window: Window) -> Entry:
    return {
        "shape": list(window.image),
        "kernel": list(window.kernel),
        "stride": list(window.stride),
        "padding": list(window.padding),
    }


def synapse_keys(groups: list[Synapses], layer: str | None) -> Entry:
    """Of a sum in the layer of this name."""
    keys: Entry = {}
    for group in sorted(groups, key=lambda group: group.source == layer):
        edge: Entry = {"from": group.source, "weights": group.weights}
        if isinstance(group, DelayedSynapses):
            edge["delays"] = group.delays
        if window := group.window:
            axes = window.rows, window.columns
            edge["weights"] = group.weights.reshape(len(group.weights), -1, *(axis.taps for axis in axes))
            edge["convolution"] = {
                "shape": [window.channels, *(axis.size for axis in axes)],
                **{
                    key: [getattr(axis, field) for axis in axes]
                    for key, field in (("stride", "stride"), ("padding", "before"), ("dilation", "dilation"))
                },
                "groups": window.groups,
            }
            if (after := [axis.after for axis in axes]) != [axis.before for axis in axes]:
                edge["convolution"]["padding_after"] = after
        if not keys:
            keys = edge
        elif group.source == layer and len(edge) == 2 and "recurrent" not in keys:
            keys["recurrent"] = group.weights
        else:
            keys.setdefault("inputs", []).append(edge)
    return keys

"""A network as the peers' templates need it. The peers share no code with ntc's generator.

A layer that convolves or pools keeps its values channels-last, so that one source feeds neighbouring sums.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ntc.backend.placement import Placement, place
from ntc.backend.tuning import Memory, Tuning
from ntc.ir.arrays import Array, Ints
from ntc.ir.formats import Format
from ntc.ops.fixed import INT32_MAX
from ntc.ops.input import IntInput
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.model import Neurons
from ntc.ops.pool import IntPool
from ntc.ops.synapses.model import IntSynapses, Synapses
from ntc.ops.window import Window
from speed.workloads import Workload


class UnsupportedError(Exception):
    pass


class Tables(dict[str, Array]):
    """The constant arrays of one build, by their names in C.

    They go to RAM by the rule for ntc's own, but with more room: a peer's state is not counted against it.
    """

    def __init__(self, memory: Memory) -> None:
        self._tuning, self._hot = Tuning(memory=memory), set[str]()

    def add(self, values: Array, dtype: Any, cold: bool = False) -> str:
        """A cold one is seldom read, and stays in flash."""
        table = np.ascontiguousarray(values, dtype).ravel()
        same = (name for name, other in self.items() if other.dtype == table.dtype and np.array_equal(other, table))
        self[name := next(same, f"table{len(self)}")] = table
        self._hot |= set() if cold else {name}
        return name

    @property
    def placement(self) -> Placement:
        return place(self._tuning, {name: self[name].nbytes for name in self if name in self._hot}, 0)


@dataclass(eq=False)
class Group:
    """One set of synapses. Weights are [targets or channels, sources]; those of a filter are [tap][channel]."""

    source: "Layer"
    weights: Array
    window: Window | None
    shift: int
    sum_type: str


@dataclass(eq=False)
class Layer:
    id: str
    name: str
    kind: str  # input, pool or neurons
    size: int
    format: Format
    op: Any
    window: Window | None = None
    source: "Layer | None" = None  # of a pool
    groups: list[Group] = field(default_factory=list)
    values: dict[str, Array] = field(default_factory=dict)  # for each neuron, in its order

    @property
    def positions(self) -> int:
        return self.window.positions if self.window else 1

    @property
    def channels(self) -> int:
        return self.size // self.positions

    @property
    def order(self) -> Ints:
        """The canonical index of each of its values."""
        return np.arange(self.size).reshape(self.channels, self.positions).T.ravel()

    @property
    def only_when_touched(self) -> bool:
        """Whether a neuron below its threshold stays as it is without input."""
        if self.kind != "neurons" or not all(group.window for group in self.groups):
            return False
        p = self.op.parameters
        still = p.synapse_loss is None and not any(values.any() for values in (p.bias, p.loss, p.leak, p.v_start))
        quiet = bool((p.threshold > 0).all()) and (p.floor or 0) <= 0
        narrow = self.window is not None and self.window.columns.outputs <= 32  # a row's positions are a word's bits
        return still and quiet and narrow and p.emit == "spikes" and not p.firing.late

    def constants(self, tables: Tables, dtype: Any) -> tuple[str | None, dict[str, str]]:
        """C for the record of channel `c` or neuron `j`, if they differ; and for each value, with `k` that record."""
        varied = {name: values for name, values in self.values.items() if (values != values[0]).any()}
        text = {name: _literal(values[0]) for name, values in self.values.items()}
        text |= {name: f"k[{column}]" for column, name in enumerate(varied)}
        if not varied:
            return None, text
        records = np.column_stack(list(varied.values())).reshape(self.positions, self.channels, -1)
        if (records == records[0]).all():
            return f"{tables.add(records[0], dtype)} + c * {len(varied)}", text
        return f"{tables.add(records, dtype)} + j * {len(varied)}", text


def lay_out(workload: Workload, *, floats: bool = False) -> list[Layer]:
    layers = {}
    for number, op in enumerate(workload.program.layers):
        kinds = {IntInput: "input", IntPool: "pool", IntNeurons: "neurons"}
        _require(type(op) in kinds, f"the operator of layer {op.name}")
        layers[op.name] = Layer(f"l{number}", op.name, kinds[type(op)], op.size, op.format, op)
        if isinstance(op, IntPool):
            layers[op.name].window = op.window
        elif isinstance(op, IntNeurons):
            layers[op.name].window = op.parameters.synapses[0].window
    for layer, original in zip(layers.values(), workload.graph.layers, strict=True):
        if isinstance(op := layer.op, IntPool):
            layer.source = layers[op.source]
            _require(op.reduction == "sum" and not op.shift and layer.source.format.low == 0, "this pooling")
            _require(all(axis.taps <= axis.stride for axis in (op.window.rows, op.window.columns)), "overlapping pools")
            _require_window(op.window, layer.source)
        elif isinstance(op, IntNeurons):
            assert isinstance(original, Neurons)
            synapses = [s.scaled(original.gain) for s in original.synapses] if floats else op.parameters.synapses
            layer.groups = [_group(s, layer, layers[s.source]) for s in synapses]
            values = _float_values(original) if floats else _integer_values(op)
            layer.values = {name: each[layer.order] for name, each in values.items()}
    return list(layers.values())


def _group(synapses: Synapses | IntSynapses, layer: Layer, source: Layer) -> Group:
    weights, window = synapses.weights, synapses.window
    _require(weights.ndim == 2, "one-to-one synapses")
    if window:
        _require(window.groups == 1 and synapses.repeats == window.positions == layer.positions, "this convolution")
        _require_window(window, source)
        weights = weights.reshape(len(weights), window.channels, window.taps).swapaxes(1, 2).reshape(len(weights), -1)
    else:
        weights = weights[layer.order][:, source.order]
    if isinstance(synapses, Synapses):
        return Group(source, weights, window, 0, "float")
    sum_type = "int32_t" if synapses.sums.magnitude.max() <= INT32_MAX else "int64_t"
    return Group(source, weights, window, synapses.shift, sum_type)


def _integer_values(op: IntNeurons) -> dict[str, Array]:
    p = op.parameters
    values = {f"scale{index}": synapses.scales for index, synapses in enumerate(p.synapses)}
    values |= {"bias": p.bias, "decay": p.loss, "leak": p.leak, "threshold": p.threshold, "drop": p.drop}
    values |= {} if p.synapse_loss is None else {"synapse_decay": p.synapse_loss}
    return values | {"v_reset": p.v_reset}


def _float_values(p: Neurons) -> dict[str, Array]:
    values = {"bias": p.bias * p.gain, "decay": p.decay, "leak": p.leak, "threshold": p.threshold, "drop": p.threshold}
    values |= {} if p.synapse_decay is None else {"synapse_decay": p.synapse_decay}
    return values | {"v_reset": p.v_reset}


def _literal(value: Any) -> str:
    return f"({float(np.float32(value))!r}f)" if isinstance(value, np.floating) else f"((int32_t){value})"


def _require_window(window: Window, source: Layer) -> None:
    _require(window.rows.dilation == window.columns.dilation == 1, "dilation")
    _require(source.positions in (1, window.plane), "a window across reshaped values")


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"the peers do not implement {what}")

"""The entry of a layer of neurons under `layers:` in net.yaml. All values are per step."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.ops.input import COUNT_MAX
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import Emit, Fire, Firing, Reset
from ntc.ops.spec import (
    ANY_CASE,
    Builder,
    LayerSpec,
    Name,
    Number,
    Numbers,
    Place,
    Positive,
    Spec,
    WeightBits,
)
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.ops.window_spec import ConvolutionSpec


def _no_floor(value: object) -> object:
    return None if str(value).lower() == "none" else value


class Precision(Spec):
    weights: WeightBits = 16


class Rules(Spec):
    """What frameworks do differently. A key that is absent differs from one that is `null`."""

    reset: Annotated[Reset, ANY_CASE] = "zero"
    fire: Fire = ">"
    multi_spike: bool = False
    floor: Annotated[Number | None, BeforeValidator(_no_floor)] = None


class LayerOptions(Rules):
    """What can be said of one layer of neurons, whether it comes from NIR or from `layers:`."""

    emit: Annotated[Emit, ANY_CASE] = "spikes"
    span: Positive | None = None
    max_spikes: Annotated[int, Field(ge=1, le=COUNT_MAX)] | None = None
    precision: Precision | None = None


class Connection(Spec):
    source: Name = Field(alias="from")
    weights: Numbers
    convolution: ConvolutionSpec | None = None


class NeuronsSpec(LayerSpec, LayerOptions):
    types: ClassVar[tuple[str, ...]] = ("lif", "cubalif", "if", "li", "cubali", "i")

    weights: Numbers = None
    convolution: ConvolutionSpec | None = None
    source: Name | None = Field(None, alias="from")
    recurrent: Numbers = None
    inputs: list[Connection] = Field(default_factory=list)
    bias: Numbers = 0.0
    decay: Numbers = None
    synapse_decay: Numbers = None
    threshold: Numbers = 1.0
    v_reset: Numbers = 0.0

    def build(self, builder: Builder) -> Neurons:
        self._check_keys(builder)
        synapses = self._synapses(builder)
        size = synapses[0].size

        def each(key: str, low: float = -np.inf, high: float = np.inf) -> Floats:
            values = builder.array(getattr(self, key), key).ravel()
            values = np.repeat(values, synapses[0].repeats) if len(values) == len(synapses[0].weights) else values
            if len(values) not in (1, size):
                raise builder.error(f"{key} has {len(values)} values; give 1, or {size}: one per neuron", key)
            if values.min() < low or values.max() > high:
                raise builder.error(f"{key} is the share kept per step, so it must lie in {low}..{high}", key)
            return np.broadcast_to(values, size)

        fires = self.type.endswith("f")
        return Neurons(
            self.name,
            size,
            synapses=synapses,
            bias=each("bias"),
            gain=np.ones(size),
            synapse_decay=None if self.synapse_decay is None else each("synapse_decay", 0, 1),
            decay=np.ones(size) if self.decay is None else each("decay", 0, 1),
            leak=np.zeros(size),
            v_start=np.zeros(size),
            firing=Firing(self.reset, self.fire, self.multi_spike) if fires else None,
            threshold=each("threshold"),
            v_reset=each("v_reset"),
            floor=self.floor,
            emit=self.emit if fires else "membrane",
            weight_bits=self.precision.weights if self.precision else builder.weight_bits,
            span=self.span,
            max_spikes=self.max_spikes,
        )

    def _check_keys(self, builder: Builder) -> None:
        fires = self.type.endswith("f")
        required = {"decay": "li" in self.type, "synapse_decay": self.type.startswith("cuba"), "reset": fires}
        optional = dict.fromkeys(("threshold", "v_reset", "fire", "multi_spike", "max_spikes", "emit"), fires)
        for key, applies in (required | optional).items():
            if key in self.model_fields_set and not applies:
                raise builder.error(f"a layer of type {self.type} has no {key}; remove the key", key)
        for key, applies in required.items():
            if applies and (key not in self.model_fields_set or getattr(self, key) is None):
                example = "subtract" if key == "reset" else 0.9
                raise builder.error(f"a layer of type {self.type} needs its {key}, as in `{key}: {example}`")

    def _synapses(self, builder: Builder) -> tuple[Synapses, ...]:
        edges: list[tuple[str, Numbers, ConvolutionSpec | None, Place]] = [
            (edge.source, edge.weights, edge.convolution, ("inputs", index, "weights"))
            for index, edge in enumerate(self.inputs)
        ]
        if self.weights is not None:
            edges.insert(0, (self.source or builder.previous, self.weights, self.convolution, ("weights",)))
        elif self.source or self.convolution or not edges:
            raise builder.error("the layer has no weights; add a line such as `weights: weights.npy`")
        if self.recurrent is not None:
            edges.append((self.name, self.recurrent, None, ("recurrent",)))

        synapses: list[Synapses] = []
        for source, value, convolution, place in edges:
            weights = builder.array(value, *place)
            try:
                group = _convolution(source, weights, convolution) if convolution else _dense(source, weights)
            except NtcError as error:
                raise builder.error(str(error), *place) from None
            if synapses and group.size != synapses[0].size:
                raise builder.error(f"the shape is {list(weights.shape)}, not [{synapses[0].size}, sources]", *place)
            if group.window:
                builder.expect_source(source, group.window.sources, *place, remedy="correct the convolution's `shape`")
            else:
                builder.expect_source(source, weights.shape[-1], *place)
            synapses.append(group)
        return tuple(synapses)


def _dense(source: str, weights: Floats) -> Synapses:
    if weights.ndim not in (1, 2):
        hint = "; filters need a line such as `convolution: {shape: [2, 34, 34]}`" if weights.ndim > 2 else ""
        raise NtcError(f"the shape is {list(weights.shape)}, not [neurons, sources]{hint}")
    return Synapses(source, weights).simplified()


def _convolution(source: str, weights: Floats, spec: ConvolutionSpec) -> Synapses:
    if (
        weights.ndim != len(spec.shape) + 1
        or weights.shape[1] * spec.groups != spec.shape[0]
        or len(weights) % spec.groups
    ):
        taps = ", ".join(("height", "width") if len(spec.shape) == 3 else ("taps",))
        raise NtcError(f"the shape is {list(weights.shape)}, not [channels, {spec.shape[0] / spec.groups:g}, {taps}]")
    window = Window.of(spec.shape, weights.shape[2:], spec.stride or (1,), spec.padding, spec.dilation, spec.groups)
    if len(weights) * window.positions > limits.LAYER_SIZE:
        raise NtcError(f"it makes {len(weights) * window.positions:,} neurons; the limit is {limits.LAYER_SIZE:,}")
    return Synapses(source, weights.reshape(len(weights), -1), window, window.positions)

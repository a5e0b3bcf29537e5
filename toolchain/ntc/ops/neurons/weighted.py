"""The keys of net.yaml that give a layer its synapses, for any model of a neuron."""

import numpy as np
from pydantic import Field

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.ops.neurons.model import Neurons
from ntc.ops.spec import (
    Builder,
    LayerSpec,
    Name,
    Numbers,
    Place,
    Spec,
    WeightBits,
)
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.ops.window_spec import ConvolutionSpec


class Precision(Spec):
    weights: WeightBits = 16


class Connection(Spec):
    source: Name = Field(alias="from")
    weights: Numbers
    convolution: ConvolutionSpec | None = None


class WeightedSpec(LayerSpec):
    weights: Numbers = None
    convolution: ConvolutionSpec | None = None
    source: Name | None = Field(None, alias="from")
    recurrent: Numbers = None
    inputs: list[Connection] = Field(default_factory=list)
    bias: Numbers = 0.0
    precision: Precision | None = None

    def currents(self, builder: Builder) -> Neurons:
        """Adds a layer `NAME.in` that emits weights times sources plus bias, as analog values in a proved range."""
        synapses = self.synapses(builder)
        size = synapses[0].size
        layer = Neurons(
            f"{self.name}.in",
            size,
            synapses=synapses,
            bias=self.per_neuron(builder, synapses[0], "bias"),
            gain=np.ones(size),
            synapse_decay=None,
            firing=None,
            threshold=np.ones(size),
            emit="membrane",
            weight_bits=self.weight_bits(builder),
            decay=np.zeros(size),
            leak=np.zeros(size),
            v_start=np.zeros(size),
            v_reset=np.zeros(size),
        )
        builder.add(layer)
        return layer

    def per_neuron(self, builder: Builder, synapses: Synapses, key: str, *, decay: bool = False) -> Floats:
        """The array under `key`, which may also hold one value, or one for each channel of a convolution."""
        values = builder.array(getattr(self, key), key).ravel()
        values = np.repeat(values, synapses.repeats) if len(values) == len(synapses.weights) else values
        if len(values) not in (1, synapses.size):
            raise builder.error(f"{key} has {len(values)} values; give 1, or {synapses.size}: one per neuron", key)
        if decay and (values.min() < 0 or values.max() > 1):
            raise builder.error(f"{key} is the share kept per step, so it must lie in 0..1", key)
        return np.broadcast_to(values, synapses.size)

    def weight_bits(self, builder: Builder) -> WeightBits:
        return self.precision.weights if self.precision else builder.weight_bits

    def synapses(self, builder: Builder) -> tuple[Synapses, ...]:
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

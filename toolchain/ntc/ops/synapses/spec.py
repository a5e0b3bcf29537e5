"""The keys of net.yaml that give a sum of synapses."""

import numpy as np
from pydantic import Field

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.ops.delay import Delay
from ntc.ops.spec import Builder, Name, Numbers, Place, Spec, one_or_each
from ntc.ops.synapses.model import Synapses
from ntc.ops.window import Window
from ntc.ops.window_spec import ConvolutionSpec


class Connection(Spec):
    source: Name = Field(alias="from")
    weights: Numbers
    delays: Numbers = None
    convolution: ConvolutionSpec | None = None


class SynapsesSpec(Spec):
    weights: Numbers = None
    delays: Numbers = None
    convolution: ConvolutionSpec | None = None
    source: Name | None = Field(None, alias="from")
    recurrent: Numbers = None
    inputs: list[Connection] = Field(default_factory=list)
    bias: Numbers = 0.0

    def read_synapses(self, builder: Builder, layer: str, size: int | None, *at: str) -> tuple[Synapses, ...]:
        """`size` is that of the layer, if it is known, and `at` the place of these keys in its entry."""
        edges: list[tuple[str, Numbers, Numbers, ConvolutionSpec | None, Place]] = [
            (edge.source, edge.weights, edge.delays, edge.convolution, (*at, "inputs", index, "weights"))
            for index, edge in enumerate(self.inputs)
        ]
        if self.weights is not None:
            source = self.source or builder.previous
            edges.insert(0, (source, self.weights, self.delays, self.convolution, (*at, "weights")))
        elif self.delays is not None:
            raise builder.error("delays belong beside `weights`; put other synapses under `inputs`", *at, "delays")
        elif self.source or self.convolution or not (edges or (at and self.recurrent is not None)):
            owner = "sum" if at else "layer"
            raise builder.error(f"the {owner} has no weights; add a line such as `weights: weights.npy`", *at)
        if self.recurrent is not None:
            edges.append((layer, self.recurrent, None, None, (*at, "recurrent")))

        synapses: list[Synapses] = []
        for source, value, delays, convolution, place in edges:
            weights = builder.array(value, *place)
            try:
                group = _convolution(source, weights, convolution) if convolution else _dense(source, weights)
            except NtcError as error:
                raise builder.error(str(error), *place) from None
            if group.size != (size := size or group.size):
                raise builder.error(f"the shape is {list(weights.shape)}, not [{size}, sources]", *place)
            if convolution:
                builder.expect_axes(source, convolution.shape, *place, remedy="correct the convolution's `shape`")
            else:
                builder.expect_source(source, weights.shape[-1], *place)
            synapses.append(group if delays is None else _delayed(builder, layer, group, delays, *place[:-1], "delays"))
        return tuple(synapses)


def each_neuron(builder: Builder, synapses: Synapses, value: Numbers, *place: str) -> Floats:
    """The array at `place`, which may also hold one value, or one for each channel of a convolution."""
    values = builder.array(value, *place).ravel()
    values = np.repeat(values, synapses.repeats) if len(values) == len(synapses.weights) else values
    return one_or_each(builder, values, synapses.size, "neuron", *place)


def _delayed(builder: Builder, layer: str, group: Synapses, delays: Numbers, *place: str | int) -> Synapses:
    """Adds a layer that holds the source's past, and gives the synapses from it."""
    steps, name = builder.array(delays, *place), ".".join(map(str, (layer, *place)))
    weights, sources = group.weights, group.weights.shape[-1]
    try:
        if group.window:
            raise NtcError("a convolution has no delays of its own; let it read a `delay` layer")
        if steps.size != 1 and steps.shape not in ((sources,), (group.size, sources)):
            raise NtcError(
                f"the shape is {list(steps.shape)}; give one number, [{sources}] or [{group.size}, {sources}]"
            )
        if steps.size == 1 or steps.ndim == 1 or weights.ndim == 1:
            each = steps.diagonal() if steps.ndim == 2 and steps.size > 1 else np.resize(steps, sources)
            line = Delay.of(name, group.source, each)
        else:
            line, weights = Delay.for_synapses(name, group.source, weights, steps)
    except NtcError as error:
        raise builder.error(str(error), *place) from None
    builder.add(line)
    return Synapses(name, weights)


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
    geometry = spec.stride or (1,), spec.padding, spec.dilation, spec.groups, spec.padding_after
    window = Window.of(spec.shape, weights.shape[2:], *geometry)
    if len(weights) * window.positions > limits.POOLED_SIZE:
        raise NtcError(f"it makes {len(weights) * window.positions:,} neurons; {limits.OF_WIDTH}")
    return Synapses(source, weights.reshape(len(weights), -1), window, window.positions)

"""The constants of a layer's update, sorted by how often they change as the loop goes over the neurons."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.backend.neurons.rest import Bounds
from ntc.ir.arrays import Ints
from ntc.ir.c_layer import Constant, per_neuron
from ntc.ops.neurons.integer import NeuronNumbers


@dataclass(frozen=True, eq=False)
class UpdateConstants:
    """Those that vary share one table, in the order in which the loop reads them, so that one pointer serves all."""

    size: int
    named: Mapping[str, Constant]
    short_scales: tuple[str, ...] = ()  # a word holds each for two neurons, ahead of their other constants

    @property
    def shared(self) -> list[str]:
        return [name for name, constant in self.named.items() if not constant.values.ndim]

    @property
    def by_channel(self) -> list[str]:
        return [name for name, constant in self.named.items() if constant.run > 1]

    @property
    def by_neuron(self) -> list[str]:
        names = [name for name, constant in self.named.items() if constant.values.ndim and constant.run == 1]
        return sorted(names, key=lambda name: name not in self.short_scales)

    @property
    def run(self) -> int:
        """The neurons of one channel, or all where no constant goes by channel."""
        return self.named[self.by_channel[0]].run if self.by_channel else self.size

    @property
    def scales_in_halves(self) -> tuple[str, ...]:
        """The scales that go by neuron and fit 16 bits."""
        scales = [name for name in self.by_neuron if name.startswith("scale") and not self.by_channel]
        return tuple(name for name in scales if self.named[name].values.max() < 2**16)

    def offset(self, name: str, neuron: int) -> int:
        """The bytes from an even neuron's constants to this one of a later neuron."""
        column, (pair, odd) = self.by_neuron.index(name), divmod(neuron, 2)
        if name in self.short_scales:
            return self.span(2 * pair) + 4 * column + 2 * odd
        return self.span(neuron) + 4 * (column - odd * len(self.short_scales))

    def span(self, neurons: int) -> int:
        """The bytes that so many neurons' constants take."""
        return 4 * (neurons * len(self.by_neuron) - len(self.short_scales) * (neurons // 2))

    def fields(self) -> dict[str, Constant]:
        """Of the layer's parameters. The shared ones come first."""
        fields = {name: self.named[name] for name in self.shared}
        levels = {"channel": self.by_channel, "neuron": self.by_neuron}
        parts, meanings = [], []
        for level, names in levels.items():
            if names:
                columns = np.column_stack([self.named[name].values for name in names])
                parts.append(columns.reshape(self.size // self.run, -1))
                meanings.append(f"for each {level}: " + "; ".join(f"{n} ({self.named[n].meaning})" for n in names))
        if not parts:
            return fields
        table = np.hstack(parts).ravel()
        if short := len(self.short_scales):
            records = np.pad(table.reshape(self.size, -1), ((0, self.size % 2), (0, 0)))
            even, odd = records[::2], records[1::2]
            table = np.hstack([even[:, :short] | odd[:, :short] << 16, even[:, short:], odd[:, short:]]).ravel()
            meanings[-1] += ". An odd neuron's scales are the high halves of its neighbour's"
        return fields | {"varying": Constant(table, ". Then ".join(meanings))}


def update_constants(p: NeuronNumbers, bounds: Bounds, tags: list[str], whole_decays: bool) -> UpdateConstants:
    """A constant is left out where it would do nothing, and the template then leaves out its operation."""
    channel = max(synapses.repeats for synapses in p.synapses)
    named: dict[str, Constant] = {}

    def add(name: str, values: Ints | int, meaning: str, *, needed: object = True) -> None:
        if needed:
            named[name] = per_neuron(np.atleast_1d(values), meaning, channel)

    def add_decay(prefix: str, loss: Ints, meaning: str) -> None:
        if whole_decays and loss.all():  # below 1 the decay itself fits, which saves an addition
            add(f"{prefix}decay", loss + 2**31, f"{meaning} decay, in Q31")
        else:
            add(f"{prefix}loss", loss, f"{meaning} decay - 1, in Q31", needed=loss.any())

    for synapses, tag in zip(p.synapses, tags, strict=True):
        unit = f" / 2^{synapses.shift}" if synapses.shift else ""
        add(f"scale{tag}", synapses.scales, f"state steps{unit} per unit of the sum")
    add("bias", p.bias, "added to the input at every step", needed=p.bias.any())
    if p.synapse_loss is not None:
        add_decay("synapse_", p.synapse_loss, "synaptic")
    add("leak", p.leak, "added to the membrane at every step", needed=p.leak.any())
    add_decay("", p.loss, "membrane")
    if p.firing:
        counted = p.emit == "spikes" or "spikes" in bounds.saturating
        add("threshold", p.threshold, "the least membrane that fires", needed=counted or p.firing.reset != "none")
        add(
            "drop",
            p.drop,
            "one spike's worth of membrane",
            needed=p.firing.subtracts or (p.firing.multi_spike and counted),
        )
        add("v_reset", p.v_reset, "the membrane after a spike", needed=p.firing.resets_to_value)
        add("max_spikes", p.max_spikes, "of a neuron in one step", needed="spikes" in bounds.saturating)
    if p.floor is not None:
        add("floor", p.floor, "the lowest membrane")
    add("span", p.span, "state saturates at +-span", needed=bounds.saturating & bounds.variables.keys())
    return UpdateConstants(len(p.bias), named)

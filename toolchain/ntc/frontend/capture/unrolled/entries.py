"""Makes the entries under `layers:` in net.yaml."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.signals import Signal
from ntc.frontend.capture.unrolled.layers import Layer, Layers, unique_names
from ntc.frontend.capture.unrolled.synapses import Entry, Wiring, synapse_keys, window_keys
from ntc.frontend.capture.values import CUTOFF
from ntc.ir.equation import EquationError
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.parse import parse
from ntc.ops.cells.simplify import simplify
from ntc.ops.neurons.model import Neurons
from ntc.ops.synapses.model import SynapticSum


def entries_of(layers: Layers, waited: int) -> list[Entry]:
    """In stepping order. `waited` is the latency of the encoders, by which the layers' own input ends later."""
    fresh = unique_names(set(layers.taken))
    wiring = Wiring(layers.names, fresh)

    def own_entries(layer: Layer) -> Iterator[Entry]:
        if layer.window:
            keys = {"type": "maxpool", **window_keys(layer.window)}
        elif layer.value and layer.value.operator == CUTOFF:
            keys = {"type": "cutoff", "after": cast(int, layer.value.detail) + waited}
        else:
            yield _cell(layer.name, layer, wiring)
            return
        plain = layer.plain_sum and layer.plain_sum.source
        source = layers.names[plain] if plain else fresh(f"{layer.name}_sum")
        if not plain:
            yield _cell(source, layer, wiring)
        yield {"name": layer.name, "type": keys["type"], "from": source, **keys}

    own = [(list(own_entries(layer)), layer.value) for layer in layers.all]
    after = [[*entries, *(wiring.after[value] if value else ())] for entries, value in own]
    return [*wiring.after[layers.source], *(entry for entries in after for entry in entries)]


def _cell(name: str, layer: Layer, wiring: Wiring) -> Entry:
    def summed(signal: Signal) -> SynapticSum:
        return SynapticSum(tuple(wiring.synapses(signal, layer.value)), signal.offset)

    def keys(total: SynapticSum) -> Entry:
        return synapse_keys(list(total.synapses), name) | ({"bias": total.bias} if total.bias.any() else {})

    if (found := layer.recognised) and not (found.neurons.leak.any() or found.neurons.v_start.any()):
        return {"name": name, **_neuron_keys(found.neurons), **keys(summed(found.current))}
    equation, text = layer.equation, "\n".join(layer.equation.lines) + "\n"
    sums = {key: summed(signal) for key, signal in equation.sums.items()}
    try:
        parsed = parse(text)
        start = {key: equation.start.get(key, np.zeros(equation.size)) for key in parsed.carried}
        simplify(Dynamics(equation.size, parsed, sums, equation.parameters, start, equation.emit))
    except EquationError as error:
        where = layer.value.site.modules[-1] if layer.value else "the output"
        raise NtcError(f"the cell of {where} has the line `{equation.lines[error.position.line]}`: {error}") from None
    optional = {
        "sums": {key: keys(total) for key, total in sums.items() if key != "x"},
        "parameters": equation.parameters,
        "start": equation.start,
    }
    given = {key: values for key, values in optional.items() if values}
    return {"name": name, "type": "cell", **keys(sums["x"]), **given, "step": text, "emit": equation.emit}


def _neuron_keys(neurons: Neurons) -> Entry:
    firing, has_current = neurons.firing, neurons.synapse_decay is not None
    keys: Entry = {"type": "cuba" * has_current + ("lif" if firing else "li"), "decay": neurons.decay}
    keys |= {"synapse_decay": neurons.synapse_decay, "floor": neurons.floor, "max_spikes": neurons.max_spikes}
    if firing:
        keys |= {"threshold": neurons.threshold, "fire": firing.fire, "reset": firing.reset}
        keys |= {"v_reset": neurons.v_reset if neurons.v_reset.any() else None}
        keys |= {"multi_spike": firing.multi_spike or None, "emit": None if neurons.spiking else "membrane"}
    return {key: value for key, value in keys.items() if value is not None}

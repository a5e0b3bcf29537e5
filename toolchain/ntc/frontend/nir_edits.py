"""Makes a NIR graph say what its framework computes, where the exporter wrote something else."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ntc.frontend.nir_file import CONVOLUTIONS, PASS, NirFile, Node
from ntc.ir.arrays import Floats


def _with_weights(file: NirFile, weights: dict[str, Floats]) -> NirFile:
    changed = {n: replace(file.nodes[n], fields=file.nodes[n].fields | {"weight": w}) for n, w in weights.items()}
    return replace(file, nodes=file.nodes | changed)


def transposed(file: NirFile, names: Collection[str]) -> NirFile:
    return _with_weights(file, {name: file.nodes[name].fields["weight"].T for name in names})


def _recurrences(file: NirFile) -> dict[str, str]:
    """Each node of weights that leads from neurons straight back to them, with those neurons."""
    edges = set(file.edges)
    return {t: s for s, t in file.edges if (t, s) in edges and file.nodes[s].is_neuron and file.nodes[t].is_linear}


def with_late_spikes(file: NirFile, dt: float) -> NirFile:
    """Other layers get each layer's spikes a step late. Its own recurrent weights do so already."""
    late = {name: f"{name}.sent" for name, node in file.nodes.items() if node.is_neuron and node.fires}
    for name in late.values() & file.nodes.keys():
        raise file.error(f"ntc needs the name {name!r} for a delay; rename that node")
    own = _recurrences(file)
    edges = [(s if own.get(t) == s else late.get(s, s), t) for s, t in file.edges]
    delays = {name: Node(name, "Delay", {"delay": np.array([dt])}) for name in late.values()}
    return replace(file, nodes=file.nodes | delays, edges=[*edges, *late.items()], senders=late)


def with_input_past_recurrence(file: NirFile) -> NirFile:
    """The input of a nested recurrent block goes to its neurons, and not through its recurrent weights."""
    own = _recurrences(file)
    return replace(file, edges=[(s, own.get(t, t) if file.nodes[s].type == PASS else t) for s, t in file.edges])


def with_channels_first(file: NirFile) -> NirFile:
    """For a framework that flattens the result of a convolution as [height, width, channels]."""
    feeder, weights = {target: source for source, target in file.edges}, {}
    for source, target in file.edges:
        if file.nodes[source].type != "Flatten" or "weight" not in file.nodes[target].fields:
            continue
        path = [source]
        while "weight" not in file.nodes[path[-1]].fields and feeder.get(path[-1], source) not in path:
            path.append(feeder[path[-1]])
        origin, weight = file.nodes[path[-1]], file.nodes[target].fields["weight"]
        if origin.type in CONVOLUTIONS and weight.shape[1] % (channels := len(origin.fields["weight"])) == 0:
            weights[target] = weight.reshape(len(weight), -1, channels).swapaxes(1, 2).reshape(weight.shape)
    return _with_weights(file, weights)

"""Seeded random networks that cover every neuron option, and a plain layer to build others from."""

import itertools
import typing

import numpy as np

from ntc.ir.graph import Graph
from ntc.ops.input import Input
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import Firing, Reset
from ntc.ops.synapses.model import Synapses

FIRINGS = [None] + [
    firing
    for options in itertools.product(typing.get_args(Reset), (">", ">="), (False, True))
    if not ((firing := Firing(*options)).late and firing.multi_spike)
]
INPUTS = [("binary", 0, 1), ("signed", -1, 1), ("count", 0, 9), ("analog", -2.5, 4), ("count", 0, 300)]
SIZES = (1, 2, 3, 7, 8, 15, 17, 31, 32, 33, 45)


def neurons(name, synapses, firing=None, **options):
    """`synapses` maps sources to weights. Per-neuron options may be single numbers."""
    synapses = tuple(Synapses(source, np.array(weights, float)) for source, weights in synapses.items())
    size = len(synapses[0].weights)
    values = {"bias": 0, "gain": 1, "decay": 1, "leak": 0, "v_start": 0, "threshold": 1, "v_reset": 0}
    values |= {key: options.pop(key) for key in [*values, "synapse_decay"] if key in options}
    arrays = {key: None if value is None else np.full(size, value, float) for key, value in values.items()}
    options = {"synapse_decay": None, "emit": "spikes" if firing else "membrane", **arrays, **options}
    return Neurons(name, size, synapses=synapses, firing=firing, **options)


def single_layer(layer, kind="binary", low=0, high=1):
    return Graph("net", (Input("input", layer.synapses[0].weights.shape[-1], kind, low, high), layer), layer.name)


def random_graph(seed, weight_bits=None, tame=False):
    """Three layers. Consecutive seeds walk through the firing rules and the kinds of input.

    A tame network forgets its past and has no tight range, so its float and integer runs stay close.
    """
    random = np.random.default_rng(seed)
    kind, low, high = INPUTS[seed % len(INPUTS)]
    bits = weight_bits or int(random.choice([8, 16, 32]))
    sizes = {name: int(random.choice(SIZES)) for name in ("input", "a", "b", "c")}
    layers = [Input("input", sizes["input"], kind, low, high, bits=24 if bits == 32 else 16)]

    def maybe(value, otherwise=None):
        return value if random.random() < 0.4 else otherwise

    for position, name in enumerate("abc"):
        size = sizes[name]

        def varied(low, high, size=size):
            return random.uniform(low, high, maybe(size))

        def decay(size=size):
            ends = random.choice([0, 1, 0.999, 0.5], maybe(size))
            return varied(0.3, 0.9) if tame else maybe(ends, varied(0.3, 0.97))

        synapses = {}
        for source in [layers[-1].name, *(other for other in sizes if random.random() < 0.25)]:
            spread = 1.5 / np.sqrt(sizes[source]) / (high if source == "input" else 1)
            if source != "input" and source >= name:
                spread /= 30 if tame else 2
            shape = size if sizes[source] == size and maybe(True) else (size, sizes[source])
            synapses[source] = random.normal(0.1, 1, shape) * spread
        firing = FIRINGS[(3 * seed + position) % len(FIRINGS)]
        emit = maybe("membrane", "spikes") if firing else "membrane"
        tight = not tame and maybe(True)
        layer = neurons(
            name,
            synapses,
            firing,
            bias=maybe(varied(-0.1, 0.3), 0),
            gain=varied(0.5, 1.5),
            decay=decay(),
            synapse_decay=maybe(decay()),
            leak=maybe(varied(-0.05, 0.1), 0),
            v_start=maybe(varied(-1, 1.5), 0),
            threshold=varied(0.3, 1.2),
            v_reset=maybe(varied(-0.5, 0.5), 0),
            floor=maybe(float(random.uniform(-2, 0))),
            emit=emit,
            weight_bits=bits,
            span=4.0 if tight else 1000.0 if emit == "membrane" else None,
            max_spikes=3 if tight else None,
        )
        layers.append(layer)
    return Graph("net", tuple(layers), str(random.choice(list("abcc"))))

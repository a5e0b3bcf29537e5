"""The RAM of convolutional networks, whatever their order of layers."""

from pathlib import Path

import nir
import numpy as np
import pytest

from helpers import write, write_nir
from nir_networks import MaxPool2d, Net
from ntc.codegen.context import Context
from ntc.frontend.load import load
from ntc.targets import load_target

NEURONS_MAX = 28_000  # about what 128 kB hold
BESIDE_VARIABLES = 22_000


def random_network(seed):
    """Two to four stages of a convolution, cells and a pooling, in any order and with any of them left out."""
    random = np.random.default_rng(seed)
    side, neurons = int(random.choice([28, 32, 34, 40, 48])), 0
    net = Net(seed, (int(random.integers(1, 3)), side, side))
    for stage in range(random.integers(2, 5)):
        for part in (
            random.permutation(["conv", "cells", "pool"]) if stage else ["conv", *random.permutation(["cells", "pool"])]
        ):
            if random.random() < 0.15 or min(net.shape[1:]) < 5:
                continue
            if part == "conv":
                taps, channels = (
                    int(random.choice([1, 3, 3, 5])),
                    int(random.choice([4, 8, 12, 16, 32, 64][: 4 + stage])),
                )
                net.conv(channels, (taps, taps), int(random.choice([1, 1, 1, 2])), int(random.choice([0, taps // 2])))
            elif part == "pool":
                net.pool([MaxPool2d, MaxPool2d, nir.AvgPool2d, nir.SumPool2d][random.integers(4)])
            elif neurons + np.prod(net.shape) <= NEURONS_MAX:
                neurons += np.prod(net.lif().shape)
    net.linear(10).lif().out()
    return net, neurons + 10


def program_of(net, inputs):
    write_nir(net.nodes, net.edges)
    np.savez("data.npz", inputs=inputs)
    return load(Path(write("net.yaml", "model: model.nir\nframework: nir\ndt: 1\ndata: data.npz"))).program


def ram_bytes(context):
    return sum(layer.ram_bytes for layer in context.layers) + max(layer.layout.scratch.size for layer in context.layers)


@pytest.mark.parametrize("seed", [0, 1, 26, 82])
def test_ram_is_a_word_for_each_variable_and_a_fixed_rest(seed):
    net, variables = random_network(seed)
    noise = net.random.random((1, 3, np.prod(net.nodes["input"].input_type["input"])))
    inputs = [noise < 0.1, np.floor(noise**8 * 5), noise, noise[:, [0, 0, 0]]][seed % 4] * 1.0
    context = Context.of(program_of(net, inputs), load_target("cortex-m4"))
    assert ram_bytes(context) <= 4 * variables + BESIDE_VARIABLES

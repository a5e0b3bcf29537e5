"""Padding and other orders of axes around a convolution take no matrix, and a pooling may read a very wide layer."""

from pathlib import Path

import pytest

import ntc
from capture_helpers import (
    F,
    assert_bit_exact,
    assert_captures,
    lively,
    network,
    nn,
    refusal,
    snn,
    spikes,
    stepping,
    torch,
)
from ntc.frontend.load import load

GAINS = [0.5, 1.0, 2.0]

BEFORE = {  # the shape of the input, and how it becomes [3, rows, columns]
    "uneven padding": ((3, 6, 8), lambda x: F.pad(x, (0, 1, 2, 1))),
    "channels last": ((6, 8, 3), lambda x: x.permute(0, 3, 1, 2)),
    "channels last, scaled and padded": (
        (6, 8, 3),
        lambda x: F.pad((x * x.new(GAINS)).permute(0, 3, 1, 2), (0, 1, 0, 1)),
    ),
    "channels within rows": ((6, 3, 8), lambda x: x.transpose(1, 2)),
    "transposed": ((3, 8, 6), lambda x: x.transpose(2, 3)),
    "reversed, and pooled": ((8, 6, 3), lambda x: torch.max_pool2d(x.permute(0, 3, 2, 1), 2, 1) - 0.8),
}


def stage(before, convolution, after=lambda x: x):
    def forward(self, x):
        return self.cells(after(self.conv(before(x))))

    return network(forward, conv=lively(convolution, 2), cells=snn.Leaky(0.9, init_hidden=True))


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in BEFORE), ("channels last", {"groups": 3, "dilation": 2})]
)
def test_a_convolution_stays_one(name, options):
    shape, before = BEFORE[name]
    module = stage(before, nn.Conv2d(3, 6, 3, stride=2, padding=(0, 1), **options))

    def afresh(inputs):
        module.cells.reset_mem()
        return stepping(module)(inputs)

    assert_captures(module, afresh, shape=shape, axes="steps,batch")
    assert sum(layer.weight_count for layer in load(Path("net.yaml")).graph.layers) < 600
    if name in ("uneven padding", "channels last", "transposed"):
        assert_bit_exact()


def test_values_before_a_pooling_do_not_count_toward_the_width():
    sample, convolution = spikes(3, 1, 1, 64, 64, rate=0.02), nn.Conv2d(1, 17, 1)
    message = refusal(stage(lambda x: x, convolution), sample, axes="steps,batch")
    assert "cells" in message
    assert "65,535" in message
    ntc.capture(stage(lambda x: x, convolution, nn.MaxPool2d(4)), sample, axes="steps,batch")
    assert ntc.compile("net.yaml", target="cortex-m4")["ram_bytes"] < 4 * 17 * 16 * 16 + 30_000
    assert ntc.hil("build", port="sim://cortex-m4").ok

from pathlib import Path

import numpy as np
import pytest

from networks import neurons, single_layer
from ntc.data import Data
from ntc.ir.arrays import OUT
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.verify.agreement import measure_agreement


def test_each_level_admits_more_samples():
    graph = single_layer(neurons("a", {"input": [[2, 0], [0, 2]]}, Firing("zero")))
    spikes = np.tile([[1, 0], [1, 1], [1, 0]], (4, 1, 1))  # the layer repeats its input
    recorded = spikes.copy()
    recorded[1, :, 1] = 1, 0, 0  # a spike comes early
    recorded[2, :, 1] = 0, 0, 0  # one is lost
    recorded[3] = 1 - spikes[3]  # the other neuron wins
    found = measure_agreement(graph, lower(graph), Data(Path(), spikes, None, {("a", OUT): recorded}))
    assert (found.identical_share, found.equal_counts_share, found.class_share) == (0.25, 0.5, 0.75)
    assert found.rate_correlation == pytest.approx(np.corrcoef([3, 1] * 4, [3, 1, 3, 1, 3, 0, 0, 2])[0, 1])
    assert [label for label, _ in found.lines()][-4:] == [
        "identical output",
        "equal counts",
        "rate correlation",
        "same class",
    ]


def test_constant_counts_have_no_correlation():
    graph = single_layer(neurons("a", {"input": [[2]]}, Firing("zero")))
    found = measure_agreement(graph, lower(graph), Data(Path(), np.ones((2, 3, 1))))
    assert (found.equal_counts_share, found.rate_correlation) == (1, None)

"""A delay for each synapse, and delay lines that keep spikes as bits."""

import json
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import host_engine, refusal, write
from ntc.frontend.load import load
from ntc.verify.exact import compare_exactly

LIF = {"type": "lif", "decay": 0.5, "reset": "zero"}


def net(inputs, *layers):
    np.savez("d.npz", inputs=inputs)
    return write("net.yaml", json.dumps({"data": "d.npz", "layers": layers}, default=np.ndarray.tolist))


@pytest.mark.parametrize(
    ("shape", "longest", "spikes"),
    [((), 7, True), ((5,), 40, True), ((3, 5), 0, True), ((3, 5), 15, True), ((3, 5), 70, True), ((3, 5), 256, True),
     ((3, 5), 4, False)],
)  # fmt: skip
def test_each_synapse_is_late_by_its_delay(shape, longest, spikes):
    random, steps = np.random.default_rng(longest), 2 * longest + 9
    inputs = random.random((2, steps, 5)) < 0.3 if spikes else random.normal(0, 1, (2, steps, 5))
    weights, delays = random.normal(0, 1, (3, 5)), random.integers(0, longest + 1, shape)
    delays = np.where(np.arange(delays.size).reshape(shape) == 0, longest, delays)
    weights[:, 3] = 0
    path = net(inputs, {"name": "a", "type": "li", "decay": 0, "weights": weights, "delays": delays})

    wanted = np.zeros((2, steps, 3))
    for (target, source), delay in np.ndenumerate(np.broadcast_to(delays, (3, 5))):
        wanted[:, delay:, target] += weights[target, source] * inputs[:, : steps - delay, source]
    assert ntc.run(path, engine="float")["outputs"] == pytest.approx(wanted)
    assert ntc.run(path)["outputs"] == pytest.approx(wanted, abs=2e-3)
    assert compare_exactly(host_engine(load(Path(path)).program), inputs).ok


def test_a_recurrent_delay_adds_to_the_step_that_a_loop_takes():
    loop = [{"from": "a", "weights": [[0, 0], [2, 0]], "delays": [[5, 5], [2, 5]]}]
    path = net(np.eye(6, 1)[None], {"name": "a", **LIF, "weights": [[2], [0]], "inputs": loop})
    assert np.argwhere(ntc.run(path, engine="c")["outputs"][0]).tolist() == [[0, 0], [3, 1]]


def test_it_stores_about_one_weight_and_one_delay_for_a_synapse():
    random = np.random.default_rng(0)
    layers = [
        {"name": name, **LIF, "weights": random.normal(0, 0.5, shape), "delays": random.integers(0, 25, shape)}
        for name, shape in (("a", (32, 40)), ("b", (10, 32)))
    ]
    path = net(random.random((3, 40, 40)) < 0.15, *layers)
    board = ntc.hil(path, port="sim://cortex-m4")
    assert board.ok and board["ram_bytes"] <= 4000 and board["flash_bytes"] <= 15_000
    assert ntc.certify(path)["class_certified_share"] > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"delays": [1, 2, 3]}, "the shape is [3]; give one number, [2] or [1, 2]"),
        ({"delays": [[1, 0.5]]}, "each must be a whole number from 0 up"),
        ({"delays": [[1, 1e9]]}, "it would hold more than"),
        ({"delays": 1, "weights": None}, "delays belong beside `weights`"),
        ({"delays": 1, "weights": [[[1]]], "convolution": {"shape": [1, 2]}}, "a convolution has no delays"),
    ],
)
def test_wrong_delays_are_refused(keys, message):
    assert message in refusal("run", net(np.ones((1, 3, 2)), {"name": "a", **LIF, "weights": [[1, 1]], **keys}))

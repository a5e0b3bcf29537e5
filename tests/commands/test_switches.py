"""`--no-learn` and `--switch`, for `run` and `hil`."""

from pathlib import Path

import numpy as np
import pytest
from soak import trial
from soak.entries import LAYERS

import ntc
from helpers import SIM, cli_json, refusal
from learners import bank, in_c, model, net
from ntc.commands.sample_runner import SampleRunner
from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.engines.switches import Switch
from ntc.ir.learned import CLIPPED
from ntc.ir.learner import Learner
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

ADDER = {"name": "bank", "type": "bounded", "synapses": 1, "bound": 8, "bits": 16}


@pytest.fixture
def adder():
    """Its output is the sum of the updates that it took, each of which is 1."""
    np.savez("data.npz", inputs=np.ones((2, 3, 1)))
    return net(ADDER, data="data.npz")


@pytest.mark.parametrize(
    ("options", "sums"),
    [
        ({}, [1, 2, 3, 1, 2, 3]),
        ({"learn": False}, [0] * 6),
        ({"learn": False, "switches": ["freeze=off@1"]}, [0, 1, 2, 0, 1, 2]),
        ({"switches": ["bank.freeze=on@2"]}, [1, 2, 2, 1, 2, 2]),
        ({"learn": True, "switches": ["freeze=on@2", "freeze=off@4"]}, [1, 2, 2, 2, 3, 4]),
    ],
)
def test_a_tick_counts_an_instances_steps(adder, options, sums):
    for engine in ("float", "int", "c"):
        assert ntc.run(adder, engine=engine, **options)["outputs"].ravel() == pytest.approx(sums, abs=0.01)


def test_a_board_takes_switches(adder):
    assert cli_json("hil", adder, "--port", SIM, "--switch", "freeze=on@4", "--pull", "four.ntck")["bit_exact"]
    assert ntc.run(adder, load="four.ntck", learn=False)["outputs"].ravel() == pytest.approx([4] * 6, abs=0.01)
    assert ntc.hil(adder, port=SIM, push="four.ntck", learn=False, switches=["freeze=off@2"])["bit_exact"]
    assert "nothing for" in refusal(
        "hil", adder, "--port", SIM, "--push", "four.ntck", "--samples", "0", "--switch", "freeze=on"
    )


def test_a_switch_that_would_do_nothing_is_refused(adder):
    assert "has the ticks 0..2" in refusal("run", adder, "--switch", "freeze=on@3")
    assert "has the ticks 0..5" in refusal("run", adder, "--learn", "--switch", "freeze=on@6")
    assert "did you mean 'freeze'" in refusal("run", adder, "--switch", "frieze=on")


def test_a_frozen_bank_is_bit_exact_between_other_layers():
    m = model(bank(3, name="first", states=4), bank(3, realization="modal"), input={"range": [-1, 1]})
    switches = [Switch(tick, name, "freeze", tick // 5 % 2) for tick in (5, 10, 15) for name in ("first", "bank")]
    assert compare_exactly(in_c(m.program), 1.5 * stress_inputs(m.graph, 6), switches=switches).ok


@pytest.mark.parametrize("kind", sorted(LAYERS))
def test_no_learn_freezes_every_type(kind, monkeypatch):
    monkeypatch.setattr(trial, "LAYERS", {kind: LAYERS[kind]})
    monkeypatch.setattr(trial, "SPIKING", ())
    m = trial.write_network(0, Path())[0]
    inputs = stress_inputs(m.graph, 30)
    samples = Data(Path(), inputs, np.arange(len(inputs)) % 2)
    in_float = [layer for layer in m.graph.layers if isinstance(layer, Learner)]
    for engine, learners in ((FloatEngine(m.graph), in_float), (IntEngine(m.program), m.program.learners)):
        runner = SampleRunner.of(m, samples, False, None, None)
        # After one silent step, and not before it, as a float model may then write the same 0 with another exponent.
        list(runner.play(engine, Data(Path(), np.zeros_like(inputs[:1, :1]))))
        before = engine.state()
        list(runner.play(engine, samples))
        for layer in learners:
            for name in set(layer.learned) - {CLIPPED}:
                assert (engine.state()[layer.name][name] == before[layer.name][name]).all(), name

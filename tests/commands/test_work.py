"""The work that commands do on the desktop, counted and not timed."""

import pickle

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import ntc
from helpers import EXAMPLE, reference_model
from ntc.engines.numpy_models import FloatEngine


def watch_float_steps(monkeypatch, note):
    """The list of what `note` says about the inputs of each step."""
    notes, step = [], FloatEngine.step
    monkeypatch.setattr(FloatEngine, "step", lambda engine, inputs: notes.append(note(inputs)) or step(engine, inputs))
    return notes


@pytest.mark.parametrize(
    ("case", "framework"),
    [("paper_nmnist_cnn", "sinabs"), ("snntorch_mnist_conv", "snntorch")],
)
def test_init_costs_at_most_six_float_runs_with_the_framework_named(case, framework, monkeypatch):
    folder, batches = reference_model(case), watch_float_steps(monkeypatch, len)
    assert ntc.init(folder / "model.nir", data=folder / "data.npz", framework=framework)["matched"]
    samples, steps = np.load(folder / "data.npz")["expected"].shape[:2]
    assert 1 <= sum(batches) / (samples * steps) <= 6


def test_a_command_uses_one_blas_thread_and_gives_the_others_back(monkeypatch):
    def threads(_=None):
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    during = watch_float_steps(monkeypatch, threads)
    np.savez("few.npz", inputs=np.load(EXAMPLE.with_name("data.npz"))["inputs"][:1])
    with threadpool_limits(2, "blas"):
        ntc.run(EXAMPLE, data="few.npz", engine="float")
        assert (set(during), threads()) == ({1}, 2)


def test_a_command_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(ntc.check)) is ntc.check

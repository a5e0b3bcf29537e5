"""Random modules in plain PyTorch are captured with their own outputs, or refused with the cause."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import EXHAUSTIVE
from ntc.engines.numpy_models import FloatEngine
from ntc.frontend.load import load

torch = pytest.importorskip("torch")
RandomModule = importlib.import_module("random_modules").RandomModule


@pytest.fixture(autouse=True)
def _short_probe(monkeypatch):
    monkeypatch.setattr("ntc.frontend.capture.lengths.LONG_STEPS", 0)
    monkeypatch.setattr("ntc.frontend.capture.lengths.NAMED_STEPS_MAX", 0)
    torch.set_num_threads(1)


@pytest.mark.parametrize("seed", range(500 if EXHAUSTIVE else 12))
def test_a_random_module(seed):
    module = RandomModule(seed).eval()
    sample, _ = module.sample(3, 12)
    try:
        result = ntc.capture(module, sample, axes=module.axes)
    except ntc.NtcError as error:
        assert not module.sound or module.may_be_refused, str(error)
        assert re.search(r"`\w+` in (RandomModule|'[\w.]+' \()|result 0 is not causal", str(error)), str(error)
        return
    limits = load(Path("net.yaml")).spec.sample_steps
    assert module.sound and (module.may_be_refused or not limits)
    assert len([doubt for doubt in result["warnings"] if "is 0" not in doubt]) == bool(limits)

    new, inputs = module.sample(6, limits[1] if limits else 25)
    with torch.no_grad():
        theirs = module.double()(new.double()).numpy()
    model = load(Path("net.yaml"))
    inputs = np.pad(inputs, ((0, 0), (0, model.spec.latency), (0, 0)))
    ours = np.stack([values for _, _, values in FloatEngine(model.graph).steps(inputs)], axis=1)
    if theirs.ndim == 3:
        np.testing.assert_allclose(ours[:, model.spec.latency :], theirs, atol=1e-4)
    else:
        scores = model.graph.class_rule.scores(ours)
        np.testing.assert_array_equal(scores.argsort(axis=1), theirs.argsort(axis=1))

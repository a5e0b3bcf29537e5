"""What the tests of `ntc.capture` share. Nothing here imports torch until a test asks for it."""

import importlib
import importlib.util
import warnings
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import EXHAUSTIVE

STEPS, BATCH, INPUTS, HIDDEN, OUTPUTS = 12, 4, 7, 9, 5


class Lazy:
    """A module that is imported on first use. Without it, the test is skipped."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_") or attribute == "pytestmark":  # pytest probes these while it collects
            raise AttributeError(attribute)
        for package in ("torch", self._name.partition(".")[0]):
            if importlib.util.find_spec(package) is None:
                pytest.skip(f"{package} is not installed; see tests/frameworks.txt")
        with warnings.catch_warnings(action="ignore"):
            return getattr(importlib.import_module(self._name), attribute)


torch, nn, F = Lazy("torch"), Lazy("torch.nn"), Lazy("torch.nn.functional")
snn, norse, sinabs = Lazy("snntorch"), Lazy("norse.torch"), Lazy("sinabs.layers")
neuron, layer = Lazy("spikingjelly.activation_based.neuron"), Lazy("spikingjelly.activation_based.layer")


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("ntc.frontend.capture.lengths.LONG_STEPS", 0)  # it costs seconds; test_capture_limits has it
    if not EXHAUSTIVE:
        monkeypatch.setattr("ntc.frontend.capture.verified.valid_lengths", lambda *_: None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.script")
        yield


def network(forward, **parts):
    """A user's own class, with this forward and these attributes."""
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def lively(module, gain=1.0):
    """Gives a layer weights that are mostly positive, so that an untrained network spikes."""
    with torch.no_grad():
        weight = module.weight
        weight.copy_(gain * (torch.randn_like(weight) + 0.4) / weight[0].numel() ** 0.5)
    return module


def linear(inputs, outputs, gain=1.0, **options):
    return lively(nn.Linear(inputs, outputs, **options), gain)


def spikes(*shape, rate=0.4):
    return (torch.rand(*shape) < rate).float()


def as_array(tensor):
    return tensor.detach().numpy()


def assert_reproduces(inputs, expected, exact=True):
    """Runs the written net.yaml. Both are [samples, steps, ...], and come from the test, not from capture."""
    np.savez("other.npz", inputs=as_array(inputs))
    got, expected = ntc.run("net.yaml", data="other.npz", engine="float")["outputs"], as_array(expected.flatten(2))
    if exact:
        assert 0.01 < (expected != 0).mean() < 0.99, f"a trivial test: {(expected != 0).mean():.0%} of outputs spike"
        np.testing.assert_array_equal(got, expected)
    else:
        assert expected.std() > 1e-3
        np.testing.assert_allclose(got, expected, atol=2e-5 * abs(expected).max())


def assert_captures(module, reference=None, *, shape=(INPUTS,), time_first=True, exact=True, **options):
    """Captures on one sample, and compares with the module on another. `reference` runs it, if a call does not."""
    axes = (STEPS, BATCH) if time_first else (BATCH, STEPS)
    result = ntc.capture(module, spikes(*axes, *shape), **options)
    assert "sample_steps" not in Path("net.yaml").read_text()
    other = spikes(*axes, *shape, rate=0.5)
    module.eval()
    expected = (reference or module)(other)
    expected = expected[0] if isinstance(expected, tuple) else expected
    assert_reproduces(*(x.transpose(0, 1) if time_first else x for x in (other, expected)), exact)
    return result


def stepping(module):
    return lambda inputs: torch.stack([y[0] if isinstance(y := module(x), tuple) else y for x in inputs])


def assert_bit_exact():
    result = ntc.check("net.yaml")
    assert result.ok, str(result)
    assert result["bit_exact"]


def refusal(module, sample=None, **options):
    with pytest.raises(ntc.NtcError) as caught:
        ntc.capture(module, spikes(STEPS, BATCH, INPUTS) if sample is None else sample, **options)
    assert not list(Path().glob("net.*"))
    return str(caught.value)

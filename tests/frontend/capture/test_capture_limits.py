"""A module that holds only at some lengths, or that capture cannot take, gets the real cause named."""

from pathlib import Path

import numpy as np
import pytest

import ntc
from capture_helpers import INPUTS, as_array, assert_reproduces, linear, network, nn, refusal, snn, spikes, torch


def looping(prepare=lambda x, t: x[t], restarts=lambda self, t: False, **attributes):
    def forward(self, x):
        v, out = self.lif.reset_mem(), []
        for t in range(len(x)):
            z, v = self.lif(self.fc(prepare(x, t)), self.lif.reset_mem() if restarts(self, t) else v)
            out.append(z)
        return torch.stack(out)

    torch.manual_seed(0)
    return network(forward, fc=linear(INPUTS, 4), lif=snn.Leaky(beta=0.9), **attributes)


def retuned(self, t):
    self.lif.threshold = torch.tensor(1.0 + (t > 40))


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"restarts": lambda _, t: t == 100}, (1, 12)),
        ({"restarts": lambda self, t: t == self.period, "period": 300}, (1, 12)),
        ({"restarts": retuned}, (1, 12)),
        ({"prepare": lambda x, t: x[t] * 12 / len(x)}, (12, 12)),
        ({}, None),
    ],
)
def test_a_model_runs_only_at_lengths_at_which_it_is_the_module(options, limits):
    module = looping(**options)
    result = ntc.capture(module, spikes(12, 2, INPUTS))
    assert bool(result["warnings"]) == bool(limits) == ("sample_steps" in Path("net.yaml").read_text())
    for steps in (6, 12, 120):
        other = spikes(steps, 3, INPUTS)
        if limits is None or limits[0] <= steps <= limits[1]:
            assert_reproduces(other.transpose(0, 1), module(other).transpose(0, 1))
        else:
            np.save("other.npy", as_array(other.transpose(0, 1)))
            with pytest.raises(ntc.NtcError, match=f"its samples have {steps} steps"):
                ntc.run("net.yaml", data="other.npy")


def test_a_module_that_fails_at_other_lengths_sets_no_limit():
    assert not ntc.capture(looping(lambda x, t: x.view(12, 3, INPUTS)[t]), spikes(12, 3, INPUTS))["warnings"]


def test_a_refusal_under_an_old_release_advises_to_upgrade(monkeypatch):
    module = looping(lambda x, t: x[t].sin())
    assert "upgrade" not in refusal(module, axes="steps,batch")
    monkeypatch.setattr("snntorch.__version__", "0.5.3")
    assert "snntorch 0.5.3, and ntc is tested with 1.0.0; upgrade" in refusal(module, axes="steps,batch")


def test_a_coarse_number_type_is_named():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(8, 16), snn.Leaky(0.9, threshold=0.4, init_hidden=True)).to(torch.bfloat16)
    assert "bfloat16" in refusal(module, spikes(60, 16, 8), axes="steps,batch")


@pytest.mark.parametrize(
    ("channels", "after", "named"), [(16, "Identity", "node '2' is"), (257, "AvgPool2d", "the path into '2':")]
)
def test_a_layer_that_is_too_wide_is_named_as_in_the_module(channels, after, named):
    module = nn.Sequential(nn.Conv2d(1, channels, 1), getattr(nn, after)(8), snn.Leaky(0.9, init_hidden=True))
    assert refusal(module, spikes(3, 1, 1, 64, 64), axes="steps,batch").startswith(named)


def test_an_exception_is_blamed_on_whoever_raised_it(monkeypatch):
    assert "running the module fails" in refusal(looping(), spikes(12, 2, INPUTS + 1), axes="steps,batch")
    module = looping()
    monkeypatch.setattr("ntc.frontend.capture.operations.Operation.addmm", lambda *_: {}["key"])
    message = refusal(module, axes="steps,batch")
    assert "a fault in ntc" in message
    assert "running the module fails" not in message

"""Neurons that are written in plain PyTorch, captured by what they compute."""

from pathlib import Path

import numpy as np
import pytest

import ntc
from ntc.frontend.load import load
from pages import read_yaml

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def _seeded_with_a_short_probe(monkeypatch):
    monkeypatch.setattr("ntc.frontend.capture.lengths.LONG_STEPS", 0)
    monkeypatch.setattr("ntc.frontend.capture.lengths.NAMED_STEPS_MAX", 0)
    torch.manual_seed(0)


def lif(v, x):
    v = 0.9 * v + x
    z = (v > 1).float()
    return z, v * (1 - z)


class Loop(nn.Module):
    """Over [steps, batch, 4], or so many steps of a static input."""

    def __init__(self, cell=lif, start=torch.zeros, finish=lambda y: y, steps=None):
        super().__init__()
        self.fc, self.cell, self.start, self.finish, self.steps = nn.Linear(4, 6), cell, start, finish, steps
        self.fc.weight.data *= 3

    def forward(self, x):
        v, outputs = self.start(x.shape[-2], 6), []
        for frame in x if self.steps is None else [x] * self.steps:
            z, v = self.cell(v, self.fc(frame))
            outputs.append(z)
        return self.finish(torch.stack(outputs))


def written():
    return read_yaml(Path("net.yaml").read_text())


def follows(module, sample):
    np.savez("new.npz", inputs=sample.transpose(0, 1).numpy())
    outputs, expected = ntc.run("net.yaml", data="new.npz", engine="float")["outputs"], module(sample).transpose(0, 1)
    assert expected.any()
    np.testing.assert_allclose(outputs, expected.detach(), atol=1e-4)


def test_a_plain_lif_is_written_as_one_and_runs_on_a_board():
    result = ntc.capture(Loop(), torch.randn(12, 3, 4))
    (layer,) = written()["layers"]
    assert (result["axes"], layer["type"], layer["decay"], layer["reset"]) == ("steps,batch", "lif", 0.9, "zero")
    assert ntc.hil("net.yaml", port="sim://cortex-m4")["bit_exact"]


def test_a_first_state_that_no_operation_shows_is_found():
    def cell(v, x):
        v = 0.5 * v + x
        return (z := (v > 1).float()), v - z

    module = Loop(cell, lambda *shape: torch.full(shape, -3.0))
    ntc.capture(module, torch.randn(12, 3, 4))
    (layer,) = written()["layers"]
    assert layer["start"] == {"v": -3} and "age" not in layer["step"]
    follows(module, torch.randn(30, 2, 4))


def test_a_static_input_and_a_rate():
    module, images = Loop(finish=lambda y: y.mean(0), steps=9), torch.randn(5, 4)
    assert ntc.capture(module, images)["axes"] == "batch"
    np.testing.assert_allclose(ntc.run("net.yaml")["outputs"].mean(axis=1), module(images).detach(), atol=1e-6)


def test_a_module_that_does_one_step_in_a_call():
    class Stepper(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.v = nn.Linear(4, 6), None

        def forward(self, x):
            z, self.v = lif(0 if self.v is None else self.v, 3 * self.fc(x))
            return z

    with pytest.raises(ntc.NtcError, match="one step in a call"):
        ntc.capture(Stepper(), torch.randn(12, 3, 4))
    ntc.capture(Stepper(), torch.randn(12, 3, 4), axes="steps,batch")
    assert written()["layers"][0]["type"] == "lif"


def test_a_recurrent_cell_that_is_called_twice_in_a_step():
    back = nn.Linear(6, 6)

    def twice(state, x):
        v, z = state
        for _ in range(2):
            z, v = lif(v, x + back(z))
        return z, (v, z)

    module = Loop(twice, lambda *shape: (torch.zeros(shape), torch.zeros(shape)))
    ntc.capture(module, torch.randn(12, 3, 4))
    follows(module, torch.randn(20, 2, 4))


def test_a_random_first_state_needs_the_option_and_noise_is_refused():
    sample = torch.randn(12, 3, 4)
    with pytest.raises(ntc.NtcError, match=r"`rand` in .*random_start='zero'"):
        ntc.capture(Loop(start=torch.rand), sample)
    ntc.capture(module := Loop(start=torch.rand), sample, random_start="zero")
    module.start = torch.zeros
    follows(module, sample)
    with pytest.raises(ntc.NtcError, match=r"`randn_like` in .*at every step"):
        ntc.capture(Loop(lambda v, x: lif(v, x + torch.randn_like(x))), sample, random_start="zero")


def leaky(v, x):
    return (v := 0.8 * v + x), v


@pytest.mark.parametrize(
    ("finish", "rule"),
    [
        (lambda y: y.amax(0), "max"),
        (lambda y: y[-1].log_softmax(1), "last"),
        (lambda y: y[2:].sum(0), {"by": "sum", "skip": 2}),
        (lambda y: y.softmax(2).mean(0), "softmax"),
        (lambda y: y.sum(0) + torch.arange(6.0), "sum"),
        (lambda y: y.mean(0) + torch.arange(6.0), "sum"),
    ],
)
def test_the_class_is_the_modules(finish, rule):
    module, new = Loop(leaky, finish=finish), torch.randn(17, 40, 4)
    assert not ntc.capture(module, torch.randn(10, 3, 4), axes="steps,batch")["warnings"]
    assert written()["class"] == rule
    np.savez("new.npz", inputs=new.transpose(0, 1).numpy())
    np.testing.assert_array_equal(ntc.run("net.yaml", data="new.npz")["classes"], module(new).argmax(1))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Loop(lambda v, x: lif(v, x.sin())), r"`sin` in Loop.forward is not something"),
        (Loop(finish=lambda y: y.flip(0)), "not causal"),
        (Loop(leaky, finish=lambda y: y.amax(0).flip(1) * y.sum(0)), "(amax|sum).*used further"),
        (Loop(leaky, finish=lambda y: -y.amax(0)), "changes `amax`"),
        (Loop(finish=lambda y: y * torch.arange(len(y))[:, None, None]), "`mul` in Loop.forward has other operands"),
    ],
)
def test_what_is_refused_is_named(module, message):
    with pytest.raises(ntc.NtcError, match=message):
        ntc.capture(module, torch.randn(12, 3, 4), axes="steps,batch")
    assert not list(Path().iterdir())


def test_convolutions_stay_convolutions():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.front = nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2))
            self.back = nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(12, 2))

        def forward(self, x):
            v, outputs = 0, []
            for frame in x:
                z, v = lif(v, self.front(frame))
                outputs.append(self.back(z))
            return torch.stack(outputs)

    module = Net().eval()
    ntc.capture(module, torch.randn(8, 2, 2, 8, 8))
    assert load(Path("net.yaml")).graph.layers[1].dynamics.synapses[0].window
    follows(module, torch.randn(12, 3, 2, 8, 8))


def test_a_delay_for_each_synapse_is_stored_beside_its_weight():
    class Net(Loop):
        def forward(self, x):
            x = nn.functional.conv1d(nn.functional.pad(x.permute(1, 2, 0), (3, 0)), taps * weights)
            return super().forward(x.permute(2, 0, 1))

    taps, weights = nn.functional.one_hot(torch.randint(4, (4, 4)), 4).float(), torch.randn(4, 4, 1)
    module = Net()
    module.fc = nn.Identity()
    module.start = lambda batch, _: torch.zeros(batch, 4)
    ntc.capture(module, torch.randn(12, 3, 4), axes="steps,batch")
    (layer,) = written()["layers"]
    assert "delays" in layer
    follows(module, torch.randn(20, 2, 4))

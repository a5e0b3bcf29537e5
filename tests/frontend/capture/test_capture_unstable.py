"""Adaptive neurons whose coupling makes some of them unstable, as an unconstrained adLIF has."""

import ctypes
from pathlib import Path

import numpy as np

import ntc
from capture_helpers import F, _seeded, network, nn, refusal, torch  # noqa: F401
from helpers import SIM

SIZE = 48


def adaptive(least_coupling, hidden_change=None):
    coupling, jump = torch.linspace(least_coupling, 1, SIZE), 2 * torch.rand(SIZE)

    def forward(self, x):
        u, w, z, spikes = 0, 0, 0, []
        for step, current in enumerate(self.fc(x).unbind(1)):
            w = 0.98 * w + coupling * u + jump * z
            u = 0.85 * (u - z) + 0.15 * (current - w)
            if hidden_change and step == 30:  # through its address, which no tracer follows
                ctypes.c_float.from_address(u.data_ptr() + 4 * (SIZE - 1)).value += hidden_change
            spikes.append(z := (u > 1).float())
        return torch.stack(spikes, 1)

    fc = nn.Linear(8, SIZE)
    fc.weight.data *= 6
    return network(forward, fc=fc)


def test_state_that_grows_without_limit_is_bounded_and_the_spikes_stay():
    module, new = adaptive(-1), torch.randn(24, 200, 8).clamp(-3, 3)
    (warning,) = ntc.capture(module, torch.randn(4, 20, 8), axes="batch,steps")["warnings"]
    assert "unstable neurons" in warning
    np.savez("new.npz", inputs=new.numpy())
    result = ntc.run("net.yaml", data="new.npz")
    assert result.ok
    same = result["outputs"] == module(new).numpy()
    assert same[:, :20].mean() > 0.9999 and same.mean() > 0.93
    assert ntc.hil("net.yaml", data="new.npz", port=SIM, samples=1)["bit_exact"]


def test_stable_neurons_get_no_bound():
    assert not ntc.capture(adaptive(0), torch.randn(4, 20, 8), axes="batch,steps")["warnings"]
    assert "min(" not in Path("net.yaml").read_text()


def test_a_module_that_magnifies_rounding_is_verified_step_by_step():
    warnings = ntc.capture(adaptive(-1), torch.randn(8, 100, 8), axes="batch,steps")["warnings"]
    assert "magnifies float32's rounding" in warnings[0]
    assert "expected" not in np.load("net.npz")
    assert ntc.check("net.yaml", target="host")["bit_exact"]


def test_step_by_step_a_change_that_ntc_did_not_see_is_still_refused():
    module = adaptive(-1, hidden_change=0.05)
    assert "did not see" in refusal(module, torch.randn(8, 100, 8), axes="batch,steps")


def test_step_by_step_behind_a_centred_window():
    module = network(lambda self, x: self.cells(F.avg_pool1d(2 * x.mT, 3, 1, 1).mT), cells=adaptive(-1))
    result = ntc.capture(module, torch.randn(8, 100, 8), axes="batch,steps")
    assert result["latency"] == 1 and "magnifies float32's rounding" in result["warnings"][0]

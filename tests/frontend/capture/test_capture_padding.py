"""Modules that pad the end of a hidden signal, where more steps of input 0 would not give zeros."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import ntc
from capture_helpers import F, _seeded, network, nn, refusal, torch  # noqa: F401
from helpers import SIM, tool

WIDTH, STEPS = 6, 20


def lif(x):
    v, spikes = 0, []
    for current in x.unbind(2):
        v = 0.8 * v + current + 0.3
        spikes.append((v >= 1).float())
        v = v - spikes[-1]
    return torch.stack(spikes, 2)


def banded(x):
    lags = torch.arange(x.shape[2])[:, None] - torch.arange(x.shape[2])
    return x @ ((lags.abs() <= 2) / (3.0 + lags.clamp(-2, 2)))


def sloped(x):
    padded = F.pad(x, (1, 1))
    return padded[..., 2:] - 0.5 * padded[..., :-2]


def joined(x):
    return torch.cat([x[..., 1:], torch.zeros_like(x[..., :1])], 2)


# Each takes the module and [batch, channels, steps].
STAGES = {
    "padding": lambda self, x: self.same(x),
    "pad": lambda self, x: self.valid(F.pad(x, (1, 1))),
    "longer": lambda self, x: self.valid(F.pad(x, (2, 3))),
    "chomped": lambda self, x: self.valid(F.pad(x, (2, 2)))[..., :-2],
    "average": lambda self, x: F.avg_pool1d(x, 3, 1, 1),
    "unfolded": lambda self, x: F.pad(x, (1, 1)).unfold(2, 3, 1).mean(3),
    "matrix": lambda self, x: banded(x),
    "slices": lambda self, x: sloped(x),
    "cat": lambda self, x: joined(x),
    "delay": lambda self, x: F.pad(x, (2, 0))[..., :-2],
    "linear": lambda self, x: self.fc(x.mT).mT,
    "relu": lambda self, x: x.relu(),
    "lif": lambda self, x: lif(x),
}
WINDOWS = ["padding", "pad", "longer", "average", "unfolded", "matrix", "slices", "cat"]
CHAINS = [
    *(("lif", window) for window in WINDOWS),
    *(("linear", window, "lif") for window in WINDOWS),
    ("padding", "padding", "lif"),
    ("padding", "relu", "padding", "lif", "padding"),
    ("longer", "lif", "longer", "lif", "longer"),
    ("lif", "delay", "padding"),
    ("padding", "lif", "chomped"),
    ("slices", "lif"),
    ("lif", "pad", "lif", "pad"),
    ("pad", "lif", "relu", "delay", "cat"),
]


def built(chain, result=lambda y: y):
    def forward(self, x):
        for stage in chain:
            x = STAGES[stage](self, x)
        return result(x)

    parts = {"same": nn.Conv1d(WIDTH, WIDTH, 5, padding=4, dilation=2), "valid": nn.Conv1d(WIDTH, WIDTH, 3)}
    return network(forward, fc=nn.Linear(WIDTH, WIDTH), **parts)


def captured(module):
    return ntc.capture(module, torch.randn(3, WIDTH, 2 * STEPS), axes="batch,...,steps")


@pytest.mark.parametrize("chain", CHAINS, ids="-".join)
def test_the_last_steps_are_the_modules_at_any_length(chain):
    module, new, lengths = built(chain), torch.randn(4, WIDTH, 50).clamp(-3, 3), [50, 9, 31, 12]
    result = captured(module)
    assert result["latency"] and not result["warnings"]
    np.savez("new.npz", inputs=new.mT.numpy(), lengths=lengths)
    ours = ntc.run("net.yaml", data="new.npz", engine="float")["outputs"]
    for row, length in enumerate(lengths):
        theirs = module(new[row, None, :, :length])[0].detach().numpy().T
        np.testing.assert_allclose(ours[row, : length + result["latency"]][-len(theirs) :], theirs, atol=1e-4)


def test_the_classes_are_the_modules_in_every_engine():
    module, new = built(("lif", "padding", "lif", "padding"), lambda y: y.mean(2)), torch.randn(60, WIDTH, 9)
    module.same.bias.data *= 0
    module.same.weight.data -= module.same.weight.mean((1, 2), keepdim=True)
    captured(module)
    np.savez("new.npz", inputs=new.clamp_(-3, 3).mT.numpy(), lengths=(lengths := np.arange(60) % 5 + 5))
    theirs = [int(module(x[None, :, :length]).argmax()) for x, length in zip(new, lengths, strict=True)]
    assert len(set(theirs)) > 2
    for engine in ("float", "int", "c"):
        assert ntc.run("net.yaml", data="new.npz", engine=engine)["classes"].tolist() == theirs
    assert ntc.check("net.yaml", data="new.npz", target="host").ok
    assert ntc.hil("net.yaml", data="new.npz", port=SIM, samples=3).ok
    assert ntc.certify("net.yaml")["class_certified_share"] == 0


def test_firmware_ends_a_sample_with_one_call():
    Path("net.yaml").write_text(
        "{input: {kind: count, range: [0, 9], size: 1}, latency: 3, layers: [{name: c, type: cutoff, after: 1}]}"
    )
    ntc.compile("net.yaml", target="host", output="c")
    Path("main.c").write_text("""#include <stdio.h>
        #include "net.h"
        int main(void) {
            static net_state_t state;
            net_input_t input[1] = {7};
            net_output_t output[1];
            for (int step = 0; step < 10; step++) {
                if (step % 5 == 0) net_init(&state);
                if (step % 5 == 5 - NET_LATENCY_STEPS) net_end(&state);
                net_step(&state, input, output);
                printf("%d", (int)output[0]);
            }
        }""")
    subprocess.run([tool("gcc"), "-Ic/src", "main.c", *Path("c/src").glob("*.c"), "-o", "main"], check=True)
    assert subprocess.check_output(["./main"], text=True) == "77700" * 2


def test_a_causal_network_gets_no_cutoff():
    assert captured(built(("lif", "chomped", "lif", "chomped")))["latency"] == 0
    assert "cutoff" not in Path("net.yaml").read_text()


def test_a_total_whose_first_step_differs_is_refused_though_it_keeps_the_classes():
    module = built(("pad", "delay", "linear"), lambda y: y.sum(2))
    module.fc.bias.data = torch.arange(WIDTH) / 2
    assert "other scores for most samples" in refusal(module, torch.randn(3, WIDTH, STEPS), axes="batch,...,steps")


@pytest.mark.parametrize(
    ("pad", "message"),
    [
        (lambda x: F.pad(F.pad(x, (0, 1), "replicate"), (1, 0)), "with its earlier steps"),
        (lambda x: F.pad(F.pad(x, (0, 1), "reflect"), (1, 0)), "with its earlier steps"),
        (lambda x: F.pad(torch.cat([x, x[..., -1:]], 2), (1, 0)), "with its earlier steps"),
        (lambda x: F.pad(x, (1, 1), value=1.0), "with other values than 0"),
    ],
)
def test_other_padding_at_the_end_is_refused(pad, message):
    module = network(lambda self, x: self.window(pad(lif(x))).mean(2), window=nn.Conv1d(WIDTH, WIDTH, 3))
    assert message in refusal(module, torch.randn(3, WIDTH, STEPS), axes="batch,...,steps")


def by_index(x):
    shifted = torch.zeros_like(x)
    shifted[..., :-1] = x[..., 1:]
    return shifted


def by_if(x):
    steps = x.shape[2]
    return torch.stack([x[..., t] + (x[..., t + 1] if t + 1 < steps else 0) for t in range(steps)], 2)


@pytest.mark.parametrize("shift", [by_index, by_if])
@pytest.mark.parametrize("result", [lambda y: y, lambda y: y.amax(2), lambda y: y[..., -1], lambda y: sum(y.unbind(2))])
def test_zeros_that_are_no_padding_are_refused_though_the_sample_ends_in_silence(shift, result):
    sample = torch.randn(3, WIDTH, STEPS)
    sample[..., -5:] = -9
    hidden = network(lambda self, x: result(lif(shift(lif(x)))))
    assert "constants past the sample's end" in refusal(hidden, sample, axes="batch,...,steps")
    assert captured(network(lambda self, x: result(lif(shift(x)))))["latency"] == 1


def test_a_window_that_grows_past_the_end_is_refused():
    module = network(lambda self, x: lif(STAGES["longer"](self, x).cumsum(2)).amax(2), valid=nn.Conv1d(WIDTH, WIDTH, 3))
    assert "more steps after the sample's end" in refusal(module, torch.randn(3, WIDTH, STEPS), axes="batch,...,steps")

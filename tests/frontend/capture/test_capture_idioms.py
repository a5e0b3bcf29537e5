"""Whole networks in the styles of published code, over [batch, steps, n]. Each is compared on new, longer inputs."""

import math
from pathlib import Path

import numpy as np
import pytest

import ntc
from capture_helpers import F, _seeded, network, nn, refusal, torch  # noqa: F401

INPUTS, HIDDEN, CLASSES = 6, 8, 4


def built(forward):
    parts = {"fc": nn.Linear(INPUTS, HIDDEN), "back": nn.Linear(HIDDEN, HIDDEN), "head": nn.Linear(HIDDEN, CLASSES)}
    parts["fc"].weight.data *= 4
    parts["head"].weight.data = 4 * (parts["head"].weight - parts["head"].weight.mean(1, keepdim=True))
    extra = {"window": nn.Conv1d(INPUTS, INPUTS, 5, padding="same"), "lstm": nn.LSTM(HIDDEN, HIDDEN, batch_first=True)}
    return network(forward, **parts, **extra, gru=nn.GRU(INPUTS, HIDDEN, batch_first=True), prelu=nn.PReLU())


def lif(x):
    v, spikes = 0, []
    for current in x.unbind(1):
        v = 0.8 * v + current
        spikes.append((v >= 1).float())
        v = v - spikes[-1]
    return torch.stack(spikes, 1)


def record_opens_with_the_first_state(self, x):
    current = v = x.new_zeros(len(x), CLASSES)
    record = [v]
    for drive in torch.einsum("abc,dc->abd", lif(self.fc(x)), self.head.weight).unbind(1):
        current, v = 0.7 * current + drive, 0.9 * v + current
        record.append(v)
    return torch.max(torch.stack(record, 1), 1)[0]


def running_maximum(self, x):
    peak = torch.full((len(x), CLASSES), -math.inf)
    for y in self.head(lif(self.fc(x))).unbind(1):
        peak = torch.max(peak, y - 5)
    return peak


def history_in_one_tensor(self, x):
    v, z = (torch.zeros(len(x), x.shape[1] + 1, HIDDEN) for _ in range(2))
    for t in range(x.shape[1]):
        v[:, t + 1] = 0.9 * v[:, t] * (1 - z[:, t]) + self.fc(x[:, t]) + self.back(z[:, t])
        z[:, t + 1] = v[:, t + 1] > 1
    return z[:, 1:]


def ring_buffer(self, x):
    ring, v, total = torch.zeros(len(x), 4, HIDDEN), 0, 0
    for t, frame in enumerate(x.unbind(1)):
        v = 0.8 * v + self.fc(frame) + self.back(ring[:, t % 4].clone())
        ring[:, t % 4] = z = (v > 1).float()
        v, total = v * (1 - z), total + self.head(z)
    return total


def state_times_a_matrix(self, x):
    state, spikes = torch.zeros(len(x), HIDDEN, 2), []
    for frame in x.unbind(1):
        state = state @ torch.tensor([[0.8, 0.3], [-0.3, 0.8]]) + self.fc(frame)[..., None] * torch.tensor([1.0, 0])
        spikes.append((state[..., 0] > 1).float())
    return torch.stack(spikes, 1)


def winner_takes_all(self, x):
    v, spikes = 0, []
    for frame in x.unbind(1):
        v = 0.8 * v + self.fc(frame)
        spikes.append(((v > 1) & (v == v.max(1, keepdim=True).values)).float())
        v = v * (1 - spikes[-1])
    return torch.stack(spikes, 1)


def fixed_point(self, x):
    v, spikes = torch.zeros(len(x), HIDDEN, dtype=torch.int64), []
    for frame in x.unbind(1):
        leaked = 3973 * v
        sign = 2 * (leaked > 0) - 1
        v = sign * ((sign * leaked) >> 12) + (4096 * self.fc(frame)).long()
        spikes.append((v / 4096 >= 1.25).float())
        v = v * (spikes[-1] < 0.5)
    return torch.stack(spikes, 1)


def centred(self, x):
    return lif(self.fc(self.window(x.transpose(1, 2)).transpose(1, 2)))


def with_a_loss(self, x):
    z = lif(self.fc(x))
    return self.head(z).mean(1), (z.mean() - 0.1) ** 2


def last_membrane(x):
    v = 0
    for current in x.unbind(1):
        v = 0.9 * v + current
    return v


def neurons_in_the_batch(self, x):
    currents = self.fc(x).mT
    filtered = F.conv1d(F.pad(currents.reshape(-1, 1, x.shape[1]), (2, 0)), torch.tensor([[[0.25, 0.5, 1]]]))
    return lif(filtered.view(currents.shape).mT)


def a_matrix_for_each_branch(self, x):
    return lif(torch.einsum("btki,koi->btko", x.unflatten(2, (2, -1)), self.fc.weight.view(2, HIDDEN, -1)).flatten(2))


def in_inference_mode(self, x):
    with torch.inference_mode():
        return lif(self.fc(F.dropout(x, training=False)))


IDIOMS = {
    **{f.__name__: f for f in (neurons_in_the_batch, a_matrix_for_each_branch, in_inference_mode)},
    "filter_for_each_group": lambda self, x: lif(
        F.conv1d(self.fc(x).view(-1, 1, 4), self.head.weight[:2, None, :3], self.head.bias[:2]).view(*x.shape[:2], -1)
    ),
    "times_a_vector": lambda self, x: lif(self.fc(x) - (x @ self.fc.weight[0])[..., None] / 2),
    **{f.__name__: f for f in (record_opens_with_the_first_state, running_maximum, history_in_one_tensor, ring_buffer)},
    **{f.__name__: f for f in (state_times_a_matrix, winner_takes_all, fixed_point, centred, with_a_loss)},
    "lstm": lambda self, x: self.head(self.lstm(lif(self.fc(x)))[0][:, -1]),
    "gru": lambda self, x: lif(3 * self.gru(x)[0]),
    "activations": lambda self, x: lif(self.prelu(y := self.fc(x)) + F.elu(y) * F.hardsigmoid(y)),
    "difference": lambda self, x: lif(self.fc(x.diff(dim=1, prepend=x[:, :1]))),
    "unfolded": lambda self, x: lif(self.fc(F.pad(x, (0, 0, 3, 0)).unfold(1, 4, 1).sum(-1))),
    "layers_after_a_sum": lambda self, x: self.head(self.back(lif(self.fc(x)).sum(1)).relu()),
    "late_layers_after_a_sum": lambda self, x: self.head(F.pad(lif(self.fc(x)), (0, 0, 4, -4)).sum(1).clamp(2, 9)),
    "centred_layers_after_a_sum": lambda self, x: self.head(centred(self, x).sum(1).clamp(2, 9)),
    "layers_after_the_loop": lambda self, x: self.head(self.back(last_membrane(lif(self.fc(x)))).relu()).sigmoid(),
    "layers_after_a_running_sum": lambda self, x: self.head(sum(centred(self, x).unbind(1)).clamp(2, 9)),
    "padded_difference": lambda self, x: self.head(lif(self.fc(F.pad(x.diff(dim=1), (0, 0, 1, 0))))).amax(1),
    "log_of_softmaxes": lambda self, x: (self.head(lif(self.fc(x))).softmax(2).mean(1) + 1e-8).log(),
    "pooled_peak": lambda self, x: F.adaptive_max_pool1d(self.head(lif(self.fc(x))).transpose(1, 2), 1).flatten(1),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom(idiom):
    module, new = built(IDIOMS[idiom]), torch.randn(40, 25, INPUTS) + torch.randn(40, 1, INPUTS) / 2
    assert not ntc.capture(module, 1.5 * torch.randn(4, 14, INPUTS), axes="batch,steps")["warnings"]
    np.savez("new.npz", inputs=new.clamp_(-3, 3).numpy())
    ours, theirs = ntc.run("net.yaml", data="new.npz"), module(new)
    theirs = (theirs[0] if isinstance(theirs, tuple) else theirs).detach().numpy()
    classes = (theirs.sum(1) if theirs.ndim == 3 else theirs).argmax(1)
    assert ours.ok and len(set(classes)) > 1
    assert (ours["classes"] == classes).mean() >= 0.97
    if theirs.ndim == 3:
        assert (ours["outputs"][:, -25:] == theirs).mean() > 0.995


def one_score(self, z):
    return self.head(z)[..., :1] - self.head.bias[:1]


@pytest.mark.parametrize("summed", [last_membrane, lambda z: z.mean(1), lambda z: z.sum(1).clamp(2, 9) - 3])
def test_a_single_probability_is_class_1_above_a_half(summed):
    module = built(lambda self, x: one_score(self, summed(lif(self.fc(x)))).sigmoid())
    new = (torch.randn(40, 25, INPUTS) + torch.randn(40, 1, INPUTS)).clamp(-3, 3)
    assert not ntc.capture(module, new[:8, :14], axes="batch,steps")["warnings"]
    np.savez("new.npz", inputs=new.numpy())
    theirs = (module(new) > 0.5).flatten().tolist()
    assert len(set(theirs)) == 2 and ntc.run("net.yaml", data="new.npz")["classes"].tolist() == theirs


def test_a_single_output_that_cannot_give_class_0_is_warned_of():
    module = built(lambda self, x: one_score(self, lif(self.fc(x))).sigmoid().mean(1))
    (warning,) = ntc.capture(module, torch.randn(4, 14, INPUTS), axes="batch,steps")["warnings"]
    assert "never negative" in warning


def test_a_single_score_is_compared_too():
    module = built(lambda self, x: sum((one_score(self, lif(self.fc(x))[:, :-1]) - 2).unbind(1)))
    assert "other scores" in refusal(module, 2 * torch.randn(8, 14, INPUTS), axes="batch,steps")


def test_a_centred_window_is_a_latency_that_the_data_and_the_header_follow():
    module, new = built(centred), torch.randn(3, 20, INPUTS)
    assert ntc.capture(module, torch.randn(4, 14, INPUTS), axes="batch,steps")["latency"] == 2
    ntc.compile("net.yaml", output="c")
    assert "#define NET_LATENCY_STEPS 2" in next(Path("c").rglob("net.h")).read_text()

    labels = np.zeros((3, 20), int)
    for row, length in enumerate(lengths := [20, 9, 15]):
        labels[row, :length] = module(new[row, None, :length])[0].argmax(1)
    np.savez("new.npz", inputs=new.numpy(), labels=labels, lengths=lengths)
    assert labels.any() and ntc.run("net.yaml", data="new.npz", engine="float")["accuracy"] == 1

    np.savez("new.npz", inputs=new.numpy(), expected=module(new).numpy())
    with pytest.raises(ntc.NtcError, match="cannot be held against a recording"):
        ntc.run("net.yaml", data="new.npz")


def test_a_refusal_names_the_fault_under_the_axes_that_get_furthest():
    module = network(lambda self, x: F.avg_pool3d(self.fc(x), (2, 2, 1)).cumsum(4), fc=nn.Conv3d(2, 3, (3, 3, 1)))
    assert "`avg_pool3d`" in refusal(module, torch.randn(3, 2, 4, 4, 10))


def test_slips_in_the_call_are_named():
    module, sample = built(lambda self, x: lif(self.fc(x[:, :, :]))), torch.randn(4, INPUTS, 14)
    assert "load_state_dict" in refusal(module.state_dict(), sample)
    assert "name `labels=`" in refusal(module, sample, output=torch.zeros(4))
    assert "cannot be multiplied" in refusal(module, sample)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x: self.head(lif(self.fc(x)) + lif(self.fc(x.flip(1))).flip(1)).mean(1), "is not causal"),
        (lambda self, x: lif(self.fc(x - x.mean(1, keepdim=True)))[:, -1], "is not causal"),
        (lambda self, x: lif(self.fc(x.mT.matmul(torch.arange(196.0).view(14, 14)).mT)), "is not causal"),
        (lambda self, x: lif(self.fc(x.mT.matmul(torch.arange(196.0).view(14, 14).triu()).mT)), "for each step"),
        (lambda self, x: lif(self.fc(x.roll(-1, 1))).amax(1), "first ones again"),
        (lambda self, x: lif(self.fc(x)).roll(-1, 1).sum(1), "first ones again"),
        (lambda self, x: lif((self.fc(x) * 1j).imag), "`mul` in Net.forward computes with complex numbers"),
    ],
)
def test_a_refusal_names_its_cause(forward, message):
    assert message in refusal(built(forward), torch.randn(4, 14, INPUTS), axes="batch,steps")

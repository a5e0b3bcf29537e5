"""What `ntc.capture` makes of the code around the cells, of the sample's axes, and of files."""

import functools
import subprocess
import sys
from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from capture_helpers import (
    BATCH,
    HIDDEN,
    INPUTS,
    OUTPUTS,
    STEPS,
    F,
    _seeded,  # noqa: F401
    assert_captures,
    assert_reproduces,
    linear,
    lively,
    network,
    nn,
    refusal,
    snn,
    spikes,
    stepping,
    torch,
)


def leaky(**options):
    return snn.Leaky(0.8, init_hidden=True, **options)


def looped(step, finish=lambda record: torch.stack(record), **parts):
    """A module that calls `step(self, x)` in a loop. It has two cells, and the weights to chain them."""

    def forward(self, inputs):
        self.a.reset_mem()
        self.b.reset_mem()
        self.last = torch.zeros(BATCH, HIDDEN)
        return finish([step(self, x) for x in inputs])

    defaults = {"fc1": linear(INPUTS, HIDDEN), "fc2": linear(HIDDEN, HIDDEN), "a": leaky(), "b": leaky()}
    return network(forward, **(defaults | parts))


def between(operation, **parts):
    return looped(lambda self, x: self.b(operation(self, self.a(self.fc1(x)))), **parts)


def chain(self, x):
    return self.b(self.fc2(self.a(self.fc1(x))))


def sequential():
    return nn.Sequential(linear(INPUTS, HIDDEN), leaky(), linear(HIDDEN, OUTPUTS), leaky())


def trained_norm(kind, size, **options):
    norm = kind(size, **options)
    for tensor in (norm.running_mean, norm.running_var, *norm.parameters()):
        nn.init.uniform_(tensor, 0.3, 1.2)
    return norm


def written_through_a_view(self, z):
    current = torch.zeros(BATCH, HIDDEN)
    current[:, :4].copy_(self.fc2(z)[:, 5:])
    current[:, 3:] += z[:, :6]
    return current.mul_(1.5)


OPERATIONS = {
    "skip": lambda self, z: self.fc2(z) + z,
    "twice": lambda self, z: z + z,
    "constants": lambda self, z: (1 - self.fc2(z)) / 2 - 0.1 + torch.linspace(0, 1, HIDDEN) * -z,
    "matmul": lambda self, z: z @ self.fc2.weight,
    "weights first": lambda self, z: (self.fc2.weight @ z.T).T,
    "einsum": lambda self, z: torch.einsum("bi,oi->bo", z, self.fc2.weight),
    "computed weights": lambda self, z: F.linear(z, (self.fc2.weight * 37).round() / 37, self.fc2.bias),
    "cat and slices": lambda self, z: self.fc2(torch.cat([z[:, 6:], torch.ones(BATCH, 2), z[:, :4].flip(1)], 1)),
    "index": lambda self, z: 0.7 * z[:, [2, 2, 0, 7]],
    "mean of groups": lambda self, z: self.fc2(z).view(BATCH, 3, 3).mean(2),
    "voting": lambda self, z: F.avg_pool1d(self.fc2(z).unsqueeze(1), 3).squeeze(1),
    "views": written_through_a_view,
    "copies": lambda self, z: self.fc2(z.detach().clone().double().float().data),
    "relu of spikes": lambda self, z: self.fc2(F.relu(z)),
    "unused": lambda self, z: (z.softmax(1), self.fc2(z))[1],
    "membrane": lambda self, z: self.fc2(self.a.mem) * 0.3 + z,
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_between_cells(name):
    assert_captures(between(OPERATIONS[name]))


def test_batch_norm_is_folded_and_dropout_dropped():
    net = sequential()
    net.insert(1, trained_norm(nn.BatchNorm1d, HIDDEN))
    net.insert(3, nn.Dropout(0.5))
    net.insert(0, trained_norm(nn.BatchNorm1d, INPUTS, affine=False))
    net[0].running_mean /= 4
    assert_captures(net, stepping(net), axes="steps,batch")
    assert sorted(type(node).__name__ for node in nir.read("net.nir").nodes.values()) == [
        *("Affine", "Affine", "Input", "LIF", "LIF", "Output")
    ]


IMAGE_LAYERS = {
    "strided": lambda: [lively(nn.Conv2d(2, 4, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2))],
    "same": lambda: [lively(nn.Conv2d(2, 2, 3, padding="same")), trained_norm(nn.BatchNorm2d, 2)],
    "norm before padding": lambda: [trained_norm(nn.BatchNorm2d, 2), lively(nn.Conv2d(2, 2, 3, padding=1))],
    "padding layer": lambda: [nn.ZeroPad2d((1, 0, 2, 1)), lively(nn.Conv2d(2, 2, 3))],
    "two convolutions": lambda: [lively(nn.Conv2d(2, 3, 3)), lively(nn.Conv2d(3, 2, 2))],
    "sequence": lambda: [nn.Flatten(2), lively(nn.Conv1d(2, 3, 5, stride=2, padding=1)), nn.MaxPool1d(2)],
    "padded maximum": lambda: [nn.Conv2d(2, 2, 1), nn.MaxPool2d(3, 2, 1), lively(nn.Conv2d(2, 2, 1), 2)],
    "maximum of spikes": lambda: [nn.MaxPool2d(2), nn.Conv2d(2, 6, 2)],
    "average without padding": lambda: [lively(nn.Conv2d(2, 2, 1)), nn.AvgPool2d(3, 2, 1, count_include_pad=False)],
    "adaptive": lambda: [lively(nn.Conv2d(2, 4, 3, padding=1)), nn.AdaptiveAvgPool2d((2, 3))],
    "global": lambda: [lively(nn.Conv2d(2, 6, 3)), nn.AdaptiveAvgPool2d(1), nn.Flatten()],
}


@pytest.mark.parametrize("name", IMAGE_LAYERS)
def test_layers_on_images(name):
    net = nn.Sequential(*IMAGE_LAYERS[name](), leaky())
    assert_captures(net, stepping(net), shape=(2, 8, 6), axes="steps,batch")


def own_feedback(self, x):
    self.last = self.a(self.fc1(x) + self.fc2(self.last))
    return self.last


def feedback_as_a_current(self, x):
    z = self.a(self.fc1(x) + self.last)
    self.last = -self.fc2(z)
    return z


def feedback_from_above(self, x):
    self.last = self.b(self.fc2(self.a(self.fc1(x) - self.last)) + self.fc1(x))
    return self.last


def pipelined(self, x):
    out = self.b(self.fc2(self.last))
    self.last = self.a(self.fc1(x))
    return out


def two_late_edges(self, x):
    earlier = self.last
    self.last = self.a(self.fc1(x) - (self.b.mem * 0.2 if self.b.mem.numel() else 0))
    return self.b(self.fc2(earlier))


@pytest.mark.parametrize("step", [own_feedback, feedback_as_a_current, feedback_from_above, pipelined, two_late_edges])
def test_values_of_the_step_before(step):
    assert_captures(looped(step))


def test_a_loop_that_the_input_enters_midway():
    def step(self, x):
        self.last = self.b(self.a(self.fc2(self.last)) + self.fc1(x))
        return self.last

    assert_captures(looped(step))


def accumulated(record):
    total = 0
    for z in record:
        total += z
    return total / len(record)


def preallocated(record):
    out = torch.empty(BATCH, HIDDEN, STEPS)
    for step, z in enumerate(record):
        out[..., step] = z
    return out


@pytest.mark.parametrize(
    "finish",
    [
        *(accumulated, preallocated, sum, list),
        lambda record: torch.stack(record, 1).sum(1),
        lambda record: {"spikes": torch.cat(record), "steps": STEPS},
    ],
)
def test_the_ways_to_return_spikes(finish):
    net = looped(chain, finish)
    assert_captures(net, looped(chain, fc1=net.fc1, fc2=net.fc2))


@pytest.mark.parametrize("finish", [lambda record: torch.stack(record), accumulated])
def test_a_linear_readout(finish):
    def step(self, x):
        return self.fc2(self.a(self.fc1(x)))

    net = looped(step, finish)
    assert_captures(net, looped(step, fc1=net.fc1, fc2=net.fc2), exact=False)


def test_a_choice_of_outputs_is_asked_for():
    def step(self, x):
        hidden = self.a(self.fc1(x))
        return torch.stack([hidden, self.b(self.fc2(hidden))])

    net = looped(step, lambda record: tuple(torch.stack(record, 1)))
    assert "select=0 (a's spikes), or select=1 (b's spikes)" in refusal(net)
    assert "did you mean 'b.spikes'" in refusal(net, select="b.spike")
    assert_captures(net, lambda x: net(x)[1], select=1)
    assert_captures(net, select="a")


@pytest.mark.parametrize(
    ("finish", "named"),
    [
        (lambda record: torch.stack(record).mean(0).T, "rearranged or changed"),
        (lambda record: torch.ones(3), "returns no tensor that torch computed from the sample. To compile the"),
    ],
)
def test_a_result_that_ntc_cannot_give_is_named(finish, named):
    assert named in refusal(looped(chain, finish), axes="steps,batch")


@pytest.mark.parametrize(
    "finish",
    [
        lambda record: torch.stack(record).max(0).values,
        lambda record: torch.stack(record).sum(0).log_softmax(1),
        lambda record: torch.stack(record).sum(0).view(-1, 3, 3).mT,
        lambda record: -torch.stack(record).sum(0),
        lambda record: functools.reduce(lambda total, z: 0.9 * total + z, record),
        lambda record: record[-1],
    ],
)
def test_a_result_that_is_no_plain_total_gives_the_modules_class(finish):
    module, other = looped(chain, finish), spikes(STEPS + 5, 30, INPUTS)
    assert not [doubt for doubt in ntc.capture(module, spikes(STEPS, BATCH, INPUTS))["warnings"] if "is 0" not in doubt]
    np.savez("other.npz", inputs=other.transpose(0, 1).numpy())
    classes = ntc.run("net.yaml", data="other.npz", engine="float")["classes"]
    np.testing.assert_array_equal(classes, module(other).flatten(1).argmax(1))


def running_value(self, z):
    self.last = 0.9 * self.last + z
    return self.last


@pytest.mark.parametrize(
    ("operation", "named"),
    [
        (lambda self, z: F.layer_norm(z, (HIDDEN,)), "layer_norm"),
        (lambda self, z: F.batch_norm(z, None, None, training=True), "statistics of the batch"),
        (lambda self, z: F.dropout(z, training=True), "noise"),
        (lambda self, z: z + z.roll(1, 0), "mixes values of different samples"),
        (lambda self, z: z * self.last.add_(1)[0, 0], "`mul` in Net.forward has other operands"),
        (lambda self, z: F.max_pool1d(z[:, None], 2, ceil_mode=True), "ceil_mode"),
    ],
)
def test_an_operation_that_ntc_lacks_is_named(operation, named):
    assert named in refusal(between(operation), axes="steps,batch")


@pytest.mark.parametrize(
    "operation",
    [
        lambda self, z: self.relu(self.fc2(z)),
        lambda self, z: self.fc2(z).clamp_(-100, 100),
        lambda self, z: self.fc2(z).int().float(),
        lambda self, z: z * self.fc2(z),
        running_value,
    ],
)
def test_an_operation_between_cells_that_is_not_linear(operation):
    assert_captures(between(operation, relu=nn.ReLU()))


def test_state_that_is_changed_between_calls():
    def step(self, x):
        self.a.mem = self.a.mem.clamp(min=-0.1)
        return chain(self, x)

    assert_captures(looped(step))


def test_a_parameter_that_changes_while_the_module_runs_is_named():
    def step(self, x):
        self.a.threshold += 0.1
        return chain(self, x)

    net = looped(step)
    assert "in 'a' (Leaky) has other operands, weights or constants" in refusal(net)
    assert net.a.threshold == 1


NOISE = np.random.default_rng(0)


def prepared(prepare):
    return network(lambda self, x: stepping(self.layers)([prepare(x)] * STEPS), layers=sequential())


@pytest.mark.parametrize(
    ("prepare", "named"),
    [
        (lambda x: F.dropout(x, 0.5), "`bernoulli` in Net.forward draws random numbers"),
        (lambda x: x + torch.randn(INPUTS), "`randn` in Net.forward draws random numbers"),
        (lambda x: x + NOISE.random(), "random numbers outside torch"),
        (lambda x: x / x.numpy().max(), "Net.forward reads a number from the data"),
        (lambda x: x / np.asarray(x).max(), "Net.forward reads a number from the data"),
        (lambda x: x / x.max().item(), "Net.forward reads a number from the data"),
        (lambda x: x if max(x[0].tolist()) > 0.6 else 4 * x, "Net.forward reads a number from the data"),
    ],
)
def test_what_would_be_frozen_is_refused_even_on_one_sample(prepare, named):
    assert named in refusal(prepared(prepare), torch.linspace(0.1, 0.9, INPUTS)[None])


def test_a_silent_layer_is_warned_of():
    (silent,) = ntc.capture(looped(chain, b=leaky(threshold=100.0)), spikes(STEPS, BATCH, INPUTS))["warnings"]
    assert "'b' is 0 throughout" in silent


def logged(self, z):
    if z.max() > 1 or z.detach().numpy().min() < 0:
        raise RuntimeError("these are no spikes")
    self.log.append(f"{100 * z.mean().item():.1f}% of {np.mean(z.detach().numpy(), axis=0).shape}, {z}")
    if z.sum() > 3:
        self.log.append(round(z.sum().item() / 2, 1))
    return self.fc2(z)


def test_values_of_the_data_may_be_logged_and_checked():
    assert not assert_captures(between(logged, log=[]))["warnings"]


def halved_while_large(z):
    while z.max() > 1:
        z = z / 2
    return z


@pytest.mark.parametrize(
    "branching",
    [
        lambda z: z if z.sum() >= 0 else -z,
        lambda z: 2 * z if 0.91 < z.mean() < 0.92 else z,
        lambda z: 2 * z if abs(z.mean().item() - 0.91) < 0.001 else z,
        lambda z: 2 * z if all([bool(z.sum() > 99), not z.numpy().size or z.numpy().std() > 9]) else z,
        lambda z: 2 * z if float(z.sum()) == 99 else z,
        lambda z: 2 * z if len(z[z > 0]) == 99 else z,
        lambda z: 2 * z if len(z.nonzero()) == 99 else z,
        lambda z: 2 * z if torch.equal(z, 1 + z) else z,
        halved_while_large,
    ],
)
def test_a_branch_that_no_sample_takes_is_refused(branching, monkeypatch):
    monkeypatch.setattr("ntc.frontend.capture.exports.TURNS_MAX", 50)
    message = refusal(between(lambda self, z: branching(z)), axes="steps,batch")
    assert message.startswith("Net.forward reads a number from the data")


@pytest.mark.parametrize("size", [BATCH, STEPS, 1])
@pytest.mark.parametrize(("axes", "time"), [("steps,batch", 0), ("batch,steps", 1), ("batch,...,steps", 2)])
def test_a_loop_shows_which_axis_is_time(axes, time, size):
    net = network(lambda self, x: stepping(self.layers)(x.unbind(time)), layers=sequential())
    sample = spikes(STEPS, size, INPUTS)
    assert ntc.capture(net, sample.movedim(0, time))["axes"] == axes
    with np.load("net.npz") as data:
        np.testing.assert_array_equal(data["inputs"], sample.transpose(0, 1))
        np.testing.assert_array_equal(data["expected"], net(sample.movedim(0, time)).detach().transpose(0, 1))


def test_a_sample_without_a_batch_axis():
    net, sample = looped(chain), spikes(STEPS, INPUTS)
    assert ntc.capture(net, sample.numpy().astype(bool))["axes"] == "steps"
    assert_reproduces(sample[None], net(sample)[None])


def test_the_axes_of_a_single_step_module_are_asked_for():
    message = refusal(sequential())
    assert "axes='steps,batch'   # 4 samples of 12 steps" in message
    assert "axes='batch,steps'   # 12 samples of 4 steps" in message
    assert "axes='batch', steps=N" in refusal(sequential(), spikes(BATCH, INPUTS))


@pytest.mark.parametrize(
    ("shape", "options", "axes"),
    [
        ((BATCH, STEPS, INPUTS), {"steps": STEPS}, "batch,steps"),
        ((STEPS, BATCH, INPUTS), {"labels": [0, 1, 2, 3]}, "steps,batch"),
        ((BATCH, STEPS, INPUTS), {"axes": "[samples, steps, ...]"}, "batch,steps"),
        ((BATCH, INPUTS), {"steps": STEPS}, "batch"),
    ],
)
def test_the_options_settle_the_axes(shape, options, axes):
    assert ntc.capture(sequential(), spikes(*shape), **options)["axes"] == axes
    with np.load("net.npz") as data:
        assert data["inputs"].shape == (BATCH, STEPS, INPUTS)


def test_further_arguments_reach_the_module():
    net = network(lambda self, x, num_steps: stepping(self.layers)([x] * num_steps), layers=sequential())
    assert "num_steps" in refusal(net, spikes(BATCH, INPUTS))
    assert "4 samples of 9 steps" in str(ntc.capture(net, spikes(BATCH, INPUTS), arguments={"num_steps": 9}))


def test_state_that_a_module_requires_starts_as_none():
    def forward(self, x, mem):
        return self.lif(self.fc(x), mem)

    net = network(forward, fc=linear(INPUTS, OUTPUTS), lif=snn.Leaky(0.9))
    assert_captures(net, stepping(lambda x: net(x, None)[0]), axes="steps,batch")


@pytest.mark.parametrize(
    ("sample", "options", "named"),
    [
        (lambda: spikes(STEPS, BATCH, INPUTS + 1), {}, "running the module fails with RuntimeError"),
        (lambda: spikes(STEPS, BATCH, INPUTS) / 0, {}, "the sample"),
        (lambda: spikes(STEPS, 0, INPUTS), {}, "give a batch"),
        (lambda: (spikes(STEPS, BATCH, INPUTS), [1, 2, 3, 4]), {}, "the sample is a tuple"),
        (lambda: spikes(2, BATCH, INPUTS), {}, "at least 3"),
        (lambda: None, {"axes": "step,batch"}, "steps,batch"),
        (lambda: None, {"axes": "batch,steps"}, "with axes='batch,steps'"),
        (lambda: None, {"steps": 5}, "runs 12 steps by itself"),
        (lambda: None, {"steps": 0}, "above 0"),
        (lambda: None, {"weights": 7}, "weights"),
        (lambda: None, {"labels": [1, 2]}, "labels"),
        (lambda: None, {"output": "net.nir"}, ".yaml"),
    ],
)
def test_bad_input_is_refused(sample, options, named):
    assert named in refusal(looped(chain), sample(), **options)


def test_only_a_spiking_module_with_finite_weights_is_taken():
    assert "torch.nn.Module" in refusal("model.nir")
    assert "holds no neuron" in refusal(nn.Linear(INPUTS, OUTPUTS), axes="steps,batch")
    net = looped(chain)
    net.fc2.weight.data[0, 0] = float("nan")
    assert "'fc2' (Linear)" in refusal(net)


def test_the_module_is_left_as_it_was():
    net = sequential().insert(1, nn.BatchNorm1d(HIDDEN))
    net[3].eval()
    net(spikes(BATCH + 1, INPUTS))
    sample, membrane, random = spikes(STEPS, BATCH, INPUTS), net[2].mem, torch.get_rng_state()
    before = [dict(vars(part)) for part in net.modules()]
    tensors = [tensor.clone() for tensor in (*net.parameters(), *net.buffers(), sample)]

    with torch.inference_mode():
        ntc.capture(net, sample, axes="steps,batch")
    for part, attributes in zip(net.modules(), before, strict=True):
        assert vars(part).keys() == attributes.keys()
        assert all(vars(part)[name] is value for name, value in attributes.items())
    assert all(map(torch.equal, tensors, (*net.parameters(), *net.buffers(), sample)))
    assert net[2].mem is membrane
    assert membrane.grad_fn is not None
    assert torch.equal(random, torch.get_rng_state())


@pytest.mark.parametrize("name", ["my.yaml", "my.nir", "my.npz"])
def test_only_its_own_files_are_replaced(name):
    net, sample, folder = looped(chain), spikes(STEPS, BATCH, INPUTS), Path("out")

    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    ntc.capture(net, sample, folder / "my.yaml")
    first = contents()
    ntc.capture(net, sample, folder / "my.yaml")
    assert contents() == first
    assert sorted(first) == ["my.nir", "my.npz", "my.yaml"]

    (folder / name).write_bytes(first[name] + b"\n")
    with pytest.raises(ntc.NtcError, match=f"{name}: this command did not write"):
        ntc.capture(net, 1 - sample, folder / "my.yaml")
    assert contents() == first | {name: first[name] + b"\n"}


def test_torch_is_imported_only_on_use():
    code = "import sys, ntc; ntc.capture, ntc.init, ntc.compile; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

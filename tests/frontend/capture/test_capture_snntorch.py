"""snnTorch's cells, across their resets, captured and compared with snnTorch on other inputs."""

from pathlib import Path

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
    as_array,
    assert_bit_exact,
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
from ntc.engines.numpy_models import FloatEngine
from ntc.frontend.load import load

CELLS = {
    "Leaky": lambda size, **options: snn.Leaky(beta=0.9, **options),
    "Synaptic": lambda size, **options: snn.Synaptic(alpha=0.5, beta=0.8, **options),
    "RLeaky": lambda size, **options: snn.RLeaky(beta=0.9, linear_features=size, **options),
    "RLeaky one-to-one": lambda size, **options: snn.RLeaky(beta=0.9, all_to_all=False, V=-0.4, **options),
    "RSynaptic": lambda size, **options: snn.RSynaptic(alpha=0.5, beta=0.8, linear_features=size, **options),
}
MECHANISMS = ("subtract", "zero", "none")


def two_layers(first, second, gain=1.0):
    """The state is passed by hand, and the results are the last layer's spikes and membrane."""

    def forward(self, inputs):
        def cleared(cell, size):
            state = cell.reset_mem()  # empty tensors, which RSynaptic cannot take without its reset delay
            return [torch.zeros(BATCH, size) for _ in (state if isinstance(state, tuple) else [state])]

        one, two, spk_rec, mem_rec = cleared(self.lif1, HIDDEN), cleared(self.lif2, OUTPUTS), [], []
        for x in inputs:
            hidden = self.lif1(self.fc1(x), *one)
            out = self.lif2(self.fc2(hidden[0]), *two)
            one, two = hidden[-len(one) :], out[-len(two) :]
            spk_rec.append(out[0])
            mem_rec.append(out[-1])
        return torch.stack(spk_rec), torch.stack(mem_rec)

    return network(
        forward, fc1=linear(INPUTS, HIDDEN, gain), lif1=first, fc2=linear(HIDDEN, OUTPUTS, gain), lif2=second
    )


def assert_spikes_and_membrane(net):
    ntc.capture(net, spikes(STEPS, BATCH, INPUTS))
    inputs, engine = spikes(STEPS, BATCH, INPUTS, rate=0.5), FloatEngine(load(Path("net.yaml")).graph)
    spk_rec, mem_rec = map(as_array, net(inputs))
    assert 0.01 < spk_rec.mean() < 0.99
    for _, step, outputs in engine.steps(as_array(inputs.transpose(0, 1))):
        np.testing.assert_array_equal(outputs, spk_rec[step])
        np.testing.assert_allclose(engine.state()["lif2"]["v"], mem_rec[step], atol=2e-5 * abs(mem_rec).max())


@pytest.mark.parametrize("reset_delay", [True, False])
@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("kind", CELLS)
def test_each_cell_reset_and_delay(kind, mechanism, reset_delay):
    cells = (CELLS[kind](size, reset_mechanism=mechanism, reset_delay=reset_delay) for size in (HIDDEN, OUTPUTS))
    assert_spikes_and_membrane(two_layers(*cells))


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("circuit", [{"beta": 0.6}, {"R": 5.0, "C": 4e-3, "time_step": 3e-3}])
def test_lapicque(circuit, mechanism):
    assert_spikes_and_membrane(two_layers(*(snn.Lapicque(**circuit, reset_mechanism=mechanism) for _ in "12"), gain=2))


def test_alpha_without_a_reset():
    net = two_layers(*(snn.Alpha(0.8, 0.6, reset_mechanism="none") for _ in "12"))
    assert_captures(net)
    assert_captures(net, lambda x: net(x)[1], exact=False, select="lif2.membrane")


@pytest.mark.parametrize(
    "build",
    [
        lambda: snn.LeakyParallel(INPUTS, OUTPUTS, beta=0.9, threshold=0.3),
        lambda: snn.LinearLeaky(0.8, INPUTS, OUTPUTS, threshold=0.5),
        lambda: nn.Sequential(linear(INPUTS, OUTPUTS), snn.StateLeaky(torch.linspace(0.5, 0.9, OUTPUTS), OUTPUTS)),
    ],
)
def test_cells_that_take_all_steps_at_once(build):
    assert_captures(build())


@pytest.mark.parametrize(
    ("build", "exact"),
    [
        (lambda: snn.Alpha(0.8, 0.6, init_hidden=True), True),
        (lambda: snn.Alpha(0.8, 0.6, init_hidden=True, reset_mechanism="subtract"), True),
        (lambda: snn.SLSTM(HIDDEN, HIDDEN, threshold=0.05, init_hidden=True), True),
        (lambda: snn.DeltaLeaky(delta_threshold=0.5, beta=0.9, init_hidden=True), True),
        (lambda: snn.Leaky(0.9, init_hidden=True, state_quant=torch.round), True),
        (lambda: snn.Leaky(0.9, init_hidden=True, spike_grad=torch.sigmoid), False),
    ],
)
def test_other_dynamics_are_captured_by_what_they_compute(build, exact):
    module = nn.Sequential(linear(INPUTS, HIDDEN), build())
    assert_captures(module, stepping(module), exact=exact, axes="steps,batch")


def test_a_subclass_that_ntc_cannot_compile_is_refused_by_name():
    cell = type("Mine", (snn.Leaky,), {"fire": lambda self, v: v.sin()})(0.9, init_hidden=True)
    assert "`sin` in '1' (Mine)" in refusal(nn.Sequential(linear(INPUTS, HIDDEN), cell))


def tutorial():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.lif1 = linear(16, HIDDEN, 0.5), snn.Leaky(beta=0.9)
            self.fc2, self.lif2 = linear(HIDDEN, OUTPUTS), snn.Leaky(beta=0.9)

        def forward(self, x):
            mem1 = self.lif1.init_leaky()
            mem2 = self.lif2.init_leaky()
            spk2_rec, mem2_rec = [], []
            for _ in range(STEPS):
                cur1 = self.fc1(x.view(BATCH, -1))
                spk1, mem1 = self.lif1(cur1, mem1)
                cur2 = self.fc2(spk1)
                spk2, mem2 = self.lif2(cur2, mem2)
                spk2_rec.append(spk2)
                mem2_rec.append(mem2)
            return torch.stack(spk2_rec, dim=0), torch.stack(mem2_rec, dim=0)

    return Net()


def repeated(images):
    return images[:, None].expand(-1, STEPS, *images.shape[1:])


def test_the_tutorial_class_goes_from_a_static_image_to_bit_exact_c():
    net, images, other = tutorial(), torch.rand(BATCH, 1, 4, 4), torch.rand(BATCH, 1, 4, 4)
    assert ntc.capture(net, images)["axes"] == "batch"
    with np.load("net.npz") as data:
        np.testing.assert_array_equal(data["inputs"], repeated(images))
        np.testing.assert_array_equal(data["expected"], net(images)[0].detach().transpose(0, 1))
    assert_reproduces(repeated(other), net(other)[0].transpose(0, 1))
    assert_bit_exact()


def test_the_convolutional_tutorial_class():
    def forward(self, x):
        mem1, mem2, mem3, spk_rec = self.lif1.init_leaky(), self.lif2.init_leaky(), self.lif3.init_leaky(), []
        for _ in range(STEPS):
            spk1, mem1 = self.lif1(F.max_pool2d(self.conv1(x), 2), mem1)
            spk2, mem2 = self.lif2(F.avg_pool2d(self.conv2(spk1), 2), mem2)
            spk3, mem3 = self.lif3(self.fc(spk2.view(len(x), -1)), mem3)
            spk_rec.append(spk3)
        return torch.stack(spk_rec)

    cells = {f"lif{index}": snn.Leaky(beta=0.9) for index in (1, 2, 3)}
    convolutions = {"conv1": lively(nn.Conv2d(1, 3, 3)), "conv2": lively(nn.Conv2d(3, 4, 3))}
    net, other = network(forward, **cells, **convolutions, fc=linear(16, OUTPUTS)), torch.rand(BATCH, 1, 14, 14)
    ntc.capture(net, torch.rand(BATCH, 1, 14, 14))
    assert_reproduces(repeated(other), net(other).transpose(0, 1))
    assert_bit_exact()


@pytest.mark.parametrize("kind", CELLS)
def test_a_sequential_with_hidden_state_is_stepped(kind):
    first, second = (CELLS[kind](size, init_hidden=True) for size in (HIDDEN, OUTPUTS))
    net = nn.Sequential(linear(INPUTS, HIDDEN), first, linear(HIDDEN, OUTPUTS), second)
    assert_captures(net, stepping(net), axes="steps,batch")


def test_learnt_parameters_of_each_neuron_are_clamped_as_the_cell_does():
    first = snn.Leaky(torch.linspace(-0.2, 1.3, HIDDEN), threshold=torch.rand(HIDDEN) + 0.5, learn_beta=True)
    second = snn.Synaptic(alpha=torch.linspace(0, 1.1, OUTPUTS), beta=1.0, threshold=2.0)
    assert_spikes_and_membrane(two_layers(first, second))


def test_the_membrane_of_a_recurrent_cell_as_the_output():
    net = two_layers(snn.Leaky(0.9), CELLS["RLeaky"](OUTPUTS))
    assert_captures(net, lambda x: net(x)[1], exact=False, select=1)


def test_graded_spikes_keep_their_height():
    net = two_layers(snn.Leaky(0.9, graded_spikes_factor=0.6), snn.Leaky(0.9, graded_spikes_factor=2.5))
    assert_captures(net, exact=False)


def test_one_cell_can_serve_two_layers():
    cell = snn.Leaky(0.8)
    assert_captures(two_layers(cell, cell))


def test_a_recurrent_convolution():
    cell = snn.RLeaky(0.8, conv2d_channels=2, kernel_size=3, init_hidden=True)
    net = nn.Sequential(lively(nn.Conv2d(1, 2, 3)), cell)
    assert_captures(net, stepping(net), shape=(1, 6, 5), axes="steps,batch")


def test_a_first_membrane_is_kept():
    def forward(self, inputs):
        mem, record = torch.linspace(-1, 0.9, OUTPUTS).repeat(BATCH, 1), []
        for x in inputs:
            spk, mem = self.lif(self.fc(x), mem)
            record.append(spk)
        return torch.stack(record)

    assert_captures(network(forward, fc=linear(INPUTS, OUTPUTS), lif=snn.Leaky(0.9)))


def test_the_spikes_of_a_layer_that_never_resets_come_with_a_hint(caplog):
    net = two_layers(snn.Leaky(0.9), snn.Leaky(0.9, reset_mechanism="none"))
    ntc.capture(net, spikes(STEPS, BATCH, INPUTS))
    assert "select='lif2.membrane'" in caplog.text
    assert_captures(net, lambda x: net(x)[1], exact=False, select="lif2.membrane")

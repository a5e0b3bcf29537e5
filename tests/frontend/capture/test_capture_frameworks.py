"""Norse, Sinabs, Rockpool and SpikingJelly, captured and compared with each framework on other inputs."""

from pathlib import Path

import pytest

import ntc
from capture_helpers import (
    BATCH,
    HIDDEN,
    INPUTS,
    OUTPUTS,
    STEPS,
    Lazy,
    _seeded,  # noqa: F401
    assert_bit_exact,
    assert_captures,
    assert_reproduces,
    layer,
    linear,
    lively,
    network,
    neuron,
    nn,
    norse,
    refusal,
    sinabs,
    spikes,
    stepping,
    torch,
)

activation, conversion = Lazy("sinabs.activation"), Lazy("sinabs.from_torch")
rockpool, combinators = Lazy("rockpool.nn.modules"), Lazy("rockpool.nn.combinators")
parameters, resets = Lazy("rockpool.parameters"), Lazy("norse.torch.functional.reset")
jelly = Lazy("spikingjelly.activation_based.functional")


def cases(**builders):
    return pytest.mark.parametrize("build", builders.values(), ids=builders)


def values(**numbers):
    return {name: torch.tensor(number) for name, number in numbers.items()}


def passing_state(module):
    def run(inputs):
        state, outputs = None, []
        for x in inputs:
            output, state = module(x, state)
            outputs.append(output)
        return torch.stack(outputs)

    return run


@cases(
    lif=lambda: norse.LIFCell(),
    offsets=lambda: norse.LIFCell(norse.LIFParameters(**values(v_leak=0.2, v_reset=-0.3, v_th=0.8)), dt=0.002),
    recurrent=lambda: norse.LIFRecurrentCell(HIDDEN, HIDDEN),
    box=lambda: norse.LIFBoxCell(norse.LIFBoxParameters(tau_mem_inv=torch.linspace(100, 500, HIDDEN))),
    subtract=lambda: norse.LIFBoxCell(norse.LIFBoxParameters(reset_method=resets.reset_subtract), dt=0.003),
    iaf=lambda: norse.IAFCell(norse.IAFParameters(**values(v_reset=-0.5, v_th=3.0))),
)
def test_norse_cells(build):
    net = norse.SequentialState(linear(INPUTS, HIDDEN, 3), build())
    assert_captures(net, passing_state(net), axes="steps,batch")


@cases(
    li=lambda: norse.LICell(norse.LIParameters(**values(v_leak=0.3))),
    box=lambda: norse.LIBoxCell(),
    linear=lambda: norse.LILinearCell(HIDDEN, OUTPUTS),
)
def test_norse_readouts(build):
    net = norse.SequentialState(linear(INPUTS, HIDDEN, 3), norse.LIFCell(), build())
    assert_captures(net, passing_state(net), exact=False, axes="steps,batch")


def test_norse_over_whole_sequences():
    net = norse.SequentialState(
        norse.Lift(lively(nn.Conv2d(2, 3, 3), 4)),
        norse.LIF(),
        norse.Lift(nn.Flatten()),
        norse.LIFRecurrent(3 * 3 * 2, HIDDEN),
        linear(HIDDEN, HIDDEN, 2),
        norse.IAF(),
        norse.LI(),
    )
    assert_captures(net, shape=(2, 5, 4), exact=False)


def test_norse_feedback_around_several_layers():
    net = norse.RecurrentSequential(linear(INPUTS, HIDDEN, 2), norse.IAFCell(), linear(HIDDEN, INPUTS), norse.IAFCell())
    assert_captures(net, passing_state(net), axes="steps,batch")


def test_norse_state_that_is_not_passed_on_is_named():
    def forward(self, inputs):
        return torch.stack([self.lif(x)[0] for x in inputs])

    assert "pass its state on" in refusal(network(forward, lif=norse.LIFCell()))


def test_another_norse_cell():
    net = norse.SequentialState(linear(INPUTS, HIDDEN, 3), norse.LSNNCell())
    assert_captures(net, passing_state(net), axes="steps,batch")


@cases(
    iaf=lambda: sinabs.IAF(),
    floor=lambda: sinabs.IAF(min_v_mem=-0.25),
    single=lambda: sinabs.IAF(spike_fn=activation.SingleSpike),
    capped=lambda: sinabs.IAF(spike_fn=activation.MaxSpike(1)),
    zero=lambda: sinabs.IAF(reset_fn=activation.MembraneReset()),
    shifted=lambda: sinabs.LIF(3.0, reset_fn=activation.MembraneReset(0.1), min_v_mem=-0.5),
    lif=lambda: sinabs.LIF(torch.linspace(1, 5, HIDDEN), spike_threshold=0.7),
    plain_input=lambda: sinabs.LIF(4.0, norm_input=False, train_alphas=True),
    synapse=lambda: sinabs.LIF(4.0, tau_syn=3.0),
    iaf_synapse=lambda: sinabs.IAF(tau_syn=2.0),
    recurrent=lambda: sinabs.IAFRecurrent(nn.Linear(HIDDEN, HIDDEN, bias=False)),
    recurrent_bias=lambda: sinabs.LIFRecurrent(3.0, nn.Linear(HIDDEN, HIDDEN), tau_syn=2.0),
)
def test_sinabs_layers(build):
    assert_captures(nn.Sequential(linear(INPUTS, HIDDEN, 2), build()), time_first=False)


def test_a_sinabs_recurrent_bias_sets_in_a_step_late_in_c_too():
    net = nn.Sequential(linear(INPUTS, HIDDEN), sinabs.IAFRecurrent(nn.Linear(HIDDEN, HIDDEN)), sinabs.ExpLeak(3.0))
    assert_captures(net, time_first=False, exact=False)
    assert_bit_exact()


@pytest.mark.parametrize(("known", "flat"), [({"batch_size": BATCH}, False), ({"num_timesteps": STEPS}, True)])
def test_a_converted_sinabs_cnn(known, flat):
    ann = nn.Sequential(
        *(lively(nn.Conv2d(2, 3, 3, padding=1, bias=False)), nn.ReLU(), sinabs.SumPool2d(2)),
        *(nn.Flatten(), linear(3 * 3 * 2, OUTPUTS, 0.2), nn.ReLU()),
    )
    net = conversion.from_model(ann, **known)
    sample, other = spikes(BATCH, STEPS, 2, 6, 4), spikes(BATCH, STEPS, 2, 6, 4)
    ntc.capture(net, sample.flatten(0, 1) if flat else sample)
    assert_reproduces(other, net(other.flatten(0, 1)).unflatten(0, (BATCH, STEPS)))


@pytest.mark.parametrize(
    ("build", "exact"),
    [
        (lambda: sinabs.ALIF(3.0, 5.0, norm_input=False), True),
        (lambda: sinabs.IAF(reset_fn=activation.MembraneSubtract(0.5), spike_fn=activation.SingleSpike), True),
        (lambda: sinabs.ExpLeak(3.0, min_v_mem=-0.1), False),
    ],
)
def test_other_sinabs_dynamics(build, exact):
    assert_captures(nn.Sequential(linear(INPUTS, HIDDEN), build()), time_first=False, exact=exact)


def rockpool_linear(inputs, outputs, gain=0.3):
    return rockpool.LinearTorch((inputs, outputs), linear(inputs, outputs, gain).weight.detach().T, has_bias=True)


@cases(
    default=lambda: rockpool.LIFTorch(HIDDEN),
    bias=lambda: rockpool.LIFTorch(HIDDEN, bias=torch.linspace(-0.2, 0.4, HIDDEN), tau_mem=parameters.Constant(0.004)),
    recurrent=lambda: rockpool.LIFTorch(HIDDEN, has_rec=True, w_rec=torch.randn(HIDDEN, HIDDEN) / 20, dt=0.002),
    single=lambda: rockpool.LIFTorch(HIDDEN, max_spikes_per_dt=1),
    decays=lambda: rockpool.LIFTorch(HIDDEN, leak_mode="decays", threshold=0.3),
    synapses=lambda: rockpool.LIFTorch((HIDDEN, HIDDEN // 3)),
    residual=lambda: combinators.Residual(rockpool.LIFTorch(HIDDEN), rockpool_linear(HIDDEN, HIDDEN)),
)
def test_rockpool_sequential(build):
    middle = build()
    last = (rockpool_linear(middle.size_out, OUTPUTS), rockpool.LIFTorch(OUTPUTS))
    assert_captures(combinators.Sequential(rockpool_linear(INPUTS, HIDDEN), middle, *last), time_first=False)


def test_rockpool_with_a_torch_layer_and_a_synapse_as_readout():
    first = (rockpool_linear(INPUTS, HIDDEN), rockpool.LIFTorch(HIDDEN, max_spikes_per_dt=31))
    net = combinators.Sequential(*first, nn.Linear(HIDDEN, OUTPUTS), rockpool.ExpSynTorch(OUTPUTS))
    assert_captures(net, time_first=False, exact=False)
    assert "max_spikes: 31" in Path("net.yaml").read_text()


def test_a_cap_on_spikes_that_the_sample_reaches_is_computed():
    assert_captures(rockpool.LIFTorch(INPUTS, max_spikes_per_dt=2, threshold=0.1), time_first=False)
    assert "type: cell" in Path("net.yaml").read_text()


@pytest.mark.parametrize("random_start", [None, "zero"])
def test_rockpool_noise_is_named(random_start):
    assert "`randn` in LIFTorch" in refusal(rockpool.LIFTorch(INPUTS, noise_std=0.1), random_start=random_start)


@pytest.mark.parametrize("mode", ["s", "m"])
@cases(
    integrate=lambda: neuron.IFNode(),
    soft=lambda: neuron.IFNode(v_reset=None, v_threshold=1.5),
    half=lambda: neuron.HalfThresholdIFNode(),
    lif=lambda: neuron.LIFNode(),
    offset=lambda: neuron.LIFNode(tau=3.0, v_reset=-0.4, decay_input=False),
    soft_lif=lambda: neuron.LIFNode(tau=3.0, v_reset=None),
    parametric=lambda: neuron.ParametricLIFNode(init_tau=2.5, v_reset=0.2),
    cuba=lambda: neuron.CUBALIFNode(),
    container=lambda: layer.LinearRecurrentContainer(neuron.LIFNode(v_threshold=0.4), HIDDEN, HIDDEN),
    delay=lambda: nn.Sequential(layer.Delay(3), neuron.IFNode()),
)
def test_spikingjelly_nodes(build, mode):
    net = nn.Sequential(lively(layer.Linear(INPUTS, HIDDEN), 2), build())
    jelly.set_step_mode(net, mode)
    if mode == "s":
        assert_captures(net, stepping(net), axes="steps,batch")
    else:
        assert_captures(net)


def test_a_spikingjelly_cnn_that_returns_its_rate():
    def forward(self, x):
        return self.layers(x.unsqueeze(0).repeat(STEPS, 1, 1, 1, 1)).mean(0)

    layers = nn.Sequential(
        *(lively(layer.Conv2d(1, 3, 3, padding=1, bias=False)), layer.BatchNorm2d(3), neuron.IFNode()),
        *(layer.MaxPool2d(2, 2), layer.Flatten(), layer.Dropout(0.5), lively(layer.Linear(27, 10)), neuron.LIFNode()),
    )
    net, other = network(forward, layers=layers), torch.rand(BATCH, 1, 6, 6)
    jelly.set_step_mode(net, "m")
    net(torch.rand(BATCH, 1, 6, 6))  # leaves running statistics, membranes and a dropout mask
    assert ntc.capture(net, torch.rand(BATCH, 1, 6, 6))["model"] == "net.nir"
    jelly.reset_net(net)
    inputs = other.expand(STEPS, *other.shape)
    assert_reproduces(inputs.transpose(0, 1), layers.eval()(inputs).transpose(0, 1))
    assert_bit_exact()


def test_a_spikingjelly_membrane_as_the_output():
    def forward(self, inputs):
        self.layers(inputs)
        return self.layers[-1].v_seq

    last = neuron.LIFNode(v_threshold=float("inf"), store_v_seq=True, step_mode="m")
    layers = nn.Sequential(linear(INPUTS, HIDDEN), neuron.IFNode(step_mode="m"), linear(HIDDEN, OUTPUTS), last)
    assert_captures(network(forward, layers=layers), exact=False)


def test_a_spikingjelly_membrane_that_is_changed_from_outside():
    def forward(self, x):
        spike = self.lif(self.fc(x))
        self.lif.v = self.lif.v.clamp(min=-0.1)
        return spike

    module = network(forward, fc=linear(INPUTS, HIDDEN), lif=neuron.IFNode())
    assert_captures(module, stepping(module), axes="steps,batch")


def test_another_spikingjelly_node():
    module = nn.Sequential(linear(INPUTS, HIDDEN, 2), neuron.QIFNode())
    assert_captures(module, stepping(module), axes="steps,batch")

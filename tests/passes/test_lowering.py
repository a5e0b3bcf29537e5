"""Ranges, scales and the refusals of quantisation."""

import numpy as np
import pytest

from helpers import host_engine, outputs_of
from networks import neurons, random_graph, single_layer
from ntc import NtcError
from ntc.engines.numpy_models import FloatEngine, IntEngine, RoundingEngine
from ntc.ir.graph import Graph
from ntc.ir.program import Flag
from ntc.ops.fixed import STATE_MAX, decay, loss_of
from ntc.ops.input import Input
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.verify.probes import stress_inputs


def worst_inputs(graph, steps):
    """For some neurons of the first layer: the input that drives each highest, and lowest, then the other."""
    source, weights = graph.layers[0], graph.layers[1].synapses[0].weights
    rows = (weights if weights.ndim == 2 else np.diag(weights))[:4]
    signs = np.concatenate([rows, -rows])[:, None] * np.where(np.arange(steps) < steps * 0.7, 1, -1)[:, None]
    return np.concatenate([np.where(signs > 0, source.high, source.low), stress_inputs(graph, steps)])


@pytest.mark.parametrize("seed", range(120))
def test_no_state_leaves_its_bounds_and_only_unproved_ones_saturate(seed):
    graph = random_graph(seed)
    program = lower(graph)
    engine = IntEngine(program)
    for _ in engine.steps(worst_inputs(graph, 120)):
        for layer in program.layers[1:]:
            state = engine.state()[layer.name]
            for name, bound in ((name, layer.bounds.values[name]) for name in layer.variables):
                assert ((bound.low <= state[name]) & (state[name] <= bound.high)).all(), (layer.name, name)
                assert bound.magnitude.max() <= STATE_MAX
            assert layer.format.low <= state["out"].min() <= state["out"].max() <= layer.format.high
            assert layer.checks or not state["flags"].any()


@pytest.mark.parametrize("seed", range(60))
def test_integers_follow_the_float_model_until_a_decision_is_too_close_to_call(seed):
    graph = random_graph(seed, weight_bits=32, tame=True)
    program = lower(graph)
    in_float, in_int, nudged = FloatEngine(graph), IntEngine(program), RoundingEngine(graph, 1e-3)
    inputs, compared = stress_inputs(graph, 48)[:2].reshape(8, 12, -1), 0
    clear = np.ones(len(inputs), bool)
    for _ in zip(in_float.steps(inputs), in_int.steps(inputs), nudged.steps(inputs), strict=True):
        clear &= ~in_int.flags().any(axis=1)
        for name in "abc":
            clear &= np.all([v == nudged.state()[name][k] for k, v in in_float.state()[name].items()], axis=(0, 2))
        compared += clear.sum()
        for layer in program.layers[1:]:
            got = in_int.state()[layer.name]["v"][clear] * 2.0**layer.exponent
            tolerance = 1e-4 + 200 * 2.0**layer.exponent
            assert np.allclose(got, in_float.state()[layer.name]["v"][clear], rtol=1e-4, atol=tolerance)
    assert compared


def test_the_bound_is_reached_within_the_analysis_overshoot():
    layer = neurons("a", {"input": [[0.3, 0.2, -0.7]]}, decay=0.9, bias=0.1)
    lowered = lower(single_layer(layer))["a"]
    bound, step = lowered.bounds.values["v"], 2.0**lowered.exponent
    assert 6 * 0.9999 <= bound.high[0] * step <= 6 * 1.13
    assert -6 * 1.13 <= bound.low[0] * step <= -6 * 0.9999
    assert bound.magnitude[0] > STATE_MAX / 4


def test_decay_rounds_to_nearest_and_is_exact_at_both_ends():
    values = np.array([-STATE_MAX, -7, -1, 0, 1, 5, 7, STATE_MAX])
    assert decay(values, loss_of(np.array(1.0))).tolist() == values.tolist()
    assert not decay(values, loss_of(np.array(0.0))).any()
    assert decay(values[1:-1], loss_of(np.array(0.25))).tolist() == [-2, 0, 0, 0, 1, 2]


@pytest.mark.parametrize("bits", [8, 16])
def test_each_neuron_has_its_own_scale(bits):
    weights = np.random.default_rng(0).normal(0, 1, (3, 40)) * [[1], [0.3], [0.1]]
    synapses = lower(single_layer(neurons("a", {"input": weights}, decay=0.5, weight_bits=bits)))[
        "a"
    ].parameters.synapses[0]
    assert (abs(synapses.weights).max(axis=1) > 0.98 * 2 ** (bits - 1)).all()


@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize("fire", [">", ">="])
def test_weights_on_a_grid_keep_their_ties(bits, fire):
    random = np.random.default_rng(0)
    layer = neurons("a", {"input": random.integers(-3, 5, (9, 20)) / 8}, Firing("subtract", fire), weight_bits=bits)
    graph, inputs = single_layer(layer), random.integers(0, 2, (5, 60, 20))
    assert np.array_equal(outputs_of(IntEngine(lower(graph)), inputs), outputs_of(FloatEngine(graph), inputs))


def test_an_integrator_saturates_and_flags_where_it_would_wrap():
    program = lower(single_layer(neurons("a", {"input": [[1.0], [-1.0]]}, span=8.0)))
    for engine in (IntEngine(program), host_engine(program)):
        engine.reset()
        history = [(engine.step(np.ones((1, 1)))[0].tolist(), engine.flags()[0, 1]) for _ in range(200)]
        assert history[7] == ([8, -8], 0)
        assert history[8] == history[-1] == ([8, -8], Flag.STATE_RANGE)


def test_a_very_slow_leak_keeps_its_precision():
    graph = single_layer(neurons("a", {"input": [[0.37] * 50]}, decay=1 - 1e-6, weight_bits=32))
    inputs = np.eye(50)[None, :30]
    assert np.allclose(outputs_of(IntEngine(lower(graph)), inputs), outputs_of(FloatEngine(graph), inputs), atol=1e-3)


def test_a_threshold_that_means_never_costs_no_precision():
    def exponent(firing, threshold):
        layer = neurons("a", {"input": [[0.3]]}, firing, decay=0.9, threshold=threshold, emit="membrane")
        return lower(single_layer(layer))["a"].exponent

    assert exponent(Firing("subtract"), 1e20) == exponent(None, 1)


def test_an_outlier_that_wipes_out_the_other_weights_is_refused():
    weights = np.full((4, 6), 0.2)
    weights[:, 0] = 500.3

    def graph(bits):
        return single_layer(neurons("quiet", {"input": weights}, Firing("zero"), decay=0.9, weight_bits=bits))

    with pytest.raises(NtcError, match="layer 'quiet' is silenced by quantisation: 20 of its 24 weights"):
        lower(graph(8))
    assert lower(graph(16))["quiet"].parameters.synapses[0].weights.all()


def test_a_layer_that_can_no_longer_fire_is_refused():
    layer = neurons("quiet", {"input": [[-900.1, 2.0]]}, Firing("zero"), decay=0.5, weight_bits=8)
    with pytest.raises(NtcError, match="layer 'quiet' is silenced by quantisation: no input can make it fire"):
        lower(single_layer(layer))


def test_a_rate_that_rounds_to_zero_is_refused():
    with pytest.raises(NtcError, match=r"layer 'a', neuron 1: its decay takes 1e-11 a step, which rounds to zero"):
        lower(single_layer(neurons("a", {"input": [[1.0], [1.0]]}, decay=[0.5, 1 - 1e-11])))


def test_a_range_that_swamps_the_threshold_is_refused():
    layer = neurons("a", {"input": [[1.0]]}, Firing("zero"), decay=0.9, threshold=0.01)
    with pytest.raises(NtcError, match=r"layer 'a': .* too coarse for a threshold of 0\.01"):
        lower(single_layer(layer, "analog", -1e6, 1e6))


def test_a_membrane_in_an_unstable_loop_needs_a_span():
    def graph(span):
        layer = neurons("a", {"input": [[1.0]], "a": [[0.9]]}, decay=0.9, span=span)
        return Graph("net", (Input("input", 1), layer), "a")

    with pytest.raises(NtcError, match=r"layer 'a' feeds its membrane back.*`span`"):
        lower(graph(None))
    assert outputs_of(IntEngine(lower(graph(50.0))), np.ones((1, 3, 1))).ravel() == pytest.approx([1, 2.8, 6.04], 1e-4)


@pytest.mark.parametrize("gain", [0.5, 0.85, 0.95])
def test_a_loop_that_contracts_is_proved_at_a_fine_step(gain):
    layer = neurons("a", {"input": [[1.0]], "a": [[gain]]}, decay=0)
    lowered = lower(Graph("net", (Input("input", 1), layer), "a"))["a"]
    assert not lowered.checks
    assert 1 / (1 - gain) <= lowered.format.high * lowered.format.step <= 4 / (1 - gain)
    assert lowered.format.high > STATE_MAX / 8


def test_a_small_gain_beside_a_large_one_keeps_its_weights():
    decays = np.array([0.1, 0.9, 0.99, 0.999])
    layer = neurons("a", {"input": [[1, -0.41, 0.26]] * 4}, decay=decays, gain=0.9 * (1 - decays), weight_bits=8)
    assert lower(single_layer(layer, "analog", -1, 1))["a"].parameters.synapses[0].weights[:, 0].tolist() == [127] * 4


@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize(("fire", "spike"), [(">", 0), (">=", 1)])
def test_a_peak_weight_equal_to_the_threshold_keeps_its_tie(bits, fire, spike):
    graph = single_layer(neurons("a", {"input": [[1, 0.37]]}, Firing("zero", fire), decay=0.9, weight_bits=bits))
    assert outputs_of(IntEngine(lower(graph)), np.array([[[1, 0]]])).item() == spike


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"v_start": 20, "span": 8.0}, "starts outside its `span`"),
        ({"threshold": 9, "span": 2.0}, "saturates below its threshold"),
        ({"gain": 1e70}, "one step can move it by 1e\\+70"),
    ],
)
def test_a_span_that_cannot_work_is_refused(options, message):
    with pytest.raises(NtcError, match=message):
        lower(single_layer(neurons("a", {"input": [[1.0]]}, Firing("zero"), **options)))


def test_the_hash_follows_every_weight_and_not_the_name():
    def hashed(name, weight):
        graph = single_layer(neurons("a", {"input": [[0.7, weight]]}, decay=0.5))
        return lower(Graph(name, graph.layers, "a")).hash

    assert hashed("x", 0.3) == hashed("y", 0.3) != hashed("x", 0.3001)

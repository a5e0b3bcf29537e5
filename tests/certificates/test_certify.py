import tracemalloc
from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import EXAMPLE, MODELS, cli, cli_json, ports, refusal, shared, write, write_nir
from ntc.certificates.classes import UNKNOWN, certain_classes
from ntc.certificates.network import Network
from ntc.certificates.samples import certify_samples, work
from ntc.data import Data
from ntc.engines.base import Engine
from ntc.frontend.load import load
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.synapses.model import IntSynapses

SINGLE = np.float32


def listed(layer, inputs=None, top="", **arrays):
    if inputs is not None:
        np.savez("data.npz", inputs=np.array(inputs), **arrays)
        top += "\ndata: data.npz"
    return write("net.yaml", f"layers: [{{name: a, {layer}}}]\n{top}")


def first_sample(*arguments):
    return cli_json("certify", *arguments)["samples"][0]


def network(net):
    model = load(Path(net))
    return Network.of(model.graph, model.program), model


def test_the_example():
    facts = cli_json("certify", EXAMPLE, "--samples", 100)
    assert (facts["overflow_free"], facts["recording_matched"], len(facts["samples"])) == (True, True, 100)
    assert 0.85 <= facts["spikes_certified_share"] <= facts["observed"]["identical_spikes_share"]
    assert facts["class_certified_share"] >= 0.99
    for sample in facts["samples"]:
        assert sample["spikes_certified"] == (sample["r_cert"] > 1) == (sample["declined"] is None)


def test_the_reference_models_reach_their_shares():
    shares = []
    for case in ("mnist_rate", "mnist_analog", "mnist_zero", "vowels_rsynaptic"):
        folder = shared("corpus") / f"snntorch_{case}"
        ntc.init(folder / "model.nir", data=folder / "data.npz", framework="snntorch")
        result = ntc.certify("net.yaml")
        assert result.ok
        shares.append((result["spikes_certified_share"], result["class_certified_share"]))
    spikes, classes = np.transpose(shares)
    assert (spikes.min() >= 0.75, spikes.mean() >= 0.85, classes.mean() >= 0.99) == (True, True, True)


def test_it_never_steps_the_integer_model_and_reports_all_its_work(monkeypatch):
    net, model = network(EXAMPLE)
    for kind, method in ((IntNeurons, "step"), (IntSynapses, "current")):
        monkeypatch.setattr(kind, method, lambda *_: pytest.fail("the integer model ran"))
    done = []
    verdicts = certify_samples(net, model.data, done.append)
    assert any(verdict.class_certified and not verdict.spikes.certified for verdict in verdicts)
    assert sum(done) == work(model.data)
    assert len(done) > 2 * model.data.inputs.shape[1]  # within a batch too


def test_its_working_memory_does_not_grow_with_the_samples():
    net, model = network(EXAMPLE)

    def working_memory(batches):
        data = Data(Path(), np.tile(model.data.inputs[:1, :3], (batches * Engine.max_batch, 1, 1)))
        tracemalloc.start()
        verdicts = certify_samples(net, data)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(verdicts) == len(data)
        return peak - kept

    assert working_memory(8) < 1.1 * working_memory(1)


def test_a_decline_names_the_place_and_the_term():
    """In 8 bits, 0.502 becomes 64/127 of 0.99, and the second spike of input 1 no longer fires neuron 1."""
    layer = "type: if, reset: zero, weights: [[0.7, 0.7], [0.99, 0.502]]"
    net = listed(layer, [[[0, 1], [0, 1]]], "precision: {weights: 8}")
    sample = first_sample(net)
    assert sample["r_cert"] < 1
    assert not sample["observed"]["identical_spikes"]
    assert [sample["declined"][key] for key in ("layer", "step", "neuron", "term")] == ["a", 1, 1, "weight rounding"]
    assert sample["declined"]["margin"] == pytest.approx(0.004)
    assert "step 1, layer 'a', neuron 1" in cli("certify", net).stdout


def test_a_margin_within_float32_rounding_passes_only_against_float64():
    layer = "type: lif, decay: 0.5, reset: zero, weights: [[1]], threshold: 1.50000005"
    net = listed(layer, [[[1], [1]]])
    assert first_sample(net)["declined"]["term"] == "the reference's own rounding"
    assert first_sample(net, "--reference", "float64")["spikes_certified"]


@pytest.mark.parametrize("fire", [">", ">="])
def test_exact_ties_on_a_grid_are_certified(fire):
    net = listed(f"type: if, reset: subtract, fire: '{fire}', weights: [[0.25]], span: 16", np.ones((1, 12, 1)))
    facts = cli_json("certify", net)
    assert facts["identical_on_all_inputs"]
    assert facts["samples"][0]["spikes_certified"]


def test_ties_that_are_exact_only_on_paper_are_declined():
    facts = cli_json("certify", listed("type: if, reset: subtract, weights: [[0.1]]", np.ones((1, 12, 1))))
    assert (facts["identical_on_all_inputs"], facts["samples"][0]["declined"]["step"]) == (False, 9)


def test_a_grid_too_fine_for_float32_is_not_exact():
    net = listed(f"type: if, reset: subtract, weights: [[{2**-22}, 1]], span: 16", top="precision: {weights: 32}")
    assert not cli_json("certify", net)["identical_on_all_inputs"]
    assert cli_json("certify", net, "--reference", "float64")["identical_on_all_inputs"]


@pytest.mark.parametrize(
    ("layer", "inputs", "term"),
    [
        ("type: if, reset: zero, weights: [[-1], [0.3]], span: 4", np.ones((1, 6, 1)), "saturation"),
        ("type: if, reset: subtract, multi_spike: true, weights: [[3.3]], max_spikes: 2", [[[1]]], "saturation"),
        ("type: if, reset: zero, weights: [[0.3]]", [[[1], [2]]], "input range"),
        ("type: if, reset: zero, weights: [[0.3]]", [[[1], [0.5]]], "input range"),
    ],
)
def test_a_broken_hypothesis_declines_both_certificates(layer, inputs, term):
    np.savez("other.npz", inputs=inputs)
    sample = first_sample(listed(layer, top="input: {kind: binary}"), "--data", "other.npz")
    assert (sample["r_cert"], sample["class_certified"], sample["declined"]["term"]) == (0, False, term)


def test_a_recording_that_contradicts_the_model_fails():
    net = listed("type: if, reset: zero, weights: [[0.7]]", np.ones((1, 3, 1)), expected=[[[0], [1], [1]]])
    facts = cli_json("certify", net, status=1)
    assert (facts["recording_matched"], facts["class_certified_share"]) == (False, 0)


def test_a_recording_that_rounds_more_than_the_reference_may_withdraws_the_certificate():
    layer = "type: lif, decay: 0.5, reset: zero, weights: [[1]], threshold: 1.500005"
    assert first_sample(listed(layer, [[[1], [1]]]))["spikes_certified"]
    assert not first_sample(listed(layer, [[[1], [1]]], expected=[[[0], [1]]]))["spikes_certified"]


def test_linear_nodes_that_cancel_are_bounded_node_by_node():
    """Folded, the weight is 1.0002 and fires. Node by node in float32 it is 1, which does not."""
    first, second = np.array([[8192], [0.0002], [8191]], SINGLE), np.array([[1, 1, -1]], SINGLE)
    assert (second[0] * first[:, 0]).cumsum()[-1] == 1
    neuron = nir.IF(r=np.ones(1), v_threshold=np.array([1.0001]))
    np.savez("data.npz", inputs=np.ones((1, 1, 1)))
    write("net.yaml", "model: model.nir\nframework: nir\ndt: 1\ndata: data.npz")

    write_nir(ports(1, 1, first=nir.Linear(first), second=nir.Linear(second), neuron=neuron))
    assert first_sample("net.yaml")["declined"]["term"] == "the reference's own rounding"
    write_nir(ports(1, 1, folded=nir.Linear(second.astype(float) @ first), neuron=neuron))
    assert first_sample("net.yaml")["spikes_certified"]


def test_the_output_bound_holds_for_a_gain_that_comes_from_one_minus_the_decay():
    tau, size = np.linspace(200, 400, 16, dtype=SINGLE), 16
    node = nir.LI(tau=tau, r=np.ones(size), v_leak=np.zeros(size))
    write_nir(ports(1, size, weights=nir.Linear(np.ones((size, 1))), leaky=node))
    np.savez("data.npz", inputs=np.ones((1, 1, 1)))
    write("net.yaml", "model: model.nir\nframework: sinabs\nnorm_input: true\ndata: data.npz\nprecision: {weights: 32}")
    error = abs(ntc.run("net.yaml")["outputs"] - (1 - np.exp(-1 / tau))).max()
    assert 1e-8 < error <= first_sample("net.yaml")["output_error_bound"] < 1e-6


def test_a_membrane_output_is_bounded():
    folder = MODELS / "norse_vowels_lifbox_li"
    ntc.init(folder / "model.nir", data=folder / "data.npz", framework="norse")
    errors = abs(ntc.run("net.yaml")["outputs"] - np.load(folder / "data.npz")["expected"]).max(axis=(1, 2))
    bounds = np.array([sample["output_error_bound"] or np.nan for sample in ntc.certify("net.yaml")["samples"]])
    known = ~np.isnan(bounds)
    assert known.mean() > 0.9
    assert (errors[known] <= bounds[known]).all()
    assert bounds[known].max() < 1e-3


@pytest.mark.parametrize(("rival_threshold", "winner"), [(1.6, 0), (1.1, UNKNOWN)])
def test_a_class_is_certain_only_if_it_wins_in_every_branch(rival_threshold, winner):
    """Neuron 0 ties on paper at every second step. It has 2 spikes in 7 steps if none fires, and 3 if all do."""
    layer = f"type: lif, decay: 0.5, reset: zero, weights: [[0.2], [1]], threshold: [0.3, {rival_threshold}]"
    net, model = network(listed(layer, np.ones((1, 7, 1))))
    assert certain_classes(net, "reference", model.data.inputs).tolist() == [winner]


def test_the_earliest_saturation_is_the_one_that_the_worst_input_reaches():
    net = listed("type: if, reset: zero, weights: [[-1, 0.5]], span: 8", np.tile([0, 1], (1, 4, 1)))
    facts = cli_json("certify", net)
    assert facts["overflow_free"] is False
    assert facts["can_saturate"] == [{"layer": "a", "variable": "v", "limit": 8, "safe_steps": 8}]
    for steps, ok in ((8, True), (9, False)):
        np.savez("worst.npz", inputs=np.tile([1, 0], (1, steps, 1)))
        assert ntc.run(net, data="worst.npz").ok == ok


def test_an_operator_without_proofs_is_declined_by_name():
    facts = cli_json("certify", listed("type: bounded, synapses: 2, bound: 7", np.ones((2, 3, 2))))
    assert (facts["unsupported"], facts["overflow_free"], facts["class_certified_share"]) == (["a"], None, 0)
    assert facts["samples"][1]["declined"]["layer"] == "a"
    assert "layer 'a' is not dense neurons" in refusal("certify", "net.yaml", "--snapped", "snapped.nir")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference", "float16"], "did you mean 'float"),
        (["--samples", 0], "at least 1"),
        (["--snapped", "snapped.txt"], "ends in .nir"),
        (["--snapped", "mine.nir"], "mine.yaml: this command did not write this file"),
    ],
)
def test_bad_options(options, message):
    write("mine.yaml", "mine")
    assert message in refusal("certify", EXAMPLE, *options)
    assert not Path("mine.nir").exists()

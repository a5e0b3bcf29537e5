from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import MODELS, cli_json, host_engine, outputs_of, refusal, write
from ntc.frontend.load import load


def init(case, weights=16):
    folder = MODELS / case
    ntc.init(folder / "model.nir", data=folder / "data.npz", framework=case.split("_")[0], weights=weights)
    return np.load(folder / "data.npz")


def sinabs_in_float32(path, inputs):
    """Steps a chain of multi-spike IF layers from the file alone."""
    graph = nir.read(path)
    successor, name, spikes = dict(graph.edges), "input", inputs.astype(np.float32)
    while not isinstance(node := graph.nodes[name := successor[name]], nir.Output):
        if isinstance(node, nir.IF):
            v, threshold = np.zeros_like(spikes[:, 0]), node.v_threshold.astype(np.float32)
            for step in range(spikes.shape[1]):
                v += spikes[:, step]
                spikes[:, step] = np.maximum(np.floor(v / threshold), 0)
                v -= spikes[:, step] * threshold
        else:
            spikes = spikes @ node.weight.T.astype(np.float32) + np.float32(getattr(node, "bias", 0))
    return spikes


@pytest.mark.parametrize("weights", [8, 32])
def test_a_snapped_if_network_equals_its_c_in_float32(weights):
    data = init("sinabs_mnist_iaf", weights)
    facts = cli_json("certify", "net.yaml", "--samples", 1, "--snapped", "snapped.nir")
    assert (facts["identical_on_all_inputs"], facts["snapped"]["identical_on_all_inputs"]) == (False, True)

    inputs = data["inputs"].reshape(*data["inputs"].shape[:2], -1)[:100]
    in_c = outputs_of(host_engine(load(Path("snapped.yaml")).program), inputs)
    assert np.array_equal(in_c, sinabs_in_float32("snapped.nir", inputs))
    assert (in_c.sum(1).argmax(1) == data["expected"][:100].sum(1).argmax(1)).mean() >= 0.97
    np.savez("inputs.npz", inputs=inputs)
    assert ntc.certify("snapped.yaml", data="inputs.npz")["spikes_certified_share"] == 1


@pytest.mark.parametrize("case", ["norse_vowels_lifbox_li", "rockpool_vowels_lif", "snntorch_imu_rleaky_zero"])
def test_a_snapped_leaky_network_has_the_weights_of_its_integers(case):
    np.savez("inputs.npz", inputs=init(case, 8)["inputs"][:30])
    for _ in range(2):  # it replaces its own files
        result = ntc.certify("net.yaml", data="inputs.npz", samples=5, snapped="snapped.nir")
    assert not result["snapped"]["identical_on_all_inputs"]
    original, snapped = (load(Path(net)) for net in ("net.yaml", "snapped.yaml"))
    for layer in snapped.graph.layers[1:]:
        lowered, first = snapped.program[layer.name], original.program[layer.name]
        for group, kept, earlier in zip(
            layer.synapses, lowered.parameters.synapses, first.parameters.synapses, strict=True
        ):
            integers = kept.as_reals(2.0**lowered.exponent)
            assert np.allclose(group.scaled(layer.gain).weights, integers.weights, rtol=1e-12, atol=0)
            assert abs(kept.weights - earlier.weights).max() <= 1
    before, after = (
        ntc.certify(net, data="inputs.npz")["spikes_certified_share"] for net in ("net.yaml", "snapped.yaml")
    )
    assert after >= before + 0.25


def test_listed_layers_are_written_as_nir():
    layers = """
    input: {kind: count, range: [0, 3]}
    layers:
      - {name: "1", type: cubalif, weights: [[0.3], [0.2]], recurrent: [-0.2, 0.1], decay: [1, 0.8], synapse_decay: 0.5,
         reset: subtract_next, bias: 0.01, floor: -1}
      - {name: "null", type: if, weights: [[0.43, 0.71]], reset: zero, v_reset: 0.1}
      - {name: output, type: li, weights: [[1.5]], decay: 0.7}
    """
    ntc.certify(write("net.yaml", layers), snapped="deep/snapped.nir")
    np.savez("inputs.npz", inputs=np.random.default_rng(0).integers(0, 3, (2, 20, 1)))
    original, snapped = (
        ntc.run(net, data="inputs.npz", engine="float")["outputs"] for net in ("net.yaml", "deep/snapped.yaml")
    )
    assert original.max() > 1
    assert np.allclose(original, snapped, atol=1e-3)


def test_an_order_of_layers_that_nir_cannot_hold_is_refused():
    layers = """
    layers:
      - {name: a, type: if, reset: zero, weights: [[0.5]], inputs: [{from: b, weights: [[0.5]]}]}
      - {name: b, type: if, reset: zero, weights: [[0.5]], from: input}
    output: a
    """
    assert "a step late" in refusal("certify", write("net.yaml", layers), "--snapped", "snapped.nir")
    assert not Path("snapped.nir").exists()


def test_the_snapped_yaml_and_its_header_keep_what_the_user_stated():
    stated = "class: {by: max, skip: 1}\nsample_steps: [3, 12]\nrequire: {same_class: 0.5}\n"
    stated += "data_format: {columns: [u, v]}\ninput: {kind: binary}\n"
    net = write("net.yaml", stated + "layers: [{name: a, type: li, decay: 0.5, weights: [[0.7, 0.2], [0.1, 0.9]]}]")
    ntc.certify(net, snapped="snapped.nir")
    before, after = load(Path(net)).spec, load(Path("snapped.yaml")).spec
    for key in ("class_rule", "sample_steps", "require", "data_format"):
        assert getattr(after, key) == getattr(before, key)
    ntc.compile("snapped.yaml", target="host")
    assert "#define NET_SAMPLE_STEPS_MIN 3\n#define NET_SAMPLE_STEPS_MAX 12\n" in Path("build/src/net.h").read_text()

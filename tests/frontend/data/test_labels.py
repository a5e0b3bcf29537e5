"""What a class and an accuracy mean, and data that would be scored wrongly."""

from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import MODELS, cli_json, generated, ports, refusal, snntorch_lif, write, write_nir
from ntc.build.host import load_sources
from ntc.files import stamped_npz
from ntc.frontend.load import load

DETECTOR = "data: d.npz\nlayers: [{name: o, type: lif, weights: [2], decay: 0.5, reset: zero}]"
ECHO = "data: d.npz\nlayers: [{name: o, type: lif, weights: [2, 2, 2, 2, 2], decay: 0, reset: zero}]"


def one_hot(classes, steps):
    return np.repeat(np.eye(5)[classes][:, None], steps, axis=1)


def test_a_single_output_is_a_detector_in_python_in_certificates_and_in_c():
    labels = np.arange(10) % 2
    np.savez("d.npz", inputs=np.ones((10, 5, 1)) * labels[:, None, None], labels=labels)
    assert ntc.run(write("net.yaml", DETECTOR))["accuracy"] == 1
    assert [sample["class"] for sample in ntc.certify("net.yaml")["samples"]] == labels.tolist()
    library = load_sources(*generated(load(Path("net.yaml")).program, "host"))
    tallies = (library.ffi.new("net_tally_t *", [[total]]) for total in (-1, 0, 1))
    assert [library.functions.net_class(tally) for tally in tallies] == [0, 0, 1]


def test_a_single_output_with_another_threshold_is_refused_unless_its_rule_is_stated():
    labels = np.arange(20) % 2
    np.savez("d.npz", inputs=(np.arange(9) < 2 + 5 * labels[:, None])[..., None], labels=labels)
    assert "part at a sum of 2" in refusal("run", write("net.yaml", DETECTOR))
    assert ntc.run(write("net.yaml", "class: sum\n" + DETECTOR))["accuracy"] == 0.5


def test_labels_that_start_at_one_are_refused_and_a_subset_of_classes_is_not():
    classes = np.arange(30) % 4
    np.savez("d.npz", inputs=one_hot(classes, 3), labels=classes + 1)
    assert "start at 1" in refusal("run", write("net.yaml", ECHO))
    Path("d.npz").rename("other.npz")
    np.savez("d.npz", inputs=one_hot(classes + 1, 3), labels=classes + 1)
    assert cli_json("run", "net.yaml")["accuracy"] == 1
    assert "is then 100%, and now 0%" in refusal("check", "net.yaml", "--data", "other.npz")


@pytest.mark.parametrize("time_first", [False, True])
def test_as_many_steps_as_samples_do_not_hide_the_wrong_order(time_first):
    classes = np.arange(20) % 5
    inputs = one_hot(classes, 20)
    np.savez("d.npz", inputs=inputs.swapaxes(0, 1) if time_first else inputs, labels=classes)
    right, wrong = (f"data_format: {{time_first: {value}}}\n{ECHO}" for value in (time_first, not time_first))
    assert "swapped" in refusal("run", write("net.yaml", wrong))
    assert cli_json("run", write("net.yaml", right))["accuracy"] == 1


@pytest.mark.parametrize("samples", [1, 3, 12])
def test_without_labels_the_wrong_order_shows_in_what_is_alike(samples):
    walks = np.random.default_rng(0).normal(size=(samples, 60, 5)).cumsum(axis=1)
    np.savez("d.npz", inputs=walks)
    load(Path(write("net.yaml", ECHO)))
    np.savez("d.npz", inputs=walks.swapaxes(0, 1))
    assert f"60 samples of {samples} steps, but" in refusal("run", "net.yaml")
    for first, steps in (("true", 60), ("false", samples)):
        assert ntc.run(write("net.yaml", f"data_format: {{time_first: {first}}}\n{ECHO}"))["shape"][1] == steps


@pytest.mark.parametrize("latency", [0, 2])
def test_a_captured_model_takes_other_data_with_the_steps_first(latency):
    classes, net = np.arange(9) % 5, f"latency: {latency}\n{ECHO}"
    Path("d.npz").write_bytes(stamped_npz({"inputs": one_hot(classes[:7], 4), "labels": classes[:7]}, "capture"))
    np.savez("labelled.npz", inputs=one_hot(classes, 4).swapaxes(0, 1), labels=classes)
    np.savez("bare.npz", inputs=one_hot(classes, 4).swapaxes(0, 1))
    for file in ("labelled.npz", "bare.npz"):
        assert "{time_first: true}" in refusal("run", write("net.yaml", net), "--data", file)
        advised = write("advised.yaml", f"data_format: {{time_first: true}}\n{net}")
        assert ntc.run(advised, data=file)["classes"].tolist() == classes.tolist()
        assert ntc.run(advised)["classes"].tolist() == classes[:7].tolist()


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("shape", [(7, 5), (1, 5, 7)])
def test_the_remedy_for_a_wrong_shape_works(shape, time_first):
    np.savez("d.npz", inputs=(x := np.ones(shape)))
    message = refusal("run", write("net.yaml", f"data_format: {{time_first: {str(time_first).lower()}}}\n{ECHO}"))
    assert f"has the shape {list(shape)}" in message
    np.savez("d.npz", inputs=eval(message[message.rindex(" x") :], {"x": x}))
    assert ntc.run("net.yaml")["outputs"].shape == (1, 7, 5)


def test_one_hot_labels_are_named_as_such():
    np.savez("d.npz", inputs=one_hot([0, 1, 4], 7), labels=np.eye(5)[[0, 1, 4]])
    assert "argmax" in refusal("run", write("net.yaml", ECHO))


def test_init_asks_for_the_order_and_writes_it_down():
    case = MODELS / "snntorch_imu_rleaky_zero"
    np.save("x.npy", np.load(case / "data.npz")["inputs"].swapaxes(0, 1))
    command = ["init", case / "model.nir", "--data", "x.npy", "--framework", "nir", "--dt", "1e-4"]
    assert "--no-time-first" in refusal(*command)
    cli_json(*command, "--no-time-first")
    assert load(Path("net.yaml")).spec.data_format.time_first is False


def test_labels_and_targets_are_those_of_the_layer_that_follows_a_nir_model():
    write_nir(ports(2, 2, w=nir.Linear(np.eye(2)), lif=snntorch_lif(2)))
    head = "{name: head, type: li, decay: 0, weights: [[1, 0], [0, 1], [1, 1]]}"
    text = f"model: model.nir\nframework: snntorch\nreset: zero\ninput: {{kind: binary}}\nlayers: [{head}]\n"
    np.savez("d.npz", inputs=np.ones((2, 5, 2)), labels=[2, 2])
    assert ntc.run(write("net.yaml", text), data="d.npz")["accuracy"] == 1
    np.savez("d.npz", inputs=np.zeros((2, 5, 2)), targets=np.ones((2, 3)))
    assert ntc.run(write("net.yaml", f"{text}class: none"), data="d.npz")["fit"]["rmse"] == 1

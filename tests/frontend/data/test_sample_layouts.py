"""Samples of different lengths, labels for each step, and events in SHD's layout."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import ntc
from helpers import cli, refusal, write
from ntc.frontend.load import load

SPIKING = """data: d.npz
class: {rule}
layers:
  - {{name: a, type: lif, reset: subtract, fire: ">", decay: 0.9, bias: 0.2,
     weights: [[0.9, -0.4], [-0.3, 0.8], [0.5, 0.5]]}}
  - {{name: b, type: li, decay: 0.7, weights: [[1, -0.6, 0.1], [-0.5, 1, 0.1]]}}
"""
PASSING = "data: d.npz\nlayers: [{name: a, type: li, decay: 0, weights: [[1, 0], [0, 1]]}]\n"
LENGTHS = np.array([3, 12, 7, 3, 9, 12, 5, 4])


@pytest.mark.parametrize("rule", ["sum", "last"])
def test_each_sample_ends_at_its_length(rule):
    inputs = np.random.default_rng(0).normal(0, 1, (8, 14, 2))
    real = (np.arange(14) < LENGTHS[:, None])[..., None]
    np.savez("d.npz", inputs=inputs)
    net = write("net.yaml", SPIKING.format(rule=rule))
    whole = ntc.run(net, engine="float")
    ends = whole["outputs"][range(8), LENGTHS - 1] if rule == "last" else (whole["outputs"] * real).sum(axis=1)
    labels = ends.argmax(axis=1)
    assert (labels != whole["classes"]).any()

    padded = {
        name: np.where(real, values, -999) for name, values in (("inputs", inputs), ("expected", whole["outputs"]))
    }
    np.savez("d.npz", **padded, lengths=LENGTHS, labels=labels)
    assert load(Path(net)).graph.layers[0].low > -10
    ran, checked, certified = ntc.run(net), ntc.check(net, target="host"), ntc.certify(net)
    assert ran["classes"].tolist() == labels.tolist() and not (ran["outputs"] * ~real[:, :12]).any()
    assert checked.ok and checked["accuracy"] == checked["class_share"] == 1 and checked["max_output_error"] < 0.01
    assert certified.ok and [sample["class"] for sample in certified["samples"]] == labels.tolist()


def test_padding_sets_no_flag_and_costs_nothing():
    """The membrane would pass its span in the padding of the first sample."""
    np.savez("d.npz", inputs=[[[1]] * 9, [[0]] * 9], lengths=[2, 9])
    layer = "{name: a, type: li, decay: 1, weights: [[6]], bias: 1, span: 16}"
    net = write("net.yaml", f"data: d.npz\nlayers: [{layer}]")
    assert ntc.run(net)["alerts"] == []
    assert "over 11 steps of 2 samples" in cli("hil", net, "--port", "sim://cortex-m4").output
    cli("report", net, "-o", "report.html")
    np.savez("whole.npz", inputs=[[[1]] * 2 + [[0]] * 7])
    assert ntc.run(net, data="whole.npz")["alerts"]


def test_a_table_may_hold_samples_of_different_lengths():
    write("d.csv", "sample,a,b,label\n0,1,0,0\n0,1,0,0\n0,0,1,0\n1,0,1,1\n")
    ran = ntc.run(write("net.yaml", PASSING.replace("npz", "csv")))
    assert ran["outputs"].sum(axis=1).tolist() == [[2, 1], [0, 1]] and ran["accuracy"] == 1


@pytest.mark.parametrize("time_first", [False, True])
def test_labels_for_each_step(time_first):
    inputs, labels = np.eye(2)[[[0, 0, 1], [1, 0, 1]]], np.array([[0, 1, 1], [-1, 0, 77]])
    inputs, labels = (values.swapaxes(0, int(time_first)) for values in (inputs, labels))
    np.savez("d.npz", inputs=inputs, labels=labels, lengths=[3, 2])
    net = write("net.yaml", f"{PASSING}data_format: {{time_first: {str(time_first).lower()}}}")
    assert ntc.run(net)["accuracy"] == 3 / 4
    assert "the same class on 100.0% of 5 steps" in cli("check", net, "--target", "host").output


@pytest.mark.parametrize(
    ("arrays", "layer", "message"),
    [
        ({"lengths": [2, 3]}, "", "lengths[1] is 3; give a whole number of steps, 1..2"),
        ({"lengths": [2]}, "", "lengths has the shape [1], and needs [2]"),
        ({"labels": [[0, 1], [1, 0]]}, "", "the labels seem to be one-hot"),
        ({"labels": [[0, 0], [0.5, 0]]}, "", "labels[1, 0] is 0.5"),
        ({"lengths": [1, 2], "labels": [0, 1]}, ", {name: c, type: classifier, classes: 2}", "a model that learns"),
    ],
)
def test_what_does_not_fit_is_refused(arrays, layer, message):
    np.savez("d.npz", inputs=np.ones((2, 2, 2)), **arrays)
    assert message in refusal("run", write("net.yaml", PASSING.replace("}]", f"}}{layer}]")))


def write_shd(times, units):
    with h5py.File("d.h5", "w") as file:
        for name, lists, dtype in (("times", times, np.float16), ("units", units, np.uint16)):
            dataset = file.create_dataset(f"spikes/{name}", (len(lists),), h5py.vlen_dtype(dtype))
            for index, values in enumerate(lists):
                dataset[index] = np.array(values, dtype)
        file["labels"], file["extra/speaker"] = np.array([1, 0, 0], np.uint16), [4, 5, 6]
    return write("net.yaml", PASSING.replace("npz", "h5") + "data_format: {bin: 0.25, start: zero}")


def test_events_in_the_layout_of_shd():
    ran = ntc.run(write_shd([[0.1, 0.2, 0.6], [], [0.25]], [[1, 1, 0], [], [0]]))
    assert ran["outputs"].tolist() == [[[0, 2], [0, 0], [1, 0]], [[0, 0]] * 3, [[0, 0], [1, 0], [0, 0]]]
    assert ran["accuracy"] == 1


def test_a_faulty_file_of_that_layout_is_named():
    assert "sample 1 has 1 times and 0 units" in refusal("run", write_shd([[0], [0], [0]], [[0], [], [0]]))
    assert "event 0 has x = 2" in refusal("run", write_shd([[0], [0], [0]], [[0], [2], [0]]))
    with h5py.File("d.h5", "a") as file:
        del file["labels"]
        file["labels"] = h5py.ExternalLink("other.h5", "labels")
    assert "labels is a link" in refusal("run", "net.yaml")
    Path("d.h5").write_bytes(Path("d.h5").read_bytes()[:900])
    assert "damaged or cut short" in refusal("run", "net.yaml")

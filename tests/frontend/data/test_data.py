"""Data files, the kinds of input, and values out of range."""

from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import SIM, cli, cli_json, refusal, write
from ntc.frontend.load import load

NET = "data: own.npz\nlayers: [{name: a, type: li, decay: 0.5, weights: [[1, 0.25], [0, 1]]}]\n"


def net_for(values, extra=""):
    np.savez("own.npz", inputs=np.reshape(values, (1, -1, 2)))
    return write("net.yaml", NET + extra)


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([True, False], ("binary", 0, 1)),
        ([0.0, 1.0], ("binary", 0, 1)),
        (np.array([-1, 1], np.int8), ("signed", -1, 1)),
        (np.array([0, 200], np.uint8), ("count", 0, 400)),
        (np.array([-128, 100], np.int8), ("analog", -256, 200)),
        ([0, 50_000], ("analog", 0, 100_000)),
        (np.array([0.25, 0.5], np.float16), ("analog", 0, 1)),
        ([-3e-9, 1e-9], ("analog", -6e-9, 2e-9)),
    ],
)
def test_the_kind_and_range_of_the_input_come_from_the_data(values, declared):
    source = load(Path(net_for(values))).graph.layers[0]
    assert (source.kind, source.low, source.high) == declared
    cli("run", "net.yaml", "--engine", "c")
    first, second = np.array(values, float)
    assert np.load("out.npz")["outputs"].ravel() == pytest.approx([first + second / 4, second], rel=1e-3, abs=0)


def test_other_data_does_not_change_the_model():
    net_for([0.5, 1.0])
    np.savez("other.npz", inputs=[[[0.1, 0.2]]])
    assert cli_json("check", "net.yaml", "--data", "other.npz")["hash"] == cli_json("compile", "net.yaml")["hash"]


@pytest.mark.parametrize(
    ("own", "excess"), [([0, 1], 2), ([0, 1], -1), ([-1, 1], 2), ([0, 3], -1), ([0, 3], 999), ([-0.5, 0.5], 1.01)]
)
def test_an_input_out_of_range_fails_every_command(own, excess):
    net_for(own)
    inputs = np.zeros((3, 4, 2))
    inputs[1, 2, 0] = excess
    np.savez("other.npz", inputs=inputs)
    for command in (["run", "--engine", "int"], ["run", "--engine", "c"], ["check"], ["hil", "--port", SIM]):
        result = cli(*command, "net.yaml", "--data", "other.npz", status=1)
        assert "sample 1, step 2, layer 'input': an input lay outside its declared range" in result.stdout


@pytest.mark.parametrize(
    ("layer", "remedy"),
    [("type: i, span: 2.5", "span"), ("type: if, reset: none, multi_spike: true, max_spikes: 2", "max_spikes")],
)
def test_saturation_fails_the_run_and_names_the_key(layer, remedy):
    np.savez("own.npz", inputs=np.ones((1, 5, 1)))
    write("net.yaml", f"data: own.npz\nlayers: [{{name: a, weights: [[1]], {layer}}}]")
    for command in (["run", "--engine", "c"], ["check"], ["hil", "--port", SIM]):
        (alert,) = cli_json(*command, "net.yaml", status=1)["alerts"]
        assert alert.startswith("sample 0, step 2, layer 'a'")
        assert f"widen `{remedy}`" in alert


def test_a_layer_that_falls_silent_on_the_data_is_an_error():
    np.savez("own.npz", inputs=np.tile([0, 0, 1], (2, 9, 1)))
    layer = "{name: hush, type: lif, decay: 0.9, reset: zero, weights: [[300.1, 200, 0.6]]}"
    write("net.yaml", f"data: own.npz\nprecision: {{weights: 8}}\nlayers: [{layer}]")
    assert "layer 'hush' is silenced by quantisation: on own.npz" in refusal("compile", "net.yaml")


def test_a_quiet_recording_gives_no_span_below_the_threshold():
    np.savez("own.npz", inputs=np.tile([1, 0], (1, 5, 1)))
    write("net.yaml", "data: own.npz\nlayers: [{name: a, type: if, reset: zero, weights: [[0.0001, 0.2]]}]")
    assert load(Path("net.yaml")).graph["a"].span == 32


def test_stacked_membranes_keep_their_precision_with_data_and_are_refused_without():
    random = np.random.default_rng(0)
    np.save("w.npy", random.normal(0, 0.02, (64, 64)))
    np.savez("own.npz", inputs=random.integers(0, 2, (4, 60, 64)))
    layers = "layers:" + "".join(f"\n  - {{name: {n}, type: li, decay: 0.9, weights: w.npy}}" for n in "abcdefg")
    assert "its range is far wider than its values" in refusal("compile", write("net.yaml", layers))
    write("net.yaml", f"data: own.npz\n{layers}")
    assert cli_json("check", "net.yaml", "--target", "host")["max_output_error"] < 1e-3


def test_a_misspelt_array_is_pointed_out(caplog):
    np.savez("other.npz", inputs=ZEROS, expeted=ZEROS, label=[0, 0, 0])
    cli("run", net_for([0, 1]), "--data", "other.npz")
    assert "expeted is not read; did you mean expected?" in caplog.text
    assert "label is not read; did you mean labels?" in caplog.text


ZEROS = np.zeros((3, 4, 2))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": ZEROS}, "no array is named inputs (it holds: x)"),
        ({"inputs": ZEROS[0]}, "inputs has the shape [4, 2], and this model needs [samples, steps, 2]"),
        ({"inputs": ZEROS[:0]}, "inputs: expected an array of real numbers"),
        ({"inputs": ZEROS + np.nan}, "inputs: the value at [0, 0, 0] is nan"),
        ({"inputs": ZEROS + 0.5}, "sample 0, step 0, input 0 is 0.5, and the model takes binary input"),
        ({"inputs": np.array([{}], object)}, "pickles and ragged lists are not read"),
        ({"inputs": ZEROS, "expected": ZEROS.sum(1)}, "expected has the shape [3, 2], and needs [3, 4, 2]"),
        ({"inputs": ZEROS, "labels": [0, 1]}, "labels has the shape [2], and needs [3]"),
        ({"inputs": ZEROS, "labels": [0, 2, 1]}, "labels[1] is 2"),
        ({"inputs": ZEROS, "b.spikes": ZEROS}, "b.spikes names no layer"),
    ],
)
def test_bad_data_is_refused(arrays, message):
    net_for([0, 1])
    np.savez("bad.npz", **arrays)
    assert message in refusal("run", "net.yaml", "--data", "bad.npz")


def test_a_cut_or_foreign_file_is_refused():
    net_for([0, 1])
    for content, kind in ((Path("own.npz").read_bytes()[:-30], "cut short"), (b"1,2\n", "text"), (b"", "empty")):
        Path("bad.npz").write_bytes(content)
        assert kind in refusal("run", "net.yaml", "--data", "bad.npz")


@pytest.mark.parametrize(
    ("values", "stated", "passes"),
    [
        ([0.5, 1.0], "", False),  # without data it is taken for binary
        ([0, 1], "", None),
        ([0.5, 1.0], "input: {range: [0, 2]}", None),
        ([0.5, 1.0], "input: {kind: analog}", None),  # without data it does not compile
        ([0.5, 0.25, 1, 0.75] * 50, "input: {range: [0, 10000]}", False),  # its step would be too coarse
        ([0, 1, 1, 0], "input: {kind: binary}\nlayers: [{name: a, type: i, weights: [1, 1]}]", True),
    ],
)
def test_what_compile_builds_without_the_data_is_checked_too(values, stated, passes):
    net_for(values)
    write("net.yaml", stated if "layers" in stated else NET.removeprefix("data: own.npz\n") + stated)
    checked = ntc.check("net.yaml", data="own.npz", target="host")
    assert checked["hash"] == ntc.compile("net.yaml", data="own.npz", target="host")["hash"]
    assert {link["name"]: link["ok"] for link in checked["links"]}.get("built without --data") == passes
    assert checked.ok == (passes is not False)
    if passes is not None:
        assert checked["hash_without_data"] == ntc.compile("net.yaml", target="host")["hash"]
        assert "add `data: own.npz`" in str(checked)


def test_hil_fails_too_if_compile_alone_would_build_a_wrong_model():
    net_for([0.5, 1.0])
    write("net.yaml", NET.removeprefix("data: own.npz\n"))
    assert "takes binary input" in cli("hil", "net.yaml", "--data", "own.npz", "--port", SIM, status=1).stdout


def column(text):
    write("own.csv", text)
    net = write("net.yaml", "data: own.csv\nlayers: [{name: a, type: li, decay: 0.5, weights: [[1]]}]")
    return load(Path(net)).data.inputs.ravel().tolist()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("x\n1\n\n3\n4\n", 3),
        ("1\r\n2\r\n\r\n4\r\n", 3),
        ('x\n""\n2\n3\n', 2),
        ('x\n1\n2\n""\n', 4),
        ('x\n1\n""\n3\n""\n5\n', 3),
        ("x,\n1,\n,\n3,\n4,\n", 3),
        ("x\n1\n\n3\n", 3),
    ],
)
def test_an_empty_cell_of_a_single_column_is_refused(text, line):
    with pytest.raises(ntc.NtcError, match=f"own.csv:{line}: this row is empty"):
        column(text)


@pytest.mark.parametrize("text", ["Log\n\nx\n\n1\n2\n3\n\n\n", "x\r\r\n1\r\r\n2\r\r\n3\r\r\n", "x\n1\n2\n3\n\n# end\n"])
def test_empty_rows_around_a_single_column_are_skipped(text):
    assert column(text) == [1, 2, 3]


def table(text):
    write("own.csv", text)
    return load(Path(write("net.yaml", NET.replace("own.npz", "own.csv")))).data.inputs.ravel().tolist()


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", ["59:00.5", "59:01.5", "60:02.5"]),
        ("time", ["23:59:59", "24:00:00", "25:00:01"]),
        ("time", ["90ms", "100ms", "110ms"]),
        ("timestamp", ["20250101T235959", "20250102T000000", "20250102T000001"]),
        ("date,time", ["2025-01-01,12:00", "2025-01-01,18:00", "2025-01-02,00:00"]),
    ],
)
def test_rows_are_put_in_order_however_their_times_are_written(header, times, newest_first):
    rows = [f"{time},{2 * k + 1},{2 * k + 2}" for k, time in enumerate(times)]
    assert table("\n".join([f"{header},a,b", *(rows[::-1] if newest_first else rows)])) == [1, 2, 3, 4, 5, 6]


def test_a_summary_in_other_words_is_no_step():
    steps = ",1,2\n,3,4\n,5,6\n"
    assert table(f"note,a,b\n{steps}Mean,3,4\nStd dev,2,2\nVariance,4,4\n") == [1, 2, 3, 4, 5, 6]
    for rows in (f"{steps}Column total,9,12\n", f"Total,9,12\n{steps}", f"{steps}Mean,3,4\nRange,4,4\n"):
        with pytest.raises(ntc.NtcError, match="may sum up other rows"):
            table(f"note,a,b\n{rows}")

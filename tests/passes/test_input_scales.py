"""Inputs in a sensor's own units, outliers among the weights, and the way from a float to an input code."""

import subprocess
from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import EXAMPLE, cli, cli_json, outputs_of, refusal, tool, write
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.formats import BINARY
from ntc.ops.input import measured_range
from ntc.ops.synapses.model import Synapses
from ntc.verify.recording import match_recording

VOWELS = "model: model.nir\ndata: data.npz\nframework: snntorch\nreset: subtract_next\n"
# The offsets and scales of the first inputs: pascals, kelvin, mid-scale ADC counts, strain, a latitude.
UNITS = {
    "pascals": ([101_325], [100]),
    "side by side": ([101_325, 293.15, 2048], [100, 0.5, 30]),
    "far apart": ([101_325, 0, 48.1372, -(2**23)], [100, 1e-6, 1e-4, 50]),
    "scales alone": ([0, 0], [1e4, 1e-3]),
}


def in_units(units, folded=True):
    """The vowels model and its data, with the first inputs in other units. Returns each input's offset and scale."""
    offsets, scales = np.zeros(12), np.ones(12)
    offsets[: len(UNITS[units][0])], scales[: len(UNITS[units][0])] = UNITS[units]
    graph, data = nir.read(EXAMPLE.with_name("vowels.nir")), np.load(EXAMPLE.with_name("data.npz"))
    if folded:
        first = graph.nodes["0"]
        first.weight = first.weight / scales
        first.bias = first.bias - first.weight @ offsets
    nir.write("model.nir", graph)
    np.savez("data.npz", inputs=data["inputs"][::4] * scales + offsets, expected=data["expected"][::4])
    return offsets, scales


def assert_keeps_the_classes(net):
    model, plain = load(Path(net)), load(EXAMPLE)
    wanted = outputs_of(FloatEngine(plain.graph), plain.data.inputs[::4]).sum(axis=1)
    in_float = outputs_of(FloatEngine(model.graph), model.data.inputs).sum(axis=1)
    engine = IntEngine(model.program)
    in_integers = outputs_of(engine, model.data.inputs).sum(axis=1)
    assert np.array_equal(in_float, wanted)
    assert np.mean(in_integers.argmax(axis=1) == wanted.argmax(axis=1)) > 0.98
    assert not engine.flags().any()
    return model


def run_c(program, folder="build"):
    write("main.c", program)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Werror", "-pedantic"]
    flags += ["-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    subprocess.run([tool("gcc"), *flags, f"-I{folder}/src", "main.c", *Path(folder).glob("src/*.c")], check=True)
    return subprocess.check_output(["./a.out"], text=True)


@pytest.mark.parametrize("units", UNITS)
def test_inputs_in_their_own_units_keep_the_classes_in_16_bits(units):
    in_units(units)
    program = assert_keeps_the_classes(write("net.yaml", VOWELS)).program
    assert program.layers[1].format.dtype == np.int16


@pytest.mark.parametrize("units", UNITS)
def test_they_do_through_normalise(units):
    offsets, scales = in_units(units, folded=False)
    encoder = f"encoder: {{type: normalise, mean: {offsets.tolist()}, std: {scales.tolist()}}}"
    assert_keeps_the_classes(write("net.yaml", VOWELS + encoder))


def test_init_writes_ranges_that_need_no_data_and_its_earlier_single_range_still_serves():
    in_units("side by side")
    cli("init", "model.nir", "--data", "data.npz", "--framework", "snntorch")
    written = Path("net.yaml").read_text()
    without = load(Path(write("bare.yaml", written.replace("data: data.npz", ""))))
    single = list(measured_range(np.load("data.npz")["inputs"]))
    earlier = assert_keeps_the_classes(write("earlier.yaml", VOWELS + f"input: {{kind: analog, range: {single}}}"))
    assert without.program.hash == load(Path("net.yaml")).program.hash
    assert without.graph.layers[0].ranges == earlier.graph.layers[0].ranges
    assert cli_json("check", "net.yaml", "--target", "cortex-m0plus")["class_share"] > 0.98
    assert cli_json("certify", "net.yaml")


def test_a_float32_recording_of_such_inputs_matches_and_a_wrong_reset_does_not():
    random = np.random.default_rng(0)
    inputs = random.normal([101_325, 293.15], [100, 0.5], (20, 50, 2)).astype(np.float32)
    weights = (random.normal(0, 0.5, (30, 2)) / [100, 0.5]).astype(np.float32)
    bias = (0.2 - weights @ [101_325, 293.15]).astype(np.float32)
    v, spikes, membranes = np.zeros((20, 30), np.float32), [], []
    for frame in inputs.swapaxes(0, 1):
        v = np.float32(0.875) * v + (frame @ weights.T + bias)
        spikes.append(v > 1)
        membranes.append(v := v - spikes[-1])
    np.savez("p.npz", w=weights, b=bias)
    np.savez("data.npz", inputs=inputs, expected=np.stack(spikes, 1), **{"a.membrane": np.stack(membranes, 1)})

    def matches(reset):
        layer = f"{{name: a, type: lif, decay: 0.875, reset: {reset}, weights: 'p.npz:w', bias: 'p.npz:b'}}"
        model = load(Path(write("net.yaml", f"data: data.npz\nlayers: [{layer}]")))
        return match_recording(model.graph, model.data).ok

    assert (matches("subtract"), matches("zero"), matches("subtract_next")) == (True, False, False)


def test_a_stated_range_holds_for_every_input():
    in_units("side by side")
    model = assert_keeps_the_classes(write("net.yaml", VOWELS + "input: {range: [-20, 110000]}"))
    assert not model.program.input.format.excludes(np.array([[-20] * 12, [110_000] * 12])).any()


def test_a_dropout_to_zero_in_the_data_costs_no_precision():
    random = np.random.default_rng(0)
    inputs = random.normal([101_325, 0], [20, 1], (4, 100, 2))
    inputs[0, 0, 0] = 0
    np.savez("data.npz", inputs=inputs)
    layer = "{name: a, type: li, decay: 0, weights: [[0.0517, 0.73]], bias: -5238.5}"
    outputs = ntc.run(write("net.yaml", f"data: data.npz\nlayers: [{layer}]"), engine="int")["outputs"]
    assert abs(outputs[..., 0] - (inputs @ [0.0517, 0.73] - 5238.5))[1:].max() < 1e-3


def test_whole_counts_far_from_zero_are_centred():
    inputs = np.random.default_rng(0).integers(15_995, 16_005, (4, 50, 3))
    np.savez("data.npz", inputs=inputs)
    layer = "{name: a, type: li, decay: 0, weights: [[0.31, -0.7, 0.123]], bias: 4272}"
    outputs = ntc.run(write("net.yaml", f"data: data.npz\nlayers: [{layer}]"), engine="c")["outputs"]
    assert abs(outputs[..., 0] - (inputs @ [0.31, -0.7, 0.123] + 4272)).max() < 1e-3


def test_each_channel_of_a_padded_convolution_has_its_own_offset():
    random = np.random.default_rng(0)
    inputs = random.normal(np.repeat([101_325, 0], 8), np.repeat([100, 0.01], 8), (4, 20, 16))
    filters = random.normal(0, 1, (3, 2, 3)) / [[100], [0.01]]
    np.savez("data.npz", inputs=inputs)
    np.save("w.npy", filters)
    layer = "{name: a, type: li, decay: 0, weights: w.npy, convolution: {shape: [2, 8], padding: 1}}"
    outputs = ntc.run(write("net.yaml", f"data: data.npz\nlayers: [{layer}]"), engine="c")["outputs"]
    padded = np.pad(inputs.reshape(4, 20, 2, 8), [(0, 0)] * 3 + [(1, 1)])
    wanted = np.einsum("stcpk,fck->stfp", np.lib.stride_tricks.sliding_window_view(padded, 3, axis=3), filters)
    assert abs(outputs - wanted.reshape(4, 20, -1)).max() < 0.01


def test_delta_modulation_sees_small_changes_of_a_large_value():
    inputs = np.random.default_rng(0).normal([101_325, 0], [0.5, 1e-6], (2, 100, 2))
    np.savez("data.npz", inputs=inputs)
    encoder = "encoder: {type: delta, threshold: [0.5, 1.0e-6], against: previous, start: first}"
    write("net.yaml", f"data: data.npz\n{encoder}\nlayers: [{{name: a, type: li, decay: 0, weights: [1, 1]}}]")
    change = np.diff(inputs, axis=1) / [0.5, 1e-6]
    assert np.array_equal(ntc.run("net.yaml", engine="c")["outputs"][:, 1:], np.sign(change) * (abs(change) >= 1))


def test_an_input_that_is_still_on_the_data_has_room_to_move():
    np.savez("data.npz", inputs=np.random.default_rng(0).normal([101_325, 1], [100, 0], (2, 50, 2)))
    write("net.yaml", "data: data.npz\nlayers: [{name: a, type: li, decay: 0, weights: [[0.01, 1]], bias: -1013}]")
    low, high = load(Path("net.yaml")).graph.layers[0].ranges[1]
    assert low < -1 < 3 < high < 100


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("ranges: [[0, 1], [0, 1]]", "for each of the 3 inputs"),
        ("ranges: [[0, 1], [2, 2], [0, 1]]", "range 1 is empty"),
        ("ranges: [[0, 1]], range: [0, 1]", "not both"),
        ("ranges: [[0, 1]], kind: binary", "fixed range"),
    ],
)
def test_unusable_ranges_are_refused(keys, message):
    layers = "layers: [{name: a, type: li, decay: 0, weights: [1, 1, 1]}]"
    assert message in refusal("compile", write("net.yaml", f"input: {{{keys}}}\n{layers}"))


@pytest.mark.parametrize(("offset", "keys"), [(0, "range: [-3, 3]"), (101_325, "ranges: [[101300, 101400]]")])
def test_a_sixteenth_is_exact(offset, keys):
    np.save("x.npy", np.full((1, 40, 1), offset + 1 / 16))
    layer = f"{{name: a, type: if, reset: zero, weights: [1], bias: {-offset}}}"
    outputs = ntc.run(write("net.yaml", f"input: {{{keys}}}\nlayers: [{layer}]"), data="x.npy", engine="int")["outputs"]
    assert (np.flatnonzero(outputs) + 1).tolist() == [17, 34]


def test_a_sixteenth_is_a_whole_code_for_trained_weights_too():
    form = load(EXAMPLE).program.input.format
    assert form.decode(form.encode(np.array([1 / 16]))) == 1 / 16
    assert form.high > 2**15 * 8 / 9 - 2


def test_offsets_that_pass_a_delay_get_wide_weights():
    inputs = np.random.default_rng(0).normal([101_325, 2048], [100, 30], (4, 30, 2))
    np.savez("data.npz", inputs=inputs)
    layers = "{name: d, type: delay, steps: 1}, {name: a, type: li, decay: 0, weights: [[0.0031, 0.021]], bias: -357}"
    outputs = ntc.run(write("net.yaml", f"data: data.npz\ninput: {{size: 2}}\nlayers: [{layers}]"), engine="int")
    assert abs(outputs["outputs"][:, 1:, 0] - (inputs[:, :-1] @ [0.0031, 0.021] - 357)).max() < 1e-3


@pytest.mark.parametrize(("rows", "bits"), [([2], 16), (slice(None), 16), ([2], 8), ([2], 4)])
def test_an_outlier_leaves_the_rest_of_its_row(rows, bits):
    random = np.random.default_rng(0)
    weights, spikes = random.normal(0, 0.3, (4, 20)), random.integers(0, 2, (2, 30, 20))
    weights[rows, 0], spikes[..., 0] = 1e5, 0
    np.save("w.npy", weights)
    np.savez("data.npz", inputs=spikes)
    layer = f"{{name: a, type: li, decay: 0, weights: w.npy, precision: {{weights: {bits}}}}}"
    write("net.yaml", f"data: data.npz\nlayers: [{layer}]")
    assert abs(ntc.run("net.yaml", engine="c")["outputs"] - spikes @ weights.T).max() < 2e-3


@pytest.mark.parametrize(("outlier", "given"), [(3, [4, 8]), (20, [8, 8]), (100, [16, 16])])
def test_narrow_weights_get_only_the_bits_that_an_outlier_needs(outlier, given):
    weights = np.random.default_rng(0).uniform(-1, 1, (4, 30))
    weights[1, 0] = outlier
    assert [Synapses("input", weights).quantise(BINARY, 2.0**-20, bits).bits for bits in (4, 8)] == given


def test_weights_that_have_decayed_away_are_no_reason_for_32_bits():
    weights = np.random.default_rng(0).normal(0, 0.3, (4, 90)) * np.repeat([1, 1e-5, 1e-5], 30)
    assert Synapses("input", weights).quantise(BINARY, 2.0**-20, 16).bits == 16


CONVERT = """
#include <math.h>
#include <stdio.h>
#include "net_float.h"
int main(void)
{
    static const float rows[][2] = {%s};
    for (unsigned row = 0; row < sizeof rows / sizeof rows[0]; row++) {
        net_state_t state;
        net_input_t input[NET_INPUT_LENGTH];
        net_output_t output[NET_OUTPUTS];
        net_init(&state);
        net_convert(&state, rows[row], input);
        net_step(&state, input, output);
        printf("%%ld %%ld %%u\\n", (long)input[0], (long)input[1], (unsigned)net_flags(&state));
    }
}
"""


@pytest.mark.parametrize(
    "keys",
    [
        "range: [-50, 50]",
        "range: [-45, 45]",
        "kind: count, range: [0, 60]",
        "ranges: [[40, 60], [-1.0e-9, 1.0e-9]]",
        "range: [-1.0e+9, 0]",
    ],
)
def test_the_converter_rounds_as_the_model_does_and_flags_what_it_clamps(keys):
    write("net.yaml", f"input: {{{keys}}}\nlayers: [{{name: a, type: li, decay: 0, weights: [[0.3, 0.7]]}}]")
    cli("compile", "net.yaml", "--target", "host")
    form = load(Path("net.yaml")).program.input.format
    ties = (np.array([*range(-3, 4), *range(20_000, 20_020)]) + 0.5) * float(form.of(1).step)
    rows = [(value, 0) for value in (45.3, 70, 300, -1, 0, -70, 1e30, -1e30)] + [(45, tie) for tie in ties]
    rows = np.array(rows, np.float32)
    text = ", ".join("{" + ", ".join(f"{float(value).hex()}f" for value in row) + "}" for row in rows)
    printed = run_c(CONVERT % (text + ", {INFINITY, 0}, {NAN, 0}"))
    got = np.array(printed.split(), np.int64).reshape(-1, 3)
    assert got[:-2, :2].tolist() == np.clip(form.encode(rows), *form.ends).tolist()
    assert np.array_equal(got[:-2, 2], form.excludes(rows).any(axis=1))
    assert got[-2:, [0, 2]].tolist() == [[form.of(0).high, 1], [form.of(0).low, 1]]


RECIPE = """
#include <stdio.h>
#include "net.h"
int main(void)
{
    static net_state_t state;
    net_input_t input[2] = {(net_input_t)(101400.5 * NET_INPUT_SCALE_NUM / NET_INPUT_SCALE_DEN),
                            (net_input_t)(290.25 * NET_INPUT_SCALE_NUM / NET_INPUT_SCALE_DEN)};
    net_output_t y;
    net_init(&state);
    net_step(&state, input, &y);
    printf("%.3f %u ", y / (double)(1LL << -NET_OUTPUT_EXPONENT), (unsigned)net_flags(&state));
    input[0] = 0;
    net_step(&state, input, &y);
    printf("%u", (unsigned)net_flags(&state));
}
"""


def test_the_scale_macros_serve_inputs_with_offsets_and_zero_is_out_of_their_range():
    layers = "layers: [{name: a, type: li, decay: 0, weights: [[0.01, 2]], bias: -1590}]"
    cli(
        "compile", write("net.yaml", f"input: {{ranges: [[101000, 101600], [280, 300]]}}\n{layers}"), "--target", "host"
    )
    value, *flags = run_c(RECIPE).split()
    assert (float(value), flags) == (pytest.approx(4.505, abs=2e-3), ["0", "1"])


@pytest.mark.parametrize("units", UNITS)
def test_a_snapped_model_takes_the_inputs_in_their_own_units(units):
    in_units(units)
    model = load(Path(write("net.yaml", VOWELS)))
    facts = ntc.certify("net.yaml", samples=1, snapped="snapped.nir")
    assert facts["snapped"]["hash"] == facts["hash"]
    snapped, inputs = load(Path("snapped.yaml")), model.data.inputs
    before, after = (
        outputs_of(FloatEngine(each.graph), inputs).sum(axis=1).argmax(axis=1) for each in (model, snapped)
    )
    assert np.mean(before == after) > 0.98


def test_a_model_is_not_snapped_if_only_its_data_shows_where_the_inputs_lie():
    np.savez("data.npz", inputs=np.random.default_rng(0).normal(1000, 0.5, (4, 20, 2)))
    layers = "layers: [{name: a, type: li, decay: 0.5, weights: [[0.7, -0.7]]}]"
    write("net.yaml", f"data: data.npz\ninput: {{range: [-5000, 5000]}}\n{layers}")
    assert "range is too wide" in refusal("certify", "net.yaml", "--samples", 1, "--snapped", "snapped.nir")
    assert not Path("snapped.nir").exists()

"""Encoders in front of a network, and counts behind it."""

from pathlib import Path

import numpy as np
import pytest

import ntc
from exactness import assert_clean_under_sanitizers, assert_exact_everywhere, hard_inputs
from helpers import MODELS, cli_json, outputs_of, refusal, write
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load

COPY = "{name: copy, type: delay, steps: 0}"


def model(encoder, layers=COPY, inputs="size: 1, range: [-100, 4095]"):
    return load(Path(write("net.yaml", f"input: {{{inputs}}}\nencoder: [{encoder}]\nlayers: [{layers}]")))


def both(built, series):
    inputs = np.reshape(series, (1, len(series), -1))
    return [outputs_of(engine, inputs)[0].T for engine in (FloatEngine(built.graph), IntEngine(built.program))]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("against: previous", [[1, 0, 0, 1, 0, -1, 0]]),
        ("against: previous, start: first, emit: rises", [[0, 0, 0, 1, 0, 0, 0]]),
        ("against: tracking, start: first", [[0, 0, 1, 1, 1, -1, -1]]),
        ("against: tracking, start: first, emit: rises_falls", [[0, 0, 1, 1, 1, 0, 0], [0, 0, 0, 0, 0, 1, 1]]),
    ],
)
def test_delta_modulation(keys, expected):
    for got in both(model(f"{{type: delta, threshold: 2.5, {keys}}}"), [10, 12, 14, 20, 20, 10, 10]):
        assert got.tolist() == expected


def test_rate_coding_has_the_rate_and_follows_its_seed():
    def spikes(seed):
        built = model(f"{{type: rate, full: 200, seed: {seed}}}", inputs="size: 5, range: [-9, 255]")
        in_float, in_int = both(built, np.tile([-9, 0, 20, 150, 200], (3000, 1)))
        assert np.array_equal(in_float, in_int)
        return in_int

    assert spikes(1).mean(axis=1) == pytest.approx([0, 0, 0.1, 0.75, 1], abs=0.02)
    assert abs(np.corrcoef(spikes(1)[3], spikes(2)[3])[0, 1]) < 0.06


@pytest.mark.parametrize(("high", "event_bits"), [(4095, 16), (2**23, 32)])
def test_normalising_loses_nothing_of_the_sensor(high, event_bits):
    built = model("{type: normalise, mean: [2048, 7], std: [300, 250]}", inputs=f"size: 2, range: [0, {high}]")
    raw = np.array([[0, 1], [2048, 7], [2049, high]])
    in_float, in_int = both(built, raw)
    assert pytest.approx((raw - [2048, 7]) / [300, 250]) == in_float.T
    assert abs(in_int - in_float).max() <= 0.5 / 300
    assert built.program["input"].format.value_bits == event_bits


@pytest.mark.parametrize(
    ("key", "expected"), [("window: 3", [1, 2, 2, 2, 1, 1, 0]), ("decay: 0.5", [1, 1.5, 0.75, 1.375])]
)
def test_counts(key, expected):
    built = load(
        Path(write("net.yaml", f"input: {{size: 1, kind: binary}}\nlayers: [{{name: n, type: count, {key}}}]"))
    )
    for got in both(built, [1, 1, 0, 1, 0, 0, 0]):
        assert got[0, : len(expected)].tolist() == expected


@pytest.mark.parametrize(
    ("encoder", "last"),
    [
        ("{type: normalise, mean: 2000, std: [1, 20, 300]}, {type: rate, full: 2}", "window: 300"),
        ("{type: delta, threshold: [1, 0.3, 900], against: tracking}", "window: 5"),
        ("{type: delta, threshold: 40, against: previous, emit: rises_falls, start: first}", "decay: 0.9"),
    ],
)
def test_the_c_is_exact(encoder, last):
    built = model(encoder, f"{{name: n, type: count, {last}}}", "size: 3, range: [-100, 4095]")
    assert_exact_everywhere(built.program, hard_inputs(built.graph))
    assert_clean_under_sanitizers(built.program, hard_inputs(built.graph))


def test_a_trained_model_takes_raw_integers_from_a_table_and_gives_a_running_count():
    folder = MODELS / "snntorch_imu_rleaky_zero"
    data = np.load(folder / "data.npz")
    raw = np.rint(data["inputs"][:6] * 500 + 9000).astype(int)
    header = "sample;label;" + ";".join(f"c{k}" for k in range(raw.shape[2]))
    rows = [";".join(map(str, [n, data["labels"][n], *row])) for n, sample in enumerate(raw) for row in sample]
    write("raw.csv", "\n".join([header, *rows]))
    keys = f"model: {folder / 'model.nir'}\nframework: snntorch\nreset: zero_next\ndata: raw.csv"
    write(
        "net.yaml",
        f"{keys}\nencoder: {{type: normalise, mean: 9000, std: 500}}\nlayers: [{{name: n, type: count, window: 999}}]",
    )

    assert cli_json("check", "net.yaml")["bit_exact"]
    counts = ntc.run("net.yaml")["outputs"][:, -1]
    assert np.array_equal(counts.argmax(axis=1), data["expected"][:6].sum(axis=1).argmax(axis=1))
    cli_json("compile", "net.yaml", "--target", "host")
    assert "Input: whole numbers" in Path("build/src/net.h").read_text()
    certified = ntc.certify("net.yaml")
    assert certified.ok
    assert not certified["unsupported"]


@pytest.mark.parametrize(("high", "threshold", "proved"), [(4095, 2.5, True), (4095, 2.3, False), (2**24, 2.5, False)])
def test_an_encoder_is_certified_only_where_float32_computes_it_exactly(high, threshold, proved):
    model(f"{{type: delta, threshold: {threshold}, against: tracking}}", inputs=f"size: 1, range: [0, {high}]")
    assert ntc.certify("net.yaml")["unsupported"] == ([] if proved else ["input"])


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("{type: delat, threshold: 1}", "net.yaml:2:12: unknown encoder type 'delat'; did you mean 'delta'?"),
        ("{type: delta, threshold: 1}", "the key 'against' is missing"),
        ("{type: normalise, std: 0}", "std must be above 0"),
        ("{type: rate, full: [1, 2]}", "full has 2 values; give 1, or 3"),
        ("{type: delta, threshold: 1e-12, against: previous}", "far out of scale"),
    ],
)
def test_a_wrong_encoder(encoder, message):
    write("net.yaml", f"input: {{size: 3, range: [0, 9]}}\nencoder: [{encoder}]\nlayers: [{COPY}]")
    assert message in refusal("compile", "net.yaml")

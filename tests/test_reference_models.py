"""Trained models from four frameworks, from `ntc init` to the virtual board."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import MODELS, SIM, cli, cli_json, refusal, shared

CASES = [
    "braille_subtract",
    "braille_zero",
    "braille_zero_nested",
    "neurobench_keywords",
    "norse_imu_cubalif",
    "norse_vowels_lifbox_li",
    "paper_lif_norse",
    "paper_lif_rockpool",
    "paper_nmnist_cnn",
    "rockpool_vowels_lif",
    "sinabs_mnist_iaf",
    "sinabs_vowels_lif",
    "snntorch094_tutorial_scalars",
    "snntorch_imu_rleaky_zero",
    "snntorch_mnist_analog",
    "snntorch_mnist_conv",
    "snntorch_mnist_rate",
    "snntorch_mnist_zero",
    "snntorch_vowels_beta1",
    "snntorch_vowels_membrane_readout",
    "snntorch_vowels_rsynaptic",
    "spikingjelly_mnist_conv",
]
KEEP_SPIKES = [
    "snntorch_mnist_rate",
    "snntorch_mnist_analog",
    "snntorch_mnist_zero",
    "snntorch_vowels_rsynaptic",
    "snntorch_imu_rleaky_zero",
]


def init(case, output="net.yaml", weights=16):
    folder = shared("corpus") / case
    framework = next((name for name in ("norse", "sinabs", "rockpool") if name in case), "snntorch")
    dt = ["--dt", 1e-4] if case == "paper_lif_norse" else []
    options = ["--data", folder / "data.npz", "--framework", framework, *dt, "--weights", weights]
    cli("init", folder / "model.nir", *options, "-o", output)
    return np.load(folder / "data.npz")["expected"]


@functools.cache
def outputs(case):
    with tempfile.TemporaryDirectory() as scratch:
        net = Path(scratch, "net.yaml")
        return init(case, net), *(ntc.run(net, engine=engine)["outputs"] for engine in ("float", "int"))


def same_class(case):
    expected, _, got = outputs(case)
    return got.sum(1).argmax(1) == expected.sum(1).argmax(1)


@pytest.mark.parametrize("case", CASES)
def test_float_reproduces_the_framework_and_integers_keep_its_results(case):
    expected, in_float, in_int = outputs(case)
    assert abs(in_float - expected).max() <= (1e-4 if expected.dtype.kind == "f" else 0)
    assert same_class(case).mean() >= 0.97
    assert case not in KEEP_SPIKES or (in_int == expected).all(axis=(1, 2)).mean() >= 0.9


def test_the_class_is_kept_over_all_cases():
    assert np.concatenate([same_class(case) for case in CASES]).mean() >= 0.99


@pytest.mark.parametrize("weights", [8, 16, 32])
@pytest.mark.parametrize("case", CASES)
def test_integer_model_host_c_and_virtual_m4_agree(case, weights):
    init(case, weights=weights)
    assert [link["ok"] for link in cli_json("check", "net.yaml")["links"]] == [True] * 4


@pytest.mark.parametrize(("weights", "budget"), [(8, 24_000), (16, 42_000)])
def test_mnist_stays_within_its_cycles_and_ram(weights, budget):
    """The estimate is a count, the same on every machine."""
    folder = MODELS / "snntorch_mnist_rate"
    cli("init", folder / "model.nir", "--data", folder / "data.npz", "--framework", "snntorch", "--weights", weights)
    facts = cli_json("hil", "net.yaml", "--port", SIM)
    assert (facts["bit_exact"], facts["samples"], facts["cycles"]["source"]) == (True, 200, "estimated")
    assert 10_000 < facts["cycles"]["mean"] <= budget
    assert facts["ram_bytes"] + facts["stack_bytes"] < facts["firmware_ram_bytes"] < 10_000


def test_the_shares_that_check_reports():
    case = "snntorch_imu_rleaky_zero"
    expected, _, got = outputs(case)
    init(case)
    facts = cli_json("check", "net.yaml", "--target", "host")
    assert facts["identical_share"] == (got == expected).all(axis=(1, 2)).mean() < 1
    assert facts["class_share"] == same_class(case).mean()
    assert facts["reference_accuracy"] == json.loads(shared(f"corpus/{case}/case.json").read_text())["accuracy"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dangling_inner_edge", "names 'lif', which is not a node"),
        ("edge_names_missing_node", "names 'lif1', which is not a node"),
        ("conv_without_input_shape", "is a Conv2d"),
        ("width_mismatch", "0 Input nodes"),
    ],
)
def test_malformed_real_files_are_refused(name, message):
    assert message in refusal("init", shared(f"awkward/{name}.nir"), "--framework", "snntorch")


def test_a_time_axis_in_the_input_s_shape_is_ignored():
    cli("init", shared("awkward/time_axis_in_input.nir"), "--framework", "sinabs")
    assert [layer["size"] for layer in cli_json("compile", "net.yaml", "--target", "host")["layers"]] == [8, 4]

"""Trained models from five frameworks, from `ntc init` to the virtual board."""

import re
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import (
    EXHAUSTIVE,
    MODELS,
    SIM,
    cli,
    cli_json,
    host_engine,
    outputs_of,
    reference_model,
    refusal,
    shared,
    virtual_m4,
    write,
)
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.verify.exact import compare_exactly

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


def init(case):
    folder = reference_model(case)
    framework = next((name for name in ("norse", "sinabs", "rockpool", "spikingjelly") if name in case), "snntorch")
    framework = "sinabs" if case == "paper_nmnist_cnn" else framework
    dt = ["--dt", 1e-4] if case == "paper_lif_norse" else []
    rounded = cli_json("init", folder / "model.nir", "--data", folder / "data.npz", "--framework", framework, *dt)
    return np.load(folder / "data.npz"), rounded["rounded_samples"]


@pytest.mark.parametrize("case", CASES)
def test_from_init_to_the_virtual_board(case):
    data, rounded = init(case)
    expected = data["expected"]
    # The file now states all that the data settled, and a model without data loads sooner.
    text = re.sub(r"(?m)^data:.*", "", Path("net.yaml").read_text())
    write("net.yaml", text)
    model = load(Path("net.yaml"))
    inputs = data["inputs"].reshape(*expected.shape[:2], -1)
    in_float, in_int = (outputs_of(engine, inputs) for engine in (FloatEngine(model.graph), IntEngine(model.program)))
    assert len(rounded) == (case == "paper_nmnist_cnn")
    assert np.delete(abs(in_float - expected), rounded, axis=0).max() <= (1e-4 if expected.dtype.kind == "f" else 0)
    assert np.mean(in_int.sum(1).argmax(1) == expected.sum(1).argmax(1)) >= 0.99
    assert case not in KEEP_SPIKES or (in_int == expected).all(axis=(1, 2)).mean() >= 0.9

    for weights in (8, 16, 32) if EXHAUSTIVE else [(16, 8, 32)[CASES.index(case) % 3]]:
        program = load(Path(write("net.yaml", text.replace("weights: 16", f"weights: {weights}")))).program
        assert compare_exactly(host_engine(program), inputs[:10]).ok
        with virtual_m4(program) as board:
            assert compare_exactly(board, inputs[:1, :100]).ok
    if case == "paper_nmnist_cnn":
        assert cli_json("compile", write("net.yaml", text), "--board", "nucleo_f446re")["firmware_ram_bytes"] <= 128_000


@pytest.mark.parametrize(("weights", "budget"), [(8, 9_500), (16, 16_000)])
def test_mnist_stays_within_its_cycles_and_ram(weights, budget):
    """The estimate is a count, the same on every machine."""
    folder = MODELS / "snntorch_mnist_rate"
    cli("init", folder / "model.nir", "--data", folder / "data.npz", "--framework", "snntorch", "--weights", weights)
    facts = cli_json("hil", "net.yaml", "--port", SIM, "--samples", 40)
    assert (facts["bit_exact"], facts["samples"], facts["cycles"]["source"]) == (True, 40, "estimated")
    assert budget / 2 < facts["cycles"]["mean"] <= budget
    assert facts["ram_bytes"] + facts["stack_bytes"] < facts["firmware_ram_bytes"] < 10_000


def test_the_shares_that_check_reports():
    case = "snntorch_imu_rleaky_zero"
    data = init(case)[0]
    expected, got = data["expected"], ntc.run("net.yaml")["outputs"]
    facts = cli_json("check", "net.yaml", "--target", "host")
    assert facts["identical_share"] == (got == expected).all(axis=(1, 2)).mean() < 1
    assert facts["class_share"] == np.mean(got.sum(1).argmax(1) == expected.sum(1).argmax(1))
    assert facts["reference_accuracy"] == np.mean(expected.sum(1).argmax(1) == data["labels"]) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dangling_inner_edge", "the edge lif1.input -> lif1.lif names 'lif', which is not a node"),
        ("edge_names_missing_node", "the edge lif1 -> fc2 names 'lif1', which is not a node"),
        ("width_mismatch", "no Input node for 'fc1'"),
    ],
)
def test_malformed_real_files_are_refused(name, message):
    assert message in refusal("init", shared(f"awkward/{name}.nir"), "--framework", "snntorch")


CNN = [2312, 4096, 4096, 1024, 512, 128, 256, 10]


@pytest.mark.parametrize(
    ("name", "options", "sizes"),
    [
        ("time_axis_in_input", ["sinabs"], [8, 4]),
        ("conv_without_input_shape", ["sinabs"], CNN),
        ("flatten_counts_batch_axis", ["sinabs"], CNN),
        ("mixed_parameter_shapes", ["nir", "--dt", 1e-4], [1, 1]),
        ("rockpool_lost_recurrence", ["rockpool"], [8, 4]),
    ],
)
def test_odd_real_files_whose_meaning_is_clear_compile(name, options, sizes):
    cli("init", shared(f"awkward/{name}.nir"), "--framework", *options)
    assert [layer["size"] for layer in cli_json("compile", "net.yaml", "--target", "host")["layers"]] == sizes

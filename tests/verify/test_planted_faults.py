"""The checks can fail, and say where."""

import re
from pathlib import Path

import numpy as np
import pytest

from helpers import MODELS, SIM, cli, cli_json, generated, write
from ntc.frontend.load import load

MNIST = MODELS / "snntorch_mnist_rate"
NEURON, NEURONS = 20, 128


@pytest.fixture
def planted():
    """Compiles a model. Returns the place of a weight's word in its table, and where its lowest bit must first show."""
    inputs = np.load(MNIST / "data.npz")["inputs"][:3]
    np.savez("data.npz", inputs=inputs)
    write(
        "net.yaml",
        f"name: net\nmodel: {MNIST / 'model.nir'}\ndata: data.npz\nframework: snntorch\nreset: subtract_next",
    )
    cli("compile", "net.yaml")
    source = np.flatnonzero(~inputs[0, :2].any(axis=0) & inputs[0, 2].astype(bool))[0]
    index = (source * NEURONS + NEURON) // 2  # an even neuron's weight is the low half of a word
    return index, {"sample": 0, "step": 2, "layer": "1", "variable": "v", "neuron": NEURON}


def assert_caught(command, place):
    facts = cli_json(*command, status=1)
    assert not facts["bit_exact"]
    assert place.items() <= facts["difference"].items()
    assert f"sample 0, step 2, layer '1', neuron {NEURON}: v is" in cli(*command, status=1).stdout
    return facts


def test_one_bit_of_a_weight_in_the_c(planted):
    index, place = planted
    path = Path("build/src/net_params.c")
    text = path.read_text()
    start = text.index(".weights")
    number = list(re.finditer(r"-?\d+", text[start:]))[index]
    path.write_text(text[: start + number.start()] + str(int(number[0]) ^ 1) + text[start + number.end() :])

    assert_caught(["check", "build"], place)
    assert assert_caught(["hil", "--port", SIM], place)["spike_agreement"] == 1  # no spike gives it away


def test_one_bit_of_a_weight_in_the_firmware(planted):
    index, place = planted
    table = generated(load(Path("net.yaml")).program)[0].layers[1].constants["weights"].values
    elf = bytearray(Path("build/firmware.elf").read_bytes())
    elf[elf.index(table.tobytes()) + 4 * index] ^= 1
    Path("build/firmware.elf").write_bytes(elf)

    assert [link["ok"] for link in assert_caught(["check", "build"], place)["links"][3:]] == [True, False]
    assert assert_caught(["hil", "--port", SIM], place)["spike_agreement"] == 1


def small_build(name, old, new):
    np.savez("data.npz", inputs=np.tile([1, 0], (2, 4, 1)))
    layer = "{name: a, type: lif, decay: 0.5, reset: zero, weights: [[1.3, 0.5]]}"
    cli("compile", write("net.yaml", f"data: data.npz\nlayers: [{layer}]"))
    path = Path("build/src", name)
    text, count = re.subn(old, new, path.read_text())
    assert count
    path.write_text(text)


def test_a_weight_that_the_data_never_uses():
    small_build("net_params.c", r"(\n +6\d{4}, )4(\d{4})", r"\g<1>5\2")
    assert "FAILED: on made-up inputs" in cli("check", "build", status=1).stdout


def test_a_wrong_output_beside_a_right_state():
    small_build("net.c", r"\(net_output_t\)1", "0")
    for command in (["check", "build"], ["hil", "--port", SIM]):
        assert cli_json(*command, status=1)["difference"]["variable"] == "returned output"


def test_a_fault_in_the_tuned_kernel_alone():
    small_build("net_kernels.c", r"(lsls r\d, r\d), #15", r"\1, #17")
    assert [link["ok"] for link in cli_json("check", "build", status=1)["links"][3:]] == [True, False]
    assert cli_json("hil", "--port", SIM, status=1)["spike_agreement"] == 0

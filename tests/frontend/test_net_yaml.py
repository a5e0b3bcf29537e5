"""net.yaml: listed layers, stored files, and mistakes."""

from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import EXAMPLE, cli, ports, refusal, snntorch_lif, write, write_nir
from ntc.frontend.load import load

NIR = "model: model.nir\nframework: snntorch\nreset: zero\n"
LAYER = "layers:\n  - name: a\n    type: lif\n    weights: w.npy\n    decay: 0.9\n    reset: zero\n"

# Every key of format 1. Later releases must go on reading these two files as they are.
STORED_NIR = """\
format: 1
name: stored
model: model.nir
data: data.npz
precision: {weights: 8}
input: {size: 2, kind: analog, range: [-2, 4.5]}
framework: snntorch
dt: 1e-3
reset: zero_next
fire: ">="
multi_spike: false
floor: -3
nodes:
  lif: {reset: subtract, fire: ">", multi_spike: true, floor: none, emit: spikes, span: 64, max_spikes: 5,
        precision: {weights: 32}}
"""
STORED_LAYERS = """\
format: 1
input: {kind: count, range: [0, 7]}
layers:
  - {name: a, type: cubalif, weights: w.npy, bias: "p.npz:bias", recurrent: "p.npz:loop", decay: [0.5, 0.25, 1],
     synapse_decay: 0.5, threshold: 2, v_reset: -1, reset: zero, fire: ">=", floor: -4, span: 100}
  - {name: b, type: if, from: input, weights: [[1, 0.5]], reset: subtract, multi_spike: true, max_spikes: 20}
  - {name: c, type: li, decay: 0, inputs: [{from: a, weights: [[1, 2, 4]]}, {from: b, weights: [8]}]}
  - {name: unused, type: i, weights: [1], precision: {weights: 8}}
output: c
"""


@pytest.fixture(autouse=True)
def _files(_in_a_scratch_folder):
    weights = np.array([[1.0, 0], [0, 1], [1, -1]])
    np.save("w.npy", weights)
    np.savez("p.npz", bias=[0, 0, 1], loop=-np.eye(3)[::-1])
    np.savez("data.npz", inputs=[[[2, 0], [0, 3], [1, 1]]])
    write_nir(ports(2, 3, fc=nir.Linear(weights), lif=snntorch_lif(3)))


def test_a_stored_net_with_a_nir_model():
    graph = load(Path(write("net.yaml", STORED_NIR))).graph
    source, layer = graph.layers
    assert (graph.name, source.kind, source.low, source.high) == ("stored", "analog", -2, 4.5)
    assert (str(layer.firing), layer.floor) == ("fire >, reset subtract, multi-spike", None)
    assert (layer.span, layer.max_spikes, layer.weight_bits) == (64, 5, 32)


@pytest.mark.parametrize("engine", ["float", "int", "c"])
def test_a_stored_net_with_listed_layers(engine):
    # a fires [1 0 1], [0 1 0], [0 0 0]; b fires 2, 1, 2.
    outputs = ntc.run(write("net.yaml", STORED_LAYERS), data="data.npz", engine=engine)["outputs"]
    assert outputs.ravel().tolist() == [21, 10, 16]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NIR + "rest: zero", "net.yaml:4:1: unknown key 'rest'; did you mean 'reset'?"),
        (NIR + "precision:\n  wieghts: 8", "net.yaml:5:3: unknown key 'wieghts'; did you mean 'weights'?"),
        (NIR + "precision: {weights: 12}", "net.yaml:4:13: weights cannot be 12; choose from 4, 8, 16, 32"),
        (NIR + "precision: 8", "net.yaml:4:1: precision must hold `key: value` pairs such as"),
        (NIR + "nodes:\n  lif: {spam: 1}", "net.yaml:5:9: unknown key 'spam'; did you mean 'span'?"),
        (
            NIR + "nodes:\n  lif: {precision: {weight: 8}}",
            "net.yaml:5:21: unknown key 'weight'; did you mean 'weights'",
        ),
        (NIR + "nodes:\n  lfi1: {}\n  lif1: {}", "net.yaml:5:3: the model has no neurons named 'lfi1'"),
        (NIR + "nodes: {lif: {norm_input: true}}", "net.yaml:4:15: norm_input does not apply to node 'lif'"),
        (NIR.replace("zero", "zeros"), "net.yaml:3:1: reset cannot be 'zeros'; did you mean 'zero'?"),
        (NIR.replace("model.nir", "modle.nir"), "did you mean 'model.nir'?"),
        (NIR + "reset: none", "net.yaml:4:1: found duplicate key"),
        (NIR + "fire: >=\n", 'YAML needs quotes here: fire: ">" or fire: ">="'),
        (NIR + "fire: >\n", "net.yaml:4:1: fire cannot be ''; YAML needs quotes"),
        (NIR + "input:\n\tkind: count", "indent with spaces"),
        (NIR + "input: {kind: analog}", "net.yaml:4:1: analog input needs `range: [low, high]`"),
        (NIR + "input: {range: [1]}", "net.yaml:4:9: range needs two numbers"),
        (NIR + "dt: -1", "net.yaml:4:1: dt cannot be -1"),
        (NIR + "format: 2", "net.yaml:4:1: this ntc reads format 1, not 2; upgrade ntc"),
        ("", "net.yaml: the file must hold `key: value` pairs"),
        ("name: x", "give either `model:`"),
        (LAYER + "    tua: 3", "net.yaml:7:5: unknown key 'tua'"),
        (LAYER.replace("decay", "decai"), "net.yaml:5:5: unknown key 'decai'; did you mean 'decay'?"),
        (LAYER.replace("lif", "cubalfi"), "net.yaml:3:5: unknown layer type 'cubalfi'; did you mean 'cubali"),
        (LAYER.replace("    reset: zero\n", ""), "net.yaml:2:5: a layer of type lif needs its reset"),
        (LAYER.replace("lif", "if"), "net.yaml:5:5: a layer of type if has no decay"),
        (LAYER.replace("0.9", "1.5"), "net.yaml:5:5: decay is the share kept per step"),
        (LAYER.replace("w.npy", "p.npz:bais"), "did you mean 'bias'?"),
        (LAYER + "    bias: [1, 2]", "net.yaml:7:5: bias has 2 values; give 1, or 3"),
        (LAYER + "    from: inptu", "net.yaml:7:5: no layer is named 'inptu'; did you mean 'input'?"),
        (LAYER + "    inputs: [{form: a}]", "net.yaml:7:15: unknown key 'form'; did you mean 'from'?"),
        (
            LAYER + "  - {name: b, type: i, weights: w.npy}",
            "net.yaml:7:24: these weights take 2 values and 'a' gives 3",
        ),
        (LAYER + "reset: zero", "net.yaml:7:1: at the top level, reset applies only to a NIR `model:`"),
        ("a: " + "[" * 5000, "nested past the limit"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "aliases expand"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_gets_its_place_and_a_remedy(text, message):
    assert message in refusal("compile", write("net.yaml", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding):
    Path("windows.yaml").write_bytes(
        ("\r\n" + NIR.replace("zero", "Zero  ").replace("\n", "\r\n\r\n")).encode(encoding)
    )
    assert load(Path("windows.yaml")).program.hash == load(Path(write("net.yaml", NIR))).program.hash


def test_paths_are_relative_to_the_file():
    Path("deep er").mkdir()
    cli("init", EXAMPLE.with_name("vowels.nir"), "--data", EXAMPLE.with_name("data.npz"), "-o", "deep er/net.yaml")
    assert load(Path("deep er/net.yaml")).program.hash == load(EXAMPLE).program.hash

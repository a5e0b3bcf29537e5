import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import ntc
import ntc.commands.tune  # now, so that it keeps its own `kept_share` when a test replaces the search's
from helpers import EXAMPLE, MODELS, cli_json, refusal, write
from ntc.board_files import BOARDS
from ntc.frontend.load import load
from ntc.frontend.yaml_precision import with_precision
from ntc.passes.state_widths import StateWidths
from ntc.verify import precision


def small_network(samples=40):
    """At 8 bits, layer `fine` changes its spikes, and `coarse` has weights that every width holds."""
    random = np.random.default_rng(0)
    Path("model").mkdir()
    np.savez("model/weights.npz", fine=random.normal(0.1, 0.4, (24, 8)), coarse=random.integers(-3, 5, (3, 24)) / 8)
    np.savez("model/data.npz", inputs=random.random((samples, 30, 8)) < 0.4)
    layers = "".join(
        f"\n  - {{name: {name}, type: lif, decay: 0.9, reset: zero, weights: 'weights.npz:{name}', threshold: 1.01}}"
        for name in ("fine", "coarse")
    )
    return write("model/net.yaml", f"data: data.npz\nlayers:{layers}")


def test_keeping_the_class_nearly_halves_the_flash_of_mnist():
    folder = MODELS / "snntorch_mnist_rate"
    ntc.init(folder / "model.nir", data=folder / "data.npz", framework="snntorch")
    facts = cli_json("tune", "net.yaml", "--keep", "class")
    assert facts["flash_bytes"] <= 0.55 * facts["before"]["flash_bytes"]
    assert facts["held_out"]["kept_share"] >= 0.98
    assert (facts["tuning"]["samples"], facts["held_out"]["samples"]) == (100, 100)
    assert facts["cycles"]["source"] == "estimated"
    assert cli_json("compile", "tuned.yaml")["flash_bytes"] == facts["flash_bytes"]


def test_each_layer_gets_its_own_width_and_the_halves_stay_apart(monkeypatch):
    seen, kept_share = [], precision.kept_share
    monkeypatch.setattr(precision, "kept_share", lambda *given: seen.append(given[2].inputs) or kept_share(*given))
    facts = cli_json("tune", small_network(), "--keep", "spikes", "--share", 0.9, "-o", "out/tuned.yaml")
    assert facts["weights"] == {"fine": 16, "coarse": 8}
    assert [layer.weight_bits for layer in load(Path("out/tuned.yaml")).graph.layers[1:]] == [16, 8]
    assert len({sample.tobytes() for inputs in seen for sample in inputs}) == facts["held_out"]["samples"] == 20


LIF = {"type": "lif", "decay": 0.9, "reset": "zero"}
LONG_STEP = "".join(f"value{k} = 0.5 * value{k} + 0.25 * x\n" for k in range(9)) + "z = value0 + value8 > 0.3"


@pytest.mark.parametrize(
    ("keys", "layer"),
    [
        ({"data_format": {"time_first": True}}, LIF),
        ({"latency": 2, "sample_steps": [12, 12]}, LIF),
        ({}, {"type": "cell", "emit": "z", "step": LONG_STEP}),
    ],
    ids=["time first", "latency", "a step longer than a file's name"],
)
def test_what_compiles_can_be_tuned(keys, layer):
    random = np.random.default_rng(0)
    np.save("w.npy", random.normal(0.2, 0.5, (4, 6)))
    np.savez("data.npz", inputs=random.random((12, 12, 6)) < 0.3)
    write("net.yaml", json.dumps({"data": "data.npz", "layers": [{"name": "a", "weights": "w.npy", **layer}], **keys}))
    assert cli_json("tune", "net.yaml")["tuning"]["samples"] == 6


def test_the_greedy_search_of_deep_networks_finds_the_same(monkeypatch):
    monkeypatch.setattr(precision, "EXHAUSTIVE_LAYERS", 1)
    model = load(Path(small_network()))
    search = precision.Search([(model.graph, model.data)], StateWidths(model.graph, None), "spikes", lambda _: None)
    [found] = search.keeping(0.9, {}, lambda _: True)
    assert precision.by_layer(found, "weights") == {"fine": 16, "coarse": 8}


@pytest.mark.parametrize("trained", [True, False])
def test_widths_and_paths_reach_their_entries_among_encoders_and_other_layers(trained):
    Path("model").mkdir()
    np.savez("model/p.npz", std=np.full(12, 2.0), w=np.ones((2, 9 if trained else 12)))
    text = "input: {range: [-9, 9]}\nencoder: {type: normalise, std: 'p.npz:std'}\n"
    text += f"model: {EXAMPLE.with_name('vowels.nir')}\nframework: snntorch\nreset: zero\n" * trained
    net = Path(write("model/net.yaml", text + "layers: [{name: a, type: li, decay: 0, weights: 'p.npz:w'}]"))
    model = load(net)
    widths = dict(zip(precision.weight_counts(model.graph), (8, 32, 4), strict=False))
    graph = load(Path(write("tuned.yaml", json.dumps(with_precision(net, model, widths, {}, Path()))))).graph
    assert {name: graph[name].weight_bits for name in widths} == widths
    assert len(widths) == 1 + 2 * trained


@pytest.mark.parametrize(("budget", "tried"), [("--max-flash", [8, 4]), ("--max-cycles", [8])])
def test_a_budget_that_cannot_be_met_fails_and_writes_nothing(budget, tried):
    facts = cli_json("tune", small_network(), "--keep", "spikes", "--share", 0.9, budget, 100, status=1)
    assert [dear["weights"] for dear in facts["over_budget"]] == [{"fine": 16, "coarse": bits} for bits in tried]
    assert not Path("tuned.yaml").exists()


def board_with(flash, ram=0x2_0000):
    """Without copies in RAM, which a smaller board would do without."""
    text = (BOARDS / "nucleo_f446re.toml").read_text().partition("platformio")[0]
    text = re.sub(r"copies = \w+", "copies = 0", text)
    return write("my board.toml", text.replace("0x8_0000", str(flash)).replace("0x2_0000", str(ram)))


def wide_network():
    """Layer `wide` takes 40,000 bytes at 16 bits, and `narrow` 600."""
    random = np.random.default_rng(0)
    np.savez("w.npz", wide=random.normal(0.005, 0.05, (100, 200)), narrow=random.normal(0, 0.2, (3, 100)))
    np.savez("data.npz", inputs=random.normal(size=(32, 10, 4)) @ random.normal(size=(4, 200)) > 0)
    entries = (f"{{name: {n}, type: lif, decay: 0.9, reset: zero, weights: 'w.npz:{n}'}}" for n in ("wide", "narrow"))
    return write("net.yaml", f"data: data.npz\nrequire: {{same_class: 0.5}}\nlayers: [{', '.join(entries)}]")


def test_a_model_that_does_not_fit_is_told_its_shortfall_and_a_command_that_mends_it():
    needs = cli_json("compile", wide_network(), "--board", board_with(2**19))
    flash, ram = needs["firmware_flash_bytes"], needs["firmware_ram_bytes"]
    error = " ".join(refusal("compile", "net.yaml", "--board", board_with(flash - 24_000, ram - 64)).split())
    assert [int(n.replace(",", "")) for n in re.findall(r"needs ([\d,]+) more", error)] == pytest.approx(
        [24_000, 64], abs=8
    )

    board = board_with(flash - 24_000)
    command = shlex.split(re.search("`ntc (.*?)`", refusal("compile", "net.yaml", "--board", board))[1])
    assert cli_json(*command)["weights"] == {"wide": 4, "narrow": 16}
    assert cli_json("compile", "tuned.yaml", "--board", board)["firmware_flash_bytes"] <= flash - 24_000

    facts = cli_json("tune", "net.yaml", "--board", board_with(flash, 1024), "-o", "none.yaml", status=1)
    assert list(facts["over_budget"][0]["shortfalls"]) == ["RAM"]
    assert not Path("none.yaml").exists()


def test_cycles_are_those_of_the_board():
    layer = {"name": "a", "type": "lif", "decay": 0.9, "reset": "zero", "weights": np.eye(4).tolist()}
    np.savez("data.npz", inputs=np.ones((4, 5, 4)))
    write("net.yaml", json.dumps({"data": "data.npz", "layers": [layer]}))
    facts = cli_json("tune", "net.yaml", "--board", "pico")
    assert facts["cost_on"] == "pico"
    assert facts["cycles"]["max"] == cli_json("hil", "tuned.yaml", "--port", "sim://pico")["cycles"]["max"]
    assert "cannot estimate the cycles" in refusal("tune", "net.yaml", "--board", "teensy41", "--max-cycles", 9000)


def test_a_budget_alone_gets_the_widths_that_fit_and_says_what_they_keep():
    facts = cli_json("tune", wide_network(), "--max-flash", 20_000)
    assert facts["weights"] == {"wide": 4, "narrow": 16}
    assert facts["flash_bytes"] <= 20_000 and facts["meets_require"]
    assert 0.5 < facts["held_out"]["kept_share"] <= 1


@pytest.mark.parametrize("options", [[], ["--share", 0.7]])
def test_a_board_that_lacks_ram_gets_short_state_where_a_layer_can_take_it(options):
    """`slow` cannot decay in 16 bits. The span of `big` is as `init` would state it for 32."""
    random = np.random.default_rng(0)
    shapes = {"big": (400, 8), "slow": (500, 8), "last": (3, 400)}
    np.savez("w.npz", **{name: random.normal(0.02, 0.3, shape) for name, shape in shapes.items()})
    np.savez("data.npz", inputs=random.random((16, 10, 8)) < 0.4)
    own = {"big": {"span": 8192}, "slow": {"from": "input", "decay": 0.9999}, "last": {"from": "big"}}
    layers = [
        {"name": name, "type": "lif", "decay": 0.9, "reset": "zero", "weights": f"w.npz:{name}"} | own[name]
        for name in shapes
    ]
    write("net.yaml", json.dumps({"data": "data.npz", "require": {"same_class": 0.5}, "layers": layers}))
    ram = cli_json("compile", "net.yaml", "--board", board_with(2**19))["firmware_ram_bytes"]
    board = board_with(2**19, ram - 704)
    facts = cli_json("tune", "net.yaml", "--board", board, *options)
    assert cli_json("compile", "tuned.yaml", "--board", board)["firmware_ram_bytes"] <= ram - 704
    assert facts["state"] == {layer.name: layer.state_bits for layer in load(Path("tuned.yaml")).graph.layers[1:]}
    assert options or facts["state"] == {"big": 16, "slow": 32, "last": 32}


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (4, ["--keep", "clas"], "did you mean 'class'"),
        (4, ["--keep", "class", "--share", 98], "at most 1"),
        (4, ["--keep", "class", "--max-flash", 0], "at least 1"),
        (4, ["--keep", "class", "-o", "model/net.yaml"], "did not write this file"),
        (1, ["--keep", "class"], "at least 2 samples"),
    ],
)
def test_bad_input(samples, options, message):
    assert message in refusal("tune", small_network(samples), *options)

"""Conventions come from net.yaml, a framework's defaults or a recording, and are never guessed."""

import itertools
from pathlib import Path

import nir
import numpy as np
import pytest

import ntc
from helpers import MODELS, cli, cli_json, ports, refusal, snntorch_lif, write, write_nir
from ntc.frontend.load import load
from ntc.verify.recording import match_recording

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.integers(0, 2, (12, 40, 6))
FIRST, SECOND = RANDOM.normal(0.1, 0.7, (10, 6)), RANDOM.normal(0.1, 0.5, (4, 10))
ONE = np.ones(1)


def two_layers(cell):
    return write_nir(ports(6, 4, fc1=nir.Linear(FIRST), a=cell(10), fc2=nir.Linear(SECOND), b=cell(4)))


def sinabs_lif(size):
    return nir.LIF(tau=np.full(size, 6.0), r=np.ones(size), v_leak=np.zeros(size), v_threshold=np.full(size, 0.4))


def record(rules, inputs=INPUTS):
    np.savez("inputs.npz", inputs=inputs)
    write("truth.yaml", f"model: model.nir\ndata: inputs.npz\n{rules}")
    expected = ntc.run("truth.yaml", engine="float")["outputs"]
    np.savez("data.npz", inputs=inputs, expected=expected)
    return expected


def init(*options):
    cli("init", "model.nir", "--data", "data.npz", *options)
    return load(Path("net.yaml")).graph


@pytest.mark.parametrize(
    "folder", sorted(set(MODELS.glob("*/")) - set(MODELS.glob("*_conv"))), ids=lambda folder: folder.name
)
def test_a_real_export_is_reproduced(folder):
    framework = folder.name.split("_")[0]
    cli("init", folder / "model.nir", "--data", folder / "data.npz", "--framework", framework)
    cli("run", "net.yaml", "--engine", "float", "-o", "out.npz")
    assert np.allclose(np.load("out.npz")["outputs"], np.load(folder / "data.npz")["expected"], rtol=0, atol=1e-4)


RESETS = ["subtract_next", "zero", "zero_next", "subtract_guarded"]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(RESETS, [*RESETS, "none"])))
def test_each_node_s_reset_is_found(first, second):
    two_layers(snntorch_lif)
    record(f"framework: snntorch\nnodes: {{a: {{reset: {first}}}, b: {{reset: {second}}}}}")
    graph = init("--framework", "snnTorch")
    assert (graph["a"].firing.reset, graph["b"].firing.reset) == (first, second)


def test_a_membrane_readout_is_found():
    two_layers(snntorch_lif)
    record("framework: snntorch\nreset: zero\nnodes: {b: {reset: none, emit: membrane}}")
    graph = init("--framework", "snntorch")
    assert (graph["a"].firing.reset, graph["b"].firing, graph["b"].emit) == ("zero", None, "membrane")


def test_departures_from_the_defaults_are_found_together():
    two_layers(sinabs_lif)
    expected = record("framework: sinabs\nfloor: -1\nnorm_input: false\nmulti_spike: false\nreset: zero")
    assert expected.any()
    a = init("--framework", "sinabs")["a"]
    assert (a.floor, a.firing.reset, a.firing.multi_spike, a.gain[0]) == (-1, "zero", False, 1)


def test_defaults_hold_where_the_recording_allows_more():
    folder = MODELS / "sinabs_mnist_iaf"
    arguments = ["init", folder / "model.nir", "--data", folder / "data.npz"]
    message = refusal(*arguments)
    assert "fits several conventions" in message
    assert "floor: none" in message
    assert "floor: -1" in message
    cli(*arguments, "--framework", "sinabs")
    assert [layer.floor for layer in load(Path("net.yaml")).graph.layers[1:]] == [None, None]


def test_the_framework_is_found_where_only_one_fits():
    folder = MODELS / "snntorch_imu_rleaky_zero"
    assert cli_json("init", folder / "model.nir", "--data", folder / "data.npz")["framework"] == "snntorch"
    assert cli_json("check", folder / "model.nir", "--data", folder / "data.npz", "--target", "host")["bit_exact"]


def test_snntorch_without_a_recording_or_a_reset_is_refused_with_lines_that_work():
    two_layers(snntorch_lif)
    np.savez("data.npz", inputs=INPUTS)
    message = refusal("init", "model.nir", "--data", "data.npz", "--framework", "snntorch")
    assert not Path("net.yaml").exists()
    assert all(f"reset: {reset}" in message for reset in RESETS)
    assert "reset: subtract_next" in refusal("compile", "model.nir")

    write("net.yaml", "model: model.nir\nframework: snntorch\nnodes: {a: {reset: zero}}")
    assert "reset: subtract_next" in refusal("compile", "net.yaml")
    lines = [line.strip() for line in message.splitlines() if line.startswith("    ")]
    write("net.yaml", "\n".join(["model: model.nir", *lines]))
    cli("compile", "net.yaml", "--target", "host")


def test_a_recording_too_quiet_to_tell_resets_apart_is_refused():
    two_layers(snntorch_lif)
    record("framework: snntorch\nreset: zero", INPUTS[:, :1])
    message = refusal("init", "model.nir", "--data", "data.npz", "--framework", "snntorch")
    assert "fits several conventions" in message
    assert "reset: zero" in message
    assert "reset: subtract_next" in message


def test_a_recording_that_nothing_reproduces_is_refused_at_its_first_difference():
    two_layers(snntorch_lif)
    expected = record("framework: snntorch\nreset: zero")
    expected[5, 17, 2] = 1 - expected[5, 17, 2]
    np.savez("data.npz", inputs=INPUTS, expected=expected)
    place = "sample 5, step 17, layer 'b', neuron 2"
    assert place in refusal("init", "model.nir", "--data", "data.npz", "--framework", "snntorch")

    write("net.yaml", "model: model.nir\ndata: data.npz\nframework: snntorch\nreset: zero")
    assert place in refusal("compile", "net.yaml")
    assert f"FAILED: first differs at {place}" in cli("check", "net.yaml", "--target", "host", status=1).stdout


@pytest.mark.parametrize(("margin", "status"), [(1e-7, 0), (1e-3, 1)])
def test_a_difference_counts_as_rounding_only_within_float32_s_reach(margin, status):
    write_nir(ports(1, 1, fc=nir.Linear(np.ones((1, 1))), a=snntorch_lif(1)))
    inputs = np.array([[[1 - margin]], [[2.0]], [[0.5]]])
    np.savez("data.npz", inputs=inputs, expected=[[[1]], [[1]], [[0]]])
    write("net.yaml", "model: model.nir\ndata: data.npz\nframework: snntorch\nreset: zero")
    cli("check", "net.yaml", "--target", "host", status=status)


def test_a_close_call_excuses_only_what_follows_from_it():
    write_nir(ports(1, 1, fc=nir.Linear(np.ones((1, 1))), a=snntorch_lif(1)))
    write("net.yaml", "model: model.nir\ndata: data.npz\nframework: snntorch\nreset: zero")
    for spikes, status in (([1, 0, 1], 0), ([0, 1, 0], 0), ([1, 1, 0], 1), ([1, 0, 7], 1)):
        np.savez("data.npz", inputs=[[[1 - 1e-7], [0.6], [0.6]]], expected=np.reshape(spikes, (1, 3, 1)))
        cli("check", "net.yaml", "--target", "host", status=status)


def test_weights_on_a_coarse_grid_match_their_float32_run_despite_many_ties():
    first, second = ((np.rint(7 * w) / 7).astype(np.float32) for w in (FIRST, SECOND))
    cells = {"a": snntorch_lif(10, 0.5), "b": snntorch_lif(4, 0.5)}
    write_nir(ports(6, 4, fc1=nir.Linear(first), a=cells["a"], fc2=nir.Linear(second), b=cells["b"]))
    membranes, expected = [np.float32(0)] * 2, []
    for z in INPUTS.astype(np.float32).transpose(1, 0, 2):
        for layer, weights in enumerate((first, second)):
            u = np.float32(0.5) * membranes[layer] + (z[:, None] * weights).sum(axis=2)
            z = (u > 1).astype(np.float32)
            membranes[layer] = u * (1 - z)
        expected.append(z)
    np.savez("data.npz", inputs=INPUTS, expected=np.stack(expected, 1))
    facts = cli_json("init", "model.nir", "--data", "data.npz", "--framework", "snntorch")
    assert len(facts["rounded_samples"]) > len(INPUTS) / 3
    assert "\nreset: zero " in Path("net.yaml").read_text()


def test_a_tie_is_excused_whichever_neuron_has_it():
    """A reset to zero leaves no trace of a close call that the first few ways of rounding all decide alike."""
    write_nir(ports(24, 24, a=snntorch_lif(24)))
    inputs = np.eye(24)[:, None]
    np.savez("data.npz", inputs=(1 + 1e-6) * inputs, expected=0 * inputs)
    stated = "framework: snntorch\nreset: zero\nnodes: {a: {emit: spikes}}"
    model = load(Path(write("net.yaml", f"model: model.nir\ndata: data.npz\n{stated}")))
    assert len(match_recording(model.graph, model.data).rounded) == 24


def test_a_membrane_read_before_its_reset_is_found():
    two_layers(snntorch_lif)
    assert record("framework: snntorch\nreset: zero_deferred\nnodes: {b: {emit: membrane}}").max() > 1
    assert init("--framework", "snntorch")["b"].firing.reset == "zero_deferred"


def test_a_recording_of_an_inner_layer_is_compared_too():
    two_layers(snntorch_lif)
    expected = record("framework: snntorch\nreset: zero")
    for key in ("hidden", "a.spikes"):
        np.savez("data.npz", inputs=INPUTS, expected=expected, **{key: np.zeros((12, 40, 10))})
        assert "layer 'a'" in cli("check", "truth.yaml", "--data", "data.npz", "--target", "host", status=1).stdout


def leaky(tau, r=1.0, **more):
    return nir.LIF(tau=tau * ONE, r=r * ONE, v_leak=more.pop("v_leak", 0) * ONE, v_threshold=ONE, **more)


def cuba(tau_syn, tau_mem, r=1.0, w_in=1.0):
    return nir.CubaLIF(tau_syn * ONE, tau_mem * ONE, r * ONE, 0 * ONE, ONE, w_in=w_in * ONE)


E = np.exp
RULES = [
    ("snntorch\nreset: zero", leaky(np.inf, np.inf), {"decay": 1, "gain": 1}),
    ("snntorch\nreset: zero", leaky(-1e-2, -100), {"decay": 1, "gain": 1}),
    ("snntorch\nreset: zero\ndt: 0.005", cuba(2e-4, 1e-3, 10, 2), {"decay": 0.9, "synapse_decay": 0.5, "gain": 1}),
    ("norse", cuba(5e-6, 1e-5), {"decay": 0.9, "synapse_decay": 0.8, "gain": 0.1}),
    ("norse\ndt: 0.01", leaky(5e-4, v_leak=0.5), {"decay": 0.8, "gain": 0.2, "leak": 0.1, "v_start": 0.5}),
    ("norse\nscaled_tau: false", leaky(5e-3), {"decay": 0.8, "gain": 0.2}),
    ("norse\nnodes: {a: {v_reset: '-0.5'}}", nir.IF(ONE, ONE), {"v_reset": -0.5, "v_start": -0.5}),
    ("norse", nir.IF(ONE, ONE), {"decay": 1, "gain": 1}),
    ("sinabs", leaky(4), {"decay": E(-0.25), "gain": 1 - E(-0.25)}),
    ("sinabs", nir.LI(4 * ONE, ONE, 0 * ONE), {"decay": E(-0.25), "gain": 1}),
    ("rockpool", cuba(0.01, 0.02, 10 * E(-0.1)), {"decay": E(-0.1), "synapse_decay": E(-0.2), "gain": E(-0.2)}),
    ("rockpool", nir.LI(0.01 * ONE, 10 * E(-0.1) * ONE, 0 * ONE), {"decay": E(-0.1), "gain": E(-0.1)}),
    ("spikingjelly", nir.IF(1e3 * ONE, ONE, 0.25 * ONE), {"decay": 1, "gain": 1, "v_start": 0.25}),
    ("spikingjelly", leaky(2e-4), {"decay": 0.5, "gain": 0.5}),
    ("spikingjelly", leaky(4e-3, 4), {"decay": 0.75, "gain": 1}),
    ("spikingjelly", cuba(2e-4, 4e-4, 4, 2), {"decay": 0.75, "synapse_decay": 0.5, "gain": 1}),
]


@pytest.mark.parametrize(("rules", "node", "expected"), RULES)
def test_each_framework_s_discretisation(rules, node, expected):
    write_nir(ports(1, 1, a=node))
    layer = load(Path(write("net.yaml", f"model: model.nir\nframework: {rules}"))).graph["a"]
    assert {key: getattr(layer, key)[0] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("framework", "node", "message"),
    [
        ("sinabs", snntorch_lif(1), "does not look like an export of sinabs"),
        ("rockpool", snntorch_lif(1), "does not look like an export of rockpool"),
        ("snntorch", leaky(1e-5), "does not look like an export of snntorch"),
        ("norse", leaky(4), "does not look like an export of norse"),
        ("norse", leaky(5e-3), "scaled_tau: false"),
        ("norse", leaky(1e-8), "outside 0..1; check the framework and the step `dt`"),
        ("nir", leaky(5e-3), "the file holds no step size"),
        ("snntroch", leaky(1), "did you mean 'snntorch'?"),
    ],
)
def test_a_framework_that_does_not_fit_is_refused(framework, node, message):
    write_nir(ports(1, 1, a=node))
    assert message in refusal("init", "model.nir", "--framework", framework)


def test_init_writes_the_assumed_ranges_so_that_the_model_needs_no_data():
    two_layers(lambda size: nir.IF(np.ones(size), np.ones(size)))
    record("framework: sinabs", INPUTS * np.linspace(-1.5, 2.5, 6))
    init("--framework", "sinabs")
    text = Path("net.yaml").read_text()
    assert "range: [-3, 5]" in text
    assert text.count("span:") == text.count("max_spikes:") == 2
    write("alone.yaml", text.replace("data: data.npz", ""))
    assert load(Path("alone.yaml")).program.hash == load(Path("net.yaml")).program.hash


def offers(message):
    """Each block of YAML in a message."""
    parts = message.split("\n  or\n")
    return ["\n".join(line[4:] for line in part.splitlines() if line.startswith("    ")) for part in parts]


def test_each_choice_on_offer_builds_what_was_checked():
    write_nir(ports(3, 2, fc=nir.Linear(np.array([[0.7, 0.6, 0.8], [0.5, 0.9, 0.7]])), a=leaky(10)))
    inputs = np.eye(4, 3)[np.random.default_rng(0).integers(0, 4, (4, 60))] * 0.95
    expected = record("framework: sinabs\nnorm_input: false\nreset: zero\nmulti_spike: false", inputs)
    np.savez("data.npz", inputs=inputs.swapaxes(0, 1), expected=expected.swapaxes(0, 1))
    choices = offers(refusal("init", "model.nir", "--data", "data.npz", "--time-first", "--weights", "32"))
    assert len(choices) > 1
    for choice in choices:
        model = load(Path(write("net.yaml", f"model: model.nir\n{choice}")))
        assert model.graph["a"].weight_bits == 32
        assert model.program.hash == load(Path("net.yaml"), Path("data.npz")).program.hash
        assert (ntc.run("net.yaml")["outputs"] == expected).all()


def test_lines_on_offer_keep_the_step_that_was_given():
    write_nir(ports(1, 1, a=leaky(0.05)))
    (lines,) = offers(refusal("init", "model.nir", "--framework", "norse", "--dt", "0.01"))
    assert load(Path(write("net.yaml", f"model: model.nir\n{lines}"))).graph["a"].decay == pytest.approx(0.8)


def test_check_does_not_vouch_for_conventions_that_compile_would_lack():
    two_layers(sinabs_lif)
    expected = record("framework: sinabs\nnorm_input: false\nreset: zero")
    write("net.yaml", "model: model.nir\nframework: sinabs\nnodes: {a: {precision: {weights: 32}}}")
    (lines,) = offers(refusal("check", "net.yaml", "--data", "data.npz", "--target", "host"))
    assert load(Path(write("net.yaml", f"model: model.nir\n{lines}"))).graph["a"].weight_bits == 32
    assert (ntc.run("net.yaml", engine="float")["outputs"] == expected).all()


@pytest.mark.parametrize("node", [leaky(10), leaky(10, 0.9), snntorch_lif(1), leaky(7, 3.3)])
def test_nir_s_own_equations_are_always_on_offer(node):
    write_nir(ports(1, 1, a=node))
    assert offers(refusal("init", "model.nir"))[-1].startswith("framework: nir\ndt: SECONDS")


def test_a_recording_shows_nir_s_own_equations():
    two_layers(lambda size: nir.LIF(*(np.full(size, value) for value in (7.0, 3.3, 0, 0.5))))
    record("framework: nir\ndt: 1")
    assert cli_json("init", "model.nir", "--data", "data.npz")["framework"] == "nir"


def test_init_does_not_claim_a_recording_where_it_has_no_choice_to_make():
    write_nir(ports(1, 1, a=nir.LI(4 * ONE, ONE, 0 * ONE)))
    np.savez("data.npz", inputs=np.ones((1, 5, 1)), expected=np.ones((1, 5, 1)))
    assert "no conventions" in refusal("init", "model.nir", "--data", "data.npz", "--framework", "nir", "--dt", "1")


@pytest.mark.parametrize(("steps", "words"), [(1, "one step late"), (2, "2 steps late")])
def test_a_late_recording_is_recognised(steps, words):
    two_layers(snntorch_lif)
    expected = np.pad(record("framework: snntorch\nreset: zero"), ((0, 0), (steps, 0), (0, 0)))[:, :-steps]
    np.savez("data.npz", inputs=INPUTS, expected=expected)
    assert words in refusal("init", "model.nir", "--data", "data.npz", "--framework", "snntorch")
    assert words in cli("check", "truth.yaml", "--data", "data.npz", "--target", "host", status=1).stdout


def test_metadata_gives_the_defaults_and_the_rest_of_it_is_mentioned():
    nodes = ports(1, 1, a=leaky(4e-3), b=leaky(4e-3, metadata={"Reset": "to zero", "refractory": 2}))
    metadata = {"reset_mechanism": "subtract", "dt": 1e-3}
    nir.write("model.nir", nir.NIRGraph(nodes, list(itertools.pairwise(nodes)), metadata=metadata, type_check=False))
    assert "not used: 'refractory': '2'" in cli("init", "model.nir", "--framework", "nir").stdout
    graph = load(Path("net.yaml")).graph
    assert (graph["a"].firing.reset, graph["b"].firing.reset, graph["a"].decay) == ("subtract", "zero", 0.75)
    stated = write("own.yaml", "model: model.nir\nframework: nir\nreset: none")
    assert load(Path(stated)).graph["a"].firing.reset == "none"

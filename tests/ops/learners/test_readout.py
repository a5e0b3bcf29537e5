"""The plastic readout: its rule, what it attaches to, and the commands that teach it."""

import json
from pathlib import Path

import numpy as np
import pytest

from helpers import MODELS, SIM, cli, cli_json, outputs_of, refusal, write
from learners import HIDDEN, assert_clean_under_sanitizers, benchmark, in_c, lessons, model, net, readout, taught
from ntc import NtcError
from ntc.checkpoints.format import Status
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.learned import NO_LABEL
from ntc.ir.program import Flag
from ntc.ops.readout.parameters import WINDOW_MAX
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

SPIKES = {"input": {"kind": "binary", "size": 6}}
TRAINED = np.kron(np.eye(3), [1, 1]) / 2


def test_the_rule_is_the_delta_rule_on_centred_rates():
    loaded = model(readout(synapses="plain", rate=0.5, centre=0.25, norm=2), **SPIKES)
    spikes = np.array([[[1, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]]])
    features = np.array([0.75, 0.25, -0.25, -0.25, -0.25, -0.25])
    first = 0.5 / 2**2 * features @ features
    for engine in (FloatEngine(loaded.graph), IntEngine(loaded.program), in_c(loaded.program)):
        engine.reset()
        scores = taught(engine, spikes.repeat(3, axis=0), np.array([1, 2, 0])).reshape(3, 2, 3).mean(axis=1)
        assert scores == pytest.approx(np.array([[0, 0, 0], [0, first, 0], [0, first - first**2, first]]), abs=2e-4)


MEMBRANE = {**HIDDEN, "emit": "membrane"}
COUNTS = {**HIDDEN, "multi_spike": True, "threshold": 0.3}
OUTPUT = {"name": "out", "type": "li", "decay": 0, "weights": (np.eye(3, 12) / 3).tolist()}
SHAPES = {
    "spikes, consolidated": [HIDDEN, readout(norm=None)],
    "input, trained, 32 bits": [readout(weights=TRAINED.tolist(), bias=[0.1, 0, -0.1], synapses="plain", bits=32)],
    "membrane, 24 bits": [MEMBRANE, readout(norm=None, synapses="plain", bits=24, rate=0.3)],
    "counts, with a prior": [
        COUNTS,
        OUTPUT,
        readout(norm=None, prior="out", bits=[14, 13, 13], states=3) | {"from": "hidden"},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_it_learns_as_in_float_and_its_c_is_bit_exact_and_clean(shape):
    inputs, labels = lessons(80)
    np.savez("data.npz", inputs=inputs, labels=labels)
    loaded = model(*SHAPES[shape], data="data.npz")
    engines = FloatEngine(loaded.graph), IntEngine(loaded.program)
    for engine in engines:
        engine.reset()
    ideal, got = (taught(engine, inputs, labels).reshape(80, -1, 3).mean(axis=1) for engine in engines)
    assert np.mean(got.argmax(axis=1)[40:] == labels[40:]) > 0.9
    assert np.sqrt(np.mean((got - ideal) ** 2)) < 0.01
    assert compare_exactly(in_c(loaded.program), inputs[:10]).difference is None
    assert_clean_under_sanitizers(loaded.program, np.concatenate(stress_inputs(loaded.graph, 30)))


def test_trained_weights_serve_at_once_and_return_after_a_rest():
    loaded = model(readout(weights=TRAINED.tolist(), centre=0.37, states=2, conductances=0.05), **SPIKES)
    inputs, labels = lessons(60)
    engine = in_c(loaded.program)
    assert outputs_of(engine, inputs) == pytest.approx(inputs @ TRAINED.T, abs=1e-4)

    def classes():
        return taught(engine, inputs, None).reshape(60, -1, 3).sum(axis=1).argmax(axis=1)

    engine.reset()
    taught(engine, inputs, (labels + 1) % 3)
    assert np.mean(classes() == (labels + 1) % 3) > 0.9
    for _ in range(600):
        engine.learn(NO_LABEL)
    assert np.mean(classes() == labels) == 1


def test_a_window_that_is_never_closed_keeps_its_means():
    program = model(readout(synapses="plain", rate=1, centre=0), input={"range": [-1, 1], "size": 1}).program
    long, short, reference, one = in_c(program), in_c(program), IntEngine(program), np.ones((1, 1))
    for engine in (long, short, reference):
        engine.reset()
    codes, output = long._ffi.new("int16_t[]", [program.input.format.high]), long._ffi.new("int32_t[3]")
    for _ in range(WINDOW_MAX - 2):
        long._call("step", 0, codes, output)
    reference.state()["head"].update(long.state()["head"])
    for _ in range(4):
        for engine in (long, short, reference):
            engine.step(one)
        assert long.matches(reference.words())
    assert long.state()["head"]["steps"] == 2**15 + 2
    long.learn(1)
    short.learn(1)
    assert long.state()["head"]["u1"] == pytest.approx(short.state()["head"]["u1"], abs=2)
    assert short.state()["head"]["u1"].any()


def test_huge_scores_halve_the_window_and_then_saturate_with_a_flag():
    keys = {"synapses": "plain", "centre": 0, "weights": [[9000], [0], [-7000]], "bias": 9000}
    program = model(readout(**keys), input={"range": [-1, 1]}).program
    engine = in_c(program)
    assert compare_exactly(engine, np.linspace(-1, 1, 60).reshape(2, 30, 1)).ok
    assert_clean_under_sanitizers(program, np.ones((20, 1)))
    engine.reset()
    for x, flag in ((0, 0), (0, 0), (0, 0), (1, Flag.STATE_RANGE)):
        highest = engine.step(np.array([[x]])).max()
        assert engine.flags()[0, 1] == flag
    assert highest == pytest.approx(2**14)
    assert engine.state()["head"]["steps"] < 4


def test_a_label_that_is_no_class_changes_nothing():
    engine = in_c(model(readout(), **SPIKES).program)
    engine.reset()
    engine.step(np.ones((1, 6)))
    before = engine.words()
    assert [engine._call("learn", 0, label) for label in (3, -2, 2**31 - 1)] == [Status.BAD_LABEL] * 3
    with pytest.raises(NtcError, match=r"a label is a class, 0\.\.2"):
        engine.learn(3)
    assert engine.matches(before)


def test_each_instance_learns_its_own_label():
    program = model(readout(), **SPIKES).program
    for engine in (IntEngine(program), in_c(program)):
        engine.reset(3)
        engine.step(np.ones((3, 6)))
        engine.learn(np.array([2, NO_LABEL, 1]))
        assert (engine.step(np.ones((3, 6))) > 0.5).tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_it_follows_a_nir_model_whose_recording_is_still_checked():
    folder = MODELS / "snntorch_imu_rleaky_zero"
    trained = {"model": str(folder / "model.nir"), "data": str(folder / "data.npz"), "framework": "snntorch"}
    network = load(Path(write("net.yaml", json.dumps(trained))))
    hidden, output = (layer.name for layer in network.graph.layers[1:])
    alone = np.mean(
        outputs_of(IntEngine(network.program), network.data.inputs).sum(axis=1).argmax(axis=1) == network.data.labels
    )
    net({"name": "head", "type": "readout", "from": hidden, "prior": output}, **trained)
    assert cli_json("run", "net.yaml", "--no-learn")["accuracy"] == alone
    checked = cli_json("check", "net.yaml", "--target", "host")
    assert [link["ok"] for link in checked["links"]] == [True] * 4
    assert "labels" in checked["links"][-1]["detail"]


def test_the_example_learns_in_every_engine_and_over_the_link():
    cli("example", "continual")
    for engine in ("float", "c"):
        result = cli_json("run", "continual/chains.yaml", "--engine", engine, "--save", f"{engine}.ntck")
        assert result["labels_taught"] == 370
        assert result["accuracy"] > 0.8
    for saver, loader in (("float", "int"), ("c", "float")):
        scored = cli_json("run", "continual/chains.yaml", "--engine", loader, "--load", f"{saver}.ntck", "--no-learn")
        assert scored["accuracy"] > 0.9
    result = cli_json("hil", "continual/chains.yaml", "--port", SIM, "--samples", "6", "--push", "c.ntck")
    assert (result["bit_exact"], result["labels_taught"], result["learn_cycles"]["source"]) == (True, 6, "estimated")
    assert result["accuracy"] > 0.8


def test_a_fault_in_learning_on_the_board_is_found_and_nothing_is_pulled():
    inputs, labels = lessons(3)
    np.savez("data.npz", inputs=inputs, labels=labels)
    cli("compile", net(readout(), data="data.npz", **SPIKES))
    write("build/src/net.c", Path("build/src/net.c").read_text().replace("c == label", "c != label"))
    difference = cli_json("hil", "--port", SIM, "--pull", "learned.ntck", status=1)["difference"]
    assert (difference["sample"], difference["variable"]) == (0, "u1, after learning,")
    assert not Path("learned.ntck").exists()


def test_consolidated_synapses_recover_from_a_burst_and_plain_ones_of_the_same_bits_do_not(monkeypatch):
    continual = benchmark("continual")
    monkeypatch.setattr(continual, "LABELS", 2000)
    before, adapted, after = np.mean(continual.burst(continual.Pupils(continual.CHAIN, 0.5)), axis=1)
    assert before > 0.8
    assert adapted >= 0.6
    assert after >= before - 0.05
    monkeypatch.setattr(continual, "LABELS", 300)
    before, adapted, after = np.mean(continual.burst(continual.Pupils(continual.PLAIN, 0.3)), axis=1)
    assert adapted >= 0.6
    assert after < before - 0.5


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([readout(classes=None)], "needs its number of classes"),
        ([readout(weights=[1, 2])], "not [classes, sources]"),
        ([readout(weights=[[1] * 6] * 2)], "weights has 2 classes and classes has 3"),
        ([readout(weights=[[1] * 5] * 3)], "these weights take 5 values and 'input' gives 6"),
        ([readout(weights=[[1e12] * 6] * 3)], "scores would be far too large"),
        ([HIDDEN, readout(prior="hidden")], "prior has 12 classes"),
        ([HIDDEN, readout(prior="hiden")], "did you mean 'hidden'"),
        ([readout() | {"from": "head"}], "cannot read itself"),
        ([readout(synapses="plain", states=4)], "plain synapses have no states"),
        ([readout(bits=32)], "from 4 to 16"),
        ([readout(rate=0)], "rate cannot be 0"),
        ([readout(rate=1e-12)], "rate rounds to zero"),
        ([readout(norm=1e-7)], "thousands of times the range"),
        ([readout(centre=[1, 2])], "one per feature"),
        ([readout(centre=5)], "centre lies outside"),
        ([MEMBRANE, readout(norm=None)], "scale of its features is unknown"),
        ([HIDDEN | {"weights": [[1] * 6] * 20}, readout(classes=60_000)], "past the limit of 1,048,576"),
        ([readout(), readout(name="other", classes=4)], "needs 3 classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_entries_are_refused(layers, message):
    assert message in refusal("compile", net(*layers, **SPIKES))


def test_bad_lessons_are_refused():
    inputs, labels = lessons(4)
    np.savez("unlabelled.npz", inputs=inputs)
    np.savez("wrong.npz", inputs=inputs, labels=labels + 3)
    net(readout(), **SPIKES)
    assert "a label is a class, 0..2, or -1" in refusal("run", "net.yaml", "--data", "wrong.npz")
    assert "nothing to learn from" in refusal("run", "net.yaml", "--data", "unlabelled.npz", "--learn")
    assert "nothing would be learned" in refusal("run", "net.yaml", "--data", "unlabelled.npz", "--save", "a.ntck")
    assert "size of the input is not known" in refusal("compile", net(readout()))
    assert "no layer of this model learns" in refusal("run", net(HIDDEN), "--data", "unlabelled.npz", "--learn")

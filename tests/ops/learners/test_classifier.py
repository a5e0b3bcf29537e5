"""The classifier: against its equations in batch form, and from the integer model to the board."""

import json
from pathlib import Path

import numpy as np
import pytest

import ntc
from learners import HIDDEN, assert_clean_under_sanitizers, benchmark, in_c, lessons, model, net, taught
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import NtcError
from ntc.ir.learned import NO_LABEL
from ntc.ir.program import Flag
from ntc.ops.classifier.triangle import unpacked
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

CENTRES = np.array([[0, 0, 0, 0], [3, 0, 1, 0], [0, 3, 0, 1], [-2, -2, 2, 2]])
MIXING = np.array([[1, 0.6, 0, 0], [0, 0.5, 0.3, 0], [0, 0, 0.6, 0.2], [0, 0, 0, 0.4]]) * 0.7


def classifier(**keys):
    return {"name": "head", "type": "classifier", "classes": 4, **keys}


def clouds(labels, seed=0):
    """Samples of one step, from four classes with one covariance."""
    return (CENTRES[labels] + np.random.default_rng(seed).normal(size=(len(labels), 4)) @ MIXING)[:, None]


def on_clouds(**keys):
    np.savez("data.npz", inputs=clouds(np.arange(200) % 4, seed=9))
    return model(classifier(**keys), data="data.npz", input={"size": 4})


def after(engine, inputs, labels):
    engine.reset()
    taught(engine, inputs, labels)
    return engine


def scores(engine, inputs):
    return taught(engine, inputs, None)


def recall(engine, labels):
    return np.mean(scores(engine, clouds(labels, seed=7)).argmax(axis=1) == labels)


def test_every_engine_gives_the_discriminant_of_the_batch_statistics():
    m, labels = on_clouds(ridge=0.1), np.arange(40) % 3
    inputs, asked = clouds(labels), clouds(np.arange(8) % 4, seed=1)
    project = m.graph["head"].projection
    features = project(inputs[:, 0])
    means = np.array([features[labels == c].mean(axis=0) for c in range(3)])
    deviations, middle = features - means[labels], means.mean(axis=0)
    covariance = (deviations.T @ deviations + 16 * np.eye(4)) / (40 + 16) + 0.1 * np.eye(4)
    weights = np.linalg.solve(covariance, (means - middle).T)
    expected = project(asked[:, 0]) @ weights - (weights.T * (means + middle)).sum(axis=1) / 2
    for engine, tolerance in ((FloatEngine(m.graph), 1e-9), (in_c(m.program), 0.01)):
        given = scores(after(engine, inputs, labels), asked)
        assert given[:, :3] == pytest.approx(expected, abs=tolerance)
        assert (given[:, 3] < given[:, :3].max(axis=1) - 0.9).all()  # the spare class


def test_the_order_of_classes_does_not_matter():
    program, labels = on_clouds().program, np.arange(400) % 4
    inputs, order, asked = clouds(labels), np.argsort(labels), clouds(np.arange(20) % 4, seed=1)
    mixed, in_turn = (scores(after(in_c(program), inputs[o], labels[o]), asked) for o in (slice(None), order))
    assert in_turn == pytest.approx(mixed, abs=0.01)


def test_a_class_with_five_labels_outlasts_thousands_of_others():
    labels = np.append(np.full(5, 3), np.arange(3000) % 3)
    assert recall(after(in_c(on_clouds().program), clouds(labels), labels), np.full(100, 3)) > 0.95


@pytest.mark.parametrize(("keys", "follows"), [({}, False), ({"memory": 10}, True)])
def test_a_memory_follows_two_classes_that_change_places(keys, follows):
    true = np.append(np.arange(800) % 4, np.arange(80) % 2)
    engine = after(in_c(on_clouds(**keys).program), clouds(true), np.append(true[:800], 1 - true[800:]))
    assert recall(engine, np.arange(100) % 2) == pytest.approx(0 if follows else 1, abs=0.05)
    assert recall(engine, 2 + np.arange(100) % 2) > 0.95


@pytest.mark.parametrize("keys", [{}, {"axes": 3}])
def test_it_starts_from_known_data_and_adds_a_spare_class(keys):
    known = np.arange(150) % 3
    np.savez("known.npz", inputs=clouds(known, seed=3), labels=known)
    engine = in_c(model(classifier(known="known.npz", **keys), input={"size": 4}).program)
    engine.reset()
    assert recall(engine, np.arange(150) % 3) > 0.95
    assert recall(engine, np.full(50, 3)) == 0
    assert recall(after(engine, clouds(np.full(5, 3)), np.full(5, 3)), np.arange(200) % 4) > 0.95


def test_each_analog_feature_may_have_its_own_unit_and_level():
    labels = np.arange(200) % 4
    inputs = clouds(labels) * [500, 0.001, 5, 0.05] + [1e5, 0, -100, 293]
    np.savez("data.npz", inputs=inputs, labels=labels)
    assert ntc.run(net(classifier(), data="data.npz", input={"size": 4}), engine="c")["accuracy"] > 0.95


def test_no_label_and_no_steps_teach_nothing():
    engine = after(in_c(on_clouds().program), clouds(np.arange(4)), np.arange(4))
    before = engine.save()
    engine.learn(1)
    engine.step(np.ones((1, 4)))
    engine.learn(NO_LABEL)
    assert engine.save() == before
    assert not engine.state()["head"]["totals"].any()


FORMS = {
    "spikes": ([HIDDEN], {}),
    "spikes on axes": ([HIDDEN], {"axes": 4}),
    "membranes": ([{"name": "hidden", "type": "li", "decay": 0.5, "weights": HIDDEN["weights"]}], {"memory": 2}),
    "counts on one axis": ([HIDDEN | {"multi_spike": True}], {"axes": 1}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_c_equals_the_integer_model_from_any_checkpoint(form):
    (before, keys), (inputs, labels) = FORMS[form], lessons(24)
    np.savez("known.npz", inputs=inputs, labels=labels)
    m = model(*before, classifier(known="known.npz", **keys))
    assert compare_exactly(in_c(m.program), inputs, labels).ok
    assert compare_exactly(in_c(m.program), stress_inputs(m.graph, 6)).ok
    if form in ("spikes on axes", "membranes"):
        assert_clean_under_sanitizers(m.program, inputs[:3].reshape(-1, 6))


def test_a_board_learns_what_the_host_does():
    inputs, labels = lessons(12, steps=4)
    np.savez("data.npz", inputs=inputs, labels=labels)
    path = net(HIDDEN, classifier(axes=4), data="data.npz")
    assert ntc.hil(path, port="sim://cortex-m4", pull="board.ntck")["bit_exact"]
    ntc.run(path, save="host.ntck")
    assert Path("board.ntck").read_bytes() == Path("host.ntck").read_bytes()


def test_a_step_has_a_bound_on_its_cycles():
    np.savez("data.npz", inputs=clouds(np.arange(8) % 4))
    assert ntc.compile(net(classifier(axes=3), data="data.npz", input={"size": 4}))["cycle_bound"]["max"]


def test_a_full_window_is_halved_and_far_values_are_flagged():
    m = model(classifier(spread=1e-4), input={"size": 4, "range": [-4, 4]})
    inputs = np.ones((2, 60, 4)) * [[[0.02, 0, -1, 1]], [[0.01, 0.01, 0, 4]]]
    assert compare_exactly(in_c(m.program), inputs, np.arange(2)).ok
    engine = after(IntEngine(m.program), inputs[:1], None)
    state = engine.state()["head"]
    assert state["steps"] < 60
    assert state["totals"][0, 0] / state["steps"][0, 0] == pytest.approx(200 * 2**12, rel=0.01)
    assert not engine.flags().any()
    assert after(engine, inputs[1:], None).flags()[0, 1] == Flag.STATE_RANGE


def test_it_still_moves_truly_at_its_longest_memory():
    """Where an update is smallest, rounding could stall or bias it."""
    m, labels = on_clouds(), np.arange(1000) % 4
    exact, device = FloatEngine(m.graph, m.program), in_c(m.program)
    state = after(exact, clouds(labels[:100]), labels[:100]).state()["head"]
    state["counts"][:], state["labels"][:] = 2**16, 2**18
    device.reset()
    for engine in (device, exact):
        engine.load(exact.save())
    start = exact.state()["head"]
    for engine in (device, exact):
        taught(engine, 2 * clouds(labels, seed=4), labels)
    moved, codes = exact.state()["head"], device.state()["head"]
    assert codes["means"] / 2**22 - start["means"] == pytest.approx(moved["means"] - start["means"], abs=2e-5)
    change = unpacked(moved) - unpacked(start)
    assert unpacked(codes) / 2**26 - unpacked(start) == pytest.approx(change, abs=0.005 * abs(change).max())


def test_a_checkpoint_keeps_its_scale_under_other_data_and_is_refused_on_other_axes():
    labels = np.arange(40) % 4
    asked = clouds(labels, seed=2)
    saved = {axes: after(in_c(on_clouds(axes=axes).program), clouds(labels), labels) for axes in (None, 3)}
    np.savez("other.npz", inputs=3 * clouds(labels, seed=5) + 1)
    for axes, engine in saved.items():
        Path(f"{axes}.ntck").write_bytes(engine.save())
    np.savez("asked.npz", inputs=asked)
    for name in ("float", "c"):
        path = net(classifier(), data="other.npz", input={"size": 4})
        outputs = ntc.run(path, data="asked.npz", load="None.ntck", engine=name)["outputs"]
        assert outputs[:, 0] == pytest.approx(scores(saved[None], asked), abs=0.03)
        path = net(classifier(axes=3), data="data.npz", input={"size": 4}, precision={"weights": 32})
        outputs = ntc.run(path, data="asked.npz", load="3.ntck", engine=name)["outputs"]
        assert outputs[:, 0] == pytest.approx(scores(saved[3], asked), abs=0.03)
    with pytest.raises(NtcError, match="the data that its `axes` were found on"):
        ntc.run(net(classifier(axes=3), data="other.npz", input={"size": 4}), load="3.ntck")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"classes": 1}, "at least 2 classes"),
        ({"axes": 5}, "has only 4 values"),
        ({"axes": 2}, "nothing to find its axes on"),
        ({}, "scale of its features is unknown"),
        ({"known_weight": 2}, "known_weight needs `known`"),
        ({"known": "absent.npz"}, r"net.yaml:1:\d+: there is no file absent.npz"),
        ({"known": "bare.npz"}, "needs `labels`"),
        ({"known": "silent.npz"}, "is silent on this data"),
        ({"known": "few.npz", "axes": 3}, "only 2 axes over the 3 samples"),
        ({"known": "few.npz", "classes": 2}, "raise `classes`"),
        ({"spread": 1e-9}, "raise `spread`"),
    ],
    ids=json.dumps,
)
def test_a_mistake_is_named(keys, message):
    np.savez("bare.npz", inputs=clouds(np.arange(3)))
    np.savez("few.npz", inputs=clouds(np.arange(3)), labels=np.arange(3))
    np.savez("silent.npz", inputs=np.zeros((3, 1, 4)), labels=np.arange(3))
    with pytest.raises(NtcError, match=message):
        _ = model(classifier(**keys), input={"size": 4, "range": [-1e4, 1e4] if "spread" in keys else [-9, 9]}).program


def test_class_by_class_on_a_trained_network(monkeypatch):
    continual = benchmark("continual")
    monkeypatch.setattr(continual, "LABELS", 500)
    assert continual.class_by_class(continual.Pupils(continual.CLASSIFIER)).mean() > 0.8

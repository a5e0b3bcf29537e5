"""The window, the delay line and ridge regression: their equations, and the same bits on every engine."""

import json
from pathlib import Path

import numpy as np
import pytest

from exactness import assert_clean_under_sanitizers, assert_exact_everywhere, hard_inputs
from helpers import ROOT, cli, cli_json, generated, host_engine, outputs_of, refusal, write
from ntc.codegen.audit import audit
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.program import Flag
from ntc.verify.exact import compare_exactly

STORED = ROOT / "tests/checkpoints"


def net(layers, size=1, **input_keys):
    input_keys = input_keys or {"range": [-100, 100]}
    return Path(write("net.yaml", json.dumps({"input": {"size": size, **input_keys}, "layers": layers})))


def channels(run, source="input", **keys):
    return {"from": source, "channels": run, **keys}


def ridge(count, name="law", **keys):
    """Of the input's last value on those before it."""
    terms = {"regressors": channels(f"0..{count - 1}"), "target": channels(count)}
    return {"name": name, "type": "ridge", "memory": 50, **terms, **keys}


def engines(model):
    return FloatEngine(model.graph, model.program), IntEngine(model.program)


def samples(law, steps=300, sizes=1, noise=0.0, seed=0):
    """[1, steps, (z, y)]"""
    random = np.random.default_rng(seed)
    z = random.normal(size=(steps, len(law))) * sizes
    return np.column_stack([z, z @ law + noise * random.normal(size=steps)])[None]


def last_output(engine, inputs):
    return [engine.step(frame[None]) for frame in inputs[0]][-1][0]


@pytest.mark.parametrize(("dt", "variance"), [(0.001, 8.960), (0.01, 8.603), (0.1, 5.675)])
def test_t1_the_noise_gain_of_the_derivative_does_not_grow_as_the_step_shrinks(dt, variance):
    """2 rate^2 alpha^2 / (1 + alpha), where a finite difference has 2 / dt^2."""
    model = load(net([{"name": "s", "type": "smooth", "rate": 3, "dt": dt, "emit": "continuous_derivative"}], 1000))
    noise = np.random.default_rng(0).normal(size=(1, 1000, 1000))
    for engine in engines(model):
        assert outputs_of(engine, noise).var() == pytest.approx(variance, rel=0.02)


def test_t2_the_error_is_small_for_a_fixed_law_and_follows_the_drift_of_a_moving_one():
    random, steps, drifts = np.random.default_rng(0), 40_000, np.repeat([0, 1e-3, 3e-3], 4)
    shape = (steps, len(drifts), 4)
    z = np.sin(0.13 * np.arange(1, 5) * np.arange(steps)[:, None, None] + random.uniform(0, 2 * np.pi, shape[1:]))
    z += 0.3 * random.normal(size=shape)
    law = random.normal(size=shape[1:]) + np.cumsum(drifts[:, None] * random.normal(size=shape), axis=0)
    inputs = np.dstack([z, (z * law).sum(axis=2) + 0.1 * random.normal(size=shape[:2])])
    engine = host_engine(load(net([ridge(4, memory=-1 / np.log(0.999), ridge=1e-6)], 5)).program)
    engine.reset(len(drifts))
    found = np.array([engine.step(frame) for frame in inputs])
    fixed, *moving = np.linalg.norm(found - law, axis=2)[-4000:].mean(axis=0).reshape(3, 4).mean(axis=1)
    assert fixed < 0.01
    assert all(25 < error / drift < 65 for error, drift in zip(moving, (1e-3, 3e-3), strict=True))


def test_the_derivative_of_a_ramp_is_its_slope_and_the_average_lags_it():
    ramp, keys = 0.7 * 0.05 * np.arange(200.0)[None, :, None], {"name": "s", "type": "smooth", "rate": 3, "dt": 0.05}
    lag = 0.05 / np.expm1(0.15)
    for emit, expected in {"derivative": 0.7, "average": ramp.max() - 0.7 * lag}.items():
        for engine in engines(load(net([keys | {"emit": emit}]))):
            assert outputs_of(engine, ramp)[0, -1, 0] == pytest.approx(expected, rel=1e-5)


def test_lags_come_newest_first_and_pick_chooses_channels_and_signs():
    layers = [{"name": "p", "type": "pick", **channels("1..2", scale=-2)}, {"name": "l", "type": "lags", "count": 2}]
    for engine in engines(load(net(layers, 3))):
        found = outputs_of(engine, np.array([[[9, 1, 2], [9, 0, 3], [9, 4, 0]]]))
        assert found[0].tolist() == [[-2, -4, 0, 0], [0, -6, -2, -4], [-8, 0, 0, -6]]


@pytest.mark.parametrize(("ridge_of", "sweeps"), [("diagonal", None), ("trace", None), ("diagonal", 16), ("trace", 16)])
def test_the_coefficients_solve_the_weighted_normal_equations(ridge_of, sweeps):
    inputs = samples([1.5, -0.5, 1], sizes=[1, 4, 2], noise=0.3) + 1
    z, weights = inputs[0, :, :3], np.exp(-np.arange(300)[::-1] / 50)
    matrix = z.T * weights @ z
    penalty = np.diag(np.diag(matrix)) if ridge_of == "diagonal" else np.eye(3) * matrix.trace() / 3
    expected = np.linalg.solve(matrix + 0.05 * penalty, z.T * weights @ inputs[0, :, 3])
    model = load(net([ridge(3, ridge=0.05, ridge_of=ridge_of, sweeps=sweeps)], 4))
    for engine, tolerance in zip(engines(model), (1e-10, 1e-4), strict=True):
        assert outputs_of(engine, inputs)[0, -1] == pytest.approx(expected, abs=tolerance)


def test_the_ridge_shrinks_the_slopes_about_the_means_and_not_the_intercept():
    inputs = samples([1.5, -0.5], 600, sizes=[1, 4], noise=0.3) + 40
    weights = np.exp(-np.arange(600)[::-1] / 50)
    means, moments = np.average(inputs[0], 0, weights), np.cov(inputs[0].T, aweights=weights)
    slopes = np.linalg.solve(moments[:2, :2] + 0.05 * np.eye(2) * moments[:2, :2].trace() / 2, moments[:2, 2])
    for engine in engines(load(net([ridge(2, intercept=True, ridge=0.05, ridge_of="trace")], 3))):
        assert outputs_of(engine, inputs)[0, -1] == pytest.approx([*slopes, means[2] - slopes @ means[:2]], rel=1e-3)


def test_the_derivative_of_a_constant_is_the_windows_transient_and_ends():
    layers = [{"name": "one", "type": "constant"}, {"name": "s", "type": "smooth", "rate": 0.2, "emit": "derivative"}]
    for engine in engines(load(net(layers))):
        found = outputs_of(engine, np.zeros((1, 250, 1))).ravel()
        assert found == pytest.approx(-np.diff(np.exp(-0.2 * np.arange(251))), abs=1e-8)
        assert found[-1] == 0


def test_predictions_and_residuals_are_made_before_the_target_is_seen():
    inputs = samples([2, -1], steps=150)
    inputs[0, :, 2] += 3
    inputs[0, -1, 2] += 40
    for emit, expected in {"prediction": inputs[0, -1, 2] - 40, "residual": 40}.items():
        for engine in engines(load(net([ridge(2, intercept=True, emit=emit, warmup=20)], 3))):
            found = outputs_of(engine, inputs).ravel()
            assert found[-1] == pytest.approx(expected, abs=1e-3)
            assert np.flatnonzero(found)[0] == 20


@pytest.mark.parametrize("size", [1e-4, 1, 20])
def test_volts_beside_microamps_keep_their_precision_whatever_the_size(size):
    law = np.array([2, -3])
    inputs = samples(law * [1, 1e6], sizes=[size / 4, size * 1e-7])
    regressors = [channels(0), channels(1, scale=1e6)]
    ranges = [[-100, 100], [-1e-4, 1e-4], [-100, 100]]
    engine = IntEngine(load(net([ridge(2, regressors=regressors)], 3, ranges=ranges)).program)
    assert outputs_of(engine, inputs)[0, -1] == pytest.approx(law, rel=2e-3)
    assert not engine.flags().any()


def test_the_law_is_kept_through_silence_and_a_far_smaller_signal_then_teaches_another():
    for engine in engines(load(net([ridge(2, memory=10)], 3))):
        engine.reset()
        last_output(engine, samples([2, -1], 100, sizes=10))
        assert last_output(engine, np.zeros((1, 400, 3))) == pytest.approx([2, -1], rel=1e-3)
        assert last_output(engine, samples([-4, 5], 60, sizes=1e-3)) == pytest.approx([-4, 5], rel=1e-3)


def test_a_frozen_law_is_kept_and_a_checkpoint_carries_it_to_any_engine_and_input_range():
    model = load(net([ridge(2)], 3))
    other = load(net([ridge(2, span=64)], 3, range=[-7, 7]))
    for teacher in engines(model):
        teacher.reset()
        law = last_output(teacher, samples([2, -1], 150))
        teacher.control("law", "freeze", np.array([1]))
        assert (last_output(teacher, samples([0.5, 0.5], 20)) == law).all()
        checkpoint = teacher.save()
        teacher.control("law", "freeze", np.array([0]))
        goes_on = last_output(teacher, samples([0.5, 0.5], 30))
        assert abs(goes_on - law).min() > 0.3
        for engine in engines(other):
            engine.reset()
            engine.load(checkpoint)
            assert last_output(engine, samples([0.5, 0.5], 30)) == pytest.approx(goes_on, abs=0.01)


@pytest.mark.parametrize(("span", "flag"), [(4, Flag.STATE_RANGE), (8, 0)])
def test_a_coefficient_beyond_the_span_is_flagged(span, flag):
    engine = IntEngine(load(net([ridge(2, span=span)], 3)).program)
    outputs_of(engine, samples([5, 1]))
    assert engine.flags().tolist() == [[0, flag]]


@pytest.mark.parametrize(("emit", "slope"), [("coefficients", 3e-6), ("prediction", 2e-7)])
def test_a_coefficient_too_small_for_its_step_fails_the_run_but_one_that_is_zero_does_not(emit, slope):
    np.savez("data.npz", inputs=samples([slope, 0], 280, sizes=[1000, 1e-3], noise=1e-6))
    ranges = [[-1e4, 1e4], [-1, 1], [-1, 1]]
    net([ridge(2, emit=emit)], 3, ranges=ranges)
    printed = cli("run", "net.yaml", "--data", "data.npz", status=1).stdout
    assert "too small for its steps of 9.5e-07" in " ".join(printed.split())
    net([ridge(2, emit=emit, span=1)], 3, ranges=ranges)
    cli("run", "net.yaml", "--data", "data.npz")


@pytest.mark.parametrize("emit", ["coefficients", "prediction"])
def test_c_flags_lost_coefficients_at_the_same_steps(emit):
    model = load(net([ridge(2, emit=emit)], 3, ranges=[[-1e4, 1e4], [-1, 1], [-1, 1]]))
    slopes = np.array([0.2, -0.2, 0.7, 7, -7, 8, -8]) * 2.0**-20
    inputs = np.concatenate([samples([slope, 1e-3], 12, sizes=[1000, 1e-3]) for slope in slopes])
    engine = host_engine(model.program)
    assert compare_exactly(engine, inputs).ok
    outputs_of(engine, inputs)
    assert np.count_nonzero(engine.state()["law"]["pinned"]) == (5 if emit == "coefficients" else 2)


@pytest.mark.parametrize("lags", [2, 8])
def test_by_default_the_first_predictions_do_not_saturate(lags):
    terms = {"regressors": channels(f"1..{lags}", "past"), "target": channels(0, "past")}
    layers = [{"name": "past", "type": "lags", "count": lags + 1}, ridge(lags, emit="prediction", **terms)]
    engine = IntEngine(load(net(layers, range=[-6, 6])).program)
    assert outputs_of(engine, np.random.default_rng(0).normal(size=(100, 40, 1)))[:, -1].all()
    assert not engine.flags().any()


SINK = [
    {"name": "average", "type": "smooth", "rate": 0.3, "scale": -0.7},
    {"name": "slope", "type": "smooth", "rate": 8, "dt": 0.1, "emit": "derivative", **channels("1..2")},
    {"name": "past", "type": "lags", "count": 4, **channels("0..1")},
    {"name": "one", "type": "pick", **channels(3, "past")},
    {"name": "unit", "type": "constant"},
    ridge(2, "swept", regressors=["average", "unit"], sweeps=2),
    ridge(2, "own", memory=2, intercept=True, span=0.5, ridge=1e-6),
    ridge(2, "shared", regressors=["past", "slope"], query=["slope", "past"], ridge_of="trace", ridge=1, memory=65536)
    | {"warmup": 0},
    ridge(1, "rest", regressors=["one", "average"], emit="residual", intercept=True, warmup=3, memory=3),
    ridge(1, "alone", emit="prediction", target=channels(0, scale=1e-3), ridge_of="trace", span=1e-2, warmup=0),
]


def test_spikes_can_be_read_too():
    model = load(net([SINK[0], SINK[2], ridge(2, emit="residual", warmup=0)], 3, kind="binary"))
    assert_clean_under_sanitizers(model.program, hard_inputs(model.graph))


def test_every_option_gives_the_same_bits_in_c():
    model = load(net(SINK, 3, ranges=[[-3, 5], [0, 900], [-0.2, 0.1]]))
    inputs = hard_inputs(model.graph)
    inputs = np.concatenate([inputs, inputs[1:2] * 1e-6 ** np.sin(np.arange(24) / 3)[:, None].clip(0)])
    audit(generated(model.program)[1])
    assert_exact_everywhere(model.program, inputs)
    assert_clean_under_sanitizers(model.program, inputs)


def test_stored_checkpoints_keep_their_meaning():
    """Each was saved after the first half of its inputs. Moments and sums are right only if learning goes on alike."""
    random = np.random.default_rng(0)
    inputs = {"ridge": samples([2, -1], 80, noise=1), "spline": random.random((1, 80, 3))}
    for name, values in inputs.items():
        unbroken, resumed = (IntEngine(load(STORED / f"v1-{name}.yaml").program) for _ in range(2))
        outputs_of(unbroken, values[:, :40])
        unbroken.clear()
        resumed.reset()
        resumed.load((STORED / f"v1-{name}.ntck").read_bytes())
        expected = last_output(unbroken, values[:, 40:])
        # That release weighed a regression's first samples a little otherwise.
        close = {"abs": 0.015} if name == "ridge" else {"rel": 1e-3}
        assert last_output(resumed, values[:, 40:]) == pytest.approx(expected, **close), name


def test_a_stored_lattice_goes_on_as_it_did_in_the_release_that_saved_it():
    """Only its weights differ: that release smoothed them, and gave them a larger ridge."""
    engine = IntEngine(load(STORED / "v1-lattice.yaml").program)
    engine.reset()
    engine.load((STORED / "v1-lattice.ntck").read_bytes())
    last_output(engine, np.sin(np.outer(np.arange(40, 80), [0.11, 0.17, 0.05, 0.3, 0.2, 0.07]))[None])
    state = {name: values[0].tolist() for name, values in engine.state()["sheet"].items()}
    assert state["fast_coefficients"] == [304360, 799220, -1605904, 617966]
    assert state["slow_moments"][:4] == [23342935, 7144863, 24191305, 23342935]
    assert state["chemical"] == [48297691, 43347290, 38823904]
    assert state["slow_coefficients"] == pytest.approx([642571, 541375, -1673820, 160816], rel=0.02)


@pytest.mark.parametrize("change", [{"channels": 1}, {"scale": 1e3}, {"rate": 2}, {"dt": 0.1}, {"emit": "derivative"}])
def test_a_checkpoint_is_tied_to_the_signals_that_it_learned_from(change):
    window = {"name": "s", "type": "smooth", "channels": 0, "rate": 1}
    old, new = (load(net([window | keys, ridge(1, regressors="s")], 3)) for keys in ({}, change))
    assert old.identity != new.identity


def test_certify_and_tune_say_why_they_do_not_apply():
    net([ridge(2)], 3)
    np.savez("data.npz", inputs=np.concatenate([samples([1, 2], 10)] * 2))
    assert not cli_json("certify", "net.yaml", "--data", "data.npz")["samples"][0]["class_certified"]
    assert "'law'" in cli("certify", "net.yaml", "--data", "data.npz").stdout
    assert "nothing to tune" in refusal("tune", "net.yaml", "--keep", "class", "--data", "data.npz")


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (ridge(3), "has channels 0 to 2"),
        (ridge(2, regressors=channels([0, 1])), "channels: 0..2"),
        (ridge(2, regressors=channels("1..0")), "channels: 0..2"),
        (ridge(2, regressors="inpt"), "did you mean 'input'"),
        (ridge(2, regressors=["input"] * 22), "66 coefficients are past the limit of 64"),
        (ridge(2, regressors=channels(0, scale=0)), "give a scale"),
        (ridge(2, target="input"), "the target is one value"),
        (ridge(2, query="input"), "the query has 3 values and the regressors 2"),
        (ridge(2, query=channels("1..2"), emit="residual"), "a query is for predictions"),
        (ridge(2, memory=1e6), "65536"),
        (ridge(2, emit="prediction", span=1e12), "lower `span`"),
        ({"name": "s", "type": "smooth", "rate": 1e-7}, "one unit of time"),
        ({"name": "s", "type": "smooth", "rate": 1}, "give each a layer of its own"),
        ({"name": "s", "type": "lags", "count": 30_000}, "90,000 values"),
    ],
)
def test_bad_entries_are_refused(layer, message):
    net([layer], 3, ranges=[[-1, 1], [-1e-6, 1e-6], [-1, 1]])
    assert message in refusal("compile", "net.yaml")

"""`ridge` on data as devices meet it: levels, idle time and spikes, and with what release 0.1 had learned."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, host_engine, outputs_of, virtual_m4
from learners import DRIVER, assert_clean_under_sanitizers, benchmark, build_with, model
from ntc.checkpoints.format import Layout
from ntc.codegen.inputs import pack_inputs
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.verify.exact import compare_exactly

STORED = ROOT / "tests/checkpoints"
LAW = np.array([2, -1])


@functools.cache
def regression(**keys):
    """The model and its C, of the last of three inputs on the other two."""
    layer = {"name": "law", "type": "ridge", "regressors": {"channels": "0..1"}, "target": {"channels": 2}}
    with tempfile.TemporaryDirectory() as folder:
        found = model(layer | {"memory": 100} | keys, input={"size": 3, "range": [-4000, 4000]}, path=Path(folder, "n"))
    return found, host_engine(found.program)


def samples(regressors, law=LAW, offset=0.0, noise=0.0, seed=1):
    """[1, steps, (z, y)], with noise in all three."""
    clean = np.column_stack([regressors, regressors @ law + offset])
    return (clean + noise * np.random.default_rng(seed).normal(size=clean.shape))[None]


def excited(steps, seed=0):
    return np.random.default_rng(seed).normal(size=(steps, 2))


@pytest.mark.parametrize("ridge_of", ["diagonal", "trace"])
@pytest.mark.parametrize("level", [0, 293, -3000])
def test_a_level_beside_the_intercept_causes_no_bias(level, ridge_of):
    found, in_c = regression(intercept=True, ridge_of=ridge_of)
    inputs = samples(level + excited(200) / 10, offset=-30)
    for engine in (FloatEngine(found.graph), in_c):
        *slopes, intercept = outputs_of(engine, inputs)[0, -1]
        assert slopes == pytest.approx(LAW, abs=1e-3)
        assert level * sum(slopes) + intercept == pytest.approx(level - 30, abs=1e-3)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("level", "noise"), [(0, 0.05), (0.3, 0.05), (1, 0.05), (1, 0)])
def test_idle_time_loses_no_law_and_a_new_one_is_then_learned(level, noise, intercept):
    found, in_c = regression(intercept=intercept, ridge_of="diagonal")
    idle = samples(np.vstack([excited(600), np.full((4000, 2), level)]), noise=noise)
    inputs = np.hstack([idle, samples(excited(800), law=[-1, 3], noise=noise)])
    for engine in (in_c, FloatEngine(found.graph))[: 1 + (level == 1) * intercept]:
        laws = outputs_of(engine, inputs)[0, :, :2]
        assert abs(laws[600:4600] - laws[599]).max() < 0.02
        assert laws[-1] == pytest.approx([-1, 3], abs=0.05)


def test_a_regressor_that_rests_at_a_level_is_held_there_while_the_other_learns():
    regressors = excited(2000)
    regressors[600:, 0] = 0.3
    inputs, in_c = samples(regressors, noise=0.05), regression()[1]
    laws = outputs_of(in_c, inputs)[0]
    assert abs(laws[600:, 0] - laws[599, 0]).max() < 0.02
    assert (laws[800] == laws[-1]).tolist() == [True, False]
    assert compare_exactly(in_c, inputs[:, 450:850]).difference is None


def test_a_law_that_changes_while_the_regressors_rest_is_followed_and_so_is_noise_if_asked():
    rest = np.vstack([excited(600), np.ones((2000, 2))])
    inputs = samples(rest, noise=0.02)
    inputs[0, 1500:, 2] += 1
    assert outputs_of(regression(intercept=False, ridge_of="diagonal")[1], inputs)[0, -1].sum() == pytest.approx(
        2, abs=0.1
    )
    noise = samples(rest * (np.arange(2600) < 600)[:, None], noise=0.02)
    assert abs(outputs_of(FloatEngine(regression(idle="learn")[0].graph), noise)[0, -1]).max() < 0.3


@pytest.mark.parametrize("channels", [[0], [2], [0, 2], [0, 1, 2]])
def test_the_samples_after_a_spike_do_not_count_as_idle(channels):
    inputs = samples(excited(3000), offset=3, noise=0.05)
    inputs[0, 300, channels] = 1000
    in_c = regression(intercept=True, ridge_of="diagonal")[1]
    assert outputs_of(in_c, inputs)[0, -1] == pytest.approx([2, -1, 3], abs=0.05)


def test_a_regressor_that_sticks_beside_an_intercept_keeps_its_coefficient():
    regressors = excited(4000)
    regressors[500:, 1] = 1
    inputs = samples(regressors, offset=3) + samples(0 * regressors, noise=0.05) * [0, 0, 1]
    in_c = regression(intercept=True, ridge_of="diagonal")[1]
    assert outputs_of(in_c, inputs)[0, -1] == pytest.approx([2, -1, 3], abs=0.05)


@pytest.mark.parametrize("keys", [{}, {"intercept": True}, {"ridge_of": "trace", "sweeps": 2}])
@pytest.mark.parametrize(("level", "noise"), [(0, 0.05), (1, 0.05), (0, 0.1)])
def test_a_noisy_regressor_that_rests_keeps_its_coefficient_and_learns_when_it_moves_again(level, noise, keys):
    found, in_c = regression(**keys)
    regressors = excited(5800)
    regressors[600:4600, 1] = level
    laws = np.repeat([[2, -1], [3, -1], [3, 1]], [2500, 2400, 900], axis=0)
    inputs = np.column_stack([regressors, (regressors * laws).sum(axis=1)])[None] + samples(0 * regressors, noise=noise)
    for engine in (in_c, FloatEngine(found.graph))[: 1 + level * ("intercept" in keys)]:
        learned = outputs_of(engine, inputs)[0, :, :2]
        assert abs(learned[600:2500, 1] + 1).max() < noise
        assert abs(learned[3300:4900, 1] + 1).max() < 2 * noise  # also in the first steps after the rest
        assert learned[4599] == pytest.approx([3, -1], abs=1.5 * noise)
        assert learned[-1] == pytest.approx([3, 1], abs=1.5 * noise)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_small_but_real_movement_of_one_regressor_is_learned_from(intercept):
    quiet = samples(excited(2000, seed=2) * [1, 0.05], law=[2, 1], noise=0.002)
    inputs = np.hstack([samples(excited(600), noise=0.002), quiet])
    assert outputs_of(regression(intercept=intercept)[1], inputs)[0, -1, :2] == pytest.approx([2, 1], abs=0.02)


@pytest.mark.parametrize("keys", [{"intercept": True}, {"ridge_of": "trace", "sweeps": 2}])
def test_c_holds_and_frees_a_coefficient_at_the_same_steps(keys):
    found, in_c = regression(**keys)
    regressors = excited(350)
    regressors[150:300, 1] = 0
    inputs = samples(regressors, noise=0.05)
    laws = outputs_of(in_c, inputs)[0]
    assert np.count_nonzero(np.diff(laws[230:300, 1])) <= 1  # held by then, but it may go back to its earlier mean
    assert (laws[270] == laws[299])[:2].tolist() == [False, True]
    assert laws[299, 1] != laws[-1, 1]
    assert compare_exactly(in_c, inputs).difference is None
    with virtual_m4(found.program) as board:
        assert compare_exactly(board, inputs).difference is None
    assert_clean_under_sanitizers(found.program, inputs[0])


def test_skipped_steps_teach_and_emit_nothing_also_after_a_load():
    found, in_c = regression(skip=5)
    inputs = samples(excited(40))
    inputs[0, :5] = 500
    for engine in (FloatEngine(found.graph, found.program), in_c):
        assert outputs_of(engine, inputs)[0, -1] == pytest.approx(LAW, abs=1e-3)
        engine.load(engine.save())
        laws = [engine.step(frame[None])[0] for frame in inputs[0, :6]]
        assert np.array(laws) == pytest.approx(np.outer(np.arange(6) == 5, LAW), abs=1e-3)


def test_rests_glitches_and_fades_keep_the_law_or_it_is_not_called_determined():
    assert benchmark("estimators.rests").report(runs=1)


def test_determined_falls_in_a_rest_and_returns_in_every_engine():
    found, in_c = regression(intercept=True, determined=True, memory=30)
    inputs = samples(np.vstack([excited(100), np.ones((150, 2)), excited(100)]), offset=3, noise=0.01)
    for engine in (FloatEngine(found.graph), in_c):
        assert outputs_of(engine, inputs)[0, [5, 99, 249, -1], -1].tolist() == [0, 1, 0, 1]
    assert compare_exactly(in_c, inputs).difference is None


# What release 0.1 had learned when it saved, and what it learned from the next 30 samples.
SAVED = {"own": [2.01591, -0.99474, 3.88919], "shared": [2.01616, -0.99488, 3.88755], "swept": [2.56525, -1.35294]}
LATER = {"own": [2.05373, -0.95263, 3.80327], "shared": [2.05399, -0.95278, 3.80151], "swept": [2.58699, -1.30634]}


def test_a_checkpoint_of_the_first_release_opens_whole_and_learning_goes_on_from_it(tmp_path):
    random, saved = np.random.default_rng(0), (STORED / "v1-regressions.ntck").read_bytes()
    z = np.array([5, -3]) + random.normal(size=(330, 2))
    frames = np.column_stack([z, z @ LAW + 4 + 0.5 * random.normal(size=330)])[300:]
    (tmp_path / "net.yaml").write_text("name: net\n" + (STORED / "v1-regressions.yaml").read_text())
    found = load(tmp_path / "net.yaml")
    assert len(saved) < Layout.of(found.program).size

    engines = FloatEngine(found.graph, found.program), IntEngine(found.program), host_engine(found.program)
    for engine, step in zip(engines, (1, 2**-20, 2**-20), strict=True):
        engine.reset()
        engine.load(saved)
        engine.load(engine.save())
        for expected, tolerance, more in ((SAVED, 1e-5, []), (LATER, 1e-2, frames)):
            for frame in more:
                engine.step(frame[None])
            for name, law in expected.items():
                assert engine.state()[name]["coefficients"][0] * step == pytest.approx(law, abs=tolerance), name
    assert engines[1].save() == engines[2].save()

    # The driver loads a whole buffer, and bytes after a checkpoint's end are ignored.
    stream = saved.ljust(Layout.of(found.program).size) + pack_inputs(found.program.input, frames).tobytes()
    assert subprocess.check_output([build_with(found.program, DRIVER)], input=stream) == engines[1].save()

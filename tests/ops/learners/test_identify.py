"""`type: identify`, and the numbers that it computes with. test_estimator_examples.py has its figures."""

import math

import numpy as np
import pytest
from scipy.signal import lfilter

from helpers import cli, generated, host_engine, outputs_of, refusal, virtual_m4, write
from learners import assert_clean_under_sanitizers, model, net
from ntc.codegen.audit import audit
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.program import Flag
from ntc.ops.estimators.real import Real, inverse
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

RANGES = {"ranges": [[-400, 400], [-100, 100]]}


def identify(dt=0.01, **keys):
    return {"name": "plant", "type": "identify", "dt": dt, **keys}


def log(a, b, steps=600, offset=0.0, delay=1, noise=0.0, dt=0.01, seed=0):
    """[1, steps, (u, I)]"""
    random, kept = np.random.default_rng(seed), math.exp(-a * dt)
    drive = np.repeat(random.choice([0.0, 1.0], steps // 20), 20)
    u = lfilter([0] * delay + [(1 - kept) * b / a], [1, -kept], drive)
    return np.column_stack([offset + u + noise * random.normal(size=steps), drive])[None]


def played(engine, inputs):
    return np.array([engine.step(frame[None])[0] for frame in inputs[0]])


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    return model(identify(), input=RANGES, path=tmp_path_factory.mktemp("plant") / "net.yaml")


@pytest.fixture(scope="module")
def in_c(plant):
    return host_engine(plant.program)


def test_real_numbers_keep_28_bits_at_any_size():
    random = np.random.default_rng(0)
    for x, y in random.normal(size=(300, 2)) * 2.0 ** random.integers(-300, 300, (300, 1)):
        first, second = Real.of(x), Real.of(y)
        results = first + second, first * second, inverse(first)
        for found, exact, size in zip(results, (x + y, x * y, 1 / x), (abs(x) + abs(y), x * y, 1 / x), strict=True):
            assert abs(math.ldexp(found.mantissa, found.exponent) - exact) <= abs(size) * 2.0**-27
        assert (first < second, first > second) == (x < y, x > y)


@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize(("a", "b", "offset"), [(0.5, 3, 0), (2, -3, 293), (50, 3, -20), (300, 900, 1)])
def test_a_clean_log_gives_the_law_whichever_is_logged_first(plant, in_c, a, b, offset, delay):
    for engine in (FloatEngine(plant.graph), in_c):
        found = outputs_of(engine, log(a, b, offset=offset, delay=delay))[0, -1]
        assert found == pytest.approx([a, b, offset, 1], rel=1e-3, abs=1e-3)


def test_a_slow_plant_with_a_small_gain_at_a_high_level_needs_only_its_dt():
    inputs = log(1 / 900, 1e-5, offset=1013, dt=10) * [1, 0] + log(1 / 900, 1e-5, dt=10) * 2000
    np.savez("data.npz", inputs=inputs)
    cli("run", net(identify(10), data="data.npz"), "--engine", "int", "-o", "out.npz")
    assert np.load("out.npz")["outputs"][0, -1] == pytest.approx([1 / 900, 1.0005e-5, 1013, 1], rel=2e-3)


def test_nothing_is_determined_by_noise_a_still_drive_or_one_that_has_no_effect(in_c):
    noise = np.random.default_rng(0).normal(size=(1, 3000, 2))
    settling = np.dstack([np.exp(-np.arange(3000) / 50)[None], np.ones((1, 3000))])
    for inputs in (noise, settling + noise * [0.01, 0], log(2, 0, 3000, noise=1)):
        assert not outputs_of(in_c, inputs)[..., 3].any()


def test_a_drive_a_hundred_times_smaller_still_teaches_a_new_plant(in_c):
    in_c.reset()
    played(in_c, log(2, 3, 2000) * 100)
    in_c.clear()
    assert played(in_c, log(4, 5, 8000))[-1, :2] == pytest.approx([4, 5], rel=0.01)


def test_a_checkpoint_carries_the_law_to_any_engine_and_range_and_a_frozen_one_stays(plant, in_c):
    other = model(identify(memory=500), input={"range": [-1000, 1000]})
    law = outputs_of(in_c, log(5, 3, offset=293, noise=0.01))[0, -1]
    for engine in (FloatEngine(other.graph, other.program), IntEngine(other.program)):
        engine.reset()
        engine.load(in_c.save())
        engine.control("plant", "freeze", np.array([1]))
        assert played(engine, log(9, 1, 40)) == pytest.approx(np.tile(law, (40, 1)), rel=1e-3)
        engine.load(engine.save())
        engine.control("plant", "freeze", np.array([0]))
        assert played(engine, log(5, 3, 100, offset=293, seed=1)) == pytest.approx(np.tile(law, (100, 1)), rel=0.02)


def test_a_law_that_its_outputs_cannot_hold_is_flagged(in_c):
    outputs_of(in_c, log(2, 3) * [1e-2, 100])
    assert in_c.flags().tolist() == [[0, Flag.STATE_RANGE]]
    assert compare_exactly(in_c, log(2, 3, 300) * [1e-2, 100]).ok


def test_c_has_the_same_bits_everywhere(plant, in_c):
    inputs = np.concatenate([log(200, 3, 160, delay=0), log(9, 3, 160, noise=0.1), stress_inputs(plant.graph, 160)])
    audit(generated(plant.program)[1])
    assert compare_exactly(in_c, inputs).difference is None
    with virtual_m4(plant.program) as board:
        assert compare_exactly(board, inputs[:2]).difference is None
    assert_clean_under_sanitizers(plant.program, inputs[1])


def test_other_layers_read_its_outputs_through_a_pick():
    alarm = {"name": "alarm", "type": "lif", "decay": 0, "reset": "zero", "threshold": 3, "span": 2000}
    net(identify(), alarm | {"weights": [[1, 0, 0, 0]]}, input=RANGES)
    assert "put a `pick` of one channel between them" in refusal("compile", "net.yaml")
    fast = model(identify(), {"name": "a", "type": "pick", "channels": 0}, alarm | {"weights": [[1]]}, input=RANGES)
    assert outputs_of(IntEngine(fast.program), np.concatenate([log(2, 3, 200), log(4, 3, 200)]))[:, -1, 0].tolist() == [
        0,
        1,
    ]


@pytest.mark.parametrize("keys", [{}, {"channels": 0}])
def test_it_takes_two_values(keys):
    net(identify(**keys), input={"size": 3, "range": [-1, 1]})
    assert "the measured value and then the drive" in refusal("compile", "net.yaml")


def timed_log(heading, times):
    rows = [f"{time},{row % 7},{row % 5}" for row, time in enumerate(times)]
    return write("log.csv", "\n".join([f"{heading},u,I", *rows]))


ROWS = np.arange(400)


@pytest.mark.parametrize(
    ("heading", "times", "dt"),
    [
        ("time", ROWS / 100 + np.random.default_rng(0).uniform(0, 0.004, 400), 0.01),
        ("time", ROWS[::-1] / 100, 0.01),
        ("time", ROWS // 10, 0.1),
        ("Time (ms)", 10 * ROWS, 0.01),
        ("millis", 10 * ROWS, 10),
        ("t_us", 10_000 * ROWS, 0.01),
        ("step", ROWS, 0.01),
        ("date", np.datetime64("2025-01-31T10:00") + 5 * ROWS, 300),
        ("date", np.datetime64("2025-01-31T10:00") + 5 * ROWS, 5),
    ],
)
def test_a_time_column_that_agrees_with_dt_is_accepted(heading, times, dt):
    assert model(identify(dt), input=RANGES, data=timed_log(heading, times)).data.inputs.shape == (1, 400, 2)


@pytest.mark.parametrize(
    ("heading", "times", "remedy"),
    [
        ("time", ROWS / 10, "dt: 0.1`"),
        ("t", ROWS * 0.0105, "dt: 0.0105`"),
        ("seconds", 10 * ROWS, "dt: 10`"),
        ("time [ms]", 20 * ROWS, "dt: 0.02`"),
        ("date", np.datetime64("2025-01-31T10:00") + 5 * ROWS, "dt: 300`"),
    ],
)
def test_a_time_column_that_contradicts_dt_is_refused(heading, times, remedy):
    data = timed_log(heading, times)
    for layer in (identify(), {"name": "s", "type": "smooth", "rate": 1, "dt": 0.01}):
        net(layer, input={"size": 2, **RANGES})
        assert remedy in " ".join(refusal("run", "net.yaml", "--data", data).split())

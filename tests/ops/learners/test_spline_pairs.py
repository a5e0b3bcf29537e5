"""The spline of plain (x, y) pairs, and how both kinds of spline take an offset."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from helpers import outputs_of, refusal, shared, virtual_m4
from learners import assert_clean_under_sanitizers, benchmark, in_c, model, net
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.program import Flag
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

RANGES = {"ranges": [[-50, 100], [-2000, 2000]]}


def spline(**keys):
    return {"name": "f", "type": "spline", "span": [-20, 80], **keys}


def engines(subject):
    return FloatEngine(subject.graph), IntEngine(subject.program)


def pairs(count, noise=0.05):
    random = np.random.default_rng(0)
    x = random.uniform(-20, 80, count)
    return np.column_stack([x, np.sin(x / 15) + noise * random.normal(size=count)])[None]


def test_the_coefficients_are_the_penalised_least_squares_fit():
    (x, y), identity = pairs(40)[0].T, np.eye(11)
    basis, slopes, bends = (
        BSpline(np.arange(-3, 12), identity, 3)((x + 20) / 12.5),
        *(np.diff(identity, k, 0) for k in (1, 2)),
    )
    expected = np.linalg.solve(basis.T @ basis + 0.1 * (bends.T @ bends + slopes.T @ slopes / 16), basis.T @ y)
    for engine in engines(model(spline(cells=8, ridge=0.1, emit="coefficients"), input=RANGES)):
        assert outputs_of(engine, pairs(40))[0, -1] == pytest.approx(expected, abs=1e-4)


def test_a_prediction_has_not_seen_its_y():
    inputs = pairs(60, noise=0)
    inputs[0, -1, 1] = 1000
    for engine in engines(model(spline(), input=RANGES)):
        assert outputs_of(engine, inputs)[0, -1, 0] == pytest.approx(np.sin(inputs[0, -1, 0] / 15), abs=0.01)


@pytest.mark.parametrize("kind", ["pairs", "trace"])
def test_an_offset_moves_the_whole_curve_by_just_that_also_where_there_was_no_data(kind):
    inputs, keys, stated = pairs(30) * [0.3, 1], {}, RANGES
    if kind == "trace":
        inputs = np.dstack([np.full((1, 30), 0.7), abs(inputs[..., 0]) / 10, inputs[..., 1]])
        keys, stated = {"tau": 1, "span": 16}, {"ranges": [[0, 9], [0, 9], [-2000, 2000]]}
    for engine in engines(model(spline(emit="coefficients", **keys), input=stated)):
        plain, moved = (outputs_of(engine, inputs + np.eye(inputs.shape[2])[-1] * by)[0, 1:] for by in (0, 1000))
        assert abs(moved - 1000 - plain).max() < 0.01


def test_the_c_is_bit_exact_and_flags_an_x_outside_the_span():
    subject = model(spline(cells=5, memory=3), input=RANGES)
    ends = [[[-20, 1], [80, -1], [0, 0]]]
    inputs, host = np.hstack([pairs(30), ends, *stress_inputs(subject.graph, 4)[:, None]]), in_c(subject.program)
    with virtual_m4(subject.program) as board:
        for engine in (host, board):
            assert compare_exactly(engine, inputs).ok
    assert_clean_under_sanitizers(subject.program, inputs[0])
    outputs_of(host, np.array([[[x, 0]] for x in (-20.001, -20, 80, 80.001)]))
    assert host.flags()[:, 1].tolist() == [Flag.STATE_RANGE, 0, 0, Flag.STATE_RANGE]


def test_a_checkpoint_resumes_exactly():
    engine, inputs = IntEngine(model(spline(), input=RANGES).program), pairs(20)
    expected = outputs_of(engine, inputs)[0, -1]
    outputs_of(engine, inputs[:, :-1])
    saved = engine.save()
    engine.reset()
    engine.load(saved)
    assert engine.step(inputs[:, -1])[0] == expected


def test_measured_curves_are_learned_at_any_offset(monkeypatch):
    figures = benchmark("spline.pairs")
    monkeypatch.setattr(figures, "OFFSETS", (10**6,))
    assert figures.main(shared("records"), splits=8) == 0


@pytest.mark.parametrize(
    ("keys", "stated", "message"),
    [
        ({"span": [3, 3]}, RANGES, "the lowest x and then the highest"),
        ({"span": [1e9, 1e9 + 100]}, RANGES, "far outside the range of x"),
        ({"ridge": 1e-9}, RANGES, "ridge counts pairs; it must lie in 1e-06..1000"),
        ({}, {"size": 3, "range": [0, 1]}, "reads x and y, or with `tau` a gap"),
        ({"tau": 1}, {"size": 3, "range": [0, 1]}, "a trace decays to 0"),
    ],
)
def test_what_cannot_be_right_is_refused(keys, stated, message):
    assert message in " ".join(refusal("compile", net(spline(**keys), input=stated)).split())

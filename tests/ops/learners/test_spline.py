"""The event-driven spline: its float model against quadrature, its integers against that, and its C bit for bit."""

import math
import runpy
import sys

import numpy as np
import pytest

from helpers import ROOT, refusal, virtual_m4
from learners import assert_clean_under_sanitizers, benchmark, in_c, model, net
from ntc.checkpoints.format import RefusedCheckpointError
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.program import Flag
from ntc.ops.spline.arithmetic import CELL, ONE, Arithmetic
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

panel = benchmark("spline.panel")
EXAMPLE = ROOT / "examples/spline"
RANGES = [[0, 1000], [0, 4], [-3, 3]]


def spline(**keys):
    return {"name": "f", "type": "spline", "tau": 1, "span": 4, **keys}


def learner(ranges=RANGES, **keys):
    return model(spline(**keys), input={"ranges": ranges})


def engines(subject):
    return FloatEngine(subject.graph), IntEngine(subject.program)


def play(engine, stream):
    return np.array([engine.step(np.array([event], np.float64))[0] for event in stream])


def test_the_ends_of_the_panel_pass(monkeypatch):
    monkeypatch.setattr(panel, "MEAN_GAPS", (0.02, 20))
    monkeypatch.setattr(panel, "CELLS", (16,))
    assert panel.main(seeds=1, intervals=16) == 0


def test_an_event_costs_a_tenth_of_clocked_accumulation(monkeypatch):
    cycles = benchmark("spline.cycles")
    monkeypatch.setattr(cycles, "MEAN_GAPS", (20,))
    monkeypatch.setattr(cycles, "CELLS", (16,))
    assert cycles.main(seeds=1, intervals=48) == 0


def test_long_streams_end_where_the_float_model_does():
    assert benchmark("spline.endurance").main(20_000) == 0


def test_the_float_sums_are_the_integrals_in_any_units():
    subject, stream = learner(tau=0.03, span=700, cells=5), panel.events(1, 1, 12) * [0.03, 175, 1]
    in_float = FloatEngine(subject.graph)
    panel.outputs(in_float, stream)
    layer = subject.graph["f"]
    for ours, true in zip(
        layer.equations(in_float.state()["f"]["sums"]), panel.by_quadrature(layer, stream), strict=True
    ):
        np.testing.assert_allclose(ours[0], true, atol=1e-14)


def test_the_exponential_is_right_to_eleven_places():
    for time in np.geomspace(1e-9, 40, 300):
        code = round(time * CELL)
        assert Arithmetic().decayed(ONE, code) / ONE == pytest.approx(math.exp(-code / CELL), abs=2e-11)


@pytest.mark.parametrize(
    ("tau", "span", "unit", "cells", "mean_gap", "teacher"),
    [
        (20_000, 0.01, 1e-6, 16, 0.02, np.sqrt),
        (1e-4, 3000, 500, 3, 300, lambda x: 300 + x),
        (7, 1, 1e9, 40, 0.5, lambda x: np.sign(x - 2)),
        (0.3, 1e-9, 1, 1, 1, lambda x: np.sign(x - 0.5)),
        (1e6, 4, 1, 2, 1e-5, np.sqrt),
        (1, 4, 1, 127, 3, lambda x: np.sin(40 * x)),
    ],
)
def test_integers_follow_float_in_any_units_with_ranges_from_data(tau, span, unit, cells, mean_gap, teacher):
    stream = panel.events(cells, mean_gap, 64)
    stream[:, 2] = teacher(stream[:, 1] + stream[:, 2] ** 2)
    stream *= [tau, span / 4, unit]
    np.savez("events.npz", inputs=stream[None])
    in_float, in_int = engines(model(spline(tau=tau, span=span, cells=cells), data="events.npz"))
    limit = 1e-3 * np.sqrt(np.mean(stream[:, 2] ** 2))
    np.testing.assert_allclose(panel.outputs(in_int, stream), panel.outputs(in_float, stream), rtol=0, atol=limit)
    assert not in_int.flags().any()
    np.testing.assert_allclose(panel.curve(in_int, span, 20), panel.curve(in_float, span, 20), rtol=0, atol=limit)


def test_the_shortest_gaps_still_lower_the_trace():
    engine = IntEngine(learner([[0, 1e-5], [0, 4], [-3, 3]]).program)
    engine.reset()
    engine.control("f", "freeze", np.array([1]))
    play(engine, [[0, 0.25, 0]] + [[1e-8, 0, 0]] * 1000)
    assert 2**24 - engine.state()["f"]["trace"].item() == pytest.approx(2**24 * 1e-5, abs=1)


def test_whole_ticks_and_counts_serve_as_input():
    stream = np.rint(panel.events(0, 1, 64) * [300, 250, 1000])
    in_float, in_int = engines(model(spline(tau=300, span=1024), input={"kind": "integer", "range": [-9000, 9000]}))
    np.testing.assert_allclose(panel.outputs(in_int, stream), panel.outputs(in_float, stream), rtol=0, atol=0.1)


def test_a_silence_touches_only_the_first_cell_and_memory_follows_a_new_law():
    lesson = panel.events(0, 0.5, 128)
    for engine in engines(learner(memory=1, cells=8, solve_every=8, emit="coefficients")):
        engine.reset()
        before = play(engine, lesson * [1, 1, 0] + [0, 0, 1])[-1]
        after = play(engine, [[1000, 0, 1]] * 64)[-1]
        np.testing.assert_allclose([before[2:8], after[2:8]], 1, atol=0.02)
        # Without forgetting, three lessons against one would reach only -0.5.
        relearned = play(engine, np.tile(lesson * [1, 1, 0] + [0, 0, -1], (3, 1)))[-1]
        np.testing.assert_allclose(relearned[1:6], -1, atol=0.05)


def test_solves_follow_one_two_four_intervals_and_then_every_so_many():
    for engine in engines(learner(solve_every=6, emit="coefficients")):
        engine.reset()
        changed = np.diff(play(engine, panel.events(0, 1, 25)), axis=0).any(axis=1)
        assert (1 + np.flatnonzero(changed)).tolist() == [1, 2, 4, 6, 12, 18, 24]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    keys = spline(cells=5, memory=3, solve_every=3)
    path = tmp_path_factory.mktemp("spline") / "net.yaml"
    subject = load(net(keys, path=path, input={"ranges": [[-1, 32768], [-1, 8], [-3, 3]]}))
    return subject, in_c(subject.program)


def hard_events(subject):
    """Gaps of every size, and traces that start and end on knots."""
    random = np.random.default_rng(0)
    varied = np.stack([10 ** random.uniform(-5, 2, 40), random.exponential(0.7, 40), random.uniform(-3, 3, 40)], axis=1)
    knots = [[40, 2.4, 1], [0, 0.8, -3], [math.log(2), 0, 3], [math.log(2), 0, 0], [0, 0, 0], [1, 4, 1], [9, 0, 1]]
    return np.vstack([varied, knots, *stress_inputs(subject.graph, 4)])


def test_the_c_is_bit_exact_on_the_host_and_a_virtual_m4(small):
    subject, host = small
    with virtual_m4(subject.program) as board:
        for engine in (host, board):
            assert compare_exactly(engine, hard_events(subject)[None]).ok


def test_the_c_is_clean_under_sanitizers_from_a_made_up_checkpoint(small):
    assert_clean_under_sanitizers(small[0].program, hard_events(small[0]))


@pytest.mark.parametrize(
    ("event", "flag"),
    [
        ([1, 4, 3], 0),
        ([1e9, 1, 0], Flag.INPUT_RANGE),
        ([-0.5, 1, 0], Flag.INPUT_RANGE),
        ([1, -0.5, 0], Flag.INPUT_RANGE),
        ([1, 1, 3.001], Flag.INPUT_RANGE),
        ([1, 4.001, 0], Flag.STATE_RANGE),
    ],
)
def test_an_event_or_a_trace_out_of_range_is_flagged(small, event, flag):
    for engine in (IntEngine(small[0].program), small[1]):
        engine.reset()
        play(engine, [event])
        assert engine.flags().max() == flag


def test_frozen_it_predicts_and_a_checkpoint_resumes_exactly(small):
    first, second = panel.events(0, 1, 10), panel.events(1, 1, 10)
    for engine in (IntEngine(small[0].program), small[1]):
        engine.reset()
        play(engine, first)
        saved = engine.save()
        engine.clear()
        engine.control("f", "freeze", np.array([1]))
        assert np.ptp(play(engine, second)) > 0.1
        assert engine.save() == saved

        engine.control("f", "freeze", np.array([0]))
        engine.clear()
        expected = play(engine, second)
        engine.reset()
        engine.load(saved)
        assert np.array_equal(play(engine, second), expected)


def test_a_checkpoint_still_opens_after_a_change_of_solve_every_has_put_off_a_solve():
    falls = np.tile([5, 3.5, 2.9], (66, 1))
    before, after = (IntEngine(learner(cells=4, solve_every=every).program) for every in (33, 64))
    before.reset()
    play(before, falls)
    after.reset()
    after.load(before.save())
    play(after, falls[:60])
    passes = after.state()["f"]["passes"].max()
    after.load(after.save())
    assert after.state()["f"]["passes"].max() == passes > 64


def test_a_checkpoint_opens_with_other_ranges_if_the_teachers_bound_is_kept():
    engine = IntEngine(learner().program)
    engine.reset()
    play(engine, panel.events(0, 1, 10))
    narrow = [[0, 50], [0, 2], [-1, 1]]
    other, pinned = (IntEngine(learner(narrow, **keys).program) for keys in ({}, {"teacher_bound": 4}))
    other.reset()
    with pytest.raises(RefusedCheckpointError, match="teacher_bound: 4"):
        other.load(engine.save())
    pinned.reset()
    pinned.load(engine.save())
    np.testing.assert_allclose(panel.curve(pinned, 4, 10), panel.curve(engine, 4, 10), atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "stated", "message"),
    [
        ({"ridge": 1e-9}, {"ranges": RANGES}, "ridge is a time; with this tau it must lie in 1e-06..1000"),
        ({"memory": 1e6}, {"ranges": RANGES}, "must lie in 0.01..8192"),
        ({"cells": 128}, {"ranges": RANGES}, "cells"),
        ({"tau": 1e-3}, {"ranges": RANGES}, "split a longer silence"),
        ({"span": 1e-6}, {"ranges": RANGES}, "its jump comes in steps of"),
        ({"teacher_bound": 2}, {"ranges": RANGES}, "`teacher_bound` must lie in 4..4096"),
        ({"teacher_bound": 1e9}, {"ranges": RANGES}, "`teacher_bound` must lie in 4..4096"),
        ({"tau": 1e12}, {"ranges": RANGES}, "out of scale with tau"),
        ({"from": "f"}, {"ranges": RANGES}, "cannot read itself"),
        ({}, {"ranges": RANGES[:2]}, "one [low, high] for each of its 3 values"),
        ({}, {"ranges": [*RANGES[:2], [1, -1]]}, "the range of input 2 is empty"),
        ({}, {"size": 4, "range": [0, 1]}, "a gap, a jump and a teacher"),
        ({}, {}, "the input needs `ranges`"),
    ],
)
def test_what_cannot_be_right_is_refused(keys, stated, message):
    assert message in " ".join(refusal("compile", net(spline(**keys), input=stated)).split())


def test_a_step_that_another_layer_shares_is_refused_where_it_is_too_coarse():
    other = {"name": "sum", "type": "li", "from": "input", "decay": 0.5, "weights": [[1, 1, 1]]}
    assert "alone read" in " ".join(refusal("compile", net(spline(), other, input={"range": [-3, 1000]})).split())
    assert "one `range` for all" in " ".join(refusal("compile", net(spline(), other, input={"ranges": RANGES})).split())


def test_the_example_learns_its_curve(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "argv", ["curve.py"])
    runpy.run_path(str(EXAMPLE / "curve.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[4]) < 0.1

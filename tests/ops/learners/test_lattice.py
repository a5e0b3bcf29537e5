"""The lattice as an operator: its three forms agree, it is safe on any input, and it refuses bad graphs."""

import re

import numpy as np
import pytest

from helpers import ROOT, cli, cli_json, generated, refusal, virtual_m4
from learners import assert_clean_under_sanitizers, benchmark, in_c, model, net
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ops.lattice.integer import unit_codes
from ntc.ops.lattice.topology import unit
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import made_up_checkpoints, stress_inputs

ALL = ["target", "prediction", "chemical", "angles", "weights"]
# A hub of the highest degree, with a tail and a triangle; an island; and 35 and 38 alone.
HUB = [[0, k] for k in range(1, 33)] + [[33, 32], [34, 33], [2, 1], [36, 37]]
KITE = [[0, 1], [2, 1], [0, 2], [2, 3], [4, 3]]
KITE_CONDUCTANCES = np.array([1.0, 2, 3, 4, 5])


def lattice(**keys):
    graph = {} if "edges" in keys else {"grid": [3, 3]}
    return {"name": "sheet", "type": "lattice", "dt": 0.01, "angles": {"wait": 3, "ramp": 5}, **graph, **keys}


def built(peak=4, **keys):
    return model(lattice(**keys), input={"range": [-peak, peak]})


def played(engine, frames):
    return np.array([engine.step(frame[None])[0] for frame in frames])


def started(engine):
    engine.reset()
    return engine


def kite_frames(steps, dt=0.01, conductances=KITE_CONDUCTANCES):
    """du/dt = -L u + I by implicit Euler, with a drive of zero mean that jumps at every node."""
    random, ends = np.random.default_rng(0), np.eye(5)[np.array(KITE)]
    incidence = ends[:, 0] - ends[:, 1]
    advance = np.linalg.inv(np.eye(5) + dt * incidence.T * conductances @ incidence)
    drives, field, frames = np.repeat(random.uniform(-1, 1, (steps // 10, 5)), 10, axis=0), np.zeros(5), []
    for drive in drives - drives.mean(axis=1, keepdims=True):
        field = advance @ (field + dt * drive)
        frames.append(np.append(field, drive))
    return np.array(frames)


def test_c_is_bit_exact_on_an_irregular_graph():
    keys = {"positions": np.random.default_rng(0).normal(size=(39, 3)).tolist(), "floor": 1e-6, "sweeps": 1}
    layer = lattice(edges=HUB, nodes=39, outputs=ALL[::-1], slow_every=3, chemical={"wind": [0.4, -0.3, 0.2]}, **keys)
    hub = model(layer, input={"ranges": [[-4, 4], [-100, 3]]})
    inputs = stress_inputs(hub.graph, 12) * np.array([1e-3, 1, 1, 1])[:, None, None]
    assert compare_exactly(in_c(hub.program), inputs).ok
    assert_clean_under_sanitizers(hub.program, inputs.reshape(-1, 78))


def test_firmware_is_bit_exact():
    small = built(outputs=ALL, chemical={"wind": [0.4, 0.2]})
    with virtual_m4(small.program) as board:
        assert compare_exactly(board, stress_inputs(small.graph, 8)).ok


def test_it_may_read_spikes_and_feed_another_layer():
    after = {"name": "after", "type": "li", "decay": 0.5, "weights": np.ones((2, 9)).tolist()}
    chain = model(lattice(outputs="chemical"), after, input={"kind": "binary"})
    assert compare_exactly(in_c(chain.program), stress_inputs(chain.graph, 8)).ok


@pytest.mark.parametrize(("size", "offset", "time"), [(1e-6, 0, 1e7), (1e5, 0, 1e-6), (1, 3000, 1)])
def test_the_coefficients_are_the_true_conductances_in_any_units(size, offset, time):
    """`time` is the unit in which the kite has its conductances. The ranges come from the data."""
    np.savez("data.npz", inputs=[size * (kite_frames(400) + np.repeat([offset, 0], 5)) / np.repeat([1, time], 5)])
    kite = model(lattice(edges=KITE, dt=0.01 * time, outputs=["weights"]), data="data.npz")
    engine, links = started(in_c(kite.program)), kite.graph["sheet"].topology
    played(engine, kite.data.inputs[0])
    step = float(kite.program["sheet"].learned["slow_coefficients"].step)
    coefficients = engine.state()["sheet"]["slow_coefficients"][0] * step * time
    np.testing.assert_allclose(coefficients, KITE_CONDUCTANCES[links.edge], rtol=0.1, atol=0.1)


def test_the_weights_are_the_conductances_also_of_a_weak_edge_beside_a_strong_one():
    conductances, kite = np.array([6, 0.3, 3, 0.2, 5]), built(edges=KITE, outputs="weights")
    for engine in (FloatEngine(kite.graph), in_c(kite.program)):
        weights = played(started(engine), kite_frames(800, conductances=conductances))[-1]
        np.testing.assert_allclose(weights, conductances, rtol=0.02)


def test_a_leak_is_not_taken_for_the_edges_and_a_rest_loses_nothing():
    assert benchmark("lattice.upkeep").main(runs=2) == 0


def test_every_engine_holds_its_weights_in_a_rest_and_then_takes_up_a_new_leaky_medium():
    upkeep, random = benchmark("lattice.upkeep"), np.random.default_rng(0)
    first, second = np.array([[2, 0.5, 1, 3], [1, 3, 2, 0.5]]) / 10
    live = upkeep.medium(first, random.normal(size=(100, 4)))
    later = upkeep.medium(second, random.normal(size=(250, 4)) + 1, leak=0.05)
    frames = np.vstack([live, np.tile(live[-1], (150, 1)), later])
    keys = {"edges": upkeep.EDGES, "dt": 1, "rate": 0.3, "slow_rate": 0.05, "slow_every": 1}
    rooms = built(400, outputs=["weights", "determined"], **keys)
    for engine in (FloatEngine(rooms.graph), in_c(rooms.program)):
        weights, determined = np.hsplit(played(started(engine), frames)[[99, 249, -1]], 2)
        np.testing.assert_allclose(weights, [first, first, second], rtol=0.05)
        assert determined.tolist() == [[1] * 4, [0] * 4, [1] * 4]
    assert compare_exactly(in_c(rooms.program), frames[None]).ok


def test_observations_share_a_range_and_so_do_drives():
    frames = kite_frames(20) * [1, 1, 0, 1, 1, 0, 0, 0, 0, 0]
    np.savez("data.npz", inputs=[frames * 1e3])
    undriven = model(lattice(edges=KITE), data="data.npz")
    assert len(set(undriven.graph.layers[0].ranges)) == 1
    header = generated(undriven.program)[1]["src/net.h"]
    assert re.findall(rb"define NET_INPUT_(\d+)_EXPONENT", header) == [b"0", b"5"]
    assert "2 runs of 5 values" in refusal("compile", net(lattice(edges=KITE), input={"ranges": [[0, 1]] * 10}))


def test_a_node_without_edges_changes_nothing_for_the_others():
    frames, outputs = kite_frames(60), ["prediction", "weights"]
    padded = np.insert(frames, [0, 5], 1, axis=1)
    for engine in (lambda m: FloatEngine(m.graph), lambda m: IntEngine(m.program)):
        alone = played(started(engine(built(edges=KITE, outputs=outputs))), frames)
        beside = played(started(engine(built(edges=np.add(KITE, 1).tolist(), nodes=6, outputs=outputs))), padded)
        np.testing.assert_array_equal(beside, np.insert(alone, 0, 0, axis=1))


def test_the_default_rates_suit_any_time_step():
    frames = kite_frames(200)
    usual = played(started(FloatEngine(built(edges=KITE, outputs=ALL).graph)), frames)
    slower = built(edges=KITE, outputs=ALL, dt=0.01 * 128)
    outputs = played(started(FloatEngine(slower.graph)), frames / np.repeat([1, 128], 5))
    per_time = np.repeat([128, 1, 128], [10, 20, 5])
    np.testing.assert_allclose(outputs * per_time, usual, atol=1e-9)


def test_integers_follow_float_and_their_checkpoints_cross():
    """With a ridge that keeps the first weights tame: until the data determines them, rounding can move them far."""
    kite = built(edges=KITE, outputs=ALL, slow_ridge=0.01, chemical={"threshold": 0.01, "release": 50})
    frames = kite_frames(300)
    floats, integers = started(FloatEngine(kite.graph, kite.program)), started(IntEngine(kite.program))
    for part_of_run in (frames[:200], frames[200:]):
        exact, rounded = played(floats, part_of_run)[50:], played(integers, part_of_run)[50:]
        for part, place in kite.graph["sheet"].output_places.items():
            assert abs(exact - rounded)[:, place].max() < 0.02 * abs(exact[:, place]).max(), part
        from_float, from_integers = floats.save(), integers.save()
        floats.load(from_integers)
        integers.load(from_float)


def test_a_checkpoint_moves_to_another_input_range():
    frames, outputs = kite_frames(200), ["prediction", "weights"]
    narrow, wide = (started(IntEngine(built(peak, edges=KITE, outputs=outputs).program)) for peak in (2, 9))
    played(narrow, frames[:150])
    for engine in (narrow, wide):
        engine.load(narrow.save())
    np.testing.assert_allclose(played(wide, frames[150:]), played(narrow, frames[150:]), atol=0.05)


@pytest.mark.parametrize("make", [lambda m: FloatEngine(m.graph, m.program), lambda m: in_c(m.program)])
def test_freezing_holds_all_that_is_learned_and_goes_on_predicting(make):
    kite, frames = built(edges=KITE, outputs=ALL), kite_frames(250)
    engine = started(make(kite))
    played(engine, frames[:150])
    engine.control("sheet", "freeze", 1)
    before = engine.save()
    target, prediction = np.hsplit(played(engine, frames[150:])[:, :10], 2)
    assert engine.save() == before
    assert np.square(target - prediction).sum() < 0.01 * np.square(target).sum()
    engine.control("sheet", "freeze", 0)
    played(engine, frames[:1])
    assert engine.save() != before


def test_a_restart_on_a_high_field_keeps_what_was_learned():
    engine, frames = started(in_c(built(400, edges=KITE, outputs=["weights"]).program)), kite_frames(450)
    frames[:, :5] += 300
    before = played(engine, frames[:400])[-1]
    engine.clear()
    np.testing.assert_allclose(played(engine, frames[400:])[-1], before, rtol=0.1)


def test_freezing_some_instances_is_bit_exact():
    kite = built(edges=KITE, outputs=ALL)
    engines = IntEngine(kite.program), in_c(kite.program)
    for engine in engines:
        engine.reset(2)
        engine.load(next(made_up_checkpoints(kite.program)))  # whose coefficients are clamped at once
        for step, frame in enumerate(kite_frames(30)):
            engine.control("sheet", "freeze", np.array([0, -7 * (step < 2 or 4 < step < 12)]))
            engine.step(np.tile(frame, (2, 1)))
    np.testing.assert_array_equal(*(engine.words() for engine in engines))


@pytest.mark.parametrize("make", [lambda m: FloatEngine(m.graph, m.program), lambda m: in_c(m.program)])
def test_a_level_field_leaves_the_weights_as_they_were(make):
    """The rates are high, so that this is long enough for the moments to fade to nothing."""
    keys = {"rate": 40, "slow_rate": 20, "slow_every": 2, "sweeps": 1, "chemical": {"threshold": 0.01, "decay": 10}}
    engine, levels = make(built(edges=KITE, outputs=ALL, **keys)), np.repeat([[0, 0], [3, 0]], 5, axis=1)
    engine.reset(2)
    frames = np.vstack([kite_frames(100), np.zeros((400, 10))])
    outputs = np.array([engine.step(frame + levels) for frame in frames])
    chemical, weights = outputs[:, 0, 10:15], outputs[..., -5:]
    assert chemical[100].min() > 1e-6 > 1e-12 > chemical[-1].max()
    assert abs(weights[-1]).min() > 0.1
    np.testing.assert_array_equal(weights[-1], weights[350])


def test_unit_vectors_are_right_at_every_length():
    random = np.random.default_rng(0)
    vectors = random.integers(-(2**60), 2**60, (20_000, 3)) >> random.integers(0, 61, (20_000, 1))
    vectors[::3] *= random.integers(2, size=vectors[::3].shape)
    np.testing.assert_allclose(unit_codes(vectors) / 2**28, unit(vectors.astype(float)), atol=3e-8)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"edges": KITE, "grid": [2, 2]}, "give either `grid"),
        ({"grid": [1, 1]}, "2 to 32,767 nodes"),
        ({"grid": [60_000, 60_000]}, "2 to 32,767 nodes"),
        ({"grid": [120, 120]}, "list fewer"),
        ({"edges": [0, 1]}, "a pair of nodes"),
        ({"edges": [[0, 1], [1, 1.5]]}, "edge 1, [1, 1.5], must join nodes"),
        ({"edges": [[0, -1]]}, "must join nodes"),
        ({"edges": [[0, 1], [1, 1]]}, "joins a node to itself"),
        ({"edges": [[0, 1], [1, 0]]}, "edge 1, [1, 0], is listed twice"),
        ({"edges": [[1, 2]]}, "node 0 has no edge"),
        ({"edges": KITE, "nodes": 4}, "numbered 0 to 3"),
        ({"edges": [], "nodes": 1}, "edges"),
        ({"nodes": 8}, "the grid has 9 nodes"),
        ({"edges": [*HUB[:33], [0, 33]]}, "node 0 has 33 edges"),
        ({"edges": KITE, "positions": [[0, 0]]}, "for each of 5 nodes"),
        ({"edges": KITE, "chemical": {"wind": [1, 0, 0]}}, "needs the nodes' `positions`"),
        ({"edges": KITE, "relief": 1}, "only to a `grid`"),
        ({"angles": {"start": [[0, 0, 0]] * 9}}, "other than zero"),
        ({"outputs": ["angles", "angles"]}, "none twice"),
        ({"from": "sheet"}, "cannot read itself"),
        ({"rate": 80}, "lower rate to 50"),
        ({"slow_rate": 1e-9}, "`slow_rate` is 5e-11 a step"),
        ({"chemical": {"diffusion": 30}}, "unstable"),
        ({"chemical": {"wind": [1e-9, 0]}}, "`wind` is 1e-11 a step"),
        ({"floor": 1e3}, "`floor`"),
        ({"dt": 1e7}, "give each its range"),
        ({"dt": 1e-7, "outputs": ALL}, "too few bits for chemical"),
    ],
)
def test_refusals(keys, message):
    assert message in " ".join(refusal("compile", net(lattice(**keys), input={"range": [-4, 4]})).split())


def test_the_example_runs_on_other_data_and_resumes_from_a_checkpoint():
    example = ROOT / "examples/lattice/net.yaml"
    np.savez("mine.npz", inputs=np.random.default_rng(0).normal(size=(2, 20, 98)))
    run = ["run", example, "--data", "mine.npz", "--engine"]
    assert cli_json(*run, "int", "--save", "m.ntck")["shape"] == [2, 20, 378]
    cli(*run, "float", "--load", "m.ntck")

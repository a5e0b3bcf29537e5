"""The lattice as an operator: its three forms agree, it is safe on any input, and it refuses bad graphs."""

import numpy as np
import pytest

from helpers import ROOT, cli, cli_json, host_engine, refusal, virtual_m4
from learners import assert_clean_under_sanitizers, in_c, model, net
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ops.lattice.integer import unit_codes
from ntc.ops.lattice.topology import unit
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

ALL = ["target", "prediction", "chemical", "angles", "weights"]
# A hub of the highest degree, with a tail and a triangle; some edges are listed from their higher end.
HUB = [[0, k] for k in range(1, 33)] + [[33, 32], [34, 33], [2, 1]]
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


def kite_frames(steps, dt=0.01):
    """du/dt = -L u + I by implicit Euler, with a drive of zero mean that jumps at every node."""
    random, ends = np.random.default_rng(0), np.eye(5)[np.array(KITE)]
    incidence = ends[:, 0] - ends[:, 1]
    advance = np.linalg.inv(np.eye(5) + dt * incidence.T * KITE_CONDUCTANCES @ incidence)
    drives, field, frames = np.repeat(random.uniform(-1, 1, (steps // 10, 5)), 10, axis=0), np.zeros(5), []
    for drive in drives - drives.mean(axis=1, keepdims=True):
        field = advance @ (field + dt * drive)
        frames.append(np.append(field, drive))
    return np.array(frames)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    keys = {"positions": np.random.default_rng(0).normal(size=(35, 3)).tolist(), "floor": 1e-6, "sweeps": 1}
    layer = lattice(edges=HUB, outputs=ALL[::-1], slow_every=3, chemical={"wind": [0.4, -0.3, 0.2]}, **keys)
    return model(layer, path=tmp_path_factory.mktemp("hub") / "net.yaml", input={"range": [-4, 4]})


def test_c_is_bit_exact_on_an_irregular_graph(hub):
    inputs = stress_inputs(hub.graph, 12) * np.array([1e-3, 1, 1, 1])[:, None, None]
    assert compare_exactly(host_engine(hub.program), inputs).ok
    assert_clean_under_sanitizers(hub.program, inputs.reshape(-1, 70))


def test_firmware_is_bit_exact():
    small = built(outputs=ALL, chemical={"wind": [0.4, 0.2, 0]})
    with virtual_m4(small.program) as board:
        assert compare_exactly(board, stress_inputs(small.graph, 8)).ok


def test_it_may_read_spikes_and_feed_another_layer():
    after = {"name": "after", "type": "li", "decay": 0.5, "weights": np.ones((2, 9)).tolist()}
    chain = model(lattice(outputs=["chemical"]), after, input={"kind": "binary"})
    assert compare_exactly(in_c(chain.program), stress_inputs(chain.graph, 8)).ok


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-6, 0), (1e5, 0), (1, 20)])
def test_the_coefficients_are_the_true_conductances_at_any_scale_and_offset(size, offset):
    frames = size * (kite_frames(700) + np.repeat([offset, 0], 5))
    kite = built(peak=2 * abs(frames).max(), edges=KITE, outputs=["target", "prediction"])
    engine, links = started(in_c(kite.program)), kite.graph["sheet"].topology
    played(engine, frames)
    coefficients = engine.state()["sheet"]["fast_coefficients"][0] * float(
        kite.program["sheet"].learned["fast_coefficients"].step
    )
    np.testing.assert_allclose(coefficients, KITE_CONDUCTANCES[links.edge], rtol=0.1, atol=0.1)


def test_the_default_rates_suit_any_time_step():
    frames = kite_frames(200)
    usual = played(started(FloatEngine(built(edges=KITE, outputs=ALL).graph)), frames)
    slower = built(edges=KITE, outputs=ALL, dt=0.01 * 128)
    outputs = played(started(FloatEngine(slower.graph)), frames / np.repeat([1, 128], 5))
    per_time = np.repeat([128, 1, 128], [10, 20, 5])
    np.testing.assert_allclose(outputs * per_time, usual, atol=1e-9)


def test_integers_follow_float_and_their_checkpoints_cross():
    kite, frames = built(edges=KITE, outputs=ALL, chemical={"threshold": 0.01, "release": 50}), kite_frames(300)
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
    kite, frames = built(edges=KITE, outputs=["target", "prediction"]), kite_frames(400)
    engine = started(make(kite))
    played(engine, frames[:300])
    engine.control("sheet", "freeze", 1)
    before = engine.save()
    target, prediction = np.hsplit(played(engine, frames[300:]), 2)
    assert engine.save() == before
    assert np.square(target - prediction).sum() < 0.01 * np.square(target).sum()
    engine.control("sheet", "freeze", 0)
    played(engine, frames[:1])
    assert engine.save() != before


def test_freezing_some_instances_is_bit_exact():
    kite = built(edges=KITE, outputs=["target", "prediction"])
    engines = IntEngine(kite.program), in_c(kite.program)
    for engine in engines:
        engine.reset(2)
        for step, frame in enumerate(kite_frames(30)):
            engine.control("sheet", "freeze", np.array([0, -7 * (4 < step < 12)]))
            engine.step(np.tile(frame, (2, 1)))
    np.testing.assert_array_equal(*(engine.words() for engine in engines))


def test_silence_leaves_nothing_behind():
    kite = built(edges=KITE, outputs=ALL, chemical={"threshold": 0.01})
    engine = started(in_c(kite.program))
    played(engine, kite_frames(300))
    assert engine.state()["sheet"]["chemical"].all()
    played(engine, np.zeros((15_000, 10)))
    state = engine.state()["sheet"]
    assert not any(state[name].any() for name in ("windows", "fast_moments", "slow_moments", "chemical", "weights"))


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
        ({"edges": [*HUB, [0, 34]]}, "node 0 has 33 edges"),
        ({"edges": KITE, "positions": [[0, 0]]}, "for each of 5 nodes"),
        ({"edges": KITE, "chemical": {"wind": [1, 0, 0]}}, "needs the nodes' `positions`"),
        ({"edges": KITE, "relief": 1}, "only to a `grid`"),
        ({"angles": {"start": [[0, 0, 0]] * 9}}, "other than zero"),
        ({"outputs": ["angles", "angles"]}, "none twice"),
        ({"from": "sheet"}, "cannot read itself"),
        ({"rate": 80}, "lower rate to 50"),
        ({"slow_rate": 1e-9}, "`slow_rate` is 5e-11 a step"),
        ({"chemical": {"diffusion": 30}}, "unstable"),
        ({"floor": 1e3}, "`floor`"),
        ({"dt": 1e7}, "units of time"),
        ({"dt": 1e-7, "outputs": ALL}, "too few bits for angles"),
    ],
)
def test_refusals(keys, message):
    assert message in " ".join(refusal("compile", net(lattice(**keys), input={"range": [-4, 4]})).split())


def test_the_example_runs_on_other_data_and_resumes_from_a_checkpoint():
    example = ROOT / "examples/lattice/net.yaml"
    np.savez("mine.npz", inputs=np.random.default_rng(0).normal(size=(2, 20, 98)))
    assert cli_json("run", example, "--data", "mine.npz", "--save", "m.ntck")["shape"] == [2, 20, 378]
    cli("run", example, "--data", "mine.npz", "--engine", "float", "--load", "m.ntck")

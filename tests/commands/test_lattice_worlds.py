"""The lattice in its worlds, and the two published claims about its angles."""

import numpy as np
import pytest

import ntc
from helpers import ROOT, refusal
from learners import bank, benchmark, model, net
from ntc.ops.lattice.topology import Topology
from ntc.worlds.maze import WALL, Maze
from ntc.worlds.medium import BAND_MAX, diffuse

EXAMPLE = ROOT / "examples/lattice/net.yaml"
INPUT = {"range": [-10, 10]}


def lattice(**keys):
    return {"name": "sheet", "type": "lattice", "dt": 0.01, **keys}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The example in generated C over 15 whole runs, and over the first 8 again with its angles held."""
    held = tmp_path_factory.mktemp("held") / "net.yaml"
    held.write_text(EXAMPLE.read_text().replace("data: data.npz", "") + "    angles: {pull: 0, drift: 0}\n")
    return [ntc.loop(path, world="plant", trials=trials) for path, trials in ((EXAMPLE, 15), (held, 8))]


def test_t3_a_small_step_never_lowers_the_weighted_alignment():
    """Through the layer's own step, with fixed weights and an equal chemical that opens every gate."""
    random = np.random.default_rng(0)
    keys = {"angles": {"pull": 0.02, "drift": 0}, "chemical": {"decay": 0}, "slow_every": 1000, "slow_rate": 0.01}
    layer = model(lattice(grid=[5, 6], **keys), input=INPUT).graph["sheet"]
    weights = random.exponential(size=(20, 49)) * (random.random((20, 49)) < 0.8)
    state = layer.initial(20) | {"weights": weights, "chemical": np.ones((20, 30))}
    state |= {"clock": np.ones((20, 1)), "age": np.full((20, 1), 300)}
    energies = []
    for _ in range(300):
        energies.append((weights * layer.topology.alignment(state["angles"])).sum(axis=1))
        state = layer.step(state, {"input": np.zeros((20, 60))})
    assert np.diff(energies, axis=0).min() >= -1e-12
    assert (energies[-1] > energies[0] + 1).all()


def test_t3_alignment_rises_in_the_loop_only_if_the_angles_turn(runs):
    turning, held = (np.subtract(r["figures"]["alignment_last"], r["figures"]["alignment_first"]) for r in runs)
    assert turning.mean() >= 0.2
    assert abs(held).max() < 1e-6


def test_t4_turning_hardly_changes_the_law_error(runs):
    turning, held = (np.mean(result["scores"][0][:8]) for result in runs)
    assert 1 / 1.15 < turning / held < 1.15


def test_the_generated_c_learns_the_law(runs):
    assert runs[0].ok
    assert np.mean(runs[0]["scores"]) <= 0.05


@pytest.mark.parametrize("nodes", [BAND_MAX, BAND_MAX + 2])
def test_both_solvers_of_the_medium_are_right(nodes):
    random, ring = np.random.default_rng(0), np.stack([np.arange(nodes), np.roll(np.arange(nodes), 1)], axis=1)
    conductances, field = random.uniform(1, 9, (2, nodes)), random.normal(size=(2, nodes))
    flow = conductances * (field - np.roll(field, 1, axis=1))
    load = 0.5 * field + flow - np.roll(flow, -1, axis=1)
    np.testing.assert_allclose(diffuse(Topology(nodes, ring), conductances, 0.5, load), field)


def test_the_plant_takes_any_graph_and_draws_it():
    ring = net(lattice(edges=[[k, (k + 1) % 12] for k in range(12)]), input=INPUT)
    result = ntc.loop(ring, world="plant", ticks=100, engine="float", plot="ring.svg")
    assert 0 < result["scores"][0][0] < 1


@pytest.mark.parametrize("grid", [[7, 7], [11, 11], [40, 9]])
def test_a_token_keeps_to_the_passages_and_follows_what_was_learned(grid):
    graph = model(lattice(grid=grid, outputs=["chemical", "angles", "weights"]), input=INPUT).graph
    maze, layer = Maze(graph), graph["sheet"]
    for seed in range(3):
        maze.reset(seed=seed)
        passages = {frozenset(edge) for edge in layer.topology.edges[maze.conductances > WALL].tolist()}
        walks = maze.walks(maze.conductances)
        assert all(frozenset(walk[k : k + 2]) in passages for walk in walks for k in range(len(walk) - 1))

        action = np.zeros(layer.size)
        action[layer.output_places["weights"]] = maze.conductances
        maze.step(action)
        assert maze.figures()["weights_alone"] == maze.figures()["true_conductances"] > 0.5
        assert maze.score() > 0.5


@pytest.mark.parametrize(
    ("world", "layer", "message"),
    [
        ("plant", bank(), "whose output is a `lattice`"),
        ("plant", lattice(grid=[3, 3], dt=1), "a `dt` of at most"),
        ("maze", lattice(grid=[7, 7]), "`outputs: [target, prediction, chemical, angles, weights]`"),
        ("maze", lattice(edges=[[0, 1]], outputs=["chemical", "angles", "weights"]), "a `grid` of at least"),
    ],
)
def test_a_world_refuses_a_model_that_does_not_suit_it(world, layer, message):
    printed = refusal("loop", net(layer, input=INPUT), "--world", world, "--engine", "float")
    assert message in " ".join(printed.split())


def test_the_benchmarks_run(capsys, monkeypatch):
    table, device = benchmark("lattice.table"), benchmark("lattice.device")
    assert np.isfinite(list(table.measure(table.published_graph(), runs=1, steps=20).values())).all()
    assert device.maze(mazes=2, ticks=5)
    monkeypatch.setattr(device, "BLOCK", 100)
    assert not device.soak(steps=1)  # too short to learn the new medium
    assert "no_learning" in capsys.readouterr().out

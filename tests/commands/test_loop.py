"""Worlds, `ntc loop`, and the benchmarks that rest on them."""

import math
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import ntc
from helpers import ROOT, SIM, cli, cli_json, refusal, write
from learners import benchmark, net
from ntc.errors import NtcError
from ntc.worlds.pong import Pong
from ntc.worlds.tracking import Tracking

TRACKING, PONG = (ROOT / "examples" / name / "net.yaml" for name in ("tracking", "pong"))
SMALL = {"name": "brain", "type": "falandays", "nodes": 8, "sensors": 3}
OWN_WORLD = """
import numpy as np

class Space:
    shape, n = (), 2

class Corridor:
    action_space = Space()

    def __init__(self, level=1.0):
        self.level = level

    def reset(self, seed=None, options=None):
        self.left = 3 + seed % 5
        print("a new trial")
        return np.full(3, self.level), {}

    def step(self, action):
        assert type(action) is int and self.left > 0
        self.left -= 1
        return np.full(3, self.level), 2, self.left == 0, False, {}
"""


def tracking_by_the_rules(world, commands):
    def wrap(angle):
        return (angle + 180) % 360 - 180

    h, p, d, total = float(world.heading), float(world.stimulus), int(world.direction), 0
    for tick, m in enumerate(commands, 1):
        h, p = wrap(h + 10 * m), wrap(p + d)
        d, total = -d if tick % 720 == 0 else d, total + math.cos(math.radians(h - p))
        offsets = [wrap(h + eye + receptor - p) for eye in (30, -30) for receptor in range(-60, 61, 4)]
        yield [1 if abs(offset) <= 4 else math.exp(-(offset**2) / 10) for offset in offsets], total / tick


def pong_by_the_rules(world, commands):
    """It takes each serve from the world, whose draws they are."""
    q, hits, misses, x = 250, 0, 0, None
    for m in commands:
        if x is None:
            x, y, vx, vy, passed = 995, world.y[0], -5, world.vy[0], False
        q, x, y = min(max(q + 100 * m, 50), 450), x + vx, y + vy
        y, vy = (5, 5) if y <= 5 else (495, -5) if y >= 495 else (y, vy)
        x, vx, passed = (995, -5, False) if x >= 995 else (x, vx, passed)
        if vx < 0 and not passed and x <= 115:
            hits, x, vx, passed = (hits + 1, 115, 5, False) if abs(y - q) <= 65 else (hits, x, vx, True)
        misses, b = misses + (x < 0), math.degrees(math.atan2(y - q, x - 100))
        sensors = [abs(b) <= 90 and abs(b - (4 * r - 90)) <= 2 for r in range(46)]
        x = None if x < 0 else x
        yield x and sensors, hits / max(hits + misses, 1)


@pytest.mark.parametrize(("kind", "rules"), [(Tracking, tracking_by_the_rules), (Pong, pong_by_the_rules)])
def test_a_world_follows_its_rules_alone_and_in_a_batch(kind, rules):
    world, batch = kind(ticks=2500), kind(ticks=2500)
    world.reset(seed=5)
    batch.reset(seed=[4, 5])
    commands = np.random.default_rng(0).integers(-2, 3, 2500) / 8
    for tick, (m, (sensors, score)) in enumerate(zip(commands, rules(world, commands), strict=True), 1):
        observation, _, terminated, truncated, _ = world.step(np.array([0.5 + m, 0.5]))
        assert np.array_equal(batch.step(np.array([[0, 1], [0.5 + m, 0.5]]))[0][1], observation)
        assert not sensors or abs(observation - sensors).max() < 1e-9
        assert (abs(world.score() - score) < 1e-9, terminated, truncated) == (True, False, tick == 2500)
    assert 0 < abs(world.score()) < 1


def test_engines_batches_and_seeds_agree():
    def scores(path=TRACKING, **options):
        return np.array(
            ntc.loop(path, world="tracking", **{"ticks": 60, "networks": 4, "trials": 2, **options})["scores"]
        )

    in_c = scores()
    assert in_c.shape == (4, 2)
    assert len(np.unique(in_c)) == 8
    assert np.array_equal(in_c, scores(engine="int"))
    assert np.array_equal(in_c[:2, :1], scores(networks=2, trials=1))
    assert not np.isin(scores(seed=1, engine="int"), in_c).any()
    np.testing.assert_allclose(scores(engine="float", ticks=8), scores(ticks=8), atol=1e-5)


@pytest.mark.parametrize(
    ("path", "world", "port", "networks"), [(PONG, "pong", SIM, 1), (TRACKING, "tracking", "sim://cortex-m0plus", 2)]
)
def test_a_board_plays_as_the_host_does_through_a_freeze(path, world, port, networks):
    options = ["loop", path, "--world", world, "--ticks", 250, "--networks", networks]
    options += ["--switch", "adapt_synapses=off@100", "--switch", "brain.adapt_thresholds=0@150"]
    board = cli_json(*options, "--port", port, "--record", "board.npz")
    assert (board["bit_exact"], board["cycles"]["source"]) == (True, "estimated")
    assert board["ram_bytes"] <= 4000
    assert board["scores"] == cli_json(*options, "--engine", "int")["scores"]
    with np.load("board.npz") as record:
        thresholds, strength = record["brain.threshold"][0, 0], record["brain.strength"][0, 0]
    assert np.ptp(thresholds[149:]) == np.ptp(strength[99:]) == 0 < np.ptp(thresholds[100:150])


def test_a_board_that_differs_in_one_weight_fails_there():
    ntc.compile(net(SMALL), output="build")
    source = Path("build/src/net.c")
    marker = "    net_layer_brain_step(state);"
    source.write_text(source.read_text().replace(marker, marker + " state->layer_brain.weights[2] ^= 1;"))
    facts = cli_json("loop", "build", "--world", write("own.py", OWN_WORLD), "--port", SIM, status=1)
    assert (facts["bit_exact"], facts["scores"]) == (False, [[None]])
    assert [facts["difference"][key] for key in ("step", "variable", "neuron")] == [0, "weights", 2]


def test_a_world_of_the_users_own():
    options = ["loop", net(SMALL), "--world", write("own.py", OWN_WORLD), "--engine", "int", "--trials", 6]
    facts = cli_json(*options, "--record", "own.npz", "--plot", "own.svg")
    assert len(set(facts["ticks"][0])) > 1
    assert facts["scores"] == (2 * np.array(facts["ticks"])).tolist()
    assert np.array_equal(np.isfinite(np.load("own.npz")["brain.activity"]).sum(axis=2), facts["ticks"])
    assert cli_json(*options, "--ticks", 2)["scores"] == [[4] * 6]
    assert "widen `input: range`" in cli(*options, "--set", "level=3", status=1).stdout
    assert "not finite" in refusal(*options, "--set", "level=NaN")
    assert "did you mean 'level'" in refusal(*options, "--set", "levl=3")
    write("own.py", OWN_WORLD.replace("(), 2", "(2, 1), 0").replace("type(action) is int", "action.shape == (2, 1)"))
    assert cli_json(*options)["scores"] == facts["scores"]
    for fault, message in [
        (("self.left -= 1", "1 / 0"), "own.py:20: ZeroDivisionError"),
        ((", False, {}", ", {}"), "step must return (observation, reward, terminated, truncated, info)"),
        (("full(3", "full(4"), "gives 4 values a tick and the model takes 3"),
        (("(), 2", "(), 3"), "has 3 actions"),
        (("(), 2", "(1,), 0"), "takes actions of size 1"),
        (("def step", "def move"), "no class there has `reset` and `step`"),
        (("self.left -= 1", "raise SystemExit"), "own.py:20: SystemExit"),
        (("class Space:", "class Space"), "SyntaxError"),
    ]:
        write("own.py", OWN_WORLD.replace(*fault))
        assert message in refusal(*options)


class Ring:
    """Three places and two moves. It states its length, and never says that a trial is over."""

    ticks = 12
    observation_space, action_space = SimpleNamespace(n=3, start=1), SimpleNamespace(n=2, start=1)

    def reset(self, seed):
        self.place = np.asarray(seed) % 3 + 1
        return self.place, {}

    def step(self, action):
        self.place = (self.place + action) % 3 + 1
        return self.place, self.place * action, np.zeros(np.shape(action), bool), False, {}


class Ramp:
    """It gives the same array each tick."""

    ticks = 5

    def reset(self, seed):
        self.level = np.zeros((*np.shape(seed), 1))
        return self.level, {}

    def step(self, action):
        self.level += 0.125
        return self.level, action[..., 0], False, False, {}


def variant(world, **members):
    return type(world.__name__, (world,), members)


@pytest.mark.parametrize(
    ("world", "layer"), [(Ring, SMALL), (Ramp, {"name": "late", "type": "delay", "steps": 1, "from": "input"})]
)
def test_a_world_plays_the_same_in_a_batch_and_for_the_ticks_that_it_states(world, layer):
    path = net(layer, input={"size": layer.get("sensors", 1), "range": [0, 1]})
    alone, together = (ntc.loop(path, world=variant(world, batched=b), trials=4, engine="float") for b in (False, True))
    assert alone["ticks"] == [[world.ticks] * 4]
    assert alone["scores"] == together["scores"]


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (lambda one=Ring(): one, "gives the same world each time"),  # noqa: B008
        (variant(Ring, reset=lambda self, seed: (0, {})), "not from 1 to 3"),
        (variant(Ring, batched=True, score=lambda self: np.ones((2, 1))), "give a number for each trial"),
        (variant(Ring, batched=True, step=lambda self, a: (a, a, [True, False], False, {})), "must end together"),
    ],
)
def test_a_world_that_would_score_wrongly_is_refused(world, message):
    with pytest.raises(NtcError, match=message):
        ntc.loop(net(SMALL), world=world, trials=2, engine="float")


def test_ticks_past_the_end_of_a_world_are_pointed_out(caplog):
    cli("loop", TRACKING, "--world", "tracking", "--engine", "float", "--set", "ticks=2", "--ticks", 5)
    assert "ends a trial after 2 ticks" in caplog.text


def test_what_a_trial_learned_starts_the_next():
    options = {"world": Tracking, "engine": "int", "ticks": 30}
    ntc.loop(TRACKING, **options, save="learned.ntck", record="first.npz")
    ntc.loop(TRACKING, **options, load="learned.ntck", record="second.npz", switches=["adapt_synapses=off"])
    first, second = (np.load(f"{name}.npz")["brain.strength"][0, 0] for name in ("first", "second"))
    assert first[0] != first[-1]
    assert (second == first[-1]).all()


@pytest.mark.parametrize(("path", "world"), [(TRACKING, "tracking"), (PONG, "pong")])
def test_pictures_open_and_replace_only_their_own(path, world):
    options = ["loop", path, "--world", world, "--engine", "float", "--ticks", 3, "--animate", "trial.gif"]
    cli(*options, "--plot", "run.png")
    with Image.open("trial.gif") as animation, Image.open("run.png") as plot:
        assert animation.n_frames == 3
        assert np.asarray(plot).std() > 10
    cli(*options)
    write("trial.gif", "mine")
    assert "did not write this file" in refusal(*options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--world traking", "did you mean 'tracking'"),
        ("--world pong", "use `preset: pong`"),
        ("--world gone.py", "there is no file gone.py"),
        ("--world tracking --trials 0", "give at least 1"),
        ("--world tracking --save a.npz --record a.npz", "another output goes to this file"),
        ("--world tracking --networks 9999 --trials 9999", "the limit is"),
        ("--world tracking --switch adapt_synapse=0@5", "did you mean 'adapt_synapses'"),
        ("--world tracking --switch freeze", "write CONTROL=VALUE@TICK"),
        ("--world tracking --plot run.jpg", "ends in .png or .svg"),
        ("--world tracking --trials 2 --save one.ntck", "needs a single one"),
        ("--world tracking --port loop:// --networks 2", "a board holds one network"),
        (f"--world tracking --port {SIM} --engine c", "leave out --engine"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in refusal("loop", TRACKING, *options.split(), *([] if "--port" in options else ["--engine", "int"]))


def run_script(monkeypatch, module, *arguments):
    monkeypatch.setattr(sys, "argv", [module.__name__, *arguments])
    try:
        module.main()
    except SystemExit as end:
        return end.code


def test_the_study_resumes_and_its_blocks_are_those_of_loop(monkeypatch, capsys):
    study, blocks = benchmark("reservoirs.study"), benchmark("reservoirs.blocks")
    monkeypatch.setattr(study, "save", lambda figure, path: None)
    arguments = ["--blocks", "1", "--ticks", "12", "--jobs", "1", "--folder", "parts"]
    assert not run_script(monkeypatch, study, *arguments, "--float")
    next(Path("parts").glob("falandays-tracking-c-*")).unlink()
    scores = blocks.run(blocks.parser("").parse_args(arguments), list(study.POLICIES.values()), "c", 1)
    assert "did 1 of their 4 parts" in capsys.readouterr().out
    layer = {"name": "brain", "type": "falandays", "preset": "tracking", "scale": 1, "adapt": ["thresholds"]}
    alone = ntc.loop(net(layer), world="tracking", trials=4, ticks=12, engine="int")["mean"]
    assert scores["falandays", "tracking"].whole[0, 3, 1] == pytest.approx(alone)
    assert study.print_claims(scores) > 0


def test_the_hand_rule_and_the_freeze_experiment(monkeypatch, capsys):
    assert benchmark("reservoirs.study").hand_rule("pong", 1, 1000) == 1
    freeze = benchmark("reservoirs.freeze")
    monkeypatch.setattr(freeze, "PAIRS", freeze.PAIRS[:1])
    monkeypatch.setattr(sys.modules["reservoirs.blocks"], "PAIRS", freeze.PAIRS)
    run_script(monkeypatch, freeze, "--blocks", "1", "--ticks", "20", "--jobs", "1", "--folder", "parts")
    assert "| both after 25% |" in capsys.readouterr().out
    assert Path("parts/reservoir-freeze.png").exists()


@pytest.mark.parametrize("pair", [("falandays", "tracking"), ("sorn", "pong")])
def test_the_dense_peers_compute_the_float_model(pair):
    plain, skipping = benchmark("reservoirs.cycles").peer_cycles(pair, 10, ("-O1",))
    assert plain > skipping > 0

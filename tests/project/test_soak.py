"""A seeded slice of benchmarks/soak, and the list of benchmarks/planted."""

import tomllib
from pathlib import Path

from soak import trial
from soak.entries import ENCODERS, LAYERS

from helpers import ROOT


def test_each_generator_has_drafts_that_are_accepted():
    unseen = {*LAYERS, *ENCODERS}
    for seed in range(300):
        _, net, _ = trial.write_network(seed, Path())
        unseen -= {entry["type"] for entry in (*net["layers"], *net.get("encoder", ()))}
        if not unseen:
            break
    assert not unseen


def test_a_slice_has_no_fault():
    assert [outcome for outcome in map(trial.run, range(4)) if outcome.fault] == []


def test_wrong_c_is_a_fault(monkeypatch):
    def without_a_step(context, render=trial.render_library):
        library = render(context)
        return library | {"src/net.c": library["src/net.c"].replace(b"    net_layer_a_step(state);", b"")}

    monkeypatch.setattr(trial, "render_library", without_a_step)
    assert "layer 'a'" in trial.run(0).fault


def test_each_planted_fault_still_has_its_place_and_its_tests():
    for fault in tomllib.loads((ROOT / "benchmarks/planted/faults.toml").read_text())["fault"]:
        assert (ROOT / fault["file"]).read_text().count(fault["right"]) == 1, fault["name"]
        assert all(any(ROOT.glob(f"tests/**/test_{name}.py")) for name in fault["tests"]), fault["name"]

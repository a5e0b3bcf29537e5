"""Every command works with every example, or says in one line why it does not apply."""

import os
from pathlib import Path

import numpy as np
import pytest
import typer

from helpers import EXHAUSTIVE, ROOT, SIM, cli, cli_json, refusal
from ntc.cli import app

EXAMPLES = sorted(net.parent.name for net in ROOT.glob("examples/*/net.yaml"))
WORLDS = {"lattice": "plant", "pong": "pong", "tracking": "tracking"}
TUNE_DECLINES = {"continual": None, "vowels": None, "keywords": "at least 2 samples"}
QUICK = {
    "init": "net.yaml -o new.yaml",
    "run": "net.yaml",
    "certify": "net.yaml --samples 1",
    "tune": "net.yaml --keep class",
    "loop": "net.yaml --ticks 20 --engine int --world {world}",
    "flash": "",
}
# The examples' own pages run these too, so CI takes one for each example.
SLOW = {
    "compile": "net.yaml",
    "check": "net.yaml",
    "hil": f"net.yaml --port {SIM} --samples 1",
    "report": "net.yaml --samples 1",
}


def copy(example):
    """With less data, and whether it has any."""
    cli("example", example)
    os.chdir(example)
    if Path("data.npz").exists():
        with np.load("data.npz") as data:
            short = {key: values[:20, :60] if values.ndim > 1 else values[:20] for key, values in data.items()}
        np.savez("data.npz", **short)
    if (table := Path("data.csv")).exists():
        table.write_text("\n".join(table.read_text().splitlines()[:61]))
    return "\ndata:" in Path("net.yaml").read_text()


def test_no_command_is_left_out():
    assert {*QUICK, *SLOW, "boards", "example", "schema"} == set(typer.main.get_command(app).commands)


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_command(example):
    has_data = copy(example)
    declines = {
        "init": "init writes such a file",
        "flash": "ntc compile",
        "run": None if has_data else "nothing to run",
        "tune": TUNE_DECLINES.get(example, "nothing to tune"),
        "loop": None if example in WORLDS else "tracking has 62 sensors",
    }
    slow = list(SLOW) if EXHAUSTIVE else [list(SLOW)[EXAMPLES.index(example) % len(SLOW)]]
    for verb in (*QUICK, *slow):
        arguments = (QUICK | SLOW)[verb].format(world=WORLDS.get(example, "tracking")).split()
        if reason := declines.get(verb):
            (line,) = refusal(verb, *arguments).splitlines()
            assert reason in line
        else:
            assert cli_json(verb, *arguments)["ok"]


def test_a_mistyped_name_does_not_copy_the_default_example():
    assert "did you mean 'pong'" in refusal("example", "pnog")
    assert "the example pong to Pong" in cli("example", "Pong").stdout
    assert "the example vowels to pnog" in cli("example", "pnog", "--name", "vowels").stdout
    assert "ntc hil 'my first/net.yaml'" in cli("example", "my first").stdout

"""Ctrl-C, a full disk, a power cut and a second ntc leave a whole build, and lose no checkpoint."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import SIM, cli, refusal, tiny_program, virtual_m4, write
from learners import bank, net
from ntc.build.folder import publish, read_manifest
from ntc.checkpoints.files import write_checkpoint
from ntc.engines.numpy_models import IntEngine
from ntc.frontend.load import load
from ntc_hil.virtual.timing import Timing

BUILD, SAVED = Path("build"), Path("saved/a.ntck")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Two that share some files, and differ in the names and the contents of others."""
    folder = tmp_path_factory.mktemp("builds")
    for name in ("old", "new"):
        layer = "{name: a, type: lif, decay: 0.9, reset: zero, weights: [[0.4, 0.7]]}"
        ntc.compile(write(folder / "net.yaml", f"name: {name}\nlayers: [{layer}]"), target="host", output=folder / name)
    return folder / "old", folder / "new"


def publish_copy(source):
    files = contents(source)
    del files["ntc-build.json"]
    publish(BUILD, files, read_manifest(source).model_copy(update={"files": {}}))


@pytest.fixture
def learned():
    program = load(net(bank())).program
    engine = IntEngine(program)
    engine.reset()
    return program, [engine.save() for _ in range(3) if engine.step(np.ones((1, 5))).any()]


@pytest.fixture(params=["build", "checkpoint"])
def change(request):
    """A folder, what puts it in its old state, and what changes it."""
    if request.param == "build":
        old, new = request.getfixturevalue("builds")
        return BUILD, lambda: publish_copy(old), lambda: publish_copy(new)
    program, (first, second, _) = request.getfixturevalue("learned")
    return SAVED.parent, *(lambda c=c: write_checkpoint(SAVED, c, program) for c in (first, second))


def at_every_call(monkeypatch, change, function, fault, error):
    """Makes the change again and again, with the fault one call later each time. Yields the folder's three states."""
    folder, before, after = change
    before()
    old = contents(folder)
    after()
    new, real = contents(folder), getattr(os, function)
    assert old != new
    for position in itertools.count():
        shutil.rmtree(folder)
        before()
        calls = itertools.count()

        def faulty(*arguments, calls=calls, position=position):
            if next(calls) == position:
                fault()
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, function, faulty)
            try:
                after()
            except error:
                pass
            else:
                assert next(calls) == position > 1, "the fault was swallowed, or never met"
                return
        yield old, contents(folder), new


@pytest.mark.parametrize("function", ["fsync", "replace"])
def test_ctrl_c_waits_for_the_change_to_be_whole(monkeypatch, change, function):
    def interrupt():
        signal.raise_signal(signal.SIGINT)

    for _, found, new in at_every_call(monkeypatch, change, function, interrupt, KeyboardInterrupt):
        assert found == new


def test_ctrl_c_stops_the_emulator_even_within_its_callback(monkeypatch):
    price = Timing.price
    with virtual_m4(tiny_program()) as engine:
        engine.reset()
        monkeypatch.setattr(Timing, "price", lambda *block: signal.raise_signal(signal.SIGINT) or price(*block))
        with pytest.raises(KeyboardInterrupt):
            engine.step(np.ones((1, 9)))


def test_ctrl_c_before_the_command_line_is_read_prints_nothing():
    write("typer.py", "import signal; signal.default_int_handler(signal.SIGINT, None)")
    done = subprocess.run([sys.executable, "-m", "ntc", "boards"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_full_disk_under_standard_output_is_not_a_failed_check():
    with Path("/dev/full").open("w") as full:
        command, buffered = [sys.executable, "-m", "ntc", "boards", "--json"], os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=buffered)
    assert (done.returncode, done.stderr) == (2, b"error: standard output: No space left on device\n")


def test_a_full_disk_changes_nothing(monkeypatch, change):
    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for old, found, _ in at_every_call(monkeypatch, change, "fsync", fill, OSError):
        assert found == old


def test_after_a_power_cut_the_build_is_refused_until_it_is_compiled_again(monkeypatch, builds):
    def cut():
        raise SystemExit

    change = BUILD, lambda: publish_copy(builds[0]), lambda: publish_copy(builds[1])
    for old, found, new in at_every_call(monkeypatch, change, "replace", cut, SystemExit):
        if found != old:
            assert "the last compile was cut short" in refusal("check", BUILD)
        publish_copy(builds[1])
        assert contents(BUILD) == new


def at_once(monkeypatch, *actions):
    """Each rename lets the other thread run."""
    replace, start = os.replace, threading.Barrier(len(actions))
    monkeypatch.setattr(os, "replace", lambda *paths: time.sleep(0.01) or replace(*paths))
    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(lambda action: (start.wait(), action()), actions))


def test_of_two_compiles_at_once_one_stands_whole(monkeypatch, builds):
    at_once(monkeypatch, *(lambda source=source: publish_copy(source) for source in builds))
    assert contents(BUILD) in map(contents, builds)


def test_two_runs_that_go_on_from_one_checkpoint_both_keep_what_they_learned(monkeypatch, learned):
    program, (start, *ends) = learned
    write_checkpoint(SAVED, start, program)
    at_once(monkeypatch, *(lambda end=end: write_checkpoint(SAVED, end, program, start) for end in ends))
    assert sorted(contents(SAVED.parent).values()) == sorted(ends)


def test_a_path_with_spaces_and_quotes(monkeypatch):
    folder = Path("my models (é) 'a' $b").resolve()
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    np.savez("the data.npz", inputs=np.ones((1, 4, 5)))
    model = folder / net(bank(), path="the net.yaml", data="the data.npz")
    cli("compile", model, "-o", folder / "the build")
    cli("hil", "--port", SIM, "--pull", "the state.ntck")
    cli("run", model, "--engine", "c", "--load", "the state.ntck", "-o", "the outputs.npz")

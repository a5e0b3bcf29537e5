"""The keywords example: its shipped model, its main.c, and its training script."""

import csv
import runpy
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from keywords import digits

import ntc
from helpers import ROOT, shared, tool
from learners import STRICT

FOLDER = ROOT / "examples/keywords"
RATE = 8000


def test_main_c_names_the_words_of_the_demo():
    assert ntc.compile(FOLDER / "net.yaml", target="host")["period_us"] == 20_000
    sources = [FOLDER / "main.c", digits.BOARD, *Path("build/src").glob("*.c")]
    subprocess.run([tool("gcc"), *STRICT, "-Ibuild/src", *sources, "-o", "listen"], check=True)
    sound = soundfile.read(FOLDER / "demo.wav", dtype="int16")[0]
    printed = subprocess.run("./listen", input=sound.tobytes(), capture_output=True, check=True).stdout.decode()
    spoken = [row["class"] for row in csv.DictReader((FOLDER / "demo.csv").read_text().splitlines())]
    assert printed.split() == [str(RATE), *spoken]


def test_it_finds_the_digits_that_it_was_not_trained_on():
    with zipfile.ZipFile(shared("speech/recordings.zip")) as archive:
        files = [Path(archive.extract(name)) for name in sorted(archive.namelist()) if name.endswith("_0.wav")]
    counts, events = digits.made_stream(files, random := np.random.default_rng(0))
    found, others = digits.found_and_others(digits.write_noisy(Path("stream.wav"), counts, random), events)
    assert len(events) == 60
    assert found >= 57
    assert others <= 2


def train(monkeypatch, *arguments):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr("sys.argv", ["train.py", *arguments])
    runpy.run_path(str(FOLDER / "train.py"), run_name="__main__")


def test_a_folder_of_recordings_becomes_a_detector(monkeypatch):
    random, time = np.random.default_rng(0), np.arange(2 * RATE // 4) / (2 * RATE)
    for name, hertz in (("high", 2400), ("low", 400)):
        Path("recordings", name).mkdir(parents=True)
        for take in range(10):
            tone = np.sin(2 * np.pi * hertz * random.uniform(0.9, 1.1) * time) * np.hanning(len(time))
            soundfile.write(f"recordings/{name}/{take}.wav", 0.1 * tone, 2 * RATE)
    train(monkeypatch, "recordings", "--updates", "50")
    result = ntc.run("trained/net.yaml", data="recordings")
    assert result["accuracy"] >= 0.9
    assert {each["name"] for each in result["detections"]} == {"high", "low"}


def test_training_leaves_an_existing_folder_alone(monkeypatch, capsys):
    Path("trained").mkdir()
    with pytest.raises(SystemExit):
        train(monkeypatch, "recordings")
    assert "choose another --output" in capsys.readouterr().err


@pytest.fixture
def read_words(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(FOLDER)
    return runpy.run_path(str(FOLDER / "streams.py"))["read_words"]


def recorded(path, gains=(1,)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.outer(0.5 * np.sin(np.arange(2000)) * np.hanning(2000), gains), RATE)


def test_training_reads_a_folder_as_people_keep_it(read_words, capsys):
    for name in ("words/go/1.WAV", "words/go/2.flac", "words/.trash/1.wav", "elsewhere/1.wav"):
        recorded(name)
    recorded("elsewhere/right only.wav", gains=(0, 1))
    Path("words/stop").symlink_to(Path("elsewhere").resolve())
    Path("words/go/3.m4a").touch()
    names, words = read_words(Path("words"))
    assert (names, [word.label for word in words]) == (["go", "stop"], [0, 0, 1, 1])
    assert all(word.sound.max() > 0.4 for word in words)
    assert "3.m4a" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "gain", "fault"), [("anna/1.wav", 1, "lies below"), ("3.wav", 0, "is silent")])
def test_training_refuses_a_file_that_would_teach_a_wrong_class(read_words, name, gain, fault):
    recorded("words/go/1.wav")
    recorded("words/go/2.wav")
    recorded(f"words/go/{name}", gains=(gain,))
    with pytest.raises(SystemExit, match=f"{name}: it {fault}"):
        read_words(Path("words"))


def test_the_margin_keeps_clear_of_both_kinds_of_error(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(FOLDER)
    sweep = [{"margin": k, "misses": max(k - 8, 0), "false_alarms": max(2 - k, 0)} for k in range(11)]
    assert runpy.run_path(str(FOLDER / "train.py"))["best_row"](sweep)["margin"] == 5

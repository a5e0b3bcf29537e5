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

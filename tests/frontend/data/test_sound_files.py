"""Sound files as data."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import ntc
from helpers import cli_json, refusal, write
from ntc.frontend.data.true_events import read_events
from ntc.frontend.load import load

RATE, HOP = 8000, 160
BANDS = f"encoder: [{{type: spectrum, frame: 256, hop: {HOP}, bands: 2, scale: linear}}]"
PITCH = f"""input: {{sample_rate: {RATE}}}
{BANDS}
layers: [{{name: tilt, type: li, decay: 0, weights: [[1, -1], [-1, 1], [0, 0]], bias: [0, 0, 10]}}]
class: {{names: [low, high, none]}}
detector: {{margin: 5, smooth: 3, background: none}}
"""


def tone(hertz, seconds=0.3, rate=RATE):
    times = np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * hertz * times) * np.hanning(len(times))


def saved(path, sound, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, **options)
    return path


def counts(path, more=""):
    text = f"input: {{sample_rate: {RATE}}}\n{BANDS}\nlayers: [{{name: copy, type: delay, steps: 0}}]\n{more}"
    return load(Path(write("plain.yaml", text))).samples(Path(path)).inputs.ravel()


@pytest.mark.parametrize(
    ("name", "subtype", "error"),
    [
        ("a.wav", "PCM_U8", 256),
        ("a.WAV", "PCM_16", 1),
        ("a.wav", "PCM_24", 1),
        ("a.wav", "PCM_32", 1),
        ("a.wav", "FLOAT", 1),
        ("a.wav", "DOUBLE", 1),
        ("a.flac", "PCM_16", 1),
    ],
)
def test_each_format_gives_the_same_counts(name, subtype, error):
    assert abs(counts(saved(name, tone(440), subtype=subtype)) - 32768 * tone(440)).max() <= error


def test_the_ends_of_the_range_and_the_last_block():
    assert counts(saved("a.wav", np.array([-32768, 32767, 5], np.int16))).tolist() == [-32768, 32767, 5] + [0] * 157
    assert counts(saved("a.wav", [1.0, -1.0], subtype="FLOAT"))[:2].tolist() == [32767, -32768]


@pytest.mark.parametrize("rate", [11025, 16000, 44100])
def test_a_higher_rate_is_converted_without_seams(rate, monkeypatch):
    monkeypatch.setattr("ntc.frontend.data.sound.PIECE_VALUES", 1000)
    sound = tone(440, rate=rate) + tone(5000, rate=rate) / 2
    got = counts(saved("a.wav", sound, rate, subtype="DOUBLE"))[:2400]
    assert abs(got - 32768 * resample_poly(sound, RATE, rate)[:2400]).max() <= 0.501
    assert abs(got - 32768 * tone(440)).max() < 100


def test_channels():
    mono = counts(saved("mono.wav", tone(440)))
    assert np.array_equal(counts(saved("copies.wav", np.column_stack([tone(440)] * 2))), mono)
    stereo = saved("stereo.wav", np.column_stack([tone(900), tone(440)]))
    assert np.array_equal(counts(stereo, "data_format: {channel: 1}"), mono)
    with pytest.raises(ntc.NtcError, match=r"2 channels differ.*channel: 0"):
        counts(stereo)
    with pytest.raises(ntc.NtcError, match=r"channels 0\.\.1"):
        counts(stereo, "data_format: {channel: 2}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: saved("a.wav", tone(440), 4000), "4,000 Hz, and the model's is 8,000 Hz"),
        (lambda: saved("a.wav", np.zeros(0)), "holds no sound"),
        (lambda: write("a.wav", "not a sound"), "this is a text file"),
        (lambda: saved("a.wav", 30000 * tone(440), subtype="FLOAT"), "scale the sound to -1..1"),
        (lambda: saved("a.wav", [0, np.nan], subtype="FLOAT"), "a sample is nan"),
        (lambda: saved("words/hihg/a.wav", tone(440))[:5], "did you mean 'high'"),
        (lambda: saved("words/low/a.wav", tone(440)) and saved("words/b.wav", tone(440))[:5], "beside the folders"),
        (lambda: Path("words").mkdir() or "words", "holds no WAV files"),
    ],
)
def test_refusals(make, message):
    assert message in refusal("run", write("net.yaml", PITCH), "--data", make())


def test_a_model_without_a_rate_or_a_scale_asks_for_it():
    layers = "layers: [{name: copy, type: delay, steps: 0}]"
    for keys, message in (("range: [-9, 9]", "sample_rate"), ("kind: analog, sample_rate: 8000", "full_scale")):
        net = write("net.yaml", f"input: {{size: 1, {keys}}}\n{layers}")
        assert message in refusal("run", net, "--data", saved("a.wav", tone(440)))


def test_a_full_scale_is_not_rounded_to_whole_numbers_on_a_guess():
    text = "input: {size: 1, range: [-1, 1], sample_rate: 8000%s}\ndata_format: {full_scale: 1}\n"
    text += "layers: [{name: copy, type: li, decay: 0, weights: [1]}]"
    sound = saved("a.wav", tone(440, 0.01))
    assert "state the input's `kind`" in refusal("run", write("net.yaml", text % ""), "--data", sound)
    outputs = ntc.run(write("net.yaml", text % ", kind: analog"), data=sound)["outputs"]
    assert outputs.ravel() == pytest.approx(tone(440, 0.01), abs=1e-3)


def test_no_sound_in_a_folder_is_passed_over_in_silence(caplog):
    saved("words/low/a.wav", tone(900))
    saved("words/high/a.ogg", tone(3000))
    saved("words/none/a.wav", tone(0))
    assert re.search(r"low, in low/a\.wav", str(ntc.run(write("net.yaml", PITCH), data="words")))
    assert "a.ogg: only WAV and FLAC" in caplog.text
    saved("words/low/ann/b.wav", tone(900))
    assert "b.wav: it lies below" in refusal("run", "net.yaml", "--data", "words")


def test_an_event_belongs_to_the_file_that_it_names():
    for name, hertz in (("low/A", 900), ("low/a", 900), ("low/b", 900), ("high/c", 3000)):
        saved(f"words/{name}.wav", tone(hertz))
    model = load(Path(write("net.yaml", f"{PITCH}data: words")))

    def found(file):
        table = Path(write("events.csv", f"file,start,end,class\n{file},0,0.3,low"))
        events = read_events(table, model.data, model.shape, model.graph.class_rule.detecting, 0.02)
        return model.data.files[events.samples[0]]

    assert [found(name) for name in ("b", "B.WAV", "D:\\words\\low\\b.wav")] == ["low/b.wav"] * 3
    assert [found(name) for name in ("low/A.wav", "low/a.wav")] == ["low/A.wav", "low/a.wav"]
    with pytest.raises(ntc.NtcError, match="no sample"):
        found("high/b.wav")


def test_a_folder_for_each_class():
    for name, hertz, seconds in (("Low/a", 900, 0.3), ("Low/b", 1000, 0.5), ("high/a", 3000, 0.2), ("none/a", 0, 0.1)):
        saved(f"words/{name}.wav", tone(hertz, seconds))
    write("words/high/._a.wav", "a file of macOS")
    write("words/README.md", "notes")
    ran = cli_json("run", write("net.yaml", f"{PITCH}data: words"))
    assert ran["accuracy"] == 1
    assert [(each["file"], each["name"]) for each in ran["detections"]] == [
        ("Low/a.wav", "low"),
        ("Low/b.wav", "low"),
        ("high/a.wav", "high"),
    ]
    table = write("events.csv", "file,start,end,class\nb.wav,0,0.5,low\nhigh\\a.wav,0,0.2,high")
    reported = cli_json("report", "net.yaml", "--events", table)
    assert (reported["events"]["found"], reported["events"]["false_alarms"]) == (2, 1)
    hashed = [each["file"] for each in reported["hashes"] if each["role"] == "data"]
    assert hashed == ["Low/a.wav", "Low/b.wav", "high/a.wav", "none/a.wav"]


def test_run_does_not_hold_a_long_file(monkeypatch):
    monkeypatch.setattr("ntc.frontend.data.sound.PIECE_VALUES", 2**13)
    monkeypatch.setattr("ntc.verify.ranges.CHECKED_VALUES", 2**13)
    second = np.concatenate([tone(900), np.zeros(5600)])
    net = write("net.yaml", f"{PITCH}data: {saved('own.wav', second)}")
    peaks = []
    for seconds in (2, 2, 40):
        saved("long.wav", np.tile(second, seconds))
        tracemalloc.start()
        detections = ntc.run(net, data="long.wav")["detections"]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert [int(each["seconds"]) for each in detections] == list(range(seconds))
    assert peaks[2] - peaks[1] < Path("long.wav").stat().st_size / 5

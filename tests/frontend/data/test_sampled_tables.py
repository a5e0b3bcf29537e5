"""Tables for a model that states a sample rate."""

from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import refusal, write
from ntc.frontend.load import load

PLAIN = """input: {channels: 2, kind: integer, range: [-2048, 2047], sample_rate: 100}
layers: [{name: sum, type: li, decay: 0, weights: [[1, 1]]}]
"""
BLOCKS = """name: motor
input: {channels: 2, kind: integer, range: [-2048, 2047], sample_rate: 100}
encoder: [{type: spectrum, frame: 16, hop: 4, bands: 2, scale: linear, full_scale: 2048}]
layers: [{name: copy, type: delay, steps: 0}]
"""


def log(heading="time_ms", interval=10, rows=42):
    return write("log.csv", f"{heading},x,y\n" + "".join(f"{k * interval:.10g},{k % 7},{-k}\n" for k in range(rows)))


def samples(net, table):
    return load(Path(write("net.yaml", net))).samples(Path(table))


def test_rows_are_grouped_into_whole_blocks():
    rows = np.array([(k % 7, -k) for k in range(40)])
    assert samples(BLOCKS, log()).inputs.tolist() == rows.reshape(1, 10, 8).tolist()


def test_each_sample_starts_a_block():
    rows = [f"{sample},{sample},{k},{sample}" for sample, length in enumerate((5, 11)) for k in range(length)]
    data = samples(BLOCKS, write("trials.csv", "\n".join(["trial,label,x,y", *rows])))
    assert (data.lengths.tolist(), data.labels.tolist()) == ([1, 2], [0, 1])
    assert data.inputs[1].tolist() == [[0, 1, 1, 1, 2, 1, 3, 1], [4, 1, 5, 1, 6, 1, 7, 1]]


def test_a_sample_shorter_than_a_block_is_refused():
    assert "has 3 rows, and one step takes a block of 4" in refusal(
        "run", write("net.yaml", BLOCKS), "--data", log(rows=3)
    )


def test_the_header_names_the_channels():
    ntc.compile(write("net.yaml", f"{BLOCKS}data: {log()}"), target="host")
    assert "/* Channel 1 is y. */" in Path("build/src/motor.h").read_text()


@pytest.mark.parametrize(
    ("heading", "interval"), [("time", 0.01), ("time_ms", 10.1), ("timestamp", 10), ("timestamp", 10**4), ("step", 1)]
)
def test_a_clock_that_shows_the_rate_is_accepted(heading, interval):
    assert samples(PLAIN, log(heading, interval)).inputs.shape == (1, 42, 2)


@pytest.mark.parametrize("net", [PLAIN, BLOCKS], ids=["plain", "blocks"])
@pytest.mark.parametrize(
    ("heading", "interval", "rate"),
    [("time", 0.02, 50), ("time_ms", 2.5, 400), ("timestamp", 20, 50), ("t_us", 10, 100000)],
)
def test_a_clock_that_shows_another_rate_is_refused(net, heading, interval, rate):
    message = refusal("run", write("net.yaml", net), "--data", log(heading, interval))
    assert f"says `sample_rate: 100`; set `sample_rate: {rate}`" in message

"""Tables, event lists and axis orders, as people save them."""

from pathlib import Path

import numpy as np
import pytest

from helpers import MODELS, cli, refusal, write
from ntc import NtcError
from ntc.frontend.data.file import read_data
from ntc.frontend.data.layout import DataFormat, Shape
from ntc.frontend.load import load

VALUES = [[0.5, -1250.25], [3, 0.001], [-2, 7]]
EVENT = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "?")])


def read(path, inputs=2, **layout):
    return read_data(Path(path), Shape(inputs, {"out": 2}, "out", 2, format=DataFormat(**layout)))


def table(text, inputs=2, encoding="utf-8", **layout):
    Path("rec.CSV").write_bytes(text.encode(encoding))
    return read("rec.CSV", inputs, **layout)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1250.25\n3,1e-3\n-2,7",
        "ax (µT),ay\r\n0.5, -1250.25\r\n\r\n3,0.001\r\n-2,+7\r\n,\r\n\r\n",
        "time,a,b\n0,0.5,-1250.25\n,,\n1,3,0.001\n2,-2,7\n",
        "a,b\n,\n0.5,-1250.25\n,\n3,0.001\n,\n-2,7\n",
        "time,a,b\ns,-,-\n---,---,---\n0,0.5,-1250.25\n1,3,0.001\n2,-2,7\n",
        "a,b,remarks\n0.5,-1250.25,start\n3,0.001,moved\n-2,7,\n",
        "Messung vom 3. Mai;\n\nax;ay\n0,5;-1250,25\n3;0,001\n-2;7\n",
        "a;b\n0,5;-1.250,25\n3;1,00E-03\n-2;7\n",
        'a,b\n0.5,"-1,250.25"\n3,0.001\n-2,7\n',
        '"a","b"\n"0,5","-1250,25"\n"3","0,001"\n"-2","7"\n',
        "Time [s]\tax\tay\t\ns\tg\tg\t\n0\t0.5\t-1250.25\t\n0.1\t3\t0.001\t\n0.2\t-2\t7\t\n",
        "sep=;\nTimestamp;a;b\n2026-01-02 10:00:00;0.5;-1250.25\n2026-01-02 10:00:01;3;0.001\n2026-01-02 10:00:02;-2;7",
        "# a b\n  0.5  -1250.25\n  3     0.001\n -2     7\n# end",
        ",0,1\n0,0.5,-1250.25\n1,3,0.001\n2,-2,7\n",
        "0,1\n0.5,-1250.25\n3.0,0.001\n-2.0,7.0\n",
        "Run 7, board 2, left wrist\nRate (Hz),100\na,b\n0.5,-1250.25\n3,0.001\n-2,7\n",
        "a,,b,remarks\n0.5,,-1250.25,\n3,,0.001,moved\n-2,,7,\n",
        "a,b,notes\n0.5,-1250.25,\n3,0.001,\n-2,7,\n",
        "time,a,b,notes\ns,g,g\n0,0.5,-1250.25\n1,3,0.001\n2,-2,7\n",
        "Board,left wrist\nmillis,T,RH\n1000,0.5,-1250.25\n2000,3,0.001\n3000,-2,7\n",
        "Recording, left wrist, day one\nDate,1 May\na,b\n0.5,-1250.25\n3,0.001\n-2,7\n",
        "```csv\na,b\n0.5,-1250.25\n3,0.001\n-2,7\n```",
        "T (C),RH\n0.5,-1250.25\n3,0.001\n-2,7\n",
        "time,t,a,b\n0,0.1,0.5,-1250.25\n1,0.2,3,0.001\n2,0.3,-2,7\n",
        "time,a,b\n0,0.5,-1250.25\n1,3,0.001\n2,-2,7\n\nMean,0.5,-414.4\nTotal:,,-1243.2\n",
        "time,a,b\n0,0.5,-1250.25\nSubtotal,0.5,-1250.25\n1,3,0.001\n2,-2,7\n",
        ",a,b\n,0.5,-1250.25\n,3,0.001\n,-2,7\nSum,1.5,-1243.249\n",
        "t;a;b\n1;-2;7\n0,5;3;0,001\n0;0,5;-1250,25\n",
        "step,a,b\n2,-2,7\n1,3,0.001\n0,0.5,-1250.25\n",
        "Datum,a,b\n01.02.2025,-2,7\n31.01.2025,3,0.001\n30.01.2025,0.5,-1250.25\n",
        "date,time,a,b\n1/2/2025,1:00 PM,-2,7\n1/2/2025,12:30 PM,3,0.001\n1/2/2025,11:00 AM,0.5,-1250.25\n",
        "2025-01-03T00:00:00Z,-2,7\n2025-01-02T00:00:00Z,3,0.001\n2025-01-01T00:00:00Z,0.5,-1250.25\n",
        ",time,a,b\n2,0,0.5,-1250.25\n1,1,3,0.001\n0,2,-2,7\n",
        "sample,a,b\n1,0.5,-1250.25\n2,3,0.001\n3,-2,7\n",
    ],
)
def test_a_table_in_any_dress(text, encoding):
    assert table(text, encoding=encoding).inputs.tolist() == [VALUES]


@pytest.mark.parametrize(
    "text", ["Sunspots, monthly\nvalue\n1.5\n-2.25\n3", "v\n1,5\n-2,25\n3\n", "v,notes\n1.5,\n-2.25,\n3,"]
)
def test_a_single_column(text):
    assert table(text, inputs=1).inputs.ravel().tolist() == [1.5, -2.25, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v\nabout 1.5\n2\n3", ":2: column 'v' holds 'about 1.5'"),
        ("v\n(1.5)\n(2.5)\n2\n3", ":2: column 'v' holds '.1.5.'"),
        ("date,v\n2024-03-01,about 1\n2024-03-02,2\n2024-03-03,3", ":2: column 'v' holds 'about 1'"),
        ("date,v\n2024-03-01,\n2024-03-02,2\n2024-03-03,3", ":2: this row has 1 values"),
        ("9:59,about 1\n10:00,2\n10:01,3", ":1: column 2 holds 'about 1'"),
        ("room,v\nhall,about 1\nhall,2\nhall,3", ":2: column 'v' holds 'about 1'"),
    ],
)
def test_a_damaged_first_value_is_no_header(text, message):
    with pytest.raises(NtcError, match=message):
        table(text, inputs=1)


@pytest.mark.parametrize("rows", [[[0, 1], [9, 0], [1, 1]], [[1, 0], [101, 7], [0, 3]], [[10, 10], [2, 5], [0, 1]]])
def test_whole_numbers_of_one_digit_or_more(rows):
    text = "sample,a,b\n" + "".join(f"3,{a},{b}\n" for a, b in rows)
    assert table(text).inputs.tolist() == [rows]


def test_a_first_row_of_zero_and_one_is_data_among_spikes():
    assert table("0,1\n1,1\nFALSE,TRUE").inputs.tolist() == [[[0, 1], [1, 1], [0, 1]]]


def test_samples_labels_recordings_and_chosen_columns():
    text = "Sample,Label,b,note,a,expected_0,expected_1\nx,1,2,ok,1,0,1\nx,1,4,ok,3,0,0\ny,0,6,,5,1,0\ny,0,8,hm,7,1,1"
    data = table(text, columns=["a", "B"])
    assert data.inputs.tolist() == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    assert data.labels.tolist() == [1, 0]
    assert data.output_of("out").tolist() == [[[0, 1], [0, 0]], [[1, 0], [1, 1]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.250;7\n3;2.000", r"rec.CSV:2: 1.250 could be a fraction or a number of thousands"),
        ("a;b\n1,250;7\n3;2,000", r"could be a fraction"),
        ("a,b\n1,2\n,4\n5,6", "rec.CSV:3: column 'a' is empty"),
        ("a,b\n1,2\n3,\n5,6", "rec.CSV:3: this row has 1 values"),
        ("oops,2\n3,4\n5,6", "rec.CSV:1: column 1 holds 'oops'"),
        ("1\n3,4\n5,6", "rec.CSV:1: this row has 1 values"),
        ("a,b\n1,2\n3,NaN", "rec.CSV:3: column 'b' holds 'NaN'"),
        ("a,b\n#N/A,2\n3,4", "rec.CSV:2: column 'a' holds '#N/A'"),
        ("a,b\nnan,nan\n3,4", "rec.CSV:2: column 'a' holds 'nan'"),
        ("sample,a,b\n0,1,2\n0,1,2\n1,3,4\n0,3,4", "rec.CSV:5: the row goes back to an earlier sample"),
        ("a,b,c\n1,2,3", r"3 columns of input \(a, b, c\), and the model takes 2"),
        ("label,a,b\n0,1,2\n1,1,2", "rec.CSV:3: the label changes within a sample"),
        ("time,a,b\n0,1,2\n2,1,2\n1,1,2\n3,1,2", "rec.CSV:4: column 'time' goes back and forth"),
        ("time,a,b\n0,1,2\n1,1,2\nYhteensä,2,4", "rec.CSV:4: column 'time' holds no time"),
        ("time,a,b\n0,1,2\n1,1,2\n,2,4", "rec.CSV:4: column 'time' holds no time"),
        ("a,b\n" + "1,2\n" * 5 + "5,10", "rec.CSV:7: this row is the sum of those above it"),
        ("date,a,b\n01/02/2025,1,2\n02/01/2025,3,4", "whether the day or the month comes first"),
        ("millis,a\n0,1\n10,2", r"1 columns of input \(a\) beside the time in millis"),
        ("n,T,a\n1,20,5\n2,21,4", r"3 columns of input \(n, t, a\)"),
        ("a,b\n1,\n3,", "nothing under 'b'"),
        ("", "holds no numbers"),
        ("a,b\n1,2\n,\n5,6\n7,8", "rec.CSV:3: this row is empty"),
        ('a;b\n1;2\n3;4\n"";""\n7;8', "rec.CSV:4: this row is empty"),
        ("-,-\n3,4\n5,6", "rec.CSV:1: column 1 holds '-'"),
        ("a,b\n?,?\n3,4\n5,6", "rec.CSV:2: column 'a' holds '\\?'"),
        ("0,1,2\n3,4,5\n6,7,8", "rec.CSV:1: this row may be a step, or may number the columns"),
        ("sample,a,b\n0,1,2\n1,3,4\n0,1,2\n1,3,4", "column 'sample' changes on every row, and repeats"),
        ("a;b\n" + "1;2\n" * 300 + "1.250;7", "rec.CSV:302: 1.250 could be a fraction"),
        ("a;b\n" + "1,5;2\n" * 300 + "1.25;7", "rec.CSV:302: column 'a' holds '1.25'"),
    ],
)
def test_a_doubtful_table_gets_its_line_and_cause(text, message):
    with pytest.raises(NtcError, match=message):
        table(text)


def beside(own_header, text):
    write("own.csv", f"{own_header}\n1,2")
    model = load(Path(write("net.yaml", "data: own.csv\nlayers: [{name: n, type: li, decay: 0, weights: [1, 1]}]")))
    return model.samples(Path(write("other.csv", text))).inputs.tolist()


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("a,b", "B,A\n4,3"),
        ("acc (x),acc (y)", "acc (y),acc (x)\n4,3"),
        ("x[0],x[1]", "x[1],x[0]\n4,3"),
        ("acc_x (g),acc_y (g)", "Acc Y,battery,Acc X\n4,99,3"),
        ("a,b", "a,renamed\n3,4"),
    ],
)
def test_another_table_is_read_in_the_order_of_the_model_s_own(own, other):
    assert beside(own, other) == [[[3, 4]]]


def test_a_name_of_the_model_s_own_table_cannot_become_another_input():
    with pytest.raises(NtcError, match="column 'b' is input 1 here, and input 2 in the model's own data"):
        beside("a,b", "b,renamed\n4,3")


def test_recorded_outputs_go_by_their_numbers():
    assert table("expected_1,a,b,expected_0\n7,1,2,6").output_of("out").tolist() == [[[6, 7]]]


def test_numbered_columns_above_spikes_are_a_header():
    assert table("0,1,2\n1,0,1\n0,0,1", inputs=3).inputs.tolist() == [[[1, 0, 1], [0, 0, 1]]]


ROWS = np.arange(1500)
MINUTES = np.datetime64("2025-01-01T00:00") + ROWS
CLOCKS = {
    "seconds": ROWS / 100,
    "newest first": ROWS[::-1],
    "jitter": ROWS + np.random.default_rng(0).uniform(0, 0.3, len(ROWS)),
    "stamped late": ROWS + 0.9 * (ROWS % 37 == 5),
    "wrapping": 10 * (ROWS + 6000) % 2**16,
    "dates": MINUTES,
    "am and pm": [time.strftime("%m/%d/%Y %I:%M %p") for time in MINUTES.tolist()],
    "day first": [day.strftime("%d.%m.%Y") for day in (np.datetime64("2020-01-01") + ROWS).tolist()],
    "compact": [day.strftime("%Y%m%d") for day in (np.datetime64("2020-01-01") + ROWS).tolist()],
    "months": np.datetime64("1900-01") + ROWS,
    "summer time": [f"{time + 60 * (k > 99)}+0{1 + (k > 99)}:00" for k, time in enumerate(MINUTES)],
}


def timed(times, rows, **layout):
    return table("time,a\n" + "".join(f"{times[row]},{row}\n" for row in rows), inputs=1, **layout)


@pytest.mark.parametrize("times", CLOCKS.values(), ids=CLOCKS)
def test_a_missing_row_shows_in_the_time(times):
    assert timed(times, ROWS).inputs.size == len(ROWS)
    with pytest.raises(NtcError, match=r"rec.CSV:752: column 'time' jumps from .* missing.*gaps: join"):
        timed(times, np.delete(ROWS, 750))
    assert timed(times, np.delete(ROWS, 750), gaps="join").inputs.size == len(ROWS) - 1


@pytest.mark.parametrize("times", [ROWS // 10, ROWS * 5 // 4, ROWS // 16 * 16])
def test_a_coarse_clock_shows_only_a_longer_pause(times):
    assert timed(times, ROWS).inputs.size == len(ROWS)
    with pytest.raises(NtcError, match="rows are missing"):
        timed(times, np.delete(ROWS, range(750, 800)))


def test_a_clock_may_start_again_only_with_a_sample():
    twice = np.tile(ROWS[:70], 2)
    with pytest.raises(NtcError, match=r"rec.CSV:72: .* out of order"):
        timed(ROWS, twice)
    text = "".join(f"{k // 70},{time},1,2\n" for k, time in enumerate(twice))
    assert table(f"sample,time,a,b\n{text}").inputs.shape == (2, 70, 2)


def test_two_columns_are_not_glued_into_one_number():
    with pytest.raises(NtcError, match="If 1,5 is one number"):
        table("1000,512\n1010,498", inputs=1)
    assert table("1,5\n2,25", inputs=1, decimal=",").inputs.ravel().tolist() == [1.5, 2.25]


def test_a_column_that_counts_rows_makes_no_samples():
    assert table("Sample Index,a,b\n" + "".join(f"{k % 4},1,2\n" for k in range(12))).inputs.shape == (1, 12, 2)
    assert table("sample,trial,a,b\n" + "".join(f"{k % 4},{k // 4},1,2\n" for k in range(12))).inputs.shape == (3, 4, 2)


@pytest.mark.parametrize("times", [np.arange(900, dtype=np.float32) / 1000, 1.7e9 + np.arange(900) / 1000])
def test_events_on_the_boundaries_of_steps_in_seconds(times):
    np.savez("e.npz", t=times, x=np.zeros(900, int))
    assert read("e.npz", 1, bin=0.001).inputs.ravel().tolist() == [1] * 900


def test_a_rising_temperature_beside_a_clock_is_an_input():
    assert table("millis,T,RH\n1000,20.5,40\n2000,21,41").inputs.tolist() == [[[20.5, 40], [21, 41]]]


def test_a_header_over_an_empty_column_still_names_the_others():
    assert table("b,a,notes\n1,2,\n3,4,", columns=["a", "b"]).inputs.tolist() == [[[2, 1], [4, 3]]]


def test_newest_first_samples_keep_their_labels_and_a_clock_may_wrap():
    data = table("sample,label,time,a\n1,0,3,4\n1,0,2,3\n0,1,1,2\n0,1,0,1", inputs=1)
    assert (data.inputs.tolist(), data.labels.tolist()) == ([[[1], [2]], [[3], [4]]], [1, 0])
    wrapping = "time,a\n" + "".join(f"{(250 + k) % 256},{k}\n" for k in range(20))
    assert table(wrapping, inputs=1).inputs.ravel().tolist() == list(range(20))


@pytest.mark.parametrize(
    ("times", "length", "steps"),
    [
        (np.array([0.003, 1.001], np.float16), 0.004, [0, 250]),
        (np.array([999, 9_000_999], np.float32), 1000, [0, 9000]),
        (np.array([0.000999, 9.0005], np.float32), 0.001, [0, 9000]),
        (np.arange(900, dtype=np.float32) * np.float32(0.01), 0.01, list(range(900))),
    ],
)
def test_a_float_time_keeps_its_step(times, length, steps):
    np.savez("e.npz", t=times, x=np.zeros(len(times), int))
    assert np.flatnonzero(read("e.npz", 1, bin=length, start="zero").inputs).tolist() == steps


def test_the_decimal_mark_can_be_stated():
    assert [table("1.250;7", decimal=mark).inputs[0, 0, 0] for mark in ".,"] == [1.25, 1250]


def test_events_in_each_form_give_tonic_s_frames():
    first = np.array([(2, 0, 5000, 0), (2, 0, 5999, 0), (0, 1, 7000, 1)], EVENT)
    second = np.array([(1, 1, 3, 1)], EVENT)
    expected = np.zeros((2, 3, 2, 2, 3))  # [samples, steps, p, y, x]
    expected[0, 0, 0, 0, 2], expected[0, 2, 1, 1, 0], expected[1, 0, 1, 1, 1] = 2, 1, 1
    both = np.concatenate([first, second])
    np.savez("each.npz", s10=second, s9=first, labels=[1, 0])
    np.savez("plain.npz", **{field: both[field] for field in "txy"}, p=2 * both["p"] - 1, sample=[0, 0, 0, 1])
    write("e.csv", "sample,x,y,t,p\n" + "\n".join(f"{k // 3},{x},{y},{t},{p}" for k, (x, y, t, p) in enumerate(both)))
    np.save("one.npy", first)
    for name in ("each.npz", "plain.npz", "e.csv", "one.npy"):
        got = read(name, 12, bin=1000, sensor=(3, 2, 2)).inputs
        assert np.array_equal(got, expected.reshape(2, 3, 12)[: len(got)]), name
    assert read("one.npy", 12, bin=1000, sensor=(3, 2, 2), start="zero", steps=6).inputs.sum(axis=2).tolist() == [
        [0] * 5 + [2]
    ]

    for layout, message in [
        ({"sensor": (3, 2, 2)}, "the length of a step"),
        ({"bin": 1}, "width, height and polarities"),
        ({"bin": 1, "sensor": (2, 3, 2)}, "event 0 has x = 2"),
        ({"bin": 1e-9, "sensor": (3, 2, 2)}, "past the limit"),
    ]:
        with pytest.raises(NtcError, match=message):
            read("one.npy", 12, **layout)


def test_events_need_each_field_that_the_sensor_has():
    assert table("Timestamp,x,Polarity\n5,0,1", bin=1, sensor=(1, 1, 2)).inputs.tolist() == [[[0, 1]]]
    with pytest.raises(NtcError, match="the events have no p"):
        table("t,x\n5,0", bin=1, sensor=(1, 1, 2))


def test_bare_arrays():
    np.save("a.npy", np.ones((3, 4, 2)))
    np.save("series.npy", np.arange(5)[:, None])
    assert (read("a.npy").inputs.shape, read("series.npy", 1).inputs.shape) == ((3, 4, 2), (1, 5, 1))


def test_steps_first_is_offered_and_remembered():
    folder = MODELS / "snntorch_imu_rleaky_zero"
    data = np.load(folder / "data.npz")
    np.savez(
        "t.npz", **{name: data[name][:9].swapaxes(0, 1) for name in ("inputs", "expected")}, labels=data["labels"][:9]
    )
    command = ["init", folder / "model.nir", "--data", "t.npz", "--framework", "snntorch"]
    assert "pass --time-first" in refusal(*command)
    cli(*command, "--time-first")
    assert np.array_equal(load(Path("net.yaml")).data.inputs, data["inputs"][:9])


def test_channels_last_is_refused():
    np.savez("d.npz", inputs=np.ones((1, 1, 4, 4, 2)))
    with pytest.raises(NtcError, match=r"each step has the shape \[4, 4, 2\], and the model reads \[2, 4, 4\]"):
        read_data(Path("d.npz"), Shape(32, {"out": 2}, "out", 2, input_axes=(2, 4, 4)))

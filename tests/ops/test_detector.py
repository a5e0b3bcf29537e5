"""The detector at the end of a model, and its scores against true events."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ntc
from exactness import assert_clean_under_sanitizers, assert_exact_everywhere, hard_inputs
from helpers import cli, cli_json, outputs_of, refusal, tool, write
from learners import STRICT
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.class_rule import class_index
from ntc.verify.detections import Detection, paired
from ntc.verify.precision import kept_share

SPIKES = "{name: copy, type: delay, steps: 0}"
MEMBRANES = "{name: scores, type: li, weights: [1, 1, 1], decay: 0}"


def net(detector, layer=MEMBRANES, inputs="size: 3, kind: analog, range: [-9, 9], sample_rate: 10", more=""):
    return write("net.yaml", f"input: {{{inputs}}}\nlayers: [{layer}]\ndetector: {{{detector}}}\n{more}")


def detections(path, series):
    """As (step, class), which the float and the integer model must both give."""
    model, inputs = load(Path(path)), np.reshape(series, (1, len(series), -1))
    in_float, in_int = (
        outputs_of(engine, inputs)[0] for engine in (FloatEngine(model.graph), IntEngine(model.program))
    )
    assert np.array_equal(in_float, in_int)
    return list(map(tuple, np.argwhere(in_int).tolist()))


A, B, QUIET = [5, 0, 1], [0, 5, 1], [0, 0, 1]


@pytest.mark.parametrize(
    ("keys", "series", "expected"),
    [
        ("threshold: 3", [QUIET, A, A, A, QUIET, A], [(1, 0), (5, 0)]),
        ("threshold: 3", [A, B, B], [(0, 0), (1, 1)]),
        ("threshold: 0.5", [QUIET, A, QUIET], [(0, 2), (1, 0), (2, 2)]),
        ("threshold: 0.5, background: 2", [QUIET, A, QUIET], [(1, 0)]),
        ("threshold: 3, hold_off: 2", [A, B, B, B, B], [(0, 0), (3, 1)]),
        ("threshold: 3, hold_off: 2", [A, QUIET, A, A, A, QUIET, A], [(0, 0), (6, 0)]),
        ("margin: 2", [[5, 4, 0], [5, 0, 4], [5, 2, 0]], [(2, 0)]),
        ("margin: 2, threshold: 6", [A, [7, 6, 0], [7, 0, 0]], [(2, 0)]),
        ("threshold: 1", [[4, 4, 0], [4, 5, 0]], [(1, 1)]),
        ("threshold: -3", [[-4, -5, -6], [-4, -2, -6]], [(1, 1)]),
        ("threshold: 3, smooth: 3", [A, QUIET, QUIET, QUIET, A, A, A], [(5, 0)]),
    ],
)
def test_the_rule_on_membranes(keys, series, expected):
    assert detections(net(keys), series) == expected


def test_a_rate_of_spikes_reaches_a_threshold_that_it_equals():
    path = net("threshold: 0.3, smooth: 10", SPIKES, "size: 1, kind: binary")
    assert detections(path, [1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1]) == [(5, 0), (11, 0)]


@pytest.mark.parametrize(
    ("keys", "layer", "inputs"),
    [
        ("margin: 0.5, smooth: 7, hold_off: 2, background: 1", MEMBRANES, "size: 3, kind: analog, range: [-9, 9]"),
        ("threshold: -1", MEMBRANES, "size: 3, kind: signed"),
        ("threshold: 0.4, smooth: 3, hold_off: 1", SPIKES, "size: 5, kind: binary"),
    ],
)
def test_the_c_is_exact(keys, layer, inputs):
    model = load(Path(net(keys, layer, inputs)))
    inputs = hard_inputs(model.graph)
    assert outputs_of(IntEngine(model.program), inputs).any()
    assert_exact_everywhere(model.program, inputs)
    assert_clean_under_sanitizers(model.program, inputs)


@pytest.mark.parametrize(
    ("keys", "more", "message"),
    [
        ("smooth: 3", "", "needs a `threshold`"),
        ("margin: 1, background: quite", "class: {names: [a, b, quiet]}", "did you mean 'quiet'"),
        ("margin: 1, background: 3", "", "0..2"),
        ("threshold: 1000", "", "never be reached"),
        ("margin: 1", "class: max", "keep only `names`"),
        ("margin: 1", "class: {names: [a, b]}", "2 names, and the model has 3"),
        ("margin: 1", "class: {names: [a, b, A]}", "two classes are named"),
        ("margin: 1", "require: {relative_error: 0.01}", "only `same_class`"),
        ("margin: 1", "sample_steps: [5, 5]", "listens without end"),
    ],
)
def test_mistakes(keys, more, message):
    assert message in refusal("compile", net(keys, more=more), "--target", "host")


def test_a_name_is_found_however_its_accents_are_encoded():
    assert class_index("CAFE\u0301 ", ("tea", "caf\xe9"), 2) == 1


def test_detections_are_paired_by_time():
    ours = [Detection(0, 5, 1), Detection(0, 20, 2), Detection(1, 3, 0)]
    theirs = [Detection(0, 7, 1), Detection(0, 21, 3), Detection(0, 40, 0), Detection(1, 6, 0)]
    assert paired(ours, theirs, 2).T.tolist() == [[1, 1], [2, 3], [-1, 0], [0, -1], [-1, 0]]


def stream():
    """A minute with detections at 1.1 s (up), 3.1 s (down), 10.1 s (up, weakly) and 20.1 s (down)."""
    series = np.tile(QUIET, (600, 1)).astype(float)
    series[10:13], series[30:33], series[100], series[200] = A, B, [3.5, 0, 1], B
    np.save("stream.npy", series[None])
    return net("margin: 2, background: rest", more="class: {names: [up, down, rest]}\ndata: stream.npy")


def test_run_lists_the_detections():
    listed = cli_json("run", stream())["detections"]
    assert [(each["seconds"], each["class"]) for each in listed] == [(1.1, 0), (3.1, 1), (10.1, 0), (20.1, 1)]
    assert re.search(r"3\.10 s +down\n", cli("run", "net.yaml", "--engine", "c").stdout)
    assert np.argwhere(np.load("out.npz")["outputs"][0]).tolist() == [[10, 0], [30, 1], [100, 0], [200, 1]]


@pytest.mark.parametrize(
    "table",
    [
        "start,end,class\n0.5,1,up\n2.5,2.8,down\n19,19.5,down\n40,41,up",
        "\ufeffMonday\n\nLabel;Onset (s);Offset (s)\nUP;0,5;1\nDown;2,5;2,8\n1;19;19,5\n0;40;41\nrest;50;55\n\n",
        "0.500000\t1.000000\tup\n2.500000\t2.800000\tdown\n19.000000\t19.500000\tdown\n40.000000\t41.000000\tup\n",
        "start_ms,end_ms,label\n40000,41000,0\n500,1000,0\n2500,2800,1\n19000,19500,1",
        "start (µs),end [us],label\n40e6,41e6,0\n5e5,1e6,0\n2.5e6,2.8e6,1\n19e6,19.5e6,1",
        "onset\tduration\tlabel\n0.5\t0.5\tup\n2.5\t0.3\tdown\n19\t0.5\tdown\n40\t1\tup",
    ],
    ids=["plain", "spreadsheet", "audacity", "milliseconds", "microseconds", "durations"],
)
def test_misses_false_alarms_and_latency(table):
    score = ntc.check(stream(), events=write("events.csv", table), target="host")["events"]
    assert [score[key] for key in ("events", "found", "misses", "false_alarms")] == [4, 2, 2, 2]
    assert score["false_alarms_per_hour"] == pytest.approx(120)
    assert [score["median_latency_s"], score["max_latency_s"]] == pytest.approx([0.2, 0.3])
    by_margin = {row["margin"]: (row["found"], row["false_alarms"]) for row in score["sweep"]}
    assert [by_margin[margin] for margin in (2, 3, max(by_margin))] == [(2, 2), (2, 1), (0, 0)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("start,end,class\n1,2,upp", "events.csv:2: there is no class 'upp'; did you mean 'up'"),
        ("start,end,class\n1,2,up\n8000,9000,up", "events.csv:3: this event starts after"),
        ("start,end,class\n2,1,up", "ends no sooner"),
        ("a,b,c\n1,2,up", "head them `start`"),
    ],
)
def test_a_wrong_table(table, message):
    assert message in refusal("check", stream(), "--events", write("events.csv", table))


def test_minutes_are_not_taken_for_seconds():
    table = write("events.csv", "time (min),class\n0.05,down")
    assert ntc.check(stream(), events=table, target="host")["events"]["found"] == 1


def test_a_last_event_is_not_dropped_as_a_row_of_sums():
    path = write("net.yaml", Path(stream()).read_text().replace("up, down", "up, max"))
    table = write("events.csv", "class,start,end\nup,0.5,1\nmax,2.5,2.8")
    assert ntc.check(path, events=table, target="host")["events"]["found"] == 2


def test_the_report_plots_the_margin():
    facts = cli_json("report", stream(), "--events", write("events.csv", "time,class\n1,up\n3,down"))
    assert (facts["events"]["found"], facts["events"]["false_alarms"]) == (2, 2)
    page = Path("report.html").read_text()
    assert "2 of 2 found" in page
    assert 'aria-label="False alarms an hour"' in page


def test_the_gate_counts_detections_and_not_steps():
    """At 4 bits the weights 1 and 0.9 are equal, so the events of the second class are lost."""
    series = np.zeros((1, 400, 2))
    series[0, 20::40, 0] = series[0, 5::40, 1] = 1
    np.save("stream.npy", series)
    layer = "{name: s, type: li, decay: 0, weights: [[0.9, 7.3], [1, -7.3]], precision: {weights: %d}}"
    inputs, more = "size: 2, kind: binary", "data: stream.npy"
    assert cli_json("check", net("margin: 0.05", layer % 16, inputs, more), "--target", "host")["class_share"] == 1
    failed = cli("check", net("margin: 0.05", layer % 4, inputs, more), "--target", "host", status=1).stdout
    assert "the same class on 50.0% of 20 detections" in failed


def test_a_sample_is_kept_only_with_all_its_detections():
    """Both samples report the first class most often, and 4 bits turn the second class of the last into the first."""
    series = np.zeros((2, 100, 2))
    series[:, 5::20, 1] = series[1, 50, 0] = 1
    np.save("stream.npy", series)
    layer = "{name: s, type: li, decay: 0, weights: [[0.9, 7.3], [1, -7.3]], precision: {weights: 4}}"
    model = load(Path(net("margin: 0.05", layer, "size: 2, kind: binary")))
    assert kept_share(model.graph, model.program, model.samples(Path("stream.npy")), "class") == 0.5


def built_and_run(code):
    sources = [str(path) for path in Path("build/src").glob("*.c")]
    main = write("main.c", f'#include <stdio.h>\n#include "net.h"\nint main(void) {{ {code} return 0; }}\n')
    subprocess.run([tool("gcc"), *STRICT, "-Ibuild/src", main, *sources, "-o", "main"], check=True)
    return subprocess.run(["./main"], capture_output=True, check=True).stdout.decode()


def test_the_header_gives_the_period_the_names_and_the_detection():
    names = r'class: {names: ["a\"b\\", "*/ ??/ %s\n", "gr\u00fcn1"]}'
    path = net("threshold: 1", SPIKES, "size: 3, kind: binary, sample_rate: 50", names)
    assert cli_json("compile", path, "--target", "host")["period_us"] == 20_000
    printed = built_and_run("""
        static const char *const names[] = NET_CLASS_NAMES;
        net_state_t state; net_input_t input[1] = {4}; net_output_t output[NET_OUTPUTS];
        net_init(&state);
        for (int k = 0; k < 2; k++) { net_step(&state, input, output); printf("%d ", (int)net_detection(output)); }
        printf("%d %s|%s|%s", (int)NET_PERIOD_US, names[0], names[1], names[2]);""")
    assert printed == '2 -1 20000 a"b\\|*/ ??/ %s\n|gr\u00fcn1'


def test_no_decision_where_nothing_fired_and_flags_that_clear_alone():
    write("net.yaml", "input: {size: 2, kind: count, range: [0, 3]}\nlayers: [{name: n, type: count, window: 9}]")
    assert cli_json("compile", "net.yaml", "--target", "host")["period_us"] is None
    printed = built_and_run("""
        net_state_t state; net_input_t input[2] = {0, 0}; net_output_t output[2]; net_tally_t tally = {{0}};
        net_init(&state);
        for (int k = 0; k < 3; k++) {
            input[1] = k == 1 ? 5 : 0;
            net_step(&state, input, output);
            net_tally(&tally, output);
            printf("%d,%d,%d ", (int)net_decision(&tally), (int)net_take_flags(&state), output[1]);
        }""")
    assert printed == "-1,0,0 1,1,3 1,0,3 "


def test_taking_the_flags_loses_no_spike_that_a_limit_held_back():
    cells = "name: c, type: if, reset: subtract, fire: '>=', multi_spike: true, max_spikes: 2, floor: -1, span: 16"
    layer = f"{{{cells}, weights: [[[[1.1]]]], convolution: {{shape: [1, 1, 2]}}}}"
    cli("compile", write("net.yaml", f"input: {{kind: count, range: [0, 5]}}\nlayers: [{layer}]"), "--target", "host")
    printed = built_and_run("""
        net_state_t state; net_input_t input[2] = {5, 0}; net_output_t output[2];
        net_init(&state);
        for (int k = 0; k < 4; k++, input[0] = 0) {
            net_step(&state, input, output);
            printf("%d,%d ", net_take_flags(&state) != 0, output[0]);
        }""")
    assert printed == "1,2 1,2 0,1 0,0 "


def test_the_header_gives_the_order_of_the_inputs():
    pool = "{name: p, type: sumpool, shape: [2, 4, 6], kernel: 2}"
    cli("compile", write("net.yaml", f"input: {{kind: binary}}\nlayers: [{pool}]"), "--target", "host")
    assert built_and_run('printf("%d %d %d", NET_INPUT_CHANNELS, NET_INPUT_HEIGHT, NET_INPUT_WIDTH);') == "2 4 6"
    pool = "{name: p, type: sumpool, shape: [2, 6], kernel: 2}"
    cli("compile", write("net.yaml", f"input: {{kind: signed}}\nlayers: [{pool}]"), "--target", "host")
    assert built_and_run('printf("%d %d %d", NET_INPUT_CHANNELS, NET_INPUT_WIDTH, NET_INPUT_LENGTH);') == "2 6 12"
    write("data.csv", "time,ay,ax\n0,1,0\n1,0,1")
    cli("compile", write("net.yaml", f"input: {{size: 2}}\ndata: data.csv\nlayers: [{SPIKES}]"), "--target", "host")
    assert "/* Input 0 is ay. */\n/* Input 1 is ax. */" in Path("build/src/net.h").read_text()

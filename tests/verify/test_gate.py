"""float ~~ integer as a gate of check, compile, hil and report."""

import re
import time
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import EXAMPLE, SIM, cli, cli_json, refusal, write
from ntc.data import Data
from ntc.ir.class_rule import SUM
from ntc.verify.answers import Answers
from ntc.verify.gate import Gate
from ntc.verify.isolated import isolated

# At 4 bits, 0.98 rounds to 1 beside a 1, so that the outputs tie and input 1 gives class 0.
NET = """
data: d.npz
layers:
  - {name: first, type: lif, weights: [2, 2], decay: 0, reset: zero, precision: {weights: 4}}
  - {name: second, type: lif, weights: [[1, 0.98], [0.98, 1]], threshold: 0.99, decay: 0, reset: zero,
     precision: {weights: 4}}
  - {name: third, type: lif, weights: [2, 2], decay: 0, reset: zero}
"""
VALUES = """
data: d.npz
precision: {weights: 4}
layers: [{name: gap, type: li, weights: [[1, -0.96]], decay: 0.5}]
"""


def save(classes, name="d.npz"):
    """Class 2 stands for a sample without input."""
    np.savez(name, inputs=np.repeat(np.eye(3)[classes, None, :2], 4, axis=1))
    return name


def verdict(*arguments, status):
    links = cli_json(*arguments, status=status)["links"]
    return next(link["detail"] for link in links if link["name"] == "float ~~ integer")


def check(net, *options, status):
    return verdict("check", write("net.yaml", net), "--target", "host", *options, status=status)


@pytest.mark.parametrize(
    "command", [["check"], ["compile"], ["hil", "--port", SIM, "--samples", 1], ["report", "--samples", 1]]
)
def test_every_command_fails_a_ruined_model_on_all_its_data(command):
    save([0] * 6 + [1] * 4)
    detail = verdict(*command, write("net.yaml", NET), status=1)
    assert "60.0% of 10 samples" in detail and "Layer 'second' loses most" in detail
    assert not Path("build").exists()


def test_the_setting_that_it_names_mends_the_model():
    save([0, 1] * 5)
    setting = re.search(r"Set `(.*?)` in the entry of 'second'", check(NET, status=1))[1]
    assert setting == "precision: {weights: 8}"
    assert "100.0%" in check(NET.replace("     precision: {weights: 4}", f"     {setting}"), status=0)


@pytest.mark.parametrize(("weights", "gap", "remedy"), [(16, 1e-4, "16, state: 32"), (4, 0.02, "8, state: 16")])
def test_with_short_state_it_names_the_width_that_is_the_cause(weights, gap, remedy):
    net = f"""
    data: d.npz
    precision: {{weights: {weights}, state: 16}}
    layers:
      - {{name: a, type: lif, weights: [[1, {1 - 2 * gap}], [{1 - 2 * gap}, 1], [-15, -15]], reset: zero,
          threshold: {1 - gap}, decay: 0, span: 32}}
    """
    save([0, 1] * 5)
    assert f"Set `precision: {{weights: {remedy}}}` in the entry of 'a'" in check(net, status=1)
    check(net.replace("span: 32", f"span: 32, precision: {{weights: {remedy}}}"), status=0)


def test_the_share_is_the_user_s_to_set_and_one_sample_never_fails():
    save([0] * 6 + [1] * 4)
    check("require: {same_class: 0.6}" + NET, status=0)
    check("require: {same_class: 0.61}" + NET, status=1)
    assert "same_class" in refusal("check", write("net.yaml", "require: {same_class: 95}" + NET))
    for classes in ([0, 0, 1], [1]):
        save(classes)
        assert "one sample alone" in check(NET, status=0)


def test_other_samples_neither_excuse_the_model_nor_go_unjudged():
    good, bad = save([0] * 4, "good.npz"), save([1] * 4, "bad.npz")
    assert "on bad.npz" in check(NET.replace("d.npz", bad), "--data", good, status=1)
    check(NET.replace("d.npz", good), "--data", bad, status=1)
    check(NET.replace("d.npz", good), "--data", save([2] * 4, "quiet.npz"), status=0)


def test_silence_is_no_agreement():
    save([2] * 4)
    assert "silent on all of d.npz" in check(NET, status=1)
    save([2] * 97 + [1] * 3)
    assert "0.0% of 3 samples with any output" in check(NET, status=1)


@pytest.mark.parametrize("shape", [(6, 10, 1), (1, 200, 1)])
def test_values_are_judged_by_their_relative_error(shape):
    np.savez("d.npz", inputs=np.repeat(np.random.default_rng(0).normal(size=shape), 2, axis=2))
    detail = check(VALUES.replace("-0.96", "-0.8"), status=1)
    assert "relative error" in detail and "class" not in detail and "Layer 'gap' loses most" in detail
    check("require: {relative_error: 0.5}" + VALUES.replace("-0.96", "-0.8"), status=0)
    check(VALUES.replace("-0.96", "-0.8").replace("weights: 4", "weights: 16"), status=0)


def test_an_offset_or_a_larger_output_hides_no_error_and_one_sample_makes_none():
    floats = np.tile([[300 + 10, 1e3], [300 - 10, -1e3]], (5, 1))
    answers = Answers(Data(Path(), floats[:, None]), SUM, 2, counted=False)
    answers.observe(slice(0, 10), 0, floats, floats + np.array([2, 0]))
    assert answers.relative_error == pytest.approx(0.2 / np.sqrt(2))
    answers = Answers(Data(Path(), floats[:, None]), SUM, 2, counted=False)
    answers.observe(slice(0, 10), 0, floats, floats * (np.arange(10) > 0)[:, None])
    assert answers.relative_error == 0 and not Gate(0.95, 0.1).failed(answers)


def test_a_single_output_that_always_fires_is_judged_by_its_counts():
    np.savez("d.npz", inputs=np.ones((4, 30, 2)))
    net = VALUES.replace("li,", "if, reset: subtract, threshold: 0.25,").replace("-0.96]], decay: 0.5", "-0.8]]")
    assert re.search("same class on 100.0%.* relative error of 2", check(net, status=1))


@pytest.mark.parametrize("command", ["hil", "report"])
def test_a_contradicted_recording_fails_the_board_too(command):
    text = EXAMPLE.read_text().replace("reset: subtract_next", "reset: zero")
    net = write("net.yaml", re.sub(r"(?m)^(model|data): ", lambda key: f"{key[0]}{EXAMPLE.parent}/", text))
    assert re.search(
        r"framework == float +(FAILED|failed)", cli(command, net, "--port", SIM, "--samples", 1, status=1).stdout
    )


def test_tune_states_the_share_that_the_user_accepted():
    save([0] * 16 + [1] * 2)
    ntc.tune(write("net.yaml", NET), keep="class", share=0.5)
    assert "same_class: 0.5" in Path("tuned.yaml").read_text()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("*(volatile int *)8 = 0;", "crashed (Segmentation"), ("for (volatile int on = 1; on;) {}", "hangs")],
)
def test_c_that_crashes_or_hangs_fails_the_check(fault, message, monkeypatch):
    monkeypatch.setattr("ntc.commands.exact_links.PATIENCE_S", 0.5)
    save([0] * 4)
    cli("compile", write("net.yaml", NET), "--target", "host")
    source, step = Path("build/src/net.c"), "    net_layer_first_step(state);"
    source.write_text(source.read_text().replace(step, step + fault))
    facts = cli_json("check", "build", status=1)
    assert not facts["bit_exact"] and f"the C {message}" in facts["links"][-1]["detail"]


def test_long_work_that_keeps_returning_to_python_is_no_hang():
    def work():
        while time.process_time() < 0.8:  # of the new process
            sum(range(1000))
        return "done"

    assert isolated(work, patience_s=0.4) == "done"


@pytest.mark.parametrize("labels", [None, np.zeros((4, 3), int)], ids=["by sample", "by step"])
@pytest.mark.parametrize(("gap", "share"), [(1e-7, 1), (1e-5, 0)])
def test_scores_that_differ_by_a_rounding_tie(labels, gap, share):
    answers = Answers(Data(Path(), np.zeros((4, 3, 1)), step_labels=labels), SUM, 2, counted=False)
    for step in range(3):
        answers.observe(slice(0, 4), step, np.tile([0.3, 0.3 + 0.3 * gap], (4, 1)), np.full((4, 2), 0.3))
    assert answers.class_share == share

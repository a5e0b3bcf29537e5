"""`class` in net.yaml: how the outputs over a sample decide its class."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from soak import other_cores
from soundness import judge
from soundness.families import random_case
from soundness.truth import float32_run

import ntc
from helpers import generated, refusal, tool
from ntc.build.host import load_sources
from ntc.certificates.network import Network
from ntc.certificates.samples import certify_batch
from ntc.codegen.context import Context
from ntc.data import Data, classes_of
from ntc.frontend.load import load
from ntc.ir.class_rule import ClassRule, Tally
from ntc.ir.softmax import ERROR, IntSoftmax
from ntc.targets import load_target
from ntc.verify.outcomes import observe

# Each rule picks another output: the sum 0, the peak 1, the last step 2, and the softmaxes 3.
SAMPLE = [[9, 0, 0, 0], [9, 12, 0, 0], [0, 0, 0, 3], [0, 0, 0, 3], [0, 0, 0, 3], [0, 0, 1, 0]]


def passing_on(rule, inputs, **arrays):
    """A net.yaml whose outputs are its inputs."""
    inputs = np.asarray(inputs, np.float32)
    np.savez("data.npz", inputs=inputs, **arrays)
    np.save("eye.npy", np.eye(inputs.shape[2]))
    Path("net.yaml").write_text(
        f"data: data.npz\nclass: {rule}\nlayers: [{{name: out, type: li, weights: eye.npy, decay: 0}}]\n"
    )
    return "net.yaml"


@pytest.mark.parametrize("engine", ["float", "int", "c"])
@pytest.mark.parametrize(
    ("rule", "wanted"),
    [("sum", 0), ("max", 1), ("Last", 2), ("{by: softmax}", 3), ("{skip: 1}", 1), ("{by: max, skip: 2}", 3)],
)
def test_run_follows_the_rule(rule, wanted, engine):
    result = ntc.run(passing_on(rule, [SAMPLE], labels=[wanted]), engine=engine)
    assert (result["classes"].tolist(), result["accuracy"]) == ([wanted], 1)


@pytest.mark.parametrize(("rule", "message"), [("peak", "class cannot be 'peak'"), ("{skp: 1}", "did you mean 'skip'")])
def test_a_wrong_rule_is_named(rule, message):
    with pytest.raises(ntc.NtcError, match=f"net.yaml:2:.*{message}"):
        ntc.run(passing_on(rule, [SAMPLE]))


@pytest.mark.parametrize(
    ("rule", "inputs", "message"),
    [
        ("softmax", [[[1], [2]]], "net.yaml:2:1: the softmax of a single output is always 1"),
        ("{skip: 6}", [SAMPLE], "sample 0 has 6 steps, and net.yaml's `class` skips the first 6"),
        ("none\nrequire: {same_class: 0.9}", [SAMPLE], "net.yaml:3:11: a regression has no class"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(rule, inputs, message):
    assert message in refusal("run", passing_on(rule, inputs))


def test_only_another_rule_changes_the_hash():
    nets = (passing_on(rule, [SAMPLE]) for rule in ("{}", "sum", "max", "{skip: 1}"))
    unstated, stated, *others = (load(Path(net)).program.hash for net in nets)
    assert unstated == stated and len({stated, *others}) == 3


@pytest.mark.parametrize("exponent", [-70, -26, -12, -3, 0, 2, 9])
def test_the_integer_softmax_keeps_to_its_error_bound(exponent):
    reach = int(np.clip(25 * 2.0**-exponent, 2, 2**31 - 1))
    codes = np.random.default_rng(0).integers(-reach, reach, (20_000, 2))
    codes[0] = -(2**31), 2**31 - 1
    shares = IntSoftmax.of(Fraction(2) ** exponent)(codes) / 2**30
    assert abs(shares - scipy.special.softmax(codes * 2.0**exponent, axis=1)).max() < ERROR


@pytest.mark.parametrize(
    "rule", ["{skip: 2}", "max", "{by: max, skip: 3}", "last", "softmax", "{by: softmax, skip: 1}"]
)
def test_the_c_tallies_as_the_integer_model_does(rule):
    random = np.random.default_rng(1)
    inputs = random.normal(-1, 1, (40, 7, 3)) * 10 ** random.uniform(-2, 1.3, (40, 1, 1))
    program = load(Path(passing_on(rule, inputs))).program
    format, library = program[program.output].format, load_sources(*generated(program, "host"))
    storage = np.iinfo(format.dtype)
    codes = format.encode(inputs)
    codes[0, 4] = storage.min, storage.max, 0
    wanted = Tally(program.class_rule, 40, 3, format)
    tallies = [library.ffi.new("net_tally_t *") for _ in codes]
    for step in range(7):
        wanted.add(slice(None), step, format.decode(codes[:, step]))
        for tally, output in zip(tallies, codes[:, step].tolist(), strict=True):
            library.functions.net_tally(tally, output)
        assert [list(tally.total)[:3] for tally in tallies] == wanted.scores.tolist()
        assert [library.functions.net_class(tally) for tally in tallies] == classes_of(wanted.scores).tolist()

    # After any number of steps: a sum stops at its limit, and the count of steps stands still.
    tally, count = tallies[0], list(tallies[0].total)[3:]
    tally.total[0] = 2**62 - 1
    library.functions.net_tally(tally, [storage.max, 0, 0])
    assert 0 < tally.total[0] < 2**62 and list(tally.total)[3:] == count


@pytest.mark.parametrize("core", other_cores.CORES.values(), ids=other_cores.CORES)
def test_the_softmax_on_other_cores(core):
    tool(core.compiler[0])
    inputs = np.random.default_rng(2).normal(0, 2, (8, 4, 3))
    program = load(Path(passing_on("{by: softmax, skip: 1}", inputs))).program
    assert other_cores.first_fault(Context.of(program, load_target("host")), core, inputs) is None


def test_the_gate_and_tune_judge_by_the_rule():
    """Output 0 has by far the higher sum, and output 1 a peak that is higher by less than a coarse weight's step."""
    inputs = np.zeros((12, 5, 2))
    inputs[:, :, 0] = inputs[:, 0, 1] = 1

    def net(rule):
        passing_on(f"{rule}\nprecision: {{weights: 4}}", inputs, labels=np.ones(12))
        np.save("eye.npy", [[1, 0], [0.02, 0.99]])
        return "net.yaml"

    assert ntc.check(net("sum"), target="host")["class_share"] == 1
    checked = ntc.check(net("max"), target="host")
    assert (checked.ok, checked["class_share"], checked["accuracy"], checked["reference_accuracy"]) == (False, 0, 0, 1)
    assert ntc.certify("net.yaml")["class_certified_share"] == 0
    assert ntc.tune("net.yaml", keep="class")["weights"] == {"out": 8}
    assert ntc.certify("tuned.yaml")["class_certified_share"] == 1


@pytest.mark.parametrize("rule", [ClassRule("sum", 3), ClassRule("max"), ClassRule("last"), ClassRule("softmax", 1)])
def test_a_certified_class_is_that_of_every_run(rule):
    random, claims, differing = np.random.default_rng(3), 0, 0
    for _ in range(12):
        case, program = judge.draw(lambda random: random_case(random, steps=8, bits=4), random)
        graph, output = replace(case.graph, class_rule=rule), program[program.output]
        with np.errstate(all="ignore"):
            verdicts = certify_batch(Network.of(graph, program), case.inputs)
            single = float32_run(case, euler=False)[output.name].out.astype(np.float32)[rule.skip :]
        terms = scipy.special.softmax(single, axis=2) if rule.by == "softmax" else single
        reference = classes_of({"max": terms.max(axis=0), "last": terms[-1]}.get(rule.by, terms.sum(axis=0)))
        integer = observe(graph, program, Data(Path(), case.inputs)).integer_class
        for verdict, *classes in zip(verdicts, reference, integer, strict=True):
            assert verdict.reference_class in (None, classes[0])
            assert not verdict.class_certified or classes[0] == classes[1]
            claims += verdict.class_certified
        differing += (reference != integer).sum()
    assert claims > 25 and differing


def test_a_regression_has_a_fit_and_no_class():
    inputs = np.random.default_rng(4).normal(0, 1, (6, 20, 2))
    targets = inputs + np.array([0.5, 0])
    net = passing_on("none", inputs, targets=targets)
    fit = pytest.approx({"rmse": 0.5 / np.sqrt(2), "r2": 1 - 0.25 / targets[..., 0].var() / 2}, abs=1e-3)
    ran, checked, certified = ntc.run(net), ntc.check(net, target="host"), ntc.certify(net)
    assert ran["fit"] == fit and checked["fit"] == fit and checked["reference_fit"] == fit
    assert checked.ok and checked["output_fit"]["r2"] > 0.9999
    assert "classes" not in ran.facts and checked["class_share"] is certified["class_certified_share"] is None
    assert not any("class" in f"{label} {text}" for result in (ran, checked, certified) for label, text in result.lines)
    assert "net_class" not in generated(load(Path(net)).program)[1]["src/net.h"].decode()
    assert "a regression has no class to keep" in refusal("tune", net, "--keep", "class")
    assert ntc.report(net, output="report.html").ok
    assert "RMSE in integers" in Path("report.html").read_text("utf-8")

    assert ntc.run(passing_on("none", inputs, targets=inputs[:, -1] + 2))["fit"]["rmse"] == pytest.approx(2, abs=1e-3)
    assert "this regression needs [6, 20, 2]" in refusal("run", passing_on("none", inputs, targets=inputs[:, 1:]))

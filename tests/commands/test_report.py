"""The report says what the other commands found, counts as NeuroBench does, and is safe to open."""

import dataclasses
import hashlib
import html.parser
import json
import re
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

import ntc
from helpers import EXAMPLE, cli, cli_json, refusal
from learners import bank, net
from ntc.commands.sample_runner import SampleRunner
from ntc.data import Data
from ntc.engines.numpy_models import IntEngine
from ntc.frontend.load import load
from ntc.reporting import scope
from ntc.reporting.chain import chain, headline
from ntc.reporting.charts import line_chart, margin_histogram
from ntc.reporting.conventions import FIXED, SETTLED, STATED, rules
from ntc.reporting.operations import OperationCounts
from ntc.reporting.rasters import rasters
from ntc.reporting.survey import survey

HOSTILE = '<script>alert("&")</script>'
RELAY = {"type": "lif", "decay": 0, "reset": "zero", "threshold": 0.5}  # spikes when its input passes 0.5


class Page(html.parser.HTMLParser):
    """As a tree. Every tag but `meta` must be closed, in order."""

    def __init__(self, path):
        super().__init__()
        self._builder, self._open = TreeBuilder(), []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        self._open.append(tag)
        if tag == "meta":
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)

    def all(self, section, path):
        return self.root.findall(f".//section[@id='{section}']//{path}")

    def text(self, section):
        return text_of(self.root.find(f".//section[@id='{section}']"))

    def rows(self, section, table="table"):
        return [[text_of(cell) for cell in row] for row in self.all(section, f"{table}/tr")]


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def surveyed(path, inputs, labels=None):
    model, data = load(path), Data(Path(), np.array(inputs, float), labels)
    runner = SampleRunner.of(model, data)
    seen = survey(model, data, runner.play, runner.in_order)
    return seen, rasters(model, data, runner.play, runner.in_order, seen.divergence or seen.largest_error)


def metrics(path, inputs, labels=None):
    return OperationCounts.total(surveyed(path, inputs, labels)[0].operations.values()).metrics(len(inputs))


@pytest.fixture(scope="module")
def spiking(tmp_path_factory):
    """At 8 bits the weight 0.501 rounds to 0.5, and no longer passes the threshold. Samples 1 and 2 use it."""
    folder = tmp_path_factory.mktemp("spiking")
    inputs = np.zeros((3, 4, 2))
    inputs[:2, 0, 0] = inputs[1, 2, 1] = inputs[2, 1, 1] = 1
    np.savez(folder / "data.npz", inputs=inputs)
    first = {**RELAY, "name": HOSTILE, "weights": [[1, 0], [1, 0.501]], "recurrent": [[0, 0], [0.25, 0]]}
    second = {**RELAY, "name": "b", "weights": [[1, 1]]}
    lossy = {"precision": {"weights": 8}, "require": {"relative_error": 0.5}}
    path = net(first, second, path=folder / "net.yaml", name=HOSTILE, data="data.npz", **lossy)
    return ntc.report(path, output=folder / "report.html"), Page(folder / "report.html"), folder


def test_the_verdict_comes_first(spiking):
    result, page, _ = spiking
    outcomes = ["not checked", "passed", "passed", "passed", "passed", "passed"]
    assert result.ok and [link["outcome"] for link in result["links"]] == outcomes
    assert page.root.find(".//section").get("id") == "verdict"
    assert page.text("verdict").startswith("No link failed, but 1 could not be checked")
    assert [(row[0], row[1][2:]) for row in page.rows("verdict")] == [
        (k["name"], k["outcome"]) for k in result["links"]
    ]
    assert "33.3% of samples" in page.text("verdict") and "nothing here ran on hardware" in page.text("verdict")
    json.dumps(result.facts, allow_nan=False)


def test_a_name_stays_text_and_the_page_needs_nothing(spiking):
    _, page, folder = spiking
    assert text_of(page.root.find(".//h1")) == HOSTILE
    assert all(HOSTILE in page.text(name) for name in ("network", "layers", "agreement", "certificates", "operations"))
    for element in page.root.iter():
        assert element.tag not in ("script", "link", "img", "image", "iframe", "object")
        assert not [name for name in element.attrib if re.search("^on|href|src", name)]
    source = (folder / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"https?:|@import|url\((?!#)", source) and str(folder) not in source


def test_the_first_divergence_is_ringed_in_both_rasters(spiking):
    result, page, _ = spiking
    place = {"sample": 1, "step": 2, "layer": HOSTILE, "neuron": 1, "expected": 1, "got": 0}
    assert place.items() <= result["divergence"].items()
    figure = page.all("agreement", "figure")[1]
    in_float, in_integers = figure.findall(".//svg")
    assert [svg.find("g/path").get("d") for svg in (in_float, in_integers)] == ["M0 0H1M0 1H1M2 1H3", "M0 0H1M0 1H1"]
    assert [len(svg.findall("path[@class='cross']")) for svg in (in_float, in_integers)] == [0, 1]
    for svg in (in_float, in_integers):
        ring, frame = svg.find("circle[@class='ring']"), svg.find("rect")
        assert float(ring.get("cx")) / float(frame.get("width")) == 2.5 / 4
        assert float(ring.get("cy")) / float(frame.get("height")) == 1.5 / 2
    assert len(page.all("agreement", "circle[@class='ring']")) == 2
    assert "sample 1: step 2" in page.text("certificates")
    assert [len(page.all("certificates", f"rect[@class='{kind}']")) for kind in ("hollow", "solid")] == [1, 1]
    assert len(page.all("network", "path[@class='arrow late']")) == 1


def test_a_divergence_in_an_encoder_is_not_blamed_on_the_neurons_after_it():
    encoder = [{"type": "delta", "threshold": 0.5, "against": "previous"}]
    path = net({**RELAY, "name": "a", "weights": [1]}, encoder=encoder, input={"kind": "analog", "range": [-1, 1]})
    seen, _ = surveyed(path, [[[0], [0], [0.5 - 1e-11]]])  # its code is that of 0.5
    assert (seen.divergence.layer, seen.divergence.step, seen.divergence.got) == ("input", 2, 1)


def test_costs_and_hashes_are_those_of_the_build(spiking):
    result, page, folder = spiking
    built = ntc.compile(folder / "net.yaml")
    *layers, whole = page.rows("layers", "table[@id='costs']")
    for row, costs in zip([*layers, whole], [*built["layers"], built.facts], strict=True):
        assert row[2:4] == [f"{costs['flash_bytes']:,}", f"{costs['ram_bytes']:,}"]
    assert whole[4] == f"{result['hil']['cycles']['mean']:,.0f}" and "Estimated cycles" in page.text("layers")
    files = [folder / "net.yaml", folder / "data.npz", Path(built["elf"]), *Path("build/src").iterdir()]
    digests = {hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert {text_of(code) for code in page.all("hashes", "code")} == {built["hash"], *digests}


def test_a_wrong_build_fails_on_the_page_and_in_the_exit_status():
    np.savez("data.npz", inputs=np.ones((2, 3, 1)))
    cli("compile", net({**RELAY, "name": "a", "weights": [[1]]}, data="data.npz"), "--target", "host")
    source = Path("build/src/net.c")
    source.write_text(source.read_text().replace("(net_output_t)1", "0"))
    facts = cli_json("report", "build", "--port", "sim://cortex-m4?count=instructions", "--samples", 1, status=1)
    page = Page(facts["file"])
    assert page.text("verdict").startswith("FAILED: integer == host C, integer == board")
    assert "has been edited" in page.text("verdict") and "only the first of 2 samples" in page.text("verdict")
    assert "Instructions a step" in page.text("layers") and "estimated" not in text_of(page.root).lower()


def test_a_learner_without_data_spikes_or_labels():
    result = ntc.report(net(bank(states=3, realization="physical", bits=8)))
    page = Page("report.html")
    assert result.ok and result["divergence"] is None and result["neurobench"]["dense"] is None
    assert "3 could not be checked" in page.text("verdict") and "made-up inputs" in page.text("learning")
    assert "No layer spikes" in page.text("agreement") and "no proof for 'bank'" in page.text("certificates")
    assert [len(page.all("learning", f"polyline[@class='line {side}']")) for side in ("float", "integer")] == [5, 5]
    assert not re.search("spike agreement|same class|give --data|clock:", text_of(page.root))
    assert not re.search(r"\b(nan|inf|None)\b", Path("report.html").read_text(encoding="utf-8"))


def test_refusals_come_before_any_work():
    Path("report.html").write_text("mine")
    assert "did not write this file" in refusal("report", "missing.yaml")
    assert "give at least 1" in refusal("report", EXAMPLE, "--samples", 0, "-o", "other.html")
    assert Path("report.html").read_text() == "mine"


def test_operations_worked_by_hand():
    """Step 0: inputs (1, -1, 0) meet 2 + 1 weights as ACs; both neurons spike. Step 1: (0, 0.5, 1) meet 1 + 1 as MACs,
    the two spikes meet 1 recurrent weight as an AC, and the second neuron spikes. Step 2: its spike meets none."""
    layer = {**RELAY, "name": "a", "weights": [[2, 1, 0], [1, 0, 1]], "recurrent": [[0, 0], [0.5, 0]], "bias": 0.125}
    path = net(layer | {"threshold": 0.75}, input={"kind": "analog", "range": [-1, 1]})
    sample = [[1, -1, 0], [0, 0.5, 1], [0, 0, 0]]
    assert metrics(path, [sample, np.zeros((3, 3))]) == {
        "connection_sparsity": 5 / 10,
        "activation_sparsity": 9 / 12,
        "dense": 3 * 10,
        "effective_acs": 4 / 2,
        "effective_macs": 2 / 2,
    }


@pytest.mark.parametrize("own_filters", [False, True])
def test_a_convolution_counts_what_its_ones_would_sum_to(own_filters):
    random = np.random.default_rng(0)
    filters = random.integers(-1, 2, (6, 2, 3, 2))
    window = {"shape": [4, 5, 6], "stride": 2, "padding": 1, "groups": 2}
    model = load(net({**RELAY, "name": "a", "weights": filters.tolist(), "convolution": window}))
    (synapses,) = model.graph["a"].synapses
    layer = model.graph["a"]
    if own_filters:
        layer = dataclasses.replace(layer, synapses=(synapses.unshared(),))
    (connection,) = layer.lower({"input": model.program.input.format}).connections({})

    def products(weights, values):
        return synapses.window.convolve(weights.reshape(6, -1) * 1.0, values[None] * 1.0, shared=True).sum()

    spikes = random.random(120) < 0.3
    assert connection.fan_out @ spikes == products(filters != 0, spikes)
    assert connection.dense == products(np.ones_like(filters), np.ones(120)) < 6 * 12 * 12
    assert connection.zeros / connection.weights == np.mean(filters == 0)


def test_a_readout_is_counted_with_the_weights_of_each_moment_and_its_curve_rises():
    path = net(
        {"name": "head", "type": "readout", "classes": 2, "rate": 0.25, "synapses": "plain", "norm": 1},
        input={"size": 2, "kind": "binary"},
    )
    labels = np.arange(40) % 2
    seen, _ = surveyed(path, np.eye(2)[labels][:, None], labels)
    # Each of the two inputs meets zeros until it has been taught once, and then one weight.
    assert seen.operations["head"].effective_acs == 38 and seen.operations["head"].zero_weights == 2
    accuracy, _, weights = seen.learning.charts()
    for points in accuracy.lines.values():  # only the second sample is missed, and leaves the window of 5 after a while
        heights = [accuracy.height - float(point.split(",")[1]) for point in points.split()]
        assert heights[1] == 0 < heights[5] < heights[6] == heights[-1] == accuracy.height
    assert weights.title.startswith("head, u1") and list(weights.lines) == ["float", "integer"]


def test_the_spikes_inside_a_reservoir_are_drawn_and_counted():
    path = net({"name": "brain", "type": "falandays", "preset": "tracking", "scale": 0.3, "adapt": [], "seed": 1})
    layer = load(path).graph["brain"]
    wiring, inputs = layer.wiring, np.ones((1, 6, len(layer.wiring.sensors)))
    engine = IntEngine(load(path).program)
    spikes = np.concatenate([engine.state()["brain"]["spikes"] for _ in engine.steps(inputs)])
    seen, drawn = surveyed(path, inputs)
    counts = seen.operations["brain"]
    assert 0 < spikes.sum() == counts.activations - counts.zero_activations
    assert counts.effective_acs == 6 * wiring.sensors.size + spikes[:-1, wiring.sources].sum()
    assert counts.weights - counts.zero_weights == wiring.sensors.size + wiring.edges
    assert [raster.title for raster in drawn.layers] == ["input", "brain, spikes"]
    assert [trace.title for trace in drawn.traces] == ["brain, value 0", "brain, value 1"]


def test_an_estimator_is_drawn_as_curves_without_its_counters_and_mantissas():
    seen, drawn = surveyed(EXAMPLE.parents[1] / "forecast/net.yaml", np.sin(np.arange(100.0))[None, :, None])
    assert seen.learning.moving == [("next", "coefficients")]
    assert [raster.title for raster in drawn.layers] == ["changes"]
    marked = {trace.title: trace.mark is not None for trace in drawn.traces}
    assert {"input, value 0", "next, value 0"} <= set(marked)
    assert [title for title in marked if marked[title]] == ["next, value 0"]


def test_work_and_rasters_stay_bounded():
    path = net({**RELAY, "name": "a", "weights": [1] * 500})
    model = load(path)
    for shape in ((10**5, 20), (3, 10**7)):
        chosen = scope.Scope.of(model, Data(Path(), np.broadcast_to(0.0, (*shape, 500))), None)
        steps = [np.prod(part.inputs.shape[:2]) for part in (chosen.on_board, chosen.on_host)]
        assert chosen.partial and 0 < steps[0] < steps[1] < 50_000 and "only the first" in chosen.describe(chosen.shown)
    _, drawn = surveyed(path, np.random.default_rng(0).random((1, 300, 500)) < 0.5)
    assert sum(len(path) for r in drawn.layers for shades in r.shades.values() for _, path in shades) < 50_000


def test_conventions_say_where_they_came_from():
    Path("net.yaml").write_text(f"model: {EXAMPLE.parent / 'vowels.nir'}\nframework: snntorch\nreset: subtract_next")
    found = {(rule.key, rule.value, rule.origin): rule.layers for rule in rules(load(Path("net.yaml")).conventions)}
    assert found["reset", "subtract_next", STATED] == ["1.lif", "3"]
    assert found["emit", "spikes", SETTLED] == ["3"] and found["emit", "spikes", FIXED] == ["1.lif"]


@pytest.mark.parametrize(("recording", "failed"), [(True, "float ~~ integer"), (False, "framework == float")])
def test_a_failure_of_certify_fails_one_link(recording, failed):
    checked = {"links": [{"name": "framework == float", "ok": recording, "detail": ""}]}
    checked["links"].append({"name": "float ~~ integer", "ok": True, "detail": ""})
    verdicts = chain(checked, {"samples": [], "identical_on_all_inputs": False}, True, {"links": []})
    assert headline(verdicts, partial=False) == f"FAILED: {failed}"


def test_charts_take_any_numbers():
    for values in ([0, 0], [-3, -3], [1e30, 1e30 + 1e15], [np.nan, np.inf], [1e-20, np.nan]):
        chart = line_chart("", "", np.arange(2), {"float": np.array(values, float)})
        assert len({label for _, label in chart.y_ticks}) == len(chart.y_ticks) > 1 and "n" not in chart.lines["float"]
    assert [bar.passes for bar in margin_histogram(np.array([0, 1, 1.001, 1e9])).bars] == [False, False, True, True]

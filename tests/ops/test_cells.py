"""`type: cell`: published neurons against loops of their own, and what ntc derives from an equation."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from soundness.families import random_equations
from soundness.judge import draw

import ntc
from exactness import on_core
from helpers import write
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.step import Table
from ntc.ops.cells.tables import looked_up, tabulated
from ntc.passes.lower import lower
from ntc.verify.exact import compare_exactly
from published_cells import CELLS

SOURCES, SIZE = 6, 9


def network(step, emit="z", inputs=None, **keys):
    """One layer, with data if there are `inputs`."""
    rng = np.random.default_rng(0)
    layer = {"name": "a", "type": "cell", "weights": rng.normal(0.2, 0.5, (SIZE, SOURCES)).tolist()}
    net = {"input": {"kind": "binary"}, "layers": [{**layer, "step": step, "emit": emit, **keys}]}
    if inputs is not None:
        np.savez("data.npz", inputs=inputs)
        net = {"data": "data.npz", "layers": net["layers"]}
    return write("net.yaml", json.dumps(net))


def loaded(*arguments, **keys):
    return load(Path(network(*arguments, **keys)))


def spikes(samples, steps, seed=1):
    return (np.random.default_rng(seed).random((samples, steps, SOURCES)) < 0.3) * 1.0


def published(name, inputs, **keys):
    """Writes the cell's network, and gives the spikes of its own loop."""
    cell, rng = CELLS[name], np.random.default_rng(2)
    parameters = {key: rng.uniform(*ends, SIZE) for key, ends in cell.parameters.items()}
    weights = {key: rng.normal(0.3, 0.6, (SIZE, SOURCES)) * cell.drive for key in ("x", *cell.sums)}
    keys |= {"parameters": {key: values.tolist() for key, values in parameters.items()}, "start": cell.start}
    keys |= {"weights": weights["x"].tolist(), "sums": {key: {"weights": weights[key].tolist()} for key in cell.sums}}
    network(cell.step, inputs=inputs, **keys)
    runs = [cell.loop(*(sample @ matrix.T for matrix in weights.values()), **parameters) for sample in inputs]
    return np.array([list(run) for run in runs], float)


@pytest.mark.parametrize("name", CELLS)
def test_a_published_neuron_follows_its_own_loop(name):
    expected = published(name, spikes(4, 60), precision={"weights": 32})
    assert 0.02 < expected.mean() < 0.6
    np.testing.assert_array_equal(ntc.run("net.yaml", engine="float")["outputs"], expected)
    result = ntc.run("net.yaml", engine="int")
    assert result.ok and (result["outputs"] == expected).mean() > 0.995


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4", "cortex-m55"])
def test_the_published_neurons_are_bit_exact(core):
    layers, inputs = [], spikes(1, 40)
    for name in CELLS:
        published(name, inputs)
        (layer,) = json.loads(Path("net.yaml").read_text())["layers"]
        sums = {key: group | {"from": "input"} for key, group in layer["sums"].items()}
        layers.append(layer | {"name": name, "from": "input", "sums": sums})
    program = load(Path(write("net.yaml", json.dumps({"data": "data.npz", "layers": layers})))).program
    with on_core(program, core) as board:
        assert compare_exactly(board, inputs).difference is None


@pytest.mark.parametrize("name", [name for name, cell in CELLS.items() if cell.affine])
def test_an_affine_neuron_is_proved_in_range_and_certified(name):
    published(name, spikes(24, 100))
    result = ntc.certify("net.yaml")
    assert result.ok and result["overflow_free"]
    assert result["spikes_certified_share"] >= 0.75 * result["observed"]["identical_spikes_share"] > 0.5


@pytest.mark.parametrize(("name", "cause"), [("izhikevich", "line 1 .* multiplies"), ("gated", "line 1 .* sigmoid")])
def test_another_neuron_is_declined_with_the_cause(name, cause):
    published(name, spikes(2, 20))
    result = ntc.certify("net.yaml")
    assert result["spikes_certified_share"] == 0 and re.search(cause, str(result))


def test_the_class_of_a_membrane_behind_an_oscillator_is_certified():
    published("adlif", spikes(8, 150))
    net = json.loads(Path("net.yaml").read_text())
    weights = np.random.default_rng(0).normal(0, 1, (3, SIZE)).tolist()
    net["layers"].append({"name": "out", "type": "li", "weights": weights, "decay": 0.9})
    result = ntc.certify(write("net.yaml", json.dumps(net)))
    assert result["class_certified_share"] >= result["spikes_certified_share"] > 0.5


def test_a_cell_at_rest_is_certified_at_a_threshold_of_zero():
    inputs = spikes(6, 20)
    inputs[:, :5] = 0
    assert (
        ntc.certify(network("i = 0.6 * i + x; v = 0.8 * v + i; z = v > 0", inputs=inputs))["spikes_certified_share"]
        > 0.5
    )


OSCILLATORS = [
    "turned = 0.9 * u - 0.4 * v + x; v = 0.4 * u + 0.9 * v; u = turned; z = v > 1",
    "w = 0.98 * w + 0.8 * u + z; u = 0.9 * (u - z) + 0.1 * (x - w); z = u > 1",
    "u = 0.9 * u + 0.1 * (x - w); z = u > 0.1; u = u * (1 - z); w = 0.98 * w + 0.6 * u + 0.1 * z",
]


@pytest.mark.parametrize("step", OSCILLATORS)
def test_an_oscillator_driven_at_resonance_stays_within_its_proved_range(step):
    program = loaded(step).program
    layer = program["a"]
    assert not layer.checks
    periods = np.arange(4, 40, 0.5)[:, None, None]
    drive = np.sin(2 * np.pi * np.arange(400)[:, None] / periods) * layer.synapses[0].weights[0] > 0
    engine, reached = IntEngine(program), dict.fromkeys(layer.variables, 0)
    for _ in engine.steps(drive * 1.0):
        for name in reached:
            codes, bound = engine.state()["a"][name], layer.bounds.values[name]
            assert ((bound.low <= codes) & (codes <= bound.high)).all()
            reached[name] = max(reached[name], (abs(codes) / bound.magnitude).max())
        assert not engine.flags().any()
    assert min(reached.values()) > 0.01  # so the bound wastes under 7 bits


def test_an_unstable_cell_is_measured_and_then_saturates_with_a_flag():
    model = loaded("v = 1.05 * v + x", "v", inputs=spikes(2, 10))
    assert list(model.program["a"].checks) == ["v"] and list(model.graph.measured["a"]["span"]) == ["v"]
    assert ntc.run("net.yaml").ok
    np.savez("long.npz", inputs=spikes(1, 200))
    assert "saturated" in ntc.run("net.yaml", data="long.npz")["alerts"][0]


@pytest.mark.parametrize(
    ("reset", "steps"),
    [
        (
            "zero",
            [
                "v = decay * v + x; z = v > threshold; v = where(z, low, v)",
                "u = x + v * decay; z = u - threshold > 0; v = (1 - z) * u + z * low",
                "v *= decay; v += x; z = threshold < v; v += z * (low - v)",
                "v = v - (1 - decay) * v + x; z = not v <= threshold; v = v - v * z + low * z",
            ],
        ),
        ("subtract", ["v = decay * v + x; z = v > threshold; v -= threshold * z"]),
        ("subtract_next", ["v = decay * v + x - z * threshold; z = v > threshold"]),
        ("zero_deferred", ["v = decay * where(z, low, v) + x; z = v > threshold"]),
    ],
)
def test_a_lif_neuron_is_the_same_however_it_is_written(reset, steps):
    net = json.loads(Path(network("")).read_text())
    keys = {"type": "lif", "decay": 0.9, "threshold": 1.5, "v_reset": 0.25, "reset": reset}
    net["layers"] = [{"name": "a", "weights": net["layers"][0]["weights"], **keys}]
    lif, inputs = load(Path(write("lif.yaml", json.dumps(net)))).program, spikes(2, 30)
    for step in steps:
        program = loaded(step, parameters={"decay": 0.9, "threshold": 1.5, "low": 0.25}).program
        assert [type(op) for op in program["a"].code.operations] == [type(op) for op in lif["a"].code.operations], step
        ours, theirs = IntEngine(program), IntEngine(lif)
        for _ in zip(ours.steps(inputs), theirs.steps(inputs), strict=True):
            np.testing.assert_equal(ours.state(), theirs.state())


def test_a_cell_without_state_stores_none():
    model = loaded("y = max(x, 0)", "y")
    assert model.program["a"].variables == {} and list(model.graph["a"].initial(1)) == ["out"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("y = round(x)", [-2, -2, 0, 0, 0, 2, 2]),
        ("y = floor(x)", [-3, -2, -1, 0, 0, 1, 2]),
        ("y = round(0 * x) + floor(x - x) + (x > 0)", [0, 0, 0, 0, 1, 1, 1]),
        ("y = max(floor(x / 0.5), 0)", [0, 0, 0, 0, 1, 3, 5]),
        ("y = abs(x) - min(x, 0.5)", [5, 3, 1, 0, 0, 1, 2]),
        ("y = (x > 0) - (x < 0)", [-1, -1, -1, 0, 1, 1, 1]),
        ("y = x == 0.5 or not -2 < x <= 1.5", [1, 0, 0, 0, 1, 0, 1]),
        ("y = x != 0 and x >= -0.5", [0, 0, 1, 0, 1, 1, 1]),
        ("y = x**2 / 4", [1.5625, 0.5625, 0.0625, 0, 0.0625, 0.5625, 1.5625]),
        ("y = 2 / (abs(x) + 0.5)", [2 / 3, 1, 2, 4, 2, 1, 2 / 3]),
        ("y = before; before = x", [0, -2.5, -1.5, -0.5, 0, 0.5, 1.5]),
        ("n += 1; y = (2 + (x > 0)) * n", [2, 4, 6, 8, 15, 18, 21]),
    ],
)
def test_each_operation_worked_by_hand(step, expected):
    network(step, "y", np.reshape([-5, -3, -1, 0, 1, 3, 5], (1, -1, 1)), weights=[[0.5]])
    for engine in ("float", "int"):
        assert ntc.run("net.yaml", engine=engine)["outputs"].ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("function", "exact", "absolute", "relative"),
    [("sigmoid", lambda x: 1 / (1 + np.exp(-x)), 5e-5, 0), ("tanh", np.tanh, 1e-4, 0), ("exp", np.exp, 2e-7, 1.3e-4)],
)
def test_a_table_keeps_its_stated_error(function, exact, absolute, relative):
    table = tabulated(Table("y", "real", "x", function), -20, -30 + (function != "exp"))
    codes = np.arange(-30 << 20, (30 << 20) * (function != "exp"), 997)
    values = looked_up(table, codes) * 2.0 ** (-30 + (function != "exp"))
    np.testing.assert_allclose(values, exact(codes * 2.0**-20), relative, absolute)


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("v = decay * v + y", 17, "unknown name 'y'"),
        ("v = dekay * v + x", 5, "did you mean 'decay'"),
        ("v = sin(x)", 5, "unknown function 'sin'"),
        ("v = (x + 1", 5, "never closed"),
        ("τ = x; v = τ ^ 2", 12, r"x\*\*2"),
        ("v = x ** 3", 5, "only power"),
        ("v = max(x)", 5, "max takes 2 values"),
        ("v = where(x, 1, v)", 5, "a condition must be 0 or 1"),
        ("v = x / (decay - 0.9)", 5, "comes to inf"),
        ("decay = x; v = x", 1, "'decay' is a parameter"),
        ("import os", 1, "name = expression"),
        ("v = __import__('os').system('touch ran')", 5, "not allowed"),
        ("v = x if x > 0 else 0", 5, "write where"),
        ("v = " + "-" * 100 + "x", 38, "nested past the limit"),
    ],
)
def test_a_mistake_gets_its_line_and_column_in_the_file(line, column, message):
    head = "layers:\n  - name: a\n    type: cell\n    weights: [[1]]\n    parameters: {decay: 0.9}\n    emit: z\n"
    write("net.yaml", f"{head}    step: |\n      # first\n      {line}\n      z = v > 1\n")
    with pytest.raises(ntc.NtcError, match=rf"net.yaml:9:{column + 6}: .*{message}"):
        ntc.compile("net.yaml", target="host")


@pytest.mark.parametrize(
    ("step", "keys", "message"),
    [
        ("v = v + x", {}, "does not set 'z'"),
        ("z = x > 1", {"start": {"q": 1}}, "does not set 'q'"),
        ("v = 0.5 * v + x; z = v > 1", {"span": {"w": 1}}, "'w' is no stored"),
        ("v = 0.5 * v + 1; z = v > 1", {}, "'x' has no effect"),
        ("z = min(exp(min(9 * x, 14)), 0.01)", {}, "under 8,192 of its state steps"),
        ("z = 1 / x > 1", {}, "line 1 of its step: the divisor may be 0"),
        ("v = v * v + x; z = v > 1", {}, "line 1 of its step: no range can be proved.*`span`"),
        ("v = 0.9 * v + x + exp(9 * v); z = v > 1", {"span": 100}, r"exp\(min"),
        ("v = 0.9 * v + x; z = exp(min(v, 20)) * 1e-6 > 1; v -= z", {"span": 100}, "values near 1 are lost"),
        ("z = x > 1 and r <= 0; r = where(z, 0.005, max(r - 0.001, 0))", {}, "ticks of 0.001 end exactly"),
        ("t = t * (1 - z) + 0.001; z = x > 1 and t > 0.005", {}, "ticks of 0.001 end exactly"),
        ("n = n * (1 - z) + 1; z = x > 1 and n * 0.1 > 0.3", {}, "ticks of 0.1 end exactly"),
        ("z = x > p", {"parameters": {"p": [1, 2]}}, "p has 2 values"),
        ("z = x > f", {"sums": {"f": {"weights": [[1] * SOURCES]}}}, rf"not \[{SIZE}, sources\]"),
        ("z = x > 1" + "\n" * 10_000, {}, "10,000 characters"),
        ("v = x\n" + "v += x\n" * 251 + "z = v > 1", {}, "250 operations"),
    ],
)
def test_what_cannot_be_compiled_is_refused(step, keys, message):
    with pytest.raises(ntc.NtcError, match=message):
        ntc.compile(network(step, **keys), target="host")


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("y = x > 0 and r <= 0; r = where(y, round(0.005 / 0.001), max(r - 1, 0))", 0),
        ("y = x > 0 and r <= 0; r = where(y, 0.0045, max(r - 0.001, 0))", 0),
        ("y = x > 0 and r <= 0; r = where(y, 1.5, max(r - 0.25, 0))", 0),
        ("n += 1; y = 1e-9 * x + exp(-n / 170)", 3e-4),
        ("y = 0.5 * y + (0.7 + 0.2 + 0.1) * i; i = 0.5 * i + x", 1e-3),
        ("y = y * exp(-1 / where(slow, 9, 5)) + x", 1e-3),
        ("y = min(exp(min(9 * x, 14)), 0.01)", 2e-3),
        pytest.param("y = x\n" + "y = y == 1\n" * 249, 0, id="longest"),
    ],
)
def test_the_integers_follow_the_equation(step, error):
    model, inputs = loaded(step, "y", parameters={"slow": [0, 1, 0] * 3}), spikes(2, 80)
    program = lower(model.graph)
    floats, integers, layer = FloatEngine(model.graph), IntEngine(program), program["a"]
    for _ in zip(floats.steps(inputs), integers.steps(inputs), strict=True):
        ours = integers.state()["a"]["out"] * 2.0 ** layer.exponents[layer.code.output]
        np.testing.assert_allclose(ours, floats.state()["a"]["out"], rtol=0, atol=error)


@pytest.mark.parametrize(
    ("threshold", "turns"), [("floor(0.3 / 0.1)", True), ("1 + (p > 0.1)", True), ("round(0.3 / 0.1) + (p > 0)", False)]
)
def test_a_decision_on_constants_that_float32_turns_is_not_certified(threshold, turns):
    step, parameters = f"v = 0.9 * v + x; z = v > {threshold}; v -= z", {"p": float(np.float32(0.1))}
    result = ntc.certify(network(step, inputs=spikes(4, 20), parameters=parameters))
    assert (result["spikes_certified_share"] == 0) == ("so near a tie" in str(result)) == turns


@pytest.mark.parametrize("seed", range(12))
def test_a_random_equation_stays_in_its_ranges_and_near_its_float_step(seed):
    case, program = draw(lambda random: random_equations(random, seed % 2), np.random.default_rng(seed), measured=True)
    layer, floats, integers = program.layers[1], FloatEngine(case.graph), IntEngine(program)
    errors = []
    for _ in zip(floats.steps(case.inputs[:, :12]), integers.steps(case.inputs[:, :12]), strict=True):
        for name in layer.variables:
            codes, bound = integers.state()[layer.name][name], layer.bounds.values[name]
            assert ((bound.low <= codes) & (codes <= bound.high)).all()
            errors.append(abs(codes * 2.0 ** layer.exponents[name] - floats.state()[layer.name][name]))
    assert not errors or np.quantile(errors, 0.8) < (0.05 if case.cells[0].weight_bits == 8 else 2e-3)

import json
from pathlib import Path

import numpy as np
import pytest

import ntc
from helpers import write
from ntc.frontend.load import load

RULES = [
    {"reset": "subtract_next"},
    {"reset": "subtract_next", "subtracts": "adapted"},
    {"reset": "subtract"},
    {"reset": "subtract", "subtracts": "adapted"},
    {"reset": "zero", "fire": ">="},
]
ONE = {"weights": [[1]], "decay": 0.5, "adaptation": 1, "adaptation_decay": 0.5, "reset": "subtract"}


def alif(name="cell", **keys):
    return {"name": name, "type": "alif", **ONE, **keys}


def net(inputs, *layers, **recordings):
    np.savez("data.npz", inputs=inputs, **recordings)
    write("net.yaml", "data: data.npz\nlayers:\n" + "".join(f"  - {json.dumps(layer)}\n" for layer in layers))


def outputs(engine):
    return ntc.run("net.yaml", engine=engine)["outputs"]


def series(values):
    return np.reshape(values, (1, -1, 1))


def random_layer(rng, name, rule):
    arrays = {
        "weights": rng.normal(0.4, 0.6, (6, 6)),
        "recurrent": rng.normal(0, 0.3, (6, 6)),
        "bias": rng.normal(0, 0.05, 6),
        "decay": rng.uniform(0.5, 0.95, 6),
        "threshold": rng.uniform(0.5, 1.5, 6),
        "adaptation": rng.uniform(0.1, 0.6, 6) * (np.arange(6) > 0),
        "adaptation_decay": rng.uniform(0.8, 0.999, 6),
    }
    rule = {**rule, "precision": {"weights": 32}}  # so that their rounding decides no spike
    return alif(name, **{key: values.tolist() for key, values in arrays.items()}, **rule)


def by_the_papers(layer, sample):
    """Spikes and membranes, a neuron at a time. As in Bellec et al. 2020, a gain scales a trace of spikes."""
    n = len(layer["weights"])
    v, trace, z, height = ([0.0] * n for _ in range(4))
    spikes, membranes = [], []
    for x in sample:
        before = list(z)
        for j in range(n):
            v[j] = layer["decay"][j] * v[j] + layer["bias"][j]
            v[j] += np.dot(layer["weights"][j], x) + np.dot(layer["recurrent"][j], before)
            if layer["reset"] == "subtract_next":
                v[j] -= before[j] * height[j]
            trace[j] = layer["adaptation_decay"][j] * trace[j] + before[j]
            threshold = layer["threshold"][j] + layer["adaptation"][j] * trace[j]
            height[j] = threshold if "subtracts" in layer else layer["threshold"][j]
            z[j] = float(v[j] > threshold)
            if z[j] and layer["reset"] != "subtract_next":
                v[j] = v[j] - height[j] if layer["reset"] == "subtract" else 0.0
        spikes.append(list(z))
        membranes.append(list(v))
    return spikes, membranes


@pytest.mark.parametrize("engine", ["float", "int"])
@pytest.mark.parametrize(("fire", "spikes"), [(">", [1, 0, 1, 0]), (">=", [1, 1, 0, 1])])
def test_worked_by_hand(engine, fire, spikes):
    # >:  u is 2, 2, 2.5, 2 against 1, 2, 1.5, 2.25.   >=: u is 2, 2, 2, 2.25 against 1, 2, 2.5, 1.75.
    net(series([8, 6, 6, 5]), alif(weights=[[0.25]], fire=fire))
    assert outputs(engine).ravel().tolist() == spikes


def test_every_rule_follows_an_independent_loop_between_other_layers():
    rng = np.random.default_rng(2)
    inputs = rng.integers(0, 2, (2, 60, 6))
    relay = {"name": "relay", "type": "lif", "weights": [2] * 6, "decay": 0, "reset": "zero"}
    cells = [random_layer(rng, f"cell{k}", rule) for k, rule in enumerate(RULES)]
    spikes, recordings = inputs, {}
    for cell in cells:
        spikes, membranes = np.swapaxes([by_the_papers(cell, sample) for sample in spikes], 0, 1)
        assert 0.05 < spikes.mean() < 0.6
        recordings |= {f"{cell['name']}.spikes": spikes, f"{cell['name']}.membrane": membranes}
    shared = alif(weights=[0.75] * 6, decay=1, adaptation_decay=1)
    last = {"name": "last", "type": "li", "weights": [[1] * 6], "decay": 0.8}
    net(inputs, relay, *cells, shared, last, **recordings)
    result = ntc.check("net.yaml", target="host")
    assert {link["name"]: link["ok"] for link in result["links"]}["framework == float"]
    assert result.ok and result["bit_exact"] and result["all_layers_identical_share"] == 1


def test_the_largest_values_saturate_on_a_board_within_the_cycle_bound():
    # A spike is decided before the membrane saturates. At the last step the raised threshold has saturated too.
    cell = alif(weights=[[64], [1]], decay=1, adaptation=1000, adaptation_decay=1, span=1023.99, reset="subtract_next")
    inputs = np.concatenate([series([100, 100, 100, -100, -100, 100]), series([0] * 6)])
    net(inputs, {**cell, "subtracts": "adapted"})
    assert outputs("int")[0, :, 0].tolist() == [1, 1, 1, 0, 0, 1]
    bound = ntc.compile("net.yaml", target="cortex-m0plus")["cycle_bound"]["max"]
    result = ntc.hil("build", port="sim://cortex-m0plus")
    assert result["bit_exact"] and result["alerts"] and not result.ok
    assert result["cycles"]["max"] <= bound


def test_a_slow_adaptation_decays_on_a_coarse_state():
    # In the steps that such a span asks for, the rise would lose a quarter of one at a time, and so stay for ever.
    cell = alif(weights=[[1.125]], decay=0, adaptation=0.25, adaptation_decay=0.999, span=1e6)
    net(series([1] * 750), cell)
    assert np.flatnonzero(outputs("float")).tolist() == [0, 694]  # 0.999^693 is the first power under a half
    assert np.flatnonzero(outputs("int")) == pytest.approx([0, 694], abs=8)


def test_a_tiny_adaptation_keeps_a_step_of_its_own():
    net(series([1, 1]), alif(weights=[[1.5]], adaptation=1e-12))
    layer = load(Path("net.yaml")).program["cell"]
    assert layer.bounds.values["a"].high[0] * 2.0 ** layer.exponents["a"] == pytest.approx(2e-12, rel=0.2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"threshold": 0}, "threshold.*above 0"),
        ({"adaptation": -0.1}, "adaptation.*0 or more"),
        ({"adaptation": [1, 2]}, "adaptation"),
        ({"adaptation_decay": 1.5}, "adaptation_decay"),
        ({"decay": -0.5}, "decay"),
        ({"reset": "zero", "subtracts": "adapted"}, "subtracts nothing"),
        ({"span": 2}, "above threshold \\+ adaptation"),
        ({"span": 1e8, "decay": 1, "weights": [[-1]], "bias": 0.5}, "'cell'.*too coarse for a threshold"),
        ({"decay": 1 - 1e-12}, "'cell'.*its decay .*rounds to zero"),
        ({"adaptation_decay": 1 - 1e-12}, "'cell'.*its adaptation_decay .*rounds to zero"),
    ],
)
def test_bad_values_are_refused(keys, message):
    net(series([1, 0]), alif(**keys))
    with pytest.raises(ntc.NtcError, match=message):
        outputs("int")

"""Consolidation chains: the float operator, its integer forms, what `auto` chooses, and the published figures."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from helpers import SIM, cli, cli_json, generated, outputs_of, refusal, tool, write
from learners import HIDDEN, assert_clean_under_sanitizers, bank, benchmark, in_c, model, net, readout
from ntc.build.host import load_sources
from ntc.checkpoints.format import Layout, decode, encode
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.files import write_all
from ntc.frontend.load import load
from ntc.ops.consolidation.chain import Chain
from ntc.ops.generator import MULTIPLIER, draws
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs

CHOSEN_AT_64 = (
    "chosen: {capacitances: [1, 2.25, 5.94, 16.4, 45.7, 128], "
    "conductances: [0.121, 0.0489, 0.0179, 0.00646, 0.00232, 0.000773], bits: [10, 10, 12, 12, 11, 9], fast: 2, "
    "update_rms: 1}"
)


def signs(*shape):
    return np.random.default_rng(0).choice([-1.0, 1.0], shape)


def test_the_default_chain_has_the_known_response_and_deviations():
    impulse = np.eye(1001)[None, :, :1]
    response = outputs_of(FloatEngine(model(bank(1)).graph), impulse).ravel()
    assert response[[0, 1, 10, 100, 1000]] == pytest.approx([1, 0.88598, 0.42022, 0.13343, 0.04250], abs=5e-6)
    chain = Chain.geometric(8)
    assert chain.lifetime == pytest.approx(303_385, abs=1)
    assert chain.deviations() == pytest.approx([4.863, 4.236, 3.823, 3.430, 3.017, 2.555, 1.999, 1.244], abs=1e-3)


@pytest.mark.parametrize(
    "keys", [{"states": 4}, {"states": 8}, {"states": 12}, {"capacitances": [3, 1, 7], "conductances": [2, 0.1, 0.3]}]
)
def test_physical_and_modal_agree_in_float(keys):
    updates = signs(1, 2048, 16)
    physical, modal = (
        outputs_of(FloatEngine(model(bank(16, realization=form, schedule="exact", **keys)).graph), updates)
        for form in ("physical", "modal")
    )
    assert abs(physical).max() > 2
    assert 0 < abs(physical - modal).max() < 1e-12


def test_the_generator_keeps_its_words_and_they_are_even():
    words = draws(7, np.arange(4096)[:, None], 64)
    assert ((words[:, :-1] + 1) * MULTIPLIER - words[:, 1:] & 0xFFFFFFFF == 0).all()
    assert words[:2, 0].tolist() == [3915175305, 1763897024]
    uniform = words / 2**32 - 0.5
    assert abs(uniform.mean(axis=0)).max() < 0.02
    for one, other in ((uniform[1:], uniform[:-1]), (uniform[:, 1:], uniform[:, :-1])):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.01
    assert not (words == draws(8, np.arange(4096)[:, None], 64)).any()


def test_rounding_has_no_bias_so_updates_far_under_one_code_still_add_up():
    layer = {"name": "bank", "type": "bounded", "synapses": 4000, "bound": 7, "bits": 4}
    weights = outputs_of(IntEngine(model(layer).program), np.full((1, 100, 4000), 0.01))[0, -1]
    assert set(weights) <= set(range(8))
    assert weights.mean() == pytest.approx(1, abs=0.05)


ANALOG = {"input": {"range": [-3, 40]}}
MEMBRANE = {"name": "a", "type": "li", "decay": 0.5, "weights": np.linspace(-1, 1, 5).tolist()}
AFTER = {"name": "z", "type": "li", "decay": 0.5, "weights": [[1, -1, 0.5, 0, 2]]}
SHAPES = {
    "packed across bytes": ([bank(bits=[5, 7, 13, 4, 11], states=5)], ANALOG),
    "packed across words": ([bank(bits=[13, 13, 13, 13, 12], states=5, schedule="multirate")], {}),
    "twelve states": ([bank(bits=4, states=12)], {"input": {"kind": "signed"}}),
    "modal, from bits": ([bank(realization="modal", bits=16, states=3)], {"input": {"kind": "binary"}}),
    "uneven and quick": ([bank(capacitances=[3, 1, 7], conductances=[2, 0.1, 0.3], bits=[16, 4, 16])], {}),
    "between layers": ([MEMBRANE, bank(bits=6, states=4), AFTER], ANALOG),
    "bounded": ([{"name": "bank", "type": "bounded", "synapses": 5, "bound": 2.5}], ANALOG),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_c_is_bit_exact_and_clean(shape):
    layers, keys = SHAPES[shape]
    loaded = model(*layers, **keys)
    inputs = stress_inputs(loaded.graph, 20) * (1 + 0.5 * (keys == ANALOG))
    assert compare_exactly(in_c(loaded.program), inputs[2:]).difference is None
    assert_clean_under_sanitizers(loaded.program, np.concatenate(inputs))


@pytest.mark.parametrize("keys", [{"realization": "modal"}, {"capacitances": [3, 1, 7], "conductances": 0.3}, {}])
def test_sixteen_bits_follow_the_float_chain_at_any_scale_of_update(keys):
    np.savez("data.npz", inputs=(updates := np.random.default_rng(0).normal(0, 1e-3, (1, 300, 20))))
    loaded = model(bank(20, **keys), data="data.npz")
    ideal, got = outputs_of(FloatEngine(loaded.graph), updates), outputs_of(IntEngine(loaded.program), updates)
    assert np.linalg.norm(got - ideal) < 0.004 * np.linalg.norm(ideal)


def test_a_check_reaches_the_slowest_variable():
    program = model(bank(200, bits=8, states=12)).program
    context, library = generated(program)
    assert b"clock % 1024 == 512" in library["src/net.c"]
    library["src/net.c"] = library["src/net.c"].replace(b"u11, p->u12_by_u11)", b"u11, p->u12_by_u11) * 99")
    difference = compare_exactly(HostEngine(load_sources(context, library)), signs(1, 4, 200)).difference
    assert difference.variable.startswith("u12")


def test_48_logical_bits_take_6_bytes():
    assert 6000 < cli_json("compile", net(bank(1000, bits=6)), "--target", "host")["ram_bytes"] <= 6000 + 28


def test_the_count_of_clipped_stores_stops_at_its_largest():
    program = model({"name": "bank", "type": "bounded", "synapses": 2, "bound": 7, "bits": 4}).program
    layout, reference = Layout.of(program), IntEngine(program)
    reference.reset()
    nearly_full = encode(layout, decode(layout, reference.save()) | {("bank", "clipped"): np.array([2**31 - 4])})
    for engine in (reference, in_c(program)):
        engine.reset()
        engine.load(nearly_full)
        for _ in range(12):
            engine.step(np.array([[1, -1]]))
        assert engine.state()["bank"]["clipped"].item() == 2**31 - 1


def test_clipping_is_counted_and_is_no_failure_but_an_input_out_of_range_is():
    layer = {"name": "bank", "type": "bounded", "synapses": 2, "bound": 7, "bits": 4}
    np.savez("data.npz", inputs=np.tile([1, -1], (3, 10, 1)))
    for engine in ("int", "c"):
        assert cli_json("run", net(layer), "--data", "data.npz", "--engine", engine)["clipped"] == 3 * 3 * 2
        assert np.load("out.npz")["outputs"][:, -1].tolist() == [[7, -7]] * 3
    assert cli_json("run", "net.yaml", "--data", "data.npz", "--learn")["clipped"] == (30 - 7) * 2
    narrow = net(layer, input={"range": [-0.9, 0.9]})
    assert "input" in cli_json("run", narrow, "--data", "data.npz", "--engine", "c", status=1)["alerts"][0]


def test_a_chain_that_clips_sets_the_flag():
    np.savez("data.npz", inputs=np.ones((1, 600, 2)))
    layer = {"name": "bank", "type": "consolidation", "synapses": 2}
    for engine in ("int", "c"):
        facts = cli_json("run", net(layer), "--data", "data.npz", "--engine", engine, status=1)
        assert facts["clipped"] and "raise `deviations`" in facts["alerts"][0]
    assert cli_json("run", net(layer | {"deviations": 100}), "--data", "data.npz")["clipped"] == 0


@pytest.mark.parametrize("form", ["physical, bits: 8", "modal", "auto, bits_per_synapse: 64"])
def test_the_documented_forms_need_no_input_key_and_no_data(form):
    layer = f"{{name: bank, type: consolidation, synapses: 64, states: 8, realization: {form}}}"
    noisy = "require: {relative_error: 0.3}\n" * ("bits: 8" in form)  # its random rounding is a fifth of the signal
    assert cli_json("compile", write("net.yaml", f"{noisy}name: memory\nlayers:\n  - {layer}"))["name"] == "memory"
    np.savez("data.npz", inputs=signs(2, 40, 64) * [[[1]], [[0.3]]])
    result = cli_json("hil", "--port", SIM, "--data", "data.npz")
    assert result["bit_exact"]
    assert result["max_output_error"] > 0


def test_the_panel_matches_the_study_and_the_prediction():
    panel = benchmark("consolidation.panel")
    seen = {}
    for (bits, realization), published in panel.PUBLISHED.items():
        seen[bits, realization] = outcome = panel.run_panel(512, 1, realization=realization, bits=bits)
        assert outcome.distortions[0] == pytest.approx(published, rel=0.1)
        assert outcome.distortions[0] == pytest.approx(outcome.facts["predicted_distortion"], rel=0.1)
        assert outcome.clipped_share < 0.001
    assert all(seen[bits, "modal"].distortions > seen[bits, "physical"].distortions for bits in (6, 8))


@pytest.mark.parametrize(("budget", "distortion", "error"), [(64, 0.05, 0.10), (32, 0.26, 0.16)])
def test_auto_meets_its_targets_and_reports_them_truly(budget, distortion, error):
    panel = benchmark("consolidation.panel")
    outcome = panel.run_panel(512, 1, realization="auto", bits_per_synapse=budget)
    assert outcome.facts["bytes_per_synapse"] == budget // 8
    assert outcome.distortions[0] <= distortion
    assert outcome.distortions[0] == pytest.approx(outcome.facts["predicted_distortion"], rel=0.1)
    assert outcome.facts["impulse_error"] <= error
    assert 0.9 < panel.impulse_error(budget, np.arange(1, 20_000)) / outcome.facts["impulse_error"] < 1.01


def test_auto_chooses_as_earlier_releases_did_and_its_pin_gives_the_same_model():
    """Users who pinned nothing lose their checkpoints if this choice moves."""
    layer = "{name: bank, type: consolidation, synapses: 3, realization: auto, bits_per_synapse: 64"
    free = cli_json("compile", write("net.yaml", f"layers: [{layer}}}]"), "--target", "host")
    assert free["layers"][1]["pin"] == CHOSEN_AT_64
    assert CHOSEN_AT_64 in Path("build/src/net.h").read_text()
    pinned = load(Path(write("net.yaml", f"layers: [{layer}, {CHOSEN_AT_64}}}]"))).program
    assert (f"{pinned.hash:016x}", pinned["bank"].pin) == (free["hash"], CHOSEN_AT_64)


def test_memory_fades_as_a_power_law_where_one_variable_forgets():
    memory = benchmark("consolidation.memory")
    chain = memory.memory(memory.bank(4096, bits=8), settling=1500, tracked=1000)
    single = memory.memory(memory.bounded(4096, 5), settling=200, tracked=1000)
    assert -0.6 < memory.slope(chain) < -0.4
    assert single[0] > chain[0]
    assert abs(single[-2:]).max() < 0.1 < 0.4 < chain[-1]


def test_an_update_takes_a_third_of_the_cycles_of_the_dense_matrix(monkeypatch):
    cycles = benchmark("consolidation.cycles")
    monkeypatch.setattr(cycles, "SYNAPSES", 128)
    monkeypatch.setattr(cycles, "STEPS", 16)
    ours, dense = cycles.on_board("cortex-m4", {"bits": 8}), cycles.dense("cortex-m4", unrolled=True)
    assert 3 * ours["cycles"]["max"] < dense["cycles"]["min"]


def test_cppcheck_finds_nothing():
    layers = [HIDDEN, bank(12, bits=6), readout(weights=np.eye(3, 12).tolist(), bias=0.1, bits=7)]
    write_all(Path(), generated(model(*layers, input={"kind": "binary"}).program)[1])
    checks = ["--enable=warning,style,performance,portability", "--error-exitcode=1", "-q"]
    subprocess.run([tool("cppcheck"), *checks, "src"], check=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"states": 1}, "states cannot be 1"),
        ({"states": 13}, "states cannot be 13"),
        ({"bits": 3}, "from 4 to 16"),
        ({"bits": 17}, "from 4 to 16"),
        ({"bits": 7.5}, "whole numbers"),
        ({"bits": [8, 8]}, "one for each state: 8"),
        ({"synapses": 70_000}, "synapses cannot be 70000"),
        ({"realization": "modl"}, "did you mean 'modal'"),
        ({"realization": "auto"}, "needs a budget"),
        ({"realization": "auto", "bits_per_synapse": 7}, "bits_per_synapse cannot be 7"),
        ({"realization": "auto", "bits_per_synapse": 32, "bits": 8}, "chooses the bits"),
        ({"realization": "physical", "bits_per_synapse": 32}, "applies only to `realization: auto`"),
        ({"realization": "modal", "schedule": "multirate"}, "none can wait"),
        ({"capacitances": [1, 0]}, "must be positive"),
        ({"capacitances": [1]}, "give 2 to 12"),
        ({"capacitances": [1] * 13}, "give 2 to 12"),
        ({"capacitances": [1, 2], "conductances": [1, 2, 3]}, "conductances has 3 values; give 2"),
        ({"conductances": 1000}, "settles at once"),
        ({"conductances": 1e-8}, "rounds to zero"),
        ({"conductances": 1e-4, "realization": "modal"}, "all but rounds to zero"),
        ({"conductances": 3, "schedule": "multirate"}, "too fast for a multirate schedule"),
        ({"update_rms": 1e-9}, "thousands of times the range"),
        ({"update_rms": 1e12}, "rounds to zero"),
        ({"from": "bank"}, "cannot read itself"),
        ({"from": "nothing"}, "no layer is named 'nothing'"),
        (
            {"bits_per_synapse": 16, "chosen": {"capacitances": [1, 2], "conductances": [1], "bits": 8, "fast": 0}},
            "copy its line again",
        ),
    ],
    ids=str,
)
def test_bad_entries_are_refused(keys, message):
    assert message in refusal("compile", net(bank(**keys)))


def test_a_bank_must_have_its_sources_size():
    assert "takes 5 values and 'hidden' gives 12; a bank takes one update" in refusal("compile", net(HIDDEN, bank()))


def test_an_example_is_copied_by_name():
    cli("example", "--name", "consolidation")
    assert load(Path("consolidation/net.yaml")).program["bank"].facts["bytes_per_synapse"] == 8
    assert "did you mean 'continual'" in refusal("example", "--name", "continul")

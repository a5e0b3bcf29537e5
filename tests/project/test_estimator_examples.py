"""The examples of estimators on data that they were not made for, and their benchmarks at a small size."""

import importlib

import numpy as np
import pytest

from helpers import ROOT, cli, shared

IDENTIFY, FORECAST = (ROOT / "examples" / name / "net.yaml" for name in ("identify", "forecast"))


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return lambda name: importlib.import_module(f"estimators.{name}")


def run(net, inputs, engine="c", status=0):
    np.savez("theirs.npz", inputs=inputs)
    text = cli("run", net, "--data", "theirs.npz", "--engine", engine, "-o", "out.npz", status=status).stdout
    return np.load("out.npz")["outputs"], text


def test_plants_are_identified_at_any_noise_level_and_size(benchmark):
    assert benchmark("identify").report(runs=4, error_max=0.06)


def test_the_heaters_are_identified_as_a_fit_of_their_whole_response_does(benchmark):
    assert benchmark("heaters").report(shared("records"))


def test_a_table_gives_u_and_i_by_name_in_either_order(benchmark):
    identify, random = benchmark("identify"), np.random.default_rng(0)
    inputs = identify.Plant(4, -1, offset=7).log(identify.steps_of(random, 350), random)
    np.savetxt("theirs.csv", inputs[:, ::-1], delimiter=",", header="I,u", comments="")
    cli("run", IDENTIFY, "--data", "theirs.csv", "--engine", "float", "-o", "out.npz")
    assert np.load("out.npz")["outputs"][0, -1] == pytest.approx([4, -1, 7, 1], rel=1e-4)


def test_an_input_out_of_range_fails_the_run():
    inputs = np.zeros((1, 5, 2))
    inputs[0, 3, 1] = 9000
    assert "step 3, layer 'input'" in run(IDENTIFY, inputs, "int", status=1)[1]


def test_a_forecast_is_of_the_next_value_at_any_level_and_has_not_seen_it():
    sizes, levels = np.array([[1e-2], [1], [300], [1], [1]]), np.array([[0], [0], [0], [-3900], [0]])
    x = np.sin(np.arange(400) / 2.1) * sizes + levels
    x[-1, 300:] = 0
    forecasts = run(FORECAST, x[..., None])[0][..., 0]
    assert (abs(forecasts[:, 350:-1] - x[:, 351:]) < 0.03 * sizes)[:-1].all()
    assert (forecasts[-1, :300] == forecasts[1, :300]).all()


def test_the_alarm_spikes_at_a_fault_of_either_sign_and_nowhere_else():
    x = np.load(FORECAST.with_name("data.npz"))["inputs"]
    spikes = run(FORECAST.with_name("alarm.yaml"), np.concatenate([x, -x]))[0]
    assert np.argwhere(spikes).tolist() == [[0, 350, 0], [1, 350, 1]]


def test_the_records_are_forecast_within_their_limits(benchmark):
    assert benchmark("forecast").report(shared("records"))


def test_the_ring_learner_gives_its_published_figures(benchmark):
    """On the shorter record; the benchmark has both."""
    records = benchmark("records").read_records(shared("records"))
    assert benchmark("ring").report({"NINO3.4": records["NINO3.4"]})


def test_silence_and_a_constant_cause_no_wind_up(benchmark):
    assert benchmark("endurance").report(samples=20_000)


def test_the_forecaster_is_bit_exact_on_the_m4_in_under_2_kb(benchmark):
    assert benchmark("cycles").report(("forecast/net.yaml",), ("m4",))

"""A seeded slice of benchmarks/certificate_sweep.py."""

import importlib
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from helpers import ROOT
from networks import random_graph
from ntc.certificates.network import Network
from ntc.ir.protocols import Snaps
from ntc.ops.cells.proof.integer import IntegerSide
from ntc.ops.cells.proof.reference import Reference
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.verify.probes import stress_inputs

sys.path.append(str(ROOT / "benchmarks"))
families, judging, narrow, sweeping = (
    importlib.import_module(f"soundness.{name}") for name in ("families", "judge", "narrow", "sweep")
)


def faults(counts):
    return {fault: counts[fault] for fault in judging.FAULTS if counts[fault]}


def test_no_certificate_is_false_and_the_ablations_are():
    totals = sweeping.sweep(50, 20, 0, in_c=2, depth_every=10, seed=1)
    counts, random = sum(totals.values(), Counter()), totals["random"]
    assert faults(counts) == {}
    assert (counts["networks"], counts["networks in C"]) == (70, 2)
    assert random["certified"] >= 0.97 * random["identical"] > 100
    assert counts["certified by the absolute envelope"] < counts["in depth, certified"] < counts["class certified"]
    assert counts["false without fan-in"] > 0
    assert counts["count bound violated"] > 0
    assert totals["saturation"]["saturated"] > 0


def test_no_certificate_of_a_random_equation_is_false():
    counts = sweeping.sweep(0, 0, 10, in_c=0, depth_every=4, seed=1)[sweeping.EQUATIONS]
    assert faults(counts) == {}
    assert counts["certified"] >= 0.5 * counts["identical"] > 10


def test_no_certificate_is_false_with_short_state_or_rounding_with_data():
    totals = sweeping.sweep(0, 0, 0, 12, in_c=0, depth_every=2, seed=1)
    assert faults(sum(totals.values(), Counter())) == {}
    assert min(totals[name]["certified"] for name in ("short state", "rounded with data")) > 0
    case, _ = judging.draw(narrow.rounded_with_data, np.random.default_rng(0))
    assert all(layer.rounds_with_data for layer in case.cells)


@pytest.mark.parametrize("seed", range(8))
def test_every_neuron_option_stays_within_its_bounds(seed):
    graph = random_graph(seed, tame=seed % 2)
    counts = judging.judge(families.Case(graph, stress_inputs(graph, 12)), lower(graph), in_c=False, in_depth=True)
    assert faults(counts) == {}


@pytest.mark.parametrize("side", ["integer", "reference"])
def test_the_sweep_notices_bounds_that_are_too_small(side, monkeypatch):
    if side == "integer":
        rounding = IntegerSide._rounding
        monkeypatch.setattr(IntegerSide, "_rounding", lambda *given: rounding(*given) / 4)
    else:
        noise = Reference.noise
        monkeypatch.setattr(Reference, "noise", lambda *given: noise(*given) / 50)
    case, program = judging.draw(families.random_case, np.random.default_rng(3))
    assert judging.judge(case, program, in_c=False, in_depth=False)["left the envelope"] > 0


@pytest.mark.parametrize("seed", range(6))
def test_snapped_if_networks_are_exact(seed):
    def without_leak(layer):
        ones, firing = np.ones(layer.size), layer.firing or Firing("subtract")
        return replace(layer, decay=ones, gain=ones, leak=0 * ones, synapse_decay=None, firing=firing, emit="spikes")

    case = families.random_case(np.random.default_rng(seed), steps=20, kinds=4).changed(without_leak)
    case = case.changed(lambda layer: replace(layer, span=256.0))
    unsnapped = lower(case.graph)
    assert not Network.of(case.graph, unsnapped).exact
    case = case.changed(lambda layer: layer.snapped(unsnapped[layer.name]) if isinstance(layer, Snaps) else layer)
    program = lower(case.graph)
    assert Network.of(case.graph, program).exact
    counts = judging.judge(case, program, in_c=False, in_depth=False)
    assert faults(counts) == {}
    assert counts["certified"] == counts["inputs"] - counts["saturated"]

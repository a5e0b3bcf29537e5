"""Holds one network's certificates against its runs. Every count is of input sequences, unless it says otherwise."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntc.build.host import load_shared
from ntc.certificates.classes import Branches, enclose
from ntc.certificates.network import Network
from ntc.certificates.samples import certify_batch
from ntc.certificates.spikes import certify_spikes
from ntc.codegen.context import Context
from ntc.data import Data, classes_of
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError
from ntc.ir.arrays import Array
from ntc.ir.program import Program
from ntc.ir.proof import Side
from ntc.passes.assumptions import with_assumptions
from ntc.passes.lower import lower
from ntc.targets import load_target
from soundness.families import Case, Random, random_case, random_equations
from soundness.truth import Run, float32_run, float64_run, integer_run
from soundness.variants import Absolute, Recorded, VariantProver, WithoutFanIn, with_envelope

FAULTS = (
    "false spike certificates",
    "false class certificates",
    "false output bounds",
    "false all-input claims",
    "left the envelope",
    "left the three-valued bounds",
    "saturated yet certified",
)
"""The counts that must be 0."""


def draw(family: Callable[[Random], Case], random: Random, measured: bool = False) -> tuple[Case, Program]:
    """The family's next network that ntc agrees to compile."""
    while True:
        try:
            case = family(random)
            # As `ntc certify` does; a trap keeps its own ranges, or the coarse defaults.
            if measured or family in (random_case, random_equations):
                case = replace(case, graph=with_assumptions(case.graph, Data(Path("inputs"), case.inputs)))
            return case, lower(case.graph)
        except NtcError:
            continue


@np.errstate(all="ignore")  # some networks diverge
def judge(case: Case, program: Program, *, in_c: bool, in_depth: bool) -> Counter[str]:
    """`in_depth` adds the class certificate, the baseline and the ablations."""
    engine = HostEngine(load_shared(Context.of(program, load_target("host")))) if in_c else IntEngine(program)
    integer, flagged = integer_run(engine, case)
    references = [float64_run(case), float32_run(case, euler=False), float32_run(case, euler=True)]
    spiking = [layer.name for layer in case.cells if layer.spiking]
    identical = ~flagged & ~_anywhere([run[n].out != integer[n].out for run in references for n in spiking], flagged)

    network = Network.of(case.graph, program)
    recorded = with_envelope(network, Recorded)
    verdicts = certify_spikes(recorded, case.inputs)
    envelopes = {name: p.latest for name, p in recorded.provers.items() if isinstance(p, VariantProver)}
    histories = {name: envelope for name, envelope in envelopes.items() if isinstance(envelope, Recorded)}
    certified = np.array([verdict.certified for verdict in verdicts])
    bounds = np.array([np.inf if verdict.output_error is None else verdict.output_error for verdict in verdicts])
    outputs = [run[case.graph.output].out for run in (integer, *references)]
    last_sound = [case.inputs.shape[1] if v.declined is None else v.declined.step for v in verdicts]
    counts = {
        "inputs": np.ones_like(flagged),
        "silent": ~_anywhere([references[0][name].out > 0 for name in spiking], flagged),
        "identical": identical,
        "certified": certified,
        "saturated": flagged,
        "false spike certificates": certified & ~identical,
        "false output bounds": _anywhere([abs(out - outputs[0]) > bounds[:, None] for out in outputs[1:]], flagged),
        "false all-input claims": network.exact & ~flagged & ~identical,
        "left the envelope": _left_envelope(histories, integer, references, np.array(last_sound)),
        "saturated yet certified": flagged & certified,
        "count bound violated": ~flagged & _breaks_count_bound(histories, integer, references[0], spiking, flagged),
    }
    if in_depth:
        classes = np.array([classes_of(out.sum(axis=0)) for out in outputs])
        claims = certify_batch(network, case.inputs)
        class_certified = np.array([claim.class_certified for claim in claims])
        claimed = np.array([-1 if claim.reference_class is None else claim.reference_class for claim in claims])
        counts |= {
            "in depth": np.ones_like(flagged),
            "in depth, identical": identical,
            "in depth, certified": certified,
            "same class": ~flagged & (classes == classes[0]).all(axis=0),
            "class certified": class_certified,
            "false class certificates": (class_certified & (flagged | (classes[0] != claimed)))
            | ((claimed >= 0) & (classes[1:] != claimed).any(axis=0)),
            "left the three-valued bounds": _left_bounds(network, "integer", case, [integer])
            | _left_bounds(network, "reference", case, references),
            "certified by the absolute envelope": _certified(with_envelope(network, Absolute), case),
            "false without fan-in": _certified(with_envelope(network, WithoutFanIn), case) & ~identical,
            "false without float32 drift": _certified(Network.of(case.graph, program, "float64"), case) & ~identical,
        }
    return Counter({"networks": 1, "networks in C": int(in_c), **{k: int(v.sum()) for k, v in counts.items()}})


def _anywhere(masks: list[Array], like: Array) -> Array:
    """From masks [steps, samples, n] to [samples]."""
    return np.asarray(np.any([np.zeros_like(like), *(mask.any(axis=(0, 2)) for mask in masks)], axis=0))


def _certified(network: Network, case: Case) -> Array:
    return np.array([verdict.certified for verdict in certify_spikes(network, case.inputs)])


def _left_envelope(histories: dict[str, Recorded], integer: Run, references: list[Run], until: Array) -> Array:
    """Before a sample's first failed test, every variable of every run must lie within its bounds."""
    masks = []
    for name, recorded in histories.items():
        for key, history in recorded.history.items():
            value, shift, radius, drift = np.array(history).swapaxes(0, 1)
            sound = (np.arange(len(value))[:, None] < until)[..., None]
            masks.append(sound & ~(abs(integer[name].variables[key] - value - shift) <= radius))
            masks += [sound & ~(abs(run[name].variables[key] - value) <= drift) for run in references]
    return _anywhere(masks, until < 0)


def _breaks_count_bound(
    histories: dict[str, Recorded], integer: Run, floats: Run, layers: list[str], like: Array
) -> Array:
    """The tempting claim that a neuron's count errs by at most one spike for each step at which it fails a test."""
    masks = []
    for name in layers:
        error = abs((integer[name].out - floats[name].out).sum(axis=0))
        masks.append((error > np.count_nonzero(histories[name].doubts, axis=0))[None])
    return _anywhere(masks, like)


def _left_bounds(network: Network, side: Side, case: Case, runs: list[Run]) -> Array:
    rows = np.arange(len(case.inputs))
    left, void = np.zeros((2, len(rows)), bool)
    steps = Counter[str]()
    for name, ball, broken in enclose(network, side, case.inputs, rows, Branches(0 * rows, 0 * rows)):
        void |= broken
        low, high = ball.ends
        for out in (run[name].out[steps[name]] for run in runs if name in run):
            left |= ~void & ~((low <= out) & (out <= high)).all(axis=1)
        steps[name] += 1
    return np.asarray(left)

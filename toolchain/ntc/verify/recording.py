"""framework == float: compares the float model with what the framework recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine, RoundingEngine
from ntc.engines.variants import VariantsEngine
from ntc.errors import NtcError
from ntc.ir.arrays import OUT, Array, Floats, Ints
from ntc.ir.graph import Graph
from ntc.verify.difference import Difference

MEMBRANE_TOLERANCE = 2e-5  # of the largest recorded value
ROUNDING_LIMIT = 1e-5  # of a comparison's operands: about a hundred float32 roundings
ORDINARY_MAGNIFICATION = 8  # of the inputs' rounding, which the two limits above allow for
WIDENING_MAX = 256  # of those limits, so that they still tell conventions apart
PATHS = (4, 64, 1024)  # ways of rounding to follow at once, in ever larger attempts
PATH_VALUES = 2**19  # neurons and inputs over all ways, which bounds the time for a large network
CLOSE_CALLS = (
    ". Before that, a membrane came within float32 rounding of its threshold, but no way of deciding such ties that "
    "ntc tried gives the recording. If the weights lie on a coarse grid, ties may be too many to follow: state the "
    "conventions, and leave the recordings out of the data"
)

Tolerances = dict[tuple[str, str], float]


@dataclass(frozen=True)
class RecordingMatch:
    difference: Difference | None  # the first that rounding does not explain
    rounded: tuple[int, ...]  # samples that match once their close calls are decided as float32 may have
    error: float  # summed over all values; it tells a near miss from a far one
    close_calls: bool = False  # whether any came before the difference

    @property
    def ok(self) -> bool:
        return self.difference is None

    @property
    def where(self) -> str:
        return f"{self.difference}{CLOSE_CALLS if self.close_calls else ''}"


def match_recording(graph: Graph, data: Data, most_rounded: int | None = None) -> RecordingMatch:
    """Following close calls is slow. So it gives up once more samples differ than `most_rounded`, if that is given."""
    most_rounded = len(data) if most_rounded is None else most_rounded
    most = max(PATH_VALUES // sum(layer.size for layer in graph.layers), PATHS[0])
    widening = _widening(graph, data)
    tolerances = _tolerances(graph, data, widening)
    with np.errstate(all="ignore"):  # a wrong candidate may diverge
        firsts, error = _first_differences(graph, data, tolerances, most_rounded)
        if len(firsts) > most_rounded:
            return RecordingMatch(firsts[0], (), error)
        for first in firsts:
            sample = data[first.sample : first.sample + 1]
            for paths in sorted({min(paths, most) for paths in PATHS}):
                followed, branched = _follow(graph, sample, tolerances, paths, ROUNDING_LIMIT * widening)
                if followed or (not branched and paths > PATHS[0]):  # a few may all decide a close call alike
                    break
            if not followed:
                return RecordingMatch(first, (), error, branched)
    return RecordingMatch(None, tuple(first.sample for first in firsts), error)


def differ_in_few(graph: Graph, variants: Sequence[Graph], data: Data, most: int) -> list[bool]:
    """Whether each variant of the graph gives the recording in all but `most` samples. Close calls count against it."""
    tolerances, misses = _tolerances(graph, data, _widening(graph, data)), np.zeros(len(variants), int)
    rows, start = max(PATH_VALUES // sum(layer.size for layer in graph.layers), 1), 0
    # Most variants fail on the first samples, so the samples go in ever larger groups.
    while start < len(data) and len(left := np.flatnonzero(misses <= most)):
        samples = np.arange(start, start := min(start + min(start + most + 1, rows), len(data)))
        for group in np.array_split(left, min(-(-len(left) * len(samples) // rows), len(left))):
            misses[group] += _misses(graph, [variants[index] for index in group], data[samples], tolerances)
    return list(misses <= most)


@np.errstate(all="ignore")
def _misses(graph: Graph, variants: Sequence[Graph], data: Data, tolerances: Tolerances) -> Ints:
    """The number of samples in which each variant leaves the recording."""
    engine, missed = VariantsEngine(graph, variants, len(data)), np.zeros((len(variants), len(data)), bool)
    running = np.arange(len(variants))
    for step in range(data.inputs.shape[1]):
        rows = np.tile(np.arange(len(data)), len(running))
        engine.step(data.inputs[rows, step])
        for _, _, wrong in _compare(engine, data, tolerances, rows, step):
            missed[running] |= wrong.any(axis=1).reshape(len(running), -1)
        if not (hopeful := np.asarray(~missed[running].all(axis=1))).any():
            break
        if not hopeful.all():
            running = running[hopeful]
            engine.keep_variants(hopeful)
    return np.asarray(missed.sum(axis=1))


def shifted_back(graph: Graph, data: Data) -> Iterator[tuple[int, Data]]:
    """The data as it would be had the recorder not been a step late, or each layer on the way to it."""
    for steps in sorted({1, sum(layer.spiking for layer in graph.layers[1:]) or 1}):
        later = {key: values[:, steps:] for key, values in data.recordings.items()}
        if any(map(np.any, later.values())) and not any(values[:, :steps].any() for values in data.recordings.values()):
            yield steps, replace(data, inputs=data.inputs[:, :-steps], recordings=later)


def steps_late(steps: int) -> str:
    return "one step late" if steps == 1 else f"{steps} steps late"


def lateness(graph: Graph, data: Data) -> str:
    """The end of a message about a recording that does not match."""
    for steps, earlier in shifted_back(graph, data):
        if match_recording(graph, earlier).ok:
            return f". The recording is {steps_late(steps)}: shifted back by that much, it matches"
    return ""


def require_recording(graph: Graph, data: Data | None) -> None:
    if data is not None and data.recordings and not (match := match_recording(graph, data)).ok:
        raise NtcError(
            f"{data.path}: the model, as net.yaml states it, does not reproduce this recording; correct the "
            f"conventions, or let `ntc init` find them. It first differs at {match.where}{lateness(graph, data)}"
        )


def _widening(graph: Graph, data: Data) -> float:
    """How much more than usual float32 errs, because large terms cancel, as with inputs of 101,325 +- 100.

    It is measured by how far a tiny relative change of the inputs moves the first steps of the recorded network.
    """
    inputs, nudge = data.inputs[:16, :3].astype(np.float64), 1e-10
    if np.isin(inputs, (-1, 0, 1)).all():
        return 1
    recorded = {layer for layer, _ in data.recordings}
    last = max((index for index, layer in enumerate(graph.layers) if layer.name in recorded), default=0)
    nudged = inputs * (1 + nudge * np.random.default_rng(0).choice([-1, 1], inputs.shape))
    one, other, worst = FloatEngine(graph), FloatEngine(graph), 0.0
    with np.errstate(all="ignore"):
        for _ in zip(one.steps(inputs), other.steps(nudged), strict=True):
            for layer in graph.layers[1 : last + 1]:
                for key, values in one.state()[layer.name].items():
                    change = abs(other.state()[layer.name][key] - values)
                    # A larger change is a tie that went the other way.
                    if (smooth := (values != 0) & (change < 1e-3 * abs(values))).any():
                        worst = max(worst, float(np.median(change[smooth]) / np.median(abs(values[smooth]))) / nudge)
    return float(np.clip(worst / ORDINARY_MAGNIFICATION, 1, WIDENING_MAX))


def _tolerances(graph: Graph, data: Data, widening: float) -> Tolerances:
    """For each recording, in stepping order."""
    order = [layer.name for layer in graph.layers]
    tolerances = {}
    for layer, variable in sorted(data.recordings, key=lambda key: order.index(key[0])):
        recorded = data.recordings[layer, variable]
        peak = widening * max(float(recorded.max()), -float(recorded.min()))
        tolerances[layer, variable] = 0 if variable == OUT and graph[layer].spiking else MEMBRANE_TOLERANCE * peak
    return tolerances


def _compare(
    engine: FloatEngine, data: Data, tolerances: Tolerances, batch: slice | Ints, step: int
) -> Iterator[tuple[tuple[str, str], Floats, Array]]:
    """For each recording: its key, the engine's values, and where they are wrong."""
    state = engine.state()
    for key, tolerance in tolerances.items():
        got = state[key[0]][key[1]]
        got = got if data.lengths is None else np.where(data.running(batch, step)[:, None], got, 0)  # as the padding is
        yield key, got, ~(abs(got - data.recordings[key][batch, step]) <= tolerance)


def _first_differences(graph: Graph, data: Data, tolerances: Tolerances, most: int) -> tuple[list[Difference], float]:
    """The first difference in each sample that has one, and the summed error; until there are more than `most`."""
    engine, error = FloatEngine(graph), 0.0
    firsts: dict[int, Difference] = {}
    differed = np.zeros(len(data), bool)
    for batch, step, _ in engine.steps(data.inputs, lengths=data.lengths):
        for key, got, wrong in _compare(engine, data, tolerances, batch, step):
            expected = data.recordings[key][batch, step]
            error += float(abs(got - expected).sum())
            for row in np.flatnonzero(wrong.any(axis=1) & ~differed[batch]).tolist():
                sample, neuron = batch.start + row, int(wrong[row].argmax())
                values = float(expected[row, neuron]), float(got[row, neuron])
                firsts[sample] = Difference(sample, step, *key, neuron, *values)
                differed[sample] = True
        if len(firsts) > most:
            break
    return [firsts[sample] for sample in sorted(firsts)], np.inf if np.isnan(error) else error


def _follow(graph: Graph, sample: Data, tolerances: Tolerances, paths: int, limit: float) -> tuple[bool, bool]:
    """Whether some way of rounding gives the whole recording of one sample, and whether the ways ever parted.

    A spike that flips inside the network may show only steps later. So many paths run side by side, and
    each that leaves the recording is replaced by a copy of one that has not.
    """
    engine, branched = RoundingEngine(graph, limit), False
    engine.reset(paths)
    for step, inputs in enumerate(sample.inputs[0]):
        engine.tell_end(step, sample.steps)
        engine.step(np.broadcast_to(inputs, (paths, len(inputs))))
        variables = (values for state in engine.state().values() for values in state.values())
        branched = branched or any((abs(values - values[0]) > 1e-10 * abs(values[0])).any() for values in variables)
        strayed = [wrong.any(axis=1) for _, _, wrong in _compare(engine, sample, tolerances, slice(1), step)]
        faithful = np.flatnonzero(~np.any(strayed, axis=0))
        if not len(faithful):
            return False, branched
        engine.keep(np.resize(faithful, paths))
    return True, branched

"""Finds data that has the right shape and is read wrongly, which would otherwise only show as a poor accuracy."""

import numpy as np

from ntc.data import Data, classes_of
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph
from ntc.verify.score import Score

SAMPLES = 256  # that are run, spread over the data
EVIDENCE = 8  # samples that another reading must get right beyond the given one
WRONG_SHARE = 0.4  # of the given reading's mistakes, the most that the other may make


def check_labels(graph: Graph, data: Data, time_first: bool) -> None:
    """For labels that name the model's outputs. It runs the model only if another reading of the data is possible."""
    if data.labels is None:
        return
    single, square = graph[graph.output].size == 1, len(data) == data.inputs.shape[1] and data.lengths is None
    from_one = data.labels.min() >= 1 and np.ptp(data.labels) > 0
    if not (single or square or from_one):
        return
    rows = np.unique(np.linspace(0, len(data) - 1, SAMPLES).astype(int))
    labels, scores = data.labels[rows], _scores(graph, data[rows])
    right = classes_of(scores) == labels

    def far_better(other: Array) -> str:
        gain = int(other.sum() - right.sum())
        clear = gain >= min(EVIDENCE, max(len(rows), 4)) and (~other).sum() <= WRONG_SHARE * (~right).sum()
        return f"the float model's accuracy is then {other.mean():.0%}, and now {right.mean():.0%}" * bool(clear)

    if from_one and (figures := far_better(classes_of(scores) == labels - 1)):
        raise NtcError(f"{data.path}: the labels seem to start at 1, and classes start at 0. Subtract 1: {figures}")
    swapped = Data(data.path, data.inputs.swapaxes(0, 1))
    if square and (figures := far_better(classes_of(_scores(graph, swapped[rows])) == labels)):
        remedy = "Remove `time_first`" if time_first else "Add `data_format: {time_first: true}`, or `--time-first`"
        raise NtcError(f"{data.path}: the axes of samples and steps seem to be swapped. {remedy}: {figures}")
    if single and not graph.class_rule.stated:
        cuts = (scores < scores.T) == labels
        best = int(cuts.sum(axis=1).argmax())
        if figures := far_better(cuts[best]):
            raise NtcError(
                f"{data.path}: a single output means class 1 when its sum over a sample is above 0, but these labels "
                f"part at a sum of {scores[best, 0]:.4g}: {figures}. To compare the tally with that in your firmware, "
                "leave the labels out. If 0 is meant, state `class: sum`"
            )


def _scores(graph: Graph, data: Data) -> Array:
    score = Score(data, graph.class_rule, graph[graph.output].size)
    with np.errstate(all="ignore"):
        for played in FloatEngine(graph).steps(data.inputs, lengths=data.lengths):
            score.add(*played)
    return score.tally.scores

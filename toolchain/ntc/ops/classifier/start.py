"""What a classifier takes from data before it is shipped: the scale of its features, their axes, and `known`."""

from dataclasses import replace

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Array, Floats, State
from ntc.ir.learned import NO_LABEL
from ntc.ir.learner import Activity
from ntc.ops.classifier.settings import AXIS_BITS, MEAN_MAX, ClassifierSettings, Projection, Statistics
from ntc.ops.classifier.triangle import packed, upper_length

SPIKES_MAX = 16  # whole numbers up to this are taken for spikes
SPIKE_SPREAD = 0.2  # assumed without data; trained layers have shown 0.13 to 0.35
PRIOR_LABELS = 16  # the weight of the first guess, that features are independent and vary by a spread
MEAN_REACH, STEP_REACH = 4, 4096  # spreads: no sample's mean and no step's value on the data lies further out
AXIS_SPREAD_MAX = 8  # a quarter of what the covariance's factor can hold


def assumed_projection(settings: ClassifierSettings) -> Projection:
    axes = None if settings.axes is None else np.eye(settings.axes, settings.inputs)
    return Projection(np.zeros(settings.inputs), np.full(settings.inputs, settings.spread or SPIKE_SPREAD), axes)


def measured_projection(name: str, settings: ClassifierSettings, seen: Activity) -> Projection:
    projection = _scale(seen)
    if settings.spread:
        projection = replace(projection, spread=np.full(settings.inputs, settings.spread))
    if settings.axes:
        projection = replace(projection, axes=_principal_axes(name, projection(seen.means), settings.axes))
    features = projection(seen.means)
    excess = max(1, abs(features).max() / (MEAN_MAX / 2), features.std(axis=0).max() / AXIS_SPREAD_MAX)
    return replace(projection, spread=projection.spread * excess)


def _scale(seen: Activity) -> Projection:
    """Spikes share one spread, as a neuron that seldom fires says little, and no centre, so that they stay sparse.
    Other values may each have their own unit and level."""
    mean, spread = seen.means.mean(axis=0), seen.means.std(axis=0)
    varies = spread > 1e-9 * abs(mean)
    fallback = (seen.highs - seen.lows).max() / MEAN_REACH or seen.peak / MEAN_REACH
    if seen.whole and seen.peak <= SPIKES_MAX:
        shared = np.sqrt(np.mean(spread**2)) if varies.any() else fallback
        return Projection(np.zeros_like(mean), np.full_like(mean, max(shared, seen.peak / STEP_REACH)))
    spread = np.maximum(spread, abs(seen.means - mean).max(axis=0) / MEAN_REACH)
    spread = np.where(varies, spread, spread.max() if varies.any() else fallback)
    reach = np.maximum(seen.highs - mean, mean - seen.lows)
    spread = np.maximum(spread, reach / STEP_REACH)
    return Projection(mean, np.maximum(spread, spread.max() / 2**22))  # so that every gain keeps 6 bits


def _principal_axes(name: str, features: Floats, count: int) -> Floats:
    _, lengths, axes = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    if (rank := np.count_nonzero(lengths > 1e-6 * max(lengths[0], 1))) < count:
        raise NtcError(
            f"layer {name!r}: its source varies along only {rank} axes over the {len(features):,} samples that it "
            f"is measured on, and `axes` asks for {count}; lower it, or give more samples"
        )
    # A library may give an axis either sign, and checkpoints depend on it.
    signs = np.where(axes[:count] @ np.sqrt(np.arange(features.shape[1]) + 2) < 0, -1, 1)
    return np.asarray(np.rint(axes[:count] * signs[:, None] * 2**AXIS_BITS) / 2**AXIS_BITS)


def blank_statistics(settings: ClassifierSettings, classes: int) -> Statistics:
    return known_statistics(settings, classes, np.zeros((0, settings.features)), np.zeros(0, np.int64))


def known_statistics(settings: ClassifierSettings, classes: int, features: Floats, labels: Array) -> Statistics:
    """All samples shape the statistics, but they count as few, so that a user's own labels soon prevail."""
    features, labels = features[labels != NO_LABEL], labels[labels != NO_LABEL]
    sizes, sums = np.bincount(labels, minlength=classes), np.zeros((classes, settings.features))
    np.add.at(sums, labels, features)
    means = sums / np.maximum(sizes, 1)[:, None]
    deviations, identity = features - means[labels], np.eye(settings.features)
    covariance = (deviations.T @ deviations + PRIOR_LABELS * identity) / (len(labels) + PRIOR_LABELS)
    counts = np.minimum(sizes, min(settings.known_weight, settings.memory))
    weight = min(max(int(counts.sum()), PRIOR_LABELS), settings.pool(classes))
    return Statistics(counts.astype(np.float64), means, covariance + settings.ridge * identity, weight)


def as_variables(statistics: Statistics) -> State:
    """Of one instance. The covariance is R'R."""
    root = np.linalg.cholesky(statistics.covariance).T
    return {
        "counts": statistics.counts[None],
        "means": statistics.means.reshape(1, -1),
        "upper": np.zeros((1, upper_length(len(root)))),
        **packed(root[None]),
        "labels": np.full((1, 1), float(statistics.labels)),
        "turn": np.zeros((1, 1)),
    }

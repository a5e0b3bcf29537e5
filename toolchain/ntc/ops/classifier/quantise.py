"""Rounds a classifier's scale and its starting statistics."""

import hashlib
import logging
import math
from fractions import Fraction

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints, State
from ntc.ir.formats import Format
from ntc.ir.learned import CLIPPED, COUNTER, Learned, Step
from ntc.ops.classifier.arithmetic import (
    CODE_MAX,
    DIAGONAL_MIN,
    FEATURE_BITS,
    FEATURE_MAX,
    MEAN_BITS,
    ROOT_BITS,
    ROOT_MAX,
    SCORE_BITS,
)
from ntc.ops.classifier.integer import IntClassifier, Scaling
from ntc.ops.classifier.settings import AXIS_BITS, MEMORY_MAX, POOL_MAX, ClassifierSettings, Projection
from ntc.ops.classifier.start import SPIKES_MAX
from ntc.ops.fixed import INT32_MAX

# The largest gain leaves room for a checkpoint that was measured on other data, unless the smallest needs that room.
GAIN_BITS, GAIN_BITS_MAX, SMALLEST_GAIN_BITS = 24, 29, 10
MEASURE = "give `known` or `data` on which its source is active"

log = logging.getLogger("ntc")


def quantise(
    name: str, classes: int, settings: ClassifierSettings, projection: Projection, start: State, source: Format
) -> IntClassifier:
    if settings.projection is None and settings.axes:
        raise NtcError(f"layer {name!r}: there is nothing to find its axes on; {MEASURE}")
    if settings.projection is None and settings.spread is None:
        unknown = f"layer {name!r}: the scale of its features is unknown"
        if source.kind == "analog" or source.peak > SPIKES_MAX:
            raise NtcError(f"{unknown}; {MEASURE}, or state `spread`")
        log.warning(f"{unknown}, and is taken to be that of a trained layer's spikes; {MEASURE}, or state `spread`")

    scaling, scale_formats = _scaling(name, projection, source)
    formats = ({} if settings.axes else scale_formats) | {
        "counts": Learned(0, MEMORY_MAX),
        "means": Learned(-CODE_MAX, CODE_MAX, Step.near(2**-MEAN_BITS)),
        "diagonal": Learned(DIAGONAL_MIN, ROOT_MAX, Step.near(2**-ROOT_BITS)),
        "upper": Learned(-ROOT_MAX, ROOT_MAX, Step.near(2**-ROOT_BITS)),
        "labels": Learned(0, POOL_MAX),
        "turn": Learned(0, settings.features - 1),
    }
    codes = {variable: _codes(start[variable][0], learned) for variable, learned in formats.items()}
    axes = None if projection.axes is None else np.rint(projection.axes * 2**AXIS_BITS).astype(np.int64)
    return IntClassifier(
        name,
        classes,
        Format("analog", -CODE_MAX, CODE_MAX, Fraction(1, 2**SCORE_BITS)),
        source=settings.source,
        scaling=scaling,
        axes=axes,
        start=codes | {CLIPPED: np.zeros(1, np.int64)},
        formats=formats | {CLIPPED: COUNTER},
        memory=settings.memory,
        pool=settings.pool(classes),
        renewals=settings.renewals,
        renewal=round(math.ldexp(settings.renewal, ROOT_BITS)),
        origin="" if axes is None else f"axes {_digest(axes, projection)}",
    )


def _scaling(name: str, projection: Projection, source: Format) -> tuple[Scaling, dict[str, Learned]]:
    too_fine = NtcError(f"layer {name!r}: its features vary by far less than its source resolves; raise `spread`")
    gains = 1 / projection.spread
    if source.kind == "binary":
        gain = Learned(0, FEATURE_MAX, Step.near(2**-FEATURE_BITS))
        if math.ldexp(gains.max(), FEATURE_BITS) > gain.high:
            raise too_fine
        return Scaling(None, _codes(gains, gain)), {"gain": gain}
    lift = max(30 - source.peak.bit_length(), 0)  # a centre may lie between two codes
    centre = Learned(-INT32_MAX, INT32_MAX, Step.near(math.ldexp(source.step, -lift)))
    unit = math.ldexp(source.step, FEATURE_BITS - lift)
    bits = min(max(SMALLEST_GAIN_BITS + math.frexp(gains.max() / gains.min())[1], GAIN_BITS), GAIN_BITS_MAX)
    shift = min(bits - math.frexp(gains.max() * unit)[1], 61)
    if shift < 1:
        raise too_fine
    gain = Learned(0, CODE_MAX, Step.near(math.ldexp(1 / unit, -shift)))
    centres = np.clip(np.rint(np.ldexp(projection.centre / float(source.step), lift)), centre.low, centre.high)
    scaling = Scaling(centres.astype(np.int64), np.rint(np.ldexp(gains * unit, shift)).astype(np.int64), lift, shift)
    return scaling, {"centre": centre, "gain": gain}


def _codes(values: Floats, learned: Learned) -> Ints:
    return np.asarray(np.clip(np.rint(values / float(learned.step)), learned.low, learned.high), np.int64)


def _digest(axes: Ints, projection: Projection) -> str:
    """Of all that gives the features their meaning, rounded so that neither precision nor the host changes it.

    Stored checkpoints depend on it.
    """
    scale = np.rint(256 * np.array([projection.centre / projection.spread, np.log2(projection.spread)]))
    return hashlib.sha256(np.vstack([axes, scale]).astype("<i8").tobytes()).hexdigest()[:16]

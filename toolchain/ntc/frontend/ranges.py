"""Makes the input layer, with the kind and the ranges that net.yaml leaves out taken from data."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ntc import limits
from ntc.data import Data
from ntc.frontend.schema import InputSpec, NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.formats import PCM_FULL_SCALE, Kind
from ntc.ir.graph import Layer
from ntc.ir.learner import Learner
from ntc.ir.protocols import ReadsRuns
from ntc.ops.input import COUNT_MAX, FINE_BITS, INTEGER_MAX, Input, measured_range

FIXED_RANGES = {"binary": (0, 1), "signed": (-1, 1)}

log = logging.getLogger("ntc")


def input_layer(
    name: str, size: int, source: YamlSource, spec: NetSpec, data: Data | None, layers: Sequence[Layer] = ()
) -> Input:
    """Where neither net.yaml nor data describes the input, a learner among `layers` that reads it may."""
    stated = spec.input
    if stated.kind == "pcm":
        message = "pcm is all of int16, for a first encoder that takes blocks of samples; here use `kind: integer`"
        raise source.error(message, "input", "kind")
    if data is None and not (stated.kind or stated.range or stated.ranges):
        ranges = (layer.input_range for layer in layers if isinstance(layer, Learner) and name in layer.sources)
        stated = stated.model_copy(update={"range": next(filter(None, ranges), None)})
    if stated.size not in (None, size):
        raise source.error(f"the model takes {size} inputs, not {stated.size}", "input", "size")
    if stated.range and stated.ranges is not None:
        raise source.error("give `range` or `ranges`, not both", "input", "range")
    readers = [layer for layer in layers if name in layer.sources]
    own_steps = readers and all(layer.reads_own_steps for layer in readers)
    if own_steps and spec.model is None and stated.kind in (None, "analog"):
        run = math.gcd(size, *(layer.alike_values if isinstance(layer, ReadsRuns) else 1 for layer in readers))
        return _with_own_steps(name, size, run, source, stated, data)
    key = "range" if stated.ranges is None else "ranges"
    bounded = stated.range or stated.ranges is not None
    kind = stated.kind or (_raw_kind(data) if spec.encoder else "analog" if bounded else _kind_of(data))
    if kind in FIXED_RANGES:
        if stated.range not in (None, FIXED_RANGES[kind]) or stated.ranges is not None:
            raise source.error(f"{kind} input has a fixed range; remove the key", "input", key)
        return Input(name, size, kind, *FIXED_RANGES[kind])

    if stated.range:
        low, high = stated.range
    elif stated.ranges is not None:
        _check_ranges(stated.ranges, size, source)
        low, high = min(low for low, _ in stated.ranges), max(high for _, high in stated.ranges)
    elif data is not None:
        low, high = measured_range(data.inputs)
    else:
        raise source.error(f"{kind} input needs `range: [low, high]`, or `data` to measure it on", "input")
    if low > high or low == high == 0:
        raise source.error("the input's range is empty; state it as `range: [low, high]`", "input", "range")
    if kind == "count" and (low < 0 or high > COUNT_MAX):
        raise source.error(f"counts lie in 0..{COUNT_MAX}; for other values use `kind: analog`", "input", key)
    if kind == "integer" and max(high, -low) > INTEGER_MAX:
        raise source.error(f"integers lie within +-{INTEGER_MAX:,}; for others use `kind: analog`", "input", key)
    # 16-bit inputs would waste what 32-bit weights gain.
    return Input(name, size, kind, min(low, 0), max(high, 0), bits=24 if spec.precision.weights == 32 else 16)


def block_input(name: str, size: int, source: YamlSource, spec: NetSpec, data: Data | None) -> Input:
    """For an encoder that takes blocks of samples. How loud the data is says nothing of the sensor's range."""
    if spec.input.ranges is not None:
        raise source.error("the samples of a block share one `range`", "input", "ranges")
    if not spec.input.may_be_pcm:
        return replace(input_layer(name, size, source, spec, data), bits=FINE_BITS)
    if data is not None and _has_fractions(data):
        raise source.error(
            f"the model takes 16-bit samples, and {data.path.name} has fractions; multiply it by {PCM_FULL_SCALE} and "
            "round, or state the input's `range`",
            "input",
        )
    return Input(name, size, "pcm", -PCM_FULL_SCALE, PCM_FULL_SCALE - 1)


def _with_own_steps(name: str, size: int, run: int, source: YamlSource, stated: InputSpec, data: Data | None) -> Input:
    key = "range" if stated.range else "ranges"
    ranges = [stated.range] * (size // run) if stated.range else stated.ranges
    if ranges is None and data is not None:
        parts = (data.inputs[..., k : k + run] for k in range(0, size, run))
        ranges = [measured_range(part if part.any() else data.inputs) for part in parts]  # silence shows no range
    if ranges is None or len(ranges) != size // run:
        each = f"{size} values" if run == 1 else f"{size // run} runs of {run} values"
        message = f"the input needs `ranges` with one [low, high] for each of its {each}, or `data` to measure on"
        raise source.error(message, "input", key)
    for k, (low, high) in enumerate(ranges):
        if low > high or max(high, -low) < 1 / limits.MAGNITUDE:
            raise source.error(
                f"the range of input {k * run} is empty; state `ranges: [[low, high], ...]`", "input", key, k
            )
    held = tuple((min(low, 0), max(high, 0)) for low, high in ranges for _ in range(run))
    low, high = min(low for low, _ in held), max(high for _, high in held)
    return Input(name, size, "analog", low, high, bits=32, ranges=held, run=run, own_steps=True)


def _check_ranges(ranges: Sequence[tuple[float, float]], size: int, source: YamlSource) -> None:
    if not ranges or size % len(ranges):
        message = f"`ranges` needs one [low, high] for each of the {size} inputs, or for each of their channels"
        raise source.error(message, "input", "ranges")
    for k, (low, high) in enumerate(ranges):
        if high - low < 1 / limits.MAGNITUDE:
            raise source.error(f"range {k} is empty; state it as [low, high]", "input", "ranges", k)


def _raw_kind(data: Data | None) -> Kind:
    """A sensor gives whole numbers, unless its data shows others."""
    return "analog" if data is not None and _has_fractions(data) else "integer"


def _has_fractions(data: Data) -> bool:
    return data.inputs.dtype.kind == "f" and any((sample != np.rint(sample)).any() for sample in data.inputs)


def _kind_of(data: Data | None) -> Kind:
    if data is None:
        log.warning("with no data and no `input: {kind: ...}`, the input is taken to be binary spikes")
        return "binary"
    values = data.inputs
    if _has_fractions(data):
        return "analog"
    low, high = int(values.min()), int(values.max())
    if low >= -1 and high <= 1:
        return "signed" if low < 0 else "binary"
    return "count" if low >= 0 and 2.02 * high <= COUNT_MAX else "analog"

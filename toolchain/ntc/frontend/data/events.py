"""Counts events (t, x, y, p), as Tonic gives them, into frames [polarity][y][x]."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.data.layout import Shape
from ntc.frontend.names import natural_order
from ntc.frontend.numpy_files import NumpyFile, checked_numbers
from ntc.ir.arrays import Array

Events = Mapping[str, Array]
"""One sample's t and x, and its y and p if it has them."""

FIELDS = ("t", "x", "y", "p")
COUNT = np.dtype(np.uint16)
BIN_TOLERANCE = 1e-9  # of a step: 0.3 / 0.1 is a little under 3
SLACK_MAX = 1e-3  # of a step: how far an event is moved for more than the rounding of its time


def event_lists(file: NumpyFile) -> list[Events]:
    """None but for a file of events: a record array for each sample, or arrays t, x, y, p; either with `sample`."""
    names = {name.lower(): name for name in file.names}
    lists: list[Events]
    if "inputs" in names and not file.holds_records(names["inputs"]):
        return []
    if "inputs" not in names and {"t", "x"} <= names.keys():
        lists = [{field: file.read(names[field]).ravel() for field in (*FIELDS, "sample") if field in names}]
    else:
        lists = [_fields(file, name) for name in natural_order(file.names) if file.holds_records(name)]
    for events in lists:
        if len({len(values) for values in events.values()}) > 1:
            raise NtcError(f"{file.path}: {', '.join(events)} differ in length; give each a value for every event")
    return [part for events in lists for part in _split(events)]


def _fields(file: NumpyFile, name: str) -> Events:
    records = file.read_unchecked(name).ravel()
    present = {field.lower(): field for field in records.dtype.names or ()}
    if not {"t", "x"} <= present.keys():
        raise NtcError(f"{file.where(name)}: its fields are {', '.join(present)}; name those of events t, x, y and p")
    fields = {field: records[present[field]] for field in (*FIELDS, "sample") if field in present}
    return {f: checked_numbers(v, f"{file.where(name)}, {f}") for f, v in fields.items()} if len(records) else fields


def _split(events: Events) -> list[Events]:
    if "sample" not in events:
        return [events]
    order = np.argsort(events["sample"], kind="stable")
    starts = np.unique(events["sample"][order], return_index=True)[1]
    return [{field: values[rows] for field, values in events.items()} for rows in np.split(order, starts[1:])]


def frames(path: Path, samples: Sequence[Events], shape: Shape) -> Array:
    """[samples, steps, inputs]"""
    stated, sensor = shape.format, _sensor(path, samples, shape)
    if stated.bin is None:
        raise NtcError(
            f"{path}: events need the length of a step, in their own units of time; pass --bin to `ntc init`, "
            "or add a line such as `data_format: {bin: 1000}` to net.yaml"
        )
    steps_of = [_steps(path, events["t"], stated.bin, from_first=stated.start == "first") for events in samples]
    steps = stated.steps or int(max(step.max(initial=0) for step in steps_of)) + 1
    if len(samples) * steps * shape.inputs * COUNT.itemsize > limits.FRAME_BYTES:
        raise NtcError(
            f"{path}: {len(samples):,} samples of {steps:,} steps are past the limit of {limits.FRAME_BYTES:,} bytes "
            "of frames; check `bin` and `start`, state `steps`, or use fewer samples"
        )
    counts = np.zeros((len(samples), steps * shape.inputs), COUNT)
    for sample, (events, step) in enumerate(zip(samples, steps_of, strict=True)):
        if (step < 0).any():
            raise NtcError(f"{path}: sample {sample} has events before time 0; use `start: first`")
        kept = step < steps
        places = step[kept].astype(np.int64) * shape.inputs + _pixels(path, sample, events, sensor)[kept]
        places, number = np.unique(places, return_counts=True)
        counts[sample, places] = np.minimum(number, np.iinfo(COUNT).max)  # which no declared range holds
    return counts.reshape(len(samples), steps, -1)


def _steps(path: Path, t: Array, length: float, *, from_first: bool) -> Array:
    """The step of each event. One on a boundary may have been stored just below it, by its own rounding."""
    slack = np.zeros(len(t))
    if t.dtype.kind == "f":
        whole = float(length).is_integer() and (t == np.rint(t)).all()
        spacing, t = np.spacing(abs(t)).astype(np.float64), t.astype(np.float64)
        if spacing.max(initial=0) > (max(length / 4, 1) if whole else length / 4):
            raise NtcError(f"{path}: its times are too coarse for steps of {length:g}; save them as whole numbers")
        # A time that was computed, as k * 0.001 is, may be off by two roundings.
        slack = slack if whole else np.clip(SLACK_MAX * length, spacing / 2, spacing)
    if from_first and len(t):
        t, slack = t - t.min(), slack + slack[t.argmin()]
    return np.asarray(np.floor((t + slack) / length + BIN_TOLERANCE))


def _sensor(path: Path, samples: Sequence[Events], shape: Shape) -> tuple[int, ...]:
    """(width, height, polarities), like Tonic's sensor_size."""
    sensor = shape.format.sensor or (shape.input_axes[::-1] if len(shape.input_axes) == 3 else ())
    if not sensor and all("y" not in events and len(np.unique(events.get("p", 0))) <= 1 for events in samples):
        sensor = (shape.inputs, 1, 1)
    if not sensor or math.prod(sensor) != shape.inputs:
        raise NtcError(
            f"{path}: events need the sensor's width, height and polarities, whose product is the model's "
            f"{shape.inputs} inputs; pass --sensor to `ntc init`, or add `data_format: {{sensor: [34, 34, 2]}}`"
        )
    return sensor


def _pixels(path: Path, sample: int, events: Events, sensor: tuple[int, ...]) -> Array:
    zeros = np.zeros(len(events["t"]), np.int64)
    for field, size in zip("yp", sensor[1:], strict=True):
        if size > 1 and field not in events:
            raise NtcError(f"{path}: the events have no {field}, and the sensor's {field} is 0..{size - 1}; add it")
    x, y, p = (events.get(field, zeros) for field in "xyp")
    p = zeros if sensor[2] == 1 and len(np.unique(p)) <= 1 else np.where(p == -1, 0, p) if p.dtype.kind in "if" else p
    for field, values, size in zip("xyp", (x, y, p), sensor, strict=True):
        if (wrong := (values < 0) | (values >= size) | (values != np.rint(values))).any():
            raise NtcError(
                f"{path}: sample {sample}, event {wrong.argmax()} has {field} = {values[wrong.argmax()]}, and the "
                f"sensor's {field} is 0..{size - 1}; correct `sensor`, which is [width, height, polarities]"
            )
    return np.asarray((p.astype(np.int64) * sensor[1] + y.astype(np.int64)) * sensor[0] + x.astype(np.int64))

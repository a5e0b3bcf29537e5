"""Reads a data file against the shape of a model."""

import difflib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError, suggest
from ntc.frontend.data.axes import check_samples_come_first, wrong_shape
from ntc.frontend.data.columns import table_arrays
from ntc.frontend.data.events import event_lists, frames
from ntc.frontend.data.labels import with_labels, with_targets
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.lengths import checked_lengths, with_lengths
from ntc.frontend.data.shd import read_shd
from ntc.frontend.data.sound import SOUNDS, read_sounds
from ntc.frontend.file_types import HDF5, file_type
from ntc.frontend.numpy_files import NumpyFile, is_captured
from ntc.ir.arrays import OUT, Array

TABLES = (".csv", ".tsv", ".txt")
VARIABLES = {"spikes": OUT, "membrane": "v"}
MEANT = {"expected": "expected", "outputs": "expected", "labels": "labels", "targets": "labels", "lengths": "lengths"}
AS_SAVED = ("labels", "targets", "lengths")  # these need not have an axis of steps

log = logging.getLogger("ntc")


@dataclass(frozen=True)
class _Arrays:
    """Named arrays, each read on demand, with the samples first."""

    path: Path
    names: list[str]
    read: Callable[[str], Array]
    columns: tuple[str, ...] = ()
    axes_assumed: bool = False
    swapped: bool = False  # the file has the steps first


def _open(path: Path, shape: Shape) -> _Arrays:
    if path.suffix.lower() in TABLES and path.is_file():
        held, columns = table_arrays(path, shape)
        return _Arrays(path, list(held), held.__getitem__, columns)
    if path.is_file() and file_type(path) == HDF5:
        samples, labels = read_shd(path)
        held = {"inputs": frames(path, samples, shape)} | ({} if labels is None else {"labels": labels})
        return _Arrays(path, list(held), held.__getitem__)
    file = NumpyFile(path)
    if events := event_lists(file):
        counted = frames(path, events, shape)
        others = [name for name in file.names if not file.holds_records(name) and name.lower() != "inputs"]
        return _Arrays(path, ["inputs", *others], lambda name: counted if name == "inputs" else file.read(name))

    lowered = set(map(str.lower, file.names))

    def read(name: str) -> Array:
        values = file.read("" if file.names == [""] else name)
        if name.lower() in AS_SAVED:
            return values
        if values.ndim == 2 and values.shape[1] == 1 == shape.inputs and not {"labels", "lengths"} & lowered:
            values = values[:, 0]  # a column, not samples of one step each
        # A bare series is one sample.
        return (
            values[None]
            if values.ndim == 1
            else values.swapaxes(0, 1)
            if shape.format.time_first and values.ndim
            else values
        )

    names, time_first = ["inputs"] if file.names == [""] else file.names, shape.format.time_first
    return _Arrays(path, names, read, axes_assumed=time_first is None, swapped=bool(time_first))


def _inputs(file: _Arrays, shape: Shape) -> Array:
    names = {name.lower(): name for name in file.names}
    parts = {f"inputs.{name}".lower(): size for name, size in shape.input_parts}
    wanted = parts if parts and "inputs" not in names else {"inputs": shape.inputs}
    arrays: list[Array] = []
    for name, size in wanted.items():
        if name not in names:
            held = ", ".join(file.names) or "none"
            raise NtcError(
                f"{file.path}: no array is named {name} (it holds: {held}); use numpy.savez(path, inputs=...)"
            )
        values = file.read(names[name])
        lead = arrays[0].shape[:2] if arrays else values.shape[:2]
        if values.ndim < 2 or math.prod(values.shape[2:]) != size or values.shape[:2] != lead:
            raise wrong_shape(f"{file.path}: {name}", values.shape, size, file.swapped)
        given, axes = values.shape[2:], shape.input_axes
        if len(given) == len(axes) and [n for n in given if n > 1] != [n for n in axes if n > 1]:
            raise NtcError(
                f"{file.path}: each step has the shape {list(given)}, and the model reads {list(axes)}; transpose it"
            )
        arrays.append(values.reshape(*lead, size))
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=2)


def read_data(path: Path, shape: Shape, streamed: bool = False) -> Data:
    if path.is_dir() or (path.suffix.lower() in SOUNDS and path.is_file()):
        return read_sounds(path, shape, streamed)
    if is_captured(path):
        shape = replace(shape, format=shape.format.model_copy(update={"time_first": False}))
    file = _open(path, shape)
    names = {name.lower(): name for name in file.names}
    inputs = _inputs(file, shape)
    samples, steps = inputs.shape[:2]

    recordings = {}
    for name in file.names:
        if key := _recorded_variable(file, name, shape):
            values, size = file.read(name), shape.layers[key[0]]
            if values.shape[:2] != (samples, steps) or math.prod(values.shape[2:]) != size:
                raise NtcError(
                    f"{path}: {name} has the shape {list(values.shape)}, and needs [{samples}, {steps}, {size}]: "
                    f"a value for each sample, step and neuron of layer {key[0]!r}"
                )
            if key[0] in shape.without_membrane and key[1] != OUT:
                raise NtcError(f"{path}: {name} would be of layer {key[0]!r}, which has none; rename or remove it")
            recordings[key] = values.reshape(samples, steps, size)

    if shape.regression and "targets" in names:
        names["labels"] = names.pop("targets")
    for name in names:
        for close in difflib.get_close_matches(name, MEANT, n=1, cutoff=0.75):
            if MEANT[close] not in names:
                log.warning(f"{path}: {names[name]} is not read; did you mean {MEANT[close]}?")

    lengths = checked_lengths(path, file.read(names["lengths"]), samples, steps) if "lengths" in names else None
    data = Data(path, inputs, recordings=recordings, columns=file.columns, lengths=lengths)
    if answers := names.get("labels"):
        given = file.read(answers)
        data = with_targets(data, answers, given, shape) if shape.regression else with_labels(data, given, shape)
    if lengths is None:
        if file.axes_assumed:
            check_samples_come_first(data, shape)
        return data
    if shape.learns and np.ptp(lengths):
        raise NtcError(
            f"{path}: its samples have {lengths.min():,} to {lengths.max():,} steps, and a model that learns takes "
            "one length; pad or cut them to one length"
        )
    return with_lengths(replace(data, lengths=None), lengths)


def _recorded_variable(file: _Arrays, name: str, shape: Shape) -> tuple[str, str] | None:
    layer, _, kind = name.rpartition(".")
    kind = kind.lower()
    if layer and kind in VARIABLES and not (layer.lower() == "inputs" and shape.input_parts):
        if layer not in shape.layers:
            raise NtcError(f"{file.path}: {name} names no layer; {suggest(layer, shape.layers)}")
        return layer, VARIABLES[kind]
    if name.lower() == "expected":
        return shape.output, OUT
    if name.lower() not in ("hidden", "membrane"):
        return None

    size = math.prod(file.read(name).shape[2:])
    fits = [n for n in shape.layers if shape.layers[n] == size and n not in shape.without_membrane]
    fits = [name for name in fits if kind == "membrane" or name != shape.output]
    kind = "spikes" if kind == "hidden" else kind
    if len(fits) == 1:
        return fits[0], VARIABLES[kind]
    log.warning(f"{file.path}: {name} fits {len(fits)} layers and is not used; name it LAYER.{kind}")
    return None

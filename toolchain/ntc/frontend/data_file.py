"""Reads a data file against the shape of a model."""

import difflib
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError, suggest
from ntc.frontend.numpy_files import NumpyFile
from ntc.ir.arrays import OUT, Array
from ntc.ir.learned import NO_LABEL

VARIABLES = {"spikes": OUT, "membrane": "v"}
MEANT = {"expected": "expected", "outputs": "expected", "labels": "labels", "targets": "labels"}

log = logging.getLogger("ntc")


@dataclass(frozen=True)
class Shape:
    inputs: int
    layers: Mapping[str, int]  # sizes by name, without the input
    output: str  # the layer that `expected` records
    classes: int = 0  # of the layers that take labels, if there are any
    learners: frozenset[str] = frozenset()  # they have no membrane


def read_data(path: Path, shape: Shape) -> Data:
    file = NumpyFile(path)
    if file.names == [""]:
        file.read("")
        raise NtcError(f"{path}: a data file names its arrays; save it with numpy.savez(path, inputs=...)")
    names = {name.lower(): name for name in file.names}
    if "inputs" not in names:
        held = ", ".join(file.names) or "none"
        raise NtcError(f"{path}: no array is named inputs (it holds: {held}); use numpy.savez(path, inputs=...)")

    inputs = file.read(names["inputs"])
    if inputs.ndim < 2 or math.prod(inputs.shape[2:]) != shape.inputs:
        raise NtcError(
            f"{path}: inputs has the shape {list(inputs.shape)}, and this model needs [samples, steps, {shape.inputs}]"
        )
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
            if key[0] in shape.learners and key[1] != OUT:
                raise NtcError(f"{path}: {name} would be of layer {key[0]!r}, which has none; rename or remove it")
            recordings[key] = values.reshape(samples, steps, size)

    for name in names:
        for close in difflib.get_close_matches(name, MEANT, n=1, cutoff=0.75):
            if MEANT[close] not in names:
                log.warning(f"{path}: {names[name]} is not read; did you mean {MEANT[close]}?")

    labels = _labels(file, names["labels"], samples, shape) if "labels" in names else None
    return Data(path, inputs.reshape(samples, steps, -1), labels, recordings)


def _recorded_variable(file: NumpyFile, name: str, shape: Shape) -> tuple[str, str] | None:
    layer, _, kind = name.rpartition(".")
    kind = kind.lower()
    if layer and kind in VARIABLES:
        if layer not in shape.layers:
            raise NtcError(f"{file.path}: {name} names no layer; {suggest(layer, shape.layers)}")
        return layer, VARIABLES[kind]
    if name.lower() == "expected":
        return shape.output, OUT
    if name.lower() not in ("hidden", "membrane"):
        return None

    size = math.prod(file.read(name).shape[2:])
    fits = [n for n in shape.layers if shape.layers[n] == size and (kind == "membrane" or n != shape.output)]
    kind = "spikes" if kind == "hidden" else kind
    if len(fits) == 1:
        return fits[0], VARIABLES[kind]
    log.warning(f"{file.path}: {name} fits {len(fits)} layers and is not used; name it LAYER.{kind}")
    return None


def _labels(file: NumpyFile, name: str, samples: int, shape: Shape) -> Array:
    labels, classes = file.read(name), shape.layers[shape.output]
    if labels.size != samples:
        raise NtcError(f"{file.path}: labels has the shape {list(labels.shape)}, and needs [{samples}]: a class each")
    labels = labels.ravel()
    if shape.classes:
        if (wrong := ~np.isin(labels, np.arange(NO_LABEL, shape.classes))).any():
            raise NtcError(
                f"{file.path}: labels[{wrong.argmax()}] is {labels[wrong.argmax()]}, and a label is a class, "
                f"0..{shape.classes - 1}, or {NO_LABEL} for none; renumber the labels, or raise `classes`"
            )
        return labels.astype(np.int64)
    if (wrong := ~np.isin(labels, np.arange(max(classes, 2)))).any():
        raise NtcError(
            f"{file.path}: labels[{wrong.argmax()}] is {labels[wrong.argmax()]}, and a label is the index of an "
            f"output, 0..{classes - 1}; renumber the labels, or leave them out"
        )
    return labels

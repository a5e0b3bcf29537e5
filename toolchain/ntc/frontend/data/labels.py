"""The right answers in a data file: a class for each sample or step, or a regression's values."""

from dataclasses import replace

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.data.layout import Shape
from ntc.ir.arrays import Array
from ntc.ir.learned import NO_LABEL

OTHER_ORDER = {
    False: "If the arrays are [steps, samples, ...], pass --time-first to `ntc init`, or add "
    "`data_format: {time_first: true}` to net.yaml",
    True: "If the arrays are [samples, steps, ...], remove `time_first`",
}


def with_labels(data: Data, labels: Array, shape: Shape) -> Data:
    (samples, steps), outputs = data.inputs.shape[:2], shape.outputs
    if labels.size == samples:
        return replace(data, labels=_classes(data, labels.ravel(), shape))
    one_hot = labels.shape[:2] == (samples, shape.classes or outputs) and np.isin(labels, (0, 1)).all()
    if one_hot and (labels.sum(axis=1) == 1).all():
        raise NtcError(f"{data.path}: the labels seem to be one-hot; save labels.argmax(1)")
    by_step = None if shape.classes else _by_step(data, labels, 1, shape)
    if by_step is None:
        hint = f". {OTHER_ORDER[bool(shape.format.time_first)]}" if labels.size == steps else ""
        needs = f"[{samples}]: a class each" + f", or [{samples}, {steps}] for one at each step" * (not shape.classes)
        raise NtcError(f"{data.path}: labels has the shape {list(labels.shape)}, and needs {needs}{hint}")
    by_step = np.where(data.unpadded, by_step[..., 0], np.int64(NO_LABEL))
    return replace(data, step_labels=_classes(data, by_step, shape))


def with_targets(data: Data, name: str, targets: Array, shape: Shape) -> Data:
    (samples, steps), outputs = data.inputs.shape[:2], shape.outputs
    if (by_step := _by_step(data, targets, outputs, shape)) is not None:
        return replace(data, targets=by_step)
    if targets.size != samples * outputs or (samples > 1 and len(targets) != samples):
        raise NtcError(
            f"{data.path}: {name} has the shape {list(targets.shape)}, and this regression needs "
            f"[{samples}, {steps}, {outputs}], or [{samples}, {outputs}] for each sample's last step"
        )
    return replace(data, targets=targets.reshape(samples, outputs))


def _by_step(data: Data, values: Array, size: int, shape: Shape) -> Array | None:
    """As [samples, steps, size], if they are that."""
    lead = data.inputs.shape[:2]
    if values.size != lead[0] * lead[1] * size:
        return None
    if lead[0] == 1 and values.shape[:1] == lead[1:]:  # a bare series
        return values.reshape(*lead, size)
    values = values.swapaxes(0, 1) if shape.format.time_first and values.ndim > 1 else values
    return values.reshape(*lead, size) if values.shape[:2] == lead else None


def _classes(data: Data, labels: Array, shape: Shape) -> Array:
    classes, optional = shape.classes or shape.output_classes, bool(shape.classes) or labels.ndim > 1
    given = labels[labels != NO_LABEL] if optional else labels
    if not shape.classes and given.size and (given.min(), given.max()) == (1, classes):
        raise NtcError(f"{data.path}: the labels seem to start at 1, and classes start at 0; subtract 1")
    if (wrong := ~np.isin(labels, np.arange(NO_LABEL if optional else 0, classes))).any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        meaning = "a class" if shape.classes else "the index of an output"
        remedy = "raise `classes`" if shape.classes else "leave them out; for a regression, state `class: none`"
        raise NtcError(
            f"{data.path}: labels{list(place)} is {labels[place]}, and a label is {meaning}, 0..{classes - 1}"
            f"{f', or {NO_LABEL} for none' * optional}; renumber the labels, or {remedy}"
        )
    return labels.astype(np.int64)

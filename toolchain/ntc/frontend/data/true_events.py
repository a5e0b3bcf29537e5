"""Reads a table of the events that really happened: a row for each, with its start, its end and its class."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError, require_file, suggest
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.sound import SOUNDS
from ntc.frontend.data.table import Table, read_table
from ntc.frontend.data.times import SECONDS, named_units
from ntc.ir.arrays import Floats, Ints
from ntc.ir.class_rule import Detecting, class_index, folded_name
from ntc.verify.events import Events

UNIT = f"([ _]time)?([ _](s|sec|seconds|{'|'.join(SECONDS)}))?"
ROLES = {
    "start": re.compile(f"(start|onset|begin|time|seconds){UNIT}"),
    "end": re.compile(f"(end|offset|stop|finish){UNIT}"),
    "duration": re.compile(f"(duration|length){UNIT}"),
    "class": re.compile(r"class|(event[ _])?label|event|word|keyword|digit"),
    "file": re.compile(r"file[ _]?(name)?|sample|recording"),
}
WITHOUT_HEADER = {2: ("start", "class"), 3: ("start", "end", "class")}  # the second is Audacity's label track


def read_events(path: Path, data: Data, shape: Shape, detecting: Detecting, period: float) -> Events:
    require_file(path)
    table = read_table(path, False, shape.format.decimal, _names_a_role, may_sum=False)
    columns = _columns(table)
    times = {role: _seconds(table, columns[role], shape) for role in ("start", "end", "duration") if role in columns}
    starts, ends = times["start"], times.get("end", times["start"] + times.get("duration", 0))
    samples, labels = _samples(table, columns.get("file"), data), _labels(table, columns["class"], shape)
    if (wrong := (starts < 0) | (ends < starts)).any():
        raise table.error(int(wrong.argmax()), "an event starts at 0 or later, and ends no sooner; correct the row")
    if (late := starts > data.steps[samples] * period).any():
        row = int(late.argmax())
        message = f"this event starts after {starts[row]:g} s, when {data.path} has ended; give the times in seconds"
        raise table.error(row, message)
    order = np.lexsort((starts, samples))
    order = order[labels[order] != detecting.background]
    return Events(samples[order], starts[order], ends[order], labels[order], shape.format.answer_within)


def _names_a_role(name: str) -> bool:
    return any(role.fullmatch(name) for role in ROLES.values())


def _columns(table: Table) -> dict[str, int]:
    if not any(table.names) and len(table.names) in WITHOUT_HEADER:
        return {role: column for column, role in enumerate(WITHOUT_HEADER[len(table.names)])}
    found = {role: [c for c, name in enumerate(table.names) if each.fullmatch(name)] for role, each in ROLES.items()}
    for role, columns in found.items():
        if len(columns) > 1 or (not columns and role in ("start", "class")):
            raise NtcError(
                f"{table.path}: {len(columns) or 'none'} of its columns could be the {role} of an event; "
                "head them `start`, `end` and `class`"
            )
    return {role: columns[0] for role, columns in found.items() if columns}


def _seconds(table: Table, column: int, shape: Shape) -> Floats:
    unit = next(iter(named_units(table.headings[column])), 1)
    return table.numbers([column], shape.format.decimal).ravel() * unit


def _labels(table: Table, column: int, shape: Shape) -> Ints:
    classes, texts = shape.output_classes, table.text(column)
    labels = [class_index(text, shape.class_names, classes) for text in texts]
    if None in labels:
        text = texts[row := labels.index(None)]
        remedy = suggest(text, shape.class_names) if shape.class_names else f"give a number, 0..{classes - 1}"
        raise table.error(row, f"there is no class {text!r:.40}; {remedy}")
    return np.array(labels, np.int64)


def _samples(table: Table, column: int | None, data: Data) -> Ints:
    if column is None and len(data) > 1:
        raise NtcError(f"{table.path}: {data.path} has {len(data):,} samples; add a column `file` or `sample` for them")
    if column is None:
        return np.zeros(len(table.rows), np.int64)
    names = [PurePosixPath(name) for name in data.files or map(str, range(len(data)))]
    by_name, by_ending = {name: sample for sample, name in enumerate(names)}, defaultdict(list)
    for sample, name in enumerate(names):
        for ending in _endings(name):
            by_ending[ending].append(sample)
    samples = []
    for row, text in enumerate(table.text(column)):
        name = PurePosixPath(text.replace("\\", "/"))
        endings = _endings(name)  # a folder in the table counts only where the data's files lie in folders
        fitting = [by_name[name]] if name in by_name else by_ending[endings[0] if names[0].parent.name else endings[-1]]
        if len(fitting) != 1:
            fault = f"{len(fitting)} samples that could be" if fitting else "no sample"
            raise table.error(row, f"{data.path} has {fault} {text!r:.60}; correct or remove the row")
        samples += fitting
    return np.array(samples, np.int64)


def _endings(path: PurePosixPath) -> list[str]:
    """The name with its folder, if it has one, and then alone; in any letter case, and without a sound's suffix."""
    name = path.stem if path.suffix.lower() in SOUNDS else path.name
    return [folded_name(each) for each in ([f"{path.parent.name}/{name}"] if path.parent.name else []) + [name]]

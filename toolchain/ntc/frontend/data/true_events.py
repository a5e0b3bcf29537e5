"""Reads a table of the events that really happened: a row for each, with its start, its end and its class."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from ntc.data import Data
from ntc.errors import NtcError, require_file, suggest
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.table import Table, read_table
from ntc.ir.arrays import Floats, Ints
from ntc.ir.class_rule import Detecting, class_index
from ntc.verify.events import Events

UNIT = r"([ _]time)?([ _](s|sec|seconds|ms))?"
ROLES = {
    "start": re.compile(f"(start|onset|begin|time|seconds){UNIT}"),
    "end": re.compile(f"(end|offset|stop){UNIT}"),
    "class": re.compile(r"class|(event[ _])?label|event|word|keyword|digit"),
    "file": re.compile(r"file[ _]?(name)?|sample|recording"),
}
WITHOUT_HEADER = {2: ("start", "class"), 3: ("start", "end", "class")}  # the second is Audacity's label track
MILLISECONDS = re.compile(r"(?<![a-z])(ms|msec|millis\w*)\b", re.IGNORECASE)


def read_events(path: Path, data: Data, shape: Shape, detecting: Detecting, period: float) -> Events:
    require_file(path)
    table = read_table(path, False, shape.format.decimal, lambda name: any(r.fullmatch(name) for r in ROLES.values()))
    columns = _columns(table)
    starts, ends = (_seconds(table, columns.get(role, columns["start"]), shape) for role in ("start", "end"))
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
    times = table.numbers([column], shape.format.decimal).ravel()
    return times / 1000 if MILLISECONDS.search(table.headings[column]) else times


def _labels(table: Table, column: int, shape: Shape) -> Ints:
    classes, texts = shape.layers[shape.output], table.text(column)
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
    known = {name.casefold(): k for k, name in enumerate(data.files or map(str, range(len(data))))}
    stems = [PurePosixPath(name).stem for name in known]
    known |= {stem: k for k, stem in enumerate(stems) if stems.count(stem) == 1}
    samples = []
    for row, text in enumerate(table.text(column)):
        name = text.replace("\\", "/").casefold()
        if (sample := known.get(name, known.get(PurePosixPath(name).stem))) is None:
            raise table.error(row, f"{data.path} has no sample {text!r:.60}; correct or remove the row")
        samples.append(sample)
    return np.array(samples, np.int64)

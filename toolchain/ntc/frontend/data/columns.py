"""Gives the columns of a table their meaning: a row is a step, or an event."""

import itertools
import logging
import re
from pathlib import Path

import numpy as np

from ntc.errors import NtcError, suggest
from ntc.frontend.data.events import frames
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.table import Table, plain_name, read_table
from ntc.ir.arrays import Array

SAMPLE = re.compile(r"(sample|trial|recording)[ _-]?(id|index|no\.?|number)?")
LABEL = re.compile(r"labels?|class")
EXPECTED = re.compile(r"expected[ _.-]?\d*")
CLOCK = re.compile(r"|t|(time|timestamp|date|datetime)([ _-]\w+)?|step|index|unnamed: 0")

log = logging.getLogger("ntc")


def table_arrays(path: Path, shape: Shape) -> tuple[dict[str, Array], tuple[str, ...]]:
    """As a .npz file would hold them, and the names of the input columns if they have any."""
    table = read_table(path, shape.inputs == 1, shape.format.decimal)
    names, decimal = table.names, shape.format.decimal

    def named(pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(names) if pattern.fullmatch(name)]

    samples = _samples(table, named(SAMPLE))
    roles = {*named(SAMPLE), *named(LABEL), *named(EXPECTED)}
    rest = [column for column in range(len(names)) if column not in roles]
    arrays, header = {}, []
    if {"t", "x"} <= set(names) and ("p" in names or shape.format.bin) and not shape.format.columns and len(rest) <= 5:
        fields = [field for field in "txyp" if field in names]
        values = table.numbers([names.index(field) for field in fields], decimal)
        arrays["inputs"] = frames(path, [dict(zip(fields, values[rows].T, strict=True)) for rows in samples], shape)
    else:
        _check_lengths(table, samples)
        chosen = _inputs(table, rest, shape)
        header = [names[column] for column in chosen]
        arrays["inputs"] = table.numbers(chosen, decimal)[np.array(samples)]
        if named(EXPECTED):
            arrays["expected"] = table.numbers(named(EXPECTED), decimal)[np.array(samples)]
    if named(LABEL):
        labels = table.numbers(named(LABEL)[:1], decimal).ravel()
        for rows in samples:
            if (changed := labels[rows] != labels[rows[0]]).any():
                remedy = "number the samples in a column named `sample`, or rename this one"
                raise table.error(rows[changed.argmax()], f"the label changes within a sample; {remedy}")
        arrays["labels"] = labels[[rows[0] for rows in samples]]
    return arrays, tuple(header) if len(set(header) - {""}) == len(header) else ()


def _samples(table: Table, columns: list[int]) -> list[list[int]]:
    """The rows of each. Loggers also call a row's own number `sample`: that one changes on every row."""
    keys = {column: table.text(column) for column in columns}
    grouping = [column for column in columns if any(a == b for a, b in itertools.pairwise(keys[column]))]
    if not grouping and columns and any(map(LABEL.fullmatch, table.names)):
        grouping = [column for column in columns if len(set(keys[column])) == len(table.rows)][:1]
    elif not grouping and any(len(set(each)) < len(each) for each in keys.values()):
        log.warning(f"{table.path}: {table.names[columns[0]]} changes on every row, so the file is read as one sample")
    groups: dict[tuple[str, ...], list[int]] = {}
    for row in range(len(table.rows)):
        key = tuple(keys[column][row] for column in grouping)
        rows = groups.setdefault(key, [])
        if "" in key or (rows and rows[-1] != row - 1):
            fault = "names no sample" if "" in key else "goes back to an earlier sample"
            raise table.error(row, f"the row {fault}; fill that column in, and keep each sample's rows together")
        rows.append(row)
    return list(groups.values())


def _check_lengths(table: Table, samples: list[list[int]]) -> None:
    for rows in samples:
        if len(rows) != len(samples[0]):
            lengths = f"this sample has {len(rows)} rows and the first has {len(samples[0])}"
            raise table.error(rows[0], f"{lengths}; pad or cut them to one length")


def _inputs(table: Table, rest: list[int], shape: Shape) -> list[int]:
    names, wanted = table.names, shape.format.columns
    if wanted and any(names):
        for name in wanted:
            if names.count(plain_name(name)) != 1:
                hint = suggest(name, filter(None, names))
                raise NtcError(f"{table.path}: it needs exactly one column named {name!r}; {hint}")
        chosen = [names.index(plain_name(name)) for name in wanted]
    else:
        chosen = [column for column in rest if not (any(names) and CLOCK.fullmatch(names[column]))]
        chosen = [column for column in chosen if table.has_numbers(column)]
        if sorted(names[column] for column in chosen) == sorted(shape.known_columns):
            chosen = [names.index(name) for name in shape.known_columns]
    if len(chosen) != shape.inputs:
        listed = ", ".join(names[column] for column in chosen[:12])
        found = f"{len(chosen)} columns of input" + (f" ({listed})" if any(names) else ", without a header")
        halves = ' If 1,5 is one number, add `data_format: {decimal: ","}`.' * (shape.inputs == 1 and len(chosen) == 2)
        raise NtcError(
            f"{table.path}: it has {found}, and the model takes {shape.inputs}.{halves} A row is one step; "
            "to pick columns by their header, add `data_format: {columns: [NAME, ...]}` to net.yaml"
        )
    return chosen

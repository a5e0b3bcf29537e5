"""Gives the columns of a table their meaning: a row is a step, a sample within a step's block, or an event."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntc import limits
from ntc.errors import NtcError, suggest
from ntc.frontend.data.clocks import COUNTER, PERHAPS_TIME, TIME, Clocks
from ntc.frontend.data.events import frames
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.table import Table, plain_name, read_table
from ntc.frontend.names import natural_order
from ntc.ir.arrays import Array, Floats

SAMPLE = re.compile(r"(sample|trial|recording)[ _-]?(id|index|no\.?|number)?")
ROW_NUMBER = re.compile(r"sample[ _-]?(index|no\.?|number)")
LABEL = re.compile(r"labels?|class")
EXPECTED = re.compile(r"expected[ _.-]?\d*")
EVENT_FIELDS = {"time": "t", "timestamp": "t", "ts": "t", "polarity": "p", "pol": "p"}
SUMMED_MIN = 3  # values that make up a sum, before it is no coincidence


def table_arrays(path: Path, shape: Shape) -> tuple[dict[str, Array], tuple[str, ...]]:
    """As a .npz file would hold them, and the names of the input columns if they have any."""
    if shape.sampling is None or shape.sampling.block == 1:
        return _row_arrays(path, shape)
    arrays, columns = _row_arrays(path, replace(shape, inputs=shape.sampling.channels))
    return _in_blocks(path, arrays, shape.sampling.block), columns


def _in_blocks(path: Path, arrays: dict[str, Array], block: int) -> dict[str, Array]:
    """Rows that do not fill a last block are left out. Zeros behind them would be a jump, for a sensor with a bias."""
    samples, rows = arrays["inputs"].shape[:2]
    lengths = arrays.get("lengths", np.full(samples, rows))
    if lengths.min() < block:
        raise NtcError(
            f"{path}: sample {lengths.argmin()} has {lengths.min():,} rows, and one step takes a block of {block:,}; "
            "record for longer, or remove it"
        )
    blocks = {"inputs": arrays["inputs"][:, : rows - rows % block].reshape(samples, rows // block, -1)}
    if "expected" in arrays:
        blocks["expected"] = arrays["expected"][:, block - 1 :: block]
    return arrays | blocks | {"lengths": lengths // block}


def _row_arrays(path: Path, shape: Shape) -> tuple[dict[str, Array], tuple[str, ...]]:
    given = set(map(plain_name, (*(shape.format.columns or ()), *shape.known_columns)))

    def is_known(name: str) -> bool:
        return name in given or any(
            role.fullmatch(name) for role in (SAMPLE, LABEL, EXPECTED, TIME, COUNTER, PERHAPS_TIME)
        )

    table = read_table(path, shape.inputs == 1, shape.format.decimal, is_known)
    names, decimal = table.names, shape.format.decimal

    def named(pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(names) if pattern.fullmatch(name)]

    samples = _samples(table, named(SAMPLE))
    roles = {*named(SAMPLE), *named(LABEL), *named(EXPECTED)}
    expected = sorted(named(EXPECTED), key=lambda column: int(re.sub(r"\D", "", names[column]) or 0))
    rest = [column for column in range(len(names)) if column not in roles]
    arrays, header = {}, []
    held = [EVENT_FIELDS.get(name, name) if shape.format.bin and "t" not in names else name for name in names]
    if {"t", "x"} <= set(held) and ("p" in held or shape.format.bin) and not shape.format.columns and len(rest) <= 5:
        fields = [field for field in "txyp" if field in held]
        values = table.numbers([held.index(field) for field in fields], decimal)
        arrays["inputs"] = frames(
            path, [dict(zip(fields, values[rows.start : rows.stop].T, strict=True)) for rows in samples], shape
        )
    else:
        stated = _stated_inputs(table, shape) or _known_inputs(table, shape)
        clocks = Clocks(table, samples, [column for column in rest if column not in stated], decimal)
        ignored = clocks.ignored(None if stated else shape.inputs)
        chosen = _counted(table, stated or _other_inputs(table, rest, ignored, shape), ignored, shape)
        _check_no_name_moved(table, chosen, shape)
        header, values = [table.full_names[column] for column in chosen], table.numbers(chosen, decimal)
        _check_no_total(table, values)
        unread = [column for column in ignored if column not in chosen]
        if backwards := clocks.backwards(unread):
            samples = _oldest_first(table, samples, named(SAMPLE))
        for dt in shape.dt:
            clocks.check_interval(unread, dt)
        if shape.sampling:
            clocks.check_rate(unread, shape.sampling.rate)
        if shape.format.gaps == "refuse":
            clocks.check_no_gap(unread, backwards)
            # A step that has lost its values would still have its time, its number or its label.
            if table.empty_line and not (unread or roles):
                raise NtcError(
                    f"{path}:{table.empty_line}: this row is empty, which may be a step without values; "
                    "fill it in or remove it, or add `data_format: {gaps: join}` to net.yaml"
                )
        padded = _padded(path, samples, shape.inputs + len(expected))
        arrays["inputs"], arrays["lengths"] = values[padded], np.array(list(map(len, samples)))
        if expected:
            arrays["expected"] = table.numbers(expected, decimal)[padded]
    if named(LABEL):
        labels = table.numbers(named(LABEL)[:1], decimal).ravel()
        for rows in samples:
            if (changed := labels[rows] != labels[rows[0]]).any():
                remedy = "number the samples in a column named `sample`, or rename this one"
                raise table.error(rows[changed.argmax()], f"the label changes within a sample; {remedy}")
        arrays["labels"] = labels[[rows[0] for rows in samples]]
    return arrays, tuple(header) if len(set(header) - {""}) == len(header) else ()


def _samples(table: Table, columns: list[int]) -> list[range]:
    """The rows of each. Loggers also call a row's own number `sample`: that one changes on every row."""
    keys, count = {column: table.text(column) for column in columns}, len(table.rows)
    grouping = [column for column in columns if any(a == b for a, b in itertools.pairwise(keys[column]))]
    if not grouping and columns and any(map(LABEL.fullmatch, table.names)):
        grouping = [column for column in columns if len(set(keys[column])) == count][:1]
    if not grouping:
        for column in (column for column in columns if len(set(keys[column])) < count):
            if not ROW_NUMBER.fullmatch(table.names[column]):
                raise NtcError(
                    f"{table.path}: column {table.describe(column)} changes on every row, and repeats. If it numbers "
                    "the samples, sort the rows by it; if it counts rows, name it `sample index`"
                )
        return [range(count)]
    cells, seen = np.array([keys[column] for column in grouping], object).T, set()
    starts = [0, *(1 + np.flatnonzero((cells[1:] != cells[:-1]).any(axis=1))).tolist()]
    for row, key in zip(starts, map(tuple, cells[starts].tolist()), strict=True):
        if "" in key or key in seen:
            fault = "names no sample" if "" in key else "goes back to an earlier sample"
            raise table.error(row, f"the row {fault}; fill that column in, and keep each sample's rows together")
        seen.add(key)
    return list(itertools.starmap(range, itertools.pairwise([*starts, count])))


def _padded(path: Path, samples: list[range], size: int) -> Array:
    """The rows of each sample, with its last one repeated to the length of the longest."""
    steps = max(map(len, samples))
    if len(samples) * steps * size * np.float64().itemsize > limits.FRAME_BYTES:
        raise NtcError(
            f"{path}: {len(samples):,} samples of up to {steps:,} steps are past the limit of {limits.FRAME_BYTES:,} "
            "bytes; put the longest in a file of their own"
        )
    first, stride, length = np.array([(rows.start, rows.step, len(rows)) for rows in samples]).T[..., None]
    return np.asarray(first + stride * np.minimum(np.arange(steps), length - 1))


def _check_no_total(table: Table, values: Floats) -> None:
    """A spreadsheet's last row of sums need not say so."""
    steps, last = values[:-1], values[-1]
    far_out = (np.count_nonzero(steps, axis=0) >= SUMMED_MIN) & (abs(last) > 1.5 * abs(steps).max(axis=0, initial=0))
    if far_out.sum() >= min(2, len(last)) and len(steps) * len(last) > 8 and np.allclose(steps.sum(axis=0), last):
        raise table.error(len(steps), "this row is the sum of those above it; remove it, or put `Total` in front of it")


def _oldest_first(table: Table, samples: list[range], columns: list[int]) -> list[range]:
    """The samples turn round too if their numbers fall."""
    keys = [" ".join(table.rows.row(rows[0])[column] for column in columns) for rows in samples]
    return [rows[::-1] for rows in (samples[::-1] if keys[::-1] == natural_order(keys) else samples)]


def _stated_inputs(table: Table, shape: Shape) -> list[int]:
    if not shape.format.columns or not any(table.names):
        return []
    found = {name: table.find(name) for name in shape.format.columns}
    for name in (name for name, columns in found.items() if len(columns) != 1):
        hint = suggest(name, filter(None, table.full_names))
        raise NtcError(f"{table.path}: it needs exactly one column named {name!r}; {hint}")
    return [found[name][0] for name in shape.format.columns]


def _known_inputs(table: Table, shape: Shape) -> list[int]:
    """Those of the model's own table, if all are here."""
    found = [columns[0] for name in shape.known_columns if len(columns := table.find(name)) == 1]
    return found if len(set(found)) == len(shape.known_columns) else []


def _other_inputs(table: Table, rest: list[int], ignored: list[int], shape: Shape) -> list[int]:
    # An input of the model's own table stays one, though it may rise throughout this one as a clock does.
    known = set(map(plain_name, shape.known_columns))
    return [c for c in rest if (c not in ignored or table.names[c] in known) and table.has_numbers(c)]


def _check_no_name_moved(table: Table, chosen: list[int], shape: Shape) -> None:
    """A table may name its inputs otherwise than the model's own does, but not by the name of another input."""
    inputs = set(chosen)
    for place, name in enumerate(shape.known_columns):
        if (found := inputs.intersection(table.find(name))) and chosen[place] not in found:
            raise NtcError(
                f"{table.path}: column {name!r} is input {chosen.index(min(found)) + 1} here, and input {place + 1} "
                f"in the model's own data; name the columns as there: {', '.join(shape.known_columns):.200}"
            )


def _counted(table: Table, chosen: list[int], ignored: list[int], shape: Shape) -> list[int]:
    names = table.names
    if len(chosen) != shape.inputs:
        listed = ", ".join(names[column] for column in chosen[:12])
        found = f"{len(chosen)} columns of input" + (f" ({listed})" if any(names) else ", without a header")
        if len(chosen) < shape.inputs and (times := [names[column] for column in ignored if names[column]]):
            found += f" beside the time in {', '.join(times)}"
        filled = table.rows.holding(bool, list(range(len(names))))
        if len(chosen) < shape.inputs and (empty := [n for c, n in enumerate(names) if n and c not in filled]):
            found += f", nothing under {empty[0]!r}"
        halves = ' If 1,5 is one number, add `data_format: {decimal: ","}`.' * (shape.inputs == 1 and len(chosen) == 2)
        row = "holds one value of each channel" if shape.sampling and shape.sampling.block > 1 else "is one step"
        raise NtcError(
            f"{table.path}: it has {found}, and the model takes {shape.inputs}.{halves} A row {row}; "
            "to pick columns by their header, add `data_format: {columns: [NAME, ...]}` to net.yaml"
        )
    return chosen

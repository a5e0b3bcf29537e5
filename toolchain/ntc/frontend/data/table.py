"""Finds the table in a CSV or TSV file: its separator, its header among title rows, and its numbers."""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.numpy_files import checked_numbers
from ntc.ir.arrays import Floats

SEPARATORS = "\t;|, "  # by preference: a comma beside any other is a decimal mark
ROWS_SURVEYED = 200
TITLE_ROWS = 50
NUMBER = re.compile(r"[-+\u2212]?(?=[.,]?\d)[\d.,'\u00a0\u202f]*([eE][-+]?\d+)?|true|false", re.IGNORECASE)
MISSING = re.compile(r"[-+]?(nan|inf)|#?n/a|na|null|none|#[A-Z/0]+[!?]", re.IGNORECASE)
SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|std|stdev|sd|count"
    r"|std\.? ?dev|standard deviation|variance|summe|gesamt|mittelwert)[.:]?",
    re.IGNORECASE,
)
FOOTER_ROWS = 10
TIME_UNITS = {"s", "sec", "ms", "us"}
PLAIN = str.maketrans({"\u2212": "-", "'": None, "\u00a0": None, "\u202f": None})
TRUTHS = {"true": "1", "false": "0"}

log = logging.getLogger("ntc")

Row = tuple[int, list[str]]
"""A line number, and the cells up to the last that is not empty."""


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    separator: str
    names: list[str]  # in lower case, without units in brackets; empty strings if there is no header
    rows: list[Row]
    headings: list[str]  # all that stands above each column, with its unit

    def text(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def has_numbers(self, column: int) -> bool:
        return any(map(NUMBER.fullmatch, self.text(column)))

    def describe(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else str(column + 1)

    def error(self, row: int, message: str) -> NtcError:
        return NtcError(f"{self.path}:{self.rows[row][0]}: {message}")

    def numbers(self, columns: list[int], decimal: str | None) -> Floats:
        """[rows, columns]"""
        cells = [cells[column] for _, cells in self.rows for column in columns]
        distinct = set(cells)
        decimal = decimal or self._decimal_mark(distinct)
        values = {cell: number(cell, decimal) for cell in distinct}
        if None in values.values():
            index = next(index for index, cell in enumerate(cells) if values[cell] is None)
            column = columns[index % len(columns)]
            held = f"holds {cells[index]!r:.40}" if cells[index] else "is empty"
            name = self.describe(column)
            raise self.error(index // len(columns), f"column {name} {held}; put a number there, or remove the row")
        numbers = np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
        return checked_numbers(numbers.reshape(len(self.rows), -1), str(self.path))

    def _decimal_mark(self, cells: set[str]) -> str:
        misfits = {mark: sum(number(cell, mark) is None for cell in cells) for mark in ".,"}
        marked = sorted(cell for cell in cells if "." in cell or "," in cell)
        if misfits["."] != misfits[","] or not marked or (self.separator != ";" and "," not in "".join(marked)):
            return min(misfits, key=misfits.__getitem__)
        row = next(index for index, (_, row) in enumerate(self.rows) if marked[0] in row)
        raise self.error(
            row,
            f"{marked[0]} could be a fraction or a number of thousands; "
            'state the decimal mark in net.yaml, as in `data_format: {decimal: ","}`',
        )


def number(cell: str, decimal: str) -> float | None:
    if not NUMBER.fullmatch(cell):
        return None
    whole, _, fraction = TRUTHS.get(cell.lower(), cell).translate(PLAIN).partition(decimal)
    grouping = "," if decimal == "." else "."
    if grouping in whole and not re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+", whole):
        return None
    try:
        return float(whole.replace(grouping, "") + (f".{fraction}" if fraction else ""))
    except ValueError:
        return None


def plain_name(name: str) -> str:
    return re.sub(r"\s*[(\[].*", "", name).strip().lower()


def read_table(path: Path, single_column: bool, decimal: str | None, is_known: Callable[[str], bool]) -> Table:
    """For a `single_column`, a line such as 1,5 is one number if a header or `decimal` says so.

    A row with a name that `is_known` is the header, rather than a title or a row of units.
    """
    if path.stat().st_size > limits.TABLE_BYTES:
        raise NtcError(f"{path}: past the limit of {limits.TABLE_BYTES:,} bytes for a table; save it as .npz")
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    lines = str(text or "").splitlines()
    try:
        surveys = {mark: _rows(lines[:ROWS_SURVEYED], mark) for mark in SEPARATORS}
        separator = max(surveys, key=lambda mark: _fit(surveys[mark], mark, single_column, decimal))
        rows = _rows(lines, separator)
    except csv.Error as error:
        raise NtcError(f"{path}: not a table ({error}); save it as CSV") from None
    if not any(NUMBER.fullmatch(cell) for _, cells in rows for cell in cells):
        raise NtcError(f"{path}: it holds no numbers; save a table with a row for each step, as CSV")

    rows = _without_summaries(rows)
    filled = sorted({column for _, cells in rows for column, cell in enumerate(cells) if cell})
    if len(filled) <= filled[-1]:  # a spreadsheet's spare columns
        rows = [(line, [cells[column] for column in filled if column < len(cells)]) for line, cells in rows]
    width = _width(rows)
    start = _first_data_row(rows, width)
    if width == 1 and start > 1 and re.search(r"\d[.,\uff0e]\d", rows[start - 1][1][0]):
        start -= 1  # a damaged first value, not a header below a title
    if width == 1:
        _check_no_gap(path, lines, rows, start)
    above = [cells[cells[0] == "#" :] for _, cells in rows[:start]]
    names = _header(above, width, is_known)
    if len(names) > width:  # most rows leave the last columns empty, as with remarks
        rows = [(line, cells + [""] * (len(names) - len(cells))) for line, cells in rows]
        width = len(names)
    if width > 2 and not above and rows[start][1] == [str(column) for column in range(width)]:
        log.warning(
            f"{path}:{rows[start][0]}: this row is read as a step; if it numbers the columns, name them instead"
        )
    for line, cells in rows[start:]:
        if len(cells) != width and not _is_comment(cells):
            raise NtcError(f"{path}:{line}: this row has {len(cells)} values and the others {width}; correct it")
    headings = [" ".join(cells[column] for cells in above if len(cells) >= width) for column in range(width)]
    steps = [row for row in rows[start:] if not _is_comment(row[1])]
    _check_no_summary(path, steps)
    return Table(path, separator, names, steps, headings)


def _check_no_summary(path: Path, steps: list[Row]) -> None:
    """A row such as `Column total,9,12` at either end. Its words may as well be a remark on a step."""
    firsts = [next(filter(None, cells)) for _, cells in steps]
    for index in (*range(len(steps))[:1], *range(len(steps))[-FOOTER_ROWS:]):
        words = firsts[index]
        if any(map(SUMMARY.fullmatch, re.findall(r"\w+", words))) and firsts.count(words) == 1:
            raise NtcError(
                f"{path}:{steps[index][0]}: {words!r:.40} may sum up other rows; "
                "remove the row, or those words if it is a step"
            )


def _check_no_gap(path: Path, lines: list[str], rows: list[Row], start: int) -> None:
    """A single column's empty cell is saved as an empty line, or by pandas as "", and leaving it out shifts time."""
    steps = [line for line, cells in rows[start:] if not _is_comment(cells)]
    below_header = range(rows[start - 1][0] + 1 if start else 1, len(lines) + 1)
    gaps = [line for line in below_header if lines[line - 1].strip() == '""']
    double_spaced = len(steps) > 2 and set(np.diff(steps)) == {2}
    if steps and not double_spaced:
        gaps += [line for line in range(steps[0], steps[-1]) if not lines[line - 1].strip(SEPARATORS)]
    if gaps:
        raise NtcError(
            f"{path}:{min(gaps)}: this row is empty, which in a single column may be a missing value; "
            "put a number there, or remove the row"
        )


def _header(above: list[list[str]], width: int, is_known: Callable[[str], bool]) -> list[str]:
    """The names, from the rows above the numbers. It may name more columns than those fill."""
    rows = [[plain_name(name.lstrip("# ")) for name in cells] for cells in above if len(cells) >= width]
    # A title such as `Date,1 May` or `Rate,100` holds a number.
    rows = [names for names in rows if not any(name[:1].isdigit() for name in names)] or rows
    if width > 1 and len(rows) > 1 and (len(set(rows[-1])) < len(rows[-1]) or TIME_UNITS & set(rows[-1])):
        rows = rows[:-1] if any(map(is_known, rows[-2])) else rows  # the last holds units
    # Of two header rows, the second holds units. A single column's header stands last, below any title.
    fitting = [names for names in rows if len(names) == width][:: 1 if width > 1 else -1]
    return max(fitting or rows[-1:] or [[""] * width], key=lambda names: sum(map(is_known, names)))


def _without_summaries(rows: list[Row]) -> list[Row]:
    """Drops rows such as `Total,12,7`: those that close the table, and those whose word stands in place of a time."""
    firsts = [next((column, cell) for column, cell in enumerate(cells) if cell) for _, cells in rows]
    marked = [
        bool(SUMMARY.fullmatch(cell)) and any(map(NUMBER.fullmatch, row[1]))
        for (_, cell), row in zip(firsts, rows, strict=True)
    ]
    if not any(marked):
        return rows
    words, timed = Counter(firsts), Counter(column for column, cell in firsts if cell[0].isdigit())
    end = len(rows)
    while end > 1 and marked[end - 1] and words[firsts[end - 1]] == 1:
        end -= 1
    return [row for k, row in enumerate(rows[:end]) if not (marked[k] and 2 * timed[firsts[k][0]] > end)]


def _rows(lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader((line.strip(" ") for line in lines), delimiter=separator, skipinitialspace=True)
    rows = []
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((reader.line_num, cells))
    return rows


def _is_comment(cells: list[str]) -> bool:
    """Or the fence of a pasted table. A spreadsheet's #N/A, #DIV/0! or #### is a missing value."""
    return cells[0].startswith(("#", "```")) and not re.fullmatch(r"#[A-Z][A-Z/0]+[!?]?|###+", cells[0])


def _width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if any(map(NUMBER.fullmatch, cells)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fit(rows: list[Row], separator: str, single_column: bool, decimal: str | None) -> tuple[bool, ...]:
    """Whether it splits most lines into numbers, and whether it does so where that is what the model wants."""
    width = _width(rows)
    numeric = 2 * sum(len(cells) == width and any(map(NUMBER.fullmatch, cells)) for _, cells in rows) >= len(rows[:2])
    titled = any(len(cells) == width and not any(map(NUMBER.fullmatch, cells)) for _, cells in rows)
    halves = single_column and separator == "," and width == 2 and not titled
    halves = halves and (decimal == "," or not all(map(NUMBER.fullmatch, rows[0][1])))
    halves = halves and all(re.fullmatch(r"[-+]?\d+", cell) for _, cells in rows[-3:] for cell in cells)
    return numeric, width > 1 and not halves, not any(cells[-1].endswith(",") for _, cells in rows)


def _first_data_row(rows: list[Row], width: int) -> int:
    """Below the header a row with any number in it is data, so that a damaged one is reported and not skipped."""
    above = itertools.takewhile(lambda row: not all(map(NUMBER.fullmatch, row[1])), rows[:TITLE_ROWS])
    is_header = [
        len(cells) == width and not any(NUMBER.fullmatch(c) or MISSING.fullmatch(c) for c in cells)
        for _, cells in above
    ]
    titles = is_header.index(True) if any(is_header) else 0
    if sum(len(cells) == width for _, cells in rows[:titles]) > titles / 2 and width > 2:
        titles = 0  # those are data with a column of text, and the wordy row is a fault among them
    for index, (_, cells) in enumerate(rows[titles:], titles):
        numbers = [cell for cell in cells if NUMBER.fullmatch(cell) or MISSING.fullmatch(cell)]
        if numbers and not _is_comment(cells) and len(cells) in (width, len(numbers)):
            later = [row for _, row in rows[index + 1 : index + ROWS_SURVEYED]]
            if any(is_header) or not _numbers_its_columns(cells, numbers, later):
                return index
    return len(rows) - 1


def _numbers_its_columns(cells: list[str], numbers: list[str], later: list[list[str]]) -> bool:
    """pandas heads unnamed columns with 0, 1, 2. A short row of those is data, unless it is unlike all later ones."""
    if numbers != [str(column) for column in range(len(numbers))] or not later:
        return False
    named = any(NUMBER.fullmatch(below) and cell not in numbers for cell, below in zip(cells, later[0], strict=False))
    return named or len(numbers) > 3 or not any(row[-1].isdigit() for row in later)

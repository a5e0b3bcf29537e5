"""Finds the table in a CSV or TSV file: its separator, its header among title rows, and its numbers."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import charset_normalizer
import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.data.numbers import NUMBER, decimal_mark, numbers
from ntc.frontend.data.rows import Rows
from ntc.frontend.numpy_files import checked_numbers
from ntc.ir.arrays import Array, Floats

SEPARATORS = "\t;|, "  # by preference: a comma beside any other is a decimal mark
ROWS_SURVEYED = 200
TITLE_ROWS = 50
MISSING = re.compile(r"[-+]?(nan|inf)|#?n/a|na|null|none|#[A-Z/0]+[!?]", re.IGNORECASE)
# These stand for a missing value too, unless a name or a unit stands beside them.
PLACEHOLDER = re.compile(r"|[-\u2013\u2014]{1,2}|[?.*]+|missing|nil|err(or)?|ovf|overflow", re.IGNORECASE)
SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|std|stdev|sd|count"
    r"|std\.? ?dev|standard deviation|variance|summe|gesamt|mittelwert)[.:]?",
    re.IGNORECASE,
)
FOOTER_ROWS = 10
TIME_UNITS = {"s", "sec", "ms", "us"}
NUMBERED_COLUMNS = 16  # a first row that counts to this is no coincidence


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    separator: str
    names: list[str]  # in lower case, without units in brackets; empty strings if there is no header
    full_names: list[str]  # in lower case
    rows: Rows
    headings: list[str]  # all that stands above each column, with its unit
    empty_line: int | None  # the first amid the rows that is written as a row of empty cells

    def text(self, column: int) -> list[str]:
        return self.rows.column(column)

    def has_numbers(self, column: int) -> bool:
        return column in self._numeric

    @cached_property
    def _numeric(self) -> set[int]:
        return self.rows.holding(NUMBER.fullmatch, list(range(len(self.names))))

    def find(self, name: str) -> list[int]:
        """The columns of this name. What stands in brackets tells `acc (x)` from `acc (y)`, but may be only a unit."""
        return self._by_name.get(_letters(name)) or self._by_name.get(_letters(plain_name(name)), [])

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, names in enumerate(zip(self.names, self.full_names, strict=True)):
            for name in set(map(_letters, names)) - {""}:
                columns.setdefault(name, []).append(column)
        return columns

    def describe(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else str(column + 1)

    def error(self, row: int, message: str) -> NtcError:
        return NtcError(f"{self.path}:{self.rows.lines[row]}: {message}")

    def numbers(self, columns: list[int], decimal: str | None) -> Floats:
        """[rows, columns]"""
        mark = decimal or self._mark_of_first_rows(columns)
        if mark and (values := self.rows.plain_numbers(columns, mark)) is not None:
            return checked_numbers(values, str(self.path))
        cells = self.rows.cells(columns)
        decimal = decimal or decimal_mark(cells, self.separator)
        values = numbers(cells, decimal or ".")
        if (missing := np.isnan(values)).any():
            index = int(missing.argmax())
            held = f"holds {cells[index]!r:.40}" if cells[index] else "is empty"
            name = self.describe(columns[index % len(columns)])
            raise self.error(index // len(columns), f"column {name} {held}; put a number there, or remove the row")
        if not decimal:
            index = next(index for index, cell in enumerate(cells) if "." in cell or "," in cell)
            raise self.error(
                index // len(columns),
                f"{cells[index]} could be a fraction or a number of thousands; "
                'state the decimal mark in net.yaml, as in `data_format: {decimal: ","}`',
            )
        return checked_numbers(values.reshape(len(self.rows), -1), str(self.path))

    def _mark_of_first_rows(self, columns: list[int]) -> str | None:
        """Between semicolons, whole numbers do not tell what a later 1.250 means."""
        head = self.rows[:ROWS_SURVEYED].cells(columns)
        mark = decimal_mark(head, self.separator)
        return mark if mark and (self.separator != ";" or mark in "".join(head)) else None


def _letters(name: str) -> str:
    return re.sub(r"[ _]", "", name.lower())


def plain_name(name: str) -> str:
    return re.sub(r"\s*[(\[].*", "", name).strip().lower()


def read_table(
    path: Path, single_column: bool, decimal: str | None, is_known: Callable[[str], bool], *, may_sum: bool = True
) -> Table:
    """For a `single_column`, a line such as 1,5 is one number if a header or `decimal` says so.

    A row with a name that `is_known` is the header, rather than a title or a row of units.
    Unless it `may_sum`, a row that starts with a word such as `Total` or `max` is one like any other.
    """
    if path.stat().st_size > limits.TABLE_BYTES:
        raise NtcError(f"{path}: past the limit of {limits.TABLE_BYTES:,} bytes for a table; save it as .npz")
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    lines = str(text or "").splitlines()
    try:
        surveys = {mark: list(Rows.split(lines[:ROWS_SURVEYED], mark)) for mark in SEPARATORS}
        separator = max(surveys, key=lambda mark: _fit(surveys[mark], mark, single_column, decimal))
        rows = Rows.split(lines, separator)
    except csv.Error as error:
        raise NtcError(f"{path}: not a table ({error}); save it as CSV") from None
    if not any(NUMBER.fullmatch(cell) for cells in rows for cell in cells):
        raise NtcError(f"{path}: it holds no numbers; save a table with a row for each step, as CSV")

    rows = (_without_summaries(rows) if may_sum else rows).without_empty_columns()
    width = _width(list(rows[:: len(rows) // ROWS_SURVEYED + 1])) or _width(list(rows))
    start = _first_data_row(path, rows, width)
    while start > (width == 1) and _is_damaged_step(rows.row(start - 1), rows.row(start), width):
        start -= 1
    above = [cells[cells[0] == "#" :] for cells in rows[:start]]
    full_names = _header(above, width, is_known)
    steps = rows[start:]
    comments = _starting(steps, _is_comment)
    comments[comments] = steps[comments].first_columns() == 0
    steps = steps[~comments]
    if not len(steps):
        raise NtcError(f"{path}: it holds numbers only in comments; save a table with a row for each step, as CSV")
    _check_widths(path, steps, full_names)
    if may_sum:
        _check_no_summary(path, steps)
    empty_line = _empty_line(lines, int(rows.lines[start - 1]) if start else 0, steps, width)
    if width == 1 and empty_line:
        raise NtcError(
            f"{path}:{empty_line}: this row is empty, which in a single column may be a missing value; "
            "put a number there, or remove the row"
        )
    width = len(full_names)
    headings = [" ".join(cells[column] for cells in above if len(cells) >= width) for column in range(width)]
    return Table(path, separator, list(map(plain_name, full_names)), full_names, steps, headings, empty_line)


def _starting(rows: Rows, is_meant: Callable[[str], object]) -> Array:
    """Which rows start with such words."""
    marked, wordy = np.zeros(len(rows), bool), rows.starting_with_words()
    firsts = rows[wordy].first_texts()
    meant = set(filter(is_meant, set(firsts)))
    marked[wordy] = [words in meant for words in firsts]
    return marked


def _check_widths(path: Path, steps: Rows, names: list[str]) -> None:
    """A row may end before columns that have a name and no number, as remarks do."""
    usual = int(np.bincount(steps.widths).argmax())
    last = list(range(steps.widths.min(), usual))
    least = 1 + max(steps.holding(NUMBER.fullmatch, last), default=0) if any(names) else usual
    if (wrong := (steps.widths < least) | (steps.widths > len(names))).any():
        line, width = steps.lines[wrong.argmax()], steps.widths[wrong.argmax()]
        raise NtcError(f"{path}:{line}: this row has {width} values and the others {usual}; correct it")


def _check_no_summary(path: Path, steps: Rows) -> None:
    """A row such as `Column total,9,12` at either end. Its words may as well be a remark on a step."""
    for index in (0, *range(len(steps))[-FOOTER_ROWS:]):
        (words,) = steps[index : index + 1].first_texts()
        if any(map(SUMMARY.fullmatch, re.findall(r"\w+", words))) and steps.first_texts().count(words) == 1:
            raise NtcError(
                f"{path}:{steps.lines[index]}: {words!r:.40} may sum up other rows; "
                "remove the row, or those words if it is a step"
            )


def _empty_line(lines: list[str], header_line: int, steps: Rows, width: int) -> int | None:
    """A step without values is saved as separators alone; in a single column as an empty line, or by pandas as ""."""
    unused = np.ones(len(lines) + 1, bool)
    unused[: header_line + 1] = unused[steps.lines] = False
    double_spaced = len(steps) > 2 and (np.diff(steps.lines) == 2).all()
    for line in np.flatnonzero(unused).tolist():
        text, amid = lines[line - 1].strip(" "), not double_spaced and steps.lines[0] < line < steps.lines[-1]
        if (width == 1 and text == '""') or (amid and (text or width == 1) and not text.strip(SEPARATORS + '"')):
            return int(line)
    return None


def _header(above: list[list[str]], width: int, is_known: Callable[[str], bool]) -> list[str]:
    """The full names, from the rows above the numbers. It may name more columns than those fill."""

    def known(names: list[str]) -> int:
        return sum(is_known(plain_name(name)) for name in names)

    rows = [[name.lstrip("# ").lower() for name in cells] for cells in above if len(cells) >= width]
    # A title such as `Date,1 May` or `Rate,100` holds a number.
    rows = [names for names in rows if not any(name[:1].isdigit() for name in names)] or rows
    if width > 1 and len(rows) > 1 and known(rows[-2]):
        last = set(map(plain_name, rows[-1]))
        rows = rows[:-1] if len(last) < len(rows[-1]) or TIME_UNITS & last else rows  # the last holds units
    # Of two header rows, the second holds units. A single column's header stands last, below any title.
    fitting = [names for names in rows if len(names) == width][:: 1 if width > 1 else -1]
    return max(fitting or rows[-1:] or [[""] * width], key=known)


def _without_summaries(rows: Rows) -> Rows:
    """Drops rows such as `Total,12,7`: those that close the table, and those whose word stands in place of a time."""
    marked = _starting(rows, SUMMARY.fullmatch)
    marked[marked] = [any(map(NUMBER.fullmatch, cells)) for cells in rows[marked]]
    if not marked.any():
        return rows
    texts, columns = np.array(rows.first_texts(), object), rows.first_columns()
    words = Counter(zip(columns[marked], texts[marked], strict=True))
    end = len(rows)
    while end > 1 and marked[end - 1] and words[columns[end - 1], texts[end - 1]] == 1:
        end -= 1
    timed = np.bincount(columns, np.char.isdigit(texts.astype("U1")))
    return rows[~(marked & (2 * timed[columns] > end)) & (np.arange(len(rows)) < end)]


def _is_comment(text: str) -> bool:
    """Or the fence of a pasted table. A spreadsheet's #N/A, #DIV/0! or #### is a missing value."""
    return text.startswith(("#", "```")) and not re.fullmatch(r"#[A-Z][A-Z/0]+[!?]?|###+", text)


def _width(rows: list[list[str]]) -> int:
    widths = Counter(len(cells) for cells in rows if any(map(NUMBER.fullmatch, cells)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fit(rows: list[list[str]], separator: str, single_column: bool, decimal: str | None) -> tuple[bool, ...]:
    """Whether it splits most lines into numbers, and whether it does so where that is what the model wants."""
    width = _width(rows)
    numeric = 2 * sum(len(cells) == width and any(map(NUMBER.fullmatch, cells)) for cells in rows) >= len(rows[:2])
    titled = any(len(cells) == width and not any(map(NUMBER.fullmatch, cells)) for cells in rows)
    halves = single_column and separator == "," and width == 2 and not titled
    halves = halves and (decimal == "," or not all(map(NUMBER.fullmatch, rows[0])))
    halves = halves and all(re.fullmatch(r"[-+]?\d+", cell) for cells in rows[-3:] for cell in cells)
    return numeric, width > 1 and not halves, not any(cells[-1].endswith(",") for cells in rows)


def _values(cells: list[str]) -> list[str]:
    """The cells that are numbers, or stand for missing ones."""
    values = [cell for cell in cells if NUMBER.fullmatch(cell) or MISSING.fullmatch(cell)]
    return cells if all(map(PLACEHOLDER.fullmatch, cells)) else values


def _first_data_row(path: Path, rows: Rows, width: int) -> int:
    """Below the header a row with any number in it is data, so that a damaged one is reported and not skipped."""
    above = itertools.takewhile(lambda cells: not all(map(NUMBER.fullmatch, cells)), rows[:TITLE_ROWS])
    is_header = [len(cells) == width and not _values(cells) for cells in above]
    titles = is_header.index(True) if any(is_header) else 0
    if (rows.widths[:titles] == width).sum() > titles / 2 and width > 2:
        titles = 0  # those are data with a column of text, and the wordy row is a fault among them
    for index, cells in enumerate(rows[titles:], titles):
        values = _values(cells)
        is_data = values and not _is_comment(cells[0]) and len(cells) in (width, len(values))
        if is_data and (any(is_header) or not _numbers_its_columns(path, rows[index : index + ROWS_SURVEYED])):
            return index
    return len(rows) - 1


def _is_damaged_step(cells: list[str], below: list[str], width: int) -> bool:
    """A row without a number, just above the first step. It would otherwise pass for a header or a row of units."""
    if width == 1:
        return bool(re.search(r"\d[.,\uff0e]\d", cells[0]))
    pairs = ((cell, other) for cell, other in zip(cells, below, strict=False) if cell and not NUMBER.fullmatch(cell))
    return any(re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", other) for cell, other in pairs)  # as two dates are


def _numbers_its_columns(path: Path, rows: Rows) -> bool:
    """pandas heads unnamed columns with 0, 1, 2. Such a first row is a header if it is unlike the later ones."""
    cells = rows.row(0)
    values = _values(cells)
    if values != [str(column) for column in range(len(values))] or len(rows) == 1:
        return False
    later = list(rows[1:])
    named = any(NUMBER.fullmatch(below) and cell not in values for cell, below in zip(cells, later[0], strict=False))
    if named or len(values) >= NUMBERED_COLUMNS or not any(row[-1].isdigit() for row in later):
        return True
    if len(values) > 2 and not {cell for row in later for cell in row} <= {"0", "1", "-1"}:
        raise NtcError(
            f"{path}:{rows.lines[0]}: this row may be a step, or may number the columns; "
            "put a row of names above it, or in its place"
        )
    return len(values) > 2

"""Finds the columns of a table that tell the time, and the order of its rows from them."""

import contextlib
import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass

import dateutil.parser
import numpy as np

from ntc.errors import NtcError
from ntc.frontend.data.table import Table, number
from ntc.ir.arrays import Floats

TIME = re.compile(r"(time|timestamp|date|datetime)([ _-]\w+)?")
COUNTER = re.compile(r"step|index")
UNNAMED = re.compile(r"|unnamed: 0")
# Each of these may as well be a quantity, as T is. It tells the time only if it runs one way.
PERHAPS_TIME = re.compile(
    r"(t|ts|elapsed|uptime|epoch|unix)([ _-]?(time|s|sec|seconds|[mun]s))?|time(stamp)?(s|[mun]s)|zeit|temps|tiempo"
    r"|millis|micros|[munµ]s|(milli|micro|nano)?sec(ond)?s?|minutes|hours|ticks?|frame"
)
DATE = re.compile(
    r"\d{1,2}:\d\d|\d+[-./]\d+[-./]\d+|\d{4}-\d\d$|\d[ -][a-z]{3,9}[ -]\d|[a-z]{3,9} \d+, \d|\d{8}T\d{4}", re.IGNORECASE
)
DURATION = re.compile(r"(\d+(?::\d\d)*(?:[.,]\d+)?) ?(?:[mun\u00b5]?s|sec|min|h)?")  # 25:00:01, 59:02.5 or 30 ms
ROWS_READ = 500  # at each end of the table; reading a date is slow
EXCEPTIONS_MAX = 0.1  # the share of rows at which a clock may jump, as at midnight or where a counter wraps
SECONDS = {  # in the unit that a heading names
    r"ms|msecs?|millis|milliseconds?|time(stamp)?ms": 1e-3,
    r"[uµμ]s|usecs?|micros|microseconds?|time(stamp)?us": 1e-6,
    r"ns|nanoseconds?|time(stamp)?ns": 1e-9,
    r"mins?|minutes": 60,
    r"h|hours": 3600,
}
DATE_UNITS = (1, 60, 3600, 86400)  # in seconds; `dt` may be in any of them
UNTIMED = re.compile(r"ticks?|frame")
INTERVAL_ERROR_MAX = 0.02
GAP = 3  # times the usual change: a longer one is a pause in the log


@dataclass(frozen=True)
class Clock:
    """A column read as times, and its changes from row to row within samples."""

    column: int
    rises: list[int]  # the rows at which it does
    falls: list[int]
    unreadable: list[int]
    intervals: Floats  # from each row to the next of its sample

    @property
    def changes(self) -> int:
        return len(self.rises) + len(self.falls)

    @property
    def exceptions(self) -> list[int]:
        return min(self.falls, self.rises, key=len)

    @property
    def runs_one_way(self) -> bool:
        return len(self.exceptions) <= EXCEPTIONS_MAX * self.changes

    @property
    def backwards(self) -> bool:
        return len(self.falls) > len(self.rises)


class Clocks:
    """Among `columns` of a table, whose `samples` are lists of rows."""

    def __init__(self, table: Table, samples: list[list[int]], columns: list[int], decimal: str | None) -> None:
        self._table, self._columns, self._decimal = table, columns, decimal
        count = len(table.rows)
        self._rows = sorted({*range(min(ROWS_READ, count)), *range(max(count - ROWS_READ, 0), count)})
        self._follows = (np.diff(self._rows) == 1) & ~np.isin(self._rows[1:], [rows[0] for rows in samples])
        self._dates = [column for column in columns if self._holds_dates(column)]
        self._times = sorted({*self._named(TIME), *self._dates})
        self._counters = self._named(COUNTER)
        self._perhaps = [column for column in self._named(PERHAPS_TIME) if self._read(column).runs_one_way]

    def ignored(self, inputs: int | None) -> list[int]:
        """The columns that tell the time or count rows. The number of `inputs` decides whether a second one does."""
        sure = [*self._times, *self._counters, *self._named(UNNAMED)]
        others = [column for column in self._columns if column not in sure and self._table.has_numbers(column)]
        perhaps = [column for column in self._perhaps if column in others]
        # In `n,T,RH`, T may rise as well as n does. So only the first column is taken for time on its name's word.
        first = perhaps[:1] if not self._times and perhaps[:1] == others[:1] else []
        if len(others) - len(perhaps) == inputs and (first or not self._rises_throughout(others[0])):
            return sure + perhaps
        return sure + first

    def backwards(self, ignored: list[int]) -> bool:
        """Whether the newest row stands first. Refuses rows that are in no order."""
        times = [column for column in (*self._times, *self._perhaps) if column in ignored]
        clocks = [self._read(column) for column in times or self._counters]
        if not clocks:
            return False
        clock = max(clocks, key=lambda clock: clock.changes)
        name = self._table.describe(clock.column)
        if clock.changes and clock.unreadable == [len(self._table.rows) - 1]:
            raise self._table.error(
                clock.unreadable[0], f"column {name} holds no time; if the row is no step, remove it"
            )
        if not clock.runs_one_way:
            # A time of day starts again where the date beside it moves on.
            for date in (date for date in clocks if date.changes and date.runs_one_way):
                against, moves = (clock.rises, date.falls) if date.backwards else (clock.falls, date.rises)
                if set(against) <= set(moves):
                    return date.backwards
            remedy = "sort the rows by it, or number the samples in a column named `sample`"
            raise self._table.error(clock.exceptions[0], f"column {name} goes back and forth; {remedy}")
        return clock.backwards

    def check_interval(self, ignored: list[int], dt: float) -> None:
        """Refuses a table whose clock does not move by `dt` from row to row."""
        names = self._table.names
        times = [c for c in (*self._times, *self._perhaps) if c in ignored and not UNTIMED.fullmatch(names[c])]
        clock = max(map(self._read, times), key=lambda clock: clock.changes, default=None)
        if clock is None or not clock.changes:
            return
        # A coarse clock repeats its value, and then only the mean of its changes tells the interval.
        intervals = -clock.intervals if clock.backwards else clock.intervals
        usual = np.median(intervals[intervals > 0])
        intervals = intervals[(intervals >= 0) & (intervals <= GAP * usual)]
        interval = intervals.mean()
        slack = INTERVAL_ERROR_MAX * interval + 2 * np.ptp(intervals) / len(intervals)

        words = re.findall(r"[^\W\d_]+", self._table.headings[clock.column].lower())
        named = [seconds for unit, seconds in SECONDS.items() if any(re.fullmatch(unit, word) for word in words)]
        units = DATE_UNITS if clock.column in self._dates else [1, *(1 / seconds for seconds in named)]
        if not any(abs(dt * unit - interval) <= slack for unit in units):
            name, right = self._table.describe(clock.column), interval / units[-1 if named else 0]
            raise NtcError(
                f"{self._table.path}: column {name} moves by {interval:.4g} from row to row, and net.yaml says "
                f"`dt: {dt:g}`; set `dt: {right:.4g}`. If the column is in another unit, name it as in `time_ms`; "
                "if it only counts rows, name it `step`"
            )

    def _named(self, pattern: re.Pattern[str]) -> list[int]:
        names = self._table.names
        return [column for column in self._columns if any(names) and pattern.fullmatch(names[column])]

    def _cells(self, column: int) -> list[str]:
        return [self._table.rows[row][1][column] for row in self._rows]

    def _holds_dates(self, column: int) -> bool:
        cells = self._cells(column)[:9]
        return 2 * sum(bool(DATE.search(c)) and number(c, ".") is number(c, ",") is None for c in cells) > len(cells)

    def _rises_throughout(self, column: int) -> bool:
        return column not in self._perhaps and len(self._read(column).rises) == self._follows.sum() > 0

    def _read(self, column: int) -> Clock:
        """Where a value reads two ways, as 01/02 does, the reading that keeps better order."""
        readers: list[Callable[[str], float | None]]
        if column in self._dates:
            readers = [lambda cell: _seconds(cell, day_first=False), lambda cell: _seconds(cell, day_first=True)]
        else:
            readers = [lambda cell: number(cell, self._decimal or "."), lambda cell: number(cell, self._decimal or ",")]
        readers.append(_duration)
        readings = [self._clock(column, np.array(list(map(read, self._cells(column))), np.float64)) for read in readers]
        faults = [(len(clock.unreadable), len(clock.exceptions)) for clock in readings]
        if column in self._dates and faults[0] == faults[1] and readings[0].backwards != readings[1].backwards:
            message = (
                "the order of the rows depends on whether the day or the month comes first; write dates as 2025-01-31"
            )
            raise self._table.error(0, message)
        return readings[faults.index(min(faults))]

    def _clock(self, column: int, times: Floats) -> Clock:
        rows, change = np.array(self._rows), np.where(self._follows, np.diff(times), 0)
        return Clock(
            column,
            rows[1:][change > 0].tolist(),
            rows[1:][change < 0].tolist(),
            rows[np.isnan(times)].tolist(),
            np.diff(times)[self._follows],
        )


def _duration(cell: str) -> float | None:
    """In the unit of its last part."""
    if not (match := DURATION.fullmatch(cell)) or (cell[-1].isdigit() and ":" not in cell):
        return None
    return sum(float(part) * 60.0**k for k, part in enumerate(match[1].replace(",", ".").split(":")[::-1]))


def _seconds(cell: str, day_first: bool) -> float | None:
    start, year_first = datetime.datetime(2000, 1, 1), cell[:4].isdigit()
    with contextlib.suppress(ValueError, ArithmeticError):
        time = dateutil.parser.parse(cell, default=start, ignoretz=True, dayfirst=day_first and not year_first)
        return float((time - start).total_seconds())
    return None

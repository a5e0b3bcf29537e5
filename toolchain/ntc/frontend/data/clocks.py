"""Finds the columns of a table that tell the time, and the order of its rows from them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.data.numbers import number, numbers
from ntc.frontend.data.table import Table
from ntc.frontend.data.times import compact_dates, dates, durations, named_units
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
ROWS_READ = 500  # at each end of the table, to choose among the ways of reading a column
EXCEPTIONS_MAX = 0.1  # the share of rows at which a clock may jump, as at midnight or where a counter wraps
DATE_UNITS = (1, 60, 3600, 86400)  # in seconds; `dt` may be in any of them
UNSTATED_UNITS = [1, 1e-3, 1e-6, 1e-9]  # in seconds; loggers write each of these under a plain `timestamp`
UNTIMED = re.compile(r"ticks?|frame")
INTERVAL_ERROR_MAX = 0.02
PAUSE = 3  # times the usual change: a longer one says nothing about the rate
GAP = 0.6  # of a step: a clock that stays ahead by more has skipped a row
CHANGES_MIN = 3  # of a clock, before it has a usual one
CATCH_UP = 8  # changes of the clock, within which it makes up for a row that was only stamped late
WRAPS = np.array(
    [
        12,
        24,
        60,
        3600,
        43200,
        86400,
        *10.0 ** np.arange(2, 10),
        *np.outer([1, 1e-3, 1e-6], 2.0 ** np.arange(8, 33)).flat,
    ]
)

Reader = Callable[[list[str]], Floats]


@dataclass(frozen=True)
class Clock:
    """A column read as times, and its changes from row to row within samples."""

    column: int
    rises: list[int]  # the rows at which it does
    falls: list[int]
    unreadable: list[int]
    intervals: Floats  # from each row to the next of its sample
    reader: Reader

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
    def unevenness(self) -> float:
        changes = abs(self.intervals[abs(self.intervals) > 0])
        return round(float(changes.max() / changes.min()), 4) if len(changes) else 1

    @property
    def backwards(self) -> bool:
        return len(self.falls) > len(self.rises)

    @property
    def interval(self) -> float:
        """A coarse clock repeats its value, and then only the mean of its changes tells the interval."""
        return float(self._ordinary_intervals.mean())

    def moves_by(self, interval: float) -> bool:
        ordinary = self._ordinary_intervals
        slack = INTERVAL_ERROR_MAX * self.interval + 2 * np.ptp(ordinary) / len(ordinary)
        return bool(abs(interval - self.interval) <= slack)

    @property
    def _ordinary_intervals(self) -> Floats:
        return _ordinary(-self.intervals if self.backwards else self.intervals)


class Clocks:
    """Among `columns` of a table, whose `samples` are runs of rows."""

    def __init__(self, table: Table, samples: list[range], columns: list[int], decimal: str | None) -> None:
        self._table, self._columns, self._decimal = table, columns, decimal
        count = len(table.rows)
        self._rows = np.union1d(np.arange(min(ROWS_READ, count)), np.arange(max(count - ROWS_READ, 0), count))
        self._samples = samples
        self._follows = (np.diff(self._rows) == 1) & ~np.isin(self._rows[1:], [rows[0] for rows in samples])
        self._clocks: dict[int, Clock] = {}
        first = table.rows[:9].cells(columns)
        self._dates = [column for k, column in enumerate(columns) if _are_dates(first[k :: len(columns)])]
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
        if not (clocks := self._telling(ignored)):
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
        if (clock := self._timing(ignored)) is None:
            return
        named = named_units(self._table.headings[clock.column])
        units = DATE_UNITS if clock.column in self._dates else [1, *(1 / seconds for seconds in named)]
        if not any(clock.moves_by(dt * unit) for unit in units):
            raise self._contradiction(clock, "dt", dt, clock.interval / units[-1 if named else 0])

    def check_rate(self, ignored: list[int], rate: float) -> None:
        """Refuses a table whose clock does not show so many rows a second."""
        if (clock := self._timing(ignored)) is None:
            return
        units = (
            [1] if clock.column in self._dates else named_units(self._table.headings[clock.column]) or UNSTATED_UNITS
        )
        if not any(clock.moves_by(1 / rate / seconds) for seconds in units):
            rates = (1 / clock.interval / seconds for seconds in units)
            nearest = min(rates, key=lambda shown: abs(math.log(shown / rate)))
            raise self._contradiction(clock, "sample_rate", rate, nearest)

    def _timing(self, ignored: list[int]) -> Clock | None:
        """The finest of those that tell a time and not a count, if it moves."""
        names = self._table.names
        times = [c for c in (*self._times, *self._perhaps) if c in ignored and not UNTIMED.fullmatch(names[c])]
        clock = max(map(self._read, times), key=lambda clock: clock.changes, default=None)
        return clock if clock and clock.changes else None

    def _contradiction(self, clock: Clock, key: str, stated: float, right: float) -> NtcError:
        return NtcError(
            f"{self._table.path}: column {self._table.describe(clock.column)} moves by {clock.interval:.4g} from row "
            f"to row, and net.yaml says `{key}: {stated:g}`; set `{key}: {float(f'{right:.4g}'):g}`. If the column is "
            "in another unit, name it as in `time_ms`; if it only counts rows, name it `step`"
        )

    def check_no_gap(self, ignored: list[int], backwards: bool) -> None:
        """Refuses a table whose clock shows that rows are missing or out of place."""
        clocks = sorted((clock for clock in self._telling(ignored) if clock.changes), key=lambda clock: -clock.changes)
        for clock in clocks:
            cells = self._table.text(clock.column)
            times = clock.reader(cells) * (-1 if backwards else 1)
            if (row := _first_jump(times, self._samples, may_restart=len(clocks) > 1)) is not None:
                earlier, later = (cells[row - 1], cells[row])[:: -1 if backwards else 1]
                fault = "missing" if times[row] > times[row - 1] else "out of order"
                raise self._table.error(
                    row,
                    f"column {self._table.describe(clock.column)} jumps from {earlier:.40} to {later:.40}, so rows "
                    f"are {fault}. Mend them, or number the unbroken parts in a column named `sample`. To take each "
                    "row as the next step all the same, add `data_format: {gaps: join}` to net.yaml",
                )

    def _telling(self, ignored: list[int]) -> list[Clock]:
        times = [column for column in (*self._times, *self._perhaps) if column in ignored]
        return [self._read(column) for column in times or self._counters]

    def _named(self, pattern: re.Pattern[str]) -> list[int]:
        names = self._table.names
        return [column for column in self._columns if any(names) and pattern.fullmatch(names[column])]

    def _cells(self, column: int) -> list[str]:
        return self._table.rows[self._rows].column(column)

    def _rises_throughout(self, column: int) -> bool:
        return column not in self._perhaps and len(self._read(column).rises) == self._follows.sum() > 0

    def _read(self, column: int) -> Clock:
        """Where a value reads two ways, as 01/02 does, the reading that keeps better order."""
        if column in self._clocks:
            return self._clocks[column]
        readers: list[Reader]
        if column in self._dates:
            readers = [partial(dates, day_first=False), partial(dates, day_first=True)]
        else:
            readers = [compact_dates, *(partial(numbers, decimal=mark) for mark in self._decimal or ".,")]
        readings = [self._clock(column, reader) for reader in (*readers, durations)]
        faults = [(len(clock.unreadable), len(clock.exceptions)) for clock in readings]
        if column in self._dates and faults[0] == faults[1] and readings[0].backwards != readings[1].backwards:
            message = (
                "the order of the rows depends on whether the day or the month comes first; write dates as 2025-01-31"
            )
            raise self._table.error(0, message)
        # Read the wrong way, the first days of a month are months apart.
        best = [clock for clock, fault in zip(readings, faults, strict=True) if fault == min(faults)]
        self._clocks[column] = min(best, key=lambda clock: clock.unevenness)
        return self._clocks[column]

    def _clock(self, column: int, reader: Reader) -> Clock:
        times = reader(self._cells(column))
        rows, change = self._rows, np.where(self._follows, np.diff(times), 0)
        return Clock(
            column,
            rows[1:][change > 0].tolist(),
            rows[1:][change < 0].tolist(),
            rows[np.isnan(times)].tolist(),
            np.diff(times)[self._follows],
            reader,
        )


def _are_dates(cells: list[str]) -> bool:
    return 2 * sum(bool(DATE.search(c)) and number(c, ".") is number(c, ",") is None for c in cells) > len(cells)


def _ordinary(intervals: Floats) -> Floats:
    """Without the pauses. The usual change is the lower median, as two changes may be a step and a pause."""
    usual = np.quantile(intervals[intervals > 0], 0.5, method="lower")
    return intervals[(intervals >= 0) & (intervals <= PAUSE * usual)]


def _first_jump(times: Floats, samples: list[range], may_restart: bool) -> int | None:
    """The first row that lies far from the one above it. A clock beside another `may_restart` where that moves on."""
    intervals = np.diff(times)
    intervals[[rows[0] - 1 for rows in samples[1:]]] = np.nan
    if np.count_nonzero(intervals > 0) < CHANGES_MIN:
        return None
    ordinary = _ordinary(intervals)
    tick = float(np.quantile(ordinary[ordinary > 0], 0.5, method="lower"))
    # A coarse clock stands still for several rows, and then moves by a tick. Gaps must not count towards the step.
    step = float(ordinary[ordinary < (1 + GAP) * tick].mean())
    reach = math.ceil(CATCH_UP * max(tick / step, 1))
    lead = np.nan_to_num(intervals - step)
    long = intervals > (1 + GAP) * tick
    if long.sum() >= CATCH_UP and np.ptp(np.nancumsum(intervals - np.nanmean(intervals))) <= 1.5 * tick:
        long[:] = False  # an even rate that the clock rounds, as milliseconds do 800 Hz
    for index in np.flatnonzero((intervals < 0) | long).tolist():
        if intervals[index] < 0:
            wraps = (abs(WRAPS + intervals[index] - tick) <= GAP * tick).any()
            jumps = not (wraps or may_restart)
        else:
            # A stamp is never early, so the least lead on either side is the true one.
            after, before = lead[index : index + reach].cumsum(), -lead[max(index - reach, 0) : index][::-1].cumsum()
            jumps = after.min() - before.min(initial=0) > GAP * max(step, tick)
        if jumps:
            return int(index) + 1
    return None

"""Reads a time column: the unit in its heading, and its cells. A cell that is not of a reader's form gives NaN."""

import contextlib
import datetime
import functools
import math
import re

import dateutil.parser
import numpy as np

from ntc.ir.arrays import Floats

DURATION = re.compile(r"(\d+(?::\d\d)*(?:[.,]\d+)?) ?(?:[mun\u00b5]?s|sec|min|h)?")  # 25:00:01, 59:02.5 or 30 ms
TIME_OF_DAY = re.compile(r"(.*?)(?<![\d:+])([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?![\d:])(.*)")
COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(\d\d)?")
SECONDS = {  # in the unit that a heading names
    r"ms|msecs?|millis|milliseconds?|time(stamp)?ms": 1e-3,
    r"[uµμ]s|usecs?|micros|microseconds?|time(stamp)?us": 1e-6,
    r"ns|nanoseconds?|time(stamp)?ns": 1e-9,
    r"mins?|minutes": 60,
    r"h|hours": 3600,
}
START = datetime.datetime(2000, 1, 1)


def named_units(heading: str) -> list[float]:
    """In seconds, each unit other than the second that the heading names."""
    words = re.findall(r"[^\W\d_]+", heading.lower())
    return [seconds for unit, seconds in SECONDS.items() if any(re.fullmatch(unit, word) for word in words)]


def durations(cells: list[str]) -> Floats:
    """In the unit of their last part."""

    def read(cell: str) -> float:
        if not (match := DURATION.fullmatch(cell)) or (cell[-1].isdigit() and ":" not in cell):
            return math.nan
        return sum(float(part) * 60.0**k for k, part in enumerate(match[1].replace(",", ".").split(":")[::-1]))

    return np.array(list(map(read, cells)))


def compact_dates(cells: list[str]) -> Floats:
    """20250131 in days, and 202501 in months."""

    def read(cell: str) -> float:
        if match := COMPACT_DATE.fullmatch(cell):
            with contextlib.suppress(ValueError):
                year, month = int(match[1]), int(match[2])
                return datetime.date(year, month, int(match[3])).toordinal() if match[3] else 12 * year + month
        return math.nan

    return np.array(list(map(read, cells)), np.float64)


def dates(cells: list[str], day_first: bool) -> Floats:
    """In seconds since any one time. dateutil is slow, so it reads each day once, and the time of day is added."""

    @functools.cache
    def parsed(text: str) -> float:
        with contextlib.suppress(ValueError, ArithmeticError):
            swapped = day_first and not text[:4].isdigit()
            time = dateutil.parser.parse(text, default=START, tzinfos=lambda _, offset: offset, dayfirst=swapped)
            return float((time - START.replace(tzinfo=time.tzinfo and datetime.UTC)).total_seconds())
        return math.nan

    with contextlib.suppress(ValueError, TypeError):  # the usual form, and ten times as fast
        times = list(map(datetime.datetime.fromisoformat, cells))
        return np.array([(time - times[0]).total_seconds() for time in times])

    def read(cell: str) -> float:
        if not (match := TIME_OF_DAY.fullmatch(cell)):
            return parsed(cell)
        before, hour, minute, second, after = match.groups("0")
        half, hours = divmod(int(hour), 12)
        # Before AM or PM, 0:00 and 12:00 are the same time.
        return (
            parsed(f"{before}{12 * half}:00{after}") + 3600 * hours + 60 * int(minute) + float(second.replace(",", "."))
        )

    return np.array(list(map(read, cells)))

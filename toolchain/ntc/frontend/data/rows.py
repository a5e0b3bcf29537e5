"""The rows of a text file. They stay lines of text, as a string for each cell of a long table costs seconds."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, count, repeat

import numpy as np
import numpy.typing as npt

from ntc.ir.arrays import Array, Floats, Ints

BLANKS = " \t\u00a0"
UNQUOTED = "\x1e"  # separates cells once their quotes are off; no line holds it, as `splitlines` breaks there


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that are not empty. Each ends with its last cell that is not empty."""

    _separator: str
    _places: list[int]  # of each column in a line
    _texts: npt.NDArray[np.object_]
    lines: Ints  # from 1
    widths: Ints

    @staticmethod
    def split(lines: list[str], separator: str) -> "Rows":
        numbers = np.arange(1, len(lines) + 1)
        if separator == " " or '"' in "".join(lines):
            reader = csv.reader(map(str.strip, lines, repeat(" ")), delimiter=separator, skipinitialspace=True)
            joined = [(reader.line_num, UNQUOTED.join(cells)) for cells in reader]
            separator, lines, numbers = UNQUOTED, [text for _, text in joined], np.array([line for line, _ in joined])
        texts = np.array(list(map(str.rstrip, lines, repeat(BLANKS + separator))), object)
        used = texts.astype(bool)
        widths = 1 + np.fromiter(map(str.count, texts[used], repeat(separator)), np.int64)
        return Rows(separator, list(range(widths.max(initial=0))), texts[used], numbers[used], widths)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self._separator, self._places, self._texts[rows], self.lines[rows], self.widths[rows])

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.row, range(len(self)))

    def row(self, index: int) -> list[str]:
        cells = self._texts[index].split(self._separator)
        return [cells[place].strip() for place in self._places[: self.widths[index]]]

    def column(self, column: int) -> list[str]:
        """Empty where a row ends before it."""
        cells, reaching = np.full(len(self), "", object), self.widths > column
        if reaching.any():
            place, separator = self._places[column], self._separator
            cells[reaching] = [text.split(separator, place + 1)[place].strip() for text in self._texts[reaching]]
        return list(cells.tolist())

    def cells(self, columns: list[int]) -> list[str]:
        """Row by row."""
        return [cells[column] if column < len(cells) else "" for cells in self for column in columns]

    def holding(self, is_meant: Callable[[str], object], columns: list[int]) -> set[int]:
        """Those of the columns that have such a cell."""
        left = sorted(columns)
        for text, width in zip(self._texts, self.widths.tolist(), strict=True):
            if not left:
                break
            if left[0] < width:
                cells = text.split(self._separator)
                left = [c for c in left if c >= width or not is_meant(cells[self._places[c]].strip())]
        return set(columns) - set(left)

    def plain_numbers(self, columns: list[int], decimal: str) -> Floats | None:
        """[rows, columns], if NumPy can read them: without groups of thousands, and with none missing."""
        texts = self._texts.tolist()
        if max(columns) >= self.widths.min() or decimal == self._separator:
            return None
        places, separator = [self._places[column] for column in columns], self._separator.encode()
        table = self._separator.join(texts).encode()
        # Counts are read five times as fast as other numbers, and single digits, as of spikes, need no reading.
        counts = not table.translate(None, b"0123456789" + separator)
        if counts and not np.ptp(self.widths) and table[::2].isdigit() and not table[1::2].strip(separator):
            digits = np.frombuffer(table[::2], np.uint8).reshape(len(self), -1) - np.uint8(ord("0"))
            return digits.take(places, axis=1).astype(np.float64)
        if decimal != "." and not counts:  # a point is then no part of a plain number
            texts = "\n".join(texts).replace(".", "?").replace(decimal, ".").split("\n")
        try:
            values = np.loadtxt(
                texts, int if counts else float, delimiter=self._separator, usecols=places, comments=None, ndmin=2
            )
        except ValueError:
            return None
        return values.astype(np.float64, copy=False) if np.isfinite(values).all() else None

    def first_texts(self) -> list[str]:
        return [text.partition(self._separator)[0].strip() for text in self._from_first_text()]

    def first_columns(self) -> Ints:
        later = np.fromiter(map(str.count, self._from_first_text(), repeat(self._separator)), np.int64)
        return np.asarray(np.searchsorted(self._places, np.take(self._places, self.widths - 1) - later))

    def starting_with_words(self) -> Ints:
        """The indices of the rows whose first text starts as no number does."""
        initials = np.array(list(self._from_first_text()), "U1")
        return np.flatnonzero(~np.isin(initials, list("+-.0123456789")))

    def without_empty_columns(self) -> "Rows":
        widest = self.row(int(self.widths.argmax()))
        kept = sorted(
            {*compress(count(), widest), *self.holding(bool, [c for c, cell in enumerate(widest) if not cell])}
        )
        places = [self._places[column] for column in kept]
        return replace(self, _places=places, widths=np.searchsorted(kept, self.widths))

    def _from_first_text(self) -> Iterator[str]:
        return map(str.lstrip, self._texts, repeat(BLANKS + self._separator))

"""Numbers as people write them in tables: with either decimal mark, and with or without groups of thousands."""

import contextlib
import itertools
import re

import numpy as np

from ntc.ir.arrays import Floats

NUMBER = re.compile(r"[-+\u2212]?(?=[.,]?\d)[\d.,'\u00a0\u202f]*([eE][-+]?\d+)?|true|false", re.IGNORECASE)
PLAIN = str.maketrans({"\u2212": "-", "'": None, "\u00a0": None, "\u202f": None})
TRUTHS = {"true": "1", "false": "0"}
VOTES = 200  # cells that decide the decimal mark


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


def numbers(cells: list[str], decimal: str) -> Floats:
    """NaN where a cell holds none."""
    text = "\n".join(cells)
    # With only these characters, Python reads a cell as `number` does, and twenty times as fast.
    if not text.encode().translate(None, f"0123456789+-eE\n{decimal}".encode()):
        with contextlib.suppress(ValueError):
            plain = cells if decimal == "." else text.replace(decimal, ".").split("\n")
            return np.fromiter(map(float, plain), np.float64, len(cells))
    values = {cell: number(cell, decimal) for cell in set(cells)}
    return np.array(list(map(values.__getitem__, cells)), np.float64)


def decimal_mark(cells: list[str], separator: str) -> str | None:
    """None if each number that has a mark reads both ways."""
    text = "".join(cells)
    if "," not in text and (separator != ";" or "." not in text):
        return "."
    misfits = ((number(cell, ".") is None) - (number(cell, ",") is None) for cell in cells)
    votes = list(itertools.islice(filter(None, misfits), VOTES))
    return None if not votes else "," if sum(votes) > 0 else "."

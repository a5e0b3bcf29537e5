"""How a model's outputs over a sample decide its class."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.formats import Format
from ntc.ir.softmax import IntSoftmax, softmax

By = Literal["sum", "max", "last", "softmax", "none"]


def folded_name(text: str) -> str:
    """The same in any letter case, and however its accents are encoded: macOS splits them off in folders' names."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def class_index(text: str, names: Sequence[str], classes: int) -> int | None:
    """Of the class with this name, or else with this number."""
    word, folded = folded_name(text), [folded_name(name) for name in names]
    if word in folded:
        return folded.index(word)
    number = re.fullmatch(r"(\d{1,9})([.,]0*)?", word)
    return int(number[1]) if number and int(number[1]) < classes else None


@dataclass(frozen=True)
class Detecting:
    """Of a model that ends in a detector."""

    background: int  # the class of a sample without a detection; NO_LABEL for none
    slack: int  # steps within which two runs' detections are the same one


@dataclass(frozen=True)
class ClassRule:
    """Each output gets a score, and the highest score is the class.

    sum      of the output over the steps, which also serves a mean
    max      its highest value
    last     its value at the last step
    softmax  the sum over the steps of each step's softmax
    none     a regression, which has no class
    """

    by: By = "sum"
    skip: int = 0  # the first steps of a sample, which do not count
    stated: bool = field(default=False, compare=False)  # by the user, who thereby says that it is a classifier or not
    names: tuple[str, ...] = field(default=(), compare=False)
    detecting: Detecting | None = field(default=None, compare=False)
    latency: int = field(default=0, compare=False)  # the steps of input 0 that end each sample

    @property
    def steps_to_first(self) -> int:
        """Up to and including the first that counts."""
        return self.skip + 1

    @property
    def regression(self) -> bool:
        return self.by == "none"

    def scores(self, outputs: Array) -> Array:
        """From [samples, steps, n] to [samples, n]. They are 0 if no step counts."""
        tally = Tally(self, len(outputs), outputs.shape[2])
        for step in range(outputs.shape[1]):
            tally.add(slice(None), step, outputs[:, step])
        return tally.scores


SUM = ClassRule()


class Tally:
    """The scores of several samples, step by step.

    Given the format of an integer model's output, it counts in codes, and is the specification of `NAME_tally`.
    """

    def __init__(self, rule: ClassRule, samples: int, size: int, format: Format | None = None) -> None:
        self._rule, self._format = rule, None
        self._softmax: Callable[[Array], Array] = softmax
        if format and format.shared_step:  # or else the codes cannot be compared, and the C has no tally
            self._format, self._softmax = format, IntSoftmax.of(format.shared_step)
        self.scores: Array = np.zeros((samples, size), np.int64 if self._format else np.float64)

    def add(self, rows: slice | Array, step: int, outputs: Array) -> None:
        """The outputs, in the model's units, that these samples have at this step."""
        values = self._format.encode(outputs) if self._format else np.asarray(outputs, np.float64)
        self.add_terms(rows, step, self._softmax(values) if self._rule.by == "softmax" else values)

    def add_terms(self, rows: slice | Array, step: int, terms: Array) -> None:
        """What a step contributes: its outputs, or their softmax. No score falls if a term rises."""
        by, skip = self._rule.by, self._rule.skip
        if step < skip:
            return
        if step == skip or by == "last":
            self.scores[rows] = terms
        elif by == "max":
            self.scores[rows] = np.maximum(self.scores[rows], terms)
        else:
            self.scores[rows] += terms

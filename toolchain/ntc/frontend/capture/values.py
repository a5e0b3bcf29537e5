"""The operations that a module has run, as a graph."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ntc.frontend.capture.maps import Map
from ntc.frontend.capture.signals import Signal, Source
from ntc.ir.arrays import Array
from ntc.ir.equation import COMPARISONS

COMMUTING = ("+", "*", "min", "max", "and", "or", "==", "!=")
MAX_POOL, SOFTMAX, LOG_SOFTMAX = "max_pool", "softmax", "log_softmax"
CUTOFF = "cutoff"  # its operand, until as many steps after the input's end as its detail says
OPAQUE = "opaque"  # an elementwise operator that ntc lacks, which is refused only if the output needs it
NOTHING = "nothing"  # x - x, which carries a gradient and no value
SUM, MEAN, PEAK = "sum over time", "mean over time", "maximum over time"
SPIKE_DEPTH = 6  # operations between a comparison and the spike, as for a count with a cap
CALLER = "ntc.frontend.capture.network"  # of the module


Padding = Literal["ignored", "hidden", "all"]
"""Which signals get a `CUTOFF` where the module pads their end. The input needs none, unless encoders make it."""


class Site(NamedTuple):
    """A place in the module's code, with the calls that led to it."""

    modules: tuple[str, ...]
    frames: tuple[tuple[str, int, int], ...]
    operator: str  # of torch

    @staticmethod
    def here(modules: list[str], operator: str) -> "Site":
        def frames() -> Iterator[tuple[str, int, int]]:
            frame = inspect.currentframe()
            while frame and (package := frame.f_globals.get("__name__", "")) != CALLER:
                if not package.startswith("ntc."):
                    yield frame.f_code.co_filename, frame.f_lineno, frame.f_lasti
                frame = frame.f_back

        return Site(tuple(modules), tuple(frames()), operator)

    @property
    def line(self) -> str:
        file, number, _ = self.frames[0]
        return f"line {number} of {Path(file).name}"

    @property
    def path(self) -> str:
        """Of the innermost submodule that is no mere spike function, as its label quotes it."""
        paths = [match[1] for label in self.modules if (match := re.match(r"'(.*)' \(", label))]
        while paths[1:] and re.search(r"\.(surrogate|spike_(grad|fn|func)|act)[^.]*$", paths[-1]):
            paths.pop()
        return paths[-1] if paths else ""

    def __str__(self) -> str:
        return f"`{self.operator}` in {self.modules[-1]}"


@dataclass(frozen=True, eq=False)
class Value(Source):
    """`operator` is one of a cell's step, or of those above. The operands' delays count from its own step.

    Its step is the latest of its operands', so an operation on state alone belongs to the step that left that state.
    """

    operator: str
    operands: tuple[Signal, ...]
    site: Site
    detail: Hashable = None  # the window of a pooling, or the steps that a reduction or cutoff has after the end
    seen: dict[int, Array] = field(default_factory=dict)  # [samples, size] by step; -1 if it is the same at all

    @property
    def is_linear(self) -> bool:
        traced = [bool(operand.terms) for operand in self.operands]
        scales = (self.operator == "*" and not all(traced)) or (self.operator == "/" and not traced[1])
        return scales or self.operator in ("+", "-")

    @cached_property
    def is_bit(self) -> bool:
        """Whether it is a comparison, or a multiple of one."""
        return self._is_made_of((*COMPARISONS, "and", "or"), ("*",), SPIKE_DEPTH)

    @cached_property
    def is_spike(self) -> bool:
        """Whether it is made of comparisons, counts and constants within its step."""
        joins = "+", "-", "*", "min", "max", "where"
        return self._is_made_of((*COMPARISONS, "and", "or", "floor", "round"), joins, SPIKE_DEPTH)

    def _is_made_of(self, leaves: tuple[str, ...], joins: tuple[str, ...], depth: int) -> bool:
        if self.operator in leaves or not (depth and self.operator in joins):
            return self.operator in leaves
        sources = [operand.source for operand in self.operands if operand.terms]
        return all(isinstance(source, Value) and source._is_made_of(leaves, joins, depth - 1) for source in sources)

    def combined(self, operands: list[Signal]) -> Signal:
        """A linear operation on other operands."""
        left, right = operands
        if self.operator in ("+", "-"):
            return left.plus(right.times(1 if self.operator == "+" else -1))
        if self.operator == "/":
            return left.times(1 / right.offset)
        return left.times(right.offset) if self.operands[0].terms else right.times(left.offset)


class Trace:
    def __init__(self) -> None:
        self._known: dict[Hashable, Value] = {}
        self.makers: dict[Map, Site] = {}  # the first place at which each map was applied
        self.padding: Padding = "ignored"
        self.pads = False  # whether zeros may have been put after the end of a signal
        self.shares_rows = False  # whether a matrix is applied to several parts of one sample's step
        self.first_operands: dict[Site, Hashable] = {}
        self.runs: dict[Site, list[tuple[int, Value]]] = defaultdict(list)  # what each site gave, with its step

    def value(
        self, site: Site, static: bool, operator: str, *operands: Signal, size: int = 0, detail: Hashable = None
    ) -> Signal:
        """The same operation on the same operands is one value, at whatever step."""
        if (kept := _cancelled(operator, operands)) is not None:
            return kept
        if operator == "-" and operands[0].content == operands[1].content:
            operator = NOTHING
        key = operator, static, detail, *(operand.content for operand in operands)
        if key not in self._known:
            self._known[key] = Value(operator, (size or operands[0].size,), static, operator, operands, site, detail)
        return Signal.of(self._known[key])

    @property
    def steps(self) -> int:
        return max(map(self.last_step, self.runs), default=-1) + 1

    def last_step(self, site: Site) -> int:
        return max((step for step, _ in self.runs.get(site, ())), default=-1)

    def lead(self, steps: int) -> int:
        """The most steps of input that a repeated operation has waited for before its first run."""
        counts = (Counter(step for step, _ in runs) for runs in self.runs.values())  # a loop over layers shares a site
        firsts = (min(at for at in own if own[at] >= own[steps - 2]) for own in counts if 2 * len(own) > steps)
        return max(firsts, default=0)

    def reads_ahead(self, steps: int) -> Site | None:
        """A site that has waited for the input's last step in most of its runs."""
        waiting = ((site, [step for step, _ in runs]) for site, runs in self.runs.items())
        return next((site for site, own in waiting if 2 * own.count(steps - 1) > len(own) >= steps), None)

    def wraps(self, steps: int) -> Site | None:
        """A site that reaches further back after the input's end than before, as behind a `roll` over time."""
        for site, runs in self.runs.items():
            delays = [(step, term.delay) for step, value in runs for x in value.operands for term in x.terms]
            usual = max((delay for step, delay in delays if step < steps - 1), default=steps)
            if any(delay > usual + 1 for _, delay in delays):
                return site
        return None

    def rewound(self, value: Source, steps: int) -> tuple[Source, int]:
        """Behind a centred window a site runs on after the input's end. Its last regular value, and those runs."""
        runs = self.runs.get(value.site, []) if isinstance(value, Value) else []
        usual, last = (sum(step == wanted for step, _ in runs) for wanted in (steps - 2, steps - 1))
        made: list[Source] = [own for _, own in runs[len(runs) - last :]]
        if not 0 < usual < last or last % usual or value not in made[-usual:]:
            return value, 0
        return made[made[-usual:].index(value)], last // usual - 1

    def before(self, value: Value, step: int) -> Value | None:
        """What the site that gave `value` at this step gave a step earlier. A loop over layers may share the site."""
        own, earlier = (
            [made for at, made in self.runs.get(value.site, ()) if max(at, 0) == wanted] for wanted in (step, step - 1)
        )
        if len(own) > len(earlier) and value in own[: len(earlier)]:  # the site has run on after the input's end
            return earlier[own.index(value)]
        position = own[::-1].index(value) if value in own else 0
        return earlier[-1 - position] if position < len(earlier) else None


def _cancelled(operator: str, operands: tuple[Signal, ...]) -> Signal | None:
    """The straight-through trick adds and takes away one value: (hard - soft) + soft is hard, in any order."""
    void = [isinstance(value := operand.source, Value) and value.operator == NOTHING for operand in operands]
    if operator == "*" and any(void):
        return operands[void.index(True)]
    if (operator == "+" and any(void)) or (operator == "-" and void[1]):
        return operands[0 if void[1] else 1]
    if operator not in ("+", "-"):
        return None
    parts: list[tuple[int, Signal]] = []
    for sign, operand in zip((1, 1 if operator == "+" else -1), operands, strict=True):
        inner = operand.source
        if isinstance(inner, Value) and inner.operator in ("+", "-"):
            parts += zip((sign, sign if inner.operator == "+" else -sign), inner.operands, strict=True)
        else:
            parts.append((sign, operand))
    if len(parts) == 3:
        for kept in range(3):
            (first, one), (second, other) = parts[:kept] + parts[kept + 1 :]
            if parts[kept][0] > 0 and first != second and one.terms and one.terms == other.terms:
                return parts[kept][1] if np.array_equal(one.offset, other.offset) else None
    return None

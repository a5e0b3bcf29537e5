"""The checks between the passes refuse what an operator or a step can get wrong."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
import pytest

from ntc.errors import NtcError
from ntc.ir.arrays import OUT
from ntc.ir.formats import BINARY, Format
from ntc.ir.graph import Graph, OneSource
from ntc.ir.learned import Learned
from ntc.ir.program import IntLayer
from ntc.ops.input import Input
from ntc.passes import lower as passes
from ntc.passes.given import Given


@dataclass(frozen=True, eq=False)
class IntCopy(IntLayer):
    learns: dict = field(default_factory=dict)
    controls: tuple = ()
    classes: int = 0
    start: dict = field(default_factory=dict)

    variables = property(lambda self: {"x": 2})
    learned = property(lambda self: self.learns)

    def initial(self, batch):
        return super().initial(batch) | self.start

    def step(self, state, signals):
        return state


@dataclass(frozen=True, eq=False)
class Copy(OneSource):
    lowered: dict = field(default_factory=dict)

    def initial(self, batch):
        return {OUT: np.zeros((batch, 2))}

    def step(self, state, signals):
        return {OUT: signals[self.source]}

    def lower(self, formats):
        return IntCopy(**{"name": self.name, "size": self.size, "format": BINARY, **self.lowered})


INPUT, COPY = Input("input", 2, "binary", 0, 1), Copy("a", 2, "input")


def test_a_sound_operator_passes():
    assert passes.lower(Graph("net", (INPUT, COPY), "a"))["a"].variables == {"x": 2}


@pytest.mark.parametrize(
    ("layers", "fault"),
    [
        ((INPUT, COPY, COPY), "2 layers are named 'a'"),
        ((INPUT,), "the output, 'a', is no layer"),
        ((COPY, INPUT), "the first layer, 'a', is no input"),
        ((INPUT, replace(COPY, source="b")), "reads 'b', which is no layer"),
        ((INPUT, replace(COPY, size=2_000_000)), "has 2,000,000 values"),
        ((INPUT, replace(COPY, size=3)), "does not start with an output of its size"),
    ],
)
def test_an_illegal_graph_is_refused(layers, fault):
    with pytest.raises(NtcError, match=fault):
        passes.lower(Graph("net", layers, "a"))


@pytest.mark.parametrize(
    ("lowered", "fault"),
    [
        ({"size": 3}, "differ from the float ones"),
        ({"format": Format("count", 1, 5)}, "does not hold the 0"),
        ({"format": Format("analog", 0, 2**31 - 1)}, "no code to spare"),
        ({"format": Format("binary", 0, 2)}, "a binary event holds no value"),
        ({"format": Format("analog", 0, 5, Fraction(1, 3))}, "no power of two"),
        ({"controls": ("x",)}, "2 parts of its state named 'x'"),
        ({"start": {"x": np.zeros((1, 3), np.int64)}}, "does not start with 2 integers in 'x'"),
        ({"start": {"x": np.zeros((1, 2))}}, "does not start with 2 integers in 'x'"),
        ({"start": {"x": np.full((1, 2), 2**31)}}, "more than 32 bits"),
        ({"learns": {"y": Learned(0, 1)}}, "not among its variables"),
        ({"learns": {"x": Learned(1, 2)}}, "first checkpoint would not load"),
        ({"learns": {"x": Learned(0, 1)}}, "learns in only one"),
        ({"classes": 2}, "other labels"),
    ],
)
def test_an_illegal_program_is_refused(lowered, fault):
    with pytest.raises(NtcError, match=f"after quantise, .*{fault}"):
        passes.lower(Graph("net", (INPUT, replace(COPY, lowered=lowered)), "a"))


def test_the_step_that_breaks_a_graph_is_named(monkeypatch):
    def drop_the_input(graph, given):
        return replace(graph, layers=graph.layers[1:])

    monkeypatch.setattr(passes, "PREPARING", (drop_the_input, *passes.PREPARING))
    with pytest.raises(NtcError, match="after drop_the_input, the first layer"):
        passes.prepare(Graph("net", (INPUT, COPY), "a"), Given(None, pytest.fail, NtcError))

"""What the two kinds of spline share in integers: the sums of each cell, and their solve."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ntc.ir.arrays import Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.learned import Learned, Step
from ntc.ir.learner import FREEZE
from ntc.ir.program import IntLayer
from ntc.ops.fixed import round_int
from ntc.ops.spline.arithmetic import (
    CELL,
    COEFFICIENT_MAX,
    FINER,
    PASS_SHIFT,
    SUM_BITS,
    TRACE_BITS,
    Arithmetic,
    Fit,
    Statistics,
)
from ntc.ops.spline.basis import LIVE, SUMS, coefficient_count
from ntc.ops.spline.kernel import SplineKernel
from ntc.ops.spline.settings import SOLVE_EVERY_MAX

WORD = 2**32
HIGH_WORD_MAX = 2**29 + 2**22
"""Of a sum: the longest memory, and the longest gaps from one solve to the next. Three times it fits 32 bits."""


@dataclass(frozen=True)
class Gain:
    """mantissa / 2^shift. Its product with any code of its source is below 2^62."""

    mantissa: int
    shift: int

    @property
    def half(self) -> int:
        """What rounds the product to nearest."""
        return 1 << self.shift >> 1

    def __call__(self, code: int) -> int:
        return round_int(code * self.mantissa, self.shift)


def wide(values: ArrayLike, meaning: str) -> Constant:
    return Constant.of(values, meaning, np.int64)


@dataclass(frozen=True, eq=False)
class IntSpline(IntLayer):
    """In the formats of `arithmetic`."""

    template: ClassVar[str]
    coefficient_bits: ClassVar[int]  # of fraction, in units of the teacher's bound

    source: str
    cells: int
    gains: dict[str, Gain]  # from the code of each value of the source
    fit: Fit
    solve_every: int
    emits_coefficients: bool

    @property
    def variables(self) -> dict[str, int]:
        return (
            {"intervals": 1, "coefficients": coefficient_count(self.cells)}
            | dict.fromkeys(self.pending, self.cells)
            | dict.fromkeys(("sums_high", "sums_low"), self.cells * SUMS)
        )

    @property
    def pending(self) -> dict[str, Learned]:
        """What each cell holds that is not yet in its sums."""
        return {}

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def learned(self) -> dict[str, Learned]:
        return {
            "intervals": Learned(0, 2 * SOLVE_EVERY_MAX - 1),
            "coefficients": Learned(-COEFFICIENT_MAX, COEFFICIENT_MAX, Step.near(float(self.format.step))),
            **self.pending,
            "sums_high": Learned(-HIGH_WORD_MAX, HIGH_WORD_MAX),
            "sums_low": Learned(-WORD // 2, WORD // 2 - 1),
        }

    @property
    def basis(self) -> str:
        """A sum is two words, which a load could not convert to another scale one by one."""
        return f"teacher below 2^{self.format.exponent + self.coefficient_bits}"

    @property
    def pin(self) -> str:
        return (
            f"teacher_bound: {np.format_float_positional(float(self.format.step * 2**self.coefficient_bits), trim='-')}"
        )

    @property
    def place_max(self) -> int:
        return self.cells * CELL - 1

    def step(self, state: State, signals: Signals) -> State:
        after = {name: values.copy() for name, values in state.items()}
        for instance, event in enumerate(signals[self.source].tolist()):
            self.take({name: values[instance] for name, values in after.items()}, event)
        return after

    @abstractmethod
    def take(self, own: State, event: list[int]) -> None:
        """Changes one instance's rows in place."""

    def sums(self, own: State) -> list[list[int]]:
        sums: list[list[int]] = (own["sums_high"] * WORD + own["sums_low"] % WORD).reshape(self.cells, SUMS).tolist()
        return sums

    def refit(self, own: State, arithmetic: Arithmetic, known: Statistics) -> None:
        """Stores the sums after one more sample, and solves if that is due."""
        count = own["intervals"].item() + 1
        own["intervals"][:] = count = self.solve_every if count >= 2 * self.solve_every else count
        if count == self.solve_every or (count < self.solve_every and count.bit_count() == 1):
            arithmetic.settle(known, self.fit.memory)
            own["coefficients"][:] = arithmetic.solve(known.sums, self.fit)
        words = np.array(known.sums, np.int64).ravel()
        own["sums_high"][:], own["sums_low"][:] = words // WORD, words.astype(np.int32)

    def in_c(self) -> CLayer:
        meanings = {
            "trace": f"in cells, Q{TRACE_BITS}",
            "trace_rest": f"its next {FINER} bits, so that the shortest gap still lowers it",
            "teacher": "of the last event, as a share of its bound, Q31",
            "held": "whether there has been an event",
            "intervals": "counts toward the next solve",
            "coefficients": f"of the B-splines: w stands for w * 2^{self.format.exponent} in the teacher's units",
            "passes": "falls through the whole of each cell since the last solve",
            "taught": f"the total of their teachers, Q{31 - PASS_SHIFT}",
            "sums_high": f"[cells][{SUMS}]: the upper words of the integrals of u^k and y u^k / 2, in tau, Q{SUM_BITS}",
            "sums_low": "and their lower words",
        }
        constants = {f"{key}_gain": wide(gain.mantissa, f"scales the {key}") for key, gain in self.gains.items()}
        constants |= {
            "slope": wide(self.fit.slope, f"the penalty on first differences, times 36, in tau, Q{SUM_BITS}"),
            "bend": wide(self.fit.bend, "and on second differences"),
            "memory": wide(self.fit.memory, f"the time that a cell keeps, in tau, Q{SUM_BITS}"),
            "solve_every": Constant.of(self.solve_every, "samples"),
        }
        band = (coefficient_count(self.cells) + LIVE - 1) * (LIVE + 1)
        return CLayer(
            self.template,
            self,
            constants,
            variables={key: Buffer.of(size, meanings[key]) for key, size in self.variables.items()},
            scratch={"band": Buffer(np.dtype(np.int64), band, "the normal equations")},
            kernels=(SplineKernel(),),
        )

    def __str__(self) -> str:
        return f"{self.name}: spline of {self.cells} cells from {self.source}; emits {self.format}"

"""The spline in integers: the specification that `ops/spline.c.j2` must match bit for bit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.learned import Learned, Step
from ntc.ir.program import Flag, IntLayer
from ntc.ops.spline.arithmetic import (
    CELL,
    COEFFICIENT_BITS,
    COEFFICIENT_MAX,
    PASS_SHIFT,
    SUM_BITS,
    TRACE_BITS,
    Arithmetic,
    Statistics,
    gauss_moments,
    rounded,
    value,
)
from ntc.ops.spline.basis import LIVE, POWERS, SUMS, coefficient_count
from ntc.ops.spline.kernel import SplineKernel
from ntc.ops.spline.parameters import FREEZE, SOLVE_EVERY_MAX

WORD = 2**32
PASSES_MAX = 2 * SOLVE_EVERY_MAX - 1  # a checkpoint of a build with another `solve_every` may put off one solve
TAUGHT_MAX = PASSES_MAX * WORD // 2 >> PASS_SHIFT
HIGH_WORD_MAX = 2**29 + 2**22
"""Of a sum: the longest memory, and the longest gaps from one solve to the next. Three times it fits 32 bits."""


@dataclass(frozen=True)
class Gain:
    """mantissa / 2^shift. Its product with any code of its source is below 2^62."""

    mantissa: int
    shift: int

    def __call__(self, code: int) -> int:
        return rounded(code * self.mantissa, self.shift)


@dataclass(frozen=True, eq=False)
class IntSpline(IntLayer):
    """The equations of `Spline`, in the formats of `arithmetic`."""

    source: str
    cells: int
    gains: dict[str, Gain]  # from the codes of an event
    ridge: int  # times 36
    memory: int
    solve_every: int
    emits_coefficients: bool

    @property
    def variables(self) -> dict[str, int]:
        return (
            dict.fromkeys(("trace", "trace_rest", "teacher", "held", "intervals"), 1)
            | {"coefficients": coefficient_count(self.cells)}
            | dict.fromkeys(("passes", "taught"), self.cells)
            | dict.fromkeys(("sums_high", "sums_low"), self.cells * SUMS)
        )

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def learned(self) -> dict[str, Learned]:
        return {
            "intervals": Learned(0, 2 * SOLVE_EVERY_MAX - 1),
            "coefficients": Learned(-COEFFICIENT_MAX, COEFFICIENT_MAX, Step.near(float(self.format.step))),
            "passes": Learned(0, PASSES_MAX),
            "taught": Learned(-TAUGHT_MAX, TAUGHT_MAX),
            "sums_high": Learned(-HIGH_WORD_MAX, HIGH_WORD_MAX),
            "sums_low": Learned(-WORD // 2, WORD // 2 - 1),
        }

    @property
    def basis(self) -> str:
        """A sum is two words, which a load could not convert to another scale one by one."""
        return f"teacher below 2^{self.format.exponent + COEFFICIENT_BITS}"

    @property
    def pin(self) -> str:
        return f"teacher_bound: {np.format_float_positional(float(self.format.step * 2**COEFFICIENT_BITS), trim='-')}"

    @property
    def trace_max(self) -> int:
        return self.cells * CELL - 1

    @property
    def trace_allowed(self) -> int:
        """The span itself is in range, and so is the rounding of a jump to it."""
        return self.cells * (CELL + (CELL >> 30))

    @cached_property
    def crossings(self) -> list[list[int]]:
        """The moments of a fall through the whole of each cell. None ever passes through the first."""
        return [[0] * POWERS] + [gauss_moments(cell, 0, CELL) for cell in range(1, self.cells)]

    def explain(self, flag: Flag) -> str:
        if flag is Flag.INPUT_RANGE:
            return "a gap or a jump was negative, and was taken as 0; give the events in the order of time"
        return "the trace passed its span, or the solve saturated; in net.yaml, widen `span`, or else raise `ridge`"

    def step(self, state: State, signals: Signals) -> State:
        after = {name: values.copy() for name, values in state.items()}
        for instance, event in enumerate(signals[self.source].tolist()):
            self._take({name: values[instance] for name, values in after.items()}, *event)
        return after

    def _take(self, own: State, gap: int, jump: int, teacher: int) -> None:
        """Changes one instance's rows in place."""
        arithmetic, finer = Arithmetic(), SUM_BITS - TRACE_BITS
        backward = min(gap, jump) < 0
        gap, jump = self.gains["gap"](max(gap, 0)), self.gains["jump"](max(jump, 0))
        top = (own["trace"].item() << finer) + own["trace_rest"].item()
        bottom = arithmetic.decayed(top, gap)

        if own["held"].item() and not own[FREEZE].item():
            self._learn_from(own, arithmetic, top, bottom, gap)

        trace, rest = divmod(min(arithmetic.limit(bottom + jump, 0, self.trace_allowed), self.trace_max), 1 << finer)
        own["trace"][:], own["trace_rest"][:] = trace, rest
        own["teacher"][:], own["held"][:] = self.gains["teacher"](teacher), 1
        own[OUT][:] = own["coefficients"] if self.emits_coefficients else value(own["coefficients"], trace)
        own[FLAGS] |= backward * Flag.INPUT_RANGE.value | arithmetic.saturated * Flag.STATE_RANGE.value

    def _learn_from(self, own: State, arithmetic: Arithmetic, top: int, bottom: int, gap: int) -> None:
        sums = (own["sums_high"] * WORD + own["sums_low"] % WORD).reshape(self.cells, SUMS)
        known = Statistics(sums.tolist(), own["passes"].tolist(), own["taught"].tolist())
        arithmetic.integrate(known, self.crossings, top, bottom, gap, own["teacher"].item())
        count = own["intervals"].item() + 1
        own["intervals"][:] = count = self.solve_every if count >= 2 * self.solve_every else count
        if count == self.solve_every or (count < self.solve_every and count.bit_count() == 1):
            arithmetic.settle(known, self.crossings, self.memory)
            own["coefficients"][:] = arithmetic.solve(known.sums, self.ridge)
        words = np.array(known.sums, np.int64).ravel()
        own["sums_high"][:], own["sums_low"][:] = words // WORD, words.astype(np.int32)
        own["passes"][:], own["taught"][:] = known.passes, known.taught

    def in_c(self) -> CLayer:
        def wide(values: object, meaning: str) -> Constant:
            return Constant(np.array(values, np.int64), meaning)

        meanings = {
            "trace": f"in cells, Q{TRACE_BITS}",
            "trace_rest": f"its next {SUM_BITS - TRACE_BITS} bits, so that the shortest gap still lowers it",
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
            "ridge": wide(self.ridge, f"times 36, in tau, Q{SUM_BITS}"),
            "memory": wide(self.memory, f"the time that a cell keeps, in tau, Q{SUM_BITS}"),
            "solve_every": Constant(np.array(self.solve_every, np.int32), "intervals"),
            "crossings": wide(np.ravel(self.crossings), "the moments of a fall through the whole of each cell"),
        }
        band = (coefficient_count(self.cells) + LIVE - 1) * (LIVE + 1)
        return CLayer(
            "ops/spline.c.j2",
            self,
            constants,
            variables={key: Buffer(np.dtype(np.int32), size, meanings[key]) for key, size in self.variables.items()},
            scratch={"band": Buffer(np.dtype(np.int64), band, "the normal equations")},
            kernels=(SplineKernel(),),
        )

    def __str__(self) -> str:
        return f"{self.name}: spline of {self.cells} cells from {self.source}; emits {self.format}"

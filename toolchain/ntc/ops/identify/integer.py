"""Identification in integers: the specification that `identify/step.c.j2` must match bit for bit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.formats import Format
from ntc.ir.learned import Learned
from ntc.ir.learner import FREEZE
from ntc.ir.program import Flag, IntLayer
from ntc.ops.estimators.real import REALS, Real, RealKernel
from ntc.ops.estimators.terms import Selection, Tap, unit_for
from ntc.ops.identify import algorithm
from ntc.ops.identify.algorithm import LAW, RECENT, advance, is_determined

OUTPUTS = ("a", "b", "offset", "determined")
OUTPUT_BITS = 31
A_SPAN = 8  # per step, which holds the fastest plant
B_SPAN = 256  # per step, in ranges of the value over ranges of the drive
OFFSET_SPAN = 256  # in ranges of the value: with no drive, a plant may rest far from where it works


class PlantKernel(RealKernel):
    series: ClassVar[list[Real]] = [Real.of(value) for value in algorithm.SERIES]
    halvings_max: ClassVar[int] = algorithm.HALVINGS_MAX


@dataclass(frozen=True, eq=False)
class IntIdentify(IntLayer):
    """The outputs are unlike in size, so each has a step of its own."""

    kernel: ClassVar[PlantKernel] = PlantKernel("plant", "identify/algorithm.c.j2", (LAW, RECENT), algorithm.C)
    output_max: ClassVar[int] = 2**OUTPUT_BITS - 2
    faint: ClassVar[int] = 32  # codes: a b with fewer may be over 1.5% wrong
    patience: ClassVar[int] = 32  # steps on end out of format before the flag

    tap: Tap
    units: tuple[int, ...]  # the value and the drive come in steps of 2^unit
    forgetting: tuple[int, int]  # a mantissa and an exponent
    per_time: tuple[int, int]  # likewise, of 1 / dt

    @classmethod
    def of(cls, name: str, term: Selection, dt: float, memory: float, formats: Mapping[str, Format]) -> "IntIdentify":
        value, drive = term.peaks(formats)
        spans = (A_SPAN / dt, B_SPAN * value / drive / dt, OFFSET_SPAN * value)
        steps = (Fraction(2) ** (math.ceil(math.log2(span)) - OUTPUT_BITS) for span in spans)
        each = (*(Format("analog", -cls.output_max, cls.output_max, step) for step in steps), Format("analog", 0, 1))
        units = unit_for(value), unit_for(drive)
        forgetting, per_time = Real.of(1 / memory), Real.of(1 / dt)
        return cls(
            name,
            len(OUTPUTS),
            Format("analog", -cls.output_max, cls.output_max, each=each),
            term.tap(formats, np.array(units)),
            units,
            (forgetting.mantissa, forgetting.exponent),
            (per_time.mantissa, per_time.exponent),
        )

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def variables(self) -> dict[str, int]:
        return {**LAW.variables, **RECENT.variables, "started": 1, "pinned": 1}

    @property
    def learned(self) -> dict[str, Learned]:
        return LAW.learned

    @property
    def output_units(self) -> list[int]:
        """Of a, b and the offset."""
        return [value.exponent for value in self.format.each[:-1]]

    def explain(self, flag: Flag) -> str:
        _, b, offset = (2.0**unit for unit in self.output_units)
        return (
            f"b was outside {self.faint * b:.2g}..{self.output_max * b:.2g} in size, or the offset passed "
            f"{self.output_max * offset:.2g}. Under `input: ranges` in net.yaml, a wider range of the drive makes room "
            "for a smaller b, and a wider range of the value for a larger b or offset"
        )

    def step(self, state: State, signals: Signals) -> State:
        samples = [list(map(Real, codes, self.units)) for codes in self.tap(signals).tolist()]
        after, laws = advance(state, samples, Real(*self.forgetting))
        per_time, rows = Real(*self.per_time), []
        for law in laws:
            numbers = zip((law.a * per_time, law.b * per_time, law.offset), self.output_units, strict=True)
            rows.append([*(number.code(unit, self.output_max) for number, unit in numbers), is_determined(law)])
        outputs = np.array(rows, np.int64)
        unfit = (abs(outputs[:, 1:2]) < self.faint) | (abs(outputs) == self.output_max).any(axis=1, keepdims=True)
        pinned = np.minimum(state["pinned"] + 1, self.patience) * unfit * outputs[:, -1:]
        flags = state[FLAGS] | (pinned == self.patience) * Flag.STATE_RANGE.value
        return after | {OUT: outputs, "pinned": pinned, FLAGS: flags}

    def in_c(self) -> CLayer:
        numbers = {
            "units": (self.units, "the value and the drive come in steps of 2^unit"),
            "output_units": (self.output_units, "likewise of a, b and the offset"),
            "forgetting": (self.forgetting, "1 / memory, as a mantissa and an exponent"),
            "per_time": (self.per_time, "1 / dt, likewise"),
        }
        constants = {key: Constant.of(values, meaning) for key, (values, meaning) in numbers.items()}
        counters = {
            "started": Buffer.of(1, "0 until the first sample"),
            "pinned": Buffer.of(1, "steps on end with a determined law that its outputs cannot hold"),
        }
        return CLayer(
            "identify/step.c.j2",
            self,
            {"scale": self.tap.constant, **constants},
            LAW.buffers | RECENT.buffers | counters,
            scratch={"values": Buffer.of(2, "the value and the drive")},
            kernels=(*REALS, self.kernel),
        )

    def __str__(self) -> str:
        return f"{self.name}: a first-order plant from {self.tap.source}; emits {', '.join(OUTPUTS)}"

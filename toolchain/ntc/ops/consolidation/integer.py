"""Plastic synapses in integers: the specification that `ops/plastic.c.j2` must match bit for bit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints, State
from ntc.ir.c_layer import Buffer, Constant, Records
from ntc.ir.learned import CLIPPED, COUNTER, Learned, Step
from ntc.ops.consolidation.chain import Dynamics
from ntc.ops.consolidation.plan import is_due
from ntc.ops.fixed import INT32_MAX, count_up
from ntc.ops.generator import CLOCK, draws, ticked

WIDE_BITS = 16  # past this, a variable gives up a bit of its change's fraction for each further bit of code
LEAK_MIN = 32  # in Q32: a variable's own rate is then within 1.6%


@dataclass(frozen=True)
class Coupling:
    """(source * 2^lift) * coefficient. The lift is 0 unless the coefficient would pass 32 bits without it."""

    source: str
    lift: int
    coefficient: int

    @property
    def lift_factor(self) -> int:
        return 1 << self.lift


@dataclass(frozen=True)
class Variable:
    """When due: code += (the terms + the drive + a random fraction) >> fraction_bits, and then it is clipped."""

    name: str
    format: Learned
    period: int
    terms: tuple[Coupling, ...]

    @property
    def fraction_bits(self) -> int:
        return 32 - max(self.format.bits - WIDE_BITS, 0)

    @property
    def unused_random_bits(self) -> int:
        return 32 - self.fraction_bits

    @property
    def phase(self) -> int:
        """The tick of each period on which a slow one is due."""
        return self.period // 2

    def in_fractions(self, value: float) -> float:
        """A change, from the model's units."""
        return math.ldexp(value / float(self.format.step), self.fraction_bits)


@dataclass(frozen=True)
class PlasticSynapses:
    """`count` synapses with the same variables. A term stays under 2^60 and a drive under 2^61, so sums fit 64 bits."""

    count: int
    variables: tuple[Variable, ...]
    seed: int

    @staticmethod
    def of(
        layer: str, count: int, dynamics: Dynamics, periods: Ints, bits: tuple[int, ...], ranges: Floats, seed: int
    ) -> "PlasticSynapses":
        formats = [Learned.symmetric(b, Step.near(r / (2 ** (b - 1) - 1))) for b, r in zip(bits, ranges, strict=True)]
        steps = np.array([float(format.step) for format in formats])
        variables = []
        for k, name in enumerate(dynamics.names):
            row = dynamics.change[k] * steps / steps[k] * 2.0**32
            if 0 < abs(row[k]) < LEAK_MIN:
                raise NtcError(
                    f"layer {layer!r}: {name} would take {2.0**32 / abs(row[k]):.3g} steps to decay, a rate that all "
                    "but rounds to zero; raise the conductances, or use fewer states"
                )
            if sum(abs(value) * format.high for value, format in zip(row, formats, strict=True)) > 2**60:
                raise NtcError(f"layer {layer!r}: {name} is far finer than its neighbours; even out `bits`")
            terms = tuple(_term(source, value) for source, value in zip(dynamics.names, row, strict=True))
            variables.append(Variable(name, formats[k], int(periods[k]), tuple(t for t in terms if t.coefficient)))
        return PlasticSynapses(count, tuple(variables), seed)

    @property
    def fast(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.period == 1)

    @property
    def slow(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.period > 1)

    @property
    def fast_groups(self) -> list[tuple[Variable, ...]]:
        """Modes do not read each other, so each can be finished before the next, which needs fewer registers."""
        apart = all(self.read_by([variable]) == [variable] for variable in self.fast)
        return [(variable,) for variable in self.fast] if apart else [self.fast]

    def read_by(self, moving: Sequence[Variable]) -> list[Variable]:
        names = {term.source for variable in moving for term in variable.terms}
        return [variable for variable in self.variables if variable in moving or variable.name in names]

    @property
    def lengths(self) -> dict[str, int]:
        return {**{variable.name: self.count for variable in self.variables}, CLOCK: 1, CLIPPED: 1}

    @property
    def learned(self) -> dict[str, Learned]:
        return {**{variable.name: variable.format for variable in self.variables}, CLOCK: COUNTER, CLIPPED: COUNTER}

    def advance(self, state: State, drives: dict[str, Ints]) -> State:
        """One tick. `drives` holds the updates of the variables that take any, in their fractions."""
        after, clock = dict(state), state[CLOCK]
        clipped = np.zeros_like(state[CLIPPED])

        def moved(variable: Variable, before: State, random: Ints, due: Ints | bool) -> Ints:
            change = sum((before[t.source] << t.lift) * t.coefficient for t in variable.terms)
            change = change + drives.get(variable.name, 0) + (random >> 32 - variable.fraction_bits)
            free = before[variable.name] + (change >> variable.fraction_bits) * due
            held = np.clip(free, variable.format.low, variable.format.high)
            clipped[:] += (held != free).sum(axis=1, keepdims=True)
            return np.asarray(held)

        for variable in self.slow:
            if (due := is_due(variable.period, clock)).any():
                after[variable.name] = moved(variable, after, draws(self.seed, 2 * clock + 1, self.count), due)
        random = draws(self.seed, 2 * clock, self.count * len(self.fast)).reshape(len(clock), self.count, -1)
        after |= {variable.name: moved(variable, after, random[..., k], True) for k, variable in enumerate(self.fast)}
        return after | {CLOCK: ticked(clock), CLIPPED: count_up(state[CLIPPED], clipped)}

    @property
    def records(self) -> Records:
        parts = ", ".join(f"{variable.name} in {variable.format.bits} bits" for variable in self.variables)
        return Records("synapses", self.count, {v.name: v.format.bits for v in self.variables}, parts)

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {
            CLOCK: Buffer.of(1, "ticks so far, modulo 2^31"),
            CLIPPED: Buffer.of(1, "stores that were clipped; the count saturates"),
        }

    @property
    def constants(self) -> dict[str, Constant]:
        constants = {"seed": Constant(np.array(self.seed, np.uint32), "of the random rounding")}
        for variable in self.variables:
            for term in variable.terms:
                meaning = f"the change of {variable.name} per code of {term.source}, in Q{32 - term.lift}"
                constants[f"{variable.name}_by_{term.source}"] = Constant.of(term.coefficient, meaning)
        return constants

    def __str__(self) -> str:
        bits = "+".join(str(variable.format.bits) for variable in self.variables)
        return f"{bits} bits in {self.records.record_bytes} B"


def lift_for(value: float) -> int:
    """The least n >= 0 for which value / 2^n rounds into 32 bits."""
    return max(math.frexp(abs(value) / INT32_MAX)[1], 0)


def _term(source: str, value: float) -> Coupling:
    lift = lift_for(value)
    return Coupling(source, lift, round(math.ldexp(value, -lift)))

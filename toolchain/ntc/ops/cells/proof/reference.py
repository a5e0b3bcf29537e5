"""The reference of a certificate: IEEE arithmetic that takes the step as written, and adds in any order."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ir.equation import NUMBER, Expression
from ntc.ir.proof import Ball
from ntc.ir.step import Count, Operation, Sum
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.form import Form
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.linear import Linear, Operand
from ntc.ops.cells.proof.synaptic import SynapticRounding, uniform

OWN_ROUNDOFF = 2.0**-51  # the float64 in which ntc folds weights, runs the model and evaluates these bounds
MAGNITUDE_MAX = 2.0**60  # a layer within it cannot overflow float32, nor magnify an underflow past the next
UNDERFLOW = 2.0**-60  # a value that is flushed to zero is below 2^-126
LARGEST_STEPS = 2.0**33  # the bounds of both sides hold for values up to so many of their steps
NOTHING = np.zeros(())


class Current(NamedTuple):
    """What one set of synapses brings to its `Sum` in one step, with its gain."""

    centre: Floats
    radius: Floats | None  # from its source's own radius, and from rounding the sum of which it is the first part
    size: Floats  # before the gain
    terms: Floats  # before the gain: the summed magnitudes of that sum, or nothing if it is not the first part
    noise: Floats


class _Rounding(NamedTuple):
    """A `Linear` of the form, made ready for each step."""

    errors: dict[Operand, Floats]
    sizes: dict[Operand, Floats]
    error: Floats
    size: Floats
    additions: int


class Reference:
    def __init__(self, dynamics: Dynamics, form: Form, lowered: IntCells, roundoff: float) -> None:
        self.dynamics, self.form, self.roundoff = dynamics, form, roundoff
        formats = {group.source: group.source_format for group in lowered.synapses}
        gains = iter(form.gains)
        self.sums = [
            SynapticRounding(total, formats, any([(next(gains) != 1).any() for _ in total.synapses]))
            for total in dynamics.sums.values()
        ]
        self._gains = [uniform(gain) for gain in form.gains]
        names = form.step.defined.keys() & form.roundings.keys()
        self._roundings = {name: _prepared(form.roundings[name]) for name in names}

        # Errors of errors: n roundings in a row stay within n * unit.
        longest = max(total.longest for total in self.sums) + sum(_longest(form.roundings[name]) for name in names)
        own = roundoff + OWN_ROUNDOFF
        sums = max(total.largest for total in self.sums) * (max(float(abs(gain).max()) for gain in form.gains) + 1)
        state = LARGEST_STEPS * 2.0 ** max(lowered.exponents.values())
        self.applies = 4 * longest * own < 1 and max(sums, state) < MAGNITUDE_MAX
        self._growth = 1 / (1 - 2 * longest * own) if self.applies else 1.0
        self._unit = own * self._growth
        self.only_adds = all(total.only_adds for total in self.sums) and self._step_only_adds()
        self.exact_below = self._exact_range() if self.applies and self.only_adds else None

    def _step_only_adds(self) -> bool:
        """Whether no real value is ever scaled, as in an integrate-and-fire neuron."""
        step = self.form.step
        for name in self._roundings.keys() - {op.name for op in step.operations if isinstance(op, Count)}:
            for key, factor in self.form.roundings[name].terms.items():
                real = isinstance(key, int) or step.kinds[key] == "real"
                if real and (factor.error.any() or (factor.size != 1).any() or (abs(factor.value) != 1).any()):
                    return False
        parts = (part for line in self.dynamics.equation.assignments for part in _parts(line.value))
        return not any(part.operator in ("/", "**", "exp", "tanh", "sigmoid") for part in parts)

    def constants(self) -> list[Floats]:
        """Every number of the step, as it is written and as it is folded."""
        dynamics, step = self.dynamics, self.form.step
        parts = (part for line in dynamics.equation.assignments for part in _parts(line.value))
        written = [np.asarray(part.number) for part in parts if part.operator == NUMBER and part.number not in (0, 1)]
        roundings = [self.form.roundings[name] for name in self._roundings]
        factors = (
            f for linear in roundings for key, f in linear.terms.items() if step.kinds.get(str(key), "real") != "real"
        )
        folded = [*(linear.constant.value for linear in roundings), *(factor.value for factor in factors)]
        given = [*dynamics.parameters.values(), *dynamics.start.values(), *(t.bias for t in dynamics.sums.values())]
        return [np.broadcast_to(values, dynamics.size) for values in (*given, *written, *folded)]

    def _exact_range(self) -> Floats:
        """Sums of multiples of a power of two are exact in any order while their magnitudes total less than this."""
        rows = [group.unshared().weights.reshape(self.dynamics.size, -1) for group in self.dynamics.synapses]
        biases = [total.folding.biases for total in self.dynamics.sums.values() if total.folding]
        grid = _common_grid(np.column_stack([*rows, *self.constants(), *biases]))
        return np.where(grid > UNDERFLOW, grid / self.roundoff, 0)

    def currents(self, signals: Mapping[str, Ball]) -> list[Current]:
        gains, currents = iter(self._gains), []
        for total in self.sums:
            summed = total.summed(signals, self._unit, self._growth)
            for index, (centre, radius) in enumerate(zip(summed.currents, summed.radii, strict=True)):
                gain, size = next(gains), abs(centre) if radius is None else abs(centre) + radius
                terms, noise = (NOTHING, NOTHING) if index else (summed.terms, abs(gain) * summed.noise)
                currents.append(
                    Current(gain * centre, None if radius is None else abs(gain) * radius, size, terms, noise)
                )
        return currents

    def stored(self, values: Floats) -> Floats:
        """The error of holding a constant."""
        with np.errstate(over="ignore"):
            return np.asarray(self._unit * abs(values) * (values.astype(np.float32) != values))

    def noise(self, operation: Operation, size_of: Callable[[str], Floats], currents: list[Current]) -> Floats:
        """A bound on what it rounds in one operation, given bounds on the magnitudes of the step's values."""
        if operation.name not in self._roundings:
            return NOTHING
        errors, sizes, error, size, additions = self._roundings[operation.name]
        kinds, adding = self.form.step.kinds, np.asarray(float(additions))
        remainder = self.form.step.remainder(operation, 1) if isinstance(operation, Sum) else None
        exact_size = size
        for key in sizes:
            operand = currents[key].size if isinstance(key, int) else size_of(key)
            if key in errors:
                error = error + errors[key] * operand
            size = size + sizes[key] * operand
            if isinstance(key, str) and kinds[key] != "real":
                adding = adding - (operand == 0)  # adding a zero is exact
            if self.exact_below is not None and not (remainder and key == remainder.name):
                exact_size = exact_size + (currents[key].terms if isinstance(key, int) else sizes[key] * operand)
        noise = self._unit * (error + np.maximum(adding, 0) * size) + UNDERFLOW * (size > 0)
        for key in operation.synapses if isinstance(operation, Sum) else ():
            noise = noise + currents[key].noise
        return np.asarray(noise if self.exact_below is None else noise * ~(exact_size < self.exact_below))

    def largest_sum(self, lowered: IntCells) -> Floats:
        """For each neuron, a bound on the magnitudes that any one operation adds up, on all inputs in range."""
        step, largest = self.form.step, np.zeros(self.dynamics.size)
        biases = [bias for total in self.sums for bias in (total.bias, *[NOTHING] * (len(total.total.synapses) - 1))]
        for name, rounding in self._roundings.items():
            operation, total = step.defined[name], rounding.size
            remainder = step.remainder(operation, 1) if isinstance(operation, Sum) else None
            for key, size in rounding.sizes.items():
                if isinstance(key, int):
                    currents = lowered.synapses[key].currents
                    total = total + (currents.high - currents.low) * 2.0 ** lowered.exponents[name] + biases[key]
                elif not (remainder and key == remainder.name):
                    total = total + size * lowered.bounds.values[key].magnitude * 2.0 ** lowered.exponents[key]
            largest = np.maximum(largest, total)
        return largest


def _prepared(linear: Linear) -> _Rounding:
    errors = {key: uniform(factor.error) for key, factor in linear.terms.items() if factor.error.any()}
    sizes = {key: uniform(factor.size) for key, factor in linear.terms.items()}
    return _Rounding(errors, sizes, uniform(linear.constant.error), uniform(linear.constant.size), linear.additions)


def _longest(linear: Linear) -> float:
    """The roundings in a row that its errors stand for. A factor that is far below 1 may have cancelled."""
    shares = (factor.error / np.maximum(factor.size, 1) for factor in linear.terms.values())
    return linear.additions + max((float(share.max()) for share in shares), default=0.0)


def _parts(expression: Expression) -> Iterator[Expression]:
    """All of it but a division just under `floor`, which decides and leaves no value."""
    yield expression
    for operand in expression.operands:
        for part in operand.operands if (expression.operator, operand.operator) == ("floor", "/") else [operand]:
            yield from _parts(part)


def _common_grid(rows: Floats) -> Floats:
    """The largest power of two that divides every value of a row; 1 for a row of zeros."""
    fraction, exponent = np.frexp(rows)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    grids = np.where(rows == 0, np.inf, np.ldexp(digits & -digits, exponent - 53)).min(axis=1)
    return np.where(np.isinf(grids), 1.0, grids)

"""The integer side of a certificate: the quantised step read as reals. Of each rounding, only its bound is used."""

from dataclasses import replace

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.step import Compare, Count, Fixed, Operation, Step, Sum
from ntc.ops.cells.arithmetic import ONE
from ntc.ops.cells.form import Form
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.proof.reference import LARGEST_STEPS
from ntc.ops.cells.proof.synaptic import uniform

OWN_ROUNDINGS = 64  # besides one for each synapse


class IntegerSide:
    def __init__(self, form: Form, lowered: IntCells, only_adds: bool) -> None:
        self.lowered, code = lowered, lowered.code
        self.steps = {name: 2.0**exponent for name, exponent in lowered.exponents.items()}
        variables = tuple(replace(v, start=v.start * self.steps[v.name]) for v in code.variables)
        self.step = Step(variables, tuple(map(self._as_reals, code.operations)), code.output)
        sums = [operation for operation in code.operations if isinstance(operation, Sum)]
        entered = {index: self.steps[total.name] for total in sums for index in total.synapses}
        self.synapses = tuple(group.as_reals(entered[index]) for index, group in enumerate(lowered.synapses))
        self.magnitudes = tuple(map(abs, self.synapses))

        self.lossless = only_adds and not any(group.shift for group in lowered.synapses) and self._keeps(form)
        # The float64 that evaluates the bounds: a rounding for each term, on values under 4 * LARGEST_STEPS.
        roundings = sum(group.fan_in for group in self.synapses) + OWN_ROUNDINGS
        self.slack = 0.0 if self.lossless else roundings * 4 * LARGEST_STEPS * 2.0**-53  # in steps
        self.roundings = {total.name: self._rounding(total) for total in sums if total.kind == "real"}

    def _as_reals(self, operation: Operation) -> Operation:
        step = self.steps[operation.name]
        match operation:
            case Fixed():
                return replace(operation, values=operation.values * step)
            case Sum():
                terms = (replace(t, factor=t.factor / ONE * (step / self.steps[t.operand])) for t in operation.terms)
                return replace(operation, constant=operation.constant * step, terms=tuple(terms))
            case Compare():
                return replace(operation, threshold=operation.threshold * self.steps[operation.operand])
            case Count():
                return replace(operation, unit=operation.unit * self.steps[operation.operand])
        return operation

    def _rounding(self, total: Sum) -> Floats:
        shifts = sum(self.lowered.synapses[index].shift > 0 for index in total.synapses)
        roundings = sum((term.factor % ONE != 0 for term in total.terms), np.full(self.lowered.size, shifts))
        return uniform((roundings / 2 + self.slack) * self.steps[total.name])

    def _keeps(self, form: Form) -> bool:
        """Whether quantisation has changed no number. A comparison is exact at any threshold."""

        def numbers(step: Step) -> list[Array]:
            values = [variable.start for variable in step.variables]
            for op in step.operations:
                values += [op.constant, *(term.factor for term in op.terms)] if isinstance(op, Sum) else []
                values += [op.values] if isinstance(op, Fixed) else [op.unit] if isinstance(op, Count) else []
            return values

        weights = ((ours.weights, theirs.weights) for ours, theirs in zip(self.synapses, form.synapses, strict=True))
        pairs = (*weights, *zip(numbers(self.step), numbers(form.step), strict=True))
        return all(np.array_equal(*pair) for pair in pairs)

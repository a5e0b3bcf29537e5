"""The float step: the equation evaluated as it was written. It shares nothing with the way to the integer step."""

import functools
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.equation import COMPARISONS, NAME, NUMBER, Assignment, Equation, Expression


def _sigmoid(values: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0.0, np.negative(values, dtype=np.float64))))


_ON_REALS: dict[str, Callable[..., Array]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power, "negate": np.negative},
    **{"min": np.minimum, "max": np.maximum, "abs": np.abs, "floor": np.floor, "round": np.rint},
    **{"tanh": np.tanh, "exp": np.exp},
}
FUNCTIONS: dict[str, Callable[..., Array]] = {
    # A comparison gives booleans, which NumPy would add as such.
    **{name: functools.partial(function, dtype=np.float64) for name, function in _ON_REALS.items()},
    **{">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal},
    **{"and": np.logical_and, "or": np.logical_or, "not": np.logical_not, "where": np.where, "sigmoid": _sigmoid},
}


class Evaluation:
    """One step. `values` starts with the parameters, the sums and the stored names."""

    def __init__(self, values: Mapping[str, Array]) -> None:
        self.values = dict(values)

    @np.errstate(all="ignore")  # `where` evaluates the side that it does not choose too
    def run(self, equation: Equation) -> dict[str, Array]:
        for assignment in equation.assignments:
            self.assign(assignment)
        return self.values

    def assign(self, assignment: Assignment) -> None:
        self.values[assignment.name] = self.value(assignment.value)

    def value(self, expression: Expression) -> Array:
        if expression.operator == NAME:
            return self.values[expression.name]
        if expression.operator == NUMBER:
            return np.asarray(expression.number)
        return FUNCTIONS[expression.operator](*map(self.value, expression.operands))


class RoundedEvaluation(Evaluation):
    """A step as float32 might take it: a value within `limit` of a decision moves by `error` such limits.

    The limit is relative to the summed magnitudes of what made the value. Names in `exact` hold whole numbers.
    """

    def __init__(self, values: Mapping[str, Array], exact: Collection[str], error: Floats, limit: float) -> None:
        super().__init__(values)
        self._exact, self._error, self._limit = exact, error, limit
        self._sizes: dict[str, Array] = {}  # of the names that this step has computed and may have rounded

    def assign(self, assignment: Assignment) -> None:
        size = self._size(assignment.value)
        super().assign(assignment)
        if assignment.name not in self._exact:
            self._sizes[assignment.name] = size

    def value(self, expression: Expression) -> Array:
        operator, operands = expression.operator, expression.operands
        if operator in COMPARISONS:
            side = int(not self._is_rounded(operands[0]))
            values = list(map(self.value, operands))
            values[side] = self._moved(operands[side], values[side], values[1 - side])
            return FUNCTIONS[operator](*values)
        if operator in ("floor", "round"):
            operand, unit = operands[0], np.ones(())
            if operand.operator == "/":
                operand, unit = operand.operands[0], self.value(operand.operands[1])
            value, half = self.value(operand), 0.5 * (operator == "round")
            return FUNCTIONS[operator](self._moved(operand, value, (np.rint(value / unit - half) + half) * unit) / unit)
        return super().value(expression)

    def _is_rounded(self, expression: Expression) -> bool:
        return any(read.name in self._sizes for read in expression.reads())

    def _moved(self, operand: Expression, value: Array, boundary: Array) -> Array:
        """A named value stays moved, so that what is stored agrees with the decision."""
        if operand.operator == NAME and operand.name not in self._sizes:
            return value
        if all(read.name in self._exact for read in operand.reads()):
            return value
        doubt = self._limit * (abs(boundary * 1.0) + self._size(operand))
        value = np.where(abs(value * 1.0 - boundary) <= doubt, value + self._error * doubt, value)
        if operand.operator == NAME:
            self.values[operand.name] = value
        return value

    def _size(self, expression: Expression) -> Array:
        if expression.operator in ("+", "-"):
            return np.asarray(np.add(*map(self._size, expression.operands)))
        if expression.operator == "where":
            return np.asarray(np.maximum(*map(self._size, expression.operands[1:])))
        if expression.name in self._sizes:
            return self._sizes[expression.name]
        return FUNCTIONS["abs"](Evaluation(self.values).value(expression))

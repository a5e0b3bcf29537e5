"""From an equation to its `Form`, so that a cell gets the same operations however it was written.

Everything linear is gathered into sums, with the parameters folded into one factor for each operand. A name that is
read once leaves no trace, a product with a bit becomes a choice, and gains move into the weights.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ntc import limits
from ntc.ir.equation import COMPARISONS, NAME, NUMBER, EquationError, Expression, Position, variable_name
from ntc.ir.step import Compare, Count, Extreme, Limit, Product, Quotient, Round, Step, Table, ValueKind, Variable
from ntc.ops.cells import timers
from ntc.ops.cells.builder import StepBuilder, kind_of, widest
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.floats import FUNCTIONS
from ntc.ops.cells.form import Form
from ntc.ops.cells.linear import ONE, ZERO, Coefficient, Linear, Operand

EXTREME_ROUNDINGS = 3  # max(v, floor) may be written relu(v - floor) + floor
FUNCTION_ROUNDINGS = 4  # of a library's exp, tanh or power
CONSTANT_MAX = limits.MAGNITUDE**4  # a product of two stays finite
DECISIONS = (*COMPARISONS, "and", "or", "not", "floor", "round")
TRUE, FALSE = Linear(constant=ONE), Linear()


@np.errstate(all="ignore")  # a constant that is not finite is refused by its place
def simplify(dynamics: Dynamics) -> Form:
    """A stored name is first taken to be of its start's kind, and widened until the step keeps it so."""
    kinds = {name: kind_of(start) for name, start in dynamics.start.items()}
    while (step := _Simplifier(dynamics, kinds, {})).kinds_after != kinds:
        kinds = step.kinds_after
    if repeated := step.repeated_comparisons():
        step = _Simplifier(dynamics, {name: kind for name, kind in kinds.items() if name not in repeated}, repeated)
    return step.form()


class _Simplifier:
    """`repeated` has the bits that need no storing, as comparing a stored value again gives them."""

    def __init__(
        self, dynamics: Dynamics, kinds: Mapping[str, ValueKind], repeated: Mapping[str, tuple[Compare, Linear | None]]
    ) -> None:
        self._dynamics, self._kinds = dynamics, kinds
        self._builder = builder = StepBuilder(dynamics.size, {variable_name(n): kind for n, kind in kinds.items()})
        self._quotients: dict[str, tuple[str, Coefficient]] = {}  # the floors of a value over a positive constant
        self._next: dict[str, str] = {}
        self._tie: Position | None = None
        self._inexact = set(dynamics.sums)
        self._values = {name: Linear.of(variable_name(name)) for name in kinds}
        for name, values in dynamics.parameters.items():
            self._values[name] = Linear(constant=Coefficient.stored(values, name, dynamics.errors.get(name)))
        for name, (compare, roundings) in repeated.items():
            builder.stem = variable_name(name)
            self._values[name] = Linear.of(builder.add(compare, roundings))
        self._run()

    def _run(self) -> None:
        dynamics, builder = self._dynamics, self._builder
        assignments = dynamics.equation.assignments
        latest = {name: -1 for name in dynamics.sums}
        reads = Counter[tuple[str, int]]()
        for index, assignment in enumerate(assignments):
            reads.update((read.name, latest[read.name]) for read in assignment.value.reads() if read.name in latest)
            latest[assignment.name] = index
        reads[dynamics.emit, latest[dynamics.emit]] += 1

        first = 0
        for name, total in dynamics.sums.items():
            terms: dict[Operand, Coefficient] = dict.fromkeys(range(first, first := first + len(total.synapses)), ONE)
            builder.stem = variable_name(name)
            self._bind(name, Linear(terms, Coefficient.stored(total.bias, "bias"), len(terms) - 1), reads[name, -1])
        for index, assignment in enumerate(assignments):
            name, builder.stem = assignment.name, variable_name(assignment.name)
            linear = self._linear(assignment.value)
            builder.position = assignment.position
            if builder.kind(linear) == "real":
                self._inexact.add(name)
            if name in self._kinds and latest[name] == index:
                self._next[name] = self._limited(name, builder.value(linear, self._kinds[name]))
                linear = Linear.of(self._next[name])
            self._bind(name, linear, reads[name, index])

        builder.stem = variable_name(dynamics.emit)
        self._output = builder.value(self._values[dynamics.emit])
        if builder.kinds[self._output] == "real" and not isinstance(builder.operations.get(self._output), Limit):
            self._output = self._limited(dynamics.emit, self._output)

    def _bind(self, name: str, linear: Linear, reads: int) -> None:
        """What is read several times is computed once, unless it is no work."""
        bit = linear.single and self._builder.kinds[linear.single] == "bit"
        self._values[name] = (
            Linear.of(self._builder.value(linear)) if reads > 1 and linear.operands and not bit else linear
        )

    def _limited(self, name: str, value: str) -> str:
        kind = self._builder.kinds[value]
        return value if kind == "bit" else self._builder.add(Limit("", kind, value, variable_name(name)))

    @property
    def kinds_after(self) -> dict[str, ValueKind]:
        return {name: widest([kind, self._builder.kinds[self._next[name]]]) for name, kind in self._kinds.items()}

    def repeated_comparisons(self) -> dict[str, tuple[Compare, Linear | None]]:
        builder, start = self._builder, self._dynamics.start
        after = {name: builder.operations.get(value) for name, value in self._next.items()}
        stored = {limit.operand: name for name, limit in after.items() if isinstance(limit, Limit)}
        repeated = {}
        for name, compare in after.items():
            if isinstance(compare, Compare) and (source := stored.get(compare.operand)):
                first = FUNCTIONS[">" if compare.strict else ">="](start[source], compare.threshold)
                if (first == start[name]).all():
                    roundings, operand = builder.roundings.get(compare.name), variable_name(source)
                    roundings = roundings and roundings.substituted(compare.operand, Linear.of(operand))
                    repeated[name] = replace(compare, operand=operand), roundings
        return repeated

    def form(self) -> Form:
        dynamics, builder = self._dynamics, self._builder
        variables = tuple(
            Variable(variable_name(name), kind, builder.each(dynamics.start[name]), self._next[name])
            for name, kind in self._kinds.items()
        )
        operations = builder.needed_for([self._output, *(variable.next for variable in variables)])
        used = {index for operation in operations for index in getattr(operation, "synapses", ())}
        owners = (name for name, total in dynamics.sums.items() for _ in total.synapses)
        for index, name in enumerate(owners):
            if index not in used:
                message = f"the sum of synapses {name!r} has no effect on the state or on {dynamics.emit!r}; use it"
                raise EquationError(message, dynamics.equation.assignments[0].position)
        gains = tuple(builder.gains[index] for index in range(len(used)))
        synapses = tuple(
            group if (gain == 1).all() else group.scaled(gain)
            for group, gain in zip(dynamics.synapses, gains, strict=True)
        )
        exact = frozenset(dynamics.equation.assigned) - self._inexact
        step = Step(variables, operations, self._output)
        return Form(step, synapses, gains, builder.roundings, builder.positions, exact, self._tie)

    def _linear(self, expression: Expression) -> Linear:
        if expression.operator == NAME:
            return self._values[expression.name]
        if expression.operator == NUMBER:
            return Linear(constant=Coefficient.stored(expression.number))
        inner = expression.operands[0]
        if expression.operator == "floor" and inner.operator == "/":
            dividend, divisor = map(self._linear, inner.operands)
            self._builder.position = inner.position
            return self._floor_of_quotient(dividend, divisor)
        operands = [self._linear(operand) for operand in expression.operands]
        self._builder.position = expression.position
        linear = self._apply(expression.operator, operands)
        for factor in (*linear.terms.values(), linear.constant):
            if not (within := np.atleast_1d(abs(factor.value) <= CONSTANT_MAX)).all():
                neuron = int(within.argmin())
                value = np.atleast_1d(factor.value)[neuron]
                raise self._error(f"for neuron {neuron} this comes to {value:g}; check its parameters")
        return linear

    def _error(self, message: str) -> EquationError:
        return EquationError(message, self._builder.position)

    def _apply(self, operator: str, operands: list[Linear]) -> Linear:
        builder = self._builder
        if operator not in ("+", "-", "negate", "*", "where") and not any(linear.terms for linear in operands):
            return self._constant(operator, [linear.as_factor() for linear in operands])
        match operator, operands:
            case "+", [left, right]:
                return left + right
            case "-", [left, right]:
                return left - right
            case "negate", [operand]:
                return -operand
            case "*", [left, right]:
                return self._product(left, right)
            case "/", [left, right]:
                return self._quotient(left, right)
            case "**", [base, power]:
                if power.operands or not power.constant.equals(2):
                    raise self._error("the only power of a variable is **2; write others as products")
                return self._product(base := self._once(base), base)
            case "where", [condition, chosen, otherwise]:
                return self._where(condition, chosen, otherwise)
            case "not", [operand]:
                return self._where(operand, FALSE, TRUE)
            case "and", [left, right]:
                return self._where(left, self._truth(right), FALSE)
            case "or", [left, right]:
                return self._where(left, TRUE, self._truth(right))
            case "abs", [operand]:
                return self._extreme("max", operand := Linear.of(builder.value(operand)), -operand)
            case "min" | "max", [left, right]:
                return self._extreme(operator, left, right)
            case "floor" | "round", [operand]:
                return self._round(operand, nearest=operator == "round")
            case "sigmoid" | "tanh" | "exp", [operand]:
                return Linear.of(builder.add(Table("", "real", builder.value(operand, "real"), operator)))
        assert operator in COMPARISONS
        return self._compare(operator, operands[0] - operands[1])

    def _constant(self, operator: str, operands: list[Coefficient]) -> Linear:
        folded = _folded(operator, operands)
        if operator not in DECISIONS:
            return Linear(constant=folded)
        if folded.error.any():
            self._tie = self._tie or self._builder.position
        return Linear(constant=Coefficient.exact(folded.value))

    def _once(self, linear: Linear) -> Linear:
        """For what is about to be used twice."""
        return linear if linear.single and linear.constant.absent else Linear.of(self._builder.value(linear))

    def _factored(self, linear: Linear) -> tuple[Coefficient, Linear]:
        if (name := linear.single) and len(linear.terms) == 1 and linear.constant.absent and not linear.additions:
            return linear.terms[name], Linear.of(name)
        return ONE, linear

    def _product(self, left: Linear, right: Linear) -> Linear:
        builder = self._builder
        for factor, other in ((right, left), (left, right)):
            if not factor.terms:
                return other.times(factor.as_factor())
        for gate, other in ((right, left), (left, right)):
            if (bit := gate.single) and len(gate.terms) == 1 and builder.kinds[bit] == "bit":
                off = gate.as_factor()
                on = replace(gate, constant=gate.constant + gate.terms[bit]).as_factor()
                scale, other = self._factored(other)
                if on.equals(0):
                    return builder.select(bit, FALSE, other).times(scale).times(gate.constant)
                if off.equals(0):
                    return builder.select(bit, other, FALSE).times(scale).times(gate.terms[bit])
                other = self._once(other)
                return builder.select(bit, other.times(scale).times(on), other.times(scale).times(off))
        (first, left), (second, right) = self._factored(left), self._factored(right)
        product = Product("", "real", builder.value(left), builder.value(right))
        return Linear.of(builder.add(product)).times(first).times(second)

    def _quotient(self, dividend: Linear, divisor: Linear) -> Linear:
        builder = self._builder
        if not divisor.operands:
            return dividend.times(_folded("/", [ONE, divisor.as_factor()]))
        scale, dividend = self._factored(dividend)
        quotient = Quotient("", "real", builder.value(dividend, "real"), builder.value(divisor))
        return Linear.of(builder.add(quotient)).times(scale)

    def _truth(self, linear: Linear) -> Linear:
        if self._builder.kind(linear) != "bit":
            raise self._error("a condition must be 0 or 1; make it a comparison, as in `v > 0`")
        return linear

    def _where(self, condition: Linear, chosen: Linear, otherwise: Linear) -> Linear:
        builder = self._builder
        bit = self._truth(condition).single
        if not bit and len(sides := np.unique(condition.constant.value)) == 1:
            return chosen if sides[0] else otherwise
        if not (condition.terms or chosen.terms or otherwise.terms):
            return Linear(constant=otherwise.as_factor().replaced(condition.constant.value > 0, chosen.as_factor()))
        if bit and condition.constant.equals(1) and condition.terms[bit].equals(-1):
            chosen, otherwise = otherwise, chosen
        elif not (bit and condition.constant.equals(0) and condition.terms[bit].equals(1)):
            bit = builder.value(condition)
        assert bit
        compare = builder.operations.get(bit)
        floor = (
            chosen.single if chosen.constant.absent and not otherwise.operands and otherwise.constant.absent else None
        )
        if floor in self._quotients and chosen.terms[floor].equals(1) and isinstance(compare, Compare):
            operand, unit = self._quotients[floor]
            if compare.operand == operand and (compare.threshold >= 0).all():
                # The unit's own error, and the division.
                roundings = Linear({operand: replace(ONE, error=1 + unit.error / unit.value)})
                return Linear.of(builder.add(Count("", "whole", operand, bit, builder.each(unit.value)), roundings))
        return builder.select(bit, chosen, otherwise)

    def _extreme(self, function: str, left: Linear, right: Linear) -> Linear:
        builder = self._builder
        if not left.operands:
            left, right = right, left
        floor = left.single if left.constant.absent and not right.operands and right.constant.absent else None
        if function == "max" and floor in self._quotients:
            operand, unit = self._quotients[floor]
            if left.terms[floor].equals(1):
                return self._where(self._compare(">=", Linear.of(operand) - Linear(constant=unit)), left, FALSE)
        kind = widest([builder.kind(left), builder.kind(right)])
        names = builder.value(left, kind), builder.value(right, kind)
        roundings = Linear(dict.fromkeys(names, ONE), additions=EXTREME_ROUNDINGS) if kind == "real" else None
        return Linear.of(builder.add(Extreme("", kind, *names, "max" if function == "max" else "min"), roundings))

    def _round(self, operand: Linear, nearest: bool) -> Linear:
        builder = self._builder
        if builder.kind(operand) != "real":
            return operand
        return Linear.of(builder.add(Round("", "whole", builder.value(operand, "real"), nearest)))

    def _floor_of_quotient(self, dividend: Linear, divisor: Linear) -> Linear:
        """Behind a comparison it may prove to be a `Count`."""
        builder = self._builder
        if not dividend.operands or divisor.operands or not (divisor.constant.value > 0).all():
            return self._apply("floor", [self._apply("/", [dividend, divisor])])
        operand = builder.value(dividend, "real")
        floor = self._round(self._quotient(Linear.of(operand), divisor), nearest=False)
        self._quotients[str(floor.single)] = self._unlimited(operand), divisor.as_factor()
        return floor

    def _unlimited(self, name: str) -> str:
        """A decision sees a value before it saturates, so that the two tests can share a branch."""
        limit = self._builder.operations.get(name)
        return limit.operand if isinstance(limit, Limit) else name

    def _compare(self, symbol: str, difference: Linear) -> Linear:
        """Of `difference` with 0."""
        builder = self._builder
        if not difference.operands:
            return self._constant(symbol, [difference.as_factor(), ZERO])
        if symbol in ("==", "!="):
            difference = self._once(replace(difference, constant=ZERO)) + Linear(constant=difference.constant)
            equal = self._where(self._compare(">", difference), FALSE, self._compare(">=", difference))
            return equal if symbol == "==" else self._where(equal, FALSE, TRUE)
        if (difference.terms[difference.operands[0]].value < 0).all():
            return self._compare(symbol.translate(str.maketrans("<>", "><")), -difference)
        if symbol[0] == "<":
            return self._where(self._compare(">" if symbol == "<=" else ">=", difference), FALSE, TRUE)

        threshold, side = -difference.constant, replace(difference, constant=ZERO)
        if len(side.terms) == 1 and (name := side.single) and (side.terms[name].value > 0).all():
            factor = side.terms[name]
            if builder.kinds[name] != "real" and timers.ties(ZERO.value, factor.value, threshold.value).any():
                raise self._error(timers.PROBLEM.format(factor.value.max()))
            share = replace(ONE, size=factor.size / factor.value, error=factor.error / factor.value)
            if not factor.equals(1):
                threshold = threshold * _folded("/", [ONE, Coefficient.exact(factor.value)])
        else:
            name, share = builder.value(side), ONE
        name = self._unlimited(name)
        roundings = (
            Linear({name: share}, threshold, difference.additions) if builder.kind(difference) == "real" else None
        )
        compare = Compare("", "bit", name, builder.each(threshold.value), symbol == ">", threshold.label)
        return Linear.of(builder.add(compare, roundings))


def _folded(operator: str, operands: list[Coefficient]) -> Coefficient:
    """A function of constants. Its error is found by moving each operand by its own."""
    function, values = FUNCTIONS[operator], [operand.value for operand in operands]
    value = np.asarray(function(*values), np.float64)
    unit, decides = 2.0**-24, operator in DECISIONS
    error = abs(value) * (0 if decides else {"/": 1, "min": 0, "max": 0, "abs": 0}.get(operator, FUNCTION_ROUNDINGS))
    if operator in COMPARISONS:  # both sides may err at once, and pass each other
        near = abs(values[0] - values[1]) < unit * (operands[0].error + operands[1].error)
        return Coefficient(value, value, near / unit, whole=False)
    for index, operand in enumerate(operands):
        moved = (
            [*values[:index], values[index] + sign * unit * operand.error, *values[index + 1 :]] for sign in (1, -1)
        )
        error = error + np.fmax(*(abs(function(*each) - value) for each in moved)) / unit
    return Coefficient(value, abs(value), np.nan_to_num(error), whole=False)

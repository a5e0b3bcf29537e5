"""Turns linear combinations into the operations of a step, and keeps those that matter."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.equation import Position
from ntc.ir.step import Compare, Count, Fixed, Operation, Select, Sum, Term, ValueKind
from ntc.ops.cells.linear import Coefficient, Linear

KINDS: tuple[ValueKind, ...] = ("bit", "whole", "real")
WHOLE_MAX = 2**15  # of a factor or a constant in a sum of whole numbers; a real's step can grow to hold more
SPARE_ADDITIONS = 1  # for a framework that writes d * v + x as v + (x - (1 - d) * v)


def widest(kinds: Iterable[ValueKind]) -> ValueKind:
    return max(kinds, key=KINDS.index)


def kind_of(values: Array) -> ValueKind:
    if ((values == 0) | (values == 1)).all():
        return "bit"
    return "whole" if ((values == np.rint(values)) & (abs(values) <= WHOLE_MAX)).all() else "real"


class StepBuilder:
    def __init__(self, size: int, variables: dict[str, ValueKind]) -> None:
        self.size = size
        self.kinds = dict(variables)
        self.operations: dict[str, Operation] = {}
        self.roundings: dict[str, Linear] = {}
        self.positions: dict[str, Position] = {}
        self.gains: dict[int, Floats] = {}
        self.linear: dict[str, Linear] = {}  # what each sum and constant was made from
        self.stem, self.position = "", Position(0, 0)  # of the assignment and the expression in hand

    def each(self, values: Array) -> Floats:
        return np.broadcast_to(values, self.size).astype(np.float64)

    def add(self, operation: Operation, roundings: Linear | None = None) -> str:
        """Names it, unless the step has that operation already. Constants are not shared, as their steps differ."""
        if not isinstance(operation, Fixed | Sum):
            for other in self.operations.values():
                if _same(operation, other):
                    if roundings:  # the reference may compute it twice, in two ways
                        self.roundings[other.name] = self.roundings.get(other.name, Linear()) + roundings
                    return other.name
        name = f"{self.stem}.{len(self.operations)}"
        self.operations[name], self.kinds[name] = replace(operation, name=name), operation.kind
        self.positions[name] = self.position
        if roundings:
            self.roundings[name] = roundings
        return name

    def kind(self, linear: Linear) -> ValueKind:
        constant, operands = linear.constant.value, linear.operands
        if not all(factor.whole for factor in (linear.constant, *linear.terms.values())):
            return "real"
        if any(isinstance(key, int) or self.kinds[key] == "real" for key in linear.terms):
            return "real"
        if not operands:
            return kind_of(constant)
        if (name := linear.single) and self.kinds[name] == "bit":
            return widest([kind_of(constant), kind_of(constant + linear.terms[name].value)])
        return widest(["whole", kind_of(constant), *(kind_of(linear.terms[key].value) for key in operands)])

    def value(self, linear: Linear, kind: ValueKind = "bit") -> str:
        """A value that holds it, and is of this kind at least."""
        linear = self._merged(linear.trimmed()).trimmed()
        kind = widest([kind, self.kind(linear)])
        name = linear.single
        if (
            name
            and len(linear.terms) == 1
            and linear.constant.absent
            and (self.kinds[name] == "real") == (kind == "real")
        ):
            factor = linear.terms[name]
            if factor.equals(1) and (factor.size == 1).all() and not factor.error.any():
                return name

        scales = any(self.kinds.get(str(key)) == "real" and not c.equals(1) for key, c in linear.terms.items())
        rounding = replace(linear, additions=linear.additions + SPARE_ADDITIONS * scales)
        roundings = rounding if self.kind(linear) == "real" else None
        constant, label = self.each(linear.constant.value), linear.constant.label
        if not linear.operands:
            name = self.add(Fixed("", kind, constant, label), roundings)
        else:
            factors = {key: linear.terms[key] for key in linear.operands}
            self.gains |= {key: self.each(factor.value) for key, factor in factors.items() if isinstance(key, int)}
            scaled = (self._term(key, factor) for key, factor in factors.items() if isinstance(key, str))
            synapses = tuple(key for key in factors if isinstance(key, int))
            name = self.add(Sum("", kind, constant, tuple(scaled), synapses, label), roundings)
        self.linear[name] = linear
        return name

    def _term(self, operand: str, factor: Coefficient) -> Term:
        """A whole number's factor is rounded to the sum's step, and a long count would multiply that error.

        So it becomes a real first. A `Count` keeps its factor, which must match its unit.
        """
        counts = self.kinds[operand] == "whole" and not isinstance(self.operations.get(operand), Count)
        if counts and (factor.value != np.rint(factor.value)).any():
            operand = self.value(Linear.of(operand), "real")
        return Term(operand, self.each(factor.value), factor.label)

    def select(self, condition: str, chosen: Linear, otherwise: Linear) -> Linear:
        if not (chosen.operands or otherwise.operands):  # it costs a sum nothing to add a constant on a condition
            return otherwise + Linear.of(condition).times((chosen - otherwise).as_factor())
        kind = widest([self.kind(chosen), self.kind(otherwise)])
        return Linear.of(self.add(Select("", kind, condition, self.value(chosen, kind), self.value(otherwise, kind))))

    def _merged(self, linear: Linear) -> Linear:
        """As one choice, if a condition decides whether it is a constant: v - z * v is where(z, 0, v)."""
        selects = [op for key in linear.operands if isinstance(op := self.operations.get(str(key)), Select)]
        if len(linear.operands) < 2 and linear.constant.absent:
            return linear
        for condition in dict.fromkeys(select.condition for select in selects):
            # The side that is no constant must not repeat work, such as a sum that others read.
            folded, kept = (
                [self._given(linear, condition, bit, look_into) for bit in (1, 0)] for look_into in (True, False)
            )
            if not (folded[0].operands and folded[1].operands):
                chosen, otherwise = (other if own.operands else own for own, other in zip(folded, kept, strict=True))
                return self.select(condition, chosen, otherwise)
        return linear

    def _given(self, linear: Linear, condition: str, bit: int, look_into: bool) -> Linear:
        for key in linear.operands:
            select = self.operations.get(str(key))
            if isinstance(select, Select) and select.condition == condition:
                side = select.chosen if bit else select.otherwise
                known = side in self.linear and (look_into or not self.linear[side].operands)
                inside = self.linear[side] if known and side not in linear.terms else Linear.of(side)
                linear = linear.substituted(key, inside)
        return linear.substituted(condition, Linear(constant=Coefficient.exact(bit)))

    def needed_for(self, roots: Iterable[str]) -> tuple[Operation, ...]:
        """In an order in which they can run. A comparison follows its operand, so that all later work knows it."""
        needed: dict[str, Operation] = {}
        self._visit(roots, needed, lambda name: ())
        compares = [operation for operation in needed.values() if isinstance(operation, Compare)]

        def comparisons(name: str) -> Iterator[str]:
            return (compare.name for compare in compares if compare.operand == name)

        ordered: dict[str, Operation] = {}
        of_variables = (compare.name for compare in compares if compare.operand not in self.operations)
        self._visit([*of_variables, *needed], ordered, comparisons)
        return tuple(ordered.values())

    def _visit(self, names: Iterable[str], done: dict[str, Operation], then: Callable[[str], Iterable[str]]) -> None:
        for name in names:
            if name in self.operations and name not in done:
                rounded = self.roundings.get(name, Linear()).terms
                self._visit([*self.operations[name].operands, *map(str, rounded)], done, then)
                if name not in done:
                    done[name] = self.operations[name]
                    self._visit(then(name), done, then)


def _same(one: Operation, other: Operation) -> bool:
    if type(one) is not type(other) or one.operands != other.operands:
        return False
    names = [field.name for field in fields(one) if field.compare and field.name != "name"]
    return all(np.array_equal(getattr(one, n), getattr(other, n)) for n in names)

"""A layer of cells on intervals, where a spike is present, absent or unknown."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Ball, Decide, Enclosure
from ntc.ir.step import Compare, Count, Extreme, Fixed, Limit, Operation, Round, Step, Sum
from ntc.ops.cells.intervals import IntervalStep, either
from ntc.ops.cells.proof.integer import IntegerSide
from ntc.ops.cells.proof.reference import MAGNITUDE_MAX, NOTHING, OWN_ROUNDOFF, Reference
from ntc.ops.interval import Interval


def widened(bound: Interval, radius: Floats) -> Interval:
    return bound if radius is NOTHING else Interval(bound.low - radius, bound.high + radius)


class ThreeValued(IntervalStep, Enclosure):
    """Subclasses supply one side's roundings."""

    def __init__(self, step: Step, size: int, batch: int) -> None:
        super().__init__(step, axes=2)
        self.zeros = np.zeros((batch, size))
        self.variables = {variable.name: Interval.point(self.zeros + variable.start) for variable in step.variables}
        self.output = Ball(self.zeros)
        self._repeats = _repeated_comparisons(step)
        self._outcomes: dict[str, tuple[Array, Array]] = {}

    @abstractmethod
    def currents(self, signals: Mapping[str, Ball]) -> list[Interval]:
        """Of each set of synapses, but for what `noise` covers."""

    @abstractmethod
    def noise(self, operation: Operation) -> Floats: ...

    @abstractmethod
    def counted(self, count: Count) -> Interval:
        """Were its condition set."""

    @abstractmethod
    def fails(self, operation: Operation) -> Array | bool:
        """The neurons for which this operation may break a hypothesis."""

    def step(self, signals: Mapping[str, Ball], decide: Decide) -> Array:
        self._decide, self._currents = decide, self.currents(signals)
        self._before, self._outcomes = self._outcomes, {}
        self._void = np.zeros(len(self.zeros), bool)
        self.run(self.variables)
        self.variables = {variable.name: self.joined(variable.next) for variable in self.code.variables}
        output = self.joined(self.code.output)
        if self.code.kinds[self.code.output] == "real":  # halving its ends rounds, so they first move outward
            output = widened(output, OWN_ROUNDOFF * output.magnitude)
        low, high = (self.zeros + end for end in output.ends)
        self.output = Ball(low) if np.array_equal(low, high) else Ball.between(low, high)
        # An instance is left with no path only on a branch that no run takes, or if its bounds are not numbers.
        return np.asarray(self._void | ~self.on_some_path(self.zeros == 0).all(axis=1))

    def apply(self, operation: Operation) -> None:
        super().apply(operation)
        if isinstance(operation, Count | Round):
            self._narrow(operation)
        if (broken := self.fails(operation)) is not False:
            self._void |= np.broadcast_to(broken, self.zeros.shape).any(axis=1)

    def possible(self, compare: Compare) -> tuple[Array, Array]:
        """The outcomes that the arithmetic allows."""
        return super().outcome(compare)

    def outcome(self, compare: Compare) -> tuple[Array, Array]:
        """A comparison that repeats one of the previous step has that outcome, on which `decide` has had its say."""
        fails, passes = self.possible(compare)
        if (earlier := self._repeats.get(compare.name)) in self._before:
            allowed = self._before[earlier]
        else:
            may_fail, may_pass = self.on_some_path(fails), self.on_some_path(passes)
            least, most = self._decide(self.zeros + (may_pass & ~may_fail), self.zeros + may_pass)
            allowed = least == 0, most > 0
        self._outcomes[compare.name] = allowed
        return fails & allowed[0], passes & allowed[1]

    def _narrow(self, operation: Count | Round) -> None:
        """To the whole numbers of the branch being followed. A count whose condition is open was asked about before."""
        least, most = (self.zeros + end for end in self.joined(operation.name).ends)
        asked = self.joined(operation.condition).low > 0 if isinstance(operation, Count) else np.True_
        low, high = self._decide(least, np.where(asked, most, least))
        own, high = self.values[operation.name], np.where(asked, high, most)
        self.taken = self.taken & (own.low <= high) & (own.high >= low)
        self.values[operation.name] = own.clipped(low, high)

    def value(self, operation: Operation) -> Interval:
        match operation:
            case Fixed():
                return widened(Interval.point(self.zeros + operation.values), self.noise(operation))
            case Sum():
                return self._sum(operation)
            case Limit():
                return self.values[operation.operand]
            case Count():
                bit, counted = self.values[operation.condition], self.counted(operation).clipped(0, np.inf)
                return Interval(np.where(bit.low > 0, counted.low, 0), np.where(bit.high > 0, counted.high, 0))
            case Round():
                return Interval(*map(np.rint if operation.nearest else np.floor, self.values[operation.operand].ends))
            case Extreme():
                return widened(super().value(operation), self.noise(operation))
        return super().value(operation)

    def _sum(self, total: Sum) -> Interval:
        noise, count = self.noise(total), self.code.remainder(total, 1)
        low, high = sum((self._currents[index] for index in total.synapses), Interval.point(total.constant)).ends
        for term in total.terms:
            if not count or term.operand not in (count.name, count.operand):
                ends = [term.factor * end for end in self.values[term.operand].ends]
                least, most = ends if (term.factor >= 0).all() else (np.minimum(*ends), np.maximum(*ends))
                low, high = low + least, high + most
        if count:
            bit, operand, counted = (self.values[name] for name in (*count.operands, count.name))
            left = Interval(operand.low - counted.high * count.unit, operand.high - counted.low * count.unit)
            slack = self.noise(count)
            rest = either(bit, left.clipped(-slack, count.unit + slack), operand)
            low, high = low + rest.low, high + rest.high
        return widened(Interval(low, high), noise)


def _repeated_comparisons(step: Step) -> dict[str, str]:
    """Comparisons of a stored value, with the one that the same value met in the step before."""
    compares = [operation for operation in step.operations if isinstance(operation, Compare)]
    stored = {v.name: op.operand for v in step.variables if isinstance(op := step.defined.get(v.next), Limit)}
    return {
        late.name: first.name
        for late in compares
        for first in compares
        if stored.get(late.operand) == first.operand and late.strict == first.strict
        if np.array_equal(late.threshold, first.threshold)
    }


class ReferenceEnclosure(ThreeValued):
    def __init__(self, reference: Reference, batch: int) -> None:
        super().__init__(reference.form.step, reference.dynamics.size, batch)
        self._reference = reference
        self.variables = {name: widened(start, reference.stored(start.low)) for name, start in self.variables.items()}

    def currents(self, signals: Mapping[str, Ball]) -> list[Interval]:
        self._parts = self._reference.currents(signals)
        return [Interval(*Ball(part.centre, part.radius).ends) for part in self._parts]

    def noise(self, operation: Operation) -> Floats:
        return self._reference.noise(operation, lambda name: self.values[name].magnitude, self._parts)

    def boundary(self, compare: Compare) -> tuple[Array, Array]:
        noise = self.noise(compare)
        return compare.threshold + noise, compare.threshold - noise

    def possible(self, compare: Compare) -> tuple[Array, Array]:
        (failing, passing), (low, high) = self.boundary(compare), self.values[compare.operand].ends
        return (low <= failing, high > passing) if compare.strict else (low < failing, high >= passing)

    def counted(self, count: Count) -> Interval:
        return Interval(
            *(np.floor(end / count.unit) for end in widened(self.values[count.operand], self.noise(count)).ends)
        )

    def fails(self, operation: Operation) -> Array | bool:
        if not isinstance(operation, Sum):
            return False
        largest = MAGNITUDE_MAX if operation.kind == "real" else 0.25 / self._reference.roundoff
        return np.asarray(~(self.joined(operation.name).magnitude < largest) | (not self._reference.applies))


class IntegerEnclosure(ThreeValued):
    def __init__(self, integer: IntegerSide, batch: int) -> None:
        super().__init__(integer.step, integer.lowered.size, batch)
        self._integer = integer

    def currents(self, signals: Mapping[str, Ball]) -> list[Interval]:
        currents = []
        for group, magnitudes in zip(self._integer.synapses, self._integer.magnitudes, strict=True):
            centre, radius = signals[group.source]
            currents.append(
                widened(
                    Interval.point(group.current(centre)), NOTHING if radius is None else magnitudes.current(radius)
                )
            )
        return currents

    def noise(self, operation: Operation) -> Floats:
        return self._integer.roundings.get(operation.name, NOTHING)

    def boundary(self, compare: Compare) -> tuple[Array, Array]:
        return compare.threshold - self._integer.steps[compare.operand], compare.threshold

    def counted(self, count: Count) -> Interval:
        """For a whole number of steps within the operand's ends."""
        q, (low, high) = self._integer.steps[count.operand], self.values[count.operand].ends
        most = np.floor(high / q) // (count.unit / q)
        return Interval(np.minimum(np.ceil(low / q) // (count.unit / q), most), most)

    def value(self, operation: Operation) -> Interval:
        bound, bounds = super().value(operation), self._integer.lowered.bounds
        if not isinstance(operation, Limit):
            return bound
        return bound.clipped(*(end * self._integer.steps[operation.name] for end in bounds.values[operation.name].ends))

    def fails(self, operation: Operation) -> Array | bool:
        lowered = self._integer.lowered
        if operation.name not in lowered.bounds.checked or not isinstance(operation, Limit | Count):
            return False
        value = self.joined(operation.operand if isinstance(operation, Limit) else operation.name)
        return np.asarray(~(value.magnitude <= lowered.limit(operation)))

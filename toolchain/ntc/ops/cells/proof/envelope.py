"""The signed envelope of a layer of cells: how far the integer model and the reference are from the float run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Array, Floats
from ntc.ir.proof import Ball, Cause, Deviation, Envelope, Trial, hypothesis
from ntc.ir.step import Compare, Count, Extreme, Fixed, Limit, Operation, Round, Select, Sum
from ntc.ops.cells.proof.integer import IntegerSide
from ntc.ops.cells.proof.reference import LARGEST_STEPS, NOTHING, Current, Reference
from ntc.ops.cells.proof.spread import Spread, carried
from ntc.ops.cells.proof.synaptic import uniform
from ntc.ops.fixed import INT32_MAX

NO_MARGIN = 1e-150  # stands for a margin of 0, so that 0 / 0 passes: with no error, a tie is decided alike
STRICTLY = 2.0**-16  # of a step; it keeps a bound that just touches the next integer from passing
NO_SPREAD = Spread(NOTHING)

Side = tuple[Floats, Floats]
"""The float run's margin to a boundary, and how far towards it the integer model may be."""


class Followed(NamedTuple):
    """One value of the step. The first four are those of `Deviation`; a whole number has no error."""

    value: Floats
    shift: Floats = NOTHING
    radius: Spread = NO_SPREAD
    drift: Spread = NO_SPREAD
    from_weights: Floats = NOTHING  # parts of `shift`, kept only to name the largest
    from_sources: Floats = NOTHING

    def __add__(self, other: "Followed") -> "Followed":  # type: ignore[override]
        return Followed(*(a if b is NOTHING or b is NO_SPREAD else a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator, arg-type]

    def replaced(self, where: Array, other: "Followed") -> "Followed":
        value, shift, *parts = (
            NOTHING if self[k] is other[k] is NOTHING else np.where(where, other[k], self[k])  # type: ignore[arg-type]
            for k in (0, 1, 4, 5)
        )
        radius, drift = self.radius.replaced(where, other.radius), self.drift.replaced(where, other.drift)
        return Followed(value, shift, radius, drift, *parts)

    @property
    def deviation(self) -> Deviation:
        zeros = np.zeros_like(self.value)
        return Deviation(self.value, zeros + self.shift, zeros + self.radius.bound, zeros + self.drift.bound)


class SignedEnvelope(Envelope):
    """`kept` is an operation as quantisation leaves it."""

    def __init__(self, reference: Reference, integer: IntegerSide, batch: int) -> None:
        self.reference, self.integer, self._step = reference, integer, reference.form.step
        self._zeros = np.zeros((batch, reference.dynamics.size))
        self.weight_changes = tuple(
            replace(ours, weights=ours.weights - theirs.weights)
            for ours, theirs in zip(integer.synapses, reference.form.synapses, strict=True)
        )
        self._reals = [variable.name for variable in self._step.variables if variable.kind == "real"]
        sums = (operation for operation in self._step.operations if isinstance(operation, Sum))
        terms = (term for total in sums for term in total.terms if self._step.kinds[term.operand] == "real")
        self._oscillates = len(self._reals) > 1 and any((term.factor < 0).any() for term in terms)

        self.variables = {
            own.name: self._constant(own.start, kept.start, reference.stored(own.start))
            for own, kept in zip(self._step.variables, integer.step.variables, strict=True)
        }
        self.output = Deviation(self._zeros)

    def step(self, signals: Mapping[str, Deviation]) -> list[Trial]:
        sources = {group.source: signals[group.source] for group in self.integer.synapses}
        self._sources, self._values = sources, self._carried()
        self._currents = self.reference.currents({name: Ball(s.value, s.drift) for name, s in sources.items()})
        self._hypotheses: list[Trial] = []
        self._trials: list[Trial] = []
        self._require(
            self._zeros + self.reference.applies > 0, "its sums are too large or too long to bound", "magnitude"
        )
        for operation, kept in zip(self._step.operations, self.integer.step.operations, strict=True):
            self._values[operation.name] = self._follow(operation, kept)
        self.variables = {variable.name: self._values[variable.next] for variable in self._step.variables}
        output = self._values[self._step.output]
        self.output = output.deviation if self._step.kinds[self._step.output] == "real" else Deviation(output.value)
        # A trial's cause refers to this envelope, which would outlive its batch if it kept the trial.
        trials, self._trials = self._hypotheses + self._trials, []
        return trials

    def _carried(self) -> dict[str, Followed]:
        values = dict(self.variables)
        if self._oscillates:
            radii = carried({name: values[name].radius for name in self._reals}, self._zeros.shape)
            drifts = carried({name: values[name].drift for name in self._reals}, self._zeros.shape)
            values |= {name: values[name]._replace(radius=radii[name], drift=drifts[name]) for name in self._reals}
        return values

    def add(self, followed: Followed, error: Floats) -> Followed:
        """Takes in an error whose sign is known."""
        return followed._replace(shift=followed.shift + error) if error.any() else followed

    def fan_in(self, index: int, source: Deviation) -> Floats:
        """What rounding the weights of one set of synapses does to this step's current."""
        return self.weight_changes[index].current(source.value)

    def current(self, index: int, source: Deviation, own: Current) -> Followed:
        weights, from_weights = self.integer.synapses[index], self.fan_in(index, source)
        from_sources = NOTHING if source.shift is None else weights.current(source.shift)
        radius = NO_SPREAD if source.radius is None else Spread(self.integer.magnitudes[index].current(source.radius))
        drift = NO_SPREAD if own.radius is None else Spread(own.radius)
        return Followed(own.centre, from_weights + from_sources, radius, drift, from_weights, from_sources)

    def _constant(self, values: Floats, kept: Floats, drift: Floats) -> Followed:
        return self.add(Followed(self._zeros + values, drift=Spread(drift)), kept - values)

    def _noise(self, operation: Operation) -> Floats:
        def size(name: str) -> Floats:
            followed = self._values[name]
            return abs(followed.value) + followed.drift.bound

        return self.reference.noise(operation, size, self._currents)

    def _require(self, holds: Array, reason: str, term: str = "saturation") -> None:
        self._hypotheses += hypothesis(~holds, reason, term)

    def _follow(self, operation: Operation, kept: Operation) -> Followed:
        operands = [self._values[name] for name in operation.operands]
        match operation, kept:
            case Fixed(), Fixed():
                return self._constant(operation.values, kept.values, self._noise(operation))
            case Sum(), Sum():
                return self._sum(operation, kept)
            case Select(), _:
                return operands[2].replaced(operands[0].value > 0, operands[1])
            case Extreme(), _:
                return self._extreme(operation, *operands)
            case Limit(), Limit():
                (followed,) = operands
                if kept.name in self.integer.lowered.bounds.checked:  # one that is proved needs no test
                    reach = abs(followed.value + followed.shift) + followed.radius.bound
                    self._require(
                        reach <= self.integer.lowered.limit(kept), f"{kept.variable} may saturate at its `span`"
                    )
                return followed
            case Compare(), Compare():
                return self._compare(operation, kept, *operands)
            case Count(), Count():
                return self._count(operation, kept, *operands)
        assert isinstance(operation, Round)
        return self._round(operation, *operands)

    def _sum(self, total: Sum, kept: Sum) -> Followed:
        if total.kind != "real":
            value = sum((term.factor * self._values[term.operand].value for term in total.terms), total.constant)
            self._require(abs(value) * self.reference.roundoff < 0.25, "a whole number is too large for the reference")
            return Followed(value)
        constant = Followed(uniform(total.constant), drift=Spread(self._noise(total)))
        followed = self.add(constant, uniform(kept.constant - total.constant))
        for index in total.synapses:
            followed += self.current(index, self._sources[self.integer.synapses[index].source], self._currents[index])
        for term, rounded in zip(total.terms, kept.terms, strict=True):
            operand, original, factor = self._values[term.operand], uniform(term.factor), uniform(rounded.factor)
            value, shift, radius, drift, *parts = operand
            scaled = (NOTHING if part is NOTHING else factor * part for part in (shift, *parts))
            followed += Followed(original * value, next(scaled), radius.times(factor), drift.times(original), *scaled)
            if (change := factor - original).any():
                followed = self.add(followed, change * value)
        within = abs(followed.value) < LARGEST_STEPS * self.integer.steps[total.name]
        self._require(within, "the float run leaves the state's range")
        rounding = self.integer.roundings[total.name]
        if not followed.value.all():  # a cell at rest rounds nothing, so that it can be compared with 0
            rounding = rounding * ~self._is_zero(total)
        return followed._replace(radius=followed.radius + Spread(rounding))

    def _is_zero(self, total: Sum) -> Array:
        """Where each of its parts is 0 in the float run and in the integer model."""
        zero = self._zeros + total.constant == 0
        for value, shift, radius, *_ in (self._values[name] for name in total.operands):
            zero &= (value == 0) & (shift == 0) & (radius.bound == 0)
        for index in total.synapses:
            parts = (part for part in self._sources[self.integer.synapses[index].source][:3] if part is not None)
            zero &= np.all([part == 0 for part in parts], axis=(0, 2))[:, None]
        return np.asarray(zero)

    def _extreme(self, operation: Extreme, left: Followed, right: Followed) -> Followed:
        """It never widens an error. Where a run may take the other operand, that run's error loses its direction."""
        extreme, sign = (np.maximum, 1) if operation.function == "max" else (np.minimum, -1)
        gap = sign * (right.value - left.value)
        chosen = left.replaced(gap > 0, right)
        if operation.kind != "real":
            return chosen
        drifts, radii = (left.drift.bound, right.drift.bound), (left.radius.bound, right.radius.bound)
        drift = chosen.drift.replaced(~(abs(gap) > drifts[0] + drifts[1]), Spread(np.maximum(*drifts)))
        centres = left.value + left.shift, right.value + right.shift
        low, high = (extreme(centres[0] + side * radii[0], centres[1] + side * radii[1]) for side in (-1, 1))
        near = ~(np.where(gap > 0, sign, -sign) * (centres[1] - centres[0]) > radii[0] + radii[1])
        slack = self.integer.slack * self.integer.steps[operation.name]  # the one that it had may have been cut off
        radius = chosen.radius.replaced(near, Spread((high - low) / 2 + slack))
        chosen = chosen._replace(
            shift=np.where(near, 0, chosen.shift), radius=radius, drift=drift + Spread(self._noise(operation))
        )
        return self.add(chosen, np.where(near, (low + high) / 2 - chosen.value, 0))

    def _compare(self, compare: Compare, kept: Compare, operand: Followed) -> Followed:
        """An integer has reached a boundary as soon as it is known to be above the integer before, a step lower."""
        q, u = self.integer.steps[compare.operand], operand.value
        passes = (u > compare.threshold if compare.strict else u >= compare.threshold) * 1.0
        # A threshold past 32 bits means "never"; so far away, the margin would swallow the error in rounding.
        threshold = uniform(np.clip(compare.threshold, -INT32_MAX * q, INT32_MAX * q))
        upward, radius = 1.0 - 2.0 * passes, operand.radius.bound + STRICTLY * q
        bound = upward * (operand.shift + (q / 2 - (uniform(kept.threshold) - threshold))) + (radius - q / 2)
        margin = upward * (threshold - u)
        noise = self._noise(compare)
        if (never := compare.threshold != threshold).any():  # the reference has the whole of that margin
            noise = noise * np.where(never, margin / np.maximum(abs(compare.threshold - u), NO_MARGIN), 1)
        what = "the stored membrane" if compare.operand in self.variables else "the membrane"
        self._test(f"{what} is too near the threshold", operand, noise, [(margin, bound)])
        return Followed(np.asarray(passes))

    def _count(self, count: Count, kept: Count, condition: Followed, operand: Followed) -> Followed:
        counted = condition.value * np.floor(operand.value / count.unit)
        change = kept.unit - count.unit
        sides = self._between(operand, count.operand, counted * count.unit, count.unit, counted * change, change)
        # A count of 0 has no lower boundary of its own, and without its condition it has none at all.
        applies = counted > 0, condition.value > 0
        sides = [
            (np.where(where, margin, np.inf), bound) for where, (margin, bound) in zip(applies, sides, strict=True)
        ]
        self._test("the membrane is too near the threshold", operand, self._noise(count), sides)
        if kept.name in self.integer.lowered.bounds.checked:
            self._require(counted <= kept.limit, "it passes `max_spikes`")
        return Followed(counted)

    def _round(self, operation: Round, operand: Followed) -> Followed:
        whole = np.rint(operand.value) if operation.nearest else np.floor(operand.value)
        sides = self._between(
            operand, operation.operand, whole - 0.5 * operation.nearest, np.ones(()), NOTHING, NOTHING
        )
        if operation.nearest:  # a tie may go either way, so the lower boundary itself is out of bounds too
            sides[0] = sides[0][0], sides[0][1] + self.integer.steps[operation.operand]
        self._test("a value is too near a whole number", operand, NOTHING, sides)
        return Followed(whole)

    def _between(
        self, operand: Followed, name: str, low: Floats, width: Floats, moved: Floats, widened: Floats
    ) -> list[Side]:
        """For low <= operand < low + width, whose ends quantisation has moved by `moved` and `moved + widened`."""
        q, over = self.integer.steps[name], operand.value - low
        radius = operand.radius.bound + STRICTLY * q
        return [
            (over, moved - operand.shift + (radius - q)),
            (width - over, operand.shift - (moved + widened) + radius),
        ]

    def _test(self, reason: str, operand: Followed, noise: Floats, sides: list[Side]) -> None:
        """That both other runs stay on the float run's side of each boundary."""
        drift = operand.drift.bound + noise
        loads = [np.maximum(bound, drift) / np.maximum(margin, NO_MARGIN) for margin, bound in sides]

        shape = self._zeros.shape  # were `cause` to hold the envelope, only the garbage collector could free it

        def cause(row: int, neuron: int) -> Cause:
            def at(values: Floats) -> float:
                return float(np.broadcast_to(values, shape)[row, neuron])

            margin, bound = sides[int(np.argmax([at(load) for load in loads]))]
            weights, sources = at(operand.from_weights), at(operand.from_sources)
            terms = {
                "weight rounding": weights,
                "rounding of the input or of a source's membrane": sources,
                "rounding of decay, bias and threshold": at(operand.shift) - weights - sources,
                "state rounding": at(operand.radius.bound),
            }
            term = (
                max(terms, key=lambda name: abs(terms[name]))
                if at(bound) > at(drift)
                else "the reference's own rounding"
            )
            return Cause(reason, term, max(at(margin), 0.0), max(at(bound), at(drift)))

        self._trials.append(Trial(loads[0] if len(loads) == 1 else np.maximum(*loads), cause))

"""The step of two 16-bit neurons at once, in the two lanes of a word, with Arm's DSP instructions.

It has no branch. Lanes add modulo 2^16, which is exact because every value of the step is proved to fit one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Value, asr, lsl
from ntc.backend.cells.addends import Addend, addends
from ntc.backend.cells.products import add, add_high_word, add_product
from ntc.backend.cells.specialise import Facts, whole_step
from ntc.backend.cells.statements import Block, Emit, Store
from ntc.backend.synapses.plan import LANE_MAX, LANE_START, SynapsesInC
from ntc.ir.arrays import Ints
from ntc.ir.step import FACTOR_BITS, Compare, Extreme, Fixed, Operation, Select, Sum
from ntc.ops.cells.integer import IntCells
from ntc.ops.interval import Interval

LANE_BITS = 16
SIGNS = 0x80008000
HALF_RANGE = 2**14  # a span that was measured is twice the data's peak or more, so the data stays within this
PRODUCT_BITS = FACTOR_BITS - LANE_BITS  # the fraction bits that `smlaw` leaves
IN_LANES = (Fixed, Sum, Compare, Select, Extreme, Store, Emit)


@dataclass(frozen=True)
class PairedStep:
    statements: Block
    watched: tuple[str, ...]  # the step is exact only while these variables are within `HALF_RANGE`


def paired_step(layer: IntCells) -> PairedStep | None:
    """None if some value may pass a lane, or reach its span, even from variables that are within `HALF_RANGE`."""
    if layer.state_bits != LANE_BITS or layer.format.value_bits:
        return None
    ranges = {name: layer.bounds.values[name] for name in layer.variables}
    halves = {name: own.clipped(-HALF_RANGE, HALF_RANGE - 1) for name, own in ranges.items()}
    wide = tuple(name for name, own in ranges.items() if not halves[name].contains(own))
    for watched, variables in (((), ranges), (wide, halves)):
        if statements := _in_lanes(layer, variables):
            return PairedStep(statements, watched)
    return None


def _in_lanes(layer: IntCells, variables: Mapping[str, Interval]) -> Block | None:
    facts = Facts.of(layer, variables=variables)
    statements = whole_step(layer, facts)
    values = (facts.values[s.name] for s in statements if isinstance(s, Operation))
    fits = all(facts.always(value.magnitude <= LANE_MAX) for value in values)
    emits = any(isinstance(statement, Emit) for statement in statements)
    return statements if fits and emits and all(isinstance(s, IN_LANES) for s in statements) else None


@dataclass
class Words:
    """The constants of each pair of neurons, as their registers hold them. Equal ones are kept once."""

    columns: dict[bytes, Ints] = field(default_factory=dict)
    values: dict[bytes, Value] = field(default_factory=dict)

    def word(self, words: Ints, name: str) -> Value:
        self.columns.setdefault(key := (words % 2**32).tobytes(), words % 2**32)
        return self.values.setdefault(key, Value(name))

    def lanes(self, numbers: Ints, name: str) -> Value:
        """Of a number for each neuron."""
        return self.word(numbers[0::2] % 2**LANE_BITS + (numbers[1::2] << LANE_BITS), name)


def takes(plan: SynapsesInC) -> bool:
    """Whether `Pair` can scale these sums. One that is rounded needs a word, with room to be raised in it."""
    shift = plan.synapses.shift
    return plan.sum_bits == 32 and plan.peak < 2 ** (shift - 1) if shift else plan.sum_bits <= 32


@dataclass(frozen=True)
class PairSums:
    scales: Ints
    shift: int
    words: Sequence[Value]  # one for each neuron, or one whose low lane counts from `LANE_START`

    @property
    def packed(self) -> bool:
        return len(self.words) == 1


class Pair:
    """Each number of the statements is given for the neurons of all pairs, in their order."""

    def __init__(self, a: Assembler, words: Words, sums: Sequence[PairSums], variables: Mapping[str, Value]) -> None:
        self._a, self._words, self._sums = a, words, sums
        self._known: dict[str, Value | Fixed | Compare] = dict(variables)
        self._zeros = np.zeros_like(sums[0].scales)

    def write(self, statements: Block, store: Callable[[str, Value], None], emit: Callable[[Value], None]) -> None:
        """`emit` gets a word with the top bit of each lane that fires."""
        a = self._a
        for op in statements:
            match op:
                case Fixed() | Compare():
                    self._known[op.name] = op
                case Sum():
                    self._known[op.name] = self._sum(op)
                case Select():
                    self._known[op.name] = self._choose(op.condition, self._value(op.chosen), self._value(op.otherwise))
                case Extreme():
                    left, right = self._value(op.left), self._value(op.right)
                    a.ssub16(left, right)
                    self._known[op.name] = a.sel(left, right) if op.function == "max" else a.sel(right, left)
                case Store():
                    store(op.variable, self._value(op.operand))
                case Emit():
                    emit(a.and_(a.qsub16(*self._test(op.operand)), SIGNS))

    def _value(self, name: str) -> Value:
        match known := self._known[name]:
            case Fixed():
                return self._words.lanes(known.values + self._zeros, known.label or name)
            case Compare():
                bits = (self._words.lanes(self._zeros + bit, str(bit)) for bit in (1, 0))
                self._known[name] = known = self._choose(name, *bits)
        return known

    def _test(self, bit: str) -> tuple[Value, Value]:
        """The bit is set in the lanes where the first of these is less than the second."""
        if isinstance(test := self._known[bit], Compare):
            highest = np.clip(test.threshold - 1, -LANE_MAX - 1, LANE_MAX)
            return self._words.lanes(highest, "the highest that does not pass"), self._value(test.operand)
        return self._words.lanes(self._zeros, "0"), self._value(bit)

    def _choose(self, bit: str, chosen: Value, otherwise: Value) -> Value:
        self._a.ssub16(*self._test(bit))
        return self._a.sel(otherwise, chosen)

    def _sum(self, op: Sum) -> Value:
        a, constant, parts = self._a, op.constant + self._zeros, [part for part in addends(op) if part.operand]
        sums = [self._sums[index] for index in op.synapses]
        for each in (each for each in sums if each.packed):
            constant[0::2] -= LANE_START * each.scales[0::2]
        unscaled = [each for each in sums if each.packed and (each.scales == 1).all()]
        scaled = [each for each in sums if not any(each is other for other in unscaled)]
        gated = [part for part in parts if isinstance(self._known[str(part.operand)], Compare)]
        products = [part for part in parts if part.factor is not None and part not in gated]

        total: Value | None = None
        if scaled or products:
            low, high = (self._lane(lane, constant, scaled, products) for lane in (0, 1))
            total = a.pkhbt(low, lsl(high, LANE_BITS))
        elif constant.any():
            total = self._words.lanes(constant, op.label or "a constant")
        for each in unscaled:
            total = self._add(total, each.words[0])
        for part in (part for part in parts if part not in products and part not in gated):
            total = self._add(total, self._value(str(part.operand)), part.subtracted)
        for part in gated:
            amount = self._words.lanes(self._zeros + (1 if part.factor is None else part.factor), part.label)
            total = total or self._words.lanes(self._zeros, "0")
            total = self._choose(str(part.operand), self._add(total, amount, part.subtracted), total)
        return total or self._words.lanes(self._zeros, "0")

    def _add(self, total: Value | None, x: Value, subtracted: bool = False) -> Value:
        if subtracted:
            return self._a.ssub16(total or self._words.lanes(self._zeros, "0"), x)
        return self._a.sadd16(total, x) if total else x

    def _lane(self, lane: int, constant: Ints, sums: Sequence[PairSums], products: Sequence[Addend]) -> Value:
        """Those parts of one neuron's sum that need a multiplication. Only its low 16 bits count."""
        a, words, half, rest = self._a, self._words, "bt"[lane], constant[lane::2]
        fractions = [part for part in products if part.fraction]
        total = words.word(rest, "a constant") if rest.any() and not fractions else None

        def add_halves(x: Value, factors: Ints, name: str) -> Value:
            operands = x, words.lanes(factors, name)
            return a.emit(f"smla{half}{half}", *operands, total) if total else a.emit(f"smul{half}{half}", *operands)

        for each in sums:
            if each.packed:
                total = add_halves(each.words[0], each.scales, "scales")
            elif not each.shift and (each.scales == 1).all():
                total = add(a, total, each.words[lane])
            elif not each.shift:
                total = add_product(a, total, each.words[lane], words.word(each.scales[lane::2], "a scale"))
            else:
                raised = a.lsl(each.words[lane], 32 - each.shift)
                total = add_high_word(a, total, raised, words.word(each.scales[lane::2], "a scale"))
        for part in products:
            assert part.factor is not None
            x = self._value(str(part.operand))
            if not part.fraction:
                total = add_halves(x, -part.factor if part.subtracted else part.factor, part.label)
                continue
            start = words.word((2 * rest + 1) << PRODUCT_BITS - 1, "a constant, and the half that rounds")
            product = a.emit(f"smlaw{half}", words.word(part.factor[lane::2], part.label), x, start)
            total, rest = a.add(total, asr(product, PRODUCT_BITS)) if total else a.asr(product, PRODUCT_BITS), 0 * rest
        assert total
        return total

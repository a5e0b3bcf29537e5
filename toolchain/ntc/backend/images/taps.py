"""The instructions that add the weights of one tap, times an event's value, to the sums of one position."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Value, lsl, ror
from ntc.backend.images.convolution import Convolution
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import LANE_START, NIBBLE_START

Factor = Value | int  # an event's value: in a register, or else 1 or -1
Addition = Callable[[Value], Value]  # from a word of sums to the new one

LOADS = {8: "ldrsb", 16: "ldrsh", 32: "ldr"}
BLOCK_WORDS, SMALL_BLOCK_WORDS = 16, 4  # of sums in one pass, where a position has more
BURST = 3  # words of a filter that the low registers hold, beside two pointers, a sum and the value
EACH_BYTE, EACH_HALF = 0x01010101, 0x00010001


class Adder:
    def __init__(self, plan: Convolution, a: Assembler) -> None:
        self._plan, self._a = plan, a
        self._unit_words = plan.unit * plan.kernel_bytes // WORD_BYTES
        nibbles = plan.lanes and plan.packing == "nibbles"
        self._lasting = {number: a.constant(number) for number in (self._nibble_constants() if nibbles else ())}
        self._constants: dict[int, Value] = {}

    def _nibble_constants(self) -> tuple[int, ...]:
        """Those that no instruction can hold."""
        if self._plan.tuning.dsp:
            return (NIBBLE_START * EACH_BYTE,)
        return () if self._a.isa.thumb2 else (15 * EACH_HALF, NIBBLE_START * EACH_HALF)

    def add(
        self,
        filters: Value,
        sums: Value,
        columns: range,
        steps: tuple[int, int],
        factor: Factor,
        *,
        ahead: tuple[int, int],
        moves: bool = False,
        keeps: bool = False,
    ) -> None:
        """Column n lies n `steps` from the two pointers. They end a column on if it `moves`, or stay if it `keeps`."""
        a, plan = self._a, self._plan
        if keeps and not a.isa.thumb2:
            filters, sums = a.mov(filters), a.mov(sums)
        cursor, self._constants = _Cursor(a, filters, sums), dict(self._lasting)
        cursor.moved = [-distance for distance in ahead]
        units = plan.tap_length // plan.unit
        block = max((SMALL_BLOCK_WORDS if plan.tuning.small else BLOCK_WORDS) // self._unit_words, 1)
        passes, rest = divmod(units, block) if not plan.unrolled and units >= 2 * block else (0, units)
        if passes:
            with a.count_down(a.constant(passes), passes, f"{block * plan.unit} channels at a time"):
                with a.bursts():
                    self._units(cursor, 0, 0, block, factor)
                cursor.move(block * plan.unit_bytes, block * self._unit_words * WORD_BYTES)
            cursor.repeat(passes)
        done = passes * block
        with a.bursts():
            for column in columns:
                weights_at = column * steps[0] + done * plan.unit_bytes
                self._units(cursor, weights_at, column * steps[1] + done * self._unit_words * WORD_BYTES, rest, factor)
        if moves:
            cursor.move(*steps)

    def _units(self, cursor: "_Cursor", weights_at: int, sums_at: int, units: int, factor: Factor) -> None:
        a, plan = self._a, self._plan
        if a.isa.thumb2:
            for unit in range(units):
                weights, sums = cursor.at(weights_at + unit * plan.unit_bytes, sums_at + unit * self._unit_words * 4)
                self._add_in_thumb2(weights, sums, factor)
            return
        burst = BURST if plan.packing == "pairs" else max(2 // self._unit_words, 1)
        for first in range(0, units, burst):
            cursor.move(weights_at + first * plan.unit_bytes, sums_at + first * self._unit_words * WORD_BYTES)
            self._add_in_thumb1(cursor, min(burst, units - first), factor)

    def _add_in_thumb2(self, weights: Address, sums: Address, factor: Factor) -> None:
        a = self._a
        if self._plan.kernel_bytes == 8:
            for n, weight in enumerate(self._singly(weights)):
                places = [Address(sums.base, _plus(sums, 8 * n + 4 * half)) for half in (0, 1)]
                low, high = (a.load(place) for place in places)
                a.smlal(low, high, weight, factor if isinstance(factor, Value) else self._number(factor))
                for word, place in zip((low, high), places, strict=True):
                    a.store(word, place)
            return
        for n, addition in enumerate(self._additions(weights, factor)):
            place = Address(sums.base, _plus(sums, WORD_BYTES * n))
            a.store(addition(a.load(place)), place)

    def _add_in_thumb1(self, cursor: "_Cursor", units: int, factor: Factor) -> None:
        """Loads and stores of several words take a cycle a word, and move their pointer."""
        a, plan = self._a, self._plan
        if plan.packing == "pairs":
            words = a.load_words(cursor.filters, units, advance=True)
            additions: Iterator[Addition] = (partial(self._plus, word, factor) for word in words)
            cursor.moved[0] += units * WORD_BYTES
        else:
            places = (Address(cursor.filters, unit * plan.unit_bytes) for unit in range(units))
            additions = (addition for place in places for addition in self._additions(place, factor))
        new = [addition(a.load(Address(cursor.sums, WORD_BYTES * n))) for n, addition in enumerate(additions)]
        a.store_words(new, cursor.sums)
        cursor.moved[1] += len(new) * WORD_BYTES

    def _additions(self, weights: Address, factor: Factor) -> Iterator[Addition]:
        """One for each word of sums that a unit of weights feeds."""
        a, plan = self._a, self._plan
        if plan.packing == "pairs":
            yield partial(self._plus, a.load(weights), factor)
        elif plan.packing == "bytes":
            yield from self._of_bytes(a.load(weights), factor)
        elif plan.lanes:
            four = a.load(weights, "ldrh")
            spread = a.orr(four, lsl(four, 12), remark="nibbles 0, 2, 1 and 3, each at the start of a byte")
            if plan.tuning.dsp:
                starts = self._constants[NIBBLE_START * EACH_BYTE]
                yield from self._of_bytes(a.ssub8(a.and_(spread, 15 * EACH_BYTE), starts), factor)
                return
            mask, starts_in_halves = (self._constants.get(n * EACH_HALF, n * EACH_HALF) for n in (15, NIBBLE_START))
            for half in (0, 1):
                two = a.lsr(spread, 8) if half else spread
                yield partial(self._plus, a.sub(a.and_(two, mask), starts_in_halves), factor)
        elif plan.packing == "plain" and plan.unit == 2:
            two, times = a.load(weights), factor if isinstance(factor, Value) else self._number(factor)
            yield from (partial(a.emit, mnemonic, two, times) for mnemonic in ("smlabb", "smlatb"))
        else:
            yield from (partial(self._plus, weight, factor) for weight in self._singly(weights))

    def _singly(self, weights: Address) -> Iterator[Value]:
        a, plan = self._a, self._plan
        if plan.packing != "nibbles":
            for n in range(plan.unit):
                yield a.load(
                    Address(weights.base, _plus(weights, n * plan.synapses.bits // 8)), LOADS[plan.synapses.bits]
                )
            return
        two = a.load(weights, "ldrb")
        yield a.sub(a.and_(two, 15), NIBBLE_START)
        yield a.sub(a.lsr(two, 4), NIBBLE_START)

    def _of_bytes(self, four: Value, factor: Factor) -> Iterator[Addition]:
        a = self._a
        if factor == -1 and self._plan.synapses.weights.min() > np.iinfo(np.int8).min:
            four, factor = a.ssub8(self._number(0), four), 1
        if factor == 1:
            yield from (partial(lambda half, sums: a.sxtab16(sums, ror(four, 8 * half)), half) for half in (0, 1))
            return
        # Lanes are multiplied as low + high * 2^16. Their start, added and taken off, makes that of two bytes.
        start = self._number(LANE_START)
        for half in (0, 1):
            yield partial(self._plus, a.sub(a.sxtab16(start, ror(four, 8 * half)), start), factor)

    def _plus(self, weight: Value, factor: Factor, sums: Value) -> Value:
        a = self._a
        if isinstance(factor, int):
            return a.add(weight, sums, to=weight) if factor > 0 else a.sub(sums, weight, to=weight)
        return a.mla(weight, factor, sums) if a.isa.thumb2 else a.add(a.mul(weight, factor, to=weight), sums, to=weight)

    def _number(self, number: int) -> Value:
        if number not in self._constants:
            self._constants[number] = self._a.constant(number)
        return self._constants[number]


class _Cursor:
    """The two pointers of an event, and the bytes by which each has moved."""

    def __init__(self, a: Assembler, filters: Value, sums: Value) -> None:
        self._a, self.filters, self.sums, self.moved = a, filters, sums, [0, 0]

    def at(self, weights: int, sums: int) -> tuple[Address, Address]:
        return Address(self.filters, weights - self.moved[0]), Address(self.sums, sums - self.moved[1])

    def move(self, weights: int, sums: int) -> None:
        for index, (pointer, wanted) in enumerate(((self.filters, weights), (self.sums, sums))):
            if distance := wanted - self.moved[index]:
                self._a.add(pointer, distance, to=pointer)
            self.moved[index] = wanted

    def repeat(self, passes: int) -> None:
        """After a loop, each of whose passes made the moves so far."""
        self.moved = [passes * moved for moved in self.moved]


def _plus(address: Address, more: int) -> int:
    assert isinstance(address.offset, int)
    return address.offset + more

"""Each operation of a cell's step in Thumb-2 or Thumb-1: the twin of `portable.py`."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import OPPOSITE, Address, Condition, Label, Value, asr, lsl
from ntc.backend.cells import products
from ntc.backend.cells.addends import Addend, addends
from ntc.backend.cells.job import Job
from ntc.backend.cells.memory import Memory
from ntc.backend.cells.statements import Check, Floor, Statement
from ntc.ir.arrays import Array
from ntc.ir.c_layer import WORD_BITS
from ntc.ir.program import Flag
from ntc.ir.step import Compare, Count, Extreme, Fixed, Product, Select, Sum


class Operations:
    """The values of one neuron. A variable, a constant or a comparison gives no code until it is read."""

    def __init__(self, a: Assembler, job: Job, memory: Memory, flags: Mapping[Flag, Address]) -> None:
        self._a, self._job, self._memory, self._flags = a, job, memory, flags
        self.known: dict[str, Value | Fixed | Compare] = {}
        self._doubled: dict[str, Value] = {}
        self._begun: dict[str, tuple[Value, list[Addend]]] = {}  # sums so far, and what they still have to add

    def write(self, statement: Statement) -> None:
        match statement:
            case Fixed() | Compare():
                self.known[statement.name] = statement
            case Select():
                self._select(statement)
            case Check():
                self.known[statement.name] = kept = self._a.mov(self.value(statement.operand))
                self.check(statement, kept)
            case Sum():
                self.known[statement.name] = self._sum(statement)
            case Extreme():
                self.known[statement.name] = self._extreme(statement)
            case Count():
                self.known[statement.name] = self._count(statement)
            case Product():
                self.known[statement.name] = self._product(statement)
            case _:
                raise TypeError(statement)

    def _sum(self, op: Sum) -> Value:
        if self._job.after_spike and op in self._job.after_spike[1] and not self._begun:
            self._begin_together(*self._job.after_spike)
        total, rest = self._begun.get(op.name) or (self._total(op, list(addends(op))), [])
        for part in rest:
            total = self._add(total, part)
        return total

    def _total(self, op: Sum, parts: list[Addend]) -> Value:
        """Of its synapses and these. It starts from a plain addend, as a product can add that for nothing."""
        a, plans, total = self._a, self._job.plans, None
        parts = sorted(parts, key=lambda part: (part.fraction, not part.plain))  # a mark is tested, then used
        if parts and parts[0].plain and (a.isa.thumb2 or not op.synapses):
            total = self._add(None, parts.pop(0))
        for index in op.synapses if plans else ():
            total = products.add_current(a, self._memory, total, plans[index])
        for part in parts:
            total = self._add(total, part)
        return total or a.constant(0)

    def _begin_together(self, bit: str, sums: list[Sum]) -> None:
        """Adds up what each can take so far, and then the terms of the bit."""
        ready = {None, *self.known, *self._job.layer.variables} - {bit, self._job.marked or bit}
        for op in sums:
            parts = list(addends(op))
            total = self._a.mov(self._total(op, [part for part in parts if part.operand in ready]))
            self._begun[op.name] = total, [part for part in parts if part.operand not in {bit, *ready}]
        with self._a.seldom(self.test(bit), "it fired in the last step"), self.scope(seldom=True):
            for op in sums:
                total = self._begun[op.name][0]
                for part in (part for part in addends(op) if part.operand == bit):
                    amount = 1 if part.factor is None else self._memory.operand(part.factor)
                    self._a.emit("sub" if part.subtracted else "add", total, amount, to=total)

    def _add(self, total: Value | None, part: Addend) -> Value:
        a, memory, operation = self._a, self._memory, "sub" if part.subtracted else "add"
        if part.operand and isinstance(self.known.get(part.operand), Compare):
            amount = Fixed("", "whole", part.factor) if part.factor is not None else 1
            total = a.mov(total or 0)
            with self._when(part.operand, amount) as operand:
                a.emit(operation, total, operand, to=total)
            return total
        if part.operand and part.factor is not None:
            if part.fraction and a.isa.thumb2:
                x = self.value(part.operand) if part.doubled else self._twice(part.operand)
                return products.add_high_word(a, total, x, memory.constant(part.factor))
            x = self.value(part.operand)
            if part.fraction:
                short = self._job.layer.state_bits == 16 and part.operand in self._job.layer.variables
                return products.add_fraction_in_thumb1(a, memory, total, x, part.factor, short)
            if total and a.isa.thumb2 and (shift := _exponent(part.factor)) is not None:
                return a.emit(operation, total, lsl(x, shift))
            factor = memory.constant(part.factor)
            return (
                a.mls(x, factor, total or a.constant(0))
                if part.subtracted
                else products.add_product(a, total, x, factor)
            )
        plain = self.operand(part.operand) if part.factor is None else memory.operand(part.factor)
        if total is None and not part.subtracted:
            return plain if isinstance(plain, Value) else a.constant(plain)
        return a.emit(operation, total or a.constant(0), plain)

    def _select(self, op: Select) -> None:
        a = self._a
        if op.otherwise == self._job.marked:
            reset = self.operand(op.chosen)
            test = self.test(op.condition)
            self._doubled[op.name] = result = a.mov(self._twice(op.otherwise))
            with a.when(test):
                a.mov(lsl(reset, 1) if isinstance(reset, Value) else 2 * reset, to=result)
            return
        inverted = isinstance(self.known.get(op.otherwise), Fixed)  # the result then takes the register of `chosen`
        first, second = (op.chosen, op.otherwise) if inverted else (op.otherwise, op.chosen)
        self.known[op.name] = result = a.mov(self.operand(first))
        with self._when(op.condition, second, inverted) as operand:
            a.mov(operand, to=result)

    def _extreme(self, op: Extreme) -> Value:
        a, left = self._a, self.value(op.left)
        if isinstance(op, Floor) and a.isa.thumb2:
            return a.ssat(op.bits, left)
        if (right := self.operand(op.right)) == 0:
            return a.emit("bic" if op.function == "max" else "and", left, asr(left, 31))
        a.cmp(result := a.mov(left), right := self.value(op.right) if right == -1 else right)
        with a.when("lt" if op.function == "max" else "gt"):
            a.mov(right, to=result)
        return result

    def check(self, check: Check, x: Value) -> None:
        """In place."""
        a, span = self._a, self._memory.constant(check.span)
        outside: Condition
        if check.below and check.above:
            a.cmp(a.add(x, span), lsl(span, 1))
            outside = "hi"
        else:
            a.emit("cmp" if check.above else "cmn", x, span)
            outside = "gt" if check.above else "lt"
        with a.seldom(outside, f"{check.variable} saturates"):
            sign = a.asr(x, 31)
            a.sub(a.eor(span, sign), sign, to=x)
            self._raise(Flag.STATE_RANGE)

    def _count(self, op: Count) -> Value:
        a, x = self._a, self.value(op.operand)
        bit, known = self.operand(op.condition), self.known.get(op.condition)
        if not (isinstance(known, Fixed) and known.values.all()):
            x = a.mul(x, bit)
        if (shift := _exponent(op.unit)) is not None:
            self._limit(op, count := a.lsr(x, shift), a.seldom)
            return count
        divisor, count = self._memory.constant(op.unit), a.constant(1)
        a.cmp(a.sub(x, divisor), divisor)
        with a.seldom("hs", "a count of one needs no division"), self.scope(seldom=True):
            if a.isa.thumb2:
                a.sdiv(x, divisor, to=count)
            else:
                self._divide(x, divisor, count)
            self._limit(op, count, a.when)
        return count

    def _limit(self, op: Count, count: Value, behind: Callable[[Condition], AbstractContextManager[object]]) -> None:
        """In place."""
        if op.limit:
            self._a.cmp(count, op.limit)
            with behind("gt"):
                self._a.constant(op.limit, to=count)
                self._raise(Flag.SPIKE_LIMIT)

    def _divide(self, x: Value, unit: Value, quotient: Value) -> None:
        """In Thumb-1, a bit at a time from the highest that can be set. Neither number is negative."""
        a, rest, shifted = self._a, self._a.mov(x), self._a.mov(unit)
        with a.loop(WORD_BITS) as again:
            a.cmp(shifted, a.lsr(rest, 1))
            a.branch(large := Label(), "hi")
            a.lsl(shifted, 1, to=shifted)
            a.branch(again)
        a.place(large)
        a.constant(0, to=quotient)
        with a.loop(WORD_BITS) as again:
            a.cmp(rest, shifted)
            a.branch(less := Label(), "lo")
            a.subs(rest, shifted, to=rest)
            a.place(less)
            a.adc(quotient, quotient, to=quotient)
            a.cmp(a.lsr(shifted, 1, to=shifted), unit)
            a.branch(again, "hs")

    def _product(self, op: Product) -> Value:
        a, left, right = self._a, self.value(op.left), self.value(op.right)
        if op.exponent >= 0:
            return a.lsl(a.mul(left, right), min(op.exponent, 31))
        return products.shifted_down(a, *products.long_product(a, left, right), -op.exponent)

    def _raise(self, flag: Flag) -> None:
        self._a.store(self._a.constant(flag.value), self._flags[flag])

    @contextmanager
    def _when(self, bit: str, needed: str | Fixed | int, inverted: bool = False) -> Iterator[Value | int]:
        """Gives what the body needs. Thumb-2 fetches that first, in a burst; Thumb-1 only if the body runs."""
        early = self.operand(needed) if self._a.isa.thumb2 else None
        test = self.test(bit)
        behind = self._a.when if self._a.isa.thumb2 else self._a.seldom
        with behind(OPPOSITE[test] if inverted else test), self.scope():
            yield self.operand(needed) if early is None else early

    def test(self, name: str) -> Condition:
        """Sets the flags, and gives the condition that the value is not 0."""
        if isinstance(known := self.known.get(name), Compare):
            return self.compare(known)
        self._a.cmp(self.value(name), 0)
        return "ne"

    def compare(self, test: Compare) -> Condition:
        x = self.value(test.operand)
        if test.operand == self._job.marked:
            self._doubled[test.operand] = self._a.adds(x, x, remark="overflows after a spike")
            return "vs"
        self._a.cmp(x, self._memory.operand(test.threshold))
        return "gt" if test.strict else "ge"

    def _twice(self, name: str) -> Value:
        if name not in self._doubled:
            self._doubled[name] = self._a.add(x := self.value(name), x)
        return self._doubled[name]

    def operand(self, what: str | Fixed | int | None) -> Value | int:
        known = self.known.get(what) if isinstance(what, str) else what
        if isinstance(known, Fixed | int):
            return known if isinstance(known, int) else self._memory.operand(known.values)
        assert isinstance(what, str)
        return self.value(what)

    def value(self, name: str) -> Value:
        a = self._a
        match known := self.known.get(name):
            case Value():
                return known
            case Fixed():
                return self._memory.constant(known.values)
            case Compare():
                value = a.constant(0)
                with a.when(self.compare(known)):
                    a.constant(1, to=value)
            case _:
                value = self._memory.variable(name)
        self.known[name] = value
        return value

    def forget(self, variables: Container[str]) -> None:
        """For seldom code, which then loads them again, so that they hold no register until then."""
        self.known = {name: known for name, known in self.known.items() if name not in variables}

    @contextmanager
    def scope(self, seldom: bool = False) -> Iterator[None]:
        """For code that not every neuron runs, whose values later code cannot use."""
        outer = dict(self.known), dict(self._doubled)
        with self._memory.conditional(seldom):
            yield
        self.known, self._doubled = outer


def _exponent(values: Array) -> int | None:
    """Of the power of two that all neurons share, if they do."""
    first = int(values[0])
    return first.bit_length() - 1 if first > 0 and first.bit_count() == 1 and (values == first).all() else None

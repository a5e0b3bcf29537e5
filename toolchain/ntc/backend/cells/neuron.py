"""One neuron's step in Thumb-2 or Thumb-1: the twin of `portable.py`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import OPPOSITE, Address, Condition, Label, Value, asr, lsl
from ntc.backend.cells import products
from ntc.backend.cells.addends import Addend, addends
from ntc.backend.cells.job import Job
from ntc.backend.cells.memory import Memory
from ntc.backend.cells.statements import Block, Check, Emit, Statement, Store, read_by
from ntc.ir.program import Flag
from ntc.ir.step import Compare, Count, Extreme, Fixed, Product, Select, Sum

MARK = 1 << 31


@dataclass(frozen=True)
class Outputs:
    """What the loop offers to each of its neurons."""

    next: Value  # where the next event goes
    index: Callable[[], Value]  # of the neuron in hand
    flags: Mapping[Flag, Address]  # a word for each, which holds the flag or 0


class Neuron:
    """A variable, a constant or a comparison gives no code until it is read."""

    def __init__(self, a: Assembler, job: Job, memory: Memory, outputs: Outputs) -> None:
        self._a, self._job, self._memory, self._outputs = a, job, memory, outputs
        self._known: dict[str, Value | Fixed | Compare] = {}
        self._doubled: dict[str, Value] = {}
        self._stored: set[str] = set()
        self._begun: dict[str, tuple[Value, list[Addend]]] = {}  # sums so far, and what they still have to add

    def write(self) -> None:
        """What is tested is stored after the tails, which may mark it."""
        schedule, spike = self._job.schedule, self._job.schedule.spike
        last = tuple(s for s in schedule.head if spike and isinstance(s, Store) and s.operand == spike.operand)
        for place, statement in enumerate(schedule.head):
            if not isinstance(statement, Store):
                self._statement(statement)
            elif statement not in last:
                self._store(statement, (*schedule.statements[place + 1 :], *last))
        if spike:
            self._tails(spike, schedule.firing + last, schedule.quiet + last)

    def _store(self, store: Store, later: Block) -> None:
        read = read_by(later)
        tests = (test for test in self._known.values() if isinstance(test, Compare) and test.name in read)
        if store.variable in read | read_by(tests):
            self._value(store.variable)
        self._stored.add(store.variable)
        self._memory.store(store.variable, self._value(store.operand))

    def _tails(self, spike: Compare, firing: Block, quiet: Block) -> None:
        """Both leave what they store in the same registers."""
        a, schedule, end = self._a, self._job.schedule, Label()
        results = {s.variable: Value(s.variable) for s in firing + quiet if isinstance(s, Store)}
        # In Thumb-1 the firing tail lies in line, and is spared a jump if nothing follows it.
        in_place = not a.isa.thumb2 and all(isinstance(statement, Store | Fixed) for statement in quiet)
        if in_place:
            with self._scope():
                self._tail(quiet, results)
        if floor := self._shared_check(spike, quiet):
            self._known[floor.name], quiet = a.mov(self._value(spike.operand)), quiet[1:]
        test = self._test_with(spike, floor) if floor else self._compare(schedule.screen or spike)
        with a.seldom(test, "a spike") as no_spike, self._scope(seldom=True):
            self._forget_variables()
            for statement in schedule.screened:
                self._statement(statement)
            if floor or schedule.screen:
                a.branch(other := Label() if floor else no_spike, OPPOSITE[self._compare(spike)])
            with self._scope(seldom=True):
                self._tail(firing, results)
            if marked := self._job.marked:
                a.eor(results[marked], MARK, to=results[marked], remark="the mark of a spike")
            if not in_place:
                a.branch(end)
            if floor:
                a.place(other)
                self._check(floor, self._value(floor.name))
        if not in_place:
            with self._scope():
                self._tail(quiet, results)
            a.place(end)
        for variable, value in results.items():
            self._memory.store(variable, value)

    def _tail(self, statements: Block, results: Mapping[str, Value]) -> None:
        stored = {s.variable: s.operand for s in statements if isinstance(s, Store)}
        for statement in (statement for statement in statements if not isinstance(statement, Store)):
            self._statement(statement)
        for variable, result in results.items():
            self._a.mov(self._operand(stored.get(variable, variable)), to=result)

    def _shared_check(self, spike: Compare, quiet: Block) -> Check | None:
        """One that only a low value fails, so that in Thumb-2 it can share the spike's branch."""
        first = quiet[0] if quiet and self._a.isa.thumb2 and not self._job.schedule.screen else None
        return first if isinstance(first, Check) and first.operand == spike.operand and not first.above else None

    def _test_with(self, spike: Compare, check: Check) -> Condition:
        """Holds for a spike, and for a value below the span."""
        a, x, span = self._a, self._value(spike.operand), self._memory.constant(check.span)
        a.cmp(self._memory.constant(spike.threshold), x)
        quiet: Condition = "ge" if spike.strict else "gt"
        with a.when(quiet):
            a.cmn(x, span)
        return OPPOSITE[quiet]

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Fixed() | Compare():
                self._known[statement.name] = statement
            case Emit():
                self._emit(statement)
            case Select():
                self._select(statement)
            case Check():
                self._known[statement.name] = kept = self._a.mov(self._value(statement.operand))
                self._check(statement, kept)
            case Sum():
                self._known[statement.name] = self._sum(statement)
            case Extreme():
                self._known[statement.name] = self._extreme(statement)
            case Count():
                self._known[statement.name] = self._count(statement)
            case Product():
                self._known[statement.name] = self._product(statement)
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
        parts = sorted(parts, key=lambda part: (part.fraction, not _is_plain(part)))  # a mark is tested, then used
        if parts and _is_plain(parts[0]) and (a.isa.thumb2 or not op.synapses):
            total = self._add(None, parts.pop(0))
        for index in op.synapses if plans else ():
            total = products.add_current(a, self._memory, total, plans[index])
        for part in parts:
            total = self._add(total, part)
        return total or a.constant(0)

    def _begin_together(self, bit: str, sums: list[Sum]) -> None:
        """Adds up what each can take so far, and then the terms of the bit."""
        ready = {None, *self._known, *self._job.layer.variables} - {bit, self._job.marked or bit}
        for op in sums:
            parts = list(addends(op))
            total = self._a.mov(self._total(op, [part for part in parts if part.operand in ready]))
            self._begun[op.name] = total, [part for part in parts if part.operand not in {bit, *ready}]
        with self._a.seldom(self._test(bit), "it fired in the last step"), self._scope(seldom=True):
            for op in sums:
                total = self._begun[op.name][0]
                for part in (part for part in addends(op) if part.operand == bit):
                    amount = 1 if part.factor is None else self._memory.operand(part.factor)
                    self._a.emit("sub" if part.subtracted else "add", total, amount, to=total)

    def _add(self, total: Value | None, part: Addend) -> Value:
        a, memory, operation = self._a, self._memory, "sub" if part.subtracted else "add"
        if part.operand and isinstance(self._known.get(part.operand), Compare):
            amount = Fixed("", "whole", part.factor) if part.factor is not None else 1
            total = a.mov(total or 0)
            with self._when(part.operand, amount) as operand:
                a.emit(operation, total, operand, to=total)
            return total
        if part.operand and part.factor is not None:
            if part.fraction and a.isa.thumb2:
                x = self._value(part.operand) if part.doubled else self._twice(part.operand)
                return products.add_high_word(a, total, x, memory.constant(part.factor))
            x = self._value(part.operand)
            if part.fraction:
                return products.add_fraction_in_thumb1(a, memory, total, x, part.factor)
            factor = memory.constant(part.factor)
            return (
                a.mls(x, factor, total or a.constant(0))
                if part.subtracted
                else products.add_product(a, total, x, factor)
            )
        plain = self._operand(part.operand) if part.factor is None else memory.operand(part.factor)
        if total is None and not part.subtracted:
            return plain if isinstance(plain, Value) else a.constant(plain)
        return a.emit(operation, total or a.constant(0), plain)

    def _select(self, op: Select) -> None:
        a = self._a
        if op.otherwise == self._job.marked:
            reset = self._operand(op.chosen)
            test = self._test(op.condition)
            self._doubled[op.name] = result = a.mov(self._twice(op.otherwise))
            with a.when(test):
                a.mov(lsl(reset, 1) if isinstance(reset, Value) else 2 * reset, to=result)
            return
        inverted = isinstance(self._known.get(op.otherwise), Fixed)  # the result then takes the register of `chosen`
        first, second = (op.chosen, op.otherwise) if inverted else (op.otherwise, op.chosen)
        self._known[op.name] = result = a.mov(self._operand(first))
        with self._when(op.condition, second, inverted) as operand:
            a.mov(operand, to=result)

    def _extreme(self, op: Extreme) -> Value:
        a, left, right = self._a, self._value(op.left), self._operand(op.right)
        if right == 0:
            return a.emit("bic" if op.function == "max" else "and", left, asr(left, 31))
        a.cmp(result := a.mov(left), right := self._value(op.right) if right == -1 else right)
        with a.when("lt" if op.function == "max" else "gt"):
            a.mov(right, to=result)
        return result

    def _check(self, check: Check, x: Value) -> None:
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
        a, x, unit = self._a, self._value(op.operand), self._memory.constant(op.unit)
        bit, known = self._operand(op.condition), self._known.get(op.condition)
        if not (isinstance(known, Fixed) and known.values.all()):
            x = a.mul(x, bit)
        count = a.constant(1)
        a.cmp(a.sub(x, unit), unit)
        with a.seldom("hs", "a count of one needs no division"), self._scope(seldom=True):
            a.sdiv(x, unit, to=count)
            if op.limit:
                a.cmp(count, most := self._memory.operand(op.limit))
                with a.when("gt"):
                    a.mov(most, to=count)
                    self._raise(Flag.SPIKE_LIMIT)
        return count

    def _product(self, op: Product) -> Value:
        a, left, right = self._a, self._value(op.left), self._value(op.right)
        if op.exponent >= 0:
            return a.lsl(a.mul(left, right), min(op.exponent, 31))
        return products.shifted_down(a, *products.long_product(a, left, right), -op.exponent)

    def _emit(self, emit: Emit) -> None:
        a, bits = self._a, self._job.layer.format.value_bits
        values = [self._value(emit.operand)] if bits else []

        def listed() -> None:
            index, end = self._outputs.index(), a.mov(self._outputs.next)
            for value in (index, *values):
                a.store(value, Address(end, advance=(bits or 16) // 8), "str" if bits == 32 else "strh", "the event")
            a.mov(end, to=self._outputs.next)

        if emit.certain:
            listed()
        else:
            with a.when(self._test(emit.operand)):
                listed()

    def _raise(self, flag: Flag) -> None:
        self._a.store(self._a.constant(flag.value), self._outputs.flags[flag])

    @contextmanager
    def _when(self, bit: str, needed: str | Fixed | int, inverted: bool = False) -> Iterator[Value | int]:
        """Gives what the body needs. Thumb-2 fetches that first, in a burst; Thumb-1 only if the body runs."""
        early = self._operand(needed) if self._a.isa.thumb2 else None
        test = self._test(bit)
        behind = self._a.when if self._a.isa.thumb2 else self._a.seldom
        with behind(OPPOSITE[test] if inverted else test), self._scope():
            yield self._operand(needed) if early is None else early

    def _test(self, name: str) -> Condition:
        """Sets the flags, and gives the condition that the value is not 0."""
        if isinstance(known := self._known.get(name), Compare):
            return self._compare(known)
        self._a.cmp(self._value(name), 0)
        return "ne"

    def _compare(self, test: Compare) -> Condition:
        x = self._value(test.operand)
        if test.operand == self._job.marked:
            self._doubled[test.operand] = self._a.adds(x, x, remark="overflows after a spike")
            return "vs"
        self._a.cmp(x, self._memory.operand(test.threshold))
        return "gt" if test.strict else "ge"

    def _twice(self, name: str) -> Value:
        if name not in self._doubled:
            self._doubled[name] = self._a.add(x := self._value(name), x)
        return self._doubled[name]

    def _operand(self, what: str | Fixed | int | None) -> Value | int:
        known = self._known.get(what) if isinstance(what, str) else what
        if isinstance(known, Fixed | int):
            return known if isinstance(known, int) else self._memory.operand(known.values)
        assert isinstance(what, str)
        return self._value(what)

    def _value(self, name: str) -> Value:
        a = self._a
        match known := self._known.get(name):
            case Value():
                return known
            case Fixed():
                return self._memory.constant(known.values)
            case Compare():
                value = a.constant(0)
                with a.when(self._compare(known)):
                    a.constant(1, to=value)
            case _:
                value = self._memory.variable(name)
        self._known[name] = value
        return value

    def _forget_variables(self) -> None:
        """Seldom code loads them again, so that they hold no register until then."""
        unchanged = self._job.layer.variables.keys() - self._stored
        self._known = {name: known for name, known in self._known.items() if name not in unchanged}

    @contextmanager
    def _scope(self, seldom: bool = False) -> Iterator[None]:
        """For code that not every neuron runs, whose values later code cannot use."""
        outer = dict(self._known), dict(self._doubled)
        with self._memory.conditional(seldom):
            yield
        self._known, self._doubled = outer


def _is_plain(addend: Addend) -> bool:
    return not addend.subtracted and (addend.operand is None or addend.factor is None)

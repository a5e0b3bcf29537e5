"""One neuron's step in assembly: the order of its parts, the branch on its spike, its stores and its event."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import OPPOSITE, Address, Condition, Label, Value
from ntc.backend.cells.job import Job
from ntc.backend.cells.memory import Memory
from ntc.backend.cells.operations import Operations
from ntc.backend.cells.statements import Block, Check, Emit, Statement, Store, read_by
from ntc.ir.program import Flag
from ntc.ir.step import Compare, Fixed

MARK = 1 << 31


@dataclass(frozen=True)
class Outputs:
    """What the loop offers to each of its neurons."""

    emit: Callable[[Value | None], None]  # puts out the value of the neuron in hand, or a binary spike
    flags: Mapping[Flag, Address]  # a word for each, which holds the flag or 0


class Neuron:
    def __init__(self, a: Assembler, job: Job, memory: Memory, outputs: Outputs) -> None:
        self._a, self._job, self._memory, self._outputs = a, job, memory, outputs
        self._ops = Operations(a, job, memory, outputs.flags)
        self._stored: set[str] = set()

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
        tests = (test for test in self._job.schedule.head if isinstance(test, Compare) and test.name in read)
        if store.variable in read | read_by(tests):
            self._ops.value(store.variable)
        self._stored.add(store.variable)
        self._memory.store(store.variable, self._ops.value(store.operand))

    def _tails(self, spike: Compare, firing: Block, quiet: Block) -> None:
        """Both leave what they store in the same registers."""
        a, schedule, end = self._a, self._job.schedule, Label()
        results = {s.variable: Value(s.variable) for s in firing + quiet if isinstance(s, Store)}
        # In Thumb-1 the firing tail lies in line, and is spared a jump if nothing follows it.
        in_place = not a.isa.thumb2 and all(isinstance(statement, Store | Fixed) for statement in quiet)
        if in_place:
            with self._ops.scope():
                self._tail(quiet, results)
        if floor := self._shared_check(spike, quiet):
            self._ops.known[floor.name], quiet = a.mov(self._ops.value(spike.operand)), quiet[1:]
        test = self._test_with(spike, floor) if floor else self._ops.compare(schedule.screen or spike)
        with a.seldom(test, "a spike") as no_spike, self._ops.scope(seldom=True):
            self._ops.forget(self._job.layer.variables.keys() - self._stored)
            for statement in schedule.screened:
                self._statement(statement)
            if floor or schedule.screen:
                a.branch(other := Label() if floor else no_spike, OPPOSITE[self._ops.compare(spike)])
            with self._ops.scope(seldom=True):
                self._tail(firing, results)
            if marked := self._job.marked:
                a.eor(results[marked], MARK, to=results[marked], remark="the mark of a spike")
            if not in_place:
                a.branch(end)
            if floor:
                a.place(other)
                self._ops.check(floor, self._ops.value(floor.name))
        if not in_place:
            with self._ops.scope():
                self._tail(quiet, results)
            a.place(end)
        for variable, value in results.items():
            self._memory.store(variable, value)

    def _tail(self, statements: Block, results: Mapping[str, Value]) -> None:
        stored = {s.variable: s.operand for s in statements if isinstance(s, Store)}
        for statement in (statement for statement in statements if not isinstance(statement, Store)):
            self._statement(statement)
        for variable, result in results.items():
            self._a.mov(self._ops.operand(stored.get(variable, variable)), to=result)

    def _shared_check(self, spike: Compare, quiet: Block) -> Check | None:
        """One that only a low value fails, so that in Thumb-2 it can share the spike's branch."""
        first = quiet[0] if quiet and self._a.isa.thumb2 and not self._job.schedule.screen else None
        return first if isinstance(first, Check) and first.operand == spike.operand and not first.above else None

    def _test_with(self, spike: Compare, check: Check) -> Condition:
        """Holds for a spike, and for a value below the span."""
        a, x, span = self._a, self._ops.value(spike.operand), self._memory.constant(check.span)
        a.cmp(self._memory.constant(spike.threshold), x)
        quiet: Condition = "ge" if spike.strict else "gt"
        with a.when(quiet):
            a.cmn(x, span)
        return OPPOSITE[quiet]

    def _statement(self, statement: Statement) -> None:
        if isinstance(statement, Emit):
            self._emit(statement)
        else:
            self._ops.write(statement)

    def _emit(self, emit: Emit) -> None:
        value = self._ops.value(emit.operand) if self._job.layer.format.value_bits else None
        if emit.certain:
            self._outputs.emit(value)
        else:
            with self._a.when(self._ops.test(emit.operand)):
                self._outputs.emit(value)
